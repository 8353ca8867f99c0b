#include "common/elf/segments.h"

#include <string.h>

#include "common/base/file.h"

static Elf64_Phdr widen(const Elf32_Phdr *narrow)
{
	return (Elf64_Phdr){
		.p_type = narrow->p_type,
		.p_flags = narrow->p_flags,
		.p_offset = narrow->p_offset,
		.p_vaddr = narrow->p_vaddr,
		.p_filesz = narrow->p_filesz,
		.p_memsz = narrow->p_memsz,
		.p_align = narrow->p_align,
	};
}

void segments_read(int fd, struct segments *ret)
{
	ret->n_items = 0;
	union {
		Elf64_Ehdr wide;
		Elf32_Ehdr narrow;
	} header;
	const unsigned char *ident = header.wide.e_ident;
	if (fd_read_at(fd, &header, sizeof(header), 0) < 0 || memcmp(ident, ELFMAG, SELFMAG) != 0 ||
	    ident[EI_DATA] != ELFDATA2LSB)
		return;

	Elf32_Phdr narrow[SEGMENTS_MAX];
	bool is_wide = ident[EI_CLASS] == ELFCLASS64;
	uint64_t offset = is_wide ? header.wide.e_phoff : header.narrow.e_phoff;
	size_t n = is_wide ? header.wide.e_phnum : header.narrow.e_phnum;
	n = MIN(n, SEGMENTS_MAX);
	size_t size = n * (is_wide ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr));
	if (offset > INT64_MAX - size ||
	    fd_read_at(fd, is_wide ? (void *)ret->items : narrow, size, offset) < 0)
		return;
	for (size_t i = 0; i < n && !is_wide; i++)
		ret->items[i] = widen(&narrow[i]);
	ret->n_items = n;
}

uint64_t segments_code_bytes(const struct segments *segments)
{
	uint64_t size = 0;
	for (size_t i = 0; i < segments->n_items; i++)
		if (segment_is_code(&segments->items[i]))
			size += segments->items[i].p_memsz;
	return size;
}
