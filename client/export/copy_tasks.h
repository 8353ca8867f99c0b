/* Gives a copy the tasks that its parts need. */
#pragma once

#include "client/export/trace_parts.h"

/* `parts` are those of one machine, in time order. */
_must_check_ int copy_tasks(struct trace_writer *writer, const struct trace_part *parts,
			    size_t n_parts, struct error *err);
