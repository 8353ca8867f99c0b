/* The counters that can be sampled, and opening perf events. */
#pragma once

#include <linux/perf_event.h>

#include "common/base/error.h"

struct sample_event {
	char name[32];
	uint32_t type;
	uint64_t config;
	bool counts_time;
};

/* By perf's names: `cycles`, `page-faults`, or `r1a8` for a raw one. */
_must_check_ int sample_event_find(const char *name, struct sample_event *ret, struct error *err);

#define PMU_FOLDER "/sys/bus/event_source/devices"

/*
 * A hybrid Intel CPU has a PMU for each kind of core, and a hardware event that names none counts
 * only on the large ones. This names that CPU's. On other machines it changes nothing.
 */
void perf_attributes_choose_pmu(struct perf_event_attr *attributes, const char *pmu_folder,
				unsigned cpu);

/* A disabled event with what all ours share, so that they can write into the same rings. */
struct perf_event_attr perf_attributes(uint32_t type, uint64_t config);

/* Gives a descriptor or a negative errno. Drops `build_id` if the kernel does not know it. */
int perf_open(struct perf_event_attr *attributes, int target, unsigned cpu, unsigned long flags);

/* Describes a failure of perf_open(), with its likely cure. */
int perf_explain(int code, const char *what, unsigned cpu, struct error *err);
