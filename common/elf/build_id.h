/*
 * The GNU build id of an ELF file or, for a Go program that has none, the hash of its content from
 * its Go build id. The daemon reads it from any user's binaries while it is privileged, so this
 * uses no ELF library: only a few bounded reads of the headers and notes.
 */
#pragma once

#include "common/base/reader.h"

#define BUILD_ID_MAX_BYTES 63
#define BUILD_ID_GO_BYTES 15

/* Bytes past `size` are zero, so that ids compare and hash as plain memory. */
struct build_id {
	uint8_t size; /* 0 if there is none */
	uint8_t bytes[BUILD_ID_MAX_BYTES];
};

struct build_id_text {
	char text[2 * BUILD_ID_MAX_BYTES + 1];
};

/* Bytes that are too many for an id give none. */
struct build_id build_id_from(const void *bytes, size_t size);

/* None for a file that has no id, is damaged or is not ELF. */
struct build_id build_id_read(int fd);

static inline bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

struct build_id_text build_id_format(const struct build_id *id);
