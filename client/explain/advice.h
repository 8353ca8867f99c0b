/* What to change, in the words of whatever manages the thread: systemd, Kubernetes or a runtime. */
#pragma once

#include "client/explain/findings.h"

/* Fills in the verdict's advice. `victim` had the stall that ends at `ts_ns`. */
void advice_put(const struct finding *verdict, const struct thread *victim, uint64_t ts_ns,
		struct buffer *out);

/* Its container or its service, unless that is `other`'s too; else its name. `other` may be NULL.
 */
void advice_put_owner(const struct thread *thread, const struct thread *other, uint64_t ts_ns,
		      struct buffer *out);

/* A finding's object for people: "container web", if it is that cgroup of the thread's. */
void advice_put_object(const char *object, const struct thread *thread, uint64_t ts_ns,
		       struct buffer *out);

struct quota_text {
	char text[64];
};

/* The quota of a cgroup that holds the thread, as it was set: "CPUQuota=20%" or "--cpus 0.2". */
struct quota_text advice_quota(const char *cgroup, const struct thread *thread, uint64_t ts_ns,
			       uint64_t quota_ns, uint64_t period_ns);
