/* The settings of one tracefs instance, given a descriptor of its folder. */
#pragma once

#include "common/base/error.h"
#include "daemon/tasks/proc.h"

/* For each CPU. */
uint64_t instance_default_buffer_bytes(unsigned n_cpus);

/* Stops it, sets its clock, options and watermark, and sizes its buffers. */
_must_check_ int instance_prepare(int fd, uint64_t buffer_bytes, bool follow_forks,
				  struct error *err);

struct buffer_shape {
	uint64_t size_bytes; /* as the kernel rounded it */
	uint64_t watermark_bytes;
};

_must_check_ int instance_read_shape(int fd, struct buffer_shape *ret, struct error *err);

_must_check_ int instance_set_tracing(int fd, bool on, struct error *err);
bool instance_is_tracing(int fd);

/* `filter` may be NULL. A refused filter comes back with the kernel's reason. */
_must_check_ int instance_enable_event(int fd, const char *group, const char *name,
				       const char *filter, struct error *err);

/*
 * Sets the pid filter to these threads, while tracing is off. If it is to hold nobody, `idle_tid`
 * stands in where the kernel needs one.
 */
_must_check_ int instance_narrow(int fd, const int32_t *tids, size_t n_tids, int32_t idle_tid,
				 struct error *err);
/* Each call waits for an RCU grace period. */
_must_check_ int instance_add_tids(int fd, const int32_t *tids, size_t n_tids, struct error *err);
_must_check_ int instance_read_tids(int fd, struct tid_list *list, struct error *err);

/* Running totals of one CPU's buffer. */
struct cpu_stats {
	uint64_t n_overrun; /* overwritten before they were read */
	uint64_t n_dropped; /* never written */
	uint64_t n_read, n_unread;
	uint64_t now_s; /* by the instance's clock; 0 if it does not say */
};

_must_check_ int instance_read_stats(int fd, unsigned cpu, struct cpu_stats *ret);
