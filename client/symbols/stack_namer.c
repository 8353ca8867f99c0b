#include "client/symbols/stack_namer.h"

#include "common/base/clock.h"

struct timed_id {
	struct time_range valid;
	uint32_t id;
};

struct naming {
	struct stack_namer *namer;
	struct symbolizer *symbolizer;
	struct stack_set *set;
};

void stack_namer_deinit(struct stack_namer *namer)
{
	free(namer->stacks);
	free(namer->frames);
	*namer = (struct stack_namer){ 0 };
}

static struct timed_id name_frame(const struct naming *naming, uint32_t id, uint64_t ts_ns)
{
	struct stack_namer *namer = naming->namer;
	struct frame frame = *stack_set_frame(naming->set, id);
	const struct module *module = stack_set_module(naming->set, frame.module);
	if (frame.name || module->kind != MODULE_JIT ||
	    !array_grow_zeroed(namer->frames, namer->n_frames, id))
		return (struct timed_id){ TIME_RANGE_ALL, id };

	struct timed_id *known = &namer->frames[id];
	if (!time_range_has(known->valid, ts_ns)) {
		bool is_listed;
		struct timed_name found = symbolizer_find_generated(naming->symbolizer, module,
								    &frame, ts_ns, &is_listed);
		frame.name = stack_set_add_text(naming->set, found.name);
		frame.lacks_symbol = !frame.name && (is_listed || frame.lacks_symbol);
		*known = (struct timed_id){ found.valid,
					    stack_set_add_frame(naming->set, &frame) ?: id };
	}
	return *known;
}

/* The stack of a sleep was taken at its start or at its end, so those two must not disagree. */
static uint32_t agree(const struct stack_set *set, uint32_t recorded, uint32_t first, uint32_t last)
{
	if (first == last || !stack_set_frame(set, first)->name)
		return last;
	return stack_set_frame(set, last)->name ? recorded : first;
}

static uint32_t name_stack(const struct naming *naming, uint32_t id, uint64_t first_ns,
			   uint64_t last_ns)
{
	struct stack_namer *namer = naming->namer;
	if (id == 0 || !array_grow_zeroed(namer->stacks, namer->n_stacks, id))
		return id;
	struct timed_id *known = &namer->stacks[id];
	if (time_range_has(known->valid, first_ns) && time_range_has(known->valid, last_ns))
		return known->id;

	struct stack stack = stack_set_stack(naming->set, id);
	uint32_t frames[STACK_DEPTH_MAX];
	known->valid = TIME_RANGE_ALL;
	for (size_t i = 0; i < stack.n_frames; i++) {
		struct timed_id last = name_frame(naming, stack.frames[i], last_ns), first = last;
		if (!time_range_has(last.valid, first_ns))
			first = name_frame(naming, stack.frames[i], first_ns);
		frames[i] = agree(naming->set, stack.frames[i], first.id, last.id);
		known->valid = time_range_overlap(known->valid,
						  time_range_overlap(first.valid, last.valid));
	}
	known->id = stack_set_add_stack(naming->set, frames, stack.n_frames) ?: id;
	return known->id;
}

void stack_namer_name(struct stack_namer *namer, struct symbolizer *symbolizer,
		      struct stack_set *set, struct stack_sample *sample)
{
	while (namer->n_modules_seen < set->modules.n_items)
		namer->has_generated_code |=
			stack_set_module(set, (uint32_t)++namer->n_modules_seen)->kind ==
			MODULE_JIT;
	if (!namer->has_generated_code || !symbolizer)
		return;

	struct naming naming = { namer, symbolizer, set };
	uint64_t ts_ns = sample->ts_ns;
	uint64_t began_ns =
		sample->waker == WAKER_NONE ? ts_ns : clock_minus(ts_ns, sample->weight);
	sample->stack = name_stack(&naming, sample->stack, began_ns, ts_ns);
	sample->waker_stack = name_stack(&naming, sample->waker_stack, ts_ns, ts_ns);
}
