/*
 * Finds the files in which a process lists its generated code: perf-PID.map and jit-PID.dump. Its
 * user controls their folders, so no symbolic link is followed, and a file counts only if it is
 * regular, that user's, and was last written during the process's life. Nothing here reads one.
 */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/macros.h"

#define JIT_UID_UNKNOWN UINT32_MAX

enum jit_file_kind {
	JIT_MAP,
	JIT_DUMP,
	JIT_FILE_KINDS,
};

/* Times are the trace's. It is sent as plain memory, so it has no padding. */
struct jit_process {
	int32_t pid, own_pid; /* the host's, and that of its own pid namespace */
	uint32_t uid;
	uint32_t runtime;
	uint64_t start_ns, end_ns; /* the end is UINT64_MAX while it lives */
	uint64_t realtime_minus_boot_ns;
	uint64_t boot_minus_monotonic_ns; /* as its own time namespace has that clock */
};

/* Start with JIT_FILES_INIT. Each search adds what is still missing. */
struct jit_files {
	int handles[JIT_FILE_KINDS]; /* O_PATH, or -1; see handle_open() */
	char fault[128]; /* of the first file that was turned down, as a sentence; or empty */
};

#define JIT_FILES_INIT \
	{ \
		.handles = { -1, -1 } \
	}
void jit_files_deinit(struct jit_files *files);

/* The pid in a path that ends in jit-PID.dump, or 0. */
int32_t jit_dump_pid(const char *path);

/*
 * Opens /proc/PID, if that is still the process that lived at `alive_ns`, and brings its owner and
 * clock up to date. Otherwise gives -1, and ends its life no later than its successor began.
 */
int jit_process_open(struct jit_process *process, uint64_t alive_ns);

/* The /tmp that a live process sees, as an O_PATH descriptor; or -1. */
int jit_process_open_tmp(int proc_fd);

/* `dump_path` is where the process had its jitdump mapped, or anything else if it had none. */
void jit_files_find_live(struct jit_files *files, const struct jit_process *process, int proc_fd,
			 const char *dump_path);
/* Of a process that has gone, if it ran outside any container. `root` is the host's. */
void jit_files_find_left(struct jit_files *files, const struct jit_process *process,
			 const char *root, const char *dump_path);
void jit_files_find_in(struct jit_files *files, const struct jit_process *process, int folder_fd);
