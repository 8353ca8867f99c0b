/*
 * Turns a BPF program's record into the one that ftrace would have written, by the running kernel's
 * format file, for the events that the transcoder cannot take as they are.
 */
#pragma once

#include "common/ftrace/transcoder.h"
#include "daemon/bpf/record_ring.h"

/* By enum record_kind. All are in the group "sched". */
extern const char *const record_event_names[RECORD_KINDS];

struct event_layout {
	uint16_t id;
	uint8_t blank[TIMED_RECORD_BYTES]; /* with the fields that never change */
	uint8_t flags_offset, depth_offset, tid_offset;
	uint8_t current_offset, other_offset, detail_offset;
};

/* Refuses a format with a field that the programs do not record. */
_must_check_ int event_layout_init(struct event_layout *layout, enum record_kind kind,
				   const struct format *format, struct error *err);

/* `layouts` has one for each kind. */
void event_layouts_apply(const struct event_layout *layouts, const struct sched_event *event,
			 struct timed_record *ret);

/* Copies records out of a ring. One that is half overwritten gives nonsense, safely. */
void sched_events_from_records(const struct sched_record *records, size_t n,
			       struct sched_event *ret);
