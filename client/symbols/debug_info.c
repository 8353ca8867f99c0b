#include "client/symbols/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>
#include <libdeflate.h>

#include "common/base/buffer.h"
#include "common/base/search.h"
#include "common/elf/elf_file.h"

/* Of namespaces, classes and blocks. */
#define NESTING_MAX 64

/* Deflate cannot do better than about this. */
#define COMPRESSION_RATIO_MAX 1100

static const char *const needed_sections[] = {
	".debug_info", ".debug_abbrev",	  ".debug_line",
	".debug_str",  ".debug_rnglists", ".debug_ranges",
};
static const char *const unneeded_sections[] = {
	".debug_loc",	  ".debug_loclists", ".debug_macro",	".debug_macinfo",
	".debug_aranges", ".debug_frame",    ".debug_pubnames",
};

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
	void *inflated[ARRAY_SIZE(needed_sections)];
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
	size_t n = count_leading(i, table->n_spans, table->spans[i].start <= address);
	return n > 0 && address < table->spans[n - 1].end ? &table->spans[n - 1] : NULL;
}

/* Gives libelf the plain content of a compressed section, and us the memory to free; or NULL. */
static void *inflate_section(Elf *elf, Elf_Scn *section, struct libdeflate_decompressor *inflater)
{
	GElf_Shdr header;
	GElf_Chdr packing;
	if (!gelf_getshdr(section, &header) || !gelf_getchdr(section, &packing) ||
	    packing.ch_type != ELFCOMPRESS_ZLIB)
		return NULL;
	/* Versions of libdw differ in which of the two they ask for. */
	Elf_Data *views[] = { elf_getdata(section, NULL), elf_rawdata(section, NULL) };
	size_t skip = gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT);
	if (!views[0] || !views[1] || views[1]->d_size < skip ||
	    packing.ch_size / COMPRESSION_RATIO_MAX > views[1]->d_size)
		return NULL;

	_cleanup_free_ void *plain = malloc(packing.ch_size + 1);
	header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	if (!plain ||
	    libdeflate_zlib_decompress(inflater, (const char *)views[1]->d_buf + skip,
				       views[1]->d_size - skip, plain, packing.ch_size,
				       NULL) != LIBDEFLATE_SUCCESS ||
	    !gelf_update_shdr(section, &header))
		return NULL;
	array_foreach(view, views) {
		(*view)->d_buf = plain;
		(*view)->d_size = packing.ch_size;
		(*view)->d_type = ELF_T_BYTE;
	}
	return take_ptr(plain);
}

/*
 * Distributions compress their debug files, and libdw would inflate every section with zlib. For
 * the C library, that took longer than all the rest of a small report.
 */
static void prepare_sections(struct debug_info *info, Elf *elf)
{
	array_foreach(name, unneeded_sections) {
		Elf_Scn *section = elf_file_section(elf, *name);
		GElf_Shdr header;
		if (gelf_getshdr(section, &header)) {
			header.sh_type = SHT_NOBITS;
			gelf_update_shdr(section, &header);
		}
	}

	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
	for (size_t i = 0; inflater && i < ARRAY_SIZE(needed_sections); i++)
		info->inflated[i] =
			inflate_section(elf, elf_file_section(elf, needed_sections[i]), inflater);
	libdeflate_free_decompressor(inflater);
}

struct debug_info *debug_info_new(Elf *elf)
{
	struct debug_info *info = calloc(1, sizeof(*info));
	if (!info)
		return NULL;

	prepare_sections(info, elf);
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
	array_foreach(section, info->inflated)
		free(*section);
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
