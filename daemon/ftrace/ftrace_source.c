#include "daemon/ftrace/ftrace_source.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "daemon/core/fd_store.h"
#include "daemon/ftrace/cpu_pipe.h"
#include "daemon/ftrace/events.h"
#include "daemon/ftrace/instance.h"
#include "daemon/ftrace/throttle.h"
#include "daemon/ftrace/tracefs.h"
#include "daemon/perf/process_files.h"
#include "daemon/probes/function_graph.h"
#include "daemon/probes/probes.h"
#include "daemon/scheduler/scheduler.h"

struct cpu_slot {
	struct cpu_pipe *pipe;
	uint64_t flushed_ns;
	bool is_failing;
	uint64_t offline_from_ns,
		offline_to_ns; /* as far as ticks have seen; 0 while it is online */
};

struct ftrace {
	const struct source_context *context;
	struct instance_name name;
	int fd;
	char marker_path[128];
	struct task_follower pid_filter;
	bool is_kept; /* systemd has a copy of `fd` */
	bool has_function_graph, is_draining, is_ending;
	struct buffer_shape shape;
	struct plan_set *plans;
	struct scheduler *scheduler; /* NULL, or it has records for the pipes to merge */
	struct syscall_abis *abis;
	struct cpu_slot cpus[CPUS_MAX];
	struct cpu_set piped;

	struct throttle throttle;
	uint64_t paused_ns; /* if not 0: paused, and marked as a gap up to this time */
	uint64_t n_pauses, n_failed_reads;
};

static void ftrace_free(void *state, enum teardown how)
{
	struct ftrace *ftrace = state;
	struct daemon *daemon = ftrace->context->daemon;
	task_filter_detach(ftrace->context->filter, &ftrace->pid_filter);
	if (ftrace->is_draining)
		drain_remove(daemon->drain, ftrace);
	cpu_set_foreach(cpu, &ftrace->piped)
		cpu_pipe_free(ftrace->cpus[cpu].pipe);
	plan_set_free(ftrace->plans);
	syscall_abis_free(ftrace->abis);

	if (how == TEARDOWN_STOP && ftrace->fd >= 0) {
		tracefs_remove_instance(daemon->tracefs, ftrace->name.text);
		if (ftrace->is_kept)
			fd_store_forget(ftrace->name.text);
	}
	closep(&ftrace->fd);
	free(ftrace);
}

/* With the scheduler's events in BPF's buffers, those of lifetimes and rules may be all that is
 * left. */
static bool has_only_rare_events(const struct source_context *context)
{
	const Tracedd__SessionSpec *spec = context->spec;
	for (size_t i = 0; i < spec->n_presets; i++)
		if (!text_equal(spec->presets[i], "sched") &&
		    !text_equal(spec->presets[i], "spans") &&
		    !text_equal(spec->presets[i], "stalls"))
			return false;
	return context->startup->scheduler &&
	       spec->n_events + spec->n_kprobes + spec->n_uprobes + spec->n_function_graphs == 0;
}

static uint64_t wanted_buffer_bytes(const struct source_context *context)
{
	unsigned n_cpus = cpu_set_count(&context->daemon->online_cpus);
	return context->spec->buffer_per_cpu_bytes
		       ?: instance_default_buffer_bytes(n_cpus) /
				  (has_only_rare_events(context) ? 4 : 1);
}

static size_t chunk_bytes(const struct source_context *context)
{
	return transcoder_chunk_bytes(cpu_set_count(&context->daemon->online_cpus));
}

static int pid_filter_replace(struct task_follower *follower, const int32_t *tids, size_t n_tids,
			      struct error *err)
{
	const struct ftrace *ftrace = container_of(follower, struct ftrace, pid_filter);
	return instance_narrow(ftrace->fd, tids, n_tids,
			       drain_thread_id(ftrace->context->daemon->drain, 0), err);
}

static int pid_filter_add(struct task_follower *follower, const int32_t *tids, size_t n_tids,
			  struct error *err)
{
	const struct ftrace *ftrace = container_of(follower, struct ftrace, pid_filter);
	int r = instance_add_tids(ftrace->fd, tids, n_tids, err);
	if (r == 0 && ftrace->has_function_graph)
		r = function_graph_follow_pids(ftrace->fd, err);
	return r;
}

static int pid_filter_list(struct task_follower *follower, struct tid_list *list, struct error *err)
{
	return instance_read_tids(container_of(follower, struct ftrace, pid_filter)->fd, list, err);
}

/* Files are cut by our clock, so events on another would vanish from them. */
static int check_clock(const struct ftrace *ftrace, struct error *err)
{
	struct cpu_stats stats;
	uint64_t before_s = clock_boot_ns() / NS_PER_S;
	unsigned cpu = cpu_set_next(&ftrace->context->daemon->online_cpus, 0);
	if (instance_read_stats(ftrace->fd, cpu, &stats) < 0 || stats.now_s == 0 ||
	    (stats.now_s + 1 >= before_s && stats.now_s <= clock_boot_ns() / NS_PER_S + 1))
		return 0;
	return error_say(
		err, -ETIME,
		"the kernel has been up for %ju s, but the daemon's clock says %ju s; run it "
		"outside its time namespace, or let it read /proc/self/timens_offsets",
		(uintmax_t)stats.now_s, (uintmax_t)before_s);
}

static int create_instance(struct ftrace *ftrace, struct error *err)
{
	const struct source_context *context = ftrace->context;
	struct tracefs *tracefs = context->daemon->tracefs;
	ftrace->fd = tracefs_make_instance(tracefs, ftrace->name.text, err);
	if (ftrace->fd < 0)
		return ftrace->fd;

	int r = instance_prepare(ftrace->fd, wanted_buffer_bytes(context),
				 context->filter->is_narrowed, err);
	if (r == 0)
		r = check_clock(ftrace, err);
	if (r == 0)
		r = task_filter_attach(context->filter, &ftrace->pid_filter, false, err);
	if (r == 0 && context->spec->n_kprobes + context->spec->n_uprobes > 0) {
		struct probes_request probes = {
			.group = ftrace->name.text,
			.spec = context->spec,
			.uprobe_fds = context->startup->uprobe_fds,
			.n_uprobe_fds = context->startup->n_uprobe_fds,
			.is_configured = context->configured,
			.files = daemon_service_state(context->daemon, &process_files_service),
		};
		r = probes_define(tracefs_fd(tracefs), &probes, err);
	}
	return r < 0 ? r : function_graph_start(ftrace->fd, context->spec, err);
}

static int adopt_instance(struct ftrace *ftrace, struct error *err)
{
	const struct source_context *context = ftrace->context;
	ftrace->fd = fd_store_take(context->daemon->store, ftrace->name.text);
	if (ftrace->fd < 0)
		return error_say(err, -ENOENT, "systemd did not keep its tracefs instance");

	ftrace->is_kept = true;
	if (!instance_is_tracing(ftrace->fd))
		ftrace->paused_ns = context->clock->settled_ns;
	return task_filter_attach(context->filter, &ftrace->pid_filter, true, err);
}

static struct pipe_counts stored_counts(const struct source_context *context, unsigned cpu)
{
	struct reader stored = source_stored(context);
	struct pipe_counts counts;
	for (const void *bytes; (bytes = reader_bytes(&stored, sizeof(counts)));) {
		memcpy(&counts, bytes, sizeof(counts));
		if (counts.cpu == cpu)
			return counts;
	}
	return (struct pipe_counts){ .cpu = CPUS_MAX };
}

static int open_pipe(struct ftrace *ftrace, unsigned cpu, struct drain_source **sources,
		     struct error *err)
{
	const struct source_context *context = ftrace->context;
	struct pipe_counts counts = stored_counts(context, cpu);
	struct cpu_pipe_setup setup = {
		.instance_fd = ftrace->fd,
		.group = ftrace,
		.watermark_bytes = ftrace->shape.watermark_bytes,
		.abis = ftrace->abis,
		.counts = counts,
		.transcoder = {
			.plans = ftrace->plans,
			.cpu = cpu,
			.compression = context->spec->compression,
			.sink = context->sink,
			.chunk_bytes = chunk_bytes(context),
			.since_ns = context->clock->settled_ns,
			.resumed = context->adopted,
			.lifetimes_only = !cpu_set_has(&context->cpus, cpu),
		},
	};
	struct cpu_pipe *pipe;
	int r = cpu_pipe_new(&setup, &pipe, err);
	if (r < 0)
		return r;
	r = ftrace->scheduler ? cpu_pipe_merge(pipe, ftrace->scheduler, sources, err) : 0;
	if (r < 0) {
		cpu_pipe_free(pipe);
		return r;
	}

	ftrace->cpus[cpu].pipe = pipe;
	ftrace->cpus[cpu].flushed_ns = context->clock->settled_ns;
	cpu_set_add(&ftrace->piped, cpu);
	cpu_pipe_source(pipe)->next = *sources;
	*sources = cpu_pipe_source(pipe);
	return 0;
}

/* The kernel keeps an offline CPU's buffer, so a pipe stays open once its CPU has been online. */
static int open_new_pipes(struct ftrace *ftrace, struct error *err)
{
	const struct source_context *context = ftrace->context;
	struct drain_source *sources = NULL;
	int r = 0;
	cpu_set_foreach(cpu, &context->daemon->possible_cpus) {
		bool has_buffer = cpu_set_has(&context->daemon->online_cpus, cpu) ||
				  stored_counts(context, cpu).cpu == cpu;
		if (!has_buffer || cpu_set_has(&ftrace->piped, cpu))
			continue;
		r = open_pipe(ftrace, cpu, &sources, err);
		if (r < 0)
			break;
	}
	drain_add(context->daemon->drain, sources);
	ftrace->is_draining = true;
	return r;
}

static void find_marker_path(struct ftrace *ftrace)
{
	char *path = ftrace->marker_path;
	snprintf(path, sizeof(ftrace->marker_path), "/sys/kernel/tracing/instances/%s/trace_marker",
		 ftrace->name.text);
	if (access(path, F_OK) < 0)
		snprintf(path, sizeof(ftrace->marker_path), "/proc/%d/fd/%d/trace_marker", getpid(),
			 ftrace->fd);
}

static int ftrace_start(const struct source_context *context, void **ret_state, struct error *err)
{
	uint64_t n_cpus = cpu_set_count(&context->daemon->online_cpus);
	int r = source_charge(context,
			      n_cpus * (wanted_buffer_bytes(context) + 2 * chunk_bytes(context)),
			      "the kernel's buffers", err);
	if (r < 0)
		return r;

	struct ftrace *ftrace = calloc(1, sizeof(*ftrace));
	if (!ftrace)
		return error_no_memory(err);
	ftrace->context = context;
	ftrace->scheduler = context->startup->scheduler;
	ftrace->name = instance_name_of(context->id);
	ftrace->pid_filter =
		(struct task_follower){ pid_filter_replace, pid_filter_add, pid_filter_list };

	r = context->adopted ? adopt_instance(ftrace, err) : create_instance(ftrace, err);
	ftrace->has_function_graph = context->spec->n_function_graphs > 0;
	if (r == 0)
		r = instance_read_shape(ftrace->fd, &ftrace->shape, err);
	if (r == 0)
		r = syscall_abis_new(context, &ftrace->abis, err);
	if (r == 0)
		r = events_set_up(context, ftrace->fd, syscall_abis_history(ftrace->abis),
				  &ftrace->plans, err);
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
	uint64_t n = ftrace->scheduler ? scheduler_count_records(ftrace->scheduler) : 0;
	cpu_set_foreach(cpu, &ftrace->piped) {
		const struct pipe_counts *counts = cpu_pipe_counts(ftrace->cpus[cpu].pipe);
		n += counts->n_read + counts->n_overrun;
	}
	return n;
}

/* The lifetime events, which name the tasks, begin first and end last. */
static int set_tracing(struct ftrace *ftrace, bool on, struct error *err)
{
	if (ftrace->scheduler && !on)
		scheduler_set_recording(ftrace->scheduler, false);
	int r = instance_set_tracing(ftrace->fd, on, err);
	if (ftrace->scheduler && (r == 0 ? on : !on && !ftrace->is_ending))
		scheduler_set_recording(ftrace->scheduler, true);
	return r;
}

static void mark_all_cpus(struct ftrace *ftrace, const struct gap *gap)
{
	cpu_set_foreach(cpu, &ftrace->piped)
		source_add_gap(ftrace->context, CHUNK_FTRACE, (int32_t)cpu, gap);
}

static void resume(struct ftrace *ftrace)
{
	if (ftrace->scheduler)
		scheduler_set_recording(ftrace->scheduler, !ftrace->paused_ns);
	uint64_t since_ns = ftrace->context->startup->unrecorded_since_ns;
	if (since_ns)
		mark_all_cpus(ftrace, &(struct gap){ GAP_RESTART, 0, since_ns, clock_boot_ns() });
}

static int ftrace_enable(void *state, struct error *err)
{
	struct ftrace *ftrace = state;
	const struct source_context *context = ftrace->context;
	ftrace->throttle = (struct throttle){ count_read(ftrace), context->clock->settled_ns };
	if (context->adopted) {
		resume(ftrace);
		return 0;
	}

	ftrace->is_kept = context->spec->name[0];
	if (ftrace->is_kept)
		fd_store_keep(ftrace->name.text, ftrace->fd);
	return set_tracing(ftrace, true, err);
}

const char *ftrace_marker_path(const void *state)
{
	return ((const struct ftrace *)state)->marker_path;
}

static void mark_pause(struct ftrace *ftrace)
{
	struct gap gap = { GAP_PAUSED, 0, ftrace->paused_ns, clock_boot_ns() };
	mark_all_cpus(ftrace, &gap);
	ftrace->paused_ns = gap.to_ns;
}

static uint64_t max_rate(const struct source_context *context)
{
	uint64_t ceiling = context->daemon->config->max_rate, own = context->spec->max_rate;
	return ceiling && own ? MIN(ceiling, own) : MAX(ceiling, own);
}

static void keep_to_rate(struct ftrace *ftrace)
{
	uint64_t rate = max_rate(ftrace->context), now_ns = clock_boot_ns();
	bool pause = throttle_update(&ftrace->throttle, rate, count_read(ftrace), now_ns) && rate;
	bool paused = ftrace->paused_ns != 0;
	if (pause != paused && !ftrace->is_ending && set_tracing(ftrace, !pause, NULL) < 0)
		pause = paused;

	if (paused)
		mark_pause(ftrace);
	if (pause && !paused) {
		ftrace->paused_ns = now_ns;
		ftrace->n_pauses++;
		source_note(ftrace->context,
			    "recording was paused for exceeding %s events a second",
			    format_count(rate).text);
	} else if (!pause) {
		ftrace->paused_ns = 0;
	}
}

/* An offline CPU does nothing, so the gap only says why it is silent. */
static void follow_offline_cpus(struct ftrace *ftrace)
{
	uint64_t checked_ns = ftrace->context->daemon->cpus_checked_ns;
	cpu_set_foreach(cpu, &ftrace->piped) {
		struct cpu_slot *slot = &ftrace->cpus[cpu];
		bool online = cpu_set_has(&ftrace->context->daemon->online_cpus, cpu);
		if (!online) {
			slot->offline_from_ns = slot->offline_from_ns ?: checked_ns;
			slot->offline_to_ns = checked_ns;
		}
		if (!slot->offline_from_ns || !(online || ftrace->context->clock->cutting))
			continue;

		struct gap gap = { GAP_OFFLINE, 0, slot->offline_from_ns, slot->offline_to_ns };
		source_add_gap(ftrace->context, CHUNK_FTRACE, (int32_t)cpu, &gap);
		slot->offline_from_ns = online ? 0 : checked_ns;
	}
}

/* The kernel keeps what cannot be read, but a file that is cut meanwhile lacks it. */
static void report_failing_pipes(struct ftrace *ftrace)
{
	const struct source_context *context = ftrace->context;
	cpu_set_foreach(cpu, &ftrace->piped) {
		struct cpu_slot *slot = &ftrace->cpus[cpu];
		int code = cpu_pipe_error(slot->pipe);
		struct gap gap = { GAP_DROPPED, 0, MAX(slot->flushed_ns, context->clock->start_ns),
				   clock_boot_ns() };
		slot->flushed_ns = gap.to_ns;
		if (code < 0) {
			ftrace->n_failed_reads++;
			source_add_gap(context, CHUNK_FTRACE, (int32_t)cpu, &gap);
		}
		if (code < 0 && !slot->is_failing) {
			log_warning("cannot read the kernel's events of CPU %u: %s", cpu,
				    strerror(-code));
			source_note(
				context,
				"reading the kernel's events failed, which is marked as gaps: %s; "
				"`tracectl doctor` may tell why",
				strerror(-code));
		}
		slot->is_failing = code < 0;
	}
}

static void ftrace_flush(void *state)
{
	struct ftrace *ftrace = state;
	if (ftrace->is_draining) {
		drain_flush(ftrace->context->daemon->drain, ftrace);
		report_failing_pipes(ftrace);
	}
	if (ftrace->context->clock->cutting)
		cpu_set_foreach(cpu, &ftrace->piped)
			cpu_pipe_mark_dropped(ftrace->cpus[cpu].pipe,
					      ftrace->context->clock->settled_ns);
	syscall_abis_forget(ftrace->abis, ftrace->context->clock->settled_ns);
	keep_to_rate(ftrace);
	follow_offline_cpus(ftrace);
}

static void ftrace_hand_over(void *state)
{
	struct ftrace *ftrace = state;
	drain_finish(ftrace->context->daemon->drain, ftrace);
	ftrace->is_draining = false;
	ftrace->is_ending = true;
}

static void ftrace_disable(void *state)
{
	struct ftrace *ftrace = state;
	struct error err;
	ftrace->is_ending = true;
	if (set_tracing(ftrace, false, &err) < 0)
		log_warning("%s", err.text);

	/* The second flush takes what was being written during the first. */
	drain_flush(ftrace->context->daemon->drain, ftrace);
	report_failing_pipes(ftrace);
	ftrace_hand_over(ftrace);
	cpu_set_foreach(cpu, &ftrace->piped)
		cpu_pipe_mark_unread(ftrace->cpus[cpu].pipe, ftrace->context->clock->start_ns);
}

static void ftrace_cpus_changed(void *state)
{
	struct ftrace *ftrace = state;
	struct error err;
	unsigned n_before = cpu_set_count(&ftrace->piped);
	if (open_new_pipes(ftrace, &err) < 0 ||
	    source_charge(ftrace->context,
			  (cpu_set_count(&ftrace->piped) - n_before) * ftrace->shape.size_bytes,
			  "a new CPU's buffer", &err) < 0)
		source_note(ftrace->context, "after a CPU came online: %s", err.text);
}

static void ftrace_status(void *state, struct status_notes *notes)
{
	struct ftrace *ftrace = state;
	Tracedd__SessionStatus *status = &notes->message;
	status->marker_path = ftrace->marker_path;
	if (!ftrace->scheduler) {
		status->sched_source = (char *)"ftrace";
		status->buffer_per_cpu_bytes = ftrace->shape.size_bytes;
	}
	status->paused = ftrace->paused_ns != 0;
	status_count(notes, "pauses", ftrace->n_pauses);
	status_count(notes, "failed_reads", ftrace->n_failed_reads);

	const struct catalog *catalog = ftrace->context->catalog;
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
	.cpus_changed = ftrace_cpus_changed,
	.status = ftrace_status,
	.store = ftrace_store,
	.free = ftrace_free,
};
