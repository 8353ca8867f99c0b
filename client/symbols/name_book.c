#include "client/symbols/name_book.h"

#include "common/base/clock.h"
#include "common/stacks/stack_reader.h"
#include "common/stacks/stack_writer.h"

/* Of one frame's entries, the latest that are looked at. */
#define VERSIONS_MAX 1024

void name_book_deinit(struct name_book *book)
{
	stack_set_deinit(&book->set);
	free(book->entries);
	free(book->latest);
	*book = (struct name_book){ 0 };
}

/* 0 when memory is out. */
static uint32_t frame_of(struct name_book *book, const struct module *module, uint64_t offset)
{
	struct frame frame = { offset,
			       stack_set_add_module(&book->set, module, module_path(module)) };
	uint32_t id = stack_set_add_frame(&book->set, &frame);
	return array_grow_zeroed(book->latest, book->n_latest, id) ? id : 0;
}

static void add_entry(struct name_book *book, struct book_entry entry)
{
	if (!entry.frame || !entry.stack || entry.valid.from_ns >= entry.valid.to_ns ||
	    !array_reserve(book->entries, book->capacity, book->n_entries + 1))
		return;
	entry.earlier = book->latest[entry.frame];
	const struct book_entry *last = entry.earlier ? &book->entries[entry.earlier - 1] : NULL;
	if (last && last->stack == entry.stack && last->valid.from_ns <= entry.valid.from_ns &&
	    last->valid.to_ns >= entry.valid.to_ns)
		return;
	book->entries[book->n_entries++] = entry;
	book->latest[entry.frame] = book->n_entries;
}

void name_book_add(struct name_book *book, const struct module *module, uint64_t offset,
		   struct time_range valid, const struct places *places)
{
	uint32_t id = frame_of(book, module, offset), frames[INLINE_DEPTH_MAX] = { id };
	if (!id)
		return;
	places_add_frames(places, *stack_set_frame(&book->set, id), &book->set, frames);
	uint32_t stack = stack_set_add_stack(&book->set, frames, MAX(places->n_items, 1));
	add_entry(book, (struct book_entry){ id, stack, valid });
}

static void read_places(const struct stack_set *set, uint32_t id, struct places *ret)
{
	struct stack stack = stack_set_stack(set, id);
	ret->n_items = 0;
	for (size_t i = 0; i < MIN(stack.n_frames, INLINE_DEPTH_MAX); i++) {
		const struct frame *frame = stack_set_frame(set, stack.frames[i]);
		if (frame->name)
			ret->items[ret->n_items++] =
				(struct place){ stack_set_text(set, frame->name),
						stack_set_text(set, frame->source), frame->line };
	}
}

bool name_book_find(struct name_book *book, const struct module *module, uint64_t offset,
		    uint64_t ts_ns, struct places *ret, struct time_range *ret_valid)
{
	ret->n_items = 0;
	*ret_valid = TIME_RANGE_ALL;
	uint32_t id = book->n_entries ? frame_of(book, module, offset) : 0;
	bool is_found = false;
	size_t number = id ? book->latest[id] : 0;
	for (size_t n = 0; number && n < VERSIONS_MAX && ret->n_items == 0; n++) {
		const struct book_entry *entry = &book->entries[number - 1];
		struct time_range valid = entry->valid;
		if (time_range_has(valid, ts_ns)) {
			read_places(&book->set, entry->stack, ret);
			is_found = true;
		} else {
			valid = ts_ns < valid.from_ns
					? (struct time_range){ 0, valid.from_ns }
					: (struct time_range){ valid.to_ns, UINT64_MAX };
		}
		*ret_valid = time_range_overlap(*ret_valid, valid);
		number = entry->earlier;
	}
	return is_found;
}

void name_book_load(struct name_book *book, struct reader bytes)
{
	_cleanup_(stack_reader_deinit) struct stack_reader reader = { 0 };
	stack_reader_start(&reader, bytes, &book->set);
	for (struct stack_sample sample; stack_reader_next(&reader, &sample, NULL) > 0;) {
		const struct frame *first = stack_set_frame(
			&book->set, stack_set_stack(&book->set, sample.stack).frames[0]);
		uint32_t id =
			frame_of(book, stack_set_module(&book->set, first->module), first->offset);
		struct time_range valid = { clock_minus(sample.ts_ns, sample.weight),
					    sample.ts_ns };
		add_entry(book, (struct book_entry){ id, sample.stack, valid });
	}
}

void name_book_put(const struct name_book *book, size_t max_bytes, struct buffer *out)
{
	static const Tracedd__StackSource source = TRACEDD__STACK_SOURCE__INIT;
	_cleanup_(stack_writer_deinit) struct stack_writer writer = { CHUNK_SAMPLES, &source };
	for (size_t n = 0; n < book->n_entries && stack_writer_size_bytes(&writer) < max_bytes;
	     n++) {
		const struct book_entry *entry = &book->entries[n];
		struct stack stack = stack_set_stack(&book->set, entry->stack);
		uint32_t frames[INLINE_DEPTH_MAX];
		size_t n_frames = MIN(stack.n_frames, INLINE_DEPTH_MAX);
		for (size_t i = 0; i < n_frames; i++)
			frames[i] = stack_set_copy_frame(&writer.set, &book->set, stack.frames[i]);
		struct stack_sample sample = {
			.ts_ns = entry->valid.to_ns,
			.weight = entry->valid.to_ns - entry->valid.from_ns,
			.stack = stack_set_add_stack(&writer.set, frames, n_frames),
		};
		stack_writer_add(&writer, &sample);
	}
	if (book->n_entries)
		stack_writer_put(&writer, out);
}
