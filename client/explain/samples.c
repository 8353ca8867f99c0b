#include "client/explain/samples.h"

#include "client/symbols/stack_namer.h"
#include "common/base/search.h"
#include "common/base/text.h"

#define HOT_PERCENT 55

void samples_collect(struct samples *samples, const struct timeline *timeline,
		     const struct thread *thread, const struct step *steps, size_t n_steps)
{
	struct time_range range = { steps->interval.from_ns, steps[n_steps - 1].interval.to_ns };
	struct sample_run run = evidence_samples(timeline->evidence, thread->tid, range);
	samples->n = 0;
	for (size_t at = 0; at < run.n; at += run.n / SAMPLES_MAX + 1) {
		uint64_t ts_ns = run.items[at].ts_ns;
		size_t step = count_leading(i, n_steps, steps[i].interval.to_ns <= ts_ns);
		if (step < n_steps && steps[step].interval.from_ns <= ts_ns)
			samples->items[samples->n++] = &run.items[at];
	}
}

const struct known_function *samples_count(const struct samples *samples,
					   const struct timeline *timeline,
					   enum mechanism mechanism, size_t *ret_n)
{
	const struct known_function *rows[SAMPLES_MAX], *commonest = NULL;
	size_t n = 0, most = 0;
	for (size_t i = 0; i < samples->n; i++) {
		rows[n] = known_sample(timeline->evidence, samples->items[i]->stack);
		n += rows[n] && rows[n]->mechanism == mechanism;
	}
	for (size_t i = 0; i < n; i++) {
		size_t n_same = 0;
		for (size_t j = i; j < n; j++)
			n_same += rows[j] == rows[i];
		if (n_same > most) {
			most = n_same;
			commonest = rows[i];
		}
	}
	*ret_n = n;
	return commonest;
}

struct stack_sample sample_named(struct chain *chain, const struct stack_sample *sample)
{
	struct evidence *evidence = chain->timeline->evidence;
	struct stack_sample named = sample ? *sample : (struct stack_sample){ 0 };
	stack_namer_name(&evidence->namer, chain->request->symbolizer, &evidence->set, &named);
	return named;
}

/* Calls `visit` for each frame, inlined ones too, from the leaf outwards. */
static void visit_frames(struct chain *chain, uint32_t id,
			 void (*visit)(const char *name, const struct frame *frame, void *userdata),
			 void *userdata)
{
	struct stack_set *set = &chain->timeline->evidence->set;
	struct symbolizer *symbolizer = chain->request->symbolizer;
	struct stack stack = stack_set_stack(set, id);
	_cleanup_buffer_ struct buffer label = { 0 };
	for (size_t i = stack.n_frames; i-- > 0;) {
		uint32_t expanded[INLINE_DEPTH_MAX] = { stack.frames[i] };
		size_t n = symbolizer ? symbolizer_expand(symbolizer, set, stack.frames[i], set,
							  expanded)
				      : 1;
		while (n-- > 0 && !set->failed) {
			const struct frame *frame = stack_set_frame(set, expanded[n]);
			buffer_clear(&label);
			if (!frame->name && symbolizer)
				symbolizer_put_label(symbolizer, set, frame, &label);
			else if (!frame->name)
				buffer_put_text(&label,
						module_name(stack_set_module(set, frame->module)));
			visit(stack_set_text(set, frame->name) ?: buffer_text(&label), frame,
			      userdata);
		}
	}
	chain->timeline->failed |= set->failed;
}

static void put_name(const char *name, const struct frame *frame, void *out)
{
	text_put_escaped(out, name, strlen(name));
	buffer_put_text(out, "\n");
}

void stack_put_names(struct chain *chain, uint32_t stack, struct buffer *out)
{
	visit_frames(chain, stack, put_name, out);
}

struct function {
	size_t n_samples, last_sample, depth;
	uint32_t stack;
	unsigned merit;
};

struct counting {
	const struct stack_set *set;
	struct interner names;
	struct function *functions; /* by the name's id */
	size_t capacity, sample, depth;
	uint32_t stack;
	bool failed;
};

/* The program's own function says more than the library's that it called, or the kernel's. */
static unsigned merit_of(const struct stack_set *set, const struct frame *frame)
{
	const struct module *module = stack_set_module(set, frame->module);
	if (!frame->name)
		return 0;
	if (module->kind == MODULE_KERNEL || module->kind == MODULE_VDSO)
		return 1;
	return text_after(module_name(module), "libc.") ? 2 : 3;
}

static void count_frame(const char *name, const struct frame *frame, void *userdata)
{
	struct counting *counting = userdata;
	if (known_as_routine(name) || text_equal(name, STACK_CUT_NAME))
		return;
	bool is_new;
	const struct interned *item = interner_add(&counting->names, name, strlen(name), &is_new);
	counting->failed |=
		!item || !array_reserve(counting->functions, counting->capacity, item->id + 1);
	if (counting->failed)
		return;
	struct function *function = &counting->functions[item->id];
	if (is_new)
		*function = (struct function){ .stack = counting->stack,
					       .merit = merit_of(counting->set, frame) };
	if (function->last_sample != counting->sample) {
		function->last_sample = counting->sample;
		function->n_samples++;
		function->depth += counting->depth;
	}
	counting->depth++;
}

static bool is_hotter(const struct function *a, const struct function *b, size_t n_samples)
{
	bool a_is_hot = percent(a->n_samples, n_samples) >= HOT_PERCENT;
	bool b_is_hot = percent(b->n_samples, n_samples) >= HOT_PERCENT;
	if (a_is_hot != b_is_hot)
		return a_is_hot;
	if (!a_is_hot)
		return a->n_samples > b->n_samples;
	if (a->merit != b->merit)
		return a->merit > b->merit;
	return a->depth * b->n_samples < b->depth * a->n_samples;
}

uint32_t samples_hottest(const struct samples *samples, struct chain *chain,
			 struct buffer *ret_function, size_t *ret_n)
{
	struct counting counting = { &chain->timeline->evidence->set };
	for (size_t i = 0; i < samples->n; i++) {
		counting.sample = i + 1;
		counting.depth = 0;
		counting.stack = sample_named(chain, samples->items[i]).stack;
		visit_frames(chain, counting.stack, count_frame, &counting);
	}
	chain->timeline->failed |= counting.failed;

	struct function hottest = { 0 };
	const char *name = "";
	for (size_t id = 1; id <= counting.names.n_items && !counting.failed; id++) {
		if (is_hotter(&counting.functions[id], &hottest, samples->n)) {
			hottest = counting.functions[id];
			name = interner_get(&counting.names, id)->bytes;
		}
	}
	buffer_put_text(ret_function, name);
	*ret_n = hottest.n_samples;
	interner_deinit(&counting.names);
	free(counting.functions);
	return hottest.stack;
}
