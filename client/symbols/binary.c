#include "client/symbols/binary.h"

void binary_deinit(struct binary *binary)
{
	debug_info_free(binary->info);
	free(binary->go);
	mini_debug_info_deinit(&binary->mini);
	symbol_table_deinit(&binary->symbols);
	if (binary->debug != binary->code)
		elf_end(binary->debug);
	elf_end(binary->code);
	*binary = (struct binary){ 0 };
}

static int detail_of(Elf *elf)
{
	if (elf && (elf_file_section(elf, ".debug_info") || elf_file_section(elf, ".zdebug_info")))
		return 2;
	return elf && elf_file_section(elf, ".symtab");
}

/* A debug file keeps the headers of the code's sections, marked as having no content. */
static bool has_code(Elf *elf)
{
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR))
			return header.sh_type != SHT_NOBITS;
	return true;
}

bool binary_add_file(struct binary *binary, int fd)
{
	Elf *elf = elf_file_map(fd);
	if (!elf)
		return false;

	if (!binary->code && has_code(elf))
		binary->code = elf;
	if (detail_of(elf) > detail_of(binary->debug)) {
		if (binary->debug != binary->code)
			elf_end(binary->debug);
		binary->debug = elf;
	}
	if (elf != binary->code && elf != binary->debug)
		elf_end(elf);
	return true;
}

bool binary_is_complete(const struct binary *binary)
{
	return binary->code && detail_of(binary->debug) == 2;
}

const char *binary_debug_link(const struct binary *binary)
{
	Elf_Scn *section = binary->code ? elf_file_section(binary->code, ".gnu_debuglink") : NULL;
	Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
	return data && data->d_buf && memchr(data->d_buf, 0, data->d_size) ? data->d_buf : NULL;
}

/*
 * A debug file has the addresses of the segments, but not their offsets in the binary. So it serves
 * alone only where the mapping is recognisably the whole of one executable segment.
 */
static bool address_by_debug_file(Elf *elf, const struct module *module, uint64_t offset,
				  uint64_t page_bytes, uint64_t *ret_address)
{
	unsigned n_fitting = 0;
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		uint64_t start = segment.p_vaddr & -page_bytes;
		uint64_t end = (segment.p_vaddr + segment.p_memsz + page_bytes - 1) & -page_bytes;
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
		    end - start == module->map_bytes) {
			*ret_address = start + offset - module->map_offset;
			n_fitting++;
		}
	}
	return n_fitting == 1;
}

void binary_index(struct binary *binary)
{
	if (binary->indexed)
		return;
	binary->indexed = true;
	if (binary->code && !binary->debug)
		mini_debug_info_init(&binary->mini, binary->code);
	Elf *more = binary->debug ? binary->debug : binary->mini.elf;
	if ((binary->code && !symbol_table_add_elf(&binary->symbols, binary->code)) ||
	    (more && more != binary->code && !symbol_table_add_elf(&binary->symbols, more)))
		symbol_table_deinit(&binary->symbols);
	symbol_table_sort(&binary->symbols);
	if (detail_of(binary->debug) == 2)
		binary->info = debug_info_new(binary->debug);
	if (binary->code)
		binary->go = go_table_new(binary->code);
}

void binary_find(struct binary *binary, const struct module *module, uint64_t offset,
		 uint64_t page_bytes, struct places *ret)
{
	ret->n_items = 0;
	uint64_t address = 0;
	if (binary->code ? !elf_file_address(binary->code, offset, &address)
			 : !binary->debug || !address_by_debug_file(binary->debug, module, offset,
								    page_bytes, &address))
		return;

	binary_index(binary);
	if (binary->info)
		debug_info_find(binary->info, address, ret);
	if (binary->go && ret->n_items == 0)
		go_table_find(binary->go, address, ret);

	const struct symbol *symbol = symbol_table_find(&binary->symbols, address);
	if (symbol && ret->n_items == 0)
		ret->items[ret->n_items++] = (struct place){ 0 };
	if (symbol)
		ret->items[0].function = symbol->name;
	if (ret->n_items > 0 && !ret->items[0].function)
		ret->n_items = 0;
}
