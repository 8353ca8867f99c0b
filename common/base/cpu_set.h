/* A set of CPU numbers, written as the kernel writes it: `0,2-3`. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"

/* Perfetto refuses a trace with a higher CPU number. */
#define CPUS_MAX 1024

struct cpu_set {
	uint64_t words[CPUS_MAX / 64];
};

static inline bool cpu_set_has(const struct cpu_set *set, unsigned cpu)
{
	return cpu < CPUS_MAX && (set->words[cpu / 64] >> cpu % 64 & 1);
}

static inline void cpu_set_add(struct cpu_set *set, unsigned cpu)
{
	assert(cpu < CPUS_MAX);
	set->words[cpu / 64] |= UINT64_C(1) << cpu % 64;
}

/* The first member that is at least `cpu`, or CPUS_MAX. */
unsigned cpu_set_next(const struct cpu_set *set, unsigned cpu);
#define cpu_set_foreach(cpu, set) \
	for (unsigned cpu = cpu_set_next(set, 0); cpu < CPUS_MAX; cpu = cpu_set_next(set, cpu + 1))

unsigned cpu_set_count(const struct cpu_set *set);

/* An empty text is the empty set. */
_must_check_ int cpu_set_parse(struct cpu_set *ret, const char *text, struct error *err);
void cpu_set_format(const struct cpu_set *set, struct buffer *out);

/* This machine's "online", "possible", "isolated" or "nohz_full" CPUs. */
_must_check_ int cpu_set_load(struct cpu_set *ret, const char *which, struct error *err);
