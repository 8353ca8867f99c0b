/* Which of this kernel's events a spec asks for, and with which filters. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/control/session_options.h"
#include "protos/session.pb-c.h"

enum event_writer {
	WRITER_FTRACE,
	WRITER_BPF,
	WRITER_FTRACE_AFRESH, /* an adopted instance does not have it on yet */
};

struct kernel_event {
	const char *group, *name;
	bool selected;
	enum event_writer writer;
	bool demanded; /* named exactly, so that a failure refuses the session */
	bool is_lifetime; /* always on, and never filtered */
	bool unfiltered; /* selected at least once without a filter */
	char *filter; /* otherwise: the alternatives, joined by || */
	size_t last_pattern; /* the one that added the last of them */
	unsigned n_filters;
};

/* Every event that the kernel offers, sorted; without any session's probes. */
struct event_set {
	struct kernel_event *events;
	size_t n_events, capacity;
	struct buffer names;
	size_t n_words;
	bool is_lenient; /* a pattern may match nothing */
};

_must_check_ int event_set_init(struct event_set *set, int tracefs_fd, struct error *err);
/* From the text of available_events. */
_must_check_ int event_set_init_from(struct event_set *set, const char *text, struct error *err);
void event_set_deinit(struct event_set *set);

/* NULL if the kernel lacks it. */
struct kernel_event *event_set_find(const struct event_set *set, const char *group,
				    const char *name);

/* A pattern that matches nothing is refused, with the nearest names. */
_must_check_ int event_set_add_pattern(struct event_set *set, const char *pattern,
				       const char *filter, struct error *err);
/* Its presets, its patterns, the events of its trigger rules, and the task-lifetime events. */
_must_check_ int event_set_add_spec(struct event_set *set, const Tracedd__SessionSpec *spec,
				    struct error *err);

/* `pattern` is as for -e, and may be a comma list. */
bool kernel_event_matches(const struct kernel_event *event, const char *pattern);
