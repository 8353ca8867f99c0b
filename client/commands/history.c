#include "client/commands/history.h"

#include "client/base/when.h"
#include "client/commands/connection.h"
#include "client/commands/daemon_files.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/trace/converted_input.h"

#define DEFAULT_SESSION "flight"
/* On each side of the question, to see what its threads usually do. */
#define CONTEXT_NS (60 * NS_PER_S)

void history_deinit(struct history *history)
{
	free(history->call.options);
	buffer_deinit(&history->reach);
}

/* A trace would count these from its own end, which need not be now. */
static int pin_times(struct history *history, const struct invocation *call, uint64_t now_ns,
		     struct error *err)
{
	static const char *const names[HISTORY_TIMES] = { "at", "from", "to" };
	history->call = *call;
	history->call.options = calloc(call->n_options + 1, sizeof(*call->options));
	if (!history->call.options)
		return error_no_memory(err);

	for (size_t i = 0; i < call->n_options; i++) {
		struct given_option *option = &history->call.options[i];
		*option = call->options[i];
		for (size_t n = 0; n < HISTORY_TIMES; n++) {
			uint64_t ns;
			if (!text_equal(option->row->name, names[n]) || *option->value != '-')
				continue;
			if (when_parse_wall(option->value, now_ns, now_ns, &ns, err) < 0)
				return error_prefix(err, USAGE_ERROR, "--%s", names[n]);
			history->times[n] = format_rfc3339(ns);
			option->value = history->times[n].text;
		}
	}
	return 0;
}

static int find_wanted(struct history *history, uint64_t now_ns, struct error *err)
{
	const char *at = invocation_option(&history->call, "at");
	struct time_range *wanted = &history->wanted;
	int r = scope_parse_wall_range(&history->call, wanted, err);
	if (r < 0 || !at)
		return r;
	if (when_parse_wall(at, now_ns, now_ns, &wanted->from_ns, err) < 0)
		return error_prefix(err, USAGE_ERROR, "--at");
	wanted->to_ns = wanted->from_ns + when_width_ns(at);
	return 0;
}

/* The default session, or else the one that reaches back furthest. */
static const Tracedd__SessionStatus *choose_session(const Tracedd__Status *status)
{
	const Tracedd__SessionStatus *best = NULL;
	for (size_t i = 0; i < status->n_sessions; i++) {
		const Tracedd__SessionStatus *session = status->sessions[i];
		if (text_equal(session->name, DEFAULT_SESSION))
			return session;
		if (!text_equal(session->kind, "stream") &&
		    (!best || session->history_ns > best->history_ns))
			best = session;
	}
	return best;
}

/* The one with most of that time, or else the latest; the default session's if any has some. */
static const Tracedd__Saved *choose_saved(const Tracedd__SavedList *list, struct time_range wanted,
					  size_t *ret_n_alike)
{
	const Tracedd__Saved *best = NULL;
	uint64_t best_score = 0;
	for (size_t i = 0; i < list->n_traces; i++) {
		const Tracedd__Saved *saved = list->traces[i];
		if (!time_range_touches(wanted, saved->start_realtime_ns, saved->end_realtime_ns))
			continue;
		uint64_t score =
			wanted.from_ns ? clock_minus(MIN(wanted.to_ns, saved->end_realtime_ns),
						     MAX(wanted.from_ns, saved->start_realtime_ns))
				       : saved->end_realtime_ns;
		score = score / 2 + (text_equal(saved->session, DEFAULT_SESSION) ? INT64_MAX : 0);
		if (score >= best_score) {
			best = saved;
			best_score = score;
		}
		++*ret_n_alike;
	}
	return best;
}

static int take_snapshot(const struct history *history, const Tracedd__SessionStatus *session,
			 uint64_t now_ns, struct error *err)
{
	Tracedd__When from = TRACEDD__WHEN__INIT, to = TRACEDD__WHEN__INIT;
	from.kind_case = to.kind_case = TRACEDD__WHEN__KIND_REALTIME_NS;
	from.realtime_ns = clock_minus(history->wanted.from_ns, CONTEXT_NS);
	to.realtime_ns = MIN(history->wanted.to_ns, now_ns) + CONTEXT_NS;

	Tracedd__SnapshotRequest snapshot = TRACEDD__SNAPSHOT_REQUEST__INIT;
	snapshot.name = session->name;
	/* The ring's start is context enough, and asking for more would draw a warning. */
	uint64_t ring_ns = clock_minus(now_ns, session->history_ns);
	bool is_whole_ring = history->wanted.from_ns == 0 ||
			     (from.realtime_ns <= ring_ns && ring_ns <= history->wanted.from_ns);
	snapshot.from = is_whole_ring ? NULL : &from;
	snapshot.to = to.realtime_ns < now_ns ? &to : NULL;
	Tracedd__Request request = TRACEDD__REQUEST__INIT;
	request.command_case = TRACEDD__REQUEST__COMMAND_SNAPSHOT;
	request.snapshot = &snapshot;

	_cleanup_close_ int fd = temporary_file_open(err);
	if (fd < 0)
		return fd;
	_cleanup_message_ Tracedd__Response *response = NULL;
	int r = daemon_ask(&history->call, &request, fd, TRACEDD__RESPONSE__RESULT_FINISHED,
			   &response, err);
	return r < 0 ? r : take_fd(fd);
}

static void tell_reach(const Tracedd__SessionStatus *session, const Tracedd__SavedList *list,
		       uint64_t now_ns, struct buffer *out)
{
	if (session)
		buffer_printf(out, "the ring of %s reaches back to %s; ", session->name,
			      format_moment(clock_minus(now_ns, session->history_ns)).text);
	else
		buffer_put_text(out, "no session is recording; ");

	uint64_t oldest_ns = UINT64_MAX;
	for (size_t i = 0; i < list->n_traces; i++)
		oldest_ns = MIN(oldest_ns, list->traces[i]->start_realtime_ns);
	if (list->n_traces)
		buffer_printf(out, "the spool has %zu %s, back to %s", list->n_traces,
			      list->n_traces == 1 ? "trace" : "traces",
			      format_moment(oldest_ns).text);
	else
		buffer_put_text(out, "the spool is empty");
}

/* Gives a descriptor. */
static int find_trace(struct history *history, const Tracedd__Status *status,
		      const Tracedd__SavedList *list, uint64_t now_ns, struct error *err)
{
	const Tracedd__SessionStatus *session = choose_session(status);
	struct time_range wanted = history->wanted;
	size_t n_saved = 0;
	const Tracedd__Saved *saved = choose_saved(list, wanted, &n_saved);
	tell_reach(session, list, now_ns, &history->reach);

	/* A snapshot also joins the session's saved traces, which a range may need. */
	bool is_in_ring =
		session &&
		time_range_touches(wanted, clock_minus(now_ns, session->history_ns), now_ns);
	bool needs_joining = session && n_saved > 1 && wanted.from_ns &&
			     !invocation_option(&history->call, "at");
	if (is_in_ring || needs_joining) {
		int fd = take_snapshot(history, session, now_ns, err);
		if (fd != -ERANGE)
			return fd;
	}
	if (!saved)
		return error_say(err, -ERANGE, "no trace has that time: %s",
				 buffer_text(&history->reach));
	log_info("Reading the saved trace %s.", saved->id);
	return daemon_open_saved(&history->call, saved->id, err);
}

/* The ring is still worth reading when the spool's disk hangs. */
static int ask_for_list(const struct invocation *call, Tracedd__Request *request,
			Tracedd__Response **ret, struct error *err)
{
	int r = daemon_ask(call, request, -1, TRACEDD__RESPONSE__RESULT_LIST, ret, err);
	if (r != -ETIMEDOUT)
		return r;
	log_warning("the saved traces are left out: %.*s", (int)strcspn(err->text, ";"), err->text);
	Tracedd__Response none = TRACEDD__RESPONSE__INIT;
	none.result_case = TRACEDD__RESPONSE__RESULT_LIST;
	none.list = &(Tracedd__SavedList)TRACEDD__SAVED_LIST__INIT;
	*ret = message_copy(&none.base);
	return *ret ? 0 : error_no_memory(err);
}

int history_open(struct history *history, const struct invocation *call, struct trace_file **ret,
		 struct error *err)
{
	uint64_t now_ns = clock_read_ns(CLOCK_REALTIME);
	int r = pin_times(history, call, now_ns, err);
	if (r >= 0)
		r = find_wanted(history, now_ns, err);

	Tracedd__NameRequest all = TRACEDD__NAME_REQUEST__INIT;
	Tracedd__Request request = TRACEDD__REQUEST__INIT;
	_cleanup_message_ Tracedd__Response *status = NULL, *list = NULL;
	request.command_case = TRACEDD__REQUEST__COMMAND_STATUS;
	request.status = &all;
	if (r >= 0)
		r = daemon_ask(call, &request, -1, TRACEDD__RESPONSE__RESULT_STATUS, &status, err);
	request.command_case = TRACEDD__REQUEST__COMMAND_LIST;
	request.list = &all;
	if (r >= 0)
		r = ask_for_list(call, &request, &list, err);
	if (r < 0)
		return r == USAGE_ERROR ? r : error_cure(err, r, "or name a trace file");

	_cleanup_close_ int fd = find_trace(history, status->status, list->list, now_ns, err);
	return fd < 0 ? fd : trace_file_open_fd(fd, ret, err);
}

/* SESSION/STEM */
static bool may_be_id(const char *name)
{
	const char *slash = strchr(name, '/');
	return slash && slash > name && *name != '.' && slash == strrchr(name, '/') &&
	       !text_ends_with(name, ".pftrace");
}

int history_open_named(const struct invocation *call, const char *name, struct trace_file **ret,
		       struct error *err)
{
	int r = 0;
	if (may_be_id(name) && access(name, F_OK) < 0 && errno == ENOENT) {
		_cleanup_close_ int fd = daemon_open_saved(call, name, err);
		if (fd < 0)
			return error_prefix(err, fd, "there is no file %s; as a saved trace's id",
					    name);
		r = trace_file_open_fd(fd, ret, err);
	} else {
		r = trace_file_open_machine(name, invocation_option(call, "machine"), ret, err);
	}
	if (r >= 0)
		trace_file_warn(*ret, name);
	return r;
}
