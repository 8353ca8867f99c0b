#include "common/base/text.h"
#include "common/base/wire.h"
#include "daemon/counters/counters.h"
#include "daemon/ftrace/ftrace_source.h"
#include "daemon/perf/perf.h"
#include "daemon/session/cgroup_follower.h"
#include "daemon/session/core.h"
#include "daemon/spans/spans.h"
#include "daemon/triggers/triggers.h"

/* They start in this order, and are freed in the opposite one. */
static const struct source_type *const parts[] = {
	&ftrace_source, &counters_source, &perf_source,
	&spans_source,	&cgroup_follower, &triggers_source,
};
static_assert(ARRAY_SIZE(parts) <= SOURCES_MAX, "a session has a slot for each part");

enum {
	STORED_ENTRY_PARTS = 9
};

int sources_start(struct session *session, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		int r = parts[i]->start(session, &session->core->sources[i], err);
		if (r < 0)
			return r;
	}
	return 0;
}

int sources_enable(struct session *session, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		void *state = session->core->sources[i];
		int r = state && parts[i]->enable ? parts[i]->enable(state, err) : 0;
		if (r < 0)
			return r;
	}
	return 0;
}

void sources_call_at(struct session *session, size_t hook_offset)
{
	session->core->in_hooks = true;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		void (*hook)(void *);
		memcpy(&hook, (const char *)parts[i] + hook_offset, sizeof(hook));
		if (hook && session->core->sources[i])
			hook(session->core->sources[i]);
	}
	session->core->in_hooks = false;
}

int session_widen(struct session *session, const int32_t *tids, size_t n_tids, struct error *err)
{
	assert(session->narrowed);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		void *state = session->core->sources[i];
		int r = state && parts[i]->widen ? parts[i]->widen(state, tids, n_tids, err) : 0;
		if (r < 0)
			return r;
	}
	task_tracker_cover(session->core->tracker, tids, n_tids, true);
	return 0;
}

void sources_unfinished(struct session *session, struct time_range range, struct chunk_sink *sink)
{
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (session->core->sources[i] && parts[i]->unfinished)
			parts[i]->unfinished(session->core->sources[i], range, sink);
}

void sources_status(struct session *session, struct status_notes *notes)
{
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (session->core->sources[i] && parts[i]->status)
			parts[i]->status(session->core->sources[i], notes);
}

void sources_store(struct session *session, struct buffer *out)
{
	_cleanup_buffer_ struct buffer state = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (!session->core->sources[i] || !parts[i]->store)
			continue;
		buffer_clear(&state);
		parts[i]->store(session->core->sources[i], &state);
		out->failed |= state.failed;

		Tracedd__StoredPart part = TRACEDD__STORED_PART__INIT;
		part.name = (char *)parts[i]->name;
		part.state = (ProtobufCBinaryData){ state.size, state.data };
		wire_put_message(out, STORED_ENTRY_PARTS, &part.base);
	}
}

struct reader session_stored(const struct session *session, const struct source_type *part)
{
	const Tracedd__StoredEntry *stored = session->core->stored;
	for (size_t i = 0; stored && i < stored->n_parts; i++)
		if (text_equal(stored->parts[i]->name, part->name))
			return reader_over(stored->parts[i]->state.data,
					   stored->parts[i]->state.len);
	return reader_over(NULL, 0);
}

void *session_source_state(const struct session *session, const struct source_type *part)
{
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (parts[i] == part)
			return session->core->sources[i];
	return NULL;
}

void sources_free(struct session *session, enum teardown how)
{
	for (size_t i = ARRAY_SIZE(parts); i-- > 0;)
		if (session->core->sources[i])
			parts[i]->free(take_ptr(session->core->sources[i]), how);
}
