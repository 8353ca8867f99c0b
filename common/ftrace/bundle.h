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

struct sched_task {
	int32_t tid, prio;
	const uint8_t *comm; /* TASK_COMM_BYTES of them */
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

	/* The running task's, once a compact switch has given them. */
	bool has_implied_task;
	int32_t implied_prio;
	uint8_t implied_comm[TASK_COMM_BYTES];

	size_t packet_begun, bundle_begun; /* 0 until the first event */
	uint64_t typed_tags[TAG_EVENT_TYPED_LIMIT / 64];
};

struct bundle_writer {
	uint32_t room; /* each column can take this many more events */
	uint8_t *at[N_COLUMNS];
	struct bundle_state now;

	enum switch_past past;
	int32_t running_tid;
	uint64_t last_switch_ns, typed_switch_ns;

	struct thread_table threads;
	int32_t last_tid; /* common_pid rarely changes from one event to the next */
	uint64_t last_tid_snippet; /* 0 if there is none */

	uint64_t n_events, start_ns, end_ns;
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
struct thread *bundle_name_thread(struct bundle_writer *writer, struct sched_task task);
uint8_t *bundle_store_correction(struct bundle_writer *writer, uint8_t *at, struct sched_task task);
uint8_t *bundle_widen_lengths(uint8_t *event, uint8_t *payload, uint8_t *end);

/* Must be true before each event. If it is not, call bundle_count() and drop the event. */
static _hot_inline_ bool bundle_has_room(struct bundle_writer *writer)
{
	return likely(writer->room > 0) || bundle_make_room(writer);
}

static _hot_inline_ void bundle_count(struct bundle_writer *writer, uint64_t ts_ns)
{
	writer->n_events++;
	if (unlikely(ts_ns < writer->start_ns))
		writer->start_ns = ts_ns;
	writer->end_ns = MAX(writer->end_ns, ts_ns);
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
	bundle_count(writer, ts_ns);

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

static _hot_inline_ bool comm_equal(const uint8_t *a, const uint8_t *b)
{
	return ((load_u64(a) ^ load_u64(b)) | (load_u64(a + 8) ^ load_u64(b + 8))) == 0;
}

/* The thread, with its snippets up to date. */
static _hot_inline_ struct thread *bundle_thread(struct bundle_writer *writer,
						 struct sched_task task)
{
	struct thread *thread = thread_table_home(&writer->threads, task.tid);
	if (likely(thread->tid == task.tid && thread->prio == task.prio && thread->name_snippet &&
		   comm_equal(thread->comm, task.comm)))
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
					   struct sched_task prev, uint64_t prev_state,
					   struct sched_task next, uint8_t lead)
{
	struct bundle_state *now = &writer->now;
	bool is_implied = now->has_implied_task && prev.tid == writer->running_tid &&
			  prev.prio == now->implied_prio &&
			  comm_equal(prev.comm, now->implied_comm);
	uint8_t *entry = writer->at[COLUMN_ORDER];
	uint8_t *at = bundle_store_order(writer, lead | ORDER_SWITCH, head.ts_ns, head.context);
	if (!is_implied) {
		*entry |= ORDER_PREVIOUS;
		at = bundle_store_correction(writer, at, prev);
	}
	if (unlikely(head.tid != prev.tid)) {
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
	now->implied_prio = next.prio;
	memcpy(now->implied_comm, next.comm, TASK_COMM_BYTES);
	writer->running_tid = next.tid;
}

/* Perfetto takes the running task for the waker, and cuts the two numbers to 16 bits. */
static _hot_inline_ bool bundle_takes_waking(const struct bundle_writer *writer,
					     struct event_head head, int32_t prio, int32_t cpu)
{
	return head.tid == writer->running_tid && (uint32_t)(prio | cpu) <= UINT16_MAX &&
	       bundle_takes_compact(writer, head.ts_ns);
}

static _hot_inline_ void bundle_add_waking(struct bundle_writer *writer, struct event_head head,
					   struct sched_task woken, int32_t cpu, uint8_t lead)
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
	if (head.tid != writer->last_tid || unlikely(!writer->last_tid_snippet)) {
		bundle_mention(writer, head.tid);
		writer->last_tid = head.tid;
		writer->last_tid_snippet = snippet_of_varint((uint32_t)head.tid);
	}

	at[0] = WIRE_KEY(TAG_BUNDLE_EVENT, WIRE_BYTES);
	at[2] = WIRE_KEY(TAG_EVENT_TIMESTAMP, WIRE_VARINT);
	at = store_varint(at + 3, head.ts_ns);
	*at = WIRE_KEY(TAG_EVENT_TID, WIRE_VARINT);
	at = store_snippet(at + 1, writer->last_tid_snippet);
	return store_snippet(at, key) + 1;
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
