/*
 * Descriptors that systemd passed to us, from a socket unit or from the store in which it keeps
 * them across restarts. Without systemd, a folder on a tmpfs can keep memory, which is enough to
 * save what a killed daemon had recorded. No other kind of descriptor is kept then.
 */
#pragma once

#include "common/base/error.h"

struct fd_store;

/* `folder` may be NULL. Its files count as passed. */
_must_check_ int fd_store_new(const char *folder, struct fd_store **ret, struct error *err);
void fd_store_free(struct fd_store *store);

/* The passed descriptor with this name, now the caller's; or -1. */
int fd_store_take(struct fd_store *store, const char *name);
/* The name of some descriptor that is not taken yet and starts with `prefix`, or NULL. */
const char *fd_store_find(const struct fd_store *store, const char *prefix);

/* That descriptor itself, which stays the store's; or -1. */
int fd_store_peek(const struct fd_store *store, const char *prefix);

/* Whether systemd runs us, so that there is somewhere to keep descriptors. */
bool fd_store_exists(void);

/* Has systemd keep a duplicate, until it is forgotten or the service stops for good. */
void fd_store_keep(const char *name, int fd);
void fd_store_forget(const char *name);

/* The same for a memfd, which a folder can keep too. `fd` then stands for the file in it. */
bool fd_store_keeps_memory(const struct fd_store *store);
_must_check_ int fd_store_keep_memory(const struct fd_store *store, const char *name, int fd,
				      struct error *err);
void fd_store_forget_memory(const struct fd_store *store, const char *name);
