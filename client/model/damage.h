/* Lets reports work on what is left of a damaged file. */
#pragma once

#include "common/trace/trace_file.h"

/*
 * Decodes every FTRACE chunk, and turns each one that is damaged into a gap in `file`'s index. Call
 * it before making a model. Returns how many there were.
 */
_must_check_ int damage_to_gaps(struct trace_file *file, unsigned n_threads, struct error *err);
