/*
 * What has reached a store, as a number for each of a set of names. It is saved only after the
 * store has taken a batch, so a failure, or the loss of its file, can only repeat uploads.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/id_map.h"

struct progress {
	char *path;
	uint64_t seed;
	struct id_map marks;
	bool has_changed, failed;
};

/* What was saved for another destination does not count. */
_must_check_ int progress_load(struct progress *progress, const char *path, const char *destination,
			       struct error *err);
void progress_deinit(struct progress *progress);

/* 0 for a name that has no number. */
uint64_t progress_get(struct progress *progress, const char *name);
void progress_set(struct progress *progress, const char *name, uint64_t number);

/* Drops the names that neither of those two was called for. */
void progress_forget_unused(struct progress *progress);

_must_check_ int progress_save(const struct progress *progress, struct error *err);
