#include "common/ftrace/bundle.h"

#include "common/base/text.h"

/* The columns are checked once in this many events. */
#define ROOM_EVENTS 128
/* A lead byte, a context, a correction of four numbers and a tid. */
#define ORDER_ENTRY_MAX_BYTES (1 + 2 + 4 * 5 + 5)

void bundle_writer_init(struct bundle_writer *writer, uint32_t cpu, enum switch_past past)
{
	*writer = (struct bundle_writer){
		.cpu = cpu,
		.past = past,
		.start_ns = UINT64_MAX,
		.typed_switch_ns = UINT64_MAX,
	};
}

void bundle_restart(struct bundle_writer *writer)
{
	/* If it grew only to take in the columns, the next CPU to seal can have it while it is
	 * warm. */
	if (writer->now.n_column_bytes > writer->out.size / 2)
		buffer_deinit(&writer->out);
	writer->room = 0;
	writer->now = (struct bundle_state){ 0 };
	for (size_t i = 0; i < N_COLUMNS; i++) {
		buffer_clear(&writer->columns[i]);
		writer->at[i] = writer->columns[i].data;
	}
	buffer_clear(&writer->types);
	buffer_clear(&writer->supplements);
	interner_deinit(&writer->names);
	interner_deinit(&writer->payload.symbols);
	id_map_deinit(&writer->iids_by_address);
	thread_table_deinit(&writer->threads);
	buffer_clear(&writer->out);
	writer->stem_high_ns = 0;
	writer->n_granted = writer->end_ns = 0;
	writer->start_ns = UINT64_MAX;
	writer->follows_loss = writer->failed = false;
}

void bundle_writer_deinit(struct bundle_writer *writer)
{
	for (size_t i = 0; i < N_COLUMNS; i++)
		buffer_deinit(&writer->columns[i]);
	buffer_deinit(&writer->out);
	buffer_deinit(&writer->types);
	buffer_deinit(&writer->supplements);
	payload_writer_deinit(&writer->payload);
	bundle_restart(writer);
}

static size_t column_size(const struct bundle_writer *writer, enum column column)
{
	return (uintptr_t)writer->at[column] - (uintptr_t)writer->columns[column].data;
}

size_t bundle_size_bytes(const struct bundle_writer *writer)
{
	size_t size = writer->out.size + writer->supplements.size + writer->names.size_bytes +
		      writer->payload.symbols.size_bytes;
	for (size_t i = 0; i < N_COLUMNS; i++)
		size += column_size(writer, i);
	return size;
}

static void open_bundle(struct bundle_writer *writer)
{
	struct buffer *out = &writer->out;
	writer->now.packet_begun = wire_begin(out, TAG_TRACE_PACKET);
	writer->now.bundle_begun = wire_begin(out, TAG_PACKET_BUNDLE);
	wire_put_uint(out, TAG_BUNDLE_CPU, writer->cpu);
}

bool bundle_make_room(struct bundle_writer *writer)
{
	if (!writer->now.packet_begun)
		open_bundle(writer);
	if (!writer->threads.slots)
		bundle_mention(writer, 0);

	/* A buffer that has failed may still move if it is asked again, so none is. */
	for (size_t i = 0; i < N_COLUMNS && !writer->failed; i++) {
		if (i == COLUMN_NAMES)
			continue;
		struct buffer *column = &writer->columns[i];
		size_t entry_bytes = i == COLUMN_ORDER ? ORDER_ENTRY_MAX_BYTES : VARINT_ROOM_BYTES;
		column->size = column_size(writer, i);
		uint8_t *at = buffer_reserve(column, (ROOM_EVENTS + 1) * entry_bytes);
		writer->at[i] = at ?: writer->at[i];
		writer->failed |= !at;
	}

	writer->room = writer->failed ? 0 : ROOM_EVENTS;
	writer->n_granted += writer->room;
	return !writer->failed;
}

void bundle_list_type(struct bundle_writer *writer, const struct catalog_entry *entry)
{
	writer->now.typed_tags[entry->typed.tag / 64] |= UINT64_C(1) << entry->typed.tag % 64;
	wire_put_varint(&writer->types, entry->type.index);
}

void bundle_mention(struct bundle_writer *writer, int32_t tid)
{
	writer->failed |= !thread_table_add(&writer->threads, tid);
}

struct thread *bundle_name_thread(struct bundle_writer *writer, const struct sched_task *task)
{
	struct thread *thread = thread_table_add(&writer->threads, task->tid);
	if (!thread) {
		writer->failed = true;
		return writer->threads.slots; /* any will do for a chunk that is lost */
	}
	if (thread->name_snippet && sched_task_equal(&thread->task, task))
		return thread;

	if (!thread->name_snippet || memcmp(thread->task.comm, task->comm, TASK_COMM_BYTES) != 0) {
		size_t size = strnlen((const char *)task->comm, TASK_COMM_BYTES);
		const struct interned *name = interner_add(&writer->names, task->comm, size, NULL);
		writer->failed |= !name;
		thread->name_snippet = snippet_of_varint(name ? name->id - 1 : 0);
	}
	thread->task = *task;
	thread->prio_snippet = snippet_of_varint((uint32_t)task->prio);
	thread->correction_snippet = 0;
	return thread;
}

/* A correction is a number. The first use of a number is followed by the task that it means. */
uint8_t *bundle_store_correction(struct bundle_writer *writer, uint8_t *at, struct thread *thread)
{
	thread->correction_snippet = snippet_of_varint(writer->now.n_corrections++);
	at = store_snippet(at, thread->correction_snippet);
	at = store_snippet(at, thread->tid_snippet);
	at = store_snippet(at, thread->prio_snippet);
	return store_snippet(at, thread->name_snippet);
}

void bundle_make_stem(struct bundle_writer *writer, uint64_t ts_ns, int32_t tid)
{
	uint8_t *at = wire_store_varint(writer->stem, ts_ns >> STEM_LOW_BITS);
	*at++ = WIRE_KEY(TAG_EVENT_TID, WIRE_VARINT);
	writer->stem_bytes = (uint32_t)(wire_store_varint(at, (uint32_t)tid) - writer->stem);
	writer->stem_high_ns = ts_ns | STEM_LOW_MASK;
	writer->stem_tid = tid;
	bundle_mention(writer, tid);
}

/* Gives the length before `start` the bytes that it needs; it has one. Returns the new end. */
static uint8_t *widen_length(uint8_t *start, uint8_t *end)
{
	uint8_t length[WIRE_VARINT_MAX_BYTES];
	size_t size = (size_t)(end - start);
	size_t length_bytes = (size_t)(wire_store_varint(length, size) - length);
	memmove(start - 1 + length_bytes, start, size);
	memcpy(start - 1, length, length_bytes);
	return end + length_bytes - 1;
}

uint8_t *bundle_widen_lengths(uint8_t *event, uint8_t *payload, uint8_t *end)
{
	return widen_length(event, widen_length(payload, end));
}

static void put_compact(struct bundle_writer *writer)
{
	struct buffer *out = &writer->out;
	size_t compact = wire_begin(out, TAG_BUNDLE_COMPACT);
	for (size_t i = 0; i < writer->names.n_items; i++)
		wire_put_string(out, COLUMN_NAMES, writer->names.items[i]->bytes);
	for (uint32_t tag = COLUMN_ORDER + 1; tag < N_COLUMNS; tag++)
		if (column_size(writer, tag))
			wire_put_bytes(out, tag, writer->columns[tag].data,
				       column_size(writer, tag));
	wire_end(out, compact);

	for (size_t i = 0; i < writer->names.n_items; i++) {
		const struct interned *name = writer->names.items[i];
		if (text_is_utf8(name->bytes, name->size))
			continue;
		size_t true_name = wire_begin(out, TAG_BUNDLE_TRUE_NAME);
		wire_put_varint(out, i);
		buffer_put(out, name->bytes, name->size);
		wire_end(out, true_name);
	}
}

static void put_symbols(const struct interner *symbols, struct buffer *out)
{
	wire_put_uint(out, TAG_PACKET_SEQUENCE_FLAGS, SEQUENCE_CLEARED_AND_NEEDED);
	size_t interned = wire_begin(out, TAG_PACKET_INTERNED);
	for (size_t i = 0; i < symbols->n_items; i++) {
		const struct interned *item = symbols->items[i];
		size_t symbol = wire_begin(out, TAG_INTERNED_KERNEL_SYMBOL);
		wire_put_uint(out, TAG_SYMBOL_IID, item->id);
		wire_put_bytes(out, TAG_SYMBOL_TEXT, item->bytes, item->size);
		wire_end(out, symbol);
	}
	wire_end(out, interned);
}

static void put_unless_empty(struct buffer *out, uint32_t tag, const struct buffer *content)
{
	out->failed |= content->failed;
	if (content->size)
		wire_put_bytes(out, tag, content->data, content->size);
}

static void close_bundle(struct bundle_writer *writer)
{
	struct buffer *out = &writer->out;
	writer->now.n_column_bytes = bundle_size_bytes(writer) - out->size;
	buffer_reserve(out, writer->now.n_column_bytes + KIB);

	if (writer->follows_loss)
		wire_put_uint(out, TAG_BUNDLE_LOST, true);
	if (writer->names.n_items)
		put_compact(writer);
	writer->columns[COLUMN_ORDER].size = column_size(writer, COLUMN_ORDER);
	put_unless_empty(out, TAG_BUNDLE_ORDER, &writer->columns[COLUMN_ORDER]);
	put_unless_empty(out, TAG_BUNDLE_TYPES, &writer->types);
	put_unless_empty(out, TAG_BUNDLE_SUPPLEMENTS, &writer->supplements);
	wire_end(out, writer->now.bundle_begun);

	wire_put_uint(out, TAG_PACKET_SEQUENCE, FTRACE_SEQUENCE_ID);
	if (writer->payload.symbols.n_items)
		put_symbols(&writer->payload.symbols, out);
	wire_end(out, writer->now.packet_begun);
}

bool bundle_finish(struct bundle_writer *writer)
{
	if (writer->follows_loss && !writer->now.packet_begun)
		open_bundle(writer);
	if (writer->now.packet_begun)
		close_bundle(writer);
	return !writer->failed && !writer->out.failed;
}

/* Stores the supplement that the payload writer made, and gives the bit that announces it. */
static uint8_t take_supplement(struct bundle_writer *writer)
{
	const struct buffer *supplement = &writer->payload.supplement;
	writer->failed |= supplement->failed;
	if (supplement->size == 0)
		return 0;
	wire_put_varint(&writer->supplements, supplement->size);
	buffer_put(&writer->supplements, supplement->data, supplement->size);
	return ORDER_SUPPLEMENT;
}

/* Counts an event for which there is no memory. */
static void drop(struct bundle_writer *writer, uint64_t ts_ns)
{
	writer->failed = true;
	writer->n_granted++;
	bundle_enclose(writer, ts_ns);
}

static void add_whole(struct bundle_writer *writer, struct event_head head,
		      const struct event *event)
{
	const struct catalog_entry *entry = catalog_entry_of(event->type);
	const struct form *form = payload_choose_form(event);
	const struct buffer *payload = &writer->payload.payload;
	payload_write(&writer->payload, form, event);

	uint64_t key = snippet_of_varint(WIRE_KEY(form->tag, WIRE_BYTES));
	uint8_t *at = bundle_begin_event(writer, head, key, payload->size);
	if (!at || payload->failed) {
		drop(writer, head.ts_ns);
		return;
	}
	if (payload->size)
		memcpy(at, payload->data, payload->size);
	bundle_end_event(writer, head, at, at + payload->size, take_supplement(writer));

	if (form == &entry->typed)
		bundle_use_type(writer, entry, form->tag);
	for (size_t i = 0; i < entry->n_thread_fields; i++)
		bundle_mention(writer, (int32_t)event->values[entry->thread_fields[i]].i);
}

static const struct value *value_with_tag(const struct event *event, uint32_t tag)
{
	return &event->values[catalog_entry_of(event->type)->typed.position_by_tag[tag]];
}

/* Both events number a task's name, id and priority in a row. */
static struct sched_task task_from_tag(const struct event *event, uint32_t comm_tag)
{
	struct sched_task task = {
		.tid = (int32_t)value_with_tag(event, comm_tag + 1)->i,
		.prio = (int32_t)value_with_tag(event, comm_tag + 2)->i,
	};
	const struct value *name = value_with_tag(event, comm_tag);
	memcpy(task.comm, name->data, MIN(name->n, TASK_COMM_BYTES));
	return task;
}

static uint8_t begin_compact(struct bundle_writer *writer, const struct event *event)
{
	const struct catalog_entry *entry = catalog_entry_of(event->type);
	bundle_use_type(writer, entry, entry->typed.tag);
	payload_write_compact(&writer->payload, event);
	return take_supplement(writer);
}

static void add_switch(struct bundle_writer *writer, struct event_head head,
		       const struct event *event)
{
	struct sched_task prev = task_from_tag(event, SWITCH_PREV_COMM);
	struct sched_task next = task_from_tag(event, SWITCH_NEXT_COMM);

	/* Perfetto skips a file's first compact switch, and takes a typed misfit for an error. */
	bool fits = writer->past == PAST_NONE ||
		    (writer->past == PAST_KNOWN && prev.tid == writer->running.tid &&
		     head.ts_ns > writer->last_switch_ns);
	if (fits && !writer->now.has_switch) {
		add_whole(writer, head, event);
		writer->typed_switch_ns = writer->last_switch_ns = head.ts_ns;
		writer->running.tid = next.tid;
	} else {
		/* Perfetto must not take it before a typed switch of the same time. */
		bool is_nudged = head.ts_ns == writer->typed_switch_ns;
		uint64_t start_ns = MIN(writer->start_ns, head.ts_ns);
		uint64_t end_ns = MAX(writer->end_ns, head.ts_ns);
		head.ts_ns += is_nudged;
		bundle_add_switch(writer, head, &prev, value_with_tag(event, SWITCH_PREV_STATE)->u,
				  &next,
				  begin_compact(writer, event) | (is_nudged ? ORDER_NUDGED : 0));
		writer->start_ns = start_ns;
		writer->end_ns = end_ns;
	}
	writer->now.has_switch = true;
	writer->past = PAST_KNOWN;
}

static void add_waking(struct bundle_writer *writer, struct event_head head,
		       const struct event *event)
{
	struct sched_task woken = task_from_tag(event, WAKING_COMM);
	int32_t cpu = (int32_t)value_with_tag(event, WAKING_TARGET_CPU)->i;
	if (bundle_takes_waking(writer, head, woken.prio, cpu))
		bundle_add_waking(writer, head, &woken, cpu, begin_compact(writer, event));
	else
		add_whole(writer, head, event);
}

void bundle_add(struct bundle_writer *writer, const struct event *event)
{
	const struct catalog_entry *entry = catalog_entry_of(event->type);
	struct event_head head = {
		.ts_ns = event->ts_ns,
		.tid = event->tid,
		.context = (uint16_t)(event->flags | event->preempt_count << 8),
	};

	if (!bundle_has_room(writer))
		drop(writer, head.ts_ns);
	else if (entry->is_compact && entry->typed.tag == TAG_EVENT_SWITCH)
		add_switch(writer, head, event);
	else if (entry->is_compact)
		add_waking(writer, head, event);
	else
		add_whole(writer, head, event);
}
