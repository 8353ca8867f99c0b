/*
 * The ftrace events and the gaps of a file, in time order across CPUs. It holds only the chunks
 * that overlap the present moment, so its memory does not grow with the file. One thread a stream.
 */
#pragma once

#include "common/trace/event_queue.h"
#include "common/trace/trace_file.h"

struct event_stream;

/* Gives the events within `range`, and the gaps that touch it. The file must outlive the stream. */
struct event_stream *event_stream_new(const struct trace_file *file, struct time_range range);
void event_stream_free(struct event_stream *stream);
DEFINE_CLEANUP(struct event_stream *, event_stream_free);

/* 1 with an item, 0 at the end, or a negative errno. A damaged chunk is marked, and comes as a gap.
 */
_must_check_ int event_stream_next(struct event_stream *stream, struct stream_item *ret,
				   struct error *err);
