/*
 * Writes one CPU's events as the packet of a chunk, which holds one FtraceEventBundle. Switches
 * and wakings go into the columns of CompactSched where Perfetto reads them right, and the order
 * stream keeps all that those columns leave out. docs/events.md has the rules.
 *
 * bundle_add() takes any event. The inline functions are its parts, for callers that can skip the
 * making of values. When memory runs out the writer goes on counting, and bundle_finish() fails.
 */
#pragma once

#include "common/base/wire.h"
#include "common/ftrace/payload.h"
#include "common/ftrace/threads.h"

struct event_head {
	uint64_t ts_ns;
	int32_t tid;
	uint16_t context; /* common_flags, and preempt_count above it */
};

/* What Perfetto will have seen of this CPU's switches. */
enum switch_past {
	PAST_NONE,
	PAST_KNOWN,
	PAST_UNKNOWN,
};

/* What starts from zero in each bundle. */
struct bundle_state {
	uint64_t switch_ns, waking_ns; /* the ends of the two chains of deltas */
	uint16_t contexts[ORDER_STREAM_MASK];
	bool has_switch;
	uint32_t n_corrections;

	bool has_implied_task; /* a compact switch gave all of `running`, not just its tid */

	size_t packet_begun, bundle_begun; /* 0 until the first event */
	size_t n_column_bytes; /* about how much closing the bundle added to `out` */
	uint64_t typed_tags[TAG_EVENT_TYPED_LIMIT / 64];
};

#define STEM_LOW_BITS 28
#define STEM_LOW_MASK ((UINT64_C(1) << STEM_LOW_BITS) - 1)

struct bundle_writer {
	uint32_t room; /* each column can take this many more events */
	uint8_t *at[N_COLUMNS];
	struct bundle_state now;

	enum switch_past past;
	struct sched_task running;
	uint64_t last_switch_ns, typed_switch_ns;

	struct thread_table threads;

	/*
	 * The high bytes of the timestamp, then the pid field. They rarely change between events.
	 */
	uint64_t stem_high_ns; /* a time with all its low bits set; 0 for no stem */
	int32_t stem_tid;
	uint32_t stem_bytes;
	uint8_t stem[16];

	uint64_t n_granted; /* the events so far, plus `room` */
	uint64_t start_ns, end_ns;
	uint32_t cpu;
	bool follows_loss, failed;

	struct buffer out; /* the start of the packet, and the events that are not compact */
	struct buffer columns[N_COLUMNS]; /* their sizes lag behind `at` */
	struct buffer types, supplements;
	struct interner names;
	struct id_map iids_by_address;
	struct payload_writer payload;
};

void bundle_writer_init(struct bundle_writer *writer, uint32_t cpu, enum switch_past past);
/* Frees all memory. Between chunks, the writer may be used again afterwards. */
void bundle_writer_deinit(struct bundle_writer *writer);

void bundle_add(struct bundle_writer *writer, const struct event *event);

/* About how many bytes the chunk's packets would take now. */
size_t bundle_size_bytes(const struct bundle_writer *writer);

/* Completes the packets in `out`. False if memory ran out at any time since the last restart. */
_must_check_ bool bundle_finish(struct bundle_writer *writer);
/* Begins the next chunk of the same CPU. */
void bundle_restart(struct bundle_writer *writer);

/* The rarely taken halves of the inline functions. */
_must_check_ bool bundle_make_room(struct bundle_writer *writer);
void bundle_list_type(struct bundle_writer *writer, const struct catalog_entry *entry);
void bundle_mention(struct bundle_writer *writer, int32_t tid);
struct thread *bundle_name_thread(struct bundle_writer *writer, const struct sched_task *task);
uint8_t *bundle_store_correction(struct bundle_writer *writer, uint8_t *at, struct thread *thread);
void bundle_make_stem(struct bundle_writer *writer, uint64_t ts_ns, int32_t tid);
uint8_t *bundle_widen_lengths(uint8_t *event, uint8_t *payload, uint8_t *end);

/* Must be true before each event. */
static _hot_inline_ bool bundle_has_room(struct bundle_writer *writer)
{
	return likely(writer->room > 0) || bundle_make_room(writer);
}

static inline uint64_t bundle_count_events(const struct bundle_writer *writer)
{
	return writer->n_granted - writer->room;
}

static _hot_inline_ void bundle_enclose(struct bundle_writer *writer, uint64_t ts_ns)
{
	if (unlikely(ts_ns < writer->start_ns))
		writer->start_ns = ts_ns;
	if (likely(ts_ns > writer->end_ns))
		writer->end_ns = ts_ns;
}

/* Before each event that takes its typed or compact form. */
static _hot_inline_ void bundle_use_type(struct bundle_writer *writer,
					 const struct catalog_entry *entry, uint32_t tag)
{
	if (unlikely(!(writer->now.typed_tags[tag / 64] >> tag % 64 & 1)))
		bundle_list_type(writer, entry);
}

/* Counts an event and starts its entry in the order stream. Gives the place for the rest of it. */
static _hot_inline_ uint8_t *bundle_store_order(struct bundle_writer *writer, uint8_t lead,
						uint64_t ts_ns, uint16_t context)
{
	writer->room--;
	bundle_enclose(writer, ts_ns);

	uint8_t *at = writer->at[COLUMN_ORDER];
	uint16_t *known = &writer->now.contexts[lead & ORDER_STREAM_MASK];
	if (likely(context == *known)) {
		*at = lead;
		return at + 1;
	}
	*known = context;
	*at = lead | ORDER_CONTEXT;
	store_u16(at + 1, context);
	return at + 3;
}

/* The thread, with its snippets up to date. */
static _hot_inline_ struct thread *bundle_thread(struct bundle_writer *writer,
						 const struct sched_task *task)
{
	struct thread *thread = thread_table_home(&writer->threads, task->tid);
	if (likely(sched_task_equal(&thread->task, task) && thread->name_snippet))
		return thread;
	return bundle_name_thread(writer, task);
}

static _hot_inline_ void bundle_put_varint(struct bundle_writer *writer, enum column column,
					   uint64_t value)
{
	writer->at[column] = store_varint(writer->at[column], value);
}

static _hot_inline_ void bundle_put_snippet(struct bundle_writer *writer, enum column column,
					    uint64_t snippet)
{
	writer->at[column] = store_snippet(writer->at[column], snippet);
}

/* Whether a compact event may follow. Perfetto may swap the two forms where times are equal. */
static _hot_inline_ bool bundle_takes_compact(const struct bundle_writer *writer, uint64_t ts_ns)
{
	return writer->now.has_switch && ts_ns != writer->typed_switch_ns;
}

static _hot_inline_ void bundle_add_switch(struct bundle_writer *writer, struct event_head head,
					   const struct sched_task *prev, uint64_t prev_state,
					   const struct sched_task *next, uint8_t lead)
{
	struct bundle_state *now = &writer->now;
	uint8_t *entry = writer->at[COLUMN_ORDER];
	uint8_t *at = bundle_store_order(writer, lead | ORDER_SWITCH, head.ts_ns, head.context);
	if (!sched_task_equal(prev, &writer->running) || unlikely(!now->has_implied_task)) {
		*entry |= ORDER_PREVIOUS;
		struct thread *known = bundle_thread(writer, prev);
		at = likely(known->correction_snippet)
			     ? store_snippet(at, known->correction_snippet)
			     : bundle_store_correction(writer, at, known);
	}
	if (unlikely(head.tid != prev->tid)) {
		*entry |= ORDER_TID;
		at = wire_store_varint(at, (uint32_t)head.tid);
		bundle_mention(writer, head.tid);
	}
	writer->at[COLUMN_ORDER] = at;

	const struct thread *thread = bundle_thread(writer, next);
	bundle_put_varint(writer, COLUMN_SWITCH_TIME, head.ts_ns - now->switch_ns);
	bundle_put_varint(writer, COLUMN_SWITCH_STATE, prev_state);
	bundle_put_snippet(writer, COLUMN_SWITCH_TID, thread->tid_snippet);
	bundle_put_snippet(writer, COLUMN_SWITCH_PRIO, thread->prio_snippet);
	bundle_put_snippet(writer, COLUMN_SWITCH_NAME, thread->name_snippet);

	now->switch_ns = writer->last_switch_ns = head.ts_ns;
	now->has_implied_task = true;
	writer->running = *next;
}

/* Perfetto takes the running task for the waker, and cuts the two numbers to 16 bits. */
static _hot_inline_ bool bundle_takes_waking(const struct bundle_writer *writer,
					     struct event_head head, int32_t prio, int32_t cpu)
{
	return head.tid == writer->running.tid && (uint32_t)(prio | cpu) <= UINT16_MAX &&
	       bundle_takes_compact(writer, head.ts_ns);
}

static _hot_inline_ void bundle_add_waking(struct bundle_writer *writer, struct event_head head,
					   const struct sched_task *woken, int32_t cpu,
					   uint8_t lead)
{
	writer->at[COLUMN_ORDER] =
		bundle_store_order(writer, lead | ORDER_WAKING, head.ts_ns, head.context & 0xff00);

	const struct thread *thread = bundle_thread(writer, woken);
	bundle_put_varint(writer, COLUMN_WAKING_TIME, head.ts_ns - writer->now.waking_ns);
	bundle_put_snippet(writer, COLUMN_WAKING_TID, thread->tid_snippet);
	bundle_put_varint(writer, COLUMN_WAKING_CPU, (uint16_t)cpu);
	bundle_put_snippet(writer, COLUMN_WAKING_PRIO, thread->prio_snippet);
	bundle_put_snippet(writer, COLUMN_WAKING_NAME, thread->name_snippet);
	bundle_put_varint(writer, COLUMN_WAKING_FLAGS, head.context & 0xff);
	writer->now.waking_ns = head.ts_ns;
}

/* All of an FtraceEvent but its payload, with the slack that the stores need. */
#define EVENT_HEAD_ROOM_BYTES 64

/*
 * Starts an FtraceEvent and gives the place for its payload, or NULL. `key` is the snippet of the
 * payload's key. Nothing is added until bundle_end_event().
 */
static _hot_inline_ uint8_t *bundle_begin_event(struct bundle_writer *writer,
						struct event_head head, uint64_t key,
						size_t payload_max_bytes)
{
	uint8_t *at = buffer_reserve(&writer->out, EVENT_HEAD_ROOM_BYTES + payload_max_bytes);
	if (unlikely(!at))
		return NULL;
	if (head.tid != writer->stem_tid ||
	    unlikely((head.ts_ns | STEM_LOW_MASK) != writer->stem_high_ns))
		bundle_make_stem(writer, head.ts_ns, head.tid);

	uint32_t low = (uint32_t)(head.ts_ns & STEM_LOW_MASK);
	low += (low & 0x0fffc000) * 3;
	low += low & 0x3f803f80;
	store_u32(at, WIRE_KEY(TAG_BUNDLE_EVENT, WIRE_BYTES) |
			      WIRE_KEY(TAG_EVENT_TIMESTAMP, WIRE_VARINT) << 16);
	store_u32(at + 3, low | 0x80808080);
	memcpy(at + 7, writer->stem, sizeof(writer->stem));
	return store_snippet(at + 7 + writer->stem_bytes, key) + 1;
}

static _hot_inline_ void bundle_end_event(struct bundle_writer *writer, struct event_head head,
					  uint8_t *payload, uint8_t *end, uint8_t lead)
{
	uint8_t *event = writer->out.data + writer->out.size + 2;
	if (likely(end - event < 0x80)) {
		event[-1] = (uint8_t)(end - event);
		payload[-1] = (uint8_t)(end - payload);
	} else {
		end = bundle_widen_lengths(event, payload, end);
	}
	writer->out.size = (size_t)(end - writer->out.data);
	writer->at[COLUMN_ORDER] =
		bundle_store_order(writer, lead | ORDER_EVENT, head.ts_ns, head.context);
}
