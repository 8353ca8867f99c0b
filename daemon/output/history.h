/* The part of a snapshot that has left the ring, and comes from the same run's saved traces. */
#pragma once

#include <stdatomic.h>

#include "common/trace/chunk_trim.h"
#include "daemon/store/spool.h"

struct history_piece {
	char id[SPOOL_ID_BYTES];
	struct time_range range; /* empty for a later file, which may hold what came late */
	uint64_t size_bytes; /* of the whole file */
	bool is_rotated;
};

struct history {
	struct spool_reader *reader;
	struct history_piece *pieces; /* in time order, and never overlapping */
	size_t n_pieces, capacity;
	uint64_t end_ns;
	/* From here on the pieces are rotated files, so none has what came after it was written. */
	uint64_t late_from_ns;
	bool has_holes;
};

/* `header` names the session and its run. Files rotated after `rotated_ns` are left out. */
_must_check_ int history_find(struct history *history, struct spool_reader *reader,
			      const Tracedd__Header *header, struct time_range range,
			      uint64_t rotated_ns, struct error *err);
/* Marks as gaps the times that no saved trace covers. */
_must_check_ int history_write(struct history *history, struct trace_writer *writer,
			       const atomic_bool *aborted, struct error *err);
void history_deinit(struct history *history);

/* Writes a gap that concerns all CPUs. */
_must_check_ int history_write_gap(struct trace_writer *writer, const struct gap *gap,
				   struct error *err);
