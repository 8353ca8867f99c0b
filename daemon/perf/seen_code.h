/*
 * What stacks have led into: binaries, and processes with generated code. Names are found later, by
 * a process that can open nothing, and this is how the daemon then knows which files to lend it. It
 * also has the key that hides addresses. Any thread may call; it holds no descriptor.
 */
#pragma once

#include "common/stacks/address_cipher.h"
#include "common/stacks/jit_files.h"
#include "daemon/core/daemon.h"
#include "daemon/perf/mapping.h"

/* It remembers at least half as many of the latest. */
#define SEEN_CODE_MAX 4096
#define SEEN_PATH_MAX_BYTES 1024

/* Its state is a struct seen_code. */
extern const struct daemon_service seen_code_service;

struct seen_code;

/* For a thread that may outlive the service. Both accept NULL. */
struct seen_code *seen_code_ref(struct seen_code *seen);
void seen_code_unref(struct seen_code *seen);

struct address_key seen_code_key(const struct seen_code *seen, const struct module *module);

/* The same for all mappings of one file. Never 0. */
uint64_t seen_code_hash(const struct seen_code *seen, const struct module *module,
			const char *path);

/* For stack threads, once in each chunk. The second may read /proc, in a job of `files`. */
void seen_code_add_binary(struct seen_code *seen, struct mapping *mapping, int32_t pid);
void seen_code_add_process(struct seen_code *seen, struct job_queue *files,
			   const struct module *module, const char *dump_path);

/* When a stack last had generated code, or 0. */
uint64_t seen_code_generated_ns(struct seen_code *seen);

/*
 * The mapping with that hash, for free(), and a process that had it; or NULL. mapping_open() opens
 * it in the calling thread.
 */
struct mapping *seen_code_find_binary(struct seen_code *seen, uint64_t hash, int32_t *ret_pid);
/* The hashes of those that were last seen in this process. Gives how many. */
size_t seen_code_list_binaries(struct seen_code *seen, int32_t pid, uint64_t *ret, size_t max);

struct seen_process {
	struct jit_process process; /* its end is when it was last seen */
	char dump_path[SEEN_PATH_MAX_BYTES];
};

static inline bool seen_process_lived_at(const struct seen_process *seen, uint64_t ts_ns)
{
	return seen->process.start_ns <= ts_ns && ts_ns <= seen->process.end_ns;
}

/* The latest that had this pid. */
bool seen_code_find_process(struct seen_code *seen, int32_t pid, struct seen_process *ret);

/* Describes the process that lived at that time, from /proc. Gives /proc/PID, or -1. */
int seen_process_open(struct jit_process *process, uint64_t alive_ns);
