#include "daemon/stall_log/stall_log.h"

#include <stdatomic.h>

#include "common/base/log.h"
#include "common/base/quantity.h"
#include "common/base/reader.h"
#include "common/base/text.h"
#include "daemon/core/apart.h"
#include "daemon/core/exposition.h"
#include "daemon/jobs/jobs.h"
#include "daemon/stall_log/container_totals.h"
#include "daemon/stall_log/known_stalls.h"
#include "daemon/stall_log/log_files.h"
#include "daemon/stall_log/stall_totals.h"

#define STALL_MESSAGE_ID "3b9d6f1e84a24c07b5e2d90c6a71f458"
#define QUEUED_MAX 1024
#define ROW_MAX_BYTES (16 * KIB)
#define TIDY_INTERVAL_US (3600 * NS_PER_S / NS_PER_US)
#define OPENING_PATIENCE_NS (500 * NS_PER_MS)
#define LAST_ROWS_NS (2 * NS_PER_S)

static const struct journal_field {
	const char *key, *name;
} journal_fields[] = {
	{ "id", "STALL_ID" },
	{ "start", "START" },
	{ "duration_ns", "DURATION_NS" },
	{ "count", "COUNT" },
	{ "mechanism", "MECHANISM" },
	{ "confidence", "CONFIDENCE" },
	{ "object", "OBJECT" },
	{ "tid", "VICTIM_TID" },
	{ "pid", "VICTIM_PID" },
	{ "comm", "VICTIM_COMM" },
	{ "unit", "VICTIM_UNIT" },
	{ "container", "VICTIM_CONTAINER" },
	{ "pod", "VICTIM_POD" },
	{ "namespace", "VICTIM_NAMESPACE" },
	{ "image", "VICTIM_IMAGE" },
	{ "container_id", "VICTIM_CONTAINER_ID" },
	{ "container_pid", "VICTIM_CONTAINER_PID" },
	{ "culprit_comm", "CULPRIT_COMM" },
	{ "culprit_unit", "CULPRIT_UNIT" },
	{ "culprit_container", "CULPRIT_CONTAINER" },
	{ "culprit_pod", "CULPRIT_POD" },
	{ "culprit_namespace", "CULPRIT_NAMESPACE" },
	{ "trace", "ID" },
	{ "not_saved", "NOT_SAVED" },
};

struct stall_log {
	struct daemon *daemon;
	struct known_stalls known;
	struct stall_totals totals;
	struct container_totals container_totals;
	sd_event_source *tidy_timer;
	struct job_queue *disk;
	_Atomic uint64_t n_unwritten;
	atomic_bool has_looked; /* for the files that an earlier daemon left */
	uint64_t n_unjournalled;

	/* The disk's thread's. */
	struct log_files files;
	struct log_limit warnings;
};

/* Without a line, it only tidies. */
struct disk_job {
	struct job job;
	struct stall_log *log;
	struct log_file_limits limits;
	char line[];
};

static void run_disk_job(struct job *job)
{
	_cleanup_free_ struct disk_job *own = container_of(job, struct disk_job, job);
	struct stall_log *log = own->log;
	struct error err;
	size_t size = strlen(own->line);
	int r = size ? log_files_append(&log->files, own->line, size, &own->limits, &err)
		     : log_files_tidy(&log->files, &own->limits, &err);
	log->has_looked = true;
	log->n_unwritten += size && r < 0;
	if (r == 0 && job->is_last)
		r = log_files_sync(&log->files, &err);
	if (r < 0)
		log_limited(&log->warnings, "the stall log: %s", err.text);
}

static bool queue_for_disk(struct stall_log *log, const char *row)
{
	const struct config *config = log->daemon->config;
	size_t size = strlen(row) + sizeof("\n");
	struct disk_job *job = size <= ROW_MAX_BYTES ? malloc(sizeof(*job) + size) : NULL;
	if (!job)
		return false;
	*job = (struct disk_job){ { run_disk_job },
				  log,
				  { config->stall_log_bytes, config->stall_log_ns } };
	snprintf(job->line, size, "%s%s", row, *row ? "\n" : "");
	if (job_queue_add(log->disk, &job->job))
		return true;
	free(job);
	return false;
}

static bool send_to_journal(struct json_object *row)
{
	_cleanup_buffer_ struct buffer texts = { 0 };
	array_foreach(field, journal_fields) {
		const char *value = json_object_get_string(json_object_object_get(row, field->key));
		if (!value)
			continue;
		buffer_printf(&texts, "TRACEDD_%s=", field->name);
		text_put_escaped(&texts, value, strlen(value));
		buffer_put(&texts, "", 1);
	}
	if (texts.failed || texts.size > ROW_MAX_BYTES)
		return false;

	const char *fields[ARRAY_SIZE(journal_fields) + 2] = { "MESSAGE_ID=" STALL_MESSAGE_ID };
	static_assert(ARRAY_SIZE(fields) <= LOG_FIELDS_MAX, "an entry has room for every field");
	size_t n = 1;
	for (struct reader rest = reader_over(texts.data, texts.size); reader_left(&rest) > 0;)
		fields[n++] = reader_string(&rest);
	char label[CGROUP_LABEL_BYTES];
	const char *owner = row_owner(row, label);
	const char *victim = *owner ? owner : row_text(row, "comm");
	if (row_flag(row, "killed"))
		return log_structured(LOG_NOTICE, fields, "%s was %s", victim,
				      row_text(row, "summary"));
	return log_structured(LOG_NOTICE, fields, "%s %s for %s (%s): %s", victim,
			      row_flag(row, "ongoing") ? "has been stalled" : "stalled",
			      format_time(row_number(row, "duration_ns")).text,
			      row_text(row, "mechanism"), row_text(row, "summary"));
}

void stall_log_add(struct daemon *daemon, struct json_object *row)
{
	struct stall_log *log = daemon_service_state(daemon, &stall_log_service);
	struct row_news news;
	if (!log || !known_stalls_take_row(&log->known, row, &news))
		return;
	stall_totals_add(&log->totals, row_text(row, "unit"), row_text(row, "mechanism"),
			 news.n_stalls, news.total_ns);
	struct cgroup_names names = row_names(row);
	container_totals_add(&log->container_totals, &names, row_text(row, "mechanism"),
			     news.n_stalls, news.total_ns);

	row_drop_working_keys(row);
	const char *text = json_object_to_json_string_ext(
		row, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
	log->n_unwritten += !text || !queue_for_disk(log, text);
	log->n_unjournalled += !send_to_journal(row);
}

struct opening {
	struct job job;
	struct log_files *files;
	size_t index;
	int fd;
	struct error error;
};

static void open_file(struct job *job)
{
	struct opening *opening = container_of(job, struct opening, job);
	opening->fd = log_files_open(opening->files, opening->index, &opening->error);
}

static void opening_free(struct job *job)
{
	struct opening *opening = container_of(job, struct opening, job);
	closep(&opening->fd);
	free(opening);
}

int stall_log_open(struct daemon *daemon, size_t index, struct error *err)
{
	struct stall_log *log = daemon_service_state(daemon, &stall_log_service);
	if (!log)
		return error_say(err, -ENOENT, "this tracedd keeps no stall log");
	if (!log->has_looked)
		return error_say(err, -EAGAIN,
				 "tracedd has not opened its stall log yet; try again");

	struct opening *opening = malloc(sizeof(*opening));
	if (!opening)
		return error_no_memory(err);
	*opening = (struct opening){
		{ open_file, .free = opening_free, .key = LOOKUP_STALL_LOG }, &log->files, index, -1
	};
	if (job_run(daemon->lookups, &opening->job, OPENING_PATIENCE_NS) < 0)
		return error_say(
			err, -ETIMEDOUT,
			"the file system of %s does not answer; `journalctl -u tracedd` has "
			"the stalls too",
			daemon->state_dir);
	int fd = opening->fd;
	if (fd < 0)
		*err = opening->error;
	free(opening);
	return fd;
}

static void stall_log_tidy(void *state)
{
	queue_for_disk(state, "");
}

static int on_tidy_due(sd_event_source *source, uint64_t now_us, void *userdata)
{
	stall_log_tidy(userdata);
	sd_event_source_set_time_relative(source, TIDY_INTERVAL_US);
	sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
	return 0;
}

static void stall_log_metrics(void *state, struct buffer *out)
{
	struct stall_log *log = state;
	stall_totals_expose(&log->totals, out);
	container_totals_expose(&log->container_totals, out);
	const char *name = "tracedd_stall_rows_lost_total";
	exposition_family(out, name, "Rows that did not reach the stall log, or the journal.");
	exposition_sample(out, name, LABELS("destination", "log"), (double)log->n_unwritten);
	exposition_sample(out, name, LABELS("destination", "journal"), (double)log->n_unjournalled);
}

static void stall_log_free(void *state, enum teardown how)
{
	struct stall_log *log = state;
	sd_event_source_disable_unref(log->tidy_timer);
	known_stalls_deinit(&log->known);
	stall_totals_deinit(&log->totals);
	container_totals_deinit(&log->container_totals);
	if (!job_queue_finish(log->disk, LAST_ROWS_NS))
		return;
	log_files_deinit(&log->files);
	free(log);
}

static int stall_log_start(struct daemon *daemon, void **ret_state, struct error *err)
{
	if (daemon->is_private)
		return 0;
	struct stall_log *log = calloc(1, sizeof(*log));
	if (!log)
		return error_no_memory(err);
	log->daemon = daemon;
	static const struct job_queue_setup disk = { "tracedd-log", QUEUED_MAX, .wrap = run_apart };
	int r = log_files_init(&log->files, daemon->state_dir, "stalls", err);
	if (r == 0)
		r = job_queue_new(daemon->jobs, &disk, &log->disk, err);
	if (r == 0) {
		r = sd_event_add_time_relative(daemon->loop, &log->tidy_timer, CLOCK_BOOTTIME,
					       TIDY_INTERVAL_US, 0, on_tidy_due, log);
		r = r < 0 ? error_set(err, r, "adding the stall log's timer") : 0;
	}
	if (r < 0) {
		stall_log_free(log, TEARDOWN_STOP);
		return r;
	}
	stall_log_tidy(log);
	*ret_state = log;
	return 0;
}

const struct daemon_service stall_log_service = {
	.name = "stall_log",
	.start = stall_log_start,
	.reloaded = stall_log_tidy,
	.metrics = stall_log_metrics,
	.free = stall_log_free,
};
