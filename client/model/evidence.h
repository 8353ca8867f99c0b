/*
 * What --preset stalls recorded in a range of time: sleeps, samples, incidents and counters. A file
 * without the preset gives whatever it has of them: the waits of --off-cpu, the samples of
 * --sample, and the CPUs' times. Once loaded it is immutable.
 *
 * A sleep is a `struct stack_sample` that ends at `ts_ns` and is `weight` long. A missing record is
 * no evidence that a thread was awake: short sleeps are only sampled, and those past the budget
 * are skipped, which `skips` counts.
 */
#pragma once

#include "client/symbols/stack_namer.h"
#include "common/stacks/stack_set.h"
#include "common/trace/time_range.h"
#include "common/trace/trace_file.h"
#include "protos/stacks.pb-c.h"
#include "protos/stalls.pb-c.h"

/* Readings this far outside the range are loaded too, so that a change across its edge shows. */
#define EVIDENCE_MARGIN_NS (5 * NS_PER_S)

/* By thread, and then by time. */
struct sample_run {
	const struct stack_sample *items;
	size_t n;
};

enum pressure_kind {
	PRESSURE_CPU_SOME,
	PRESSURE_CPU_FULL,
	PRESSURE_IO_SOME,
	PRESSURE_IO_FULL,
	PRESSURE_MEMORY_SOME,
	PRESSURE_MEMORY_FULL,
	PRESSURE_KINDS,
};

/* Running totals, which the kernel gives in steps of 10 ms. */
struct cpu_reading {
	uint64_t user_ns, system_ns, idle_ns, iowait_ns, irq_ns, softirq_ns, steal_ns;
};

struct host_reading {
	uint64_t pressure_ns[PRESSURE_KINDS]; /* running totals */
	uint64_t total_bytes, available_bytes, dirty_bytes, writeback_bytes;
};

/* The messages are described in protos/stalls.proto. */
struct reading {
	uint64_t ts_ns;
	uint64_t previous_ns; /* of a disk's user, skips or usage: it covers the time since */
	union {
		const void *any;
		const Tracedd__Incident *incident;
		const Tracedd__CgroupReading *cgroup;
		const Tracedd__DiskReading *disk;
		const Tracedd__DiskUser *disk_user;
		const Tracedd__SoftirqReading *softirqs;
		const Tracedd__Skipped *skipped;
		const Tracedd__Usage *usage;
		const struct cpu_reading *cpu;
		const struct host_reading *host;
	};
};

/* The readings of one thing, in time order. */
struct series {
	const char *name; /* a cgroup's path, a disk's name, or a CPU's number */
	struct reading *items;
	size_t n, capacity;
};

struct series_list {
	struct series *items;
	size_t n, capacity;
	struct interner names;
};

struct evidence {
	bool has_preset; /* the file was recorded with --preset stalls */
	struct stack_set set; /* kernel frames are named; user frames need the symbolizer */
	struct stack_namer namer; /* for whoever shows a stack of that set */
	Tracedd__StackSource *sleep_source, *sample_source; /* NULL where there are none */
	struct sample_run sleeps; /* all that overlap the range */
	struct sample_run samples;

	struct series incidents, skips, usage, host;
	struct series_list cgroups, disks, disk_users, cpus, softirqs; /* the users by disk */

	/* Private: what the readings point into. */
	struct buffer messages, blocks;
};

_must_check_ int evidence_load(const struct trace_file *file, struct time_range range,
			       unsigned n_threads, struct evidence **ret, struct error *err);
void evidence_free(struct evidence *evidence);
DEFINE_CLEANUP(struct evidence *, evidence_free);

static inline uint64_t sleep_start_ns(const struct stack_sample *sleep)
{
	return sleep->ts_ns > sleep->weight ? sleep->ts_ns - sleep->weight : 0;
}

/* One thread's sleeps that overlap the range, and its samples that lie in it. */
struct sample_run evidence_sleeps(const struct evidence *evidence, int32_t tid,
				  struct time_range range);
struct sample_run evidence_samples(const struct evidence *evidence, int32_t tid,
				   struct time_range range);

/* The name of a stack's frame, counting from the leaf, while it is the kernel's; else NULL. */
const char *evidence_kernel_frame(const struct evidence *evidence, uint32_t stack, size_t depth);

/* These give NULL where there is none, and accept a NULL series. */
const struct series *series_find(const struct series_list *list, const char *name);
const struct series *series_of_cpu(const struct series_list *list, unsigned cpu);
/* The last reading up to that time, else the first; and the first from it on, else the last. */
const struct reading *series_before(const struct series *series, uint64_t ts_ns);
const struct reading *series_after(const struct series *series, uint64_t ts_ns);
