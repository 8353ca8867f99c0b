#include "daemon/scheduler/event_layout.h"

#include "common/base/text.h"
#include "common/ftrace/bytes.h"

static_assert(sizeof(struct sched_record) * RECORDS_PER_BLOCK == RECORD_BLOCK_BYTES,
	      "a record is a cache line");

static_assert(sizeof(struct sched_record) == sizeof(struct sched_event) &&
		      offsetof(struct sched_record, detail) ==
			      offsetof(struct sched_event, detail) &&
		      offsetof(struct sched_record, other) == offsetof(struct sched_event, other) &&
		      RECORD_SWITCH == 0 && RECORD_WAKING == 1,
	      "a record is copied to an event whole");

/* From include/linux/sched.h. These have stood since Linux 4.14, or since they were added. */
#define STATE_UNINTERRUPTIBLE 0x2
#define STATES_REPORTED 0x7f
#define STATE_IDLE 0x402
#define STATE_RTLOCK_WAIT 0x1000
#define STATE_FROZEN 0x8000
#define REPORTED_IDLE 0x80
#define REPORTED_PREEMPTED 0x100

const char *const record_event_names[RECORD_KINDS] = {
	[RECORD_SWITCH] = "sched_switch",
	[RECORD_WAKING] = "sched_waking",
	[RECORD_WAKEUP_NEW] = "sched_wakeup_new",
};

struct search {
	const struct format *format;
	size_t n_found;
	bool failed;
};

static uint8_t find(struct search *search, const char *prefix, const char *name, uint32_t size)
{
	char full_name[32];
	snprintf(full_name, sizeof(full_name), "%s%s", prefix, name);
	const struct format_field *field = format_find(search->format, full_name);
	search->n_found += !text_equal(prefix, "common_");
	search->failed |= !field || field->storage != FIELD_INLINE || field->size != size;
	return search->failed ? 0 : (uint8_t)field->offset;
}

static uint8_t find_task(struct search *search, const char *prefix)
{
	uint8_t at = find(search, prefix, "comm", offsetof(struct record_task, tid));
	uint8_t tid_at = find(search, prefix, "pid", 4), prio_at = find(search, prefix, "prio", 4);
	search->failed |= tid_at != at + offsetof(struct record_task, tid) ||
			  prio_at != at + offsetof(struct record_task, prio);
	return at;
}

int event_layout_init(struct event_layout *layout, enum record_kind kind,
		      const struct format *format, struct error *err)
{
	struct search search = { .format = format };
	size_t n_own_fields = 0;
	for (const struct format_field *at = format->fields; at < format->fields + format->n_fields;
	     at++) {
		n_own_fields += !text_after(at->name, "common_");
		search.failed |= at->offset + at->size > TIMED_RECORD_BYTES;
	}

	*layout = (struct event_layout){ .id = (uint16_t)format->id };
	store_u16(layout->blank + find(&search, "common_", "type", 2), layout->id);
	layout->flags_offset = find(&search, "common_", "flags", 1);
	layout->depth_offset = find(&search, "common_", "preempt_count", 1);
	layout->tid_offset = find(&search, "common_", "pid", 4);
	if (kind == RECORD_SWITCH) {
		layout->current_offset = find_task(&search, "prev_");
		layout->other_offset = find_task(&search, "next_");
		layout->detail_offset = find(&search, "prev_", "state", 8);
	} else {
		layout->other_offset = find_task(&search, "");
		layout->detail_offset = find(&search, "", "target_cpu", 4);
		if (format_find(format, "success"))
			store_u32(layout->blank + find(&search, "", "success", 4), 1);
	}

	if (search.failed || search.n_found != n_own_fields)
		return error_say(err, -EOPNOTSUPP,
				 "this kernel's sched/%s has other fields than the BPF programs "
				 "record",
				 record_event_names[kind]);
	return 0;
}

/* sched_switch's prev_state, from a task's raw state and exit state. */
static uint16_t reported_state(uint16_t raw_state, bool is_preempted)
{
	unsigned reported = raw_state & STATES_REPORTED;
	if (is_preempted)
		return REPORTED_PREEMPTED;
	if (likely(raw_state <= STATE_UNINTERRUPTIBLE))
		return raw_state;
	if (raw_state & (STATE_RTLOCK_WAIT | STATE_FROZEN))
		return STATE_UNINTERRUPTIBLE;
	if ((raw_state & STATE_IDLE) == STATE_IDLE)
		return REPORTED_IDLE;
	return reported ? 1U << (31 - __builtin_clz(reported)) : 0;
}

void sched_events_from_records(const struct sched_record *records, size_t n,
			       struct sched_event *ret)
{
	for (size_t i = 0; i < n; i++) {
		/* Another CPU wrote them. The next batch is then there when it is wanted. */
		__builtin_prefetch((const void *)((uintptr_t)&records[i] + n * sizeof(*records)));
		memcpy(&ret[i], &records[i], sizeof(*ret));
		if (records[i].kind == RECORD_SWITCH)
			ret[i].detail = reported_state(records[i].detail, records[i].is_preempted);
	}
}

void event_layouts_apply(const struct event_layout *layouts, const struct sched_event *event,
			 struct timed_record *ret)
{
	const struct event_layout *layout = &layouts[event->kind % RECORD_KINDS];
	uint8_t *bytes = ret->bytes;
	ret->ts_ns = event->ts_ns;
	memcpy(bytes, layout->blank, sizeof(layout->blank));
	bytes[layout->flags_offset] = event->flags;
	bytes[layout->depth_offset] = event->preempt_count;
	store_u32(bytes + layout->tid_offset, (uint32_t)event->current.tid);
	memcpy(bytes + layout->other_offset, &event->other, sizeof(event->other));
	if (event->kind == RECORD_SWITCH) {
		memcpy(bytes + layout->current_offset, &event->current, sizeof(event->current));
		store_u64(bytes + layout->detail_offset, event->detail);
	} else {
		store_u32(bytes + layout->detail_offset, event->detail);
	}
}
