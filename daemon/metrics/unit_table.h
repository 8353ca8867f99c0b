/*
 * Which unit has which slot of the counts, and the metrics made from them. The slots bound the
 * number of series: a unit keeps its own while it has a cgroup, and for a while after, so that its
 * counters go on across a restart. When none is free, further units count as "other".
 */
#pragma once

#include "common/base/buffer.h"
#include "common/control/cgroup_scope.h"
#include "daemon/bpf/unit_counts.h"

/* For each unit, so many of those that it has lately waited behind most get a series. */
#define UNIT_TABLE_HOLDERS_SHOWN 5
#define UNIT_TABLE_KEEP_NS (300 * NS_PER_S)

struct unit_table {
	struct unit_counts *counts; /* UNIT_SLOTS of them, which the kernel adds to */
	struct {
		char name[UNIT_NAME_BYTES]; /* empty while free */
		struct packed_container container; /* empty unless it is one */
		uint64_t seen_ns;
	} slots[UNIT_SLOTS];
	/* Trails behind_ns by a few minutes. */
	uint64_t earlier_ns[UNIT_SLOTS][UNIT_SLOTS];
};

/* The table is zeroed. */
void unit_table_init(struct unit_table *table, struct unit_counts *counts);

/* The slot for the cgroup at `path`, which exists now. `container` is packed, or NULL. */
uint32_t unit_table_slot(struct unit_table *table, const char *path, const char *container,
			 uint64_t now_ns);

/* Once a minute, after each cgroup has been seen: frees slots, and lets old waits fade. */
void unit_table_age(struct unit_table *table, uint64_t now_ns);

void unit_table_put(const struct unit_table *table, struct buffer *out);
