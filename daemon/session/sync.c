/* The tick: from the sources' chunks to a ring, task table and stored state that agree. */
#include "common/base/clock.h"
#include "daemon/containers/containers.h"
#include "daemon/output/queues.h"
#include "daemon/session/internal.h"

/* Short enough that a kill loses under a second, even when a tick comes late. */
#define TICK_NS (700 * NS_PER_MS)
#define LIVE_TICK_NS (250 * NS_PER_MS)
#define RATE_WINDOW_NS (2 * NS_PER_S)
#define PRUNE_INTERVAL_NS (5 * NS_PER_S)
#define EXPIRY_INTERVAL_NS (60 * NS_PER_S)
/* A container's name comes within this time, or not at all. */
#define NAMING_NS (60 * NS_PER_S)
#define CLOCKS_INTERVAL_NS (60 * NS_PER_S)

/* Past this, or past the budget, the history is shortened: better than a trace without names. */
#define EXITED_TASKS_MAX 131072
#define TASK_BYTES 320

static void evict(struct session *session, uint64_t keep_bytes)
{
	if (session->kind == SESSION_ROTATING)
		rotation_evict(session, keep_bytes);
	else
		ring_evict(session->ring, keep_bytes, UINT64_MAX);
}

static void keep_chunk(struct session *session, const struct chunk *chunk)
{
	struct error err;
	int r = ring_append(session->ring, chunk, &err);
	if (r == 0) {
		trace_totals_add(&session->totals, &chunk->info, chunk->size);
		return;
	}

	chunk_queue_drop(&session->queue, &chunk->info);
	/* Unlike a lack of memory, this will not pass. */
	if (r == -EFBIG && session->stream)
		output_abort(session->stream, &err);
	else if (r == -EFBIG)
		source_note(&session->context, "%s", err.text);
}

static void take_chunks(struct session *session)
{
	for (struct chunk *chunk = chunk_queue_take(&session->queue), *next; chunk; chunk = next) {
		next = chunk->next;
		task_tracker_take(session->tracker, chunk);
		keep_chunk(session, chunk);
		chunk_free(chunk);
	}
	evict(session, session_ring_bytes(session));
	if (session->daemon->locks_memory && session->kind != SESSION_STREAM)
		ring_keep_mapped(session->ring);
}

int session_on_chunks(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	take_chunks(userdata);
	return 0;
}

static void prune_tasks(struct session *session)
{
	if (session->clock.settled_ns < session->upkeep.pruned_ns + PRUNE_INTERVAL_NS)
		return;
	session->upkeep.pruned_ns = session->clock.settled_ns;

	size_t n_exited = task_tracker_prune(session->tracker, session_history_start_ns(session));
	uint64_t bytes = task_table_count(session->tasks) * TASK_BYTES;
	bool fits = bytes <= session->upkeep.tasks_charged_bytes ||
		    charge_add(&session->charge, bytes - session->upkeep.tasks_charged_bytes,
			       "names", NULL) == 0;
	if (fits)
		session->upkeep.tasks_charged_bytes =
			MAX(session->upkeep.tasks_charged_bytes, bytes);

	if (n_exited > EXITED_TASKS_MAX || (!fits && n_exited > EXITED_TASKS_MAX / 64)) {
		session->rotation.is_hurried = true;
		evict(session, ring_used_bytes(session->ring) / 4 * 3);
		session->upkeep.pruned_ns = 0;
	}
}

static void name_containers(struct session *session)
{
	uint64_t n_late_names = containers_count_late_names(containers_of(session->daemon));
	if (n_late_names == session->upkeep.n_late_names)
		return;
	session->upkeep.n_late_names = n_late_names;
	task_table_name_containers(session->tasks,
				   clock_minus(session->clock.settled_ns, NAMING_NS));
}

/* Each step of the wall clock; and all clocks now and then, since a suspend parts them too. */
static void put_clocks(struct session *session, struct buffer *out)
{
	const struct clock_watch *watch = &session->daemon->clock_watch;
	uint64_t clocked_ns = MAX(session->upkeep.clocked_ns, session->clock.start_ns);
	size_t size = out->size;
	trace_put_readings(clock_watch_clock(watch), clocked_ns, out);
	if (out->size == size && session->state != SESSION_STOPPING &&
	    watch->seen_ns < clocked_ns + CLOCKS_INTERVAL_NS)
		return;
	Tracedd__Clocks clocks = clock_watch_clocks_at(watch, MAX(watch->seen_ns, clocked_ns));
	trace_put_clocks(&clocks, out);
	session->upkeep.clocked_ns = clocks.boot_ns;
}

/* Tasks go before the chunks that mention them, so a file that is cut short has its names. */
static void feed_stream(struct session *session)
{
	struct output_batch batch = {
		.end_offset = session->ring->log.end,
		.settled_ns = session->live ? session->clock.settled_ns : 0,
	};
	task_tracker_put_mentioned(session->tracker,
				   (struct time_range){ session->clock.start_ns, UINT64_MAX },
				   TASK_UNSTREAMED, &batch.meta);
	put_clocks(session, &batch.meta);
	output_feed(session->stream, &batch);
	buffer_deinit(&batch.meta);
}

static void measure_rate(struct session *session)
{
	uint64_t elapsed_ns = session->clock.settled_ns - session->rate.since_ns;
	bool is_first = session->rate.since_ns == session->clock.start_ns;
	if (elapsed_ns < (is_first ? LIVE_TICK_NS : RATE_WINDOW_NS))
		return;

	uint64_t n_events = session->totals.n_events - session->rate.since_events;
	session->rate.per_second = (uint64_t)((double)n_events * NS_PER_S / (double)elapsed_ns);
	session->rate.since_ns = session->clock.settled_ns;
	session->rate.since_events = session->totals.n_events;
}

void session_sync(struct session *session, bool cutting)
{
	if (!session_state_has_sources(session->state))
		return;

	session->settled_offset = session->ring->log.end;
	uint64_t now_ns = clock_boot_ns();
	session->clock.cutting = cutting || saves_are_ready(&session->saves);
	sources_call(session, flush);
	/* After the last flush nothing is to come, so the file may as well take all of it. */
	session->clock.settled_ns = session->state == SESSION_STOPPING ? clock_boot_ns() : now_ns;

	take_chunks(session);
	task_tracker_settle(session->tracker, session->clock.settled_ns, session->clock.cutting);
	name_containers(session);
	measure_rate(session);
	sources_call(session, tick);
	take_chunks(session);
	task_tracker_settle(session->tracker, session->clock.settled_ns, false);

	if (session->stream)
		feed_stream(session);
	if (session->clock.cutting)
		saves_start(session);
	session->clock.cutting = false;
	prune_tasks(session);
	stored_state_write(session);
}

struct time_range session_catch_up(struct session *session)
{
	session_sync(session, true);
	return (struct time_range){ session_history_start_ns(session), session->clock.settled_ns };
}

static void tick(struct session *session)
{
	bool rotating = rotation_is_due(session);
	session_sync(session, rotating);

	struct error err;
	if (rotating && rotation_start(session, &err) < 0)
		source_note(&session->context, "a file could not be rotated: %s", err.text);

	if (session->spec->keep_ns &&
	    session->clock.settled_ns > session->upkeep.expired_ns + EXPIRY_INTERVAL_NS) {
		session->upkeep.expired_ns = session->clock.settled_ns;
		spool_expire_soon(session->daemon, session->name, session->spec->keep_ns);
	}
	if (session->waiter && session->stream)
		session->waiter->progress(session->waiter, session);
}

uint64_t sessions_tick(struct daemon *daemon)
{
	uint64_t interval_ns = TICK_NS;
	for (struct session *session = daemon->sessions, *next; session; session = next) {
		next = session->next;
		if (session->live)
			interval_ns = LIVE_TICK_NS;
		if (session->state == SESSION_RECORDING)
			tick(session);
	}
	return interval_ns;
}

void sessions_cpus_changed(struct daemon *daemon)
{
	for (struct session *session = daemon->sessions; session; session = session->next)
		if (session->state == SESSION_RECORDING)
			sources_call(session, cpus_changed);
}
