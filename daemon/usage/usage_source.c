#include "daemon/usage/usage_source.h"

#include <sys/mman.h>

#include "common/base/clock.h"
#include "daemon/usage/cgroup_clock.h"
#include "daemon/usage/usage_log.h"

/* Rows that could not be written are tried again with the next, for this many intervals in all. */
#define INTERVALS_MAX 3

struct usage {
	const struct source_context *context;
	struct usage_log *log;
	struct cgroup_clock clock;
	bool is_refused, is_ending;
	uint64_t interval; /* the wall clock's time over the length of one */
	uint64_t first_ns; /* nothing up to this time is wanted */
	uint64_t ends_ns[INTERVALS_MAX]; /* of the latest intervals */
	size_t n_ended;

	int copy_fd; /* while the copy is being made */
	uint64_t copy_until_ns;
};

static uint64_t interval_now(const struct usage *usage)
{
	return clock_read_ns(CLOCK_REALTIME) / usage->context->daemon->config->usage_log_every_ns;
}

static uint64_t done_until_ns(const struct usage *usage)
{
	return MAX(usage->first_ns, usage_log_until_ns(usage->log));
}

static void ask_for_copy(struct usage *usage, uint64_t now_ns)
{
	uint64_t *oldest_end_ns = &usage->ends_ns[usage->n_ended++ % INTERVALS_MAX];
	usage->first_ns = MAX(usage->first_ns, *oldest_end_ns);
	*oldest_end_ns = now_ns;
	if (usage->copy_fd >= 0 || usage_log_is_busy(usage->log)) {
		usage_log_fail(usage->log, "the rows before these are still being written");
		return;
	}
	uint64_t from_ns = done_until_ns(usage);
	struct error err;
	usage->copy_until_ns = now_ns;
	usage->copy_fd = memfd_create("tracedd-usage", MFD_CLOEXEC);
	int r = usage->copy_fd < 0
			? error_set(&err, -errno, "making a file in memory")
			: source_copy_evidence(usage->context, from_ns + 1, usage->copy_fd, &err);
	if (r < 0) {
		closep(&usage->copy_fd);
		usage_log_fail(usage->log, err.text);
	}
}

static void usage_saved(void *state, const struct save_result *result)
{
	struct usage *usage = state;
	if (!result->lacks_events || usage->copy_fd < 0)
		return;
	if (result->error)
		usage_log_fail(usage->log, result->error->text);
	else
		usage_log_add(usage->log, take_fd(usage->copy_fd), usage->copy_until_ns,
			      result->cpu_ns);
	closep(&usage->copy_fd);
}

static void begin(struct usage *usage, uint64_t now_ns)
{
	struct error err;
	usage->interval = interval_now(usage);
	usage->first_ns = usage->first_ns ?: now_ns;
	usage->is_refused =
		cgroup_clock_start(&usage->clock, usage->context->daemon->sched, now_ns, &err) < 0;
	if (usage->is_refused)
		source_note(usage->context, "UsageLog= writes nothing: %s", err.text);
}

static void usage_tick(void *state)
{
	struct usage *usage = state;
	const struct source_context *context = usage->context;
	uint64_t now_ns = context->clock->settled_ns - 1;
	if (!usage_log_is_of(context->daemon->config, context->name)) {
		cgroup_clock_stop(&usage->clock);
		usage->first_ns = 0;
		return;
	}
	if (!usage->clock.object && !usage->is_refused && !usage->is_ending)
		begin(usage, now_ns);
	if (!usage->clock.object || (usage->interval == interval_now(usage) && !usage->is_ending))
		return;

	usage->interval = interval_now(usage);
	_cleanup_(evidence_chunk_deinit) struct evidence_chunk chunk = { 0 };
	_cleanup_(chunk_codec_freep) struct chunk_codec *codec = chunk_codec_new();
	cgroup_clock_put(&usage->clock, now_ns, &chunk);
	evidence_chunk_seal(&chunk, codec, context->spec->compression, context->sink);
	if (usage->is_ending)
		cgroup_clock_stop(&usage->clock);
	else
		ask_for_copy(usage, now_ns);
}

/* The last times stay in the ring. After a restart, the next daemon makes their rows. */
static void usage_end(void *state)
{
	((struct usage *)state)->is_ending = true;
}

static void usage_store(void *state, struct buffer *out)
{
	const struct usage *usage = state;
	uint64_t until_ns = done_until_ns(usage);
	if (usage->first_ns)
		buffer_put(out, &until_ns, sizeof(until_ns));
}

static int usage_start(const struct source_context *context, void **ret_state, struct error *err)
{
	struct usage_log *log = daemon_service_state(context->daemon, &usage_log_service);
	if (!log || !context->configured)
		return 0;
	struct usage *usage = *ret_state = malloc(sizeof(*usage));
	if (!usage)
		return error_no_memory(err);
	struct reader stored = source_stored(context);
	*usage = (struct usage){ context, log, .first_ns = reader_u64(&stored), .copy_fd = -1 };
	return 0;
}

static void usage_free(void *state, enum teardown how)
{
	struct usage *usage = state;
	cgroup_clock_stop(&usage->clock);
	closep(&usage->copy_fd);
	free(usage);
}

const struct source_type usage_source = {
	.name = "usage",
	.start = usage_start,
	.tick = usage_tick,
	.saved = usage_saved,
	.disable = usage_end,
	.hand_over = usage_end,
	.store = usage_store,
	.free = usage_free,
};
