#include "daemon/stalls/stalls_source.h"

#include <pthread.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "daemon/stalls/incidents.h"
#include "daemon/stalls/softirq_readings.h"

#define ROUND_NS NS_PER_S
/* A cgroup's files can wait on the kernel's locks. A file is then cut without the last round. */
#define CUT_WAIT_NS NS_PER_S
#define END_WAIT_NS (2 * NS_PER_S)
#define SOFTIRQS_MAX_BYTES MIB
#define READINGS_BUDGET_BYTES (2 * MIB)

struct stalls {
	const struct source_context *context;
	pthread_t thread;
	bool is_running;

	pthread_mutex_t lock; /* of the next seven */
	pthread_cond_t changed;
	uint64_t cut_ns, done_cut_ns; /* a round is wanted, and has been done, with that time */
	bool quit, has_ended;
	bool is_left_behind; /* its session has gone, so the thread frees all this */
	struct incident_counts published;

	/* The thread's own. */
	struct chunk_sink sink; /* leads to the session's */
	Tracedd__Compression compression;
	struct chunk_codec *codec;
	struct incidents *incidents; /* these two may be NULL */
	struct cgroup_readings *cgroups;
	struct disk_readings disks;
	struct buffer text;
	struct incident_counts counts;
	uint64_t previous_ns;
};

static void put_skipped(struct stalls *stalls, const struct incident_counts *before,
			uint64_t n_cgroups, struct buffer *out)
{
	Tracedd__Skipped skipped = TRACEDD__SKIPPED__INIT;
	skipped.cgroup_readings = n_cgroups;
	skipped.incidents = stalls->counts.n_skipped - before->n_skipped;
	skipped.disk_requests =
		stalls->counts.n_disk_requests_skipped - before->n_disk_requests_skipped;
	if (tracedd__skipped__get_packed_size(&skipped) > 0)
		wire_put_message(out, EVIDENCE_SKIPPED, &skipped.base);
}

static void run_round(struct stalls *stalls, uint64_t ts_ns, bool is_thorough)
{
	_cleanup_(evidence_chunk_deinit) struct evidence_chunk chunk = { 0 };
	_cleanup_buffer_ struct buffer disks = { 0 };
	ts_ns = MAX(ts_ns, stalls->previous_ns);

	/* First, or a process that starts during a slow round is dated before its own start. */
	if (stalls->incidents) {
		evidence_chunk_begin(&chunk, ts_ns);
		wire_put_uint(&chunk.packets, EVIDENCE_PREVIOUS_NS, stalls->previous_ns);
		incidents_put_disk_users(stalls->incidents, &chunk);
		evidence_chunk_end(&chunk);
	}

	/* The disks give names to the cgroups' rows, and the cgroups to the incidents. */
	disk_readings_put(&stalls->disks, &disks);
	uint64_t n_skipped = stalls->cgroups ? cgroup_readings_put(stalls->cgroups, &stalls->disks,
								   ts_ns, is_thorough, &chunk)
					     : 0;
	const struct incident_counts before = stalls->counts;
	if (stalls->incidents) {
		incidents_put(stalls->incidents, stalls->cgroups, &chunk);
		stalls->counts = incidents_counts(stalls->incidents);
	}

	evidence_chunk_begin(&chunk, ts_ns);
	wire_put_uint(&chunk.packets, EVIDENCE_PREVIOUS_NS, stalls->previous_ns);
	buffer_put(&chunk.packets, disks.data, disks.size);
	chunk.packets.failed |= disks.failed;
	if (file_read(AT_FDCWD, "/proc/softirqs", SOFTIRQS_MAX_BYTES, &stalls->text, NULL) == 0)
		softirq_readings_put(buffer_text(&stalls->text), &chunk.packets);
	put_skipped(stalls, &before, n_skipped, &chunk.packets);
	evidence_chunk_end(&chunk);
	evidence_chunk_seal(&chunk, stalls->codec, stalls->compression, &stalls->sink);

	struct gap gap = { GAP_OVERRUN, 0, stalls->previous_ns, ts_ns,
			   stalls->counts.n_lost - before.n_lost };
	struct chunk *marker;
	if (gap.n_lost && chunk_new_gap(CHUNK_STALLS, CHUNK_NO_CPU, &gap, &marker, NULL) == 0)
		stalls->sink.put(&stalls->sink, marker);
	stalls->previous_ns = ts_ns;
}

static bool wait_for_change(struct stalls *stalls, const struct timespec *deadline)
{
	return pthread_cond_clockwait(&stalls->changed, &stalls->lock, CLOCK_MONOTONIC, deadline) ==
	       0;
}

static void forward(struct chunk_sink *sink, struct chunk *chunk)
{
	struct stalls *stalls = container_of(sink, struct stalls, sink);
	pthread_mutex_lock(&stalls->lock);
	if (!stalls->is_left_behind)
		stalls->context->sink->put(stalls->context->sink, take_ptr(chunk));
	pthread_mutex_unlock(&stalls->lock);
	chunk_free(chunk);
}

static void release(struct stalls *stalls)
{
	incidents_free(stalls->incidents);
	cgroup_readings_free(stalls->cgroups);
	disk_readings_deinit(&stalls->disks);
	chunk_codec_free(stalls->codec);
	buffer_deinit(&stalls->text);
	free(stalls);
}

static void *thread_main(void *userdata)
{
	struct stalls *stalls = userdata;
	pthread_setname_np(pthread_self(), "tracedd-stalls");
	pthread_mutex_lock(&stalls->lock);
	while (!stalls->quit) {
		uint64_t cut_ns = stalls->cut_ns;
		bool is_for_cut = cut_ns != stalls->done_cut_ns;
		pthread_mutex_unlock(&stalls->lock);
		struct timespec deadline = clock_deadline(ROUND_NS);
		run_round(stalls, is_for_cut ? cut_ns : clock_boot_ns(), is_for_cut);

		pthread_mutex_lock(&stalls->lock);
		stalls->done_cut_ns = cut_ns;
		stalls->published = stalls->counts;
		pthread_cond_broadcast(&stalls->changed);
		while (!stalls->quit && stalls->cut_ns == cut_ns &&
		       wait_for_change(stalls, &deadline))
			continue;
	}
	stalls->has_ended = true;
	bool is_left_behind = stalls->is_left_behind;
	pthread_cond_broadcast(&stalls->changed);
	pthread_mutex_unlock(&stalls->lock);
	if (is_left_behind)
		release(stalls);
	return NULL;
}

static void stalls_free(void *state, enum teardown how)
{
	struct stalls *stalls = state;
	if (!stalls->is_running) {
		release(stalls);
		return;
	}

	struct timespec deadline = clock_deadline(END_WAIT_NS);
	pthread_t thread = stalls->thread;
	pthread_mutex_lock(&stalls->lock);
	stalls->quit = true;
	pthread_cond_broadcast(&stalls->changed);
	while (!stalls->has_ended && wait_for_change(stalls, &deadline))
		continue;
	bool has_ended = stalls->has_ended;
	stalls->is_left_behind = !has_ended;
	pthread_mutex_unlock(&stalls->lock);
	if (!has_ended) {
		pthread_detach(thread);
		return;
	}
	pthread_join(thread, NULL);
	release(stalls);
}

static int stalls_start(const struct source_context *context, void **ret_state, struct error *err)
{
	if (!spec_has_preset(context->spec, "stalls"))
		return 0;
	int r = source_charge(context, INCIDENTS_BUDGET_BYTES + READINGS_BUDGET_BYTES,
			      "the stalls preset", err);
	if (r < 0)
		return r;
	_cleanup_free_ struct stalls *stalls = malloc(sizeof(*stalls));
	if (!stalls)
		return error_no_memory(err);
	*stalls = (struct stalls){
		.context = context,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.sink = { forward },
		.compression = context->spec->compression,
		.codec = chunk_codec_new(),
	};
	if (!stalls->codec)
		return error_no_memory(err);

	struct error why;
	if (cgroup_readings_new(&stalls->cgroups, &why) < 0)
		source_note(context, "the stalls preset records no cgroups: %s", why.text);
	else if (!cgroup_readings_see_limits(stalls->cgroups))
		source_note(context, "the stalls preset records no limits of cgroups: they are in "
				     "cgroup v1; boot with systemd.unified_cgroup_hierarchy=1");
	stalls->incidents = incidents_new(context);
	*ret_state = take_ptr(stalls);
	return 0;
}

static int stalls_enable(void *state, struct error *err)
{
	struct stalls *stalls = state;
	const struct source_context *context = stalls->context;
	stalls->previous_ns = clock_boot_ns();
	if (context->adopted)
		source_add_gap(context, CHUNK_STALLS, CHUNK_NO_CPU,
			       &(struct gap){ GAP_RESTART, 0,
					      clock_minus(context->clock->settled_ns, ROUND_NS),
					      stalls->previous_ns });

	int r = pthread_create(&stalls->thread, NULL, thread_main, stalls);
	stalls->is_running = r == 0;
	return r == 0 ? 0 : error_set(err, -r, "starting the thread of the stalls preset");
}

/* Only now is it known where the file will end. The round is dated just within that. */
static void stalls_tick(void *state)
{
	struct stalls *stalls = state;
	if (!stalls->is_running || !stalls->context->clock->cutting)
		return;
	struct timespec deadline = clock_deadline(CUT_WAIT_NS);
	pthread_mutex_lock(&stalls->lock);
	bool is_stuck = stalls->done_cut_ns != stalls->cut_ns; /* since the last cut */
	stalls->cut_ns = stalls->context->clock->settled_ns - 1;
	pthread_cond_broadcast(&stalls->changed);
	while (!is_stuck && stalls->done_cut_ns != stalls->cut_ns &&
	       wait_for_change(stalls, &deadline))
		continue;
	pthread_mutex_unlock(&stalls->lock);
}

static void stalls_status(void *state, struct status_notes *notes)
{
	struct stalls *stalls = state;
	pthread_mutex_lock(&stalls->lock);
	struct incident_counts counts = stalls->published;
	pthread_mutex_unlock(&stalls->lock);
	status_count(notes, "incidents", counts.n_recorded);
	status_count(notes, "incidents_skipped", counts.n_skipped);
}

const struct source_type stalls_source = {
	.name = "stalls",
	.start = stalls_start,
	.enable = stalls_enable,
	.tick = stalls_tick,
	.status = stalls_status,
	.free = stalls_free,
};
