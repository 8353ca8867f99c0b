/* The work of an output's job: from the ring and the spool to a trace writer. */
#pragma once

#include "daemon/output/output.h"

struct copier {
	const struct output_plan *plan;
	struct spool_reader *reader;
	struct ring_pin *pin;
	struct output_result *result;
	const atomic_bool *aborted, *keeps_part;

	int fd;
	bool has_reserved; /* room in the spool */
	uint64_t at; /* the next entry of the ring */
	struct trace_writer *writer;
	struct catalog *catalog;
	struct buffer chunk;
	uint64_t unseen_from_ns; /* where the chunks past the plan's `unseen_offset` are cut */
};

/* Opens the file, and writes all that precedes the ring's chunks. */
_must_check_ int copier_begin(struct copier *copier, struct error *err);
_must_check_ int copier_write(struct copier *copier, const struct output_batch *batch,
			      struct error *err);
/*
 * Commits a file for the spool if `code` is 0. Otherwise it is removed, or with `keeps_part` left
 * for the next daemon to find. Returns the outcome.
 */
int copier_end(struct copier *copier, int code, struct error *err);
