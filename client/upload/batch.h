/*
 * One call of rclone. Files are laid out in a local folder as they are to stand in the store, the
 * folder is copied, and only then is the progress saved.
 */
#pragma once

#include <limits.h>

#include "client/upload/progress.h"

struct upload {
	const char *state_dir; /* the daemon's, as an absolute path; only read */
	const char *work_dir; /* absolute too */
	const char *destination; /* as rclone takes it */
};

struct batch {
	const struct upload *upload;
	const char *kind;
	struct progress progress;
	char outbox[PATH_MAX];
	size_t n_files;
	bool has_more; /* than fitted */
};

/* Adds what is due, and notes it in the batch's progress. */
typedef int batch_filler(struct batch *batch, struct error *err);

/* Gives 1 if there is more to send. */
_must_check_ int batch_send(const struct upload *upload, const char *kind, batch_filler *fill,
			    struct error *err);

/* `name` is the path below the destination. */
_must_check_ int batch_add_bytes(struct batch *batch, const char *name, const void *bytes,
				 size_t size, struct error *err);
_must_check_ int batch_add_file(struct batch *batch, const char *name, const char *path,
				struct error *err);

struct host_folder {
	char text[HOST_NAME_MAX + 1];
};

/* A host's name as a part of a path: all but letters, digits, ".", "-" and "_" become "_". */
struct host_folder host_folder(const char *host);
