/* The kills for lack of memory in a timeline, each with whoever had taken that memory. */
#pragma once

#include "client/explain/mechanism.h"
#include "client/explain/timeline.h"

struct oom_kill {
	uint64_t ts_ns;
	const struct thread *victim;
	char place[1024]; /* "the host", the cgroup whose limit was reached, or "" if unknown */

	const struct thread *culprit; /* NULL if nobody stands out */
	uint64_t bytes; /* by which the culprit's cgroup had grown, or else which it held */
	bool has_grown;
	enum confidence confidence;
};

typedef int oom_kill_visitor(const struct oom_kill *kill, void *userdata);

/* Those whose victims are in the scope, in time order. A negative result ends the visits. */
_must_check_ int oom_kills_visit(const struct timeline *timeline, const struct scope *scope,
				 oom_kill_visitor *visit, void *userdata, struct error *err);

/* "killed when the host ran out of memory; CULPRIT had grown by 2 GB". */
void oom_kill_describe(const struct oom_kill *kill, const char *culprit, struct buffer *out);
