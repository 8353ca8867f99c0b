/*
 * What other commands ask of a trace's samples and waits. A command that calls these takes
 * `symbol_options`. Everything is within request->scope, and is the same for any number of threads.
 */
#pragma once

#include "client/model/request.h"
#include "client/symbols/symbolizer.h"

/*
 * Appends sorted lines of "outer;...;leaf WEIGHT", or nothing if there are none. The weight is a
 * number of samples for CHUNK_SAMPLES, and microseconds for CHUNK_OFF_CPU. With request->by, the
 * thread's, process's or unit's name comes first. Names hold no `;` and no control character.
 */
_must_check_ int profile_folded(const struct report_request *request, struct symbolizer *symbolizer,
				enum chunk_kind kind, struct buffer *out, struct error *err);

/*
 * Appends the stack of the wait that `tid` was in at `ts_ns`, and its waker's, each as
 * "leaf\ncaller\n..."; or nothing if that wait was not recorded.
 */
_must_check_ int profile_wait_stacks(const struct report_request *request,
				     struct symbolizer *symbolizer, int32_t tid, uint64_t ts_ns,
				     struct buffer *blocked, struct buffer *waker,
				     struct error *err);
