/*
 * The facts of all CPUs within a range, in time order; equal times go by CPU. It holds one decoded
 * chunk for each CPU, and belongs to one thread.
 */
#pragma once

#include "client/model/model.h"

struct fact_stream;

/* NULL when memory is out. */
struct fact_stream *fact_stream_new(const struct model *model, uint32_t kinds);
void fact_stream_free(struct fact_stream *stream);
DEFINE_CLEANUP(struct fact_stream *, fact_stream_free);

/* Starts on a range. A stream may be started again. */
_must_check_ int fact_stream_start(struct fact_stream *stream, struct time_range range,
				   struct error *err);

/* 1 with a fact that is valid until the next call, 0 at the end, or a negative errno. */
_must_check_ int fact_stream_next(struct fact_stream *stream, const struct fact **ret,
				  struct error *err);

/* Work on the slices of a range, in parallel. The callbacks are as those of the pool. */
struct slice_work {
	uint32_t kinds;
	void *userdata;
	size_t worker_bytes;

	/* Reads the stream to its end. */
	int (*run)(void *userdata, void *worker, struct fact_stream *stream, struct error *err);
	int (*commit)(void *userdata, void *worker, bool is_last, struct error *err);
	int (*finish)(void *userdata, void *worker, struct error *err);
	void (*deinit)(void *worker);
};

_must_check_ int model_run_slices(const struct model *model, struct time_range range,
				  const struct slice_work *work, struct error *err);
