#include "client/reports/functions.h"

struct line_key {
	uint32_t function, source, line;
};

struct line_sums {
	const struct group *group; /* whose sums these are */
	uint64_t self, children;
};

struct function_sums {
	const struct group *group;
	size_t row; /* in the table */
	size_t last_stack; /* the totals' row that last counted it, from 1 */
	uint32_t hottest_line;
};

struct frame_keys {
	uint32_t function, line;
};

/* Adds up one group after the other, in arrays that the numbers of functions and lines index. */
struct summing {
	struct function_table *table;
	struct stack_totals *totals;
	struct interner function_keys, line_keys;
	struct frame_keys *frames;
	struct function_sums *functions;
	struct line_sums *lines;
};

static void summing_deinit(struct summing *summing)
{
	interner_deinit(&summing->function_keys);
	interner_deinit(&summing->line_keys);
	free(summing->frames);
	free(summing->functions);
	free(summing->lines);
}

void function_table_deinit(struct function_table *table)
{
	free(table->rows);
	free(table->groups);
}

static bool number_frame(struct summing *summing, uint32_t id)
{
	struct stack_set *set = &summing->totals->set;
	const struct frame *frame = stack_set_frame(set, id);
	uint32_t function_key[] = {
		stack_totals_label(summing->totals, id),
		stack_set_add_text(set, module_name(stack_set_module(set, frame->module))),
	};
	const struct interned *function =
		interner_add(&summing->function_keys, function_key, sizeof(function_key), NULL);
	if (!function || set->failed)
		return false;

	struct line_key line_key = { function->id, frame->source, frame->line };
	const struct interned *line =
		interner_add(&summing->line_keys, &line_key, sizeof(line_key), NULL);
	if (line)
		summing->frames[id] = (struct frame_keys){ function->id, line->id };
	return line != NULL;
}

static bool summing_prepare(struct summing *summing)
{
	const struct stack_totals *totals = summing->totals;
	summing->frames = calloc(totals->set.frames.n_items + 1, sizeof(struct frame_keys));
	if (!summing->frames)
		return false;
	for (uint32_t id = 1; id <= totals->set.frames.n_items; id++)
		if (stack_totals_label(totals, id) && !number_frame(summing, id))
			return false;

	summing->functions =
		calloc(summing->function_keys.n_items + 1, sizeof(struct function_sums));
	summing->lines = calloc(summing->line_keys.n_items + 1, sizeof(struct line_sums));
	summing->table->groups = calloc(totals->n_rows + 1, sizeof(struct group_share));
	return summing->functions && summing->lines && summing->table->groups;
}

static bool is_hotter(const struct summing *summing, const struct line_sums *a,
		      const struct frame *at_a, const struct line_sums *b, const struct frame *at_b)
{
	if (a->self != b->self)
		return a->self > b->self;
	if (a->children != b->children)
		return a->children > b->children;
	if (at_a->line != at_b->line || !at_a->source || !at_b->source)
		return at_a->line != at_b->line ? at_a->line < at_b->line : !at_b->source;
	const struct stack_set *set = &summing->totals->set;
	return strcmp(stack_set_text(set, at_a->source), stack_set_text(set, at_b->source)) < 0;
}

static bool add_frame(struct summing *summing, size_t index, uint32_t id, bool is_leaf)
{
	const struct stack_totals *totals = summing->totals;
	const struct stack_row *stack = &totals->rows[index];
	const struct frame *frame = stack_set_frame(&totals->set, id);
	struct function_table *table = summing->table;
	struct frame_keys keys = summing->frames[id];

	struct function_sums *sums = &summing->functions[keys.function];
	if (sums->group != stack->key.group) {
		if (!array_reserve(table->rows, table->capacity, table->n_rows + 1))
			return false;
		*sums = (struct function_sums){ stack->key.group, table->n_rows, 0, keys.line };
		table->rows[table->n_rows++] = (struct function_row){
			.group = stack->key.group,
			.name = stack_totals_name(totals, id),
			.module = module_name(stack_set_module(&totals->set, frame->module)),
			.hottest = frame,
		};
	}

	struct function_row *row = &table->rows[sums->row];
	if (sums->last_stack != index + 1) {
		sums->last_stack = index + 1;
		row->children.n_samples += stack->n_samples;
		row->children.weight += stack->weight;
	}
	if (is_leaf) {
		row->self.n_samples += stack->n_samples;
		row->self.weight += stack->weight;
	}

	struct line_sums *line = &summing->lines[keys.line];
	if (line->group != stack->key.group)
		*line = (struct line_sums){ .group = stack->key.group };
	line->children += stack->weight;
	line->self += is_leaf ? stack->weight : 0;
	if (keys.line != sums->hottest_line &&
	    is_hotter(summing, line, frame, &summing->lines[sums->hottest_line], row->hottest)) {
		sums->hottest_line = keys.line;
		row->hottest = frame;
	}
	return true;
}

static bool add_stack(struct summing *summing, size_t index)
{
	const struct stack_row *row = &summing->totals->rows[index];
	struct function_table *table = summing->table;
	if (table->n_groups == 0 || table->groups[table->n_groups - 1].group != row->key.group)
		table->groups[table->n_groups++].group = row->key.group;
	table->groups[table->n_groups - 1].total.n_samples += row->n_samples;
	table->groups[table->n_groups - 1].total.weight += row->weight;

	uint32_t frames[STACK_DEPTH_MAX];
	size_t n_frames = stack_totals_frames(summing->totals, row->key.stack, frames);
	for (size_t i = 0; i < n_frames; i++)
		if (!add_frame(summing, index, frames[i], i + 1 == n_frames))
			return false;
	return true;
}

static int compare_row_groups(const void *left, const void *right)
{
	const struct stack_row *a = left, *b = right;
	return group_compare(a->key.group, b->key.group);
}

static int compare_groups(const void *left, const void *right)
{
	const struct group_share *a = left, *b = right;
	int order = COMPARE(b->total.weight, a->total.weight);
	return order ? order : group_compare(a->group, b->group);
}

int function_table_init(struct function_table *table, struct stack_totals *totals,
			struct error *err)
{
	_cleanup_(summing_deinit) struct summing summing = { table, totals };
	if (!summing_prepare(&summing))
		return error_no_memory(err);

	if (totals->n_rows)
		qsort(totals->rows, totals->n_rows, sizeof(struct stack_row), compare_row_groups);
	for (size_t i = 0; i < totals->n_rows; i++)
		if (!add_stack(&summing, i))
			return error_no_memory(err);
	qsort(table->groups, table->n_groups, sizeof(struct group_share), compare_groups);
	return 0;
}

static int compare_functions(const void *left, const void *right, void *by_children)
{
	const struct function_row *a = left, *b = right;
	int order = *(bool *)by_children ? 0 : COMPARE(b->self.weight, a->self.weight);
	order = order ?: COMPARE(b->children.weight, a->children.weight);
	order = order ?: group_compare(a->group, b->group);
	return order ?: strcmp(a->name, b->name) ?: strcmp(a->module, b->module);
}

void function_table_sort(struct function_table *table, bool by_children)
{
	if (table->n_rows)
		qsort_r(table->rows, table->n_rows, sizeof(*table->rows), compare_functions,
			&by_children);
}
