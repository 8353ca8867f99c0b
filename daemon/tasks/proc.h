/*
 * What /proc says of a thread. Each function fails with -ESRCH once the thread has gone. Reading
 * stat, cgroup or cmdline can wait without end, so the control thread uses sightings.h for those.
 */
#pragma once

#include <sys/types.h>

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/chunk/task_note.h"

#define PROC_CMDLINE_MAX_BYTES 4096

struct proc_stat {
	char comm[TASK_COMM_BYTES]; /* as tracepoints show it */
	int32_t ppid;
	bool is_kthread;
	uint64_t start_ns; /* rounded down to a clock tick */
};

struct proc_status {
	int32_t pid;
	int32_t ns_tid, ns_pid; /* 0 in our own pid namespace */
	uid_t uid;
};

struct tid_list {
	int32_t *tids;
	size_t n, capacity;
};

void tid_list_deinit(struct tid_list *list);
_must_check_ int tid_list_add(struct tid_list *list, int32_t tid);

_must_check_ int proc_parse_stat(const char *text, struct proc_stat *ret);
_must_check_ int proc_read_stat(int32_t tid, struct proc_stat *ret);
/* Whether it describes the task whose birth the events, or an earlier reading, put at that time. */
bool proc_stat_is_of_life(const struct proc_stat *stat, uint64_t start_ns);
/* The name that `stat` would give. */
_must_check_ int proc_read_name(int32_t tid, bool is_kthread, char ret[static TASK_COMM_BYTES]);
_must_check_ int proc_read_status(int32_t tid, struct proc_status *ret);
/* The path in the unified hierarchy, unless only cgroup v1 shows a container. Cuts up `text`. */
const char *proc_parse_cgroup(char *text);
/* Each replaces the content of `out`. */
_must_check_ int proc_read_cgroup(int32_t tid, struct buffer *out);
_must_check_ int proc_read_cmdline(int32_t tid, struct buffer *out);

/* Each appends to the list. */
_must_check_ int proc_list_threads(int32_t pid, struct tid_list *list);
_must_check_ int proc_list_processes(struct tid_list *list);

/* Whether the process runs wholly as this user, and would let that user debug it. */
bool proc_is_owned_by(int32_t pid, uid_t user);

/* Whether every thread of the process has no_new_privs. */
bool proc_gains_no_privileges(int32_t pid);

/* The process that the process `viewer` knows as `pid`, or that has such a thread. */
_must_check_ int proc_translate_pid(int32_t viewer, int32_t pid, int32_t *ret, struct error *err);
