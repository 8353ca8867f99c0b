/*
 * A process that has stalled is often killed, and its container removed, before the stall has been
 * explained. So the files that name its frames are held from the first suspicion on. A held file
 * keeps its file system busy, so nothing else is held, and nothing for long.
 *
 * Any thread may call, and only the functions that say so touch a file system.
 */
#pragma once

#include <pthread.h>

#include "daemon/perf/seen_code.h"

#define HELD_PROCESSES_MAX 256
#define HELD_BINARIES_MAX 16
/* Longer than a suspicion waits for the explainer. */
#define HOLD_SUSPECT_NS (60 * NS_PER_S)
#define HOLD_STALLED_NS (120 * NS_PER_S)

struct held_files {
	struct seen_code *seen;
	int watch_fd; /* inotify: readable when a JVM may have written its map. May be -1 */
	pthread_mutex_t lock;
	struct hold *holds;
	size_t n_holds, capacity;
};

void held_files_init(struct held_files *held, struct seen_code *seen);
void held_files_deinit(struct held_files *held);

/* Begins or prolongs a hold. True if held_files_fill() is due. */
bool held_files_want(struct held_files *held, int32_t pid, bool has_stalled);
/* Lets the holds run out that are for mere suspicions from before that time. */
void held_files_acquit(struct held_files *held, uint64_t before_ns);
/* When the next one runs out, or 0 if there is none. */
uint64_t held_files_next_end_ns(struct held_files *held);

/* Reads `watch_fd`, and gives the processes whose maps may have been written. */
size_t held_files_take_written(struct held_files *held, int32_t ret[static HELD_PROCESSES_MAX]);

/* These two touch file systems. The first gives true if it has found a perf map. */
bool held_files_fill(struct held_files *held, int32_t pid);
void held_files_release_ended(struct held_files *held);

/* An O_PATH descriptor, or -1. */
int held_files_find_binary(struct held_files *held, uint64_t hash);
/* Adds those of the process that began then, unless a successor has rewritten them. Reads them. */
void held_files_find_jit(struct held_files *held, const struct jit_process *process,
			 struct jit_files *files);
