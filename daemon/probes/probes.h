/*
 * A session's kprobes and uprobes. The kernel keeps their definitions outside any instance, so each
 * session has an event group of its own, and the group's name is all the state that there is.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "daemon/jobs/jobs.h"
#include "protos/session.pb-c.h"

#define PROBES_GROUP_PREFIX "tracedd_"
/* What the group is called in a trace. */
#define PROBES_GROUP_IN_TRACE "probes"

struct probes_request {
	const char
		*group; /* PROBES_GROUP_PREFIX, then letters, digits and '_'; at most 63 in all */
	const Tracedd__SessionSpec *spec;
	const int *uprobe_fds; /* borrowed; the binary of each uprobe */
	size_t n_uprobe_fds;
	bool is_configured; /* the spec is from our own configuration, so we may open its paths */
	struct job_queue *files; /* for looking at the binaries; may be NULL */
};

/* Defines the spec's probes, or none of them. The caller enables events/GROUP in its instance. */
_must_check_ int probes_define(int tracefs_fd, const struct probes_request *request,
			       struct error *err);

/* The kernel refuses while a probe is enabled, so remove the instance first. */
_must_check_ int probes_remove_group(int tracefs_fd, const char *group, struct error *err);

/* Appends the name of each group with our prefix, and a NUL behind each. */
_must_check_ int probes_list_groups(int tracefs_fd, struct buffer *out, struct error *err);
