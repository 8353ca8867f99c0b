#include "client/symbols/go_table.h"

#include <stdlib.h>

#include "client/symbols/go_module.h"
#include "common/base/search.h"

/* Among a function's optional tables by address, and among its data. */
#define PC_TABLE_INLINE_INDEX 2
#define FUNC_DATA_INLINE_TREE 3
#define NO_OFFSET UINT32_MAX

/* So many functions' inlined calls must make sense where they are guessed to be. */
#define GUESS_WITNESSES 32

struct go_table {
	struct go_module module;
	struct reader func_data; /* empty if it was not found */
};

/* All but the size are offsets in the module's tables. */
struct function {
	uint32_t size_bytes, name, first_file;
	uint32_t file_table, line_table, inline_table; /* 0 if it has none */
	uint32_t inline_tree;
};

struct inlined_call {
	const char *name;
	uint32_t caller_pc; /* from the function's start: an instruction of the call's own line */
};

static struct reader skip(struct reader r, uint64_t size)
{
	reader_bytes(&r, size);
	return r;
}

/* NO_OFFSET past the end. */
static uint32_t u32_at(struct reader r, uint64_t index)
{
	r = skip(r, index * 4);
	uint32_t value = reader_u32(&r);
	return reader_failed(&r) ? NO_OFFSET : value;
}

/* NULL unless a string begins there. */
static const char *text_at(struct reader table, uint32_t offset)
{
	struct reader r = skip(table, offset);
	const char *text = reader_string(&r);
	return text[0] && (offset == 0 || text[-1] == '\0') ? text : NULL;
}

static uint32_t start_of(const struct go_module *module, uint64_t index)
{
	return u32_at(module->functions, 2 * index);
}

static bool read_function(const struct go_module *module, uint64_t index, struct function *ret)
{
	struct reader r = skip(module->functions, u32_at(module->functions, 2 * index + 1));
	uint32_t start = reader_u32(&r);
	ret->size_bytes = start_of(module, index + 1) - start;
	ret->name = reader_u32(&r);
	reader_bytes(&r, 12); /* its arguments, deferred calls and stack frame */
	ret->file_table = reader_u32(&r);
	ret->line_table = reader_u32(&r);
	uint32_t n_pc_tables = reader_u32(&r);
	ret->first_file = reader_u32(&r);
	reader_bytes(&r, module->is_since_1_20 ? 7 : 3); /* its first line, since then, and flags */
	uint8_t n_data = reader_u8(&r);

	struct reader pc_tables = reader_slice(&r, (uint64_t)n_pc_tables * 4);
	ret->inline_table =
		n_pc_tables > PC_TABLE_INLINE_INDEX ? u32_at(pc_tables, PC_TABLE_INLINE_INDEX) : 0;
	ret->inline_tree = u32_at(reader_slice(&r, (uint64_t)n_data * 4), FUNC_DATA_INLINE_TREE);
	return !reader_failed(&r) && start == start_of(module, index);
}

/*
 * A table by address is a run of two varints: how the value changes, in zigzag form, and for how
 * many instructions it then holds. Gives -1 where there is no value.
 */
static int32_t value_at(const struct go_module *module, uint32_t table, uint32_t pc)
{
	struct reader r = skip(module->pc_tables, table);
	uint32_t value = UINT32_MAX;
	for (uint64_t end = 0; table != 0 && end <= pc;) {
		uint32_t change = (uint32_t)reader_varint(&r);
		if (reader_failed(&r) || (change == 0 && end > 0))
			return -1;
		value += (change >> 1) ^ -(change & 1);
		end += (uint64_t)(uint32_t)reader_varint(&r) * module->pc_unit_bytes;
	}
	return (int32_t)value;
}

static bool read_call(const struct go_module *module, struct reader func_data,
		      const struct function *function, int32_t index, struct inlined_call *ret)
{
	size_t call_bytes = module->is_since_1_20 ? 16 : 20;
	size_t name_at = module->is_since_1_20 ? 4 : 12;
	struct reader r = skip(func_data, function->inline_tree + index * call_bytes + name_at);
	ret->name = text_at(module->names, reader_u32(&r));
	ret->caller_pc = reader_u32(&r);
	return !reader_failed(&r) && ret->name && ret->caller_pc < function->size_bytes;
}

static bool holds_inline_trees(const struct go_module *module, struct reader func_data)
{
	unsigned n_witnesses = 0, n_blank = 0;
	for (uint32_t i = 0; i < module->n_functions && n_witnesses < GUESS_WITNESSES; i++) {
		struct function function;
		struct inlined_call call;
		if (!read_function(module, i, &function) || function.inline_tree == NO_OFFSET)
			continue;
		if (!read_call(module, func_data, &function, 0, &call))
			return false;
		n_witnesses++;
		/* A run of zeros reads as a call of the first function. */
		n_blank += call.name == (const char *)module->names.at;
	}
	return n_witnesses > 2 * n_blank;
}

struct go_table *go_table_new(Elf *elf)
{
	struct go_module module;
	struct go_table *table = go_module_find(elf, &module) ? malloc(sizeof(*table)) : NULL;
	if (!table)
		return NULL;
	*table = (struct go_table){ module, reader_over(NULL, 0) };
	array_foreach(guess, module.func_data_guesses)
		if (reader_left(&table->func_data) == 0 && holds_inline_trees(&module, *guess))
			table->func_data = *guess;
	return table;
}

static struct place place_at(const struct go_module *module, const struct function *function,
			     uint32_t pc, const char *name)
{
	int32_t file = value_at(module, function->file_table, pc);
	int32_t line = value_at(module, function->line_table, pc);
	if (file < 0 || line < 0)
		return (struct place){ name };
	uint32_t path = u32_at(module->unit_files, (uint64_t)function->first_file + (uint32_t)file);
	return (struct place){ name, text_at(module->files, path), (unsigned)line };
}

/* False if the inlined calls cannot be followed out to the function itself. */
static bool find_places(const struct go_table *table, const struct function *function, uint32_t pc,
			const char *name, struct places *ret)
{
	const struct go_module *module = &table->module;
	struct place *end = ret->items + INLINE_DEPTH_MAX, *first = end;
	for (int32_t index; (index = value_at(module, function->inline_table, pc)) >= 0;) {
		struct inlined_call call;
		if (first == ret->items + 1 ||
		    !read_call(module, table->func_data, function, index, &call))
			return false;
		*--first = place_at(module, function, pc, call.name);
		pc = call.caller_pc;
	}
	*--first = place_at(module, function, pc, name);
	ret->n_items = (size_t)(end - first);
	memmove(ret->items, first, ret->n_items * sizeof(*first));
	return true;
}

void go_table_find(const struct go_table *table, uint64_t address, struct places *ret)
{
	const struct go_module *module = &table->module;
	uint64_t offset = address - module->text_address;
	size_t n = count_leading(i, module->n_functions, start_of(module, i) <= offset);
	struct function function;
	ret->n_items = 0;
	if (n == 0 || offset >= start_of(module, n) || !read_function(module, n - 1, &function))
		return;

	/* Only its lines say where a function ends: padding or C code may lie before the next. */
	uint32_t pc = (uint32_t)offset - start_of(module, n - 1);
	const char *name = text_at(module->names, function.name);
	if (name && value_at(module, function.line_table, pc) >= 0 &&
	    !find_places(table, &function, pc, name, ret))
		ret->items[ret->n_items++] = (struct place){ name };
}
