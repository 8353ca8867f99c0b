#include "client/symbols/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "common/base/buffer.h"

/* Of namespaces, classes and blocks. */
#define NESTING_MAX 64

struct span {
	uint64_t start, end;
	Dwarf_Die die;
	size_t unit;
};

struct span_table {
	struct span *spans;
	size_t n_spans, capacity;
};

struct unit {
	struct span_table functions;
	bool indexed;
};

struct debug_info {
	Dwarf *dwarf;
	/* Our own table, because clang writes no .debug_aranges. */
	struct span_table unit_spans;
	struct unit *units;
	size_t n_units;
};

/* Short of memory, some addresses merely go without lines. */
static void add_spans(struct span_table *table, Dwarf_Die *die, size_t unit)
{
	Dwarf_Addr base, start, end;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		/* Linkers leave the ranges of discarded code at 0. */
		if (start > 1 && start < end &&
		    array_reserve(table->spans, table->capacity, table->n_spans + 1))
			table->spans[table->n_spans++] = (struct span){ start, end, *die, unit };
}

static int compare_spans(const void *left, const void *right)
{
	const struct span *a = left, *b = right;
	if (a->start != b->start)
		return COMPARE(a->start, b->start);
	return COMPARE((uintptr_t)b->die.addr, (uintptr_t)a->die.addr);
}

static void sort_spans(struct span_table *table)
{
	if (table->n_spans)
		qsort(table->spans, table->n_spans, sizeof(struct span), compare_spans);
}

static struct span *find_span(const struct span_table *table, uint64_t address)
{
	size_t low = 0, high = table->n_spans;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (table->spans[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low > 0 && address < table->spans[low - 1].end ? &table->spans[low - 1] : NULL;
}

struct debug_info *debug_info_new(Elf *elf)
{
	struct debug_info *info = calloc(1, sizeof(*info));
	if (!info)
		return NULL;

	info->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
	Dwarf_Die die;
	for (Dwarf_CU *unit = NULL;
	     info->dwarf && dwarf_get_units(info->dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
		if (die.addr)
			add_spans(&info->unit_spans, &die, info->n_units++);
	sort_spans(&info->unit_spans);

	info->units = info->n_units ? calloc(info->n_units, sizeof(struct unit)) : NULL;
	if (info->units)
		return info;
	debug_info_free(info);
	return NULL;
}

void debug_info_free(struct debug_info *info)
{
	if (!info)
		return;
	for (size_t i = 0; info->units && i < info->n_units; i++)
		free(info->units[i].functions.spans);
	free(info->units);
	free(info->unit_spans.spans);
	dwarf_end(info->dwarf);
	free(info);
}

static void index_functions(struct span_table *table, Dwarf_Die *parent, unsigned depth)
{
	Dwarf_Die die;
	if (depth == NESTING_MAX || dwarf_child(parent, &die) != 0)
		return;
	do {
		switch (dwarf_tag(&die)) {
		case DW_TAG_subprogram:
			add_spans(table, &die, 0);
			/* Lambdas and nested functions stand inside. */
			index_functions(table, &die, depth + 1);
			break;
		case DW_TAG_namespace:
		case DW_TAG_module:
		case DW_TAG_lexical_block:
		case DW_TAG_class_type:
		case DW_TAG_structure_type:
		case DW_TAG_union_type:
			index_functions(table, &die, depth + 1);
			break;
		}
	} while (dwarf_siblingof(&die, &die) == 0);
}

static const char *function_name(Dwarf_Die *die)
{
	static const unsigned spellings[] = { DW_AT_linkage_name, DW_AT_MIPS_linkage_name,
					      DW_AT_name };
	array_foreach(spelling, spellings) {
		Dwarf_Attribute attribute;
		const char *name =
			dwarf_formstring(dwarf_attr_integrate(die, *spelling, &attribute));
		if (name)
			return name;
	}
	return NULL;
}

/* Replaces `scope` with the inlined call or the block in it that holds the address. */
static bool descend(Dwarf_Die *scope, uint64_t address)
{
	Dwarf_Die die;
	if (dwarf_child(scope, &die) != 0)
		return false;
	do {
		int tag = dwarf_tag(&die);
		if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
		    dwarf_haspc(&die, address) > 0) {
			*scope = die;
			return true;
		}
	} while (dwarf_siblingof(&die, &die) == 0);
	return false;
}

static void note_call_site(struct place *caller, Dwarf_Die *unit, Dwarf_Die *call)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;
	Dwarf_Files *files;
	if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &value) == 0 &&
	    dwarf_getsrcfiles(unit, &files, NULL) == 0)
		caller->source = dwarf_filesrc(files, value, NULL, NULL);
	if (dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &value) == 0)
		caller->line = (unsigned)value;
}

static void note_line(struct place *place, Dwarf_Die *unit, uint64_t address)
{
	Dwarf_Line *line = dwarf_getsrc_die(unit, address);
	int number;
	if (line && dwarf_lineno(line, &number) == 0) {
		place->source = dwarf_linesrc(line, NULL, NULL);
		place->line = (unsigned)number;
	}
}

void debug_info_find(struct debug_info *info, uint64_t address, struct places *ret)
{
	ret->n_items = 0;
	struct span *unit_span = find_span(&info->unit_spans, address);
	if (!unit_span)
		return;

	struct unit *unit = &info->units[unit_span->unit];
	if (!unit->indexed) {
		index_functions(&unit->functions, &unit_span->die, 0);
		sort_spans(&unit->functions);
		unit->indexed = true;
	}

	struct span *function = find_span(&unit->functions, address);
	Dwarf_Die scope = function ? function->die : (Dwarf_Die){ 0 };
	struct place *place = &ret->items[ret->n_items++];
	*place = (struct place){ .function = function ? function_name(&scope) : NULL };
	while (function && descend(&scope, address)) {
		if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
			continue;
		note_call_site(place, &unit_span->die, &scope);
		if (ret->n_items == INLINE_DEPTH_MAX)
			return;
		place = &ret->items[ret->n_items++];
		*place = (struct place){ .function = function_name(&scope) };
	}
	note_line(place, &unit_span->die, address);
}
