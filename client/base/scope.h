/* SCOPE: the part of a trace that a command looks at. */
#pragma once

#include "client/base/command.h"
#include "client/base/moment.h"
#include "common/base/cpu_set.h"
#include "common/trace/chunk_trim.h"
#include "common/trace/trace_file.h"

/* --from and --to; and --tid, --pid, --comm, the labels and --cpus. */
extern const struct option_row range_options[], scope_options[];
/* --machine */
extern const struct option_row machine_options[];

/* Opens the last operand, and the machine that --machine names. */
_must_check_ int scope_open_file(const struct invocation *call, struct trace_file **ret,
				 struct error *err);

#define LABEL_BYTES CGROUP_LABEL_BYTES

enum group_by {
	BY_DEFAULT, /* --by was not given */
	BY_THREAD,
	BY_PROCESS,
	BY_UNIT, /* from here on they are labels: texts that follow from a thread's cgroup */
	BY_CONTAINER,
	BY_POD,
	BY_OWNER, /* the container or else the unit; --by does not offer it */
	N_GROUP_BY,
};

/* A new label is a row here and an option in SCOPE. Every report then groups by it. */
extern const struct group_kind {
	const char *name, *plural, *title;
	cgroup_labeller *label;
} group_kinds[N_GROUP_BY];

/* Leaves `by` as it is without --by. */
_must_check_ int scope_parse_by(const struct invocation *call, enum group_by *by,
				struct error *err);

/* NULL if the task, which may be NULL, has no such label then. */
const char *task_label_at(const struct task *task, enum group_by by, uint64_t ts_ns,
			  char ret[static LABEL_BYTES]);

struct scope {
	struct time_range range; /* within the trace; all of it by default */
	struct cpu_set cpus;
	int32_t tid, pid; /* -1 for any */
	const char *comm, *unit, *container, *pod, *cgroup; /* globs; NULL for any */
};

_must_check_ int scope_init(struct scope *scope, const struct invocation *call,
			    const struct trace_file *file, struct error *err);

/* The same without --from and --to: the range is all time. */
_must_check_ int scope_init_timeless(struct scope *scope, const struct invocation *call,
				     struct error *err);

/* Only --from and --to, and not narrowed to the frame. */
_must_check_ int scope_parse_range(const struct invocation *call, const struct moment_frame *frame,
				   struct time_range *ret, struct error *err);

/* A thread at some moment, or the victim in a row of the stall log. NULL is unknown. */
struct scope_subject {
	int32_t tid, pid;
	const char *comm, *cgroup;
	struct cgroup_names names;
};

bool scope_has_subject(const struct scope *scope, const struct scope_subject *subject);

/* Tests only the flags about tasks. `task` and `comm` may be NULL where they are unknown. */
bool scope_has_task(const struct scope *scope, int32_t tid, const struct task *task,
		    const char *comm, uint64_t ts_ns);

bool scope_narrows_tasks(const struct scope *scope);

static inline bool scope_has_gap(const struct scope *scope, const struct chunk_info *info)
{
	return time_range_touches(scope->range, info->gap.from_ns, info->gap.to_ns);
}

/* WHEN, as a time of this trace. */
_must_check_ int scope_parse_when(const struct trace_file *file, const char *text, uint64_t *ret_ns,
				  struct error *err);

/* An import may lack one. Its clock then reads the time since boot. */
bool has_wall_clock(const struct trace_file *file);

/* A trace time for people, "03:02:10.123456" in local time, or seconds since boot if the trace
 * does not know that. */
struct wall_text format_wall(const struct trace_file *file, uint64_t ts_ns);

/* Appends "1,200 events lost on CPU 2 from 03:02:10.1 to 03:02:10.2 (overrun)". */
void gap_describe(const struct trace_file *file, const struct chunk_info *chunk,
		  struct buffer *out);
