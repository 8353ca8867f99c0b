#include "daemon/metrics/health.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "daemon/core/exposition.h"
#include "daemon/core/outbox.h"

enum figure {
	FIGURE_EVENTS,
	FIGURE_SAMPLES,
	FIGURE_LOST,
	FIGURE_GAPS,
	FIGURE_BYTES,
	FIGURE_HISTORY,
	FIGURE_RING_USED,
	FIGURE_RING,
	FIGURE_PAUSED,
	N_FIGURES,
};

static const struct {
	const char *family, *help;
} figures[N_FIGURES] = {
	[FIGURE_EVENTS] = { "tracedd_events_total", "Events recorded." },
	[FIGURE_SAMPLES] = { "tracedd_samples_total", "Stack samples recorded." },
	[FIGURE_LOST] = { "tracedd_lost_events_total", "Events and samples known to be lost." },
	[FIGURE_GAPS] = { "tracedd_gaps_total", "Stretches of time with missing data." },
	[FIGURE_BYTES] = { "tracedd_recorded_bytes_total", "Bytes recorded, after compression." },
	[FIGURE_HISTORY] = { "tracedd_history_seconds", "How far back a snapshot reaches." },
	[FIGURE_RING_USED] = { "tracedd_ring_used_bytes", "Bytes that the ring holds." },
	[FIGURE_RING] = { "tracedd_ring_size_bytes", "Bytes that the ring can hold." },
	[FIGURE_PAUSED] = { "tracedd_paused", "1 while the rate limit has paused the session." },
};

/* Counters of the status with a family of their own. Others become tracedd_session_figure. */
static const struct counter_family {
	const char *counter, *family, *help;
} counters[] = {
	{ "firings", "tracedd_firings_total", "Firings of trigger rules, whatever came of them." },
	{ "firings_merged", "tracedd_firings_merged_total",
	  "Firings that joined a pending trace." },
	{ "firings_suppressed", "tracedd_firings_suppressed_total",
	  "Firings that a cooldown or the daily cap held back." },
	{ "trigger_saves", "tracedd_trigger_saves_total",
	  "Traces that were written to the spool for firings." },
	{ "trigger_saves_failed", "tracedd_trigger_saves_failed_total",
	  "Traces for firings that were given up." },
	{ "saves_failed", "tracedd_saves_failed_total",
	  "Traces that could not be written to the spool." },
	{ "saves_waiting", "tracedd_saves_waiting", "Traces that are due, and not written yet." },
	{ "rules_unserved", "tracedd_rules_unserved",
	  "Trigger rules that this host cannot serve." },
};

static bool is_named(const Tracedd__SessionStatus *session)
{
	return !text_is_empty(session->name) && !text_equal(session->kind, "stream");
}

static double figure_of(const Tracedd__SessionStatus *session, enum figure figure)
{
	static const Tracedd__Totals none = TRACEDD__TOTALS__INIT;
	const Tracedd__Totals *totals = session->totals ?: &none;
	const uint64_t values[N_FIGURES] = {
		[FIGURE_EVENTS] = totals->events,
		[FIGURE_SAMPLES] = totals->samples,
		[FIGURE_LOST] = totals->lost,
		[FIGURE_GAPS] = totals->gaps,
		[FIGURE_BYTES] = totals->bytes,
		[FIGURE_HISTORY] = session->history_ns,
		[FIGURE_RING_USED] = session->ring_used_bytes,
		[FIGURE_RING] = session->ring_bytes,
		[FIGURE_PAUSED] = session->paused,
	};
	return (double)values[figure] / (figure == FIGURE_HISTORY ? 1e9 : 1);
}

static void put_figure(const Tracedd__Status *status, enum figure figure, struct buffer *out)
{
	exposition_family(out, figures[figure].family, figures[figure].help);
	for (size_t i = 0; i < status->n_sessions; i++) {
		const Tracedd__SessionStatus *session = status->sessions[i];
		if (is_named(session))
			exposition_sample(out, figures[figure].family,
					  LABELS("session", session->name),
					  figure_of(session, figure));
	}
}

static const struct counter_family *family_of(const char *counter)
{
	static const struct counter_family other = {
		NULL, "tracedd_session_figure", "The further figures that 'tracectl status' shows."
	};
	array_foreach(row, counters)
		if (text_equal(row->counter, counter))
			return row;
	return &other;
}

static void put_counters(const Tracedd__Status *status, const struct counter_family *row,
			 struct buffer *out)
{
	exposition_family(out, row->family, row->help);
	for (size_t i = 0; i < status->n_sessions; i++) {
		const Tracedd__SessionStatus *session = status->sessions[i];
		for (size_t j = 0; j < session->n_counters && is_named(session); j++) {
			const Tracedd__Counter *counter = session->counters[j];
			const char *const *labels = row->counter ? LABELS("session", session->name)
								 : LABELS("session", session->name,
									  "name", counter->name);
			if (family_of(counter->name) == row)
				exposition_sample(out, row->family, labels, (double)counter->value);
		}
	}
}

void health_put_status(const Tracedd__Status *status, struct buffer *out)
{
	exposition_family(out, "tracedd_build_info", "The daemon's version, and how it drains.");
	exposition_sample(out, "tracedd_build_info",
			  LABELS("version", status->version, "drain", status->drain), 1);
	exposition_single(out, "tracedd_sessions", "Sessions and recordings that are running.",
			  (double)status->n_sessions);
	exposition_single(out, "tracedd_memory_used_bytes",
			  "The part of the memory budget that is taken.",
			  (double)status->memory_used_bytes);
	exposition_single(out, "tracedd_memory_budget_bytes",
			  "The budget for rings, kernel buffers and caches.",
			  (double)status->memory_budget_bytes);

	for (enum figure figure = 0; figure < N_FIGURES; figure++)
		put_figure(status, figure, out);
	array_foreach(row, counters)
		put_counters(status, row, out);
	put_counters(status, family_of(""), out);
}

void health_put_threads(const struct daemon *daemon, struct buffer *out)
{
	turns_put_metrics(&daemon->turns, out);
	exposition_single(out, "tracedd_log_lines_lost_total",
			  "Lines that were dropped while the journal took no more.",
			  (double)outbox_count_lost_lines());

	const char *longest = "tracedd_job_longest_running_seconds";
	const char *failed = "tracedd_jobs_given_up_total";
	struct job_queue_counts counts;
	exposition_family(out, longest, "How long the oldest of a queue's running jobs has run.");
	for (size_t i = 0; jobs_count(daemon->jobs, i, &counts); i++)
		exposition_sample(out, longest, LABELS("queue", counts.name),
				  (double)counts.longest_ns / 1e9);
	exposition_family(out, failed, "Jobs that took too long, or found their queue full.");
	for (size_t i = 0; jobs_count(daemon->jobs, i, &counts); i++)
		exposition_sample(out, failed, LABELS("queue", counts.name),
				  (double)(counts.n_timed_out + counts.n_refused));
}

void health_put_process(uint64_t start_realtime_ns, struct buffer *out)
{
	exposition_single(out, "process_cpu_seconds_total", "User and system CPU time.",
			  (double)clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) / 1e9);
	exposition_single(out, "process_start_time_seconds", "When it started, since the epoch.",
			  (double)start_realtime_ns / 1e9);

	_cleanup_buffer_ struct buffer statm = { 0 };
	if (file_read(AT_FDCWD, "/proc/self/statm", KIB, &statm, NULL) < 0)
		return;
	const char *resident_pages = strchr(buffer_text(&statm), ' ') ?: "";
	exposition_single(out, "process_resident_memory_bytes", "Resident memory.",
			  strtod(resident_pages, NULL) * (double)sysconf(_SC_PAGESIZE));
}
