#include "client/model/query.h"

#include "client/base/pool.h"
#include "client/symbols/stack_namer.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/stacks/stack_reader.h"

struct loading {
	struct stack_totals *totals;
	struct symbolizer *symbolizer;
	struct group_rule rule, waker_rule;
};

struct worker {
	struct stack_totals totals;
	struct stack_reader reader;
	struct stack_namer namer;
	struct thread_cache threads;
	struct group_table groups, wakers;
};

void stack_totals_deinit(struct stack_totals *totals)
{
	message_free(totals->source);
	stack_set_deinit(&totals->set);
	interner_deinit(&totals->keys);
	free(totals->rows);
	free(totals->expansions);
	free(totals->expanded);
	free(totals->labels);
	*totals = (struct stack_totals){ 0 };
}

static const struct group *group_of(struct worker *worker, struct group_table *table,
				    const struct group_rule *rule, int32_t pid, int32_t tid,
				    uint64_t ts_ns)
{
	const struct thread *thread =
		thread_cache_find(&worker->threads, &rule->model->threads, tid, ts_ns);
	const struct group_cache *found =
		thread ? group_table_look_up(table, rule, thread, pid, ts_ns) : NULL;
	worker->totals.set.failed |= !found;
	return found ? found->group : NULL;
}

static void add_row(struct stack_totals *totals, const struct stack_row *more)
{
	bool is_new = false;
	const struct interned *key =
		array_reserve(totals->rows, totals->rows_capacity, totals->n_rows + 1)
			? interner_add(&totals->keys, &more->key, sizeof(more->key), &is_new)
			: NULL;
	if (!key) {
		totals->set.failed = true;
		return;
	}
	if (is_new)
		totals->rows[totals->n_rows++] = (struct stack_row){ .key = more->key };

	struct stack_row *row = &totals->rows[key->id - 1];
	if (is_new || more->max_weight > row->max_weight ||
	    (more->max_weight == row->max_weight && more->max_ts_ns < row->max_ts_ns)) {
		row->max_weight = more->max_weight;
		row->max_ts_ns = more->max_ts_ns;
	}
	row->n_samples += more->n_samples;
	row->weight += more->weight;
	totals->n_samples += more->n_samples;
	totals->weight += more->weight;
}

static void add_sample(const struct loading *loading, struct worker *worker,
		       struct stack_sample *sample)
{
	const struct scope *scope = loading->rule.scope;
	struct stack_totals *totals = &worker->totals;
	struct stack_row row = { .n_samples = 1, .max_ts_ns = sample->ts_ns };
	if (loading->totals->kind == CHUNK_OFF_CPU) {
		row.max_ts_ns =
			MAX(clock_minus(sample->ts_ns, sample->weight), scope->range.from_ns);
		row.weight = clock_minus(MIN(sample->ts_ns, scope->range.to_ns), row.max_ts_ns);
	} else if (sample->ts_ns >= scope->range.from_ns && sample->ts_ns < scope->range.to_ns) {
		row.weight = MAX(sample->weight, 1);
	}
	if (row.weight == 0 || !cpu_set_has(&scope->cpus, sample->cpu))
		return;

	row.max_weight = row.weight;
	row.weight = MAX(row.weight, sample->stands_for_ns);
	row.key = (struct stack_key){
		.group = group_of(worker, &worker->groups, &loading->rule, sample->pid, sample->tid,
				  sample->ts_ns),
		.syscall = sample->syscall,
		.object = sample->object,
		.state = sample->state,
		.in_iowait = sample->in_iowait,
		.waker_context = sample->waker_context,
		.waker_kind = sample->waker,
	};
	if (!row.key.group)
		return;
	stack_namer_name(&worker->namer, loading->symbolizer, &totals->set, sample);
	row.key.stack = sample->stack;
	row.key.waker_stack = sample->waker_stack;
	if (sample->waker == WAKER_TASK)
		row.key.waker_group = group_of(worker, &worker->wakers, &loading->waker_rule,
					       sample->waker_pid, sample->waker_tid, sample->ts_ns);
	add_row(totals, &row);
	totals->n_not_unwound += sample->fault == STACK_NOT_UNWOUND;
	totals->n_partial += sample->fault != STACK_NOT_UNWOUND && sample->fault != STACK_WHOLE;
}

/* Chunks agree about their source, but for merged files: there the first in the file counts. */
static void keep_source(struct stack_totals *totals, Tracedd__StackSource **source, uint64_t offset)
{
	if (*source && (!totals->source || offset < totals->source_offset)) {
		message_free(totals->source);
		totals->source = take_ptr(*source);
		totals->source_offset = offset;
	}
}

static int read_chunk(void *userdata, void *state, const struct trace_chunk *chunk,
		      struct reader packets, struct error *err)
{
	struct worker *worker = state;
	stack_reader_start(&worker->reader, packets, &worker->totals.set);
	struct stack_sample sample;
	int r;
	while ((r = stack_reader_next(&worker->reader, &sample, err)) > 0)
		add_sample(userdata, worker, &sample);
	keep_source(&worker->totals, &worker->reader.source, chunk->offset);
	return r;
}

static int merge_worker(void *userdata, void *state, struct error *err)
{
	struct stack_totals *totals = ((struct loading *)userdata)->totals;
	struct stack_totals *from = &((struct worker *)state)->totals;
	if (!totals->source && totals->n_rows == 0) {
		from->kind = totals->kind;
		stack_totals_deinit(totals);
		*totals = *from;
		*from = (struct stack_totals){ 0 };
		return 0;
	}

	_cleanup_free_ uint32_t *stacks = stack_set_merge(&totals->set, &from->set);
	if (!stacks || from->set.failed)
		return error_no_memory(err);
	for (size_t i = 0; i < from->n_rows; i++) {
		struct stack_row row = from->rows[i];
		row.key.stack = stacks[row.key.stack];
		row.key.waker_stack = stacks[row.key.waker_stack];
		row.key.syscall = stack_set_add_text(&totals->set,
						     stack_set_text(&from->set, row.key.syscall));
		row.key.object = stack_set_copy_object(&totals->set, &from->set, row.key.object);
		add_row(totals, &row);
	}
	totals->n_partial += from->n_partial;
	totals->n_not_unwound += from->n_not_unwound;
	keep_source(totals, &from->source, from->source_offset);
	return 0;
}

static void worker_deinit(void *state)
{
	struct worker *worker = state;
	stack_totals_deinit(&worker->totals);
	stack_reader_deinit(&worker->reader);
	stack_namer_deinit(&worker->namer);
	group_table_deinit(&worker->groups);
	group_table_deinit(&worker->wakers);
}

static void mark_frames(const struct stack_totals *totals, uint32_t id, bool *used)
{
	struct stack stack = stack_set_stack(&totals->set, id);
	for (size_t i = 0; i < stack.n_frames; i++)
		used[stack.frames[i]] = true;
}

static bool expand_frame(struct stack_totals *totals, uint32_t id)
{
	if (!array_reserve(totals->expanded, totals->expanded_capacity,
			   totals->n_expanded + INLINE_DEPTH_MAX))
		return false;
	size_t n_frames = symbolizer_expand(totals->symbolizer, &totals->set, id, &totals->set,
					    totals->expanded + totals->n_expanded);
	totals->expansions[id] =
		(struct expansion){ (uint32_t)totals->n_expanded, (uint32_t)n_frames };
	totals->n_expanded += n_frames;
	return !totals->set.failed;
}

/* Only the frames that a row uses, so that no warning is about a binary outside the scope. */
static int expand_frames(struct stack_totals *totals, unsigned n_threads, struct error *err)
{
	totals->cut_frame = stack_set_add_cut_frame(&totals->set);
	size_t n_recorded = totals->set.frames.n_items;
	_cleanup_free_ bool *used = calloc(n_recorded + 1, sizeof(bool));
	_cleanup_free_ bool *wanted = calloc(totals->set.modules.n_items + 1, sizeof(bool));
	totals->expansions = calloc(n_recorded + 1, sizeof(struct expansion));
	if (!used || !wanted || !totals->expansions || totals->set.failed)
		return error_no_memory(err);

	used[totals->cut_frame] = true;
	for (size_t i = 0; i < totals->n_rows; i++) {
		mark_frames(totals, totals->rows[i].key.stack, used);
		mark_frames(totals, totals->rows[i].key.waker_stack, used);
	}
	for (uint32_t id = 1; id <= n_recorded; id++) {
		const struct frame *frame = stack_set_frame(&totals->set, id);
		wanted[frame->module] |= used[id] && !frame->name;
	}

	int r = symbolizer_prepare(totals->symbolizer, &totals->set, wanted, n_threads, err);
	for (uint32_t id = 1; r >= 0 && id <= n_recorded; id++)
		if (used[id] && !expand_frame(totals, id))
			r = error_no_memory(err);
	return r;
}

static bool label_frames(struct stack_totals *totals)
{
	totals->labels = calloc(totals->set.frames.n_items + 1, sizeof(uint32_t));
	_cleanup_buffer_ struct buffer label = { 0 };
	for (size_t i = 0; totals->labels && i < totals->n_expanded; i++) {
		const struct frame *frame = stack_set_frame(&totals->set, totals->expanded[i]);
		uint32_t text = frame->name;
		if (!text) {
			buffer_clear(&label);
			symbolizer_put_label(totals->symbolizer, &totals->set, frame, &label);
			text = stack_set_add_text(&totals->set,
						  label.size ? buffer_text(&label) : "[unknown]");
		}
		totals->labels[totals->expanded[i]] = text;
		totals->set.failed |= !text;
	}
	return totals->labels && !totals->set.failed;
}

int stack_totals_load(struct stack_totals *totals, const struct report_request *request,
		      enum chunk_kind kind, enum group_by by, struct symbolizer *symbolizer,
		      struct error *err)
{
	totals->kind = kind;
	struct loading loading = {
		totals,
		symbolizer,
		{ request->model, &request->scope, by, true, .by_name = true },
		{ request->model, NULL, BY_THREAD, true, .by_name = true },
	};
	struct chunk_work work = {
		.file = request->file,
		.kind = kind,
		.from_ns = request->scope.range.from_ns,
		/* A wait is stamped with its end, which may be any time after the range. */
		.to_ns = kind == CHUNK_OFF_CPU ? UINT64_MAX : request->scope.range.to_ns,
		.n_threads = request->n_threads,
		.userdata = &loading,
		.worker_bytes = sizeof(struct worker),
		.run = read_chunk,
		.finish = merge_worker,
		.deinit = worker_deinit,
	};
	int r = pool_run_chunks(&work, err);
	if (r < 0)
		return r;

	totals->symbolizer = symbolizer;
	if (totals->source)
		symbolizer_add_store(symbolizer, totals->source->binary_store);
	r = expand_frames(totals, request->n_threads, err);
	return r < 0 || label_frames(totals) ? r : error_no_memory(err);
}

static int compare_rows(const void *left, const void *right, void *userdata)
{
	const struct stack_totals *totals = userdata;
	const struct stack_row *a = left, *b = right;
	int order = COMPARE(b->weight, a->weight);
	if (order == 0)
		order = group_compare(a->key.group, b->key.group);
	if (order == 0)
		order = stack_set_compare(&totals->set, a->key.stack, b->key.stack);
	if (order == 0)
		order = COMPARE(a->key.waker_kind, b->key.waker_kind);
	if (order == 0)
		order = group_compare(a->key.waker_group, b->key.waker_group);
	if (order == 0)
		order = stack_set_compare(&totals->set, a->key.waker_stack, b->key.waker_stack);
	return order ?: COMPARE(a->max_ts_ns, b->max_ts_ns);
}

void stack_totals_sort(struct stack_totals *totals)
{
	if (totals->n_rows)
		qsort_r(totals->rows, totals->n_rows, sizeof(struct stack_row), compare_rows,
			totals);
}

size_t stack_totals_frames(const struct stack_totals *totals, uint32_t id,
			   uint32_t ret[STACK_DEPTH_MAX])
{
	/* From the leaf, so that it is the outermost frames that go if there are too many. */
	struct stack stack = stack_set_stack(&totals->set, id);
	size_t first = stack.n_frames, n_frames = 0;
	while (first > 0 &&
	       n_frames + stack_totals_expand(totals, stack.frames[first - 1]).n_frames <
		       STACK_DEPTH_MAX)
		n_frames += stack_totals_expand(totals, stack.frames[--first]).n_frames;
	if (first > 0) {
		*ret++ = totals->cut_frame;
		n_frames++;
	}

	for (size_t i = first; i < stack.n_frames; i++) {
		struct stack named = stack_totals_expand(totals, stack.frames[i]);
		for (size_t j = 0; j < named.n_frames; j++)
			*ret++ = named.frames[j];
	}
	return n_frames;
}
