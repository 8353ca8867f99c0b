/*
 * The address space of each process, as of the record that was last applied. Records come in time
 * order, so a sample meets the mappings of its own moment, across exec, dlclose and pid reuse.
 *
 * A process that is older than the session is read from /proc when it is first needed. That shows
 * a later moment than the sample's, so whatever the records in between have touched is left out.
 * For the stack thread.
 */
#pragma once

#include "common/perf/perf_record.h"
#include "daemon/perf/address_space.h"

/* Past either, all are forgotten, and those that are still sampled are read again. */
#define PROCESSES_MAX 32768
#define PROCESSES_MAX_BYTES (128 * MIB)

struct process {
	struct address_space *space;
	uint64_t since_ns; /* when we met it, or its latest program */
	uint64_t used_ns, read_ns, next_look_ns;
	bool is_complete, has_exited;
};

typedef void record_visitor(void *userdata, const struct perf_record *record);

/* Set the first three fields, and zero the rest. */
struct processes {
	/* Visits, in any order, the mapping records up to the present that are not applied yet. */
	void (*look_ahead)(void *owner, record_visitor *visit, void *userdata);
	void *owner;
	struct job_queue *files; /* see process_files.h */

	struct id_map by_pid;
	uint64_t blind_until_ns;
	size_t unmeasured_bytes; /* added since the total was last taken */
};

void processes_deinit(struct processes *processes);

/* Follows an mmap, comm, fork or exit record, and ignores any other. */
void processes_apply(struct processes *processes, const struct perf_record *record);

/* Records are missing from now until that time, so nothing that is known can be trusted. */
void processes_forget(struct processes *processes, uint64_t until_ns);

/* NULL if nothing can be known of it. Valid until the next call of any of these functions. */
const struct process *processes_find(struct processes *processes, int32_t pid, int32_t tid,
				     uint64_t time_ns);

/*
 * The process ran code at an address where we know of none. The kernel does not report mremap(), so
 * this reads /proc again, though not often.
 */
void processes_look_for(struct processes *processes, int32_t pid, int32_t tid, uint64_t time_ns,
			uint64_t address);

/* Whether processes_find() would have no need of /proc. */
bool processes_knows(const struct processes *processes, int32_t pid);

/* Drops those that have exited or have not been needed for a while. /proc can bring them back. */
void processes_prune(struct processes *processes, uint64_t time_ns);
