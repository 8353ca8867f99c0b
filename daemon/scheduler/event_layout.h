/*
 * Turns a BPF program's record into the one that ftrace would have written, by the running kernel's
 * format file. From there on the two sources are one, so their files cannot differ.
 */
#pragma once

#include "common/ftrace/transcoder.h"
#include "daemon/bpf/record_ring.h"

/* By enum record_kind. All are in the group "sched". */
extern const char *const record_event_names[RECORD_KINDS];

struct event_layout {
	uint8_t blank[TIMED_RECORD_BYTES]; /* with the fields that never change */
	uint8_t flags_offset, depth_offset, tid_offset;
	uint8_t current_offset, other_offset, detail_offset;
};

/* Refuses a format with a field that the programs do not record. */
_must_check_ int event_layout_init(struct event_layout *layout, enum record_kind kind,
				   const struct format *format, struct error *err);

/* `layouts` has one for each kind. A record that is half overwritten gives nonsense, safely. */
void event_layouts_apply(const struct event_layout *layouts, const struct sched_record *records,
			 size_t n_records, struct timed_record *out);

/* sched_switch's prev_state, from a task's raw state and exit state. */
uint64_t reported_state(uint16_t raw_state, bool is_preempted);
