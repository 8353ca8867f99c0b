/* Takes over the sessions that an earlier daemon stored. Nothing in its state is trusted. */
#include <limits.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/control/session_options.h"
#include "daemon/bpf/sched_object.h"
#include "daemon/core/apart.h"
#include "daemon/core/fd_store.h"
#include "daemon/ftrace/tracefs.h"
#include "daemon/output/queues.h"
#include "daemon/probes/probes.h"
#include "daemon/session/internal.h"

/* State that has crashed this many daemons in a row is damaged, whatever its checksums say. */
#define ATTEMPTS_MAX 4
#define DAMAGED_FOLDER ".damaged"
#define SET_ASIDE_MAX_BYTES (256 * MIB)

static int read_entry(const struct memlog *log, uint64_t *offset, Tracedd__StoredEntry **ret,
		      struct error *err)
{
	struct memlog_entry entry;
	_cleanup_buffer_ struct buffer bytes = { 0 };
	if (*offset >= log->end)
		return error_say(err, -EBADMSG, "it is empty");
	int r = memlog_peek(log, *offset, &entry, err);
	if (r == 0)
		r = memlog_read(log, &entry, &bytes, err);
	if (r < 0)
		return r;

	message_free(*ret);
	*ret = tracedd__stored_entry__unpack(NULL, bytes.size, bytes.data);
	*offset = entry.next_offset;
	return *ret ? 0 : error_say(err, -EBADMSG, "an entry does not parse");
}

static int load_definition(struct daemon *daemon, const Tracedd__StoredSession *stored,
			   struct session **ret, struct error *err)
{
	if (!stored || !stored->spec || stored->id.len != SESSION_ID_BYTES ||
	    !session_name_is_valid(stored->spec->name))
		return error_say(err, -EBADMSG, "it does not begin with a session");
	int r = session_spec_check(stored->spec, err);
	if (r < 0)
		return r;

	struct session *session = *ret =
		session_alloc(daemon, stored->spec, stored->owner_uid, stored->configured);
	if (!session)
		return error_no_memory(err);
	memcpy(session->id, stored->id.data, SESSION_ID_BYTES);
	session->context.adopted = true;
	session->clock.start_ns = stored->start_ns;
	session->sensitive = stored->sensitive;
	for (size_t i = 0; i < MIN(stored->n_notes, SESSION_NOTES_MAX); i++)
		if (!interner_text(&session->notes, stored->notes[i]))
			return error_no_memory(err);
	return catalog_load(session->catalog,
			    reader_over(stored->catalog.data, stored->catalog.len), err);
}

static int load_cursor(const struct session *session, const Tracedd__StoredCursor *stored,
		       struct rotation_cursor *ret, struct error *err)
{
	if (MAX(stored->from_offset, stored->unseen_offset) > session->ring->log.end ||
	    stored->from_ns > session->clock.settled_ns)
		return error_say(err, -EBADMSG, "its ring is shorter than it says");
	*ret = (struct rotation_cursor){ stored->from_ns, stored->from_offset,
					 stored->unseen_offset, stored->n_dropped };
	return 0;
}

static int load_rotation(struct session *session, const Tracedd__StoredRotation *stored,
			 struct error *err)
{
	if (!stored || !stored->cursor || !stored->next)
		return error_say(err, -EBADMSG, "it does not say where the next file begins");

	struct rotation *rotation = &session->rotation;
	int r = load_cursor(session, stored->cursor, &rotation->cursor, err);
	if (r < 0 || !spool_id_is_valid(stored->pending_id) ||
	    stored->next->from_ns <= stored->cursor->from_ns)
		return r;
	text_copy(rotation->pending_id, sizeof(rotation->pending_id), stored->pending_id);
	return load_cursor(session, stored->next, &rotation->next, err);
}

static int load_progress(struct session *session, const Tracedd__StoredEntry *entry, int ring_fd,
			 struct error *err)
{
	if (!entry->totals || entry->settled_ns < session->clock.start_ns)
		return error_say(err, -EBADMSG, "its times make no sense");
	if (ring_fd < 0)
		return error_say(err, -ENOENT, "its ring was not kept");
	int r = ring_adopt(ring_fd, &session->ring, err);
	if (r < 0)
		return error_prefix(err, r, "its ring");
	if (session->ring->log.end < entry->ring_end)
		return error_say(err, -EBADMSG, "its ring is shorter than it says");

	memlog_truncate(&session->ring->log, entry->ring_end);
	session->settled_offset = session->ring->log.end;
	session->clock.settled_ns = entry->settled_ns;
	if (entry->halted)
		session_state_change(&session->state, SESSION_HALTED);
	session->retired = entry->retired;
	session->totals = (struct trace_totals){
		.n_events = entry->totals->events,
		.n_samples = entry->totals->samples,
		.n_lost = entry->totals->lost,
		.n_gaps = entry->totals->gaps,
		.size_bytes = entry->totals->bytes,
	};
	task_tracker_resume(session->tracker,
			    reader_over(entry->held_notes.data, entry->held_notes.len),
			    entry->settled_ns);
	r = load_rotation(session, entry->rotation, err);
	return r < 0 ? r : saves_load(session, entry, err);
}

int session_load(struct daemon *daemon, const struct memlog *log, int ring_fd, struct session **ret,
		 Tracedd__StoredEntry **ret_last, struct error *err)
{
	uint64_t offset = log->tail;
	int r = read_entry(log, &offset, ret_last, err);
	if (r == 0)
		r = load_definition(daemon, (*ret_last)->session, ret, err);

	struct clock_watch clocks = { 0 };
	while (r == 0) {
		if ((*ret_last)->n_clock_readings > 0)
			clock_watch_load(&clocks, (*ret_last)->clock_readings,
					 (*ret_last)->n_clock_readings);
		const ProtobufCBinaryData *tasks = &(*ret_last)->tasks;
		r = task_table_load((*ret)->tasks, reader_over(tasks->data, tasks->len), err);
		if (r == 0 && offset >= log->end) {
			clock_watch_adopt(&daemon->clock_watch, &clocks, (*ret_last)->settled_ns);
			return load_progress(*ret, *ret_last, ring_fd, err);
		}
		if (r == 0)
			r = read_entry(log, &offset, ret_last, err);
	}
	return r;
}

static int resume(struct session *session, const Tracedd__StoredEntry *last, struct error *err)
{
	int r = session_launch(session, &(struct session_request){ .output_fd = -1 }, last, err);
	if (r == 0 || r == -ENOMEM || session->state == SESSION_HALTED)
		return r;

	/* Its instance has gone, say. What it recorded is still good. */
	log_error("session %s cannot go on, so its history goes to the spool: %s", session->name,
		  err->text);
	sources_free(session, TEARDOWN_STOP);
	chunk_queue_deinit(&session->queue);
	charge_release(&session->charge);
	session->retired = true;
	session_state_change(&session->state, SESSION_HALTED);
	return resume(session, last, err);
}

static int adopt(struct daemon *daemon, int state_fd, int ring_fd, struct error *err)
{
	_cleanup_(memlog_deinit) struct memlog log = { .fd = -1 };
	int r = memlog_adopt(&log, state_fd, err);
	if (r < 0)
		return r;
	if (++log.n_attempts > ATTEMPTS_MAX)
		return error_say(err, -EBADMSG, "%d daemons have died while reading it",
				 ATTEMPTS_MAX);
	memlog_commit(&log);

	struct session *session = NULL;
	_cleanup_message_ Tracedd__StoredEntry *last = NULL;
	r = session_load(daemon, &log, ring_fd, &session, &last, err);
	if (r == 0 && session->clock.settled_ns > clock_boot_ns())
		r = error_say(err, -EBADMSG, "it is from the future");
	/* Only systemd keeps the descriptors that a session needs to go on recording. */
	if (r == 0 && !fd_store_exists()) {
		session->retired = true;
		if (session->state != SESSION_HALTED)
			session_state_change(&session->state, SESSION_HALTED);
	}
	if (r == 0)
		r = resume(session, last, err);
	if (r < 0) {
		session_free(session, TEARDOWN_STOP);
		return r;
	}

	session->stored.log = log;
	log.fd = -1;
	session_sync(session, false);
	session->stored.log.n_attempts = 0;
	memlog_commit(&session->stored.log);
	rotation_resume(session);
	saves_start(session);

	log_info("took over the session %s%s", session->name,
		 session->retired ? ", to save its history" : "");
	if (session->retired)
		session_retire(session, TO_SPOOL);
	return 0;
}

/* Only the latest damaged state is kept, without its holes. */
static void set_aside(const char *folder, const char *name, int fd)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/%s", folder, name);
	_cleanup_close_ int copy_fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	size_t left = SET_ASIDE_MAX_BYTES;
	for (off_t at = 0; copy_fd >= 0 && left > 0 && (at = lseek(fd, at, SEEK_DATA)) >= 0;) {
		size_t size = (size_t)(lseek(fd, at, SEEK_HOLE) - at);
		ssize_t n = sendfile(copy_fd, fd, &at, MIN(size, left));
		if (n <= 0)
			break;
		left -= (size_t)n;
	}
}

struct damaged_state {
	struct job job;
	char folder[PATH_MAX];
	int state_fd, ring_fd;
	struct error why;
};

static void write_damaged(void *argument)
{
	const struct damaged_state *damaged = argument;
	mkdir(damaged->folder, 0700);
	set_aside(damaged->folder, "state", damaged->state_fd);
	set_aside(damaged->folder, "ring", damaged->ring_fd);
	log_error("the stored state of a session is damaged, and was set aside in %s: %s",
		  damaged->folder, damaged->why.text);
}

static void damaged_run(struct job *job)
{
	run_apart(write_damaged, container_of(job, struct damaged_state, job));
}

static void damaged_free(struct job *job)
{
	struct damaged_state *damaged = container_of(job, struct damaged_state, job);
	closep(&damaged->state_fd);
	closep(&damaged->ring_fd);
	free(damaged);
}

static bool set_aside_soon(struct daemon *daemon, int *state_fd, int *ring_fd,
			   const struct error *why)
{
	struct damaged_state *damaged = malloc(sizeof(*damaged));
	if (!damaged)
		return false;
	*damaged = (struct damaged_state){ { damaged_run, .free = damaged_free },
					   .state_fd = take_fd(*state_fd),
					   .ring_fd = take_fd(*ring_fd),
					   .why = *why };
	snprintf(damaged->folder, sizeof(damaged->folder), "%s/" DAMAGED_FOLDER, daemon->state_dir);
	if (job_queue_add(daemon->output_queues->of[QUEUE_SPOOL_UPKEEP], &damaged->job))
		return true;
	damaged_free(&damaged->job);
	return false;
}

static void adopt_or_set_aside(struct daemon *daemon, const char *id)
{
	struct stored_name state, ring;
	snprintf(state.text, sizeof(state.text), "state.%s", id);
	snprintf(ring.text, sizeof(ring.text), "ring.%s", id);
	_cleanup_close_ int state_fd = fd_store_take(daemon->store, state.text);
	_cleanup_close_ int ring_fd = fd_store_take(daemon->store, ring.text);

	struct error err;
	if (adopt(daemon, state_fd, ring_fd, &err) == 0)
		return;

	if (!set_aside_soon(daemon, &state_fd, &ring_fd, &err))
		log_error("the stored state of a session is damaged: %s", err.text);
	fd_store_forget_memory(daemon->store, state.text);
	fd_store_forget_memory(daemon->store, ring.text);
}

/* Copies the name of a descriptor that is left, since taking it frees the store's. */
static bool find_left(const struct daemon *daemon, const char *prefix, char ret[static 64])
{
	const char *name = fd_store_find(daemon->store, prefix);
	if (name)
		text_copy(ret, 64, name);
	return name && text_equal(ret, name);
}

static void drop_left(struct daemon *daemon, const char *name)
{
	close(fd_store_take(daemon->store, name));
	fd_store_forget_memory(daemon->store, name);
}

void sessions_adopt(struct daemon *daemon)
{
	char name[64];
	while (find_left(daemon, "state.", name) && strlen(name) < sizeof(struct stored_name))
		adopt_or_set_aside(daemon, name + strlen("state."));

	_cleanup_buffer_ struct buffer resumed = { 0 };
	for (const struct session *session = daemon->sessions; session; session = session->next)
		buffer_put(&resumed, session->id, SESSION_ID_BYTES);
	if (!daemon->is_private)
		spool_tidy_soon(daemon, &resumed);

	while (find_left(daemon, "ring.", name))
		drop_left(daemon, name);
	/* The earlier daemon's links are among these: its programs have been relieved by now. */
	while (find_left(daemon, SCHED_STORE_PREFIX, name))
		drop_left(daemon, name);
	while (find_left(daemon, PROBES_GROUP_PREFIX, name)) {
		if (instance_name_is_ours(name))
			tracefs_remove_instance(daemon->tracefs, name);
		drop_left(daemon, name);
	}
}
