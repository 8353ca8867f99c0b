#include "daemon/perf/vdso.h"

#include "common/base/cleanup.h"

#define X86_JUMP 0xe9
#define X86_JUMP_BYTES 5
#define X86_ENDBR "\xf3\x0f\x1e\xfa"
/* .eh_frame_hdr of version 1, with a 4-byte count and a table of 4-byte offsets from itself. */
#define USUAL_FRAME_INDEX "\x01\x1b\x03\x3b"

/* From the frame description of the function that starts there, or 0. */
static uint64_t function_size(Elf *elf, struct reader image, uint64_t start)
{
	GElf_Shdr index;
	if (!gelf_getshdr(elf_file_section(elf, ".eh_frame_hdr"), &index))
		return 0;
	struct reader table = image;
	reader_bytes(&table, index.sh_offset);
	const uint8_t *format = reader_bytes(&table, strlen(USUAL_FRAME_INDEX));
	if (!format || memcmp(format, USUAL_FRAME_INDEX, strlen(USUAL_FRAME_INDEX)) != 0)
		return 0;

	reader_u32(&table); /* where .eh_frame is */
	for (uint32_t n = reader_u32(&table); n > 0 && !reader_failed(&table); n--) {
		uint64_t function = index.sh_offset + (uint64_t)(int32_t)reader_u32(&table);
		uint64_t description = index.sh_offset + (uint64_t)(int32_t)reader_u32(&table);
		if (function == start) {
			/* Past its length, its CIE and its start. */
			reader_bytes(&image, description + 3 * sizeof(uint32_t));
			return reader_u32(&image);
		}
	}
	return 0;
}

/* On x86 an exported function is often one jump, to a static function that has no symbol. */
static bool name_jump_target(struct vdso *vdso, struct reader image, struct symbol symbol)
{
	struct reader code = image;
	reader_bytes(&code, symbol.start);
	code = reader_slice(&code, symbol.size);
	if (reader_left(&code) == strlen(X86_ENDBR) + X86_JUMP_BYTES &&
	    memcmp(code.at, X86_ENDBR, strlen(X86_ENDBR)) == 0)
		reader_bytes(&code, strlen(X86_ENDBR));
	if (reader_left(&code) != X86_JUMP_BYTES || reader_u8(&code) != X86_JUMP)
		return true;

	symbol.start += symbol.size + (uint64_t)(int32_t)reader_u32(&code);
	symbol.size = function_size(vdso->elf, image, symbol.start);
	return symbol.size == 0 || symbol_table_add(&vdso->symbols, symbol);
}

void vdso_init(struct vdso *vdso)
{
	*vdso = (struct vdso){ .fd = elf_file_open_vdso() };
	if (vdso->fd < 0)
		return;
	vdso->id = build_id_read(vdso->fd);
	vdso->elf = elf_file_map(vdso->fd);
	if (!vdso->elf)
		return;

	/* It is linked at 0, so its addresses are offsets. */
	size_t size = 0;
	const char *bytes = elf_rawfile(vdso->elf, &size);
	bool good = symbol_table_add_elf(&vdso->symbols, vdso->elf);
	for (size_t i = vdso->symbols.n_symbols; good && i-- > 0;) {
		struct symbol *symbol = &vdso->symbols.symbols[i];
		/* __vdso_time rather than time, which is the C library's. */
		symbol->rank = symbol->name[0] == '_';
		good = name_jump_target(vdso, reader_over(bytes, size), *symbol);
	}
	symbol_table_sort(&vdso->symbols);
}

void vdso_deinit(struct vdso *vdso)
{
	symbol_table_deinit(&vdso->symbols);
	elf_end(vdso->elf);
	closep(&vdso->fd);
}

bool vdso_is_native(const struct vdso *vdso, uint64_t start)
{
	return vdso->fd >= 0 && start > UINT32_MAX;
}

const char *vdso_find(const struct vdso *vdso, uint64_t offset)
{
	const struct symbol *symbol = symbol_table_find(&vdso->symbols, offset);
	return symbol ? symbol->name : NULL;
}
