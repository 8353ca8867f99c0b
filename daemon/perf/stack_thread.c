#include "daemon/perf/stack_thread.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "common/base/clock.h"
#include "daemon/perf/perf_clock.h"
#include "daemon/perf/record_queue.h"

/* Short enough that a process is usually still there to be asked about its files. */
#define ROUND_NS (50 * NS_PER_MS)
/* For slow samples, while little comes: waking up is then most of the cost. */
#define QUIET_ROUND_NS (400 * NS_PER_MS)
#define QUIET_RECORDS_PER_CPU 16
/* Each chunk repeats the frames that it uses, so longer ones make smaller files. */
#define CHUNK_NS (2 * NS_PER_S)
/* The tasks that a chunk mentions are remembered for only a few seconds after they exit. */
#define UNWINDER_LAG_MAX_NS (2 * NS_PER_S)
#define UNWINDER_PATIENCE_NS (120 * NS_PER_MS)
#define FLUSH_WAIT_NS (2 * NS_PER_S)

/* What the control thread asks for. */
struct orders {
	struct record_queue *new_queues;
	uint64_t n_flushes, distrust_ns, pending_ns;
	bool quit;
};

struct stack_thread {
	pthread_t thread;
	bool is_running;
	int wake_fd;

	pthread_mutex_t lock; /* of the next five */
	pthread_cond_t flushed;
	struct orders orders;
	uint64_t n_flushes_done;
	struct stack_progress published;
	struct chunk_sink *pending_sink; /* only while the control thread waits for that */

	struct chunk_sink to_pending_sink;

	/* The thread's own. */
	struct chunk_sink *sink;
	bool with_dwarf, may_rest;
	struct off_cpu *off_cpu;
	struct record_queue *queues;
	struct merge_round round;
	struct processes processes;
	struct resolver *resolver;
	struct stack_progress progress;
	struct perf_clock clock;
	uint64_t handled_ns, sealed_at_ns; /* CLOCK_MONOTONIC */
};

/* A queue has one gap of each kind in each chunk's time. */
static void widen_gap(struct gap *gap, enum gap_reason reason, uint64_t from_ns, uint64_t to_ns,
		      uint64_t n_lost)
{
	if (gap->reason == GAP_NONE)
		*gap = (struct gap){ .reason = reason, .from_ns = MIN(from_ns, to_ns) };
	gap->to_ns = MAX(gap->to_ns, to_ns);
	gap->n_lost += n_lost;
}

static void put_gap(struct stack_thread *thread, const struct record_queue *queue, struct gap *gap)
{
	struct chunk *chunk;
	enum chunk_kind kind = queue->kind == QUEUE_WAITS ? CHUNK_OFF_CPU : CHUNK_SAMPLES;
	if (gap->reason != GAP_NONE && chunk_new_gap(kind, queue->cpu, gap, &chunk, NULL) == 0) {
		thread->sink->put(thread->sink, chunk);
		*gap = (struct gap){ 0 };
	}
}

static void note_loss(struct stack_thread *thread, struct record_queue *queue,
		      enum gap_reason reason, uint64_t until_ns, uint64_t n_lost)
{
	if (queue->kind == QUEUE_MAPPINGS) {
		processes_forget(&thread->processes, until_ns);
		thread->progress.n_mapping_losses++;
		return;
	}
	uint64_t from_ns = MAX(queue->last_sample_ns, thread->progress.sealed_ns);
	widen_gap(&queue->overrun, reason, from_ns, perf_clock_to_boot_ns(&thread->clock, until_ns),
		  n_lost);
	thread->progress.n_lost += n_lost;
}

static void handle_sample(struct stack_thread *thread, struct record_queue *queue,
			  const struct perf_record *record)
{
	queue->last_sample_ns = perf_clock_to_boot_ns(&thread->clock, record->time_ns);
	queue->total_weight += record->sample.period;
	struct stack_sample when = {
		.ts_ns = queue->last_sample_ns,
		.cpu = (uint32_t)queue->cpu,
		.cpu_total = queue->total_weight,
	};
	resolver_add_sample(thread->resolver, record, &when);
}

static void handle_record(struct stack_thread *thread, struct record_queue *queue,
			  struct reader bytes)
{
	struct perf_record record;
	if (!perf_record_parse(bytes, thread->with_dwarf, &record)) {
		note_loss(thread, queue, GAP_DAMAGED, queue->last_time_ns, 1);
		return;
	}

	uint64_t ts_ns = perf_clock_to_boot_ns(&thread->clock, record.time_ns);
	switch (record.type) {
	case PERF_RECORD_SAMPLE:
		if (perf_clock_is_in_doubt(&thread->clock, record.time_ns))
			note_loss(thread, queue, GAP_DROPPED, record.time_ns, 1);
		else
			handle_sample(thread, queue, &record);
		break;
	case RECORD_WAIT:
		/* It was stamped on the trace's clock, and off_cpu_take() subtracted this. */
		resolver_add_wait(thread->resolver, &record,
				  record.time_ns + thread->clock.boot_minus_monotonic_ns);
		break;
	case RECORD_RING_FULL:
	case PERF_RECORD_LOST:
		note_loss(thread, queue, GAP_OVERRUN, record.time_ns, record.n_lost);
		break;
	case PERF_RECORD_THROTTLE:
		thread->progress.n_throttles++;
		queue->throttled_ns = ts_ns;
		widen_gap(&queue->throttling, GAP_THROTTLED, ts_ns, ts_ns, 0);
		break;
	case PERF_RECORD_UNTHROTTLE:
		if (queue->throttled_ns)
			widen_gap(&queue->throttling, GAP_THROTTLED, queue->throttled_ns, ts_ns, 0);
		queue->throttled_ns = 0;
		break;
	default:
		processes_apply(&thread->processes, &record);
	}
}

static void look_ahead(void *owner, record_visitor *visit, void *userdata)
{
	struct stack_thread *thread = owner;
	for (struct record_queue *queue = thread->queues; queue; queue = queue->next) {
		if (queue->kind != QUEUE_MAPPINGS)
			continue;
		if (!perf_ring_take(queue->ring, &queue->records))
			visit(userdata, &(struct perf_record){ .type = RECORD_RING_FULL });
		struct perf_record record;
		for (struct reader rest = record_queue_rest(queue), bytes;
		     perf_record_next(&rest, &bytes);)
			if (perf_record_parse(bytes, false, &record))
				visit(userdata, &record);
	}
}

/* Gives the time up to which the queue now has everything. */
static uint64_t fill_queue(struct stack_thread *thread, struct record_queue *queue, uint64_t now_ns)
{
	record_queue_compact(queue);
	if (queue->kind == QUEUE_WAITS) {
		uint64_t n_lost = off_cpu_take(
			thread->off_cpu, thread->clock.boot_minus_monotonic_ns, &queue->records);
		queue->last_sample_ns = perf_clock_to_boot_ns(&thread->clock, thread->handled_ns);
		if (n_lost)
			note_loss(thread, queue, GAP_OVERRUN, now_ns, n_lost);
		return now_ns;
	}
	if (perf_ring_take(queue->ring, &queue->records))
		return now_ns;

	uint64_t known_ns = queue->last_time_ns;
	for (struct reader rest = record_queue_rest(queue), bytes; perf_record_next(&rest, &bytes);)
		known_ns = MAX(known_ns, perf_record_time_ns(bytes));
	return MIN(known_ns, now_ns);
}

static void run_round(struct stack_thread *thread)
{
	perf_clock_follow(&thread->clock);
	uint64_t now_ns = clock_monotonic_ns(), until_ns = now_ns;
	for (struct record_queue *queue = thread->queues; queue; queue = queue->next) {
		uint64_t known_ns = fill_queue(thread, queue, now_ns);
		until_ns = MIN(until_ns, known_ns);
	}

	merge_round_plan(&thread->round, thread->queues, until_ns);
	for (size_t i = 0; i < thread->round.n_entries; i++)
		handle_record(thread, thread->round.entries[i].queue,
			      merge_round_take(&thread->round, i));
	for (struct record_queue *queue = thread->queues; queue; queue = queue->next) {
		if (queue->is_damaged)
			note_loss(thread, queue, GAP_DAMAGED, now_ns, 0);
		queue->is_damaged = false;
	}
	thread->handled_ns = MAX(thread->handled_ns, until_ns);
}

static void seal(struct stack_thread *thread)
{
	resolver_seal(thread->resolver);
	for (struct record_queue *queue = thread->queues; queue; queue = queue->next) {
		put_gap(thread, queue, &queue->overrun);
		put_gap(thread, queue, &queue->throttling);
	}
	uint64_t oldest_ns = resolver_oldest_unresolved_ns(thread->resolver);
	thread->progress.sealed_ns =
		MIN(perf_clock_to_boot_ns(&thread->clock, thread->handled_ns), oldest_ns);
	thread->sealed_at_ns = clock_monotonic_ns();
	processes_prune(&thread->processes, thread->handled_ns);
}

static void wait_until(int fd, uint64_t deadline_ns)
{
	uint64_t left_ns = clock_minus(deadline_ns, clock_monotonic_ns());
	poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1,
	     (int)((left_ns + NS_PER_MS - 1) / NS_PER_MS));
}

static void finish_unwinding(struct unwinder *unwinder)
{
	uint64_t deadline_ns = clock_monotonic_ns() + UNWINDER_PATIENCE_NS;
	while (unwinder_oldest(unwinder) && clock_monotonic_ns() < deadline_ns) {
		wait_until(unwinder_fd(unwinder), deadline_ns);
		unwinder_run(unwinder);
	}
	unwinder_abandon(unwinder);
}

static void work(struct stack_thread *thread, bool is_urgent, bool is_flush)
{
	/* The answers wait for the next round, which saves waking up for them. */
	struct unwinder *unwinder = resolver_unwinder(thread->resolver);
	if (unwinder)
		unwinder_run(unwinder);
	/* A file that is being cut would have to wait for that. */
	if (!is_urgent)
		resolver_follow_modules(thread->resolver);
	run_round(thread);
	if (unwinder) {
		unwinder_run(unwinder);
		uint64_t oldest_ns = resolver_oldest_unresolved_ns(thread->resolver);
		if (is_flush)
			finish_unwinding(unwinder);
		else if (clock_minus(clock_boot_ns(), oldest_ns) > UNWINDER_LAG_MAX_NS)
			unwinder_abandon(unwinder);
		thread->progress.n_unwinder_crashes = unwinder_n_crashes(unwinder);
	}
	if (is_flush || clock_monotonic_ns() >= thread->sealed_at_ns + CHUNK_NS)
		seal(thread);
	thread->progress.resolved = resolver_counts(thread->resolver);
}

static void forward_pending(struct chunk_sink *sink, struct chunk *chunk)
{
	struct stack_thread *thread = container_of(sink, struct stack_thread, to_pending_sink);
	pthread_mutex_lock(&thread->lock);
	if (thread->pending_sink)
		thread->pending_sink->put(thread->pending_sink, take_ptr(chunk));
	pthread_mutex_unlock(&thread->lock);
	chunk_free(chunk);
}

static void mark_pending_lost(struct chunk_sink *sink, uint64_t ts_ns)
{
	struct gap gap = { GAP_DROPPED, 0, ts_ns, ts_ns };
	struct chunk *chunk;
	if (chunk_new_gap(CHUNK_OFF_CPU, CHUNK_NO_CPU, &gap, &chunk, NULL) == 0)
		sink->put(sink, chunk);
}

static void put_pending(struct stack_thread *thread, uint64_t ts_ns)
{
	_cleanup_buffer_ struct buffer records = { 0 };
	if (!off_cpu_take_pending(thread->off_cpu, ts_ns, &records))
		mark_pending_lost(&thread->to_pending_sink, ts_ns);
	resolver_divert_waits(thread->resolver, reader_over(records.data, records.size), ts_ns,
			      &thread->to_pending_sink);
}

static struct orders take_orders(struct stack_thread *thread)
{
	eventfd_t count;
	eventfd_read(thread->wake_fd, &count);
	pthread_mutex_lock(&thread->lock);
	struct orders orders = thread->orders;
	thread->orders.new_queues = NULL;
	thread->orders.distrust_ns = thread->orders.pending_ns = 0;
	pthread_mutex_unlock(&thread->lock);

	while (orders.new_queues) {
		struct record_queue *queue = orders.new_queues;
		orders.new_queues = queue->next;
		queue->next = thread->queues;
		thread->queues = queue;
	}
	return orders;
}

static uint64_t round_ns(const struct stack_thread *thread)
{
	size_t n_quiet = 0;
	for (const struct record_queue *queue = thread->queues; queue; queue = queue->next)
		n_quiet += queue->kind == QUEUE_MAPPINGS ? QUIET_RECORDS_PER_CPU : 0;
	return thread->may_rest && thread->round.n_entries <= n_quiet ? QUIET_ROUND_NS : ROUND_NS;
}

static void *thread_main(void *userdata)
{
	struct stack_thread *thread = userdata;
	pthread_setname_np(pthread_self(), "tracedd-stacks");
	for (;;) {
		uint64_t began_ns = clock_monotonic_ns();
		struct orders orders = take_orders(thread);
		if (orders.quit)
			return NULL;
		if (orders.distrust_ns)
			processes_forget(&thread->processes, orders.distrust_ns);
		bool is_urgent = orders.n_flushes != thread->n_flushes_done;
		work(thread, is_urgent, is_urgent && !orders.pending_ns);
		if (orders.pending_ns)
			put_pending(thread, orders.pending_ns);

		pthread_mutex_lock(&thread->lock);
		thread->published = thread->progress;
		thread->n_flushes_done = orders.n_flushes;
		pthread_cond_signal(&thread->flushed);
		pthread_mutex_unlock(&thread->lock);
		wait_until(thread->wake_fd, began_ns + round_ns(thread));
	}
}

static bool add_queue(struct record_queue **list, enum record_queue_kind kind, int32_t cpu,
		      struct perf_ring *ring)
{
	struct record_queue *queue = malloc(sizeof(*queue));
	if (queue) {
		*queue = (struct record_queue){
			.kind = kind, .cpu = cpu, .ring = ring, .next = *list
		};
		*list = queue;
	}
	return queue != NULL;
}

static void free_queues(struct record_queue *list)
{
	while (list) {
		struct record_queue *queue = list;
		list = queue->next;
		buffer_deinit(&queue->records);
		free(queue);
	}
}

DEFINE_CLEANUP(struct stack_thread *, stack_thread_free);

int stack_thread_new(const struct resolver_setup *setup, struct off_cpu *off_cpu,
		     struct stack_thread **ret, struct error *err)
{
	_cleanup_(stack_thread_freep) struct stack_thread *thread = malloc(sizeof(*thread));
	if (!thread)
		return error_no_memory(err);
	*thread = (struct stack_thread){
		.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.flushed = PTHREAD_COND_INITIALIZER,
		.to_pending_sink = { forward_pending },
		.sink = setup->sink,
		.with_dwarf = setup->helper != NULL,
		.may_rest = setup->is_preset_alone,
		.off_cpu = off_cpu,
		.processes = { .look_ahead = look_ahead,
			       .owner = thread,
			       .files = setup->files,
			       .blind_until_ns = setup->is_blind ? UINT64_MAX : 0 },
	};
	if (thread->wake_fd < 0)
		return error_set(err, -errno, "making the stack thread's eventfd");
	if (off_cpu && !add_queue(&thread->queues, QUEUE_WAITS, CHUNK_NO_CPU, NULL))
		return error_no_memory(err);
	int r = resolver_new(setup, &thread->processes, &thread->resolver, err);
	if (r < 0)
		return r;

	thread->clock = perf_clock_start();
	thread->handled_ns = thread->sealed_at_ns = clock_monotonic_ns();
	thread->progress.sealed_ns = perf_clock_to_boot_ns(&thread->clock, thread->handled_ns);
	thread->published = thread->progress;
	r = pthread_create(&thread->thread, NULL, thread_main, thread);
	if (r != 0)
		return error_set(err, -r, "starting the stack thread");
	thread->is_running = true;
	*ret = take_ptr(thread);
	return 0;
}

void stack_thread_free(struct stack_thread *thread)
{
	if (!thread)
		return;
	if (thread->is_running) {
		pthread_mutex_lock(&thread->lock);
		thread->orders.quit = true;
		pthread_mutex_unlock(&thread->lock);
		eventfd_write(thread->wake_fd, 1);
		pthread_join(thread->thread, NULL);
	}
	resolver_free(thread->resolver);
	processes_deinit(&thread->processes);
	free_queues(thread->queues);
	free_queues(thread->orders.new_queues);
	free(thread->round.entries);
	closep(&thread->wake_fd);
	free(thread);
}

int stack_thread_add_cpu(struct stack_thread *thread, unsigned cpu, const struct cpu_rings *rings,
			 struct error *err)
{
	pthread_mutex_lock(&thread->lock);
	struct record_queue **list = &thread->orders.new_queues;
	bool added =
		add_queue(list, QUEUE_MAPPINGS, (int32_t)cpu, rings->mappings) &&
		(!rings->samples || add_queue(list, QUEUE_SAMPLES, (int32_t)cpu, rings->samples));
	pthread_mutex_unlock(&thread->lock);
	return added ? 0 : error_no_memory(err);
}

void stack_thread_distrust(struct stack_thread *thread)
{
	pthread_mutex_lock(&thread->lock);
	thread->orders.distrust_ns = clock_monotonic_ns();
	pthread_mutex_unlock(&thread->lock);
	eventfd_write(thread->wake_fd, 1);
}

static bool order_and_wait(struct stack_thread *thread, uint64_t pending_ns,
			   struct chunk_sink *sink)
{
	pthread_mutex_lock(&thread->lock);
	bool is_stuck = thread->n_flushes_done != thread->orders.n_flushes;
	struct timespec deadline = clock_deadline(is_stuck ? ROUND_NS : FLUSH_WAIT_NS);
	thread->orders.pending_ns = pending_ns;
	thread->pending_sink = sink;
	uint64_t serial = ++thread->orders.n_flushes;
	eventfd_write(thread->wake_fd, 1);
	while (thread->n_flushes_done != serial &&
	       pthread_cond_clockwait(&thread->flushed, &thread->lock, CLOCK_MONOTONIC,
				      &deadline) == 0)
		continue;
	bool is_done = thread->n_flushes_done == serial;
	thread->pending_sink = NULL;
	pthread_mutex_unlock(&thread->lock);
	return is_done;
}

bool stack_thread_flush(struct stack_thread *thread)
{
	return order_and_wait(thread, 0, NULL);
}

void stack_thread_put_pending(struct stack_thread *thread, uint64_t ts_ns, struct chunk_sink *sink)
{
	if (!order_and_wait(thread, ts_ns, sink))
		mark_pending_lost(sink, ts_ns);
}

struct stack_progress stack_thread_progress(struct stack_thread *thread)
{
	pthread_mutex_lock(&thread->lock);
	struct stack_progress progress = thread->published;
	pthread_mutex_unlock(&thread->lock);
	return progress;
}
