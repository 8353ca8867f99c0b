#include "daemon/drain/worker.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "common/base/clock.h"

#define SMALLEST_PAGE_BYTES 4096
#define PAGES_MAX (DRAIN_BUFFER_BYTES / SMALLEST_PAGE_BYTES)
#define UNTIL_EMPTY SIZE_MAX
/* Older kernels poll readable at the first event, whatever the watermark: let data gather. */
#define REST_MS 10

struct worker {
	pthread_t thread;
	bool running;
	int32_t thread_id;
	int open_result;

	struct order order; /* the release of `has_order` publishes it, `done` hands it back */
	atomic_bool has_order;
	sem_t done;
	struct drain_source doorbell;

	const struct poller_ops *poller_ops;
	struct poller *poller;
	struct chunk_codec *codec;
	struct drain_source *sources;
	uint8_t *buffer;
};

/* Shares the buffer among the next sources that want reading, starting at *cursor. */
static size_t plan_reads(struct worker *worker, struct drain_source **cursor,
			 struct pipe_read *reads, struct iovec *pages)
{
	size_t n = 0, largest_page = 0;
	for (; *cursor && n < POLLER_READS_MAX; *cursor = (*cursor)->next) {
		if ((*cursor)->wanted_pages == 0)
			continue;
		largest_page = MAX(largest_page, (*cursor)->page_bytes);
		if (n > 0 && (n + 1) * largest_page > DRAIN_BUFFER_BYTES)
			break;
		reads[n++] = (struct pipe_read){ .source = *cursor };
	}

	uint8_t *at = worker->buffer;
	for (size_t i = 0; i < n; i++) {
		size_t page_bytes = reads[i].source->page_bytes;
		size_t share = MIN(DRAIN_BUFFER_BYTES / n / page_bytes, PAGES_MAX / n);
		reads[i].is_expected = reads[i].source->wanted_pages != UNTIL_EMPTY;
		reads[i].pages = pages;
		reads[i].n_pages = (unsigned)MIN(share, reads[i].source->wanted_pages);
		for (unsigned page = 0; page < reads[i].n_pages; page++, at += page_bytes)
			*pages++ = (struct iovec){ .iov_base = at, .iov_len = page_bytes };
	}
	return n;
}

static void finish_read(struct worker *worker, const struct pipe_read *read, uint64_t until_ns)
{
	struct drain_source *source = read->source;
	size_t n_pages = read->result > 0 ? (size_t)read->result / source->page_bytes : 0;
	source->error = (int)MIN(read->result, 0);

	uint64_t latest_ns = 0;
	if (n_pages > 0)
		latest_ns = source->ops->consume(source, worker->codec, read->pages[0].iov_base,
						 n_pages * source->page_bytes);

	bool flushing = source->wanted_pages == UNTIL_EMPTY;
	if (n_pages < read->n_pages && !flushing)
		source->rest_until_ns = clock_boot_ns() + REST_MS * NS_PER_MS;

	if (n_pages < read->n_pages || (flushing && latest_ns >= until_ns))
		source->wanted_pages = 0;
	else if (!flushing)
		source->wanted_pages -= n_pages;
}

/*
 * At a watermark only the pages known to be full are read: the kernel swaps those out whole, but
 * copies a page that is still being written event by event.
 */
static void take_ready(struct worker *worker)
{
	for (struct drain_source *source = worker->sources; source; source = source->next) {
		if (!source->ready)
			continue;
		source->ready = false;
		if (source->hurries)
			source->hurries->is_hurried = true;
		if (source->ops->consume)
			source->wanted_pages = MAX(source->wanted_pages, source->watermark_pages);
		else
			source->ops->collect(source);
	}
}

/* Goes round the sources, a request each, so that a flooded one does not starve the rest. */
static void read_wanted(struct worker *worker, uint64_t until_ns)
{
	for (bool any = true; any;) {
		any = false;
		for (struct drain_source *cursor = worker->sources; cursor;) {
			struct pipe_read reads[POLLER_READS_MAX];
			struct iovec pages[PAGES_MAX];
			size_t n = plan_reads(worker, &cursor, reads, pages);
			if (n == 0)
				break;

			any = true;
			worker->poller->ops->read(worker->poller, reads, n);
			for (size_t i = 0; i < n; i++)
				finish_read(worker, &reads[i], until_ns);
		}
	}
}

/* Reads what is wanted, and the hurried pipes up to now. */
static void catch_up(struct worker *worker)
{
	uint64_t now_ns = clock_boot_ns();
	for (struct drain_source *source = worker->sources; source; source = source->next)
		if (source->is_hurried)
			source->wanted_pages = UNTIL_EMPTY;
	read_wanted(worker, now_ns);

	for (struct drain_source *source = worker->sources; source; source = source->next) {
		if (source->is_hurried && source->ops->caught_up)
			source->ops->caught_up(source, worker->codec, now_ns);
		source->is_hurried = false;
	}
}

static void flush_group(struct worker *worker, const void *group)
{
	for (struct drain_source *source = worker->sources; source; source = source->next) {
		if (source->group != group)
			continue;
		if (source->ops->consume)
			source->is_hurried = true;
		else
			source->ops->collect(source);
	}
	catch_up(worker);

	for (struct drain_source *source = worker->sources; source; source = source->next)
		if (source->group == group && source->ops->flush)
			source->ops->flush(source, worker->codec);
}

static void remove_group(struct worker *worker, const void *group)
{
	for (struct drain_source **link = &worker->sources; *link;) {
		struct drain_source *source = *link;
		if (source->group != group) {
			link = &source->next;
			continue;
		}
		worker->poller->ops->forget(worker->poller, source);
		*link = take_ptr(source->next);
	}
}

/* Returns whether to go on. */
static bool obey(struct worker *worker)
{
	eventfd_t count;
	if (worker->doorbell.ready)
		eventfd_read(worker->doorbell.fd, &count);
	worker->doorbell.ready = false;
	if (!atomic_exchange_explicit(&worker->has_order, false, memory_order_acquire))
		return true;

	struct order order = worker->order;
	while ((order.steps & ORDER_ADD) && order.sources) {
		struct drain_source *source = order.sources;
		order.sources = source->next;
		source->next = worker->sources;
		worker->sources = source;
	}
	if (order.steps & ORDER_FLUSH)
		flush_group(worker, order.group);
	if (order.steps & ORDER_REMOVE)
		remove_group(worker, order.group);
	sem_post(&worker->done);
	return !(order.steps & ORDER_QUIT);
}

/* Returns how long the thread may sleep on this source's account. */
static int arm(struct worker *worker, struct drain_source *source)
{
	if (source->ready)
		return 0;
	if (source->armed || source->hung_up)
		return -1;
	if (source->rest_until_ns && clock_boot_ns() < source->rest_until_ns)
		return REST_MS;

	source->rest_until_ns = 0;
	source->armed = worker->poller->ops->arm(worker->poller, source) >= 0;
	return source->armed ? -1 : REST_MS;
}

static void wait_for_work(struct worker *worker)
{
	/* As unsigned, "no timeout" is the longest. */
	unsigned timeout_ms = (unsigned)arm(worker, &worker->doorbell);
	for (struct drain_source *source = worker->sources; source; source = source->next) {
		unsigned allowed_ms = (unsigned)arm(worker, source);
		timeout_ms = MIN(timeout_ms, allowed_ms);
	}
	worker->poller->ops->wait(worker->poller, (int)timeout_ms);
}

static void avoid_isolated_cpus(void)
{
	struct cpu_set isolated;
	cpu_set_t allowed;
	if (cpu_set_load(&isolated, "isolated", NULL) < 0 || cpu_set_count(&isolated) == 0 ||
	    sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
		return;

	cpu_set_foreach(cpu, &isolated)
		CPU_CLR(cpu, &allowed);
	if (CPU_COUNT(&allowed) > 0)
		sched_setaffinity(0, sizeof(allowed), &allowed);
}

static void *worker_main(void *userdata)
{
	struct worker *worker = userdata;
	pthread_setname_np(pthread_self(), "tracedd-drain");
	avoid_isolated_cpus();

	worker->thread_id = gettid();
	int r = worker->open_result = worker->poller_ops->open(&worker->poller);
	sem_post(&worker->done);
	if (r < 0)
		return NULL;

	do {
		wait_for_work(worker);
		take_ready(worker);
		catch_up(worker);
	} while (obey(worker));

	worker->poller->ops->close(worker->poller);
	return NULL;
}

DEFINE_CLEANUP(struct worker *, worker_free);

int worker_new(const struct poller_ops *poller, struct worker **ret)
{
	_cleanup_(worker_freep) struct worker *worker = calloc(1, sizeof(*worker));
	if (!worker)
		return -ENOMEM;

	sem_init(&worker->done, 0, 0);
	worker->poller_ops = poller;
	worker->doorbell.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (worker->doorbell.fd < 0)
		return -errno;
	worker->codec = chunk_codec_new();
	worker->buffer = aligned_alloc(SMALLEST_PAGE_BYTES, DRAIN_BUFFER_BYTES);
	if (!worker->codec || !worker->buffer)
		return -ENOMEM;

	int r = -pthread_create(&worker->thread, NULL, worker_main, worker);
	if (r < 0)
		return r;
	worker_await(worker);
	if (worker->open_result < 0) {
		pthread_join(worker->thread, NULL);
		return worker->open_result;
	}

	worker->running = true;
	*ret = take_ptr(worker);
	return 0;
}

void worker_free(struct worker *worker)
{
	if (!worker)
		return;
	if (worker->running) {
		worker_post(worker, (struct order){ .steps = ORDER_QUIT });
		pthread_join(worker->thread, NULL);
	}
	assert(!worker->sources);
	closep(&worker->doorbell.fd);
	sem_destroy(&worker->done);
	chunk_codec_free(worker->codec);
	free(worker->buffer);
	free(worker);
}

int32_t worker_thread_id(const struct worker *worker)
{
	return worker->thread_id;
}

void worker_post(struct worker *worker, struct order order)
{
	worker->order = order;
	atomic_store_explicit(&worker->has_order, true, memory_order_release);
	eventfd_write(worker->doorbell.fd, 1);
}

void worker_await(struct worker *worker)
{
	while (sem_wait(&worker->done) < 0)
		assert(errno == EINTR);
}
