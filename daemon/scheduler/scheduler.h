/*
 * The source that has BPF programs record switches and wake-ups, at a fraction of ftrace's cost.
 * It starts before the ftrace source and marks those events as its own. It seals no chunks: each
 * CPU's ftrace pipe merges its records by time, so that a CPU has one stream of chunks.
 */
#pragma once

#include "daemon/drain/drain.h"
#include "daemon/scheduler/ring_reader.h"
#include "daemon/source/source.h"

extern const struct source_type scheduler_source;

/* Once, before anything uses the daemon's BPF object. */
void scheduler_prepare(struct daemon *daemon);

/* The rest is for the ftrace source, which finds the scheduler in `struct source_startup`. */
struct scheduler;

/*
 * Opens the reader of one CPU, and a drain source that makes `pipe` catch up when that CPU's ring
 * fills. It puts the latter before *sources. Both live as long as the scheduler.
 */
_must_check_ int scheduler_open_cpu(struct scheduler *scheduler, struct drain_source *pipe,
				    struct drain_source **sources, struct ring_reader **ret,
				    struct error *err);

/* It records only while ftrace does. */
void scheduler_set_recording(struct scheduler *scheduler, bool on);
/* As of the last flush, lost ones included. */
uint64_t scheduler_count_records(const struct scheduler *scheduler);
