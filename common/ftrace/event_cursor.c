#include "common/ftrace/event_cursor.h"

#include "common/ftrace/bundle_reader.h"
#include "common/ftrace/bytes.h"

struct correction {
	int32_t tid, prio;
	struct name comm;
};

/* A compact event's values stay in place, so that each event sets only their numbers. */
struct compact_form {
	const struct catalog_entry *entry;
	struct value *by_tag[SWITCH_NEXT_PRIO + 1];
	struct value *values;
	size_t capacity;
	uint64_t ts_ns;
};

struct event_cursor {
	struct event event;
	struct bundle_reader bundle;
	uint16_t contexts[ORDER_STREAM_MASK];
	struct compact_form switches, wakings;
	struct correction running;
	struct correction *corrections;
	size_t n_corrections, corrections_capacity;

	const struct catalog *catalog;
	const bool *wanted;
	struct reader packets;
	struct value *values;
	size_t values_capacity;
};

struct event_cursor *event_cursor_new(const struct catalog *catalog)
{
	struct event_cursor *cursor = calloc(1, sizeof(*cursor));
	if (cursor) {
		cursor->catalog = catalog;
		event_cursor_start(cursor, reader_over(NULL, 0));
	}
	return cursor;
}

void event_cursor_free(struct event_cursor *cursor)
{
	if (!cursor)
		return;
	bundle_reader_deinit(&cursor->bundle);
	free(cursor->switches.values);
	free(cursor->wakings.values);
	free(cursor->corrections);
	free(cursor->values);
	free(cursor);
}

void event_cursor_want(struct event_cursor *cursor, const bool *wanted)
{
	cursor->wanted = wanted;
}

void event_cursor_start(struct event_cursor *cursor, struct reader packets)
{
	cursor->packets = packets;
	cursor->bundle.columns[COLUMN_ORDER] = reader_over(NULL, 0);
}

static int compact_form_start(struct compact_form *form, const struct catalog_entry *entry)
{
	form->ts_ns = 0;
	form->entry = NULL;
	if (!entry || !entry->is_compact)
		return 0;
	if (!array_reserve(form->values, form->capacity, entry->type.n_fields))
		return -ENOMEM;

	form->entry = entry;
	values_clear(&entry->type, form->values);
	for (uint32_t tag = 1; tag < ARRAY_SIZE(form->by_tag); tag++)
		if (compact_holds(entry->typed.tag, tag))
			form->by_tag[tag] = &form->values[entry->typed.position_by_tag[tag]];
	return 0;
}

/* 1 at a bundle that has events, or 0 at the end. */
static int next_bundle(struct event_cursor *cursor)
{
	struct bundle_reader *bundle = &cursor->bundle;
	struct wire_field packet;
	do {
		if (!wire_next(&cursor->packets, &packet))
			return reader_failed(&cursor->packets) ? -EBADMSG : 0;
		int r = bundle_reader_start(bundle, packet.bytes, cursor->catalog);
		if (r < 0)
			return r;
	} while (reader_left(&bundle->columns[COLUMN_ORDER]) == 0);

	cursor->event.cpu = bundle->cpu;
	cursor->n_corrections = 0;
	cursor->running = (struct correction){ .comm.data = "" };
	memset(cursor->contexts, 0, sizeof(cursor->contexts));
	int r = compact_form_start(&cursor->switches, bundle->by_tag[TAG_EVENT_SWITCH]);
	if (r >= 0)
		r = compact_form_start(&cursor->wakings, bundle->by_tag[TAG_EVENT_WAKING]);
	return r < 0 ? r : 1;
}

/* A column that ends too soon fails the order stream, which is checked after each event. */
static _hot_inline_ uint64_t take_number(struct bundle_reader *bundle, enum column column)
{
	struct reader *r = &bundle->columns[column];
	const uint8_t *at = r->at;
	if (likely(r->end - at >= 4)) {
		uint32_t word = load_u32(at);
		if (!(word & 0x80)) {
			r->at = at + 1;
			return word & 0x7f;
		}
		uint32_t ends = ~word & 0x80808080;
		if (likely(ends)) {
			r->at = at + ((unsigned)__builtin_ctz(ends) + 1) / 8;
			word &= (ends ^ (ends - 1)) & 0x7f7f7f7f;
			word -= (word & 0x7f007f00) >> 1;
			return (word & 0x3fff) | word >> 16 << 14;
		}
	}
	return bundle_reader_number(bundle, column);
}

static _hot_inline_ struct name take_name(struct bundle_reader *bundle, enum column column)
{
	uint64_t index = take_number(bundle, column);
	if (likely(index < bundle->n_names))
		return bundle->names[index];
	reader_fail(&bundle->columns[COLUMN_ORDER]);
	return (struct name){ .data = "" };
}

static _hot_inline_ void set_task(const struct compact_form *form, uint32_t comm_tag,
				  struct correction task)
{
	form->by_tag[comm_tag]->n = task.comm.size;
	form->by_tag[comm_tag]->data = task.comm.data;
	form->by_tag[comm_tag + 1]->i = task.tid;
	form->by_tag[comm_tag + 2]->i = task.prio;
}

static int add_correction(struct event_cursor *cursor)
{
	if (!array_reserve(cursor->corrections, cursor->corrections_capacity,
			   cursor->n_corrections + 1))
		return -ENOMEM;

	struct correction *task = &cursor->corrections[cursor->n_corrections++];
	task->tid = (int32_t)bundle_reader_number(&cursor->bundle, COLUMN_ORDER);
	task->prio = (int32_t)bundle_reader_number(&cursor->bundle, COLUMN_ORDER);
	task->comm = take_name(&cursor->bundle, COLUMN_ORDER);
	return 0;
}

static _hot_inline_ int read_switch(struct event_cursor *cursor, uint8_t lead)
{
	struct bundle_reader *bundle = &cursor->bundle;
	struct compact_form *form = &cursor->switches;
	if (unlikely(!form->entry))
		return -EBADMSG;

	if (lead & ORDER_PREVIOUS) {
		uint64_t number = take_number(bundle, COLUMN_ORDER);
		if (unlikely(number >= cursor->n_corrections)) {
			int r = number == cursor->n_corrections ? add_correction(cursor) : -EBADMSG;
			if (r < 0)
				return r;
		}
		cursor->running = cursor->corrections[number];
	}
	cursor->event.tid = unlikely(lead & ORDER_TID)
				    ? (int32_t)bundle_reader_number(bundle, COLUMN_ORDER)
				    : cursor->running.tid;
	set_task(form, SWITCH_PREV_COMM, cursor->running);

	form->ts_ns += take_number(bundle, COLUMN_SWITCH_TIME);
	cursor->event.ts_ns = form->ts_ns - !!(lead & ORDER_NUDGED);
	form->by_tag[SWITCH_PREV_STATE]->u = take_number(bundle, COLUMN_SWITCH_STATE);
	cursor->running.tid = (int32_t)take_number(bundle, COLUMN_SWITCH_TID);
	cursor->running.prio = (int32_t)take_number(bundle, COLUMN_SWITCH_PRIO);
	cursor->running.comm = take_name(bundle, COLUMN_SWITCH_NAME);
	set_task(form, SWITCH_NEXT_COMM, cursor->running);

	cursor->event.type = &form->entry->type;
	cursor->event.values = form->values;
	return 0;
}

static _hot_inline_ int read_waking(struct event_cursor *cursor)
{
	struct bundle_reader *bundle = &cursor->bundle;
	struct compact_form *form = &cursor->wakings;
	if (unlikely(!form->entry))
		return -EBADMSG;

	struct correction woken;
	woken.tid = (int32_t)take_number(bundle, COLUMN_WAKING_TID);
	woken.prio = (int32_t)take_number(bundle, COLUMN_WAKING_PRIO);
	woken.comm = take_name(bundle, COLUMN_WAKING_NAME);
	set_task(form, WAKING_COMM, woken);
	form->by_tag[WAKING_TARGET_CPU]->i = (int32_t)take_number(bundle, COLUMN_WAKING_CPU);

	cursor->event.ts_ns = form->ts_ns += take_number(bundle, COLUMN_WAKING_TIME);
	cursor->event.flags = (uint8_t)take_number(bundle, COLUMN_WAKING_FLAGS);
	cursor->event.tid = cursor->running.tid;
	cursor->event.type = &form->entry->type;
	cursor->event.values = form->values;
	return 0;
}

static struct reader take_supplement(struct bundle_reader *bundle, uint8_t lead)
{
	if (!(lead & ORDER_SUPPLEMENT))
		return reader_over(NULL, 0);

	struct reader supplement =
		reader_slice(&bundle->supplements, reader_varint(&bundle->supplements));
	if (reader_failed(&supplement))
		reader_fail(&bundle->columns[COLUMN_ORDER]);
	return supplement;
}

/* Reads into a copy of the values, so that nothing of it is left for the next compact event. */
static int read_compact_supplement(struct event_cursor *cursor, uint8_t lead)
{
	struct event *event = &cursor->event;
	const struct catalog_entry *entry = catalog_entry_of(event->type);
	if (!array_reserve(cursor->values, cursor->values_capacity, entry->type.n_fields))
		return -ENOMEM;

	memcpy(cursor->values, event->values, entry->type.n_fields * sizeof(struct value));
	event->values = cursor->values;
	return payload_read(&cursor->bundle.payload, entry, &entry->typed, reader_over(NULL, 0),
			    take_supplement(&cursor->bundle, lead), cursor->values);
}

static const struct catalog_entry *find_entry(const struct event_cursor *cursor, uint32_t tag)
{
	if (tag < TAG_EVENT_TYPED_LIMIT)
		return cursor->bundle.by_tag[tag];
	const struct event_type *type =
		catalog_type(cursor->catalog, (size_t)tag - TAG_EVENT_GENERIC_FIRST);
	return type ? catalog_entry_of(type) : NULL;
}

static int read_whole(struct event_cursor *cursor, uint8_t lead)
{
	struct event *event = &cursor->event;
	struct whole_event whole;
	if (!bundle_reader_next_event(&cursor->bundle, &whole))
		return -EBADMSG;
	const struct catalog_entry *entry = find_entry(cursor, whole.payload.tag);
	if (!entry)
		return -EBADMSG;
	if (entry->type.n_fields >= cursor->values_capacity &&
	    !array_reserve(cursor->values, cursor->values_capacity, entry->type.n_fields + 1))
		return -ENOMEM;

	event->ts_ns = whole.ts_ns;
	event->tid = whole.tid;
	event->type = &entry->type;
	event->values = cursor->values;

	struct reader supplement = take_supplement(&cursor->bundle, lead);
	bool is_switch = whole.payload.tag == TAG_EVENT_SWITCH && entry->is_compact;
	if (cursor->wanted && !cursor->wanted[entry->type.index] && !is_switch)
		return 0;

	const struct form *form =
		whole.payload.tag == entry->typed.tag ? &entry->typed : &entry->generic;
	values_clear(&entry->type, cursor->values);
	int r = payload_read(&cursor->bundle.payload, entry, form, whole.payload.bytes, supplement,
			     cursor->values);
	if (is_switch)
		cursor->running.tid =
			(int32_t)cursor->values[form->position_by_tag[SWITCH_NEXT_PID]].i;
	return r;
}

static _hot_inline_ int read_event(struct event_cursor *cursor)
{
	struct reader *order = &cursor->bundle.columns[COLUMN_ORDER];
	uint8_t lead = *order->at++;
	unsigned stream = lead & ORDER_STREAM_MASK;
	if (unlikely(stream > ORDER_WAKING))
		return -EBADMSG;

	if (lead & ORDER_CONTEXT)
		cursor->contexts[stream] = reader_u16(order);
	cursor->event.flags = (uint8_t)cursor->contexts[stream];
	cursor->event.preempt_count = (uint8_t)(cursor->contexts[stream] >> 8);

	int r = stream == ORDER_SWITCH	 ? read_switch(cursor, lead)
		: stream == ORDER_WAKING ? read_waking(cursor)
					 : read_whole(cursor, lead);
	if (unlikely(lead & ORDER_SUPPLEMENT) && stream != ORDER_EVENT && r >= 0)
		r = read_compact_supplement(cursor, lead);
	return unlikely(reader_failed(order)) ? -EBADMSG : r;
}

static int stop(struct event_cursor *cursor, int code, struct error *err)
{
	size_t offset = reader_offset(&cursor->packets);
	event_cursor_start(cursor, reader_over(NULL, 0));
	if (code == -ENOMEM)
		return error_no_memory(err);
	return error_say(err, code,
			 "the events before byte %zu of a chunk are damaged, or of an unknown type",
			 offset);
}

int event_cursor_next(struct event_cursor *cursor, const struct event **ret, struct error *err)
{
	do {
		if (unlikely(reader_left(&cursor->bundle.columns[COLUMN_ORDER]) == 0)) {
			int r = next_bundle(cursor);
			if (r <= 0)
				return r < 0 ? stop(cursor, r, err) : 0;
		}
		int r = read_event(cursor);
		if (unlikely(r < 0))
			return stop(cursor, r, err);
	} while (cursor->wanted && !cursor->wanted[cursor->event.type->index]);

	*ret = &cursor->event;
	return 1;
}
