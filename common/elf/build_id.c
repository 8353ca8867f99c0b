#include "common/elf/build_id.h"

#include <elf.h>

#include "common/base/file.h"

#define SEGMENTS_MAX 128
#define NOTES_MAX_BYTES (8 * KIB)

struct build_id build_id_from(const void *bytes, size_t size)
{
	struct build_id id = { 0 };
	if (size > 0 && size <= BUILD_ID_MAX_BYTES) {
		id.size = (uint8_t)size;
		memcpy(id.bytes, bytes, size);
	}
	return id;
}

static void skip_padding(struct reader *r, size_t alignment)
{
	size_t padding = -reader_offset(r) & (alignment - 1);
	reader_bytes(r, MIN(padding, reader_left(r)));
}

static struct build_id find_in_notes(int fd, const Elf64_Phdr *segment)
{
	uint8_t bytes[NOTES_MAX_BYTES];
	size_t size = MIN(segment->p_filesz, sizeof(bytes));
	if (segment->p_offset > INT64_MAX - size ||
	    fd_read_at(fd, bytes, size, segment->p_offset) < 0)
		return (struct build_id){ 0 };

	size_t alignment = segment->p_align == 8 ? 8 : 4;
	for (struct reader r = reader_over(bytes, size); reader_left(&r) > 0;) {
		uint32_t name_bytes = reader_u32(&r);
		uint32_t value_bytes = reader_u32(&r);
		uint32_t type = reader_u32(&r);
		const uint8_t *name = reader_bytes(&r, name_bytes);
		skip_padding(&r, alignment);
		const uint8_t *value = reader_bytes(&r, value_bytes);
		skip_padding(&r, alignment);
		if (!reader_failed(&r) && type == NT_GNU_BUILD_ID && name_bytes == 4 &&
		    memcmp(name, "GNU", 4) == 0)
			return build_id_from(value, value_bytes);
	}
	return (struct build_id){ 0 };
}

static Elf64_Phdr segment_at(const void *table, size_t index, bool is_wide)
{
	if (is_wide)
		return ((const Elf64_Phdr *)table)[index];
	const Elf32_Phdr *narrow = (const Elf32_Phdr *)table + index;
	return (Elf64_Phdr){
		.p_type = narrow->p_type,
		.p_offset = narrow->p_offset,
		.p_filesz = narrow->p_filesz,
		.p_align = narrow->p_align,
	};
}

struct build_id build_id_read(int fd)
{
	struct build_id id = { 0 };
	union {
		Elf64_Ehdr wide;
		Elf32_Ehdr narrow;
	} header;
	const unsigned char *ident = header.wide.e_ident;
	if (fd_read_at(fd, &header, sizeof(header), 0) < 0 || memcmp(ident, ELFMAG, SELFMAG) != 0 ||
	    ident[EI_DATA] != ELFDATA2LSB)
		return id;

	union {
		Elf64_Phdr wide[SEGMENTS_MAX];
		Elf32_Phdr narrow[SEGMENTS_MAX];
	} table;
	bool is_wide = ident[EI_CLASS] == ELFCLASS64;
	uint64_t offset = is_wide ? header.wide.e_phoff : header.narrow.e_phoff;
	size_t n_segments = is_wide ? header.wide.e_phnum : header.narrow.e_phnum;
	n_segments = MIN(n_segments, SEGMENTS_MAX);
	size_t size = n_segments * (is_wide ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr));
	if (offset > INT64_MAX - size || fd_read_at(fd, &table, size, offset) < 0)
		return id;

	for (size_t i = 0; i < n_segments && id.size == 0; i++) {
		Elf64_Phdr segment = segment_at(&table, i, is_wide);
		if (segment.p_type == PT_NOTE)
			id = find_in_notes(fd, &segment);
	}
	return id;
}

struct build_id_text build_id_format(const struct build_id *id)
{
	static const char digits[] = "0123456789abcdef";
	struct build_id_text hex = { 0 };
	for (size_t i = 0; i < id->size; i++) {
		hex.text[2 * i] = digits[id->bytes[i] >> 4];
		hex.text[2 * i + 1] = digits[id->bytes[i] & 15];
	}
	return hex;
}
