/*
 * What record, snapshot, stop and fetch share: the file that a trace arrives in, and its summary.
 */
#pragma once

#include "client/export/trace_copy.h"
#include "protos/control.pb-c.h"

/* -o, and the switch that marks the far end of --host. */
extern const struct option_row output_options[];

/* Opens what -o names, and refuses a terminal. */
_must_check_ int saved_trace_open(struct output_file *file, const struct invocation *call,
				  struct error *err);

/* Whether we run at the far end of --host: stdin's end means Ctrl-C, and the near end sums up. */
bool invocation_is_relayed(const struct invocation *call);

/* Warns of lost events and gaps, if there are any. */
void saved_trace_warn_of_loss(const Tracedd__Totals *totals);

/*
 * Says what was saved and how to open it: on stdout, or on stderr where that is taken by the trace
 * or by a COMMAND. `file` is NULL for a trace that went to the spool.
 */
_must_check_ int saved_trace_sum_up(const struct invocation *call, const struct output_file *file,
				    const Tracedd__Finished *finished, struct error *err);

/* Commits a trace that we copied ourselves, and sums it up by reading it back. */
_must_check_ int saved_trace_sum_up_copy(const struct invocation *call, struct output_file *file,
					 uint64_t size_bytes, struct error *err);

/* Adds to a failure that the part of the trace which was written is kept, if it is. */
void saved_trace_mention_part(const struct output_file *file, struct error *err);

/* Copies parts of traces into the file that -o names, followed by a summary. */
_must_check_ int trace_copy_to_output(struct trace_parts *parts, const struct copy_options *options,
				      const struct invocation *call, struct error *err);
