/*
 * The files of the stall log or the usage log, in STATE_DIR/NAME.d: NAME.jsonl, and the rotated
 * ones, which are named by the time of their last row. All but log_files_open() is for one thread,
 * and waits for the disk.
 */
#pragma once

#include <pthread.h>

#include "common/base/error.h"

#define LOG_FILES_MAX 256

struct log_file_limits {
	uint64_t size_bytes, age_ns;
};

struct log_files {
	char *state_dir;
	char folder[16], current[16], prefix[16];
	int folder_fd, current_fd; /* -1 until there is a row */
	uint64_t current_bytes, current_since_ns;

	pthread_mutex_t lock; /* over the next two; never held over a call that may wait */
	int handles[LOG_FILES_MAX + 1]; /* O_PATH, the newest first */
	size_t n_handles;
};

_must_check_ int log_files_init(struct log_files *files, const char *state_dir, const char *name,
				struct error *err);
void log_files_deinit(struct log_files *files);

/* Appends whole lines, or nothing. */
_must_check_ int log_files_append(struct log_files *files, const void *lines, size_t size,
				  const struct log_file_limits *limits, struct error *err);
_must_check_ int log_files_sync(struct log_files *files, struct error *err);

/* Mends what a power cut left, rotates what is due and removes what is past the limits. */
_must_check_ int log_files_tidy(struct log_files *files, const struct log_file_limits *limits,
				struct error *err);

/* A descriptor for reading; 0 is the newest file. For any thread: it looks up no name on a disk. */
_must_check_ int log_files_open(struct log_files *files, size_t index, struct error *err);
