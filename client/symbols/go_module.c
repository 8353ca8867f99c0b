#include "client/symbols/go_module.h"

#include <limits.h>

#include "common/base/cleanup.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

/* The words of `moduledata`. A slice takes three: its address, length and capacity. */
enum {
	WORD_HEADER = 0,
	WORD_NAMES = 1,
	WORD_UNIT_FILES = 4,
	WORD_FILES = 7,
	WORD_PC_TABLES = 10,
	WORD_FUNCTIONS = 13,
	WORD_MIN_PC = 20,
	WORD_MAX_PC = 21,
	WORD_TEXT = 22,
	WORD_FUNC_DATA_FIRST = 38,
	N_WORDS = WORD_FUNC_DATA_FIRST + GO_FUNC_DATA_GUESSES,
};

/* The words of the tables' header, after its first 8 bytes. */
enum {
	HEADER_N_FUNCTIONS = 0,
	HEADER_NAMES = 3,
	HEADER_UNIT_FILES,
	HEADER_FILES,
	HEADER_PC_TABLES,
	HEADER_FUNCTIONS,
	N_HEADER_WORDS,
};

/* From this link-time address to the end of its segment. */
static struct reader bytes_at(Elf *elf, uint64_t address)
{
	size_t size = 0;
	const char *image = elf_rawfile(elf, &size);
	struct reader file = reader_over(image, size);
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		uint64_t skip = address - segment.p_vaddr;
		if (segment.p_type != PT_LOAD || skip >= segment.p_filesz)
			continue;
		reader_bytes(&file, segment.p_offset);
		reader_bytes(&file, skip);
		return reader_slice(&file, segment.p_filesz - skip);
	}
	reader_fail(&file);
	return file;
}

static struct reader slice_at(Elf *elf, const uint64_t *slice, size_t item_bytes)
{
	struct reader rest = bytes_at(elf, slice[0]);
	return reader_slice(&rest, MIN(slice[1], UINT32_MAX) * item_bytes);
}

/* Whether the first and the last function are where `moduledata` says that the code is. */
static bool text_agrees(const struct go_module *module, const uint64_t *words)
{
	struct reader first = module->functions, last = module->functions;
	reader_bytes(&last, (uint64_t)module->n_functions * 8);
	return module->text_address + reader_u32(&first) == words[WORD_MIN_PC] &&
	       module->text_address + reader_u32(&last) == words[WORD_MAX_PC] &&
	       !reader_failed(&last);
}

static bool read_module(Elf *elf, const uint64_t *words, size_t word_bytes, struct go_module *ret)
{
	struct reader r = bytes_at(elf, words[WORD_HEADER]);
	uint32_t magic = reader_u32(&r);
	uint16_t padding = reader_u16(&r);
	uint8_t pc_unit_bytes = reader_u8(&r);
	if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || padding != 0 || pc_unit_bytes == 0 ||
	    reader_u8(&r) != word_bytes)
		return false;

	uint64_t header[N_HEADER_WORDS];
	array_foreach(word, header)
		*word = reader_uint(&r, word_bytes);
	for (size_t i = 0; i <= HEADER_FUNCTIONS - HEADER_NAMES; i++)
		if (words[WORD_HEADER] + header[HEADER_NAMES + i] != words[WORD_NAMES + 3 * i])
			return false;

	struct go_module module = {
		.is_since_1_20 = magic == MAGIC_1_20,
		.pc_unit_bytes = pc_unit_bytes,
		.text_address = words[WORD_TEXT],
		.n_functions = (uint32_t)header[HEADER_N_FUNCTIONS],
		.names = slice_at(elf, words + WORD_NAMES, 1),
		.files = slice_at(elf, words + WORD_FILES, 1),
		.pc_tables = slice_at(elf, words + WORD_PC_TABLES, 1),
		.functions = slice_at(elf, words + WORD_FUNCTIONS, 1),
	};
	/* Releases differ in whether this slice's length counts bytes or entries. */
	uint64_t unit_files[] = { words[WORD_UNIT_FILES],
				  words[WORD_FILES] - words[WORD_UNIT_FILES] };
	module.unit_files = slice_at(elf, unit_files, 1);
	for (size_t i = 0; i < GO_FUNC_DATA_GUESSES; i++)
		module.func_data_guesses[i] = bytes_at(elf, words[WORD_FUNC_DATA_FIRST + i]);
	if (!text_agrees(&module, words))
		return false;
	*ret = module;
	return true;
}

/* In position-independent code, a linker may leave each pointer to its relocation. */
static void relocate(Elf *elf, uint64_t *words, size_t n_words, uint64_t address, size_t word_bytes)
{
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA ||
		    !(header.sh_flags & SHF_ALLOC))
			continue;
		Elf_Data *data = elf_getdata(section, NULL);
		GElf_Rela entry;
		for (int i = 0; data && i < INT_MAX && gelf_getrela(data, i, &entry); i++) {
			uint64_t index = (entry.r_offset - address) / word_bytes;
			if (index < n_words && GELF_R_SYM(entry.r_info) == STN_UNDEF)
				words[index] = (uint64_t)entry.r_addend;
		}
	}
}

static bool search_section(Elf *elf, const char *name, struct go_module *ret)
{
	GElf_Shdr header;
	if (!gelf_getshdr(elf_file_section(elf, name), &header))
		return false;
	struct reader r = bytes_at(elf, header.sh_addr);
	size_t word_bytes = gelf_getclass(elf) == ELFCLASS64 ? 8 : 4;
	size_t n_words = MIN(header.sh_size, reader_left(&r)) / word_bytes;
	_cleanup_free_ uint64_t *words = calloc(n_words + N_WORDS, sizeof(*words));
	if (!words)
		return false;
	for (size_t i = 0; i < n_words; i++)
		words[i] = reader_uint(&r, word_bytes);
	relocate(elf, words, n_words, header.sh_addr, word_bytes);

	for (const uint64_t *at = words; at < words + n_words; at++)
		/* The names follow the header closely, and their slice is full. */
		if (at[WORD_NAMES] - at[WORD_HEADER] - 1 < 4 * KIB &&
		    at[WORD_NAMES + 1] == at[WORD_NAMES + 2] &&
		    read_module(elf, at, word_bytes, ret))
			return true;
	return false;
}

bool go_module_find(Elf *elf, struct go_module *ret)
{
	/* It has had a section of its own since Go 1.26. */
	return search_section(elf, ".go.module", ret) || search_section(elf, ".noptrdata", ret);
}
