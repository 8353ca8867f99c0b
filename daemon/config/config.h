/* Reads tracedd.conf, and sessions.d/NAME.conf beside it. */
#pragma once

#include "common/base/cleanup.h"
#include "daemon/core/settings.h"

#define CONFIG_PATH "/etc/tracedd/tracedd.conf"

/* NULL gives the defaults and no sessions. An error names the file, the line and the cause. */
_must_check_ int config_load(const char *path, struct config **ret, struct error *err);
void config_free(struct config *config);
DEFINE_CLEANUP(struct config *, config_free);

/* The two kinds of file, from their bytes. `path` is for messages. */
_must_check_ int config_parse_daemon(struct config *config, const char *path, const void *bytes,
				     size_t size, struct error *err);
/* Gives NULL for a file without a [Session], such as a link to /dev/null that masks one. */
_must_check_ int config_parse_session(const char *name, const char *path, const void *bytes,
				      size_t size, Tracedd__SessionSpec **ret, struct error *err);
