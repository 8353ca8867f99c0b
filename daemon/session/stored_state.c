/* Writes down, at each tick, all that the next daemon needs beside the ring. adopt.c reads it. */
#include "common/base/log.h"
#include "common/base/wire.h"
#include "daemon/core/fd_store.h"
#include "daemon/session/internal.h"

/* A new checkpoint replaces the log once the additions outweigh the last one by this much. */
#define CHECKPOINT_SLACK_BYTES (256 * KIB)
#define ENTRY_CLOCK_READINGS 20

/* `what` is "ring" or "state". */
static struct stored_name state_name(const char *what, const uint8_t id[static SESSION_ID_BYTES])
{
	struct stored_name name;
	int used = snprintf(name.text, sizeof(name.text), "%.8s.", what);
	for (size_t i = 0; i < SESSION_ID_BYTES; i++)
		snprintf(name.text + used + 2 * i, 3, "%02x", id[i]);
	return name;
}

void stored_state_forget(const struct session *session)
{
	fd_store_forget_memory(session->daemon->store, state_name("state", session->id).text);
	fd_store_forget_memory(session->daemon->store, state_name("ring", session->id).text);
}

static Tracedd__StoredCursor stored_cursor(const struct rotation_cursor *cursor)
{
	Tracedd__StoredCursor stored = TRACEDD__STORED_CURSOR__INIT;
	stored.from_ns = cursor->from_ns;
	stored.from_offset = cursor->from_offset;
	stored.unseen_offset = cursor->unseen_offset;
	stored.n_dropped = cursor->n_dropped;
	return stored;
}

static void put_definition(const struct session *session, struct buffer *out)
{
	_cleanup_buffer_ struct buffer catalog = { 0 };
	catalog_put_packets(session->catalog, &catalog);
	out->failed |= catalog.failed;

	char *notes[SESSION_NOTES_MAX + 1];
	Tracedd__StoredSession stored = TRACEDD__STORED_SESSION__INIT;
	stored.id = (ProtobufCBinaryData){ SESSION_ID_BYTES, (uint8_t *)session->id };
	stored.spec = session->spec;
	stored.owner_uid = session->owner;
	stored.configured = session->configured;
	stored.start_ns = session->clock.start_ns;
	stored.catalog = (ProtobufCBinaryData){ catalog.size, catalog.data };
	stored.notes = notes;
	stored.n_notes = session_list_notes(session, notes);
	stored.sensitive = session->sensitive;

	Tracedd__StoredEntry entry = TRACEDD__STORED_ENTRY__INIT;
	entry.session = &stored;
	wire_put_fields(out, &entry.base);
}

static void put_progress(struct session *session, bool all_tasks, struct buffer *out)
{
	_cleanup_buffer_ struct buffer tasks = { 0 }, notes = { 0 };
	task_tracker_store(session->tracker, all_tasks, &tasks, &notes);
	out->failed |= tasks.failed || notes.failed;

	Tracedd__StoredCursor cursor = stored_cursor(&session->rotation.cursor);
	Tracedd__StoredCursor next = stored_cursor(&session->rotation.next);
	Tracedd__StoredRotation rotation = TRACEDD__STORED_ROTATION__INIT;
	rotation.cursor = &cursor;
	rotation.next = &next;
	rotation.pending_id = session->rotation.pending_id;

	Tracedd__Totals totals = session_totals(session);
	Tracedd__StoredEntry entry = TRACEDD__STORED_ENTRY__INIT;
	entry.tasks = (ProtobufCBinaryData){ tasks.size, tasks.data };
	entry.settled_ns = session->clock.settled_ns;
	entry.ring_end = session->ring->log.end;
	entry.totals = &totals;
	entry.halted = !session_state_has_sources(session->state);
	entry.retired = session->retired;
	entry.held_notes = (ProtobufCBinaryData){ notes.size, notes.data };
	entry.rotation = &rotation;
	Tracedd__StoredSave *saves[SAVES_PENDING_MAX];
	for (entry.saves = saves; entry.n_saves < session->saves.n_due; entry.n_saves++)
		saves[entry.n_saves] = session->saves.due[entry.n_saves].stored;
	wire_put_fields(out, &entry.base);
	sources_store(session, out);
}

static int store(struct session *session, struct error *err)
{
	struct memlog *log = &session->stored.log;
	bool is_checkpoint = session->stored.checkpoint_bytes == 0 ||
			     log->end - log->tail >
				     2 * session->stored.checkpoint_bytes + CHECKPOINT_SLACK_BYTES;

	_cleanup_buffer_ struct buffer entry = { 0 };
	if (is_checkpoint)
		put_definition(session, &entry);
	put_progress(session, is_checkpoint, &entry);
	const struct clock_watch *watch = &session->daemon->clock_watch;
	if (is_checkpoint || session->stored.n_clock_changes != watch->n_changes)
		clock_watch_store(watch, ENTRY_CLOCK_READINGS, &entry);
	session->stored.n_clock_changes = watch->n_changes;

	uint64_t offset = log->end;
	int r = entry.failed ? error_no_memory(err)
			     : memlog_append(log, (struct memlog_label){ 0 }, entry.data,
					     entry.size, err);
	if (r < 0) {
		session->stored.checkpoint_bytes = 0; /* the changed tasks were in it */
	} else if (is_checkpoint) {
		session->stored.checkpoint_bytes = entry.size;
		log->tail = offset;
		memlog_commit(log);
		memlog_release(log, MEMLOG_FIRST_OFFSET, offset);
	}
	return r;
}

void stored_state_write(struct session *session)
{
	struct error err;
	if (session->stored.log.fd >= 0 && store(session, &err) < 0)
		log_limited(&session->stored.warnings,
			    "session %s may lose more than a second in a restart: %s",
			    session->name, err.text);
}

int stored_state_create(struct session *session, struct error *err)
{
	const struct fd_store *kept = session->daemon->store;
	if (!fd_store_keeps_memory(kept))
		return 0;

	int r = memlog_init(&session->stored.log, "tracedd-state", err);
	if (r == 0)
		r = store(session, err);
	if (r == 0)
		r = fd_store_keep_memory(kept, state_name("ring", session->id).text,
					 session->ring->log.fd, err);
	if (r == 0)
		r = fd_store_keep_memory(kept, state_name("state", session->id).text,
					 session->stored.log.fd, err);
	return r;
}
