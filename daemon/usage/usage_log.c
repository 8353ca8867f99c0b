#include "daemon/usage/usage_log.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/control/session_options.h"
#include "daemon/core/apart.h"
#include "daemon/core/exposition.h"
#include "daemon/notice/explainer.h"
#include "daemon/stall_log/log_files.h"
#include "daemon/stall_log/row.h"

#define LAST_RUN_NS NS_PER_S

struct usage_log {
	struct daemon *daemon;
	struct job_queue *queue; /* NULL until the first trace */
	bool is_busy;
	uint64_t until_ns, pending_until_ns;
	uint64_t n_rows, n_failed, cpu_ns;
	struct log_limit warnings;

	/* The job's, while it is busy. */
	struct job job;
	struct explanation run;
	struct log_file_limits limits;
	struct log_files files;
	uint64_t n_new_rows;
	size_t new_bytes;
};

/* The times come from the scan that such a rule runs. */
static bool has_stall_rule(const Tracedd__SessionSpec *spec)
{
	for (size_t i = 0; i < spec->n_triggers; i++) {
		struct rule rule;
		if (rule_parse(spec->triggers[i], &rule, NULL) == 0 && rule.kind == RULE_STALL)
			return true;
	}
	return false;
}

static bool is_narrowed(const Tracedd__SessionSpec *spec)
{
	return spec->n_pids || spec_count_scopes(spec);
}

/* The first that can serve, and one of the whole machine before any other. */
static const char *choose_session(const struct config *config)
{
	const Tracedd__SessionSpec *best = NULL;
	for (size_t i = 0; i < config->n_sessions; i++) {
		const Tracedd__SessionSpec *spec = config->sessions[i];
		if (has_stall_rule(spec) && (!best || (is_narrowed(best) && !is_narrowed(spec))))
			best = spec;
	}
	return best ? best->name : NULL;
}

bool usage_log_is_of(const struct config *config, const char *session)
{
	const char *chosen = config->usage_log ? choose_session(config) : NULL;
	return chosen && text_equal(chosen, session);
}

bool usage_log_is_busy(const struct usage_log *log)
{
	return log->is_busy;
}

uint64_t usage_log_until_ns(const struct usage_log *log)
{
	return log->until_ns;
}

void usage_log_fail(struct usage_log *log, const char *why)
{
	log->n_failed++;
	log_limited(&log->warnings, "the usage log is behind: %s", why);
}

static void append_rows(void *argument)
{
	struct usage_log *log = argument;
	struct explanation *run = &log->run;
	uint64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	run->code = log_files_append(&log->files, run->rows.data, log->new_bytes, &log->limits,
				     &run->error);
	run->cpu_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
}

/* The explainer is not trusted to give rows. */
static int count_rows(struct usage_log *log, struct buffer *rows, struct error *err)
{
	const char *text = buffer_text(rows), *line = text;
	for (const char *end; (end = strchr(line, '\n')); line = end + 1, log->n_new_rows++) {
		_cleanup_row_ struct json_object *row = row_parse_any(line, (size_t)(end - line));
		if (!row)
			return error_say(err, -EBADMSG, "tracectl printed a line that is no row");
	}
	log->new_bytes = (size_t)(line - text);
	return 0;
}

static void run_job(struct job *job)
{
	struct usage_log *log = container_of(job, struct usage_log, job);
	struct explanation *run = &log->run;
	uint64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	explanation_run(&run->job);
	log->n_new_rows = 0;
	if (run->code == 0)
		run->code = count_rows(log, &run->rows, &run->error);
	run->cpu_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
	if (run->code == 0 && log->new_bytes > 0)
		run_apart(append_rows, log);
	buffer_deinit(&run->rows);
}

static void on_job_done(struct job *job, int code)
{
	struct usage_log *log = container_of(job, struct usage_log, job);
	log->is_busy = false;
	log->cpu_ns += log->run.cpu_ns;
	if (log->run.code < 0) {
		usage_log_fail(log, log->run.error.text);
		return;
	}
	log->n_rows += log->n_new_rows;
	log->until_ns = log->pending_until_ns;
}

void usage_log_add(struct usage_log *log, int trace_fd, uint64_t until_ns, uint64_t cpu_ns)
{
	_cleanup_close_ int fd = trace_fd;
	const struct config *config = log->daemon->config;
	static const struct job_queue_setup setup = { "tracedd-usage", .max_jobs = 1 };
	struct error err;
	log->cpu_ns += cpu_ns;
	if (log->is_busy)
		return;
	if (!log->queue && job_queue_new(log->daemon->jobs, &setup, &log->queue, &err) < 0) {
		usage_log_fail(log, err.text);
		return;
	}

	log->job = (struct job){ run_job, on_job_done };
	log->run = (struct explanation){ .trace_fd = take_fd(fd), .is_of_usage = true };
	log->limits = (struct log_file_limits){ config->stall_log_bytes, config->stall_log_ns };
	log->pending_until_ns = until_ns;
	log->is_busy = job_queue_add(log->queue, &log->job);
	assert(log->is_busy);
}

static void usage_log_metrics(void *state, struct buffer *out)
{
	const struct usage_log *log = state;
	exposition_single(out, "tracedd_usage_rows_total", "Rows written to the usage log.",
			  (double)log->n_rows);
	exposition_single(out, "tracedd_usage_failed_total",
			  "Times that rows of the usage log could not be made or written.",
			  (double)log->n_failed);
	exposition_single(out, "tracedd_usage_cpu_seconds_total",
			  "The CPU time of making and writing those rows.",
			  (double)log->cpu_ns / NS_PER_S);
}

static void usage_log_reloaded(void *state)
{
	const struct config *config = ((struct usage_log *)state)->daemon->config;
	if (config->usage_log && !choose_session(config))
		log_warning("UsageLog= writes nothing: it needs a session in sessions.d with a "
			    "stall: rule");
}

static int usage_log_start(struct daemon *daemon, void **ret_state, struct error *err)
{
	if (daemon->is_private)
		return 0;
	_cleanup_free_ struct usage_log *log = calloc(1, sizeof(*log));
	if (!log)
		return error_no_memory(err);
	log->daemon = daemon;
	int r = log_files_init(&log->files, daemon->state_dir, "usage", err);
	if (r < 0)
		return r;
	usage_log_reloaded(log);
	*ret_state = take_ptr(log);
	return 0;
}

static void usage_log_free(void *state, enum teardown how)
{
	struct usage_log *log = state;
	if (!job_queue_finish(log->queue, LAST_RUN_NS)) {
		log->run.is_cancelled = true;
		return;
	}
	log_files_deinit(&log->files);
	free(log);
}

const struct daemon_service usage_log_service = {
	.name = "usage_log",
	.start = usage_log_start,
	.reloaded = usage_log_reloaded,
	.metrics = usage_log_metrics,
	.free = usage_log_free,
};
