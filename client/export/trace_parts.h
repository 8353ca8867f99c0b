/*
 * The input of a copy: stretches of trace files, each of one machine. Arranging them decides which
 * follow each other on one machine's timeline, and which stand side by side.
 */
#pragma once

#include "client/base/scope.h"

#define TRACE_PARTS_MAX 4096

struct trace_part {
	struct trace_file *file;
	struct scope scope; /* all of the file, unless narrowed */
	uint64_t session; /* equal for files of one run of a session */
	uint32_t machine; /* in the copy */
};

/* Zero-initialise to start. It owns the files. */
struct trace_parts {
	struct trace_part *items;
	size_t n_items, capacity;
};

void trace_parts_deinit(struct trace_parts *parts);

/* Adds the named machine of a file, or for NULL every one. */
_must_check_ int trace_parts_add_file(struct trace_parts *parts, const char *path,
				      const char *machine, struct error *err);

/* Adds the call's FILE, within its SCOPE, whose times are the first machine's and hold for all. */
_must_check_ int trace_parts_select(struct trace_parts *parts, const struct invocation *call,
				    struct error *err);

/* Numbers the machines from the earliest on, and sorts the parts by machine and time. */
_must_check_ int trace_parts_arrange(struct trace_parts *parts, struct error *err);

/* The part's range, but open at an end that it shares with its file: nothing is cut off there. */
struct time_range trace_part_reach(const struct trace_part *part);
