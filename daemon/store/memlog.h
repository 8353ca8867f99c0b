/*
 * An append-only log of checksummed entries in a memfd, which systemd can keep across a restart.
 * Offsets only grow: old entries are dropped by moving the tail and punching a hole behind it, so
 * nothing wraps and nothing is overwritten under a reader.
 *
 * One thread writes. Any thread may peek at and read entries that have not been released.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"

#define MEMLOG_VERSION 1
#define MEMLOG_FIRST_OFFSET 4096

/* What can be learnt of an entry without reading it. */
struct memlog_label {
	uint64_t start_ns, end_ns, n_events;
};

struct memlog_entry {
	struct memlog_label label;
	uint64_t data_offset, next_offset;
};

struct memlog {
	int fd;
	uint64_t tail, end;
	uint64_t tail_ns; /* kept with the tail, for the owner */
	uint32_t n_attempts; /* adoptions that began and never finished */
};

_must_check_ int memlog_init(struct memlog *log, const char *name, struct error *err);
/* Checks every entry, and drops a last one that a kill cut short. `fd` is duplicated. */
_must_check_ int memlog_adopt(struct memlog *log, int fd, struct error *err);
void memlog_deinit(struct memlog *log);

_must_check_ int memlog_append(struct memlog *log, struct memlog_label label, const void *bytes,
			       size_t size, struct error *err);
/* Writes down tail, tail_ns and n_attempts. */
void memlog_commit(const struct memlog *log);
/* Forgets the entries from `end` on. */
void memlog_truncate(struct memlog *log, uint64_t end);
/* Gives the whole pages between two offsets back to the kernel. */
void memlog_release(const struct memlog *log, uint64_t from, uint64_t to);

_must_check_ int memlog_peek(const struct memlog *log, uint64_t offset, struct memlog_entry *ret,
			     struct error *err);
/* Replaces the content of `out`. */
_must_check_ int memlog_read(const struct memlog *log, const struct memlog_entry *entry,
			     struct buffer *out, struct error *err);
