/* Whole-file reads and writes, for ordinary files and the kernel's pseudo-files alike. */
#pragma once

#include <fcntl.h>

#include "common/base/buffer.h"
#include "common/base/error.h"

/* Replaces the content of `out`. Fails with -EFBIG past `max_bytes`. */
_must_check_ int file_read(int dir_fd, const char *path, size_t max_bytes, struct buffer *out,
			   struct error *err);

/* Truncates an existing file and writes `text`, as a shell's > does. */
_must_check_ int file_write(int dir_fd, const char *path, const char *text, struct error *err);
/* As a shell's >> does. */
_must_check_ int file_append(int dir_fd, const char *path, const char *text, struct error *err);

/* Lists a directory, or gives NULL and errno. */
DIR *file_open_dir(int dir_fd, const char *path);

/* These return 0 or a negative errno. A signal without SA_RESTART ends them with -EINTR. */
_must_check_ int fd_write_all(int fd, const void *bytes, size_t size);
/* -ENODATA where the file ends too soon. */
_must_check_ int fd_read_at(int fd, void *bytes, size_t size, uint64_t offset);

/*
 * A handle is an O_PATH descriptor. It keeps a file in reach, and closing it never waits for the
 * file system. These give -1 for -1.
 */
int handle_of(int fd);
/* For reading. The file must be known to be regular. */
int handle_open(int handle);

struct handle_path {
	char text[32];
};

struct handle_path handle_path(int handle);
