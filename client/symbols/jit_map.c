#include "client/symbols/jit_map.h"

#include "common/base/text.h"

void jit_map_deinit(struct jit_map *map)
{
	symbol_table_deinit(&map->symbols);
	buffer_deinit(&map->text);
}

static bool parse_line(char *line, struct symbol *ret)
{
	char *after_start, *after_size;
	ret->start = strtoull(line, &after_start, 16);
	ret->size = strtoull(after_start, &after_size, 16);
	if (after_start == line || after_size == after_start || *after_size != ' ')
		return false;
	ret->name = text_trim(after_size);
	return ret->name[0] && ret->size > 0 && ret->size <= UINT64_MAX - ret->start;
}

static int compare_starts(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->size, b->size);
}

/* Keeps of each symbol the part before the next one that no other name claims. */
static void drop_disputed(struct symbol_table *table)
{
	size_t n_kept = 0;
	uint64_t claimed_until = 0;
	for (size_t i = 0; i < table->n_symbols; i++) {
		struct symbol symbol = table->symbols[i];
		uint64_t end = symbol.start + symbol.size;
		while (i + 1 < table->n_symbols && table->symbols[i + 1].start < end &&
		       text_equal(table->symbols[i + 1].name, symbol.name)) {
			i++;
			end = MAX(end, table->symbols[i].start + table->symbols[i].size);
		}

		uint64_t from = MAX(symbol.start, claimed_until);
		uint64_t to =
			i + 1 < table->n_symbols ? MIN(end, table->symbols[i + 1].start) : end;
		claimed_until = MAX(claimed_until, end);
		if (from < to)
			table->symbols[n_kept++] = (struct symbol){ from, to - from, symbol.name };
	}
	table->n_symbols = n_kept;
}

bool jit_map_parse(struct jit_map *map)
{
	buffer_text(&map->text);
	if (map->text.failed)
		return false;

	/* A last line without its newline is still being written. */
	char *line = (char *)map->text.data;
	for (char *end; line && (end = strchr(line, '\n')); line = end + 1) {
		*end = '\0';
		struct symbol symbol = { 0 };
		if (parse_line(line, &symbol) && !symbol_table_add(&map->symbols, symbol))
			return false;
	}
	if (map->symbols.n_symbols)
		qsort(map->symbols.symbols, map->symbols.n_symbols, sizeof(struct symbol),
		      compare_starts);
	drop_disputed(&map->symbols);
	return true;
}

const char *jit_map_find(const struct jit_map *map, uint64_t address)
{
	const struct symbol *symbol = symbol_table_find(&map->symbols, address);
	return symbol ? symbol->name : NULL;
}
