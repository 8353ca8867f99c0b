/* The tick: from the sources' chunks to a ring, task table and stored state that agree. */
#include "common/base/clock.h"
#include "daemon/session/core.h"

/* Short enough that a kill loses under a second, even when a tick comes late. */
#define TICK_NS (700 * NS_PER_MS)
#define LIVE_TICK_NS (250 * NS_PER_MS)
#define RATE_WINDOW_NS (2 * NS_PER_S)
#define PRUNE_INTERVAL_NS (5 * NS_PER_S)
#define EXPIRY_INTERVAL_NS (60 * NS_PER_S)
#define CLOCKS_INTERVAL_NS (60 * NS_PER_S)

/* Past this, or past the budget, the history is shortened: better than a trace without names. */
#define EXITED_TASKS_MAX 131072
#define TASK_BYTES 320

void session_add_gap(struct session *session, enum chunk_kind kind, int32_t cpu,
		     const struct gap *gap)
{
	struct chunk *chunk;
	if (chunk_new_gap(kind, cpu, gap, &chunk, NULL) == 0)
		session->sink->put(session->sink, chunk);
	else
		chunk_queue_drop(
			&session->core->queue,
			&(struct chunk_info){ kind, cpu, gap->from_ns, gap->to_ns, .gap = *gap });
}

static void evict(struct session *session, uint64_t keep_bytes)
{
	if (session->core->kind == SESSION_ROTATING)
		rotation_evict(session, keep_bytes);
	else
		ring_evict(session->core->ring, keep_bytes, UINT64_MAX);
}

static void keep_chunk(struct session *session, const struct chunk *chunk)
{
	struct session_core *core = session->core;
	struct error err;
	int r = ring_append(core->ring, chunk, &err);
	if (r == 0) {
		trace_totals_add(&core->totals, &chunk->info, chunk->size);
		return;
	}

	chunk_queue_drop(&core->queue, &chunk->info);
	/* Unlike a lack of memory, this will not pass. */
	if (r == -EFBIG && core->stream)
		output_abort(core->stream, &err);
	else if (r == -EFBIG)
		session_note(session, "%s", err.text);
}

static void take_chunks(struct session *session)
{
	struct session_core *core = session->core;
	for (struct chunk *chunk = chunk_queue_take(&core->queue), *next; chunk; chunk = next) {
		next = chunk->next;
		task_tracker_take(core->tracker, chunk);
		keep_chunk(session, chunk);
		chunk_free(chunk);
	}
	evict(session, session_ring_bytes(session));
}

int session_on_chunks(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	take_chunks(userdata);
	return 0;
}

static void prune_tasks(struct session *session)
{
	struct session_core *core = session->core;
	if (session->settled_ns < core->pruned_ns + PRUNE_INTERVAL_NS)
		return;
	core->pruned_ns = session->settled_ns;

	size_t n_exited = task_tracker_prune(core->tracker, session_history_start_ns(session));
	uint64_t bytes = task_table_count(session->tasks) * TASK_BYTES;
	bool fits =
		bytes <= core->tasks_charged_bytes ||
		charge_add(&core->charge, bytes - core->tasks_charged_bytes, "names", NULL) == 0;
	if (fits)
		core->tasks_charged_bytes = MAX(core->tasks_charged_bytes, bytes);

	if (n_exited > EXITED_TASKS_MAX || (!fits && n_exited > EXITED_TASKS_MAX / 64)) {
		core->rotation.is_hurried = true;
		evict(session, ring_used_bytes(core->ring) / 4 * 3);
		core->pruned_ns = 0;
	}
}

/* Tasks go before the chunks that mention them, so a file that is cut short has its names. */
static void feed_stream(struct session *session)
{
	struct session_core *core = session->core;
	struct output_batch batch = {
		.end_offset = core->ring->log.end,
		.settled_ns = core->live ? session->settled_ns : 0,
	};
	task_tracker_put_mentioned(core->tracker,
				   (struct time_range){ session->start_ns, UINT64_MAX },
				   TASK_UNSTREAMED, &batch.meta);
	if (session->settled_ns > MAX(core->clocked_ns, session->start_ns) + CLOCKS_INTERVAL_NS) {
		Tracedd__Clocks clocks = output_read_clocks();
		trace_put_clocks(&clocks, &batch.meta);
		core->clocked_ns = session->settled_ns;
	}
	output_feed(core->stream, &batch);
	buffer_deinit(&batch.meta);
}

static void measure_rate(struct session *session)
{
	struct session_core *core = session->core;
	uint64_t elapsed_ns = session->settled_ns - core->rate_since_ns;
	bool is_first = core->rate_since_ns == session->start_ns;
	if (elapsed_ns < (is_first ? LIVE_TICK_NS : RATE_WINDOW_NS))
		return;

	uint64_t n_events = core->totals.n_events - core->rate_since_events;
	core->events_per_second = (uint64_t)((double)n_events * NS_PER_S / (double)elapsed_ns);
	core->rate_since_ns = session->settled_ns;
	core->rate_since_events = core->totals.n_events;
}

void session_sync(struct session *session, bool cutting)
{
	struct session_core *core = session->core;
	if (core->halted)
		return;

	core->settled_offset = core->ring->log.end;
	uint64_t now_ns = clock_boot_ns();
	session->cutting = cutting || core->n_saves > 0;
	sources_call(session, flush);
	/* After the last flush nothing is to come, so the file may as well take all of it. */
	session->settled_ns = core->ending.is_under_way ? clock_boot_ns() : now_ns;

	take_chunks(session);
	task_tracker_settle(core->tracker, session->settled_ns, session->cutting);
	measure_rate(session);
	sources_call(session, tick);
	take_chunks(session);
	task_tracker_settle(core->tracker, session->settled_ns, false);

	if (core->stream)
		feed_stream(session);
	if (session->cutting)
		session_start_saves(session);
	session->cutting = false;
	prune_tasks(session);
	state_store(session);
}

struct time_range session_catch_up(struct session *session)
{
	session_sync(session, true);
	return (struct time_range){ session_history_start_ns(session), session->settled_ns };
}

static void tick(struct session *session)
{
	struct session_core *core = session->core;
	bool rotating = rotation_is_due(session);
	session_sync(session, rotating);

	struct error err;
	if (rotating && rotation_start(session, &err) < 0)
		session_note(session, "a file could not be rotated: %s", err.text);

	if (session->spec->keep_ns && session->settled_ns > core->expired_ns + EXPIRY_INTERVAL_NS) {
		core->expired_ns = session->settled_ns;
		spool_expire(session->daemon->spool, session->name, session->spec->keep_ns);
	}
	if (core->waiter && core->stream)
		core->waiter->progress(core->waiter, session);
}

uint64_t sessions_tick(struct daemon *daemon)
{
	uint64_t interval_ns = TICK_NS;
	for (struct session *session = daemon->sessions, *next; session; session = next) {
		next = session->next;
		if (session->core->live)
			interval_ns = LIVE_TICK_NS;
		if (!session->core->halted)
			tick(session);
	}
	return interval_ns;
}

void sessions_cpus_changed(struct daemon *daemon)
{
	for (struct session *session = daemon->sessions; session; session = session->next)
		if (!session->core->halted)
			sources_call(session, cpus_changed);
}
