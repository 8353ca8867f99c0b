#include "common/elf/symbol_table.h"

#include <limits.h>

#include "common/base/search.h"
#include "common/base/text.h"

/* How far back to look for a function that encloses smaller symbols. */
#define NESTING_MAX 8

void symbol_table_deinit(struct symbol_table *table)
{
	free(table->symbols);
	*table = (struct symbol_table){ 0 };
}

bool symbol_table_add(struct symbol_table *table, struct symbol symbol)
{
	if (!array_reserve(table->symbols, table->capacity, table->n_symbols + 1))
		return false;
	table->symbols[table->n_symbols++] = symbol;
	return true;
}

/* Of aliases, prefer the one that programs call: `read` to `__GI___libc_read`. */
static unsigned rank_of(const GElf_Sym *entry, const char *name)
{
	unsigned underscores = (unsigned)strspn(name, "_");
	return (GELF_ST_BIND(entry->st_info) != STB_LOCAL) * 8 + (3 - MIN(underscores, 3)) * 2 +
	       !strchr(name, '@');
}

static bool add_section(struct symbol_table *table, Elf *elf, Elf_Scn *section, size_t names)
{
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Sym entry;
	for (int i = 0; data && i < INT_MAX && gelf_getsym(data, i, &entry); i++) {
		int type = GELF_ST_TYPE(entry.st_info);
		if ((type != STT_FUNC && type != STT_GNU_IFUNC) || entry.st_shndx == SHN_UNDEF ||
		    entry.st_size == 0)
			continue;
		const char *name = elf_strptr(elf, names, entry.st_name);
		if (text_is_empty(name))
			continue;
		struct symbol symbol = { entry.st_value, entry.st_size, name,
					 rank_of(&entry, name) };
		if (!symbol_table_add(table, symbol))
			return false;
	}
	return true;
}

bool symbol_table_add_elf(struct symbol_table *table, Elf *elf)
{
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) &&
		    (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM) &&
		    !add_section(table, elf, section, header.sh_link))
			return false;

	static const char *const stubs[] = { ".plt", ".plt.got", ".plt.sec" };
	array_foreach(name, stubs)
		if (gelf_getshdr(elf_file_section(elf, *name), &header) &&
		    !symbol_table_add(table,
				      (struct symbol){ header.sh_addr, header.sh_size, "[plt]" }))
			return false;
	return true;
}

static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	if (a->start != b->start)
		return COMPARE(a->start, b->start);
	if (a->rank != b->rank)
		return COMPARE(b->rank, a->rank);
	size_t length_a = strlen(a->name), length_b = strlen(b->name);
	return length_a != length_b ? COMPARE(length_a, length_b) : strcmp(a->name, b->name);
}

void symbol_table_sort(struct symbol_table *table)
{
	if (table->n_symbols == 0)
		return;
	qsort(table->symbols, table->n_symbols, sizeof(struct symbol), compare_symbols);

	size_t n_kept = 1;
	for (size_t i = 1; i < table->n_symbols; i++)
		if (table->symbols[i].start != table->symbols[n_kept - 1].start)
			table->symbols[n_kept++] = table->symbols[i];
	table->n_symbols = n_kept;
}

const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t address)
{
	size_t n = count_leading(i, table->n_symbols, table->symbols[i].start <= address);
	for (size_t back = 1; back <= MIN(n, NESTING_MAX); back++) {
		const struct symbol *symbol = &table->symbols[n - back];
		if (address - symbol->start < symbol->size)
			return symbol;
	}
	return NULL;
}
