/*
 * Reads the rows of a stall log, plain or compressed with zstd. Lines are parsed on several
 * threads, and visited in their order. Those that are no rows are counted and skipped.
 */
#pragma once

#include <zstd.h>

#include "client/stalls/row_filter.h"

/* A longer line is skipped. */
#define LOG_LINE_MAX_BYTES MIB

enum log_kind {
	LOG_NONE, /* something else, such as a trace */
	LOG_EMPTY,
	LOG_PLAIN,
	LOG_COMPRESSED,
};

/* By its first bytes. */
enum log_kind log_kind_of(int fd);

struct log_reader {
	int fd;
	char *name; /* for messages */
	uint64_t offset;
	ZSTD_DStream *zstd; /* NULL for a plain file */
	struct buffer packed; /* read, and not yet decompressed from `packed_at` on */
	size_t packed_at;
	bool is_in_frame;
	struct buffer rest; /* the start of a line */
	bool skips_line;
	uint64_t n_rows, n_bad, n_newer;
};

/* Takes the descriptor, even if it fails. Initialise with { .fd = -1 }. */
_must_check_ int log_reader_init(struct log_reader *reader, int fd, const char *name,
				 struct error *err);
void log_reader_deinit(struct log_reader *reader);

/*
 * Visits the rows that pass the filter, up to the file's present end, one at a time on any thread.
 * A later call goes on from there. Warns of what it skipped, unless that is a torn last line.
 */
_must_check_ int log_reader_visit(struct log_reader *reader, const struct row_filter *filter,
				  stall_row_visitor *visit, void *userdata, struct error *err);
