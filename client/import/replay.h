/* Runs one stream of a trace.dat through the transcoder, as the daemon does with a live CPU. */
#pragma once

#include "client/import/dat_file.h"
#include "common/ftrace/transcoder.h"

/* What a replay found. */
struct replay_counts {
	uint64_t n_lost_stored; /* the sum of the counts of missed events that pages store */
	uint64_t n_damaged_pages, first_damage_offset;
	uint64_t last_ns;
};

struct replay {
	const struct dat_file *file;
	const struct plan_set *plans;
	struct chunk_codec *codec;
	Tracedd__Compression compression;
	uint64_t start_ns;

	/* Is lent each chunk. A failure ends the replay. */
	int (*handle)(void *userdata, const struct chunk *chunk, struct error *err);
	void *userdata;
};

/*
 * With `earlier`, the counts from a previous replay of the stream, the loss that only the kernel's
 * statistics know of is reported too.
 */
_must_check_ int replay_stream(const struct replay *replay, const struct dat_stream *stream,
			       const struct replay_counts *earlier, struct replay_counts *ret,
			       struct error *err);
