/*
 * Input that is not a tracedd file on a disk. Each function gives the descriptor of an unnamed
 * temporary file, or a negative errno.
 */
#pragma once

#include "common/base/error.h"

/* An empty one, in TMPDIR or /var/tmp. */
_must_check_ int temporary_file_open(struct error *err);

/* Appends to such a file, and opens it first if *fd is negative. Gives 0. */
_must_check_ int temporary_file_append(int *fd, const void *bytes, size_t size, struct error *err);

/* Converts a trace of Perfetto's own recorder. For any other file it says what to do instead. */
_must_check_ int input_convert_perfetto(int fd, uint64_t file_bytes, struct error *err);

/* Copies what a pipe gives, up to its end. */
_must_check_ int input_copy_stream(int fd, struct error *err);
