/*
 * Saved traces: STATE_DIR/SESSION/STEM.pftrace, known to users by the id SESSION/STEM. Names that
 * begin with a dot are not traces. A file appears whole or not at all. Any thread may call.
 */
#pragma once

#include <sys/types.h>

#include "common/base/cleanup.h"
#include "common/base/error.h"

#define SPOOL_ID_BYTES 128
#define SPOOL_SESSION_FILES_MAX 10000
/* In all, for a session that spares others. */
#define SPOOL_FILES_MAX 50000

struct spool_limits {
	uint64_t session_bytes, session_ns; /* a time of 0 is for ever */
	uint64_t total_bytes, free_bytes;
	bool spares_others; /* no other session's trace may go to make room */
};

struct spool_file {
	char id[SPOOL_ID_BYTES];
	uint64_t size_bytes, modified_realtime_ns;
	bool is_postdated; /* from before the clock was set back, so older than its name says */
};

/* Sorted by session, and oldest first within each. */
struct spool_listing {
	struct spool_file *files;
	size_t n_files, capacity;
};

struct spool;

struct spool *spool_new(const char *state_dir);
void spool_free(struct spool *spool);

/* Removes the unfinished files of a daemon that was killed. */
void spool_tidy(const struct spool *spool);

/* A fresh id that sorts by time. For the control thread. */
void spool_make_id(struct spool *spool, const char *session, const char *reason,
		   char id[static SPOOL_ID_BYTES]);
bool spool_id_is_valid(const char *id);
void spool_path(const struct spool *spool, const char *id, char *ret, size_t ret_bytes);

/* Of one session, or with NULL of all. */
_must_check_ int spool_list(const struct spool *spool, const char *session,
			    struct spool_listing *listing, struct error *err);
void spool_listing_deinit(struct spool_listing *listing);

/* Returns a descriptor for reading. */
_must_check_ int spool_open(const struct spool *spool, const char *id, struct error *err);

/* What a file is expected to take. */
struct spool_size {
	uint64_t fresh_bytes;
	/* From the session's saved traces. Its own quota spares those until the file is whole. */
	uint64_t copied_bytes;
};

/*
 * Removes old traces to make room, and returns a descriptor for a file that is not visible yet.
 * The room stays taken until one of the next two is called.
 */
_must_check_ int spool_begin(struct spool *spool, const char *id, mode_t mode,
			     struct spool_size size, const struct spool_limits *limits,
			     struct error *err);
/* Applies the quotas again, to its real size, and makes it durable and visible. */
_must_check_ int spool_commit(struct spool *spool, const char *id, int fd,
			      const struct spool_limits *limits, struct error *err);
void spool_abort(struct spool *spool, const char *id);

/* Removes a session's traces that are older than `keep_ns`. */
void spool_expire(const struct spool *spool, const char *session, uint64_t keep_ns);
