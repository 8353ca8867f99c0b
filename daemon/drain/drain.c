#include "daemon/drain/drain.h"

#include "daemon/drain/worker.h"

/* A CPU that does nothing but write events keeps a drain thread about a tenth busy. */
#define CPUS_PER_THREAD 4
#define THREADS_MAX 32

struct drain {
	const struct poller_ops *poller;
	struct worker *workers[THREADS_MAX];
	unsigned n_workers;
	uint8_t owner[CPUS_MAX];
};

/* Neighbouring CPUs share a thread, as they tend to share a cache. */
static void share_cpus(struct drain *drain, const struct cpu_set *cpus)
{
	for (unsigned cpu = 0; cpu < CPUS_MAX; cpu++)
		drain->owner[cpu] = (uint8_t)(cpu / CPUS_PER_THREAD % drain->n_workers);

	unsigned rank = 0, n_cpus = cpu_set_count(cpus);
	cpu_set_foreach(cpu, cpus)
		drain->owner[cpu] = (uint8_t)(rank++ * drain->n_workers / MAX(n_cpus, 1));
}

static void stop_workers(struct drain *drain)
{
	while (drain->n_workers > 0)
		worker_free(drain->workers[--drain->n_workers]);
}

static int start_workers(struct drain *drain, const struct poller_ops *poller, unsigned n)
{
	drain->poller = poller;
	do {
		int r = worker_new(poller, &drain->workers[drain->n_workers]);
		if (r < 0) {
			stop_workers(drain);
			return r;
		}
	} while (++drain->n_workers < n);
	return 0;
}

int drain_new(const struct drain_setup *setup, struct drain **ret, struct error *err)
{
	_cleanup_free_ struct drain *drain = calloc(1, sizeof(*drain));
	if (!drain)
		return error_no_memory(err);

	unsigned n = (cpu_set_count(&setup->cpus) + CPUS_PER_THREAD - 1) / CPUS_PER_THREAD;
	n = MIN(n, THREADS_MAX);
	int r = setup->use_io_uring ? start_workers(drain, &uring_poller, n) : -ENOSYS;
	if (r < 0)
		r = start_workers(drain, &epoll_poller, n);
	if (r < 0)
		return error_set(err, r, "starting the drain threads");

	share_cpus(drain, &setup->cpus);
	*ret = take_ptr(drain);
	return 0;
}

void drain_free(struct drain *drain)
{
	if (drain)
		stop_workers(drain);
	free(drain);
}

const char *drain_method(const struct drain *drain)
{
	return drain->poller->name;
}

unsigned drain_n_threads(const struct drain *drain)
{
	return drain->n_workers;
}

int32_t drain_thread_id(const struct drain *drain, unsigned index)
{
	return worker_thread_id(drain->workers[index]);
}

/* The threads work side by side; `sources` has a list for each of them. */
static void order_all(struct drain *drain, unsigned steps, const void *group,
		      struct drain_source **sources)
{
	for (unsigned i = 0; i < drain->n_workers; i++) {
		struct order order = { steps, sources ? sources[i] : NULL, group };
		worker_post(drain->workers[i], order);
	}
	for (unsigned i = 0; i < drain->n_workers; i++)
		worker_await(drain->workers[i]);
}

void drain_add(struct drain *drain, struct drain_source *sources)
{
	struct drain_source *lists[THREADS_MAX] = { 0 };
	while (sources) {
		struct drain_source *source = sources;
		assert(source->cpu < CPUS_MAX && source->page_bytes <= DRAIN_BUFFER_BYTES);
		sources = source->next;
		source->next = lists[drain->owner[source->cpu]];
		lists[drain->owner[source->cpu]] = source;
	}
	order_all(drain, ORDER_ADD, NULL, lists);
}

void drain_flush(struct drain *drain, const void *group)
{
	order_all(drain, ORDER_FLUSH, group, NULL);
}

void drain_finish(struct drain *drain, const void *group)
{
	order_all(drain, ORDER_FLUSH | ORDER_REMOVE, group, NULL);
}

void drain_remove(struct drain *drain, const void *group)
{
	order_all(drain, ORDER_REMOVE, group, NULL);
}
