/*
 * A cursor over a trace.dat, which reads from the file as it goes, or from one of its sections
 * unpacked in memory. The first failure is described, with its offset; after it reads give zeros.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"

#define DAT_BLOCK_MAX_BYTES (256 * MIB)

enum dat_compression {
	DAT_PLAIN,
	DAT_ZSTD,
	DAT_ZLIB
};

struct dat_input {
	int fd;
	uint64_t at, end;
	const uint8_t *unpacked; /* if set, `at` and `end` count from here */
	uint64_t packed_at; /* and this is where it lies in the file */
	const char *part; /* what is being read, for messages */
	struct error *err;
	int code; /* 0, or the negative errno of the first failure */
};

/* Where the cursor is in the file, or where the compressed section that it is in begins. */
static inline uint64_t dat_input_file_offset(const struct dat_input *in)
{
	return in->unpacked ? in->packed_at : in->at;
}

/* Reports damage at `at`, unless something failed before. Returns the input's `code`. */
int dat_input_fail(struct dat_input *in, uint64_t at, const char *format, ...) _printf_(3, 4);
int dat_input_no_memory(struct dat_input *in);

/* Whether that many bytes are left. If not, the input fails. */
bool dat_input_has(struct dat_input *in, uint64_t size);
void dat_input_seek(struct dat_input *in, uint64_t offset, const char *part);

void dat_input_read(struct dat_input *in, void *to, size_t size);
uint64_t dat_input_uint(struct dat_input *in, size_t size);
/* A string that ends in NUL. */
void dat_input_string(struct dat_input *in, char *to, size_t to_bytes);
/* Fails unless `text` and a NUL come next. */
void dat_input_expect(struct dat_input *in, const char *text);

/* Each replaces the content of `out`. A packed block starts with its two sizes. */
void dat_input_block(struct dat_input *in, uint64_t size, struct buffer *out);
void dat_input_packed_block(struct dat_input *in, enum dat_compression compression,
			    struct buffer *out);
