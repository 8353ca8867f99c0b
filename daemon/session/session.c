/* Making and freeing a session. */
#include <stdarg.h>
#include <sys/random.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/control/session_options.h"
#include "common/host/pid_namespace.h"
#include "common/kernel/kernel_names.h"
#include "daemon/ftrace/tracefs.h"
#include "daemon/session/core.h"
#include "daemon/session/policy.h"
#include "daemon/tasks/proc.h"

#define RING_DEFAULT_BYTES (64 * MIB)
/* A rotating session's history is in its files. */
#define ROTATING_RING_DEFAULT_BYTES (8 * MIB)

struct session *session_alloc(struct daemon *daemon, const Tracedd__SessionSpec *spec, uid_t owner,
			      bool configured)
{
	_cleanup_free_ struct session *session = calloc(1, sizeof(*session));
	struct session_core *core = session ? calloc(1, sizeof(*core)) : NULL;
	if (!core)
		return NULL;

	*core = (struct session_core){
		.kind = !spec->name[0]				? SESSION_STREAM
			: spec->rotate_bytes || spec->rotate_ns ? SESSION_ROTATING
								: SESSION_RING,
		.charge = { .budget = daemon->budget, .user = owner },
		.state.fd = -1,
		.ending.fd = -1,
	};
	*session = (struct session){
		.daemon = daemon,
		.spec = message_copy(&spec->base),
		.owner = owner,
		.configured = configured,
		.cpus = daemon->possible_cpus,
		.sink = &core->queue.sink,
		.catalog = catalog_new(),
		.tasks = task_table_new(),
		.narrowed = spec->n_pids || spec->n_units || spec->n_cgroups,
		.core = core,
	};
	text_copy(session->name, sizeof(session->name), spec->name);
	core->tracker = task_tracker_new(
		&(struct task_tracker_setup){ session->tasks, session->narrowed, spec->cmdlines });

	if (session->spec && session->catalog && session->tasks && core->tracker)
		return take_ptr(session);
	session_free(take_ptr(session), TEARDOWN_STOP);
	return NULL;
}

void session_free(struct session *session, enum teardown how)
{
	if (!session)
		return;
	struct session_core *core = session->core;
	for (struct session **link = &session->daemon->sessions; *link; link = &(*link)->next) {
		if (*link == session) {
			*link = session->next;
			break;
		}
	}

	if (core->waiter)
		core->waiter->session = NULL;
	struct output *outputs[] = { core->stream, core->ending.output, core->rotation.output };
	array_foreach(output, outputs)
		if (*output)
			output_cancel(*output);
	outputs_detach(session->daemon, session);
	for (size_t i = 0; i < core->n_saves; i++)
		message_free(core->saves[i].firings);

	sources_free(session, how);
	if (how == TEARDOWN_STOP && core->state.fd >= 0)
		state_forget(session->id);

	sd_event_source_disable_unref(core->deadline);
	closep(&core->ending.fd);
	memlog_deinit(&core->state);
	chunk_queue_deinit(&core->queue);
	ring_unref(core->ring);
	task_tracker_free(core->tracker);
	interner_deinit(&core->notes);
	charge_release(&core->charge);
	free(core);

	free(session->scope_tids);
	task_table_free(session->tasks);
	catalog_free(session->catalog);
	kernel_names_free(session->kernel);
	message_free(session->spec);
	free(session);
}

uint64_t session_ring_bytes(const struct session *session)
{
	switch (session->core->kind) {
	case SESSION_RING:
		return session->spec->ring_bytes ?: RING_DEFAULT_BYTES;
	case SESSION_ROTATING:
		return session->spec->ring_bytes ?: ROTATING_RING_DEFAULT_BYTES;
	default:
		return 0;
	}
}

uint64_t session_history_start_ns(const struct session *session)
{
	return MIN(MAX(session->start_ns, session->core->ring->log.tail_ns), session->settled_ns);
}

static int choose_cpus(struct session *session, struct error *err)
{
	if (!session->spec->cpus[0])
		return 0;
	int r = cpu_set_parse(&session->cpus, session->spec->cpus, err);
	if (r < 0)
		return r;

	_cleanup_buffer_ struct buffer possible = { 0 };
	cpu_set_format(&session->daemon->possible_cpus, &possible);
	cpu_set_foreach(cpu, &session->cpus)
		if (!cpu_set_has(&session->daemon->possible_cpus, cpu))
			return error_say(err, -EINVAL, "there is no CPU %u; this machine has %s",
					 cpu, buffer_text(&possible));
	return 0;
}

static int start_sources(struct session *session, struct error *err)
{
	struct session_core *core = session->core;
	session->kernel = kernel_names_new_live(tracefs_fd(session->daemon->tracefs));
	if (!session->kernel)
		return error_no_memory(err);

	_cleanup_(event_set_deinit) struct event_set selection = { 0 };
	int r = event_set_init(&selection, tracefs_fd(session->daemon->tracefs), err);
	selection.is_lenient = session->adopted;
	if (r == 0)
		r = event_set_add_spec(&selection, session->spec, err);
	if (r < 0)
		return r;

	session->selection = &selection;
	core->sensitive |= policy_find_sensitive(session->spec, &selection);
	r = session->adopted ? 0 : policy_check_content(session, core->sensitive, err);
	if (policy_check_denied(session, NULL) < 0)
		core->sensitive |= SENSITIVE_DENIED;
	if (r == 0)
		r = sources_start(session, err);
	session->selection = NULL;
	if (r < 0)
		return r;

	kernel_names_trim(session->kernel);
	if (kernel_names_note(session->kernel))
		session_note(session, "%s", kernel_names_note(session->kernel));
	return session_charge(session, kernel_names_size_bytes(session->kernel),
			      "the kernel's symbols", err);
}

static int on_deadline(sd_event_source *source, uint64_t now_us, void *userdata)
{
	session_finish(userdata);
	return 0;
}

static int set_deadline(struct session *session, struct error *err)
{
	uint64_t deadline_us = (session->start_ns + session->spec->duration_ns) / NS_PER_US + 1;
	if (!session->spec->duration_ns)
		return 0;
	int r = sd_event_add_time(session->daemon->loop, &session->core->deadline, CLOCK_BOOTTIME,
				  deadline_us, 1, on_deadline, session);
	return r < 0 ? error_set(err, r, "setting the session's timer") : 0;
}

static int start_recording(struct session *session, struct error *err)
{
	struct session_core *core = session->core;
	int r = choose_cpus(session, err);
	if (r == 0)
		r = start_sources(session, err);
	if (r < 0)
		return r;

	task_tracker_cover(core->tracker, session->scope_tids, session->n_scope_tids,
			   !session->adopted);
	if (!session->adopted) {
		session->start_ns = session->settled_ns = clock_boot_ns();
		core->rotation.cursor =
			(struct rotation_cursor){ session->start_ns, core->ring->log.end };
	}
	r = sources_enable(session, err);
	if (r < 0)
		return r;
	if (!session->adopted)
		task_tracker_scan(core->tracker);
	return set_deadline(session, err);
}

int session_launch(struct session *session, const struct session_request *request,
		   struct error *err)
{
	struct session_core *core = session->core;
	uint64_t bytes = core->kind == SESSION_ROTATING ? rotation_backlog_max_bytes(session)
							: session_ring_bytes(session);
	int r = session_charge(session, bytes, "the ring", err);
	if (r == 0)
		r = chunk_queue_init(&core->queue, session->daemon->loop, session_on_chunks,
				     session, err);

	session->request = request;
	if (r == 0 && !core->halted)
		r = start_recording(session, err);
	session->request = NULL;
	if (r < 0)
		return r;

	core->rate_since_ns = session->settled_ns;
	core->rate_since_events = core->totals.n_events;
	struct session **link = &session->daemon->sessions;
	while (*link)
		link = &(*link)->next;
	*link = session;
	return 0;
}

static int translate_pids(struct session *session, int32_t client_pid, struct error *err)
{
	if (!proc_shows_host_pids()) {
		if (session->narrowed)
			return error_say(
				err, -ENOTSUP,
				"tracedd runs in a pid namespace, where it cannot learn the "
				"kernel's process ids; record everything, or run it in the "
				"host's namespace");
		session_note(session,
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
	if (session->core->kind != SESSION_STREAM)
		return state_create(session, err);

	struct cut cut = {
		.reason = "record",
		.range = { session->start_ns, UINT64_MAX },
		.fd = request->output_fd,
		.user = session->owner,
		.handler = ending_on_written,
		.userdata = session,
	};
	return session_cut(session, &cut, &session->core->stream, err);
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
	session->core->live = request->live;
	session->settled_ns = clock_boot_ns();

	if (getrandom(session->id, sizeof(session->id), GRND_INSECURE) != sizeof(session->id))
		r = error_set(err, -errno, "making the session's id");
	if (r == 0)
		r = translate_pids(session, request->client_pid, err);
	if (r == 0)
		r = ring_new(&session->core->ring, err);
	if (r == 0)
		r = session_launch(session, request, err);
	if (r == 0)
		r = open_output(session, request, err);
	if (r < 0) {
		session_free(session, TEARDOWN_STOP);
		return r;
	}

	session->core->waiter = waiter;
	if (waiter)
		waiter->session = session;
	*ret = session;
	return 0;
}

struct session *session_find(const struct daemon *daemon, const char *name)
{
	for (struct session *session = daemon->sessions; session && *name; session = session->next)
		if (!session->core->retired && text_equal(session->name, name))
			return session;
	return NULL;
}

bool session_is_managed_by(const struct session *session, uid_t user)
{
	return user == 0 || session->owner == user;
}

bool session_is_visible_to(const struct session *session, uid_t user)
{
	return session->configured || session_is_managed_by(session, user);
}

bool session_has_preset(const struct session *session, const char *preset)
{
	return spec_has_preset(session->spec, preset);
}

bool session_covers(const struct session *session, int32_t tid)
{
	return task_tracker_covers(session->core->tracker, tid);
}

int session_charge(struct session *session, uint64_t bytes, const char *what, struct error *err)
{
	/* A budget that was lowered meanwhile must not cost a running session its history. */
	if (session->core->stored) {
		charge_force(&session->core->charge, bytes);
		return 0;
	}
	return charge_add(&session->core->charge, bytes, what, err);
}

void session_note(struct session *session, const char *format, ...)
{
	char text[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	struct interner *notes = &session->core->notes;
	if (notes->n_items >= SESSION_NOTES_MAX)
		text_copy(text, sizeof(text), "further notes were left out");
	bool is_new = false;
	if (!interner_add(notes, text, strlen(text), &is_new) || !is_new)
		return;

	session->core->checkpoint_bytes = 0;
	if (session->name[0] && !session->core->stored)
		log_warning("session %s: %s", session->name, text);
}

size_t session_list_notes(const struct session *session, char *notes[static SESSION_NOTES_MAX + 1])
{
	const struct interner *all = &session->core->notes;
	for (size_t i = 0; i < all->n_items; i++)
		notes[i] = all->items[i]->bytes;
	return all->n_items;
}

const char *session_next_note(const struct session *session, size_t *n_told)
{
	const struct interned *note = interner_get(&session->core->notes, *n_told + 1);
	*n_told += note != NULL;
	return note ? note->bytes : NULL;
}
