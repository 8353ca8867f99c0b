/* tracedd.conf and sessions.d/NAME.conf beside it, read as one immutable value. */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/error.h"
#include "protos/session.pb-c.h"

#define CONFIG_PATH "/etc/tracedd/tracedd.conf"

struct config {
	uint64_t memory_budget_bytes; /* MemoryBudget=1G */
	uint64_t user_memory_budget_bytes; /* UserMemoryBudget=256M, for each user but root */
	uint64_t max_sessions; /* MaxSessions=32 */
	uint64_t max_user_sessions; /* MaxUserSessions=8 */
	uint64_t max_connections; /* MaxConnections=256 */
	uint64_t max_user_connections; /* MaxUserConnections=32 */
	uint64_t max_rate; /* MaxRate=, a ceiling for every session; 0 is none */
	uint64_t spool_bytes; /* SpoolSize=4G, over all sessions */
	uint64_t spool_free_bytes; /* SpoolKeepFree=512M */
	uint64_t binary_store_bytes; /* BinaryStoreSize=1G */
	uint64_t span_rate; /* SpanRate=100000 a second, for each user */
	bool use_io_uring; /* IoUring=yes */
	bool unit_metrics; /* UnitMetrics=no: run-queue histograms through BPF */
	char *on_save; /* OnSave=tracedd-upload@.service; NULL is none */
	char **deny_events; /* DenyEvents=, patterns that only root may record */
	size_t n_deny_events;

	Tracedd__SessionSpec **sessions; /* sorted by name, each checked */
	size_t n_sessions;
};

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
