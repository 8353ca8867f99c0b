/*
 * The stack threads' reads of other processes' mappings and binaries. The former wait for the
 * process's mmap lock, and the latter for a file system, either of which may be the very stall that
 * is being recorded. So they are jobs, which all sessions share: one that hangs costs a moment's
 * wait once, and then only the user frames that needed it.
 */
#pragma once

#include "daemon/core/daemon.h"

#define PROCESS_FILES_PATIENCE_NS (100 * NS_PER_MS)

/* Its state is the struct job_queue. */
extern const struct daemon_service process_files_service;

/* Fills the empty `out` with /proc/TID/maps. Without a queue, the caller reads. */
bool process_files_read_maps(struct job_queue *queue, int32_t pid, int32_t tid, struct buffer *out);
