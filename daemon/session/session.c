/* Making, finding and freeing a session. */
#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/control/session_options.h"
#include "common/kernel/kernel_names.h"
#include "daemon/containers/containers.h"
#include "daemon/core/closer.h"
#include "daemon/session/internal.h"

#define RING_DEFAULT_BYTES (64 * MIB)
/* A rotating session's history is in its files. */
#define ROTATING_RING_DEFAULT_BYTES (8 * MIB)

static enum session_kind kind_of(const Tracedd__SessionSpec *spec)
{
	if (!spec->name[0])
		return SESSION_STREAM;
	return spec->rotate_bytes || spec->rotate_ns ? SESSION_ROTATING : SESSION_RING;
}

/* start.c adds what is known only later. */
static struct source_context context_of(struct session *session)
{
	return (struct source_context){
		.daemon = session->daemon,
		.name = session->name,
		.id = session->id,
		.spec = session->spec,
		.owner = session->owner,
		.configured = session->configured,
		.cpus = session->daemon->possible_cpus,
		.filter = &session->filter,
		.sink = &session->queue.sink,
		.clock = &session->clock,
		.charge = &session->charge,
		.catalog = session->catalog,
		.tasks = session->tasks,
		.ops = &session_context_ops,
		.userdata = session,
	};
}

struct session *session_alloc(struct daemon *daemon, const Tracedd__SessionSpec *spec, uid_t owner,
			      bool configured)
{
	struct session *session = malloc(sizeof(*session));
	if (!session)
		return NULL;

	*session = (struct session){
		.daemon = daemon,
		.spec = message_copy(&spec->base),
		.kind = kind_of(spec),
		.owner = owner,
		.configured = configured,
		.state = SESSION_STARTING,
		.filter = { .is_narrowed = spec->n_pids || spec_count_scopes(spec) },
		.charge = { .budget = daemon->budget, .user = owner },
		.catalog = catalog_new(),
		.tasks = task_table_new(),
		.stored.log.fd = -1,
		.ending.fd = -1,
	};
	text_copy(session->name, sizeof(session->name), spec->name);
	session->context = context_of(session);
	if (session->tasks)
		task_table_set_namer(session->tasks, containers_name, containers_of(daemon));
	session->tracker = task_tracker_new(&(struct task_tracker_setup){
		session->tasks, &session->filter, spec->cmdlines, daemon->proc_reader });

	if (session->spec && session->catalog && session->tasks && session->tracker)
		return session;
	session_free(session, TEARDOWN_STOP);
	return NULL;
}

void session_free(struct session *session, enum teardown how)
{
	if (!session)
		return;
	for (struct session **link = &session->daemon->sessions; *link; link = &(*link)->next) {
		if (*link == session) {
			*link = session->next;
			break;
		}
	}

	if (session->waiter)
		session->waiter->session = NULL;
	struct output *outputs[] = { session->stream, session->ending.output,
				     session->rotation.output };
	array_foreach(output, outputs)
		if (*output)
			output_cancel(*output);
	outputs_detach(session->daemon, session);
	saves_deinit(&session->saves);

	sources_free(session, how);
	if (how == TEARDOWN_STOP && session->stored.log.fd >= 0)
		stored_state_forget(session);

	sd_event_source_disable_unref(session->deadline);
	closer_take(session->daemon->closer, session->owner, &session->ending.fd, 1);
	memlog_deinit(&session->stored.log);
	chunk_queue_deinit(&session->queue);
	ring_unref(session->ring);
	task_tracker_free(session->tracker);
	interner_deinit(&session->notes);
	charge_release(&session->charge);
	task_filter_deinit(&session->filter);
	task_table_free(session->tasks);
	catalog_free(session->catalog);
	kernel_names_free(session->context.kernel);
	message_free(session->spec);
	free(session);
}

uint64_t session_ring_bytes(const struct session *session)
{
	switch (session->kind) {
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
	return MIN(MAX(session->clock.start_ns, session->ring->log.tail_ns),
		   session->clock.settled_ns);
}

struct session *session_find(const struct daemon *daemon, const char *name)
{
	for (struct session *session = daemon->sessions; session && *name; session = session->next)
		if (!session->retired && text_equal(session->name, name))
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

const char *session_name(const struct session *session)
{
	return session->name;
}

const Tracedd__SessionSpec *session_spec(const struct session *session)
{
	return session->spec;
}

uint64_t session_start_ns(const struct session *session)
{
	return session->clock.start_ns;
}

size_t session_list_notes(const struct session *session, char *notes[static SESSION_NOTES_MAX + 1])
{
	const struct interner *all = &session->notes;
	for (size_t i = 0; i < all->n_items; i++)
		notes[i] = all->items[i]->bytes;
	return all->n_items;
}

const char *session_next_note(const struct session *session, size_t *n_told)
{
	const struct interned *note = interner_get(&session->notes, *n_told + 1);
	*n_told += note != NULL;
	return note ? note->bytes : NULL;
}
