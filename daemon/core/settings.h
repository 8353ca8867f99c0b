/* The configuration as one immutable value. daemon/config/ reads it from the files. */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/error.h"
#include "protos/session.pb-c.h"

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
	uint64_t save_on_stop_ns; /* SaveOnStop=10min of each ring; 0 is none */
	uint64_t binary_store_bytes; /* BinaryStoreSize=1G */
	uint64_t span_rate; /* SpanRate=100000 a second, for each user */
	uint64_t stall_log_bytes, stall_log_ns; /* StallLogSize=64M, StallLogTime=90d */
	uint64_t stall_log_min_ns; /* StallLogMin=500ms, the shortest stall that gets a row */
	uint64_t stall_cpu_percent; /* StallCpuPercent=2, for the explainer */
	uint64_t name_cpu_percent; /* NameCpuPercent=2, for the names in saved traces */
	bool usage_log; /* UsageLog=no */
	uint64_t usage_log_every_ns; /* UsageLogEvery=1min */
	bool use_io_uring; /* IoUring=yes */
	bool unit_metrics; /* UnitMetrics=no: run-queue histograms through BPF */
	char *on_save; /* OnSave=tracedd-upload@.service; NULL is none */
	char **deny_events; /* DenyEvents=, patterns that only root may record */
	size_t n_deny_events;

	Tracedd__SessionSpec **sessions; /* sorted by name, each checked */
	size_t n_sessions;
};
