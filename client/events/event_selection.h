/* The events of a file that SCOPE and -e choose, in time order and with their owners. */
#pragma once

#include "client/base/scope.h"
#include "client/events/event_namer.h"

/* -e */
extern const struct option_row event_options[];

struct event_visitor {
	int (*visit)(void *userdata, const struct stream_item *item, struct event_owner owner,
		     struct error *err);
	void *userdata;
};

/* Also visits the gaps in the events, and a damaged chunk as one. */
_must_check_ int event_selection_visit(const struct invocation *call, const struct trace_file *file,
				       const struct scope *scope, struct event_visitor visitor,
				       struct error *err);
