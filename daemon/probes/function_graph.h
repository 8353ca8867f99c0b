/*
 * The function graph tracer in a session's instance, where it writes ftrace/funcgraph_entry and
 * ftrace/funcgraph_exit. It goes away with the instance.
 */
#pragma once

#include "common/base/error.h"
#include "protos/session.pb-c.h"

/*
 * Starts it for the spec's functions, if there are any, and for the tasks in set_event_pid. The
 * kernel refuses once one of the instance's trace_pipe_raw files is open.
 */
_must_check_ int function_graph_start(int instance_fd, const Tracedd__SessionSpec *spec,
				      struct error *err);

/* The tracer has a list of tasks of its own. Call this whenever set_event_pid has been written. */
_must_check_ int function_graph_follow_pids(int instance_fd, struct error *err);
