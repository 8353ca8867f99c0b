#include "daemon/ftrace/ftrace_source.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/quantity.h"
#include "daemon/core/fd_store.h"
#include "daemon/ftrace/cpu_pipe.h"
#include "daemon/ftrace/events.h"
#include "daemon/ftrace/instance.h"
#include "daemon/ftrace/throttle.h"
#include "daemon/ftrace/tracefs.h"
#include "daemon/probes/function_graph.h"
#include "daemon/probes/probes.h"

#define TID_ROUNDS_MAX 8

struct cpu_slot {
	struct cpu_pipe *pipe;
	uint64_t offline_from_ns,
		offline_to_ns; /* as far as ticks have seen; 0 while it is online */
};

struct ftrace {
	struct session *session;
	struct instance_name name;
	int fd;
	bool is_kept; /* systemd has a copy of `fd` */
	bool is_draining, is_ending;
	struct buffer_shape shape;
	struct plan_set *plans;
	struct cpu_slot cpus[CPUS_MAX];
	struct cpu_set piped;

	struct throttle throttle;
	uint64_t paused_ns; /* if not 0: paused, and marked as a gap up to this time */
	uint64_t n_pauses;
};

static void ftrace_free(void *state, enum teardown how)
{
	struct ftrace *ftrace = state;
	struct daemon *daemon = ftrace->session->daemon;
	if (ftrace->is_draining)
		drain_remove(daemon->drain, ftrace);
	cpu_set_foreach(cpu, &ftrace->piped)
		cpu_pipe_free(ftrace->cpus[cpu].pipe);
	plan_set_free(ftrace->plans);

	if (how == TEARDOWN_STOP && ftrace->fd >= 0) {
		tracefs_remove_instance(daemon->tracefs, ftrace->name.text);
		if (ftrace->is_kept)
			fd_store_forget(ftrace->name.text);
	}
	closep(&ftrace->fd);
	free(ftrace);
}

static uint64_t wanted_buffer_bytes(const struct session *session)
{
	unsigned n_cpus = cpu_set_count(&session->daemon->online_cpus);
	return session->spec->buffer_per_cpu_bytes ?: instance_default_buffer_bytes(n_cpus);
}

static size_t chunk_bytes(const struct session *session)
{
	return transcoder_chunk_bytes(cpu_set_count(&session->daemon->online_cpus));
}

static int read_scope(struct ftrace *ftrace, struct error *err)
{
	struct tid_list tids = { 0 };
	int r = instance_read_tids(ftrace->fd, &tids, err);
	ftrace->session->scope_tids = tids.tids;
	ftrace->session->n_scope_tids = tids.n;
	return r;
}

static int list_threads(const struct session *session, struct tid_list *tids, struct error *err)
{
	tids->n = 0;
	for (size_t i = 0; i < session->spec->n_pids; i++) {
		int r = proc_list_threads(session->spec->pids[i], tids);
		if (r < 0 && r != -ESRCH)
			return error_set(err, r, "listing the threads of %d",
					 session->spec->pids[i]);
	}
	return 0;
}

/* A thread that starts while we list its process is missed, so go round until none does. */
static int narrow(struct ftrace *ftrace, struct error *err)
{
	struct session *session = ftrace->session;
	_cleanup_(tid_list_deinit) struct tid_list tids = { 0 };
	int r = list_threads(session, &tids, err);
	if (r == 0)
		r = instance_narrow(ftrace->fd, tids.tids, tids.n,
				    drain_thread_id(session->daemon->drain, 0), err);

	for (unsigned round = 0; r == 0 && tids.n > 0 && round < TID_ROUNDS_MAX; round++) {
		r = list_threads(session, &tids, err);
		tids.n = instance_drop_filtered(ftrace->fd, tids.tids, tids.n);
		if (r == 0)
			r = instance_add_tids(ftrace->fd, tids.tids, tids.n, err);
	}
	return r;
}

/*
 * The kernel drops an id from the filter when its task goes, but not if the task went first.
 * Whoever next got that id would be recorded, and might be another user.
 */
static int refuse_dead_tids(struct ftrace *ftrace, struct error *err)
{
	for (unsigned round = 0; round < TID_ROUNDS_MAX; round++) {
		_cleanup_(tid_list_deinit) struct tid_list tids = { 0 };
		struct proc_stat stat;
		int r = instance_read_tids(ftrace->fd, &tids, err);
		size_t n_living = 0;
		while (n_living < tids.n && proc_read_stat(tids.tids[n_living], &stat) == 0)
			n_living++;
		if (r < 0 || n_living == tids.n)
			return r;

		r = file_write(ftrace->fd, "set_event_pid", "", err);
		if (r == 0)
			r = narrow(ftrace, err);
		if (r < 0)
			return r;
	}
	return error_say(
		err, -EAGAIN,
		"the process's threads come and go too fast to attach to; use --only, or sudo");
}

static int create_instance(struct ftrace *ftrace, struct error *err)
{
	struct session *session = ftrace->session;
	struct tracefs *tracefs = session->daemon->tracefs;
	ftrace->fd = tracefs_make_instance(tracefs, ftrace->name.text, err);
	if (ftrace->fd < 0)
		return ftrace->fd;

	int r = instance_prepare(ftrace->fd, wanted_buffer_bytes(session), session->narrowed, err);
	if (r == 0 && session->narrowed)
		r = narrow(ftrace, err);
	if (r == 0 && session->narrowed && session->owner != 0)
		r = refuse_dead_tids(ftrace, err);
	if (r == 0 && session->spec->n_kprobes + session->spec->n_uprobes > 0) {
		struct probes_request probes = {
			.group = ftrace->name.text,
			.spec = session->spec,
			.uprobe_fds = session->request->uprobe_fds,
			.n_uprobe_fds = session->request->n_uprobe_fds,
			.is_configured = session->configured,
		};
		r = probes_define(tracefs_fd(tracefs), &probes, err);
	}
	return r < 0 ? r : function_graph_start(ftrace->fd, session->spec, err);
}

static int adopt_instance(struct ftrace *ftrace, struct error *err)
{
	struct session *session = ftrace->session;
	ftrace->fd = fd_store_take(session->daemon->store, ftrace->name.text);
	if (ftrace->fd < 0)
		return error_say(err, -ENOENT, "systemd did not keep its tracefs instance");

	ftrace->is_kept = true;
	if (!instance_is_tracing(ftrace->fd))
		ftrace->paused_ns = session->settled_ns;
	return 0;
}

static struct pipe_counts stored_counts(const struct session *session, unsigned cpu)
{
	struct reader stored = session_stored(session, &ftrace_source);
	struct pipe_counts counts;
	for (const void *bytes; (bytes = reader_bytes(&stored, sizeof(counts)));) {
		memcpy(&counts, bytes, sizeof(counts));
		if (counts.cpu == cpu)
			return counts;
	}
	return (struct pipe_counts){ .cpu = CPUS_MAX };
}

static int open_pipe(struct ftrace *ftrace, unsigned cpu, struct error *err)
{
	struct session *session = ftrace->session;
	struct pipe_counts counts = stored_counts(session, cpu);
	struct cpu_pipe_setup setup = {
		.instance_fd = ftrace->fd,
		.group = ftrace,
		.watermark_bytes = ftrace->shape.watermark_bytes,
		.counts = counts,
		.transcoder = {
			.plans = ftrace->plans,
			.cpu = cpu,
			.compression = session->spec->compression,
			.sink = session->sink,
			.chunk_bytes = chunk_bytes(session),
			.since_ns = session->settled_ns,
			.resumed = session->adopted,
			.lifetimes_only = !cpu_set_has(&session->cpus, cpu),
		},
	};
	int r = cpu_pipe_new(&setup, &ftrace->cpus[cpu].pipe, err);
	if (r == 0)
		cpu_set_add(&ftrace->piped, cpu);
	return r;
}

/* The kernel keeps an offline CPU's buffer, so a pipe stays open once its CPU has been online. */
static int open_new_pipes(struct ftrace *ftrace, struct error *err)
{
	struct session *session = ftrace->session;
	struct drain_source *sources = NULL;
	int r = 0;
	cpu_set_foreach(cpu, &session->daemon->possible_cpus) {
		bool has_buffer = cpu_set_has(&session->daemon->online_cpus, cpu) ||
				  stored_counts(session, cpu).cpu == cpu;
		if (!has_buffer || cpu_set_has(&ftrace->piped, cpu))
			continue;
		r = open_pipe(ftrace, cpu, err);
		if (r < 0)
			break;
		cpu_pipe_source(ftrace->cpus[cpu].pipe)->next = sources;
		sources = cpu_pipe_source(ftrace->cpus[cpu].pipe);
	}
	drain_add(session->daemon->drain, sources);
	ftrace->is_draining = true;
	return r;
}

static void find_marker_path(struct ftrace *ftrace)
{
	char *path = ftrace->session->marker_path;
	snprintf(path, sizeof(ftrace->session->marker_path),
		 "/sys/kernel/tracing/instances/%s/trace_marker", ftrace->name.text);
	if (access(path, F_OK) < 0)
		snprintf(path, sizeof(ftrace->session->marker_path), "/proc/%d/fd/%d/trace_marker",
			 getpid(), ftrace->fd);
}

static int ftrace_start(struct session *session, void **ret_state, struct error *err)
{
	uint64_t n_cpus = cpu_set_count(&session->daemon->online_cpus);
	int r = session_charge(session,
			       n_cpus * (wanted_buffer_bytes(session) + 2 * chunk_bytes(session)),
			       "the kernel's buffers", err);
	if (r < 0)
		return r;

	struct ftrace *ftrace = calloc(1, sizeof(*ftrace));
	if (!ftrace)
		return error_no_memory(err);
	ftrace->session = session;
	ftrace->name = instance_name_of(session->id);

	r = session->adopted ? adopt_instance(ftrace, err) : create_instance(ftrace, err);
	if (r == 0 && session->narrowed)
		r = read_scope(ftrace, err);
	if (r == 0)
		r = instance_read_shape(ftrace->fd, &ftrace->shape, err);
	if (r == 0)
		r = events_set_up(session, ftrace->fd, &ftrace->plans, err);
	if (r == 0)
		r = open_new_pipes(ftrace, err);
	if (r < 0) {
		ftrace_free(ftrace, TEARDOWN_STOP);
		return r;
	}

	find_marker_path(ftrace);
	*ret_state = ftrace;
	return 0;
}

static uint64_t count_read(const struct ftrace *ftrace)
{
	uint64_t n = 0;
	cpu_set_foreach(cpu, &ftrace->piped) {
		const struct pipe_counts *counts = cpu_pipe_counts(ftrace->cpus[cpu].pipe);
		n += counts->n_read + counts->n_overrun;
	}
	return n;
}

static int ftrace_enable(void *state, struct error *err)
{
	struct ftrace *ftrace = state;
	struct session *session = ftrace->session;
	ftrace->throttle = (struct throttle){ count_read(ftrace), session->settled_ns };
	if (session->adopted)
		return 0;

	ftrace->is_kept = session->spec->name[0];
	if (ftrace->is_kept)
		fd_store_keep(ftrace->name.text, ftrace->fd);
	return instance_set_tracing(ftrace->fd, true, err);
}

static int ftrace_widen(void *state, const int32_t *tids, size_t n_tids, struct error *err)
{
	struct ftrace *ftrace = state;
	int r = instance_add_tids(ftrace->fd, tids, n_tids, err);
	if (r == 0 && ftrace->session->spec->n_function_graphs > 0)
		r = function_graph_follow_pids(ftrace->fd, err);
	return r;
}

size_t session_drop_filtered(struct session *session, int32_t *tids, size_t n_tids)
{
	const struct ftrace *ftrace = session_source_state(session, &ftrace_source);
	return instance_drop_filtered(ftrace->fd, tids, n_tids);
}

static void mark_pause(struct ftrace *ftrace)
{
	struct gap gap = { GAP_PAUSED, 0, ftrace->paused_ns, clock_boot_ns() };
	cpu_set_foreach(cpu, &ftrace->piped)
		session_add_gap(ftrace->session, CHUNK_FTRACE, (int32_t)cpu, &gap);
	ftrace->paused_ns = gap.to_ns;
}

static uint64_t max_rate(const struct session *session)
{
	uint64_t ceiling = session->daemon->config->max_rate, own = session->spec->max_rate;
	return ceiling && own ? MIN(ceiling, own) : MAX(ceiling, own);
}

static void keep_to_rate(struct ftrace *ftrace)
{
	uint64_t rate = max_rate(ftrace->session), now_ns = clock_boot_ns();
	bool pause = throttle_update(&ftrace->throttle, rate, count_read(ftrace), now_ns) && rate;
	bool paused = ftrace->paused_ns != 0;
	if (pause != paused && !ftrace->is_ending &&
	    instance_set_tracing(ftrace->fd, !pause, NULL) < 0)
		pause = paused;

	if (paused)
		mark_pause(ftrace);
	if (pause && !paused) {
		ftrace->paused_ns = now_ns;
		ftrace->n_pauses++;
		session_note(ftrace->session,
			     "recording was paused for exceeding %s events a second",
			     format_count(rate).text);
	} else if (!pause) {
		ftrace->paused_ns = 0;
	}
}

/* An offline CPU does nothing, so the gap only says why it is silent. */
static void follow_offline_cpus(struct ftrace *ftrace)
{
	uint64_t checked_ns = ftrace->session->daemon->cpus_checked_ns;
	cpu_set_foreach(cpu, &ftrace->piped) {
		struct cpu_slot *slot = &ftrace->cpus[cpu];
		bool online = cpu_set_has(&ftrace->session->daemon->online_cpus, cpu);
		if (!online) {
			slot->offline_from_ns = slot->offline_from_ns ?: checked_ns;
			slot->offline_to_ns = checked_ns;
		}
		if (!slot->offline_from_ns || !(online || ftrace->session->cutting))
			continue;

		struct gap gap = { GAP_OFFLINE, 0, slot->offline_from_ns, slot->offline_to_ns };
		session_add_gap(ftrace->session, CHUNK_FTRACE, (int32_t)cpu, &gap);
		slot->offline_from_ns = online ? 0 : checked_ns;
	}
}

static void ftrace_flush(void *state)
{
	struct ftrace *ftrace = state;
	if (ftrace->is_draining)
		drain_flush(ftrace->session->daemon->drain, ftrace);
	if (ftrace->session->cutting)
		cpu_set_foreach(cpu, &ftrace->piped)
			cpu_pipe_mark_dropped(ftrace->cpus[cpu].pipe, ftrace->session->settled_ns);
	keep_to_rate(ftrace);
	follow_offline_cpus(ftrace);
}

static void ftrace_hand_over(void *state)
{
	struct ftrace *ftrace = state;
	drain_finish(ftrace->session->daemon->drain, ftrace);
	ftrace->is_draining = false;
	ftrace->is_ending = true;
}

static void ftrace_disable(void *state)
{
	struct ftrace *ftrace = state;
	struct error err;
	if (instance_set_tracing(ftrace->fd, false, &err) < 0)
		log_warning("%s", err.text);

	/* The second flush takes what was being written during the first. */
	drain_flush(ftrace->session->daemon->drain, ftrace);
	ftrace_hand_over(ftrace);
	cpu_set_foreach(cpu, &ftrace->piped)
		cpu_pipe_mark_unread(ftrace->cpus[cpu].pipe, ftrace->session->start_ns);
}

static void ftrace_cpus_changed(void *state)
{
	struct ftrace *ftrace = state;
	struct error err;
	unsigned n_before = cpu_set_count(&ftrace->piped);
	if (open_new_pipes(ftrace, &err) < 0 ||
	    session_charge(ftrace->session,
			   (cpu_set_count(&ftrace->piped) - n_before) * ftrace->shape.size_bytes,
			   "a new CPU's buffer", &err) < 0)
		session_note(ftrace->session, "after a CPU came online: %s", err.text);
}

static void ftrace_status(void *state, struct status_notes *notes)
{
	struct ftrace *ftrace = state;
	Tracedd__SessionStatus *status = status_message(notes);
	status->marker_path = ftrace->session->marker_path;
	status->buffer_per_cpu_bytes = ftrace->shape.size_bytes;
	status->paused = ftrace->paused_ns != 0;
	status_count(notes, "pauses", ftrace->n_pauses);

	const struct catalog *catalog = ftrace->session->catalog;
	for (size_t i = 0; i < catalog_count(catalog); i++) {
		const struct event_type *type = catalog_type(catalog, i);
		if (type->fallback)
			status_note(notes, "%s fell back to the generic form: %s", type->full_name,
				    type->fallback);
	}
}

static void ftrace_store(void *state, struct buffer *out)
{
	struct ftrace *ftrace = state;
	cpu_set_foreach(cpu, &ftrace->piped)
		buffer_put(out, cpu_pipe_counts(ftrace->cpus[cpu].pipe),
			   sizeof(struct pipe_counts));
}

const struct source_type ftrace_source = {
	.name = "ftrace",
	.start = ftrace_start,
	.enable = ftrace_enable,
	.flush = ftrace_flush,
	.disable = ftrace_disable,
	.hand_over = ftrace_hand_over,
	.widen = ftrace_widen,
	.cpus_changed = ftrace_cpus_changed,
	.status = ftrace_status,
	.store = ftrace_store,
	.free = ftrace_free,
};
