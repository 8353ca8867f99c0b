/* The host's files, which a daemon in a container finds below another root. Calls may wait. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "common/base/buffer.h"
#include "common/base/cleanup.h"

struct host_files {
	int root_fd; /* -1 for our own root */
	uid_t user; /* if not 0, only files of this user are read */
	struct buffer text; /* of the last file that was read */
};

/* False, with errno, if the root cannot be opened. Deinit it either way. */
bool host_files_init(struct host_files *files, const char *root, uid_t user);
void host_files_deinit(struct host_files *files);

/* Reads a regular file of at most RUNTIME_FILE_MAX_BYTES. Gives its text, or NULL. */
const char *host_files_read(struct host_files *files, const char *format, ...) _printf_(2, 3);
DIR *host_files_list(const struct host_files *files, const char *path);

bool host_files_find_home(struct host_files *files, char ret[static PATH_MAX]);
