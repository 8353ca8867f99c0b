/* From a request, or from stored state, to a session that records. */
#include <sys/random.h>

#include "common/base/clock.h"
#include "common/control/session_options.h"
#include "common/host/pid_namespace.h"
#include "common/kernel/kernel_names.h"
#include "daemon/ftrace/tracefs.h"
#include "daemon/session/internal.h"
#include "daemon/session/policy.h"

static int choose_cpus(struct session *session, struct error *err)
{
	if (!session->spec->cpus[0])
		return 0;
	int r = cpu_set_parse(&session->context.cpus, session->spec->cpus, err);
	if (r < 0)
		return r;

	_cleanup_buffer_ struct buffer possible = { 0 };
	cpu_set_format(&session->daemon->possible_cpus, &possible);
	cpu_set_foreach(cpu, &session->context.cpus)
		if (!cpu_set_has(&session->daemon->possible_cpus, cpu))
			return error_say(err, -EINVAL, "there is no CPU %u; this machine has %s",
					 cpu, buffer_text(&possible));
	return 0;
}

static int choose_events(struct session *session, struct event_set *selection, struct error *err)
{
	bool adopted = session->context.adopted;
	int r = event_set_init(selection, tracefs_fd(session->daemon->tracefs), err);
	selection->is_lenient = adopted;
	if (r == 0)
		r = event_set_add_spec(selection, session->spec, err);
	if (r < 0)
		return r;

	session->sensitive |= policy_find_sensitive(session->spec, selection);
	r = adopted ? 0 : policy_check_content(&session->context, session->sensitive, err);
	if (policy_check_denied(&session->context, NULL) < 0)
		session->sensitive |= SENSITIVE_DENIED;
	return r;
}

static int start_sources(struct session *session, const Tracedd__StoredEntry *stored,
			 struct error *err)
{
	/* After a restart, a pid that was asked for may belong to another process. */
	if (!stored) {
		session->filter.pids = session->spec->pids;
		session->filter.n_pids = session->spec->n_pids;
		session->filter.refuses_dead_tids = session->owner != 0;
	}
	session->context.kernel = kernel_names_new_live(tracefs_fd(session->daemon->tracefs));
	int r = session->context.kernel ? sources_start(session, stored, err)
					: error_no_memory(err);
	if (r < 0)
		return r;

	kernel_names_trim(session->context.kernel);
	if (kernel_names_note(session->context.kernel))
		source_note(&session->context, "%s", kernel_names_note(session->context.kernel));
	return source_charge(&session->context, kernel_names_size_bytes(session->context.kernel),
			     "the kernel's symbols", err);
}

static int on_deadline(sd_event_source *source, uint64_t now_us, void *userdata)
{
	session_finish(userdata);
	return 0;
}

static int set_deadline(struct session *session, struct error *err)
{
	uint64_t deadline_us = clock_timer_us(session->clock.start_ns + session->spec->duration_ns);
	if (!session->spec->duration_ns)
		return 0;
	int r = sd_event_add_time(session->daemon->loop, &session->deadline, CLOCK_BOOTTIME,
				  deadline_us, 1, on_deadline, session);
	return r < 0 ? error_set(err, r, "setting the session's timer") : 0;
}

static int start_recording(struct session *session, const Tracedd__StoredEntry *stored,
			   struct error *err)
{
	_cleanup_(tid_list_deinit) struct tid_list threads = { 0 };
	int r = choose_cpus(session, err);
	if (r == 0)
		r = choose_events(session, session->context.startup->selection, err);
	if (r == 0)
		r = start_sources(session, stored, err);
	if (r == 0)
		r = task_filter_list(&session->filter, &threads, err);
	if (r < 0)
		return r;

	if (!stored) {
		task_tracker_cover(session->tracker, threads.tids, threads.n, true);
		session->clock.start_ns = session->clock.settled_ns = clock_boot_ns();
		session->rotation.cursor =
			(struct rotation_cursor){ session->clock.start_ns, session->ring->log.end };
	}
	r = sources_enable(session, stored, err);
	if (r < 0)
		return r;
	if (!stored)
		task_tracker_scan(session->tracker);
	r = set_deadline(session, err);
	if (r == 0)
		session_state_change(&session->state, SESSION_RECORDING);
	return r;
}

int session_launch(struct session *session, const struct session_request *request,
		   const Tracedd__StoredEntry *stored, struct error *err)
{
	_cleanup_(event_set_deinit) struct event_set selection = { 0 };
	struct source_startup startup = {
		.selection = &selection,
		.tracefs_fd = tracefs_fd(session->daemon->tracefs),
		.live_reader_pid = request->live ? request->client_pid : 0,
		.uprobe_fds = request->uprobe_fds,
		.n_uprobe_fds = request->n_uprobe_fds,
	};
	uint64_t bytes = session->kind == SESSION_ROTATING ? rotation_backlog_max_bytes(session)
							   : session_ring_bytes(session);

	session->context.startup = &startup;
	int r = source_charge(&session->context, bytes, "the ring", err);
	if (r == 0)
		r = chunk_queue_init(&session->queue, session->daemon->loop, session_on_chunks,
				     session, err);
	if (r == 0 && session->state == SESSION_STARTING)
		r = start_recording(session, stored, err);
	session->context.startup = NULL;
	if (r < 0)
		return r;

	session->rate = (struct event_rate){ session->clock.settled_ns, session->totals.n_events };
	struct session **link = &session->daemon->sessions;
	while (*link)
		link = &(*link)->next;
	*link = session;
	return 0;
}

static int translate_pids(struct session *session, int32_t client_pid, struct error *err)
{
	if (!proc_shows_host_pids()) {
		if (session->filter.is_narrowed)
			return error_say(
				err, -ENOTSUP,
				"tracedd runs in a pid namespace, where it cannot learn the "
				"kernel's process ids; record everything, or run it in the "
				"host's namespace");
		source_note(&session->context,
			    "tracedd runs in a pid namespace: tasks older than the "
			    "recording have no process, unit or name beyond what events say");
	}

	Tracedd__SessionSpec *spec = session->spec;
	for (size_t i = 0; i < spec->n_pids; i++) {
		int r = proc_translate_pid(client_pid ?: getpid(), spec->pids[i], &spec->pids[i],
					   err);
		if (r < 0)
			return r;
	}
	return 0;
}

static int open_output(struct session *session, const struct session_request *request,
		       struct error *err)
{
	if (session->kind != SESSION_STREAM)
		return stored_state_create(session, err);

	struct cut cut = {
		.reason = "record",
		.range = { session->clock.start_ns, UINT64_MAX },
		.fd = request->output_fd,
		.user = session->owner,
		.handler = ending_on_written,
		.userdata = session,
	};
	return session_cut(session, &cut, &session->stream, err);
}

int session_start(struct daemon *daemon, const struct session_request *request,
		  struct waiter *waiter, struct session **ret, struct error *err)
{
	int r = session_spec_check(request->spec, err);
	if (r == 0)
		r = policy_check_admission(daemon, request, err);
	if (r < 0)
		return r;

	struct session *session =
		session_alloc(daemon, request->spec, request->owner, !request->client_pid);
	if (!session)
		return error_no_memory(err);
	session->live = request->live;
	session->clock.settled_ns = clock_boot_ns();

	if (getrandom(session->id, sizeof(session->id), GRND_INSECURE) != sizeof(session->id))
		r = error_set(err, -errno, "making the session's id");
	if (r == 0)
		r = translate_pids(session, request->client_pid, err);
	if (r == 0)
		r = ring_new(&session->ring, err);
	if (r == 0)
		r = session_launch(session, request, NULL, err);
	if (r == 0)
		r = open_output(session, request, err);
	if (r < 0) {
		session_free(session, TEARDOWN_STOP);
		return r;
	}

	session->waiter = waiter;
	if (waiter)
		waiter->session = session;
	*ret = session;
	return 0;
}
