/*
 * Who each thread id was, and when. A task is one life of a tid, with the histories of its name and
 * cgroup; a reused tid gives a second task. Ids are those of the host's pid namespace.
 * One thread writes; a table that no longer changes may be read by many.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/base/reader.h"
#include "common/chunk/task_note.h"
#include "common/containers/cgroup_names.h"
#include "common/trace/time_range.h"

#define TASK_UID_UNKNOWN UINT32_MAX
/* /proc gives start times in ticks, so a task's creation may seem this much later. */
#define TASK_START_SLACK_NS (20 * NS_PER_MS)
#define TASKS_MAX (8 * 1024 * 1024)
/* A life is not added behind more later lives of its tid than this. */
#define TASK_LATER_LIVES_MAX 4096
/* Past this, a history loses its oldest labels: a name becomes unknown, never wrong. */
#define TASK_LABELS_MAX 1024

struct task_label {
	uint64_t since_ns;
	const char *text; /* the table owns it */
	const char
		*container; /* of a cgroup: what it lies in, packed, and owned likewise; or NULL */
};

struct task_history {
	struct task_label *labels; /* oldest first */
	size_t n_labels;
};

struct task {
	int32_t tid;
	int32_t pid, ppid; /* 0 if unknown */
	int32_t ns_tid, ns_pid; /* inside its own pid namespace; 0 if the host's, or unknown */
	uint32_t uid;
	bool is_kthread;
	bool is_bystander; /* not traced itself: a narrowed trace only mentions it */
	uint64_t start_ns; /* with the tid, the key */
	uint64_t end_ns; /* when it exited, or 0. Its last switch comes a little later. */
	struct task_history names, cgroups;
	char *cmdline; /* heap; NUL-separated arguments, or NULL */
	size_t cmdline_bytes;

	/* The recorder's book-keeping. The table sets `changed` and clears nothing. */
	uint64_t first_mention_ns, last_mention_ns;
	uint64_t sighted_ns; /* if /proc first told of it: when */
	unsigned changed; /* all bits are set on each change, one for each consumer to clear */
	bool inspected; /* cleared at an exec, which makes the arguments stale */
	bool freed; /* the kernel has let go of it */

	struct task *earlier; /* the previous life of this tid */
	struct task *next_to_go; /* the table's own */
};

struct task_table;
struct task_table *task_table_new(void);
void task_table_free(struct task_table *table);
DEFINE_CLEANUP(struct task_table *, task_table_free);

/* Gives the packed container of each cgroup that a task enters from now on, or NULL. */
typedef const char *cgroup_namer(const char *path, void *userdata);
void task_table_set_namer(struct task_table *table, cgroup_namer *namer, void *userdata);
/* Asks again where a container has no name, for the tasks that still lived at that time. */
void task_table_name_containers(struct task_table *table, uint64_t since_ns);

size_t task_table_count(const struct task_table *table);

/* The life of `tid` that began last at or before `ts_ns`, or NULL. UINT64_MAX gives the newest. */
struct task *task_table_find(const struct task_table *table, int32_t tid, uint64_t ts_ns);

/* The task with this key, added if need be, which ends an earlier life. NULL when memory is out, or
 * past a limit. */
struct task *task_table_add(struct task_table *table, int32_t tid, uint64_t start_ns);

/* These keep the history in time order, and ignore a label that changes nothing. */
_must_check_ int task_table_set_name(struct task_table *table, struct task *task, uint64_t since_ns,
				     const char *name);
_must_check_ int task_table_set_cgroup(struct task_table *table, struct task *task,
				       uint64_t since_ns, const char *path);
/* The same for either history of the task, with a limit of the caller's. */
_must_check_ int task_table_set_label(struct task_table *table, struct task *task,
				      struct task_history *history, struct task_label label,
				      size_t max_labels);

/*
 * Follows a lifetime event; notes must come in time order. A new task takes its process, parent,
 * owner and cgroup from its creator and the clone flags. A note about an unknown tid adds a task.
 */
_must_check_ int task_table_apply(struct task_table *table, const struct task_note *note);

/* Visits each task. The visitor may change it, and returns false to have it removed. */
void task_table_visit(struct task_table *table, bool (*visit)(struct task *task, void *userdata),
		      void *userdata);

/* Drops the labels that were replaced before `ts_ns`, and the texts that nothing uses any more. */
void task_table_forget(struct task_table *table, uint64_t ts_ns);

/* The label in force at that time, or NULL if there was none yet. An empty one means unknown. */
const char *task_history_at(const struct task_history *history, uint64_t ts_ns);
/* The task's cgroup at that time, or NULL, and all that it is called. `task` may be NULL. */
struct task_label task_cgroup_label_at(const struct task *task, uint64_t ts_ns);
const char *task_cgroup_at(const struct task *task, uint64_t ts_ns);
struct cgroup_names task_names_at(const struct task *task, uint64_t ts_ns,
				  struct cgroup_names_storage *storage);
/* How many labels had been given by then. */
size_t task_history_count_until(const struct task_history *history, uint64_t ts_ns);

/*
 * Appends framed packets for a META chunk: our record of the task, and the ProcessTree entries that
 * tell Perfetto the same, stamped no earlier than `from_ns` unless it ended before. A later record
 * with the same key adds to an earlier one.
 */
void task_put_packets(const struct task *task, uint64_t from_ns, struct buffer *out);
/* The same with only the labels in force during `range`, for a file that covers just that. */
void task_put_range(const struct task *task, struct time_range range, struct buffer *out);

/* A process's track in Perfetto, which takes a second uuid for one pid to be a second process. */
static inline uint64_t task_track_uuid(int32_t pid, uint64_t start_ns)
{
	return (start_ns * UINT64_C(0x9e3779b97f4a7c15)) << 24 | (uint32_t)pid | UINT64_C(1) << 63;
}

/* Takes in the task records in a run of framed packets, and ignores other packets. */
_must_check_ int task_table_load(struct task_table *table, struct reader packets,
				 struct error *err);
