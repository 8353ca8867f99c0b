/*
 * A thread is one life of a tid, through all its names and cgroups. Its address and its index are
 * its id: every answer of a model uses the same. Threads are made when a fact first mentions them,
 * by any worker, so their indexes depend on who came first. Sort by thread_compare().
 */
#pragma once

#include <pthread.h>

#include "client/base/scope.h"
#include "client/model/fact.h"
#include "common/base/id_map.h"
#include "common/control/cgroup_scope.h"

struct thread {
	int32_t tid;
	uint32_t index; /* dense, for arrays */
	uint64_t since_ns, until_ns; /* while the tid means this thread */
	const struct task *task; /* NULL if the file's task table does not know it */
	bool traced; /* false for a bystander in a narrowed trace, whose times are incomplete */
	bool needs_name; /* the task table may have none, or a stale one */
	char seen_name[TASK_COMM_BYTES + 1]; /* by the scheduler, as of the last scan's range */
	struct thread *same_tid;
};

struct threads {
	const struct trace_file *file;
	pthread_mutex_t lock;
	struct id_map by_tid;
	uint32_t n_threads;
};

void threads_init(struct threads *threads, const struct trace_file *file);
void threads_deinit(struct threads *threads);
/* NULL when memory is out. */
struct thread *threads_find(struct threads *threads, int32_t tid, uint64_t ts_ns);

/* One worker's way around the lock. Zero-initialise to start. */
struct thread_cache {
	struct thread *recent[4096];
};

static inline struct thread *thread_cache_find(struct thread_cache *cache, struct threads *threads,
					       int32_t tid, uint64_t ts_ns)
{
	struct thread **slot = &cache->recent[(uint32_t)tid % ARRAY_SIZE(cache->recent)];
	if (unlikely(!*slot || (*slot)->tid != tid || ts_ns < (*slot)->since_ns ||
		     ts_ns >= (*slot)->until_ns))
		*slot = threads_find(threads, tid, ts_ns);
	return *slot;
}

int thread_compare(const struct thread *a, const struct thread *b);

/* 0 if unknown. */
int32_t thread_pid(const struct thread *thread);
/* NULL if unknown. */
const char *thread_name(const struct thread *thread, uint64_t ts_ns);
const char *thread_unit(const struct thread *thread, uint64_t ts_ns,
			char ret[static UNIT_NAME_BYTES]);
/* Its container or pod where that has a name, and otherwise its unit. */
const char *thread_owner(const struct thread *thread, uint64_t ts_ns, char ret[static LABEL_BYTES]);
/* Its process's id inside a container, or 0. */
int32_t thread_container_pid(const struct thread *thread);

struct thread_text {
	char text[LABEL_BYTES + 192];
};

/* "nginx (tid 812, nginx.service)" or "nginx (tid 812, pid 1 in container web)", not escaped. */
struct thread_text thread_describe(const struct thread *thread, uint64_t ts_ns);
