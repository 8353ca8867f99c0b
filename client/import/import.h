/*
 * Turns a trace.dat into a trace. It reads the events twice, holding only a chunk of them at a
 * time. The survey finds damage, the threads, the span of time and the event types in use, all of
 * which belong at the front of the trace; the second reading writes.
 */
#pragma once

#include "common/trace/trace_writer.h"

struct import;

/* Surveys the file. `instance` is the only one to take ("" for the top level), or NULL for all. */
_must_check_ int import_new(int dat_fd, const char *instance, struct import **ret,
			    struct error *err);
void import_free(struct import *import);
DEFINE_CLEANUP(struct import *, import_free);

/* What could not be carried over as it was, as sentences; NULL past the last. */
const char *import_note(const struct import *import, size_t index);

_must_check_ int import_write(struct import *import, int fd, Tracedd__Compression compression,
			      struct trace_totals *ret, struct error *err);
