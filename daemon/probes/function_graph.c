#include "daemon/probes/function_graph.h"

#include <ctype.h>

#include "common/base/file.h"
#include "common/base/text.h"

#define PATTERN_MAX_BYTES 255
#define PID_LIST_MAX_BYTES (32 * MIB)

/* In set_ftrace_filter ':' starts a command, '!' a removal, and a number is an index. */
static bool is_pattern(const char *text)
{
	for (const char *at = text; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr("_.*?", *at))
			return false;
	return *text && !isdigit((unsigned char)*text) && strlen(text) <= PATTERN_MAX_BYTES;
}

static int check_pattern(const char *pattern, struct error *err)
{
	char shown[PATTERN_MAX_BYTES];
	if (is_pattern(pattern))
		return 0;
	return error_say(err, -EINVAL,
			 "--function-graph takes the name of a kernel function, in which '*' and "
			 "'?' may stand; not '%s'",
			 text_escape_into(shown, sizeof(shown), pattern, strlen(pattern)));
}

static int add_functions(int instance_fd, const char *pattern, struct error *err)
{
	/* Without the newline the kernel parses it at close(), and keeps a failure to itself. */
	char line[PATTERN_MAX_BYTES + 2];
	snprintf(line, sizeof(line), "%s\n", pattern);
	int r = file_append(instance_fd, "set_ftrace_filter", line, err);
	if (r == -EINVAL)
		return error_say(err, r,
				 "--function-graph '%s' matches no function that can be traced; "
				 "tracefs lists them in available_filter_functions",
				 pattern);
	return r;
}

int function_graph_follow_pids(int instance_fd, struct error *err)
{
	_cleanup_buffer_ struct buffer pids = { 0 };
	int r = file_read(instance_fd, "set_event_pid", PID_LIST_MAX_BYTES, &pids, err);
	if (r < 0 || pids.size == 0)
		return r;

	/* Appended, since truncating the list would have every task traced for a moment. */
	r = file_append(instance_fd, "set_ftrace_pid", buffer_text(&pids), err);
	return r < 0 ? r : file_write(instance_fd, "options/function-fork", "1", err);
}

int function_graph_start(int instance_fd, const Tracedd__SessionSpec *spec, struct error *err)
{
	if (spec->n_function_graphs == 0)
		return 0;
	for (size_t i = 0; i < spec->n_function_graphs; i++)
		if (check_pattern(spec->function_graphs[i], err) < 0)
			return -EINVAL;

	_cleanup_buffer_ struct buffer tracers = { 0 };
	int r = file_read(instance_fd, "available_tracers", 64 * KIB, &tracers, err);
	if (r < 0 && r != -ENOENT)
		return r;
	if (!strstr(buffer_text(&tracers), "function_graph"))
		return error_say(
			err, -EOPNOTSUPP,
			"this kernel cannot run the function graph tracer in an instance; "
			"that takes Linux 6.11 or later with CONFIG_FUNCTION_GRAPH_TRACER. "
			"--kprobe FUNC --kprobe FUNC%%return records the same calls");

	for (size_t i = 0; i < spec->n_function_graphs; i++) {
		r = add_functions(instance_fd, spec->function_graphs[i], err);
		if (r < 0)
			return r;
	}
	r = function_graph_follow_pids(instance_fd, err);
	if (r < 0)
		return r;

	r = file_write(instance_fd, "current_tracer", "function_graph", err);
	return r < 0 ? error_prefix(err, r, "starting the function graph tracer") : 0;
}
