#include "common/elf/build_id.h"

#include "common/base/file.h"
#include "common/elf/segments.h"

#define NOTES_MAX_BYTES (8 * KIB)

/* A Go build id is four hashes in base64, with slashes between. The last is of the linked file. */
#define NT_GO_ID 4
#define GO_HASH_DIGITS 20
#define GO_ID_TEXT_BYTES (4 * GO_HASH_DIGITS + 3)

struct noted_ids {
	struct build_id gnu, go;
};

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

/* None for an id that somebody chose: Bazel gives every program the id "redacted". */
static struct build_id from_go_id(const uint8_t *text, size_t size)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
	if (size != GO_ID_TEXT_BYTES || text[size - GO_HASH_DIGITS - 1] != '/')
		return (struct build_id){ 0 };

	struct build_id id = { 0 };
	unsigned bits = 0, n_bits = 0;
	for (size_t i = size - GO_HASH_DIGITS; i < size; i++) {
		const char *digit = memchr(digits, text[i], sizeof(digits) - 1);
		if (!digit)
			return (struct build_id){ 0 };
		bits = bits << 6 | (unsigned)(digit - digits);
		n_bits += 6;
		if (n_bits >= 8) {
			n_bits -= 8;
			id.bytes[id.size++] = (uint8_t)(bits >> n_bits);
		}
	}
	return id;
}

static void read_notes(int fd, const Elf64_Phdr *segment, struct noted_ids *ids)
{
	uint8_t bytes[NOTES_MAX_BYTES];
	size_t size = MIN(segment->p_filesz, sizeof(bytes));
	if (segment->p_offset > INT64_MAX - size ||
	    fd_read_at(fd, bytes, size, segment->p_offset) < 0)
		return;

	size_t alignment = segment->p_align == 8 ? 8 : 4;
	for (struct reader r = reader_over(bytes, size); reader_left(&r) > 0;) {
		uint32_t name_bytes = reader_u32(&r);
		uint32_t value_bytes = reader_u32(&r);
		uint32_t type = reader_u32(&r);
		const uint8_t *name = reader_bytes(&r, name_bytes);
		skip_padding(&r, alignment);
		const uint8_t *value = reader_bytes(&r, value_bytes);
		skip_padding(&r, alignment);
		if (reader_failed(&r) || name_bytes != 4)
			continue;
		if (type == NT_GNU_BUILD_ID && memcmp(name, "GNU", 4) == 0 && ids->gnu.size == 0)
			ids->gnu = build_id_from(value, value_bytes);
		else if (type == NT_GO_ID && memcmp(name, "Go\0", 4) == 0)
			ids->go = from_go_id(value, value_bytes);
	}
}

struct build_id build_id_read(int fd)
{
	struct segments segments;
	segments_read(fd, &segments);
	struct noted_ids ids = { 0 };
	for (size_t i = 0; i < segments.n_items && ids.gnu.size == 0; i++)
		if (segments.items[i].p_type == PT_NOTE)
			read_notes(fd, &segments.items[i], &ids);
	return ids.gnu.size > 0 ? ids.gnu : ids.go;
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
