/* The traces that triggers ask for. A request only queues: the flush that it needs comes later. */
#include <fcntl.h>

#include "common/base/wire.h"
#include "daemon/session/internal.h"

static int on_requested(sd_event_source *source, void *userdata)
{
	struct session *session = userdata;
	if (session->saves.n_pending > 0)
		session_sync(session, true);
	return 0;
}

static int ask_for_flush(struct session *session, struct error *err)
{
	struct saves *saves = &session->saves;
	if (session->saves.n_pending == SAVES_PENDING_MAX)
		return error_say(err, -EBUSY, "%d traces are waiting to be saved",
				 SAVES_PENDING_MAX);

	int r = saves->starter ? sd_event_source_set_enabled(saves->starter, SD_EVENT_ONESHOT)
			       : sd_event_add_defer(session->daemon->loop, &saves->starter,
						    on_requested, session);
	return r < 0 ? error_set(err, r, "scheduling the save") : 0;
}

int saves_add(struct session *session, struct time_range range, Tracedd__Firing **firings,
	      size_t n_firings, struct error *err)
{
	int r = ask_for_flush(session, err);
	if (r < 0)
		return r;

	Tracedd__Header holder = TRACEDD__HEADER__INIT;
	holder.firings = firings;
	holder.n_firings = n_firings;
	session->saves.pending[session->saves.n_pending] =
		(struct pending_save){ message_copy(&holder.base), range, -1 };
	if (!session->saves.pending[session->saves.n_pending].firings)
		return error_no_memory(err);

	session->saves.n_pending++;
	return 0;
}

int saves_add_copy(struct session *session, uint64_t from_ns, int fd, bool lacks_events,
		   struct error *err)
{
	int r = ask_for_flush(session, err);
	if (r < 0)
		return r;
	int own_fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
	if (own_fd < 0)
		return error_set(err, -errno, "keeping the copy's descriptor");
	session->saves.pending[session->saves.n_pending++] =
		(struct pending_save){ NULL, { from_ns, UINT64_MAX }, own_fd, lacks_events };
	return 0;
}

static void tell_sources(struct session *session, const struct output_result *result, bool is_copy)
{
	session->saves.n_failed += !is_copy && result->code < 0;
	sources_saved(session,
		      &(struct save_result){ is_copy, result->code < 0 ? &result->error : NULL,
					     result->spool_id, result->range, result->cpu_ns,
					     result->lacks_events });
}

static void on_saved(const struct output_result *result, void *userdata)
{
	tell_sources(userdata, result, false);
}

static void on_copied(const struct output_result *result, void *userdata)
{
	tell_sources(userdata, result, true);
}

static int start_save(struct session *session, const struct pending_save *save, struct error *err)
{
	struct cut cut = { "trigger", save->range, save->fd, session->owner, save->firings };
	cut.handler = save->firings ? on_saved : on_copied;
	if (!save->firings)
		cut.range.from_ns = MAX(cut.range.from_ns, session_history_start_ns(session));
	cut.userdata = session;
	cut.lacks_events = save->lacks_events;
	cut.range.to_ns =
		MIN(MAX(cut.range.to_ns, session->clock.start_ns), session->clock.settled_ns);
	cut.range.from_ns = MIN(MAX(cut.range.from_ns, session->clock.start_ns), cut.range.to_ns);

	/* A victim that is stuck has no events. */
	for (size_t i = 0; save->firings && i < save->firings->n_firings; i++)
		task_tracker_mention(session->tracker, save->firings->firings[i]->victim_tid,
				     cut.range.to_ns - 1);
	struct output *output;
	return session_cut(session, &cut, &output, err);
}

void saves_start(struct session *session)
{
	for (size_t i = 0; i < session->saves.n_pending; i++) {
		struct pending_save *save = &session->saves.pending[i];
		struct output_result result = { .lacks_events = save->lacks_events };
		result.code = start_save(session, save, &result.error);
		if (result.code < 0 && save->firings)
			log_error("could not save a trace of %s: %s", session->name,
				  result.error.text);
		if (result.code < 0)
			tell_sources(session, &result, !save->firings);
		message_free(save->firings);
		closep(&save->fd);
	}
	session->saves.n_pending = 0;
}

void saves_deinit(struct saves *saves)
{
	sd_event_source_disable_unref(saves->starter);
	for (size_t i = 0; i < saves->n_pending; i++) {
		message_free(saves->pending[i].firings);
		closep(&saves->pending[i].fd);
	}
}
