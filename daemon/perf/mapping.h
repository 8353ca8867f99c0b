/*
 * What one mmap made executable. It is shared, by reference count, among the address spaces that
 * inherit it. Where the kernel gave no build id, the file is identified when a stack first leads
 * into it, and only by a file that is provably the mapped one. For the stack thread.
 */
#pragma once

#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/stacks/stack_set.h"
#include "daemon/jobs/jobs.h"

#define MAPPING_DELETED " (deleted)"

struct mapping_origin {
	uint64_t start, size, offset;
	uint64_t inode; /* where there is no id */
	struct build_id id;
	const char *path;
	uint64_t realtime_ns; /* at which it was seen to be mapped */
	uint64_t device; /* 0 if unknown */
	struct job_queue *files; /* see process_files.h */
};

/* A number that somebody gave the mapping, valid while their generation lasts. */
struct mapping_memo {
	uint64_t generation;
	uint32_t number;
};

struct mapping {
	unsigned n_references;
	uint64_t start, size, inode, realtime_ns, device;
	struct job_queue *files;
	uint64_t retry_ns; /* after its file has hung */
	bool is_identified, is_measured;
	bool is_lost; /* its file could not be opened for keeping */
	struct mapping_memo in_chunk[2], in_unwinder;
	uint64_t seen_hash; /* seen_code.c's; 0 until it is needed */
	struct mapping *suspects[2], *original; /* see moved_code.h */
	struct module module;
	char path[];
};

enum module_kind mapping_kind_of(const char *path);

/* NULL when memory is out. */
struct mapping *mapping_new(const struct mapping_origin *origin);
struct mapping *mapping_ref(struct mapping *mapping);
void mapping_unref(struct mapping *mapping);
DEFINE_CLEANUP(struct mapping *, mapping_unref);

struct mapped_file {
	const struct mapping *mapping; /* a copy, without its links to others */
	int32_t pid;
	int fd; /* as from mapping_open() */
	struct stat status;
};

/*
 * Calls `examine` with the mapping's file, in a job. That may outlive this call, so it works on a
 * copy of `data`, which is copied back. False if the file or the process hangs.
 */
bool mapping_examine(const struct mapping *mapping, int32_t pid,
		     void (*examine)(const struct mapped_file *file, void *data), void *data,
		     size_t data_bytes);

/* Completes `module`, as far as it can. `pid` is, or was, a process that has the mapping. */
void mapping_identify(struct mapping *mapping, int32_t pid);

/* Notes the size of the file's code, also where the kernel's build id saved opening it. */
void mapping_measure(struct mapping *mapping, int32_t pid);

/* The very file that was mapped, or one with its build id; or -1. */
int mapping_open(const struct mapping *mapping, int32_t pid);
