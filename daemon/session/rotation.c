/*
 * A rotated file is a range of time cut from the ring. What no file has yet stays in the ring, so
 * it survives a restart, and a full disk loses nothing until the backlog is used up.
 */
#include "common/base/clock.h"
#include "daemon/session/internal.h"

#define FILE_DEFAULT_BYTES (16 * MIB)
#define BACKLOG_SPARE_BYTES (16 * MIB)
#define RETRY_INTERVAL_NS (2 * NS_PER_S)

static uint64_t rotation_file_bytes(const struct session *session)
{
	return session->spec->rotate_bytes ?: FILE_DEFAULT_BYTES;
}

uint64_t rotation_backlog_max_bytes(const struct session *session)
{
	uint64_t ring_bytes = session_ring_bytes(session),
		 file_bytes = rotation_file_bytes(session);
	return MAX(ring_bytes, file_bytes + BACKLOG_SPARE_BYTES);
}

void rotation_evict(struct session *session, uint64_t keep_bytes)
{
	struct ring *ring = session->ring;
	struct rotation *rotation = &session->rotation;
	struct rotation_cursor *cursors[] = { &rotation->cursor, &rotation->next };
	ring_evict(ring, keep_bytes, rotation->cursor.from_offset);

	/* Whether the file being written succeeds is not known yet, so count for both outcomes. */
	struct memlog_entry entry;
	while (ring_used_bytes(ring) > rotation_backlog_max_bytes(session) &&
	       memlog_peek(&ring->log, ring->log.tail, &entry, NULL) == 0) {
		array_foreach(cursor, cursors)
			if (entry.data_offset > (*cursor)->unseen_offset)
				(*cursor)->n_dropped += entry.label.n_events;
		ring_evict(ring, 0, entry.next_offset);
	}
}

bool rotation_is_due(const struct session *session)
{
	const struct rotation *rotation = &session->rotation;
	uint64_t now_ns = clock_boot_ns(), age_ns = session->spec->rotate_ns;
	if (session->kind != SESSION_ROTATING || rotation->output || now_ns < rotation->retry_ns)
		return false;

	uint64_t from_offset = MAX(rotation->cursor.from_offset, rotation->cursor.unseen_offset);
	return rotation->is_hurried ||
	       session->ring->log.end - from_offset >= rotation_file_bytes(session) ||
	       (age_ns && now_ns >= rotation->cursor.from_ns + age_ns);
}

static void on_written(const struct output_result *result, void *userdata)
{
	struct session *session = userdata;
	struct rotation *rotation = &session->rotation;
	rotation->output = NULL;
	if (!result->is_left_to_successor)
		rotation->pending_id[0] = '\0';

	if (result->is_left_to_successor) {
		rotation->retry_ns = UINT64_MAX;
	} else if (result->code < 0) {
		rotation->retry_ns = clock_boot_ns() + RETRY_INTERVAL_NS;
		session->saves.n_failed++;
	} else {
		session->totals.n_lost += result->existed ? 0 : rotation->n_dropped_in_file;
		rotation->cursor = rotation->next;
		rotation->is_hurried = false;
	}
	if (session_state_is_ending(session->state))
		ending_advance(session, result);
}

/* The file from `cursor` to `next`. */
static int write_pending(struct session *session, bool may_exist, struct error *err)
{
	struct rotation *rotation = &session->rotation;
	rotation->n_dropped_in_file = rotation->cursor.n_dropped -
				      MIN(rotation->next.n_dropped, rotation->cursor.n_dropped);
	struct cut cut = {
		.reason = "rotation",
		.range = { rotation->cursor.from_ns, rotation->next.from_ns },
		.fd = -1,
		.user = session->owner,
		.rotation = rotation,
		.handler = on_written,
		.userdata = session,
		.spool_id = rotation->pending_id,
		.is_redone = !session->waiter,
		.may_exist = may_exist,
	};
	int r = session_cut(session, &cut, &rotation->output, err);
	if (r < 0) {
		rotation->pending_id[0] = '\0';
		rotation->retry_ns = clock_boot_ns() + RETRY_INTERVAL_NS;
		session->saves.n_failed++;
	}
	return r;
}

int rotation_start(struct session *session, struct error *err)
{
	struct rotation *rotation = &session->rotation;
	rotation->next = (struct rotation_cursor){
		.from_ns = session->clock.settled_ns,
		.from_offset = MAX(session->settled_offset, session->ring->log.tail),
		.unseen_offset = session->ring->log.end,
	};
	spool_make_id(session->daemon->spool, session->name, "rotation", rotation->pending_id);
	/* First, so that the next daemon can tell by the file's presence whether it was written. */
	stored_state_write(session);
	return write_pending(session, false, err);
}

void rotation_resume(struct session *session)
{
	struct error err;
	if (session->rotation.pending_id[0] && write_pending(session, true, &err) < 0)
		source_note(&session->context, "a file could not be rotated: %s", err.text);
}
