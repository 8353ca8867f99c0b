/* SCOPE: the part of a trace that a command looks at. */
#pragma once

#include "client/base/command.h"
#include "common/base/cpu_set.h"
#include "common/trace/chunk_trim.h"
#include "common/trace/trace_file.h"

/* --from and --to; and --tid, --pid, --comm, --unit and --cpus. */
extern const struct option_row range_options[], scope_options[];
/* --machine */
extern const struct option_row machine_options[];

/* Opens the first operand, and the machine that --machine names. */
_must_check_ int scope_open_file(const struct invocation *call, struct trace_file **ret,
				 struct error *err);

struct scope {
	struct time_range range; /* within the trace; all of it by default */
	struct cpu_set cpus;
	int32_t tid, pid; /* -1 for any */
	const char *comm, *unit; /* globs; NULL for any */
};

_must_check_ int scope_init(struct scope *scope, const struct invocation *call,
			    const struct trace_file *file, struct error *err);

/* Tests only the flags about tasks. `task` and `comm` may be NULL where they are unknown. */
bool scope_has_task(const struct scope *scope, int32_t tid, const struct task *task,
		    const char *comm, uint64_t ts_ns);

bool scope_narrows_tasks(const struct scope *scope);

/* WHEN, as a time of this trace. */
_must_check_ int scope_parse_when(const struct trace_file *file, const char *text, uint64_t *ret_ns,
				  struct error *err);

struct wall_text {
	char text[48];
};

/* A trace time for people, "03:02:10.123456" in local time, or seconds since boot if the trace
 * does not know that; and a wall-clock time as RFC 3339, for JSON. */
struct wall_text format_wall(const struct trace_file *file, uint64_t ts_ns);
struct wall_text format_rfc3339(uint64_t realtime_ns);
