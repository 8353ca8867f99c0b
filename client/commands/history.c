#include "client/commands/history.h"

#include "client/base/when.h"
#include "client/commands/connection.h"
#include "client/commands/daemon_files.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/trace/converted_input.h"

/* On each side of the question, to see what its threads usually do. */
#define CONTEXT_NS (60 * NS_PER_S)
/* For this long, a question that names no time is also about the time before the reboot. */
#define RECENT_NS (3600 * NS_PER_S)

void history_deinit(struct history *history)
{
	free(history->call.options);
	host_clock_deinit(&history->host);
	buffer_deinit(&history->reach);
	buffer_deinit(&history->earlier_id);
}

/* The moment as RFC 3339; but from an end of the trace if the clock has been set, and may repeat.
 */
static struct wall_text pinned_text(const struct host_clock *host, const struct trace_file *file,
				    uint64_t moment_ns)
{
	uint64_t start_ns;
	struct clock_reading start = { file->start_ns,
				       trace_file_realtime_ns(file, file->start_ns) };
	if (!host_clock_place(host, start, &start_ns))
		return format_rfc3339(wall_clock_realtime_ns(host->frame.clock, moment_ns));

	struct wall_text pinned;
	uint64_t end_ns = start_ns + (file->end_ns - file->start_ns);
	bool is_early = moment_ns < start_ns;
	snprintf(pinned.text, sizeof(pinned.text), "%c%.6fs", is_early ? '-' : '+',
		 (double)(is_early ? end_ns - moment_ns : moment_ns - start_ns) / NS_PER_S);
	return pinned;
}

/* A trace would count these from its own end, which need not be now. */
static int pin_times(struct history *history, const struct trace_file *file, struct error *err)
{
	static const char *const names[HISTORY_TIMES] = { "at", "from", "to" };
	for (size_t i = 0; i < history->call.n_options; i++) {
		struct given_option *option = &history->call.options[i];
		for (size_t n = 0; n < HISTORY_TIMES; n++) {
			uint64_t ns;
			if (!text_equal(option->row->name, names[n]) || *option->value != '-')
				continue;
			if (moment_find(&history->host.frame, option->value, &ns, err) < 0)
				return error_prefix(err, USAGE_ERROR, "--%s", names[n]);
			history->times[n] = pinned_text(&history->host, file, ns);
			option->value = history->times[n].text;
		}
	}
	return 0;
}

static int find_wanted(const struct invocation *call, const struct moment_frame *frame,
		       struct time_range *ret, struct error *err)
{
	const char *at = invocation_option(call, "at");
	int r = scope_parse_range(call, frame, ret, err);
	if (r < 0 || !at)
		return r;
	if (moment_find(frame, at, &ret->from_ns, err) < 0)
		return error_prefix(err, USAGE_ERROR, "--at");
	ret->to_ns = ret->from_ns + when_width_ns(at);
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

/* Its first and its last moment. A trace of an earlier boot is found by either of its clocks. */
static struct time_range place_saved(const struct history *history, const Tracedd__Saved *saved)
{
	struct time_range range;
	uint64_t length_ns = saved_duration_ns(saved);
	struct clock_reading start = { saved->start_ns, saved->start_realtime_ns };
	if (!host_clock_place(&history->host, start, &range.from_ns) &&
	    !time_range_touches(history->wanted, range.from_ns, range.from_ns + length_ns))
		range.from_ns = clock_minus(range.from_ns + saved->end_realtime_ns,
					    saved->start_realtime_ns + length_ns);
	range.to_ns = range.from_ns + length_ns;
	return range;
}

/* The one with most of that time, or else the latest; the default session's if any has some. */
static const Tracedd__Saved *choose_saved(const struct history *history,
					  const Tracedd__SavedList *list, size_t *ret_n_alike)
{
	const Tracedd__Saved *best = NULL;
	struct time_range wanted = history->wanted;
	uint64_t best_score = 0;
	for (size_t i = 0; i < list->n_traces; i++) {
		const Tracedd__Saved *saved = list->traces[i];
		struct time_range has = place_saved(history, saved);
		if (!time_range_touches(wanted, has.from_ns, has.to_ns))
			continue;
		uint64_t score = wanted.from_ns ? clock_minus(MIN(wanted.to_ns, has.to_ns),
							      MAX(wanted.from_ns, has.from_ns))
						: has.to_ns;
		score = score / 2 + (text_equal(saved->session, DEFAULT_SESSION) ? INT64_MAX : 0);
		if (score >= best_score) {
			best = saved;
			best_score = score;
		}
		++*ret_n_alike;
	}
	return best;
}

/* The last trace of the session's previous run; of those that end together, the longest. */
static const Tracedd__Saved *choose_earlier(const struct history *history,
					    const Tracedd__SavedList *list,
					    const Tracedd__SessionStatus *session)
{
	uint64_t now_ns = history->host.frame.end_ns;
	struct time_range wanted = history->wanted;
	uint64_t run_ns = session->totals ? session->totals->duration_ns : UINT64_MAX;
	if (!wanted.from_ns) {
		wanted.from_ns = clock_minus(now_ns, RECENT_NS);
		run_ns = MAX(run_ns, history->host.now.boot_ns);
	}

	const Tracedd__Saved *best = NULL;
	struct time_range best_has = { 0 };
	for (size_t i = 0; i < list->n_traces; i++) {
		const Tracedd__Saved *saved = list->traces[i];
		struct time_range has = place_saved(history, saved);
		if (!text_equal(saved->session, session->name) ||
		    has.from_ns >= clock_minus(now_ns, run_ns) ||
		    !time_range_touches(wanted, has.from_ns, has.to_ns))
			continue;
		if (has.to_ns > best_has.to_ns + NS_PER_S ||
		    (has.to_ns + NS_PER_S > best_has.to_ns && has.from_ns < best_has.from_ns)) {
			best = saved;
			best_has = has;
		}
	}
	return best;
}

static int take_snapshot(const struct history *history, const Tracedd__SessionStatus *session,
			 uint64_t now_ns, struct error *err)
{
	uint64_t from_ns = clock_minus(history->wanted.from_ns, CONTEXT_NS);
	uint64_t to_ns = MIN(history->wanted.to_ns, now_ns) + CONTEXT_NS;
	Tracedd__When from = host_clock_when(&history->host, from_ns);
	Tracedd__When to = host_clock_when(&history->host, to_ns);

	Tracedd__SnapshotRequest snapshot = TRACEDD__SNAPSHOT_REQUEST__INIT;
	snapshot.name = session->name;
	/* The ring's start is context enough, and asking for more would draw a warning. */
	uint64_t ring_ns = clock_minus(now_ns, session->history_ns);
	bool is_whole_ring = history->wanted.from_ns == 0 ||
			     (from_ns <= ring_ns && ring_ns <= history->wanted.from_ns);
	snapshot.from = is_whole_ring ? NULL : &from;
	snapshot.to = to_ns < now_ns ? &to : NULL;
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
		       const struct moment_frame *frame, struct buffer *out)
{
	uint64_t ring_ns = clock_minus(frame->end_ns, session ? session->history_ns : 0);
	if (session)
		buffer_printf(out, "the ring of %s reaches back to %s; ", session->name,
			      format_moment(wall_clock_realtime_ns(frame->clock, ring_ns)).text);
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

	struct clock_step step, last = { 0 };
	for (size_t at = 0; wall_clock_next_step(frame->clock, &at, &step);)
		last = step;
	if (last.at_ns)
		buffer_printf(out, "; %s", clock_step_describe(&last).text);
}

/* Gives a descriptor. */
static int find_trace(struct history *history, const Tracedd__Status *status,
		      const Tracedd__SavedList *list, struct error *err)
{
	uint64_t now_ns = history->host.frame.end_ns;
	const Tracedd__SessionStatus *session = choose_session(status);
	struct time_range wanted = history->wanted;
	size_t n_saved = 0;
	const Tracedd__Saved *saved = choose_saved(history, list, &n_saved);
	tell_reach(session, list, &history->host.frame, &history->reach);

	/* A snapshot also joins the session's saved traces, which a range may need. */
	bool is_in_ring =
		session &&
		time_range_touches(wanted, clock_minus(now_ns, session->history_ns), now_ns);
	bool needs_joining = session && n_saved > 1 && wanted.from_ns &&
			     !invocation_option(&history->call, "at");
	const Tracedd__Saved *earlier = is_in_ring ? choose_earlier(history, list, session) : NULL;
	if (earlier)
		buffer_put_text(&history->earlier_id, earlier->id);
	if (history->wants_earlier)
		return daemon_open_saved(&history->call, buffer_text(&history->earlier_id), err);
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
	history->call = *call;
	history->call.options = calloc(call->n_options + 1, sizeof(*call->options));
	if (!history->call.options)
		return error_no_memory(err);
	for (size_t i = 0; i < call->n_options; i++)
		history->call.options[i] = call->options[i];
	int r = host_clock_check_times(call, err);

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

	r = host_clock_init(&history->host, status->status, err);
	history->host.frame.is_preliminary = true;
	if (r >= 0)
		r = find_wanted(call, &history->host.frame, &history->wanted, err);
	history->wanted.from_ns += (uint64_t)history->shift_ns;
	if (history->wanted.to_ns != UINT64_MAX)
		history->wanted.to_ns += (uint64_t)history->shift_ns;
	_cleanup_close_ int fd = r < 0 ? r : find_trace(history, status->status, list->list, err);
	_cleanup_(trace_file_freep) struct trace_file *file = NULL;
	r = fd < 0 ? fd : trace_file_open_fd(fd, &file, err);
	if (r >= 0)
		r = host_clock_extend(&history->host, file, err);
	if (r >= 0)
		r = pin_times(history, file, err);
	if (r >= 0)
		*ret = take_ptr(file);
	return r;
}

bool history_try_other_clock(struct history *history, const struct invocation *call)
{
	const char *text = invocation_option(call, "at") ?: invocation_option(call, "from");
	if (!text || history->shift_ns)
		return false;
	int64_t shift_ns = moment_find_other(&history->host.frame, text, history->wanted.from_ns);
	if (shift_ns) {
		history_deinit(history);
		*history = (struct history){ .shift_ns = shift_ns };
	}
	return shift_ns;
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
