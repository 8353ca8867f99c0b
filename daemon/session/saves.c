/*
 * The traces that triggers ask for, and the copies for the explainer. A request only queues: the
 * flush that it needs comes later. A trace then stays due, in the stored state too, until it is on
 * the disk or its time is up.
 */
#include <fcntl.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/wire.h"
#include "daemon/session/internal.h"

#define START_AGAIN_NS (2 * NS_PER_S)
#define LATE_NS (10 * NS_PER_S)

static bool is_ready(const struct due_save *save)
{
	return !save->output && save->start_ns <= clock_boot_ns();
}

bool saves_are_ready(const struct saves *saves)
{
	for (size_t i = 0; i < saves->n_due; i++)
		if (is_ready(&saves->due[i]))
			return true;
	return saves->n_copies > 0;
}

static int on_requested(sd_event_source *source, void *userdata)
{
	struct session *session = userdata;
	if (saves_are_ready(&session->saves))
		session_sync(session, true);
	return 0;
}

/* Should this fail, the next tick makes the flush. */
static void ask_for_flush(struct session *session)
{
	struct saves *saves = &session->saves;
	if (saves->starter)
		sd_event_source_set_enabled(saves->starter, SD_EVENT_ONESHOT);
	else
		sd_event_add_defer(session->daemon->loop, &saves->starter, on_requested, session);
}

static int add_due(struct saves *saves, const Tracedd__StoredSave *stored, bool may_exist,
		   struct error *err)
{
	struct due_save save = { message_copy(&stored->base), .may_exist = may_exist };
	if (!save.stored)
		return error_no_memory(err);
	saves->due[saves->n_due++] = save;
	return 0;
}

int saves_add(struct session *session, struct time_range range, Tracedd__Firing **firings,
	      size_t n_firings, bool is_guests, struct error *err)
{
	struct saves *saves = &session->saves;
	char id[SPOOL_ID_BYTES];
	spool_make_id(session->daemon->spool, session->name, "trigger", id);
	Tracedd__StoredSave stored = TRACEDD__STORED_SAVE__INIT;
	stored.id = id;
	stored.from_ns = range.from_ns;
	stored.to_ns = range.to_ns;
	stored.firings = firings;
	stored.n_firings = n_firings;

	int r = saves->n_due < SAVES_PENDING_MAX / (is_guests ? 2 : 1)
			? add_due(saves, &stored, false, err)
			: error_say(err, -EBUSY, "%zu traces are waiting for the spool already",
				    saves->n_due);
	saves->n_failed += r < 0;
	if (r == 0)
		ask_for_flush(session);
	return r;
}

int saves_load(struct session *session, const Tracedd__StoredEntry *entry, struct error *err)
{
	int r = 0;
	for (size_t i = 0; i < entry->n_saves && r == 0; i++) {
		const Tracedd__StoredSave *stored = entry->saves[i];
		if (i == SAVES_PENDING_MAX || !spool_id_is_valid(stored->id) ||
		    stored->from_ns > stored->to_ns || stored->to_ns > clock_boot_ns())
			return error_say(err, -EBADMSG, "a trace that is due makes no sense");
		r = add_due(&session->saves, stored, true, err);
	}
	return r;
}

int saves_add_copy(struct session *session, uint64_t from_ns, int fd, bool lacks_events,
		   struct error *err)
{
	struct saves *saves = &session->saves;
	if (saves->n_copies == SAVES_PENDING_MAX)
		return error_say(err, -EBUSY, "%d copies are waiting", SAVES_PENDING_MAX);
	int own_fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
	if (own_fd < 0)
		return error_set(err, -errno, "keeping the copy's descriptor");
	saves->copies[saves->n_copies++] = (struct pending_copy){ from_ns, own_fd, lacks_events };
	ask_for_flush(session);
	return 0;
}

static struct save_result result_for_sources(const struct output_result *result)
{
	return (struct save_result){ .error = result->code < 0 ? &result->error : NULL,
				     .id = result->spool_id,
				     .range = result->range,
				     .cpu_ns = result->cpu_ns,
				     .lacks_events = result->lacks_events };
}

static void settle(struct session *session, struct due_save *save,
		   const struct output_result *result)
{
	struct saves *saves = &session->saves;
	struct save_result told = result_for_sources(result);
	told.asked_to_ns = save->stored->to_ns;
	saves->n_failed += result->code < 0;
	message_free(save->stored);
	memmove(save, save + 1, (size_t)(saves->due + --saves->n_due - save) * sizeof(*save));
	sources_saved(session, &told);
}

static void on_saved(const struct output_result *result, void *userdata)
{
	struct session *session = userdata;
	struct due_save *save = session->saves.due;
	while (!save->output || !text_equal(save->stored->id, result->spool_id))
		save++;
	if (result->is_left_to_successor)
		*save = (struct due_save){ save->stored, .start_ns = UINT64_MAX };
	else
		settle(session, save, result);
}

static void on_copied(const struct output_result *result, void *userdata)
{
	struct save_result told = result_for_sources(result);
	told.is_copy = true;
	sources_saved(userdata, &told);
}

static struct time_range recorded_part(const struct session *session, struct time_range range)
{
	range.to_ns = MIN(MAX(range.to_ns, session->clock.start_ns), session->clock.settled_ns);
	range.from_ns = MIN(MAX(range.from_ns, session->clock.start_ns), range.to_ns);
	return range;
}

static void start_copy(struct session *session, const struct pending_copy *copy)
{
	uint64_t from_ns = MAX(copy->from_ns, session_history_start_ns(session));
	struct cut cut = {
		.reason = "trigger",
		.range = recorded_part(session, (struct time_range){ from_ns, UINT64_MAX }),
		.fd = copy->fd,
		.user = session->owner,
		.handler = on_copied,
		.userdata = session,
		.lacks_events = copy->lacks_events,
	};
	struct output *output;
	struct output_result result = { .lacks_events = copy->lacks_events };
	result.code = session_cut(session, &cut, &output, &result.error);
	if (result.code < 0)
		on_copied(&result, session);
}

/* Returns whether it is still due. */
static bool start_save(struct session *session, struct due_save *save)
{
	const Tracedd__StoredSave *stored = save->stored;
	Tracedd__Header firings = TRACEDD__HEADER__INIT;
	firings.firings = stored->firings;
	firings.n_firings = stored->n_firings;
	struct cut cut = {
		.reason = "trigger",
		.range = recorded_part(session,
				       (struct time_range){ stored->from_ns, stored->to_ns }),
		.fd = -1,
		.user = session->owner,
		.firings = &firings,
		.handler = on_saved,
		.userdata = session,
		.spool_id = stored->id,
		.retry_until_ns = stored->to_ns + SAVE_RETRY_NS,
		.is_redone = true,
		.may_exist = save->may_exist,
	};

	/* A victim that is stuck has no events. */
	for (size_t i = 0; i < stored->n_firings; i++)
		task_tracker_mention(session->tracker, stored->firings[i]->victim_tid,
				     cut.range.to_ns - 1);
	struct output_result result = { 0 };
	result.code = session_cut(session, &cut, &save->output, &result.error);
	save->start_ns = clock_boot_ns() + START_AGAIN_NS;
	if (result.code == 0 ||
	    (session->state == SESSION_RECORDING && save->start_ns < cut.retry_until_ns))
		return true;
	log_error("could not save %s: %s", stored->id, result.error.text);
	settle(session, save, &result);
	return false;
}

void saves_start(struct session *session)
{
	struct saves *saves = &session->saves;
	for (size_t i = 0; i < saves->n_due;) {
		struct due_save *save = &saves->due[i];
		bool is_last_chance = !save->output && session->state != SESSION_RECORDING;
		i += !(is_ready(save) || is_last_chance) || start_save(session, save);
	}
	for (size_t i = 0; i < saves->n_copies; i++) {
		start_copy(session, &saves->copies[i]);
		closep(&saves->copies[i].fd);
	}
	saves->n_copies = 0;
}

void saves_status(const struct saves *saves, struct status_notes *notes)
{
	status_count(notes, "saves_failed", saves->n_failed);
	status_count(notes, "saves_waiting", saves->n_due);
	for (size_t i = 0; i < saves->n_due; i++) {
		const struct due_save *save = &saves->due[i];
		const struct error *failure =
			save->output ? output_last_failure(save->output) : NULL;
		if (failure || clock_boot_ns() > save->stored->to_ns + LATE_NS)
			status_note(notes, "%s is not saved yet: %s", save->stored->id,
				    failure ? failure->text : "the spool's disk is slow or hangs");
	}
}

void saves_deinit(struct saves *saves)
{
	sd_event_source_disable_unref(saves->starter);
	for (size_t i = 0; i < saves->n_due; i++)
		message_free(saves->due[i].stored);
	for (size_t i = 0; i < saves->n_copies; i++)
		closep(&saves->copies[i].fd);
}
