/*
 * What one mmap made executable. It is shared, by reference count, among the address spaces that
 * inherit it. Where the kernel gave no build id, the file is identified when a stack first leads
 * into it, and only by a file that is provably the mapped one. For the stack thread.
 */
#pragma once

#include "common/base/cleanup.h"
#include "common/stacks/stack_set.h"

#define MAPPING_DELETED " (deleted)"

struct mapping_origin {
	uint64_t start, size, offset;
	uint64_t inode; /* where there is no id */
	struct build_id id;
	const char *path;
	uint64_t realtime_ns; /* at which it was seen to be mapped */
};

/* A number that somebody gave the mapping, valid while their generation lasts. */
struct mapping_memo {
	uint64_t generation;
	uint32_t number;
};

struct mapping {
	unsigned n_references;
	uint64_t start, size, inode, realtime_ns;
	bool is_identified, is_measured;
	bool is_lost; /* its file could not be opened for keeping */
	struct mapping_memo in_chunk[2], in_unwinder;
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

/* Completes `module`, as far as it can. `pid` is, or was, a process that has the mapping. */
void mapping_identify(struct mapping *mapping, int32_t pid);

/* Notes the size of the file's code, also where the kernel's build id saved opening it. */
void mapping_measure(struct mapping *mapping, int32_t pid);

/* The very file that was mapped, or one with its build id; or -1. */
int mapping_open(const struct mapping *mapping, int32_t pid);
