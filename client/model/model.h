/*
 * The system that a trace describes: its CPUs, threads and gaps, and the facts that happened.
 *
 * To use many threads, time is cut into slices. A worker merges the CPUs' facts of one slice into
 * time order and reduces them; what crosses a boundary is stitched afterwards, slice by slice. The
 * cuts depend on the file alone, so the number of threads cannot change a result.
 */
#pragma once

#include "client/model/adapter.h"
#include "client/model/gaps.h"
#include "client/model/threads.h"
#include "common/base/interner.h"

/* How many chunks of one CPU may cover a moment. Past that, a chunk's times are raised. */
#define CPU_SOURCES_MAX 4

/* An FTRACE chunk with events. */
struct event_chunk {
	size_t index; /* in the file */
	uint32_t cpu, source;
	uint64_t start_ns, end_ns;
	uint64_t n_events;
};

/* Chunks of one CPU that follow each other in time. Those that overlap them form further ones. */
struct cpu_chunks {
	uint32_t cpu;
	const struct event_chunk *chunks;
	size_t n_chunks;
};

struct model {
	const struct trace_file *file;
	unsigned n_threads; /* for the pool */
	uint64_t slice_events; /* a slice's least size; 0 cuts at each chunk */

	struct adapter *adapter;
	struct gaps gaps;
	struct threads threads;
	struct interner groups; /* of struct group, under the lock of `threads` */
	struct cpu_chunks *sources; /* by CPU number */
	size_t n_sources;
	uint32_t n_cpus; /* one more than the highest */
	struct event_chunk *by_cpu, *by_time;
	size_t n_chunks;
};

/* The file must outlive the model. */
_must_check_ int model_new(const struct trace_file *file, unsigned n_threads, struct model **ret,
			   struct error *err);
void model_free(struct model *model);
DEFINE_CLEANUP(struct model *, model_free);

/* Whether the file describes an event that gives any of these kinds. */
bool model_knows(const struct model *model, uint32_t kinds);

/* Whether the recording left out some CPUs. */
bool model_has_some_cpus(const struct model *model);

/* From the trace's start to just past its end. */
struct time_range model_whole_range(const struct model *model);

/*
 * What has to be read to know a range: what was going on at its start began earlier, and what is
 * going on at its end finishes later. The reach to each side is bounded, in events.
 */
#define MODEL_CONTEXT_EVENTS 4000000
struct time_range model_context(const struct model *model, struct time_range range);

/* Cuts a range into slices. Slice i runs from cuts[i] to cuts[i + 1]; the caller frees `cuts`. */
_must_check_ int model_slice(const struct model *model, struct time_range range,
			     uint64_t **ret_cuts, size_t *ret_n_slices, struct error *err);
