/* The sources that a session may have, and its side of their context. */
#include "common/base/text.h"
#include "common/base/wire.h"
#include "daemon/counters/counters.h"
#include "daemon/ftrace/ftrace_source.h"
#include "daemon/perf/perf.h"
#include "daemon/scheduler/scheduler.h"
#include "daemon/session/cgroup_follower.h"
#include "daemon/session/internal.h"
#include "daemon/spans/spans.h"
#include "daemon/stalls/stalls_source.h"
#include "daemon/triggers/triggers.h"
#include "daemon/usage/usage_source.h"

/* They start in this order, and are freed in the opposite one. */
static const struct source_type *const types[] = {
	&scheduler_source, &ftrace_source,   &counters_source, &perf_source,  &stalls_source,
	&spans_source,	   &cgroup_follower, &triggers_source, &usage_source,
};
static_assert(ARRAY_SIZE(types) <= SOURCES_MAX, "a session has a slot for each source");

enum {
	STORED_ENTRY_PARTS = 9
};

static void note(void *userdata, const char *text)
{
	struct session *session = userdata;
	if (session->notes.n_items >= SESSION_NOTES_MAX)
		text = "further notes were left out";
	bool is_new = false;
	if (!interner_add(&session->notes, text, strlen(text), &is_new) || !is_new)
		return;

	session->stored.checkpoint_bytes = 0;
	bool is_adopting = session->context.adopted && session->state == SESSION_STARTING;
	if (session->name[0] && !is_adopting)
		log_warning("session %s: %s", session->name, text);
}

static void add_gap(void *userdata, enum chunk_kind kind, int32_t cpu, const struct gap *gap)
{
	struct chunk_queue *queue = &((struct session *)userdata)->queue;
	struct chunk *chunk;
	if (chunk_new_gap(kind, cpu, gap, &chunk, NULL) == 0)
		queue->sink.put(&queue->sink, chunk);
	else
		chunk_queue_drop(queue, &(struct chunk_info){ kind, cpu, gap->from_ns, gap->to_ns,
							      .gap = *gap });
}

static int add_tasks(void *userdata, const int32_t *tids, size_t n_tids, struct error *err)
{
	struct session *session = userdata;
	int r = task_filter_widen(&session->filter, tids, n_tids, err);
	if (r == 0)
		task_tracker_cover(session->tracker, tids, n_tids, true);
	return r;
}

static int save(void *userdata, struct time_range range, Tracedd__Firing **firings,
		size_t n_firings, bool is_guests, struct error *err)
{
	return saves_add(userdata, range, firings, n_firings, is_guests, err);
}

static int copy(void *userdata, uint64_t from_ns, int fd, bool lacks_events, struct error *err)
{
	return saves_add_copy(userdata, from_ns, fd, lacks_events, err);
}

const struct source_context_ops session_context_ops = { note, add_gap, add_tasks, save, copy };

static struct reader find_stored(const Tracedd__StoredEntry *stored, const struct source_type *type)
{
	for (size_t i = 0; stored && i < stored->n_parts; i++)
		if (text_equal(stored->parts[i]->name, type->name))
			return reader_over(stored->parts[i]->state.data,
					   stored->parts[i]->state.len);
	return reader_over(NULL, 0);
}

int sources_start(struct session *session, const Tracedd__StoredEntry *stored, struct error *err)
{
	turns_allow_setup(&session->daemon->turns);
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		session->context.startup->stored = find_stored(stored, types[i]);
		int r = types[i]->start(&session->context, &session->sources[i], err);
		if (r < 0)
			return r;
	}
	return 0;
}

int sources_enable(struct session *session, const Tracedd__StoredEntry *stored, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		void *state = session->sources[i];
		session->context.startup->stored = find_stored(stored, types[i]);
		int r = state && types[i]->enable ? types[i]->enable(state, err) : 0;
		if (r < 0)
			return r;
	}
	return 0;
}

void sources_call_at(struct session *session, size_t hook_offset)
{
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		void (*hook)(void *);
		memcpy(&hook, (const char *)types[i] + hook_offset, sizeof(hook));
		if (hook && session->sources[i])
			hook(session->sources[i]);
	}
}

void sources_unfinished(struct session *session, struct time_range range, struct chunk_sink *sink)
{
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (session->sources[i] && types[i]->unfinished)
			types[i]->unfinished(session->sources[i], range, sink);
}

void sources_saved(struct session *session, const struct save_result *result)
{
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (session->sources[i] && types[i]->saved)
			types[i]->saved(session->sources[i], result);
}

void sources_status(struct session *session, struct status_notes *notes)
{
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (session->sources[i] && types[i]->status)
			types[i]->status(session->sources[i], notes);
}

void sources_store(struct session *session, struct buffer *out)
{
	_cleanup_buffer_ struct buffer state = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		if (!session->sources[i] || !types[i]->store)
			continue;
		buffer_clear(&state);
		types[i]->store(session->sources[i], &state);
		out->failed |= state.failed;

		Tracedd__StoredPart part = TRACEDD__STORED_PART__INIT;
		part.name = (char *)types[i]->name;
		part.state = (ProtobufCBinaryData){ state.size, state.data };
		wire_put_message(out, STORED_ENTRY_PARTS, &part.base);
	}
}

static void *state_of(const struct session *session, const struct source_type *type)
{
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (types[i] == type)
			return session->sources[i];
	return NULL;
}

const char *session_marker_path(const struct session *session)
{
	return ftrace_marker_path(state_of(session, &ftrace_source));
}

int session_trigger(struct session *session, uid_t user, const char *reason, struct error *err)
{
	return triggers_fire_manual(state_of(session, &triggers_source), user, reason, err);
}

void sources_free(struct session *session, enum teardown how)
{
	turns_allow_setup(&session->daemon->turns);
	for (size_t i = ARRAY_SIZE(types); i-- > 0;)
		if (session->sources[i])
			types[i]->free(take_ptr(session->sources[i]), how);
}
