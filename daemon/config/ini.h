/*
 * Reads systemd's syntax: [Section], Key=value, comments, and lines continued by a backslash.
 * What editors add changes nothing: a byte order mark, UTF-16, CR or CRLF, no-break spaces, spaces
 * around '=', a comment after a value, quotes around a whole value.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"

struct ini {
	struct buffer text, line;
	size_t offset;
	unsigned n_lines_read;
};

/* Its strings last until the next call. */
struct ini_entry {
	unsigned line; /* where it starts; set on failure too */
	const char *section; /* for a section's heading, else NULL */
	const char *key, *value;
};

_must_check_ int ini_init(struct ini *ini, const void *bytes, size_t size, struct error *err);
void ini_deinit(struct ini *ini);

/* 1 for an entry, 0 at the end. */
_must_check_ int ini_next(struct ini *ini, struct ini_entry *entry, struct error *err);
