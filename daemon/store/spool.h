/*
 * Saved traces: STATE_DIR/SESSION/STEM.pftrace, known to users by the id SESSION/STEM. Names that
 * begin with a dot are not traces. A file appears whole, unless its name says that it was cut
 * short.
 *
 * Any thread may call. All that takes a `struct error`, and all that removes, can wait for the disk
 * without end, and is not for the control thread.
 */
#pragma once

#include <sys/types.h>

#include "common/base/buffer.h"
#include "common/base/cleanup.h"
#include "common/base/error.h"

#define SPOOL_ID_BYTES 128
#define SPOOL_SESSION_FILES_MAX 10000
/* In all, for a session that spares others. */
#define SPOOL_FILES_MAX 50000
/* The end of the id of a trace whose writer never finished it. */
#define SPOOL_CUT_SHORT "-cut-short"
/* A read that has taken this long shows that the spool hangs. */
#define SPOOL_READ_MAX_NS (5 * NS_PER_S)

struct spool_limits {
	uint64_t session_bytes, session_ns; /* a time of 0 is for ever */
	uint64_t total_bytes, free_bytes;
	bool spares_others; /* no other session's trace may go to make room */
};

struct spool_file {
	char id[SPOOL_ID_BYTES];
	uint64_t size_bytes, modified_realtime_ns;
	bool is_postdated; /* from before the clock was set back, so older than its name says */
	bool is_members; /* not root's; known only to the quota, when it needs to */
};

/* Sorted by session, and oldest first within each. */
struct spool_listing {
	struct spool_file *files;
	size_t n_files, capacity;
};

struct spool;

struct spool *spool_new(const char *state_dir);
void spool_free(struct spool *spool);

/*
 * Sees to what an earlier daemon left unfinished. A file that reads becomes a trace, whose id and
 * reason are appended to `kept` with a NUL behind each. The rest are removed, as are those of the
 * sessions in `resumed`, which will write them again: their ids, one after the other.
 */
void spool_tidy(struct spool *spool, const struct buffer *resumed, struct buffer *kept);

/* One thread's reading, so that others can tell when it hangs. Start it with `spool` set. */
struct spool_reader {
	struct spool *spool;
	uint64_t since_ns;
	struct spool_reader *next;
};

/* Before each step that reads, and after the last. */
void spool_reader_step(struct spool_reader *reader);
void spool_reader_rest(struct spool_reader *reader);
/* Whether that reader, or with NULL any, is past SPOOL_READ_MAX_NS in a step. It never waits. */
bool spool_hangs(struct spool *spool, const struct spool_reader *reader);
/* Describes that for a user. */
_must_check_ int spool_hang_error(const struct spool *spool, struct error *err);

/* A fresh id that sorts by time. For the control thread. */
void spool_make_id(struct spool *spool, const char *session, const char *reason,
		   char id[static SPOOL_ID_BYTES]);
bool spool_id_is_valid(const char *id);
void spool_path(const struct spool *spool, const char *id, char *ret, size_t ret_bytes);

/* Of one session, or with NULL of all. */
_must_check_ int spool_list(const struct spool *spool, const char *session,
			    struct spool_listing *listing, struct error *err);
/* Who saved that trace. False if it cannot be read. */
bool spool_find_owner(const struct spool *spool, const char *id, uid_t *ret);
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

/*
 * The same three steps, for a new version of a saved trace. It keeps the trace's mode and age, and
 * no other is removed for it. Until spool_replace() has succeeded the old version stands, through a
 * crash too, and readers that have it open keep it. If the trace has gone meanwhile, it stays gone.
 * The first two leave nothing behind when they fail.
 */
_must_check_ int spool_begin_replacement(struct spool *spool, const char *id, struct error *err);
_must_check_ int spool_replace(struct spool *spool, const char *id, int fd, struct error *err);
void spool_abort_replacement(struct spool *spool, const char *id);

/* Removes a session's traces that are older than `keep_ns`. */
void spool_expire(const struct spool *spool, const char *session, uint64_t keep_ns);
