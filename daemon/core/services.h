/* Calls the hooks of every daemon_service that is running. */
#pragma once

#include "daemon/core/daemon.h"

/* They start in this order, and are freed in the opposite one. */
_must_check_ int services_start(struct daemon *daemon, const struct daemon_service *const *types,
				size_t n_types, struct error *err);
void services_reloaded(struct daemon *daemon);
void services_saved(struct daemon *daemon, const char *id, const char *path, const char *reason);
void services_finished(struct daemon *daemon, const char *id);
void services_metrics(struct daemon *daemon, struct buffer *out);
void services_free(struct daemon *daemon, enum teardown how);
