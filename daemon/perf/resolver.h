/*
 * Turns raw stacks into chunks: kernel addresses become names, and user addresses become a module
 * and an offset, by way of the unwinder if there is one. For the stack thread.
 */
#pragma once

#include "common/chunk/chunk.h"
#include "common/kernel/kernel_names.h"
#include "daemon/perf/binary_store.h"
#include "daemon/perf/processes.h"
#include "daemon/perf/seen_code.h"
#include "daemon/unwind/unwinder.h"
#include "protos/stacks.pb-c.h"

/* All of it must outlive the resolver. */
struct resolver_setup {
	struct chunk_sink *sink;
	Tracedd__Compression compression;
	const Tracedd__StackSource *samples, *waits;
	const struct kallsyms *kernel_symbols; /* these five may be NULL */
	const struct helper_program *helper;
	struct binary_store *store;
	struct job_queue *files;
	struct seen_code *seen;
	/* Only --preset stalls wants stacks: they are few, and addresses are encrypted. */
	bool is_preset_alone;
	bool is_blind; /* no mappings are reported */
};

struct resolver_counts {
	uint64_t n_waits, n_not_unwound;
};

struct resolver;

_must_check_ int resolver_new(const struct resolver_setup *setup, struct processes *processes,
			      struct resolver **ret, struct error *err);
void resolver_free(struct resolver *resolver);

/* Takes up the names of modules that have been loaded since. Call it before each round. */
void resolver_follow_modules(struct resolver *resolver);

/* Or NULL. Its owner has to run it. */
struct unwinder *resolver_unwinder(const struct resolver *resolver);

/* `when` has the sample's time, CPU and running total. */
void resolver_add_sample(struct resolver *resolver, const struct perf_record *record,
			 const struct stack_sample *when);
void resolver_add_wait(struct resolver *resolver, const struct perf_record *record, uint64_t ts_ns);

/* The time of the oldest sample that is with the unwinder, or UINT64_MAX. */
uint64_t resolver_oldest_unresolved_ns(const struct resolver *resolver);

/* Puts what has been resolved into the sink. Chunks that grow large go there by themselves. */
void resolver_seal(struct resolver *resolver);

/* Seals a run of RECORD_WAIT records into chunks of their own, for another sink. */
void resolver_divert_waits(struct resolver *resolver, struct reader records, uint64_t ts_ns,
			   struct chunk_sink *sink);

struct resolver_counts resolver_counts(const struct resolver *resolver);
