#include "client/stalls/trace_rows.h"

#include <inttypes.h>

#include "client/explain/advice.h"
#include "client/explain/survey.h"
#include "client/stalls/row_identity.h"
#include "client/symbols/borrower.h"
#include "common/base/log.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

/* What a culprit did, to follow its name; and what stands for an object that is not known. */
static const struct deed {
	const char *verb, *object;
	bool ignores_object;
} deeds[N_MECHANISMS] = {
	[MECHANISM_CPU] = { "held", "the CPU" },
	[MECHANISM_RECLAIM] = { "used up the memory of", "the host" },
	[MECHANISM_DISK] = { "kept busy", "the disk" },
	[MECHANISM_DIRTY_THROTTLED] = { "dirtied too many pages of", "a disk" },
	[MECHANISM_LOCK] = { "held", "a lock", true },
	[MECHANISM_KERNEL_LOCK] = { "held", "a lock in the kernel" },
	[MECHANISM_FILE_LOCK] = { "held", "a file lock" },
	[MECHANISM_FS_FROZEN] = { "thawed", "the frozen file system" },
	[MECHANISM_FUSE] = { "was slow to serve", "a FUSE file system" },
	[MECHANISM_PIPE] = { "was not reading", "its pipe or socket" },
	[MECHANISM_REPLY] = { "was slow to", "answer", true },
	[MECHANISM_STOPPED] = { "stopped it with", "a signal or a debugger" },
};

struct gathering {
	const struct trace_file *file;
	const struct trace_rows_request *request;
	struct folding folding;
};

static const char *or_null(const char *text)
{
	return text_is_empty(text) ? NULL : text;
}

/* Within one unit, or outside any service, its name says more. */
static const char *culprit_name(const struct stall_row *row, char room[static LABEL_BYTES])
{
	struct cgroup_names names = stall_row_culprit_names(row);
	const char *owner = cgroup_names_owner(&names, room);
	if (owner && (text_ends_with(owner, ".service") || cgroup_names_are_known(&names)) &&
	    !text_equal(owner, stall_row_victim(row) ?: ""))
		return owner;
	return row->culprit_comm ?: owner ?: "another thread";
}

static bool has_other_culprit(const struct explanation *why)
{
	const struct finding *verdict = why->verdict;
	return verdict->culprit && verdict->culprit != why->stall.thread &&
	       (verdict->culprit != verdict->link->thread || mechanisms[verdict->mechanism].role);
}

static void put_summary(const struct explanation *why, const struct stall_row *row,
			size_t n_threads, struct buffer *out)
{
	static const char *const hedges[] = { "possibly ", "most likely ", "" };
	const struct finding *verdict = why->verdict;
	const struct mechanism_row *mechanism = &mechanisms[verdict->mechanism];
	const struct deed *deed = &deeds[verdict->mechanism];
	const struct link *sufferer = verdict->link;
	bool is_own = sufferer->thread == why->stall.thread || mechanism->role;
	const char *cgroup = thread_cgroup(sufferer->thread, sufferer->range.to_ns);
	char label[LABEL_BYTES];
	_cleanup_buffer_ struct buffer object = { 0 };
	advice_put_object(verdict->object, sufferer->thread, sufferer->range.to_ns, &object);
	/* A container's quota may be set on a cgroup above the thread's own. */
	bool is_its = text_equal(verdict->object, cgroup) ||
		      !text_equal(verdict->object, buffer_text(&object));

	if (!is_own)
		buffer_printf(out, "waiting for %s: ",
			      thread_name(sufferer->thread, sufferer->range.to_ns) ?: "a thread");
	buffer_put_text(out, verdict->mechanism ? hedges[why->confidence] : "");
	if (deed->verb && has_other_culprit(why))
		buffer_printf(out, "%s %s %s", culprit_name(row, label), deed->verb,
			      row->object && !deed->ignores_object ? row->object : deed->object);
	else if (*verdict->setting && is_its)
		buffer_printf(out, "its %s", verdict->setting);
	else
		buffer_printf(out, "%s%s%s%s", mechanism->phrase,
			      row->object ? mechanism->before_object : "", row->object ? " " : "",
			      buffer_text(&object));
	if (n_threads > 1)
		buffer_printf(out, "; %s threads", format_count(n_threads).text);
}

/* A row keeps the time at which it began, which a reader of the new clock would misplace. */
static void put_clock_step(const struct trace_file *file, uint64_t from_ns, struct buffer *out)
{
	struct clock_step step;
	if (!wall_clock_find_step(trace_file_clock(file),
				  (struct time_range){ from_ns, UINT64_MAX }, &step))
		return;
	buffer_printf(out, "; the clock was then set %s", clock_step_size(&step).text);
}

/* What a stall has in common with the others of one incident; NULL if that is not known. */
static const char *shared_cause(const struct explanation *why, const struct stall_row *row,
				const char *culprit)
{
	enum mechanism mechanism = why->verdict->mechanism;
	if (mechanism == MECHANISM_STEAL || mechanism == MECHANISM_INTERRUPTS)
		return "";
	if (has_other_culprit(why) && mechanism != MECHANISM_DISK)
		return culprit;
	if (mechanism == MECHANISM_RUNNING || mechanism == MECHANISM_TIMER ||
	    mechanism == MECHANISM_CPU || mechanism == MECHANISM_UNKNOWN)
		return NULL;
	return row->object;
}

/* A sleep's record knows when it began, even before the trace. So its id is the same in any file.
 */
static uint64_t find_start_ns(const struct explanation *why)
{
	uint64_t from_ns = why->stall.range.from_ns;
	const struct track *track = timeline_track(why->chain.timeline, why->stall.thread);
	size_t at = track ? track_find(track, from_ns) : 0;
	if (!track || at == track->n_steps)
		return from_ns;
	const struct step *step = &track->steps[at];
	return step->interval.open_start && step->sleep && !step->is_borrowed
		       ? MIN(from_ns, sleep_start_ns(step->sleep))
		       : from_ns;
}

static bool is_ongoing(const struct explanation *why)
{
	const struct track *track = timeline_track(why->chain.timeline, why->stall.thread);
	size_t at = track ? track_find(track, why->stall.range.to_ns - 1) : 0;
	return track && at + 1 == track->n_steps && track->steps[at].interval.open_end;
}

/* What a row borrows. */
struct row_texts {
	char id[80];
	struct cgroup_names_storage victim, culprit;
};

static struct stall_row begin_row(const struct gathering *gathering, const struct thread *victim,
				  struct time_range range, struct row_texts *texts)
{
	const Tracedd__Host *host = gathering->file->header->host;
	uint64_t last_ns = range.to_ns - 1;
	struct cgroup_names names = task_names_at(victim->task, last_ns, &texts->victim);
	snprintf(texts->id, sizeof(texts->id), "%016" PRIx64 "-%d-%" PRIu64, row_hash_boot(host),
		 victim->tid, range.from_ns / NS_PER_MS);
	return (struct stall_row){
		.id = texts->id,
		.host = or_null(host->hostname),
		.boot_id = or_null(host->boot_id),
		.kernel = or_null(host->kernel_release),
		.start_ns = trace_file_realtime_ns(gathering->file, range.from_ns),
		.duration_ns = range_ns(range),
		.count = 1,
		.tid = victim->tid,
		.pid = thread_pid(victim),
		.comm = thread_name(victim, last_ns),
		.cgroup = task_cgroup_at(victim->task, last_ns),
		.unit = names.unit,
		.container = names.container,
		.pod = names.pod,
		.namespace = names.namespace,
		.container_id = names.container_id,
		.pod_uid = names.pod_uid,
		.image = names.image,
		.runtime = names.runtime,
		.container_pid = names.container ? thread_container_pid(victim) : 0,
		.trace = gathering->request->trace_id,
	};
}

static void name_culprit(struct stall_row *row, const struct thread *culprit, uint64_t ts_ns,
			 struct row_texts *texts)
{
	if (!culprit)
		return;
	struct cgroup_names names = task_names_at(culprit->task, ts_ns, &texts->culprit);
	row->culprit_comm = thread_name(culprit, ts_ns);
	row->culprit_unit = names.unit;
	row->culprit_container = names.container;
	row->culprit_pod = names.pod;
	row->culprit_namespace = names.namespace;
}

static int gather(const struct explanation *why, size_t n_threads, void *userdata)
{
	struct gathering *gathering = userdata;
	const struct trace_rows_request *request = gathering->request;
	if (why->stall.is_doubtful &&
	    (request->is_for_daemon || !scope_narrows_tasks(&request->scope)))
		return 0;

	struct time_range range = { find_start_ns(why), why->stall.range.to_ns };
	struct row_texts texts;
	struct stall_row row = begin_row(gathering, why->stall.thread, range, &texts);
	row.mechanism = mechanisms[why->verdict->mechanism].name;
	row.confidence = confidence_names[why->confidence];
	row.object = or_null(why->verdict->object);
	row.is_ongoing = is_ongoing(why);
	name_culprit(&row, why->verdict->culprit, why->verdict->culprit_ns, &texts);

	_cleanup_buffer_ struct buffer summary = { 0 };
	put_summary(why, &row, n_threads, &summary);
	put_clock_step(gathering->file, range.from_ns, &summary);
	row.summary = buffer_text(&summary);
	gathering->folding.failed |= summary.failed;
	folding_add(&gathering->folding, &row, shared_cause(why, &row, stall_row_culprit(&row)),
		    (struct stall_place){ row.tid, range });
	return 0;
}

static int gather_kill(const struct oom_kill *kill, void *userdata)
{
	struct gathering *gathering = userdata;
	struct time_range moment = { kill->ts_ns, kill->ts_ns + 1 };
	struct row_texts texts;
	struct stall_row row = begin_row(gathering, kill->victim, moment, &texts);
	strcat(texts.id, "-killed");
	row.is_kill = true;
	row.duration_ns = 0;
	row.mechanism = mechanisms[MECHANISM_RECLAIM].name;
	row.confidence = confidence_names[kill->confidence];
	row.object = or_null(kill->place);
	name_culprit(&row, kill->culprit, kill->ts_ns, &texts);

	char label[LABEL_BYTES];
	_cleanup_buffer_ struct buffer summary = { 0 };
	oom_kill_describe(kill, culprit_name(&row, label), &summary);
	row.summary = buffer_text(&summary);
	gathering->folding.failed |= summary.failed;
	folding_add(&gathering->folding, &row, "killed", (struct stall_place){ row.tid, moment });
	return 0;
}

/* A trace that lacks the events never gives an all-clear. */
static void warn_of_blind_spots(const struct model *model, struct time_range range)
{
	const char *host = or_null(model->file->header->host->hostname) ?: "a host";
	struct wall_text start = format_wall(model->file, model->file->start_ns);
	uint64_t gap_ns = gaps_total_ns(&model->gaps, range);
	if (!model_knows(model, FACT_BIT(FACT_SWITCH)) || !model_knows(model, FACT_BIT(FACT_WAKE)))
		log_warning("the trace of %s from %s cannot show stalls; record with --preset "
			    "sched,stalls",
			    host, start.text);
	else if (gap_ns)
		log_warning("the trace of %s from %s lacks events for %s, which may hide a stall",
			    host, start.text, format_time(gap_ns).text);
}

int trace_rows_visit(struct trace_file *file, const struct trace_rows_request *request,
		     folded_visitor *visit, void *userdata, struct error *err)
{
	_cleanup_(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	bool has_names = !request->is_for_daemon || borrower_is_wanted();
	int r = has_names ? symbolizer_new(request->call, file, &symbolizer, err) : 0;

	/* Gaps must be known beforehand, so a pass that meets a damaged chunk does not count. */
	for (bool again = true; again && r >= 0;) {
		_cleanup_(model_freep) struct model *model = NULL;
		struct gathering gathering = { file, request };
		struct report_request survey = { request->call, file, request->scope,
						 .n_threads = request->is_for_daemon,
						 .symbolizer = symbolizer };
		r = model_new(file, survey.n_threads, &model, err);
		survey.model = model;
		/* Few rows name a function, so a binary that is missing is not worth a warning. */
		log_hide_below(invocation_option(request->call, "symbols") ? LOG_INFO : LOG_ERR);
		if (r >= 0)
			r = survey_stalls(&survey, request->min_ns, gather, gather_kill, &gathering,
					  err);
		log_hide_below(LOG_INFO);
		again = trace_file_apply_damage(file);
		if (r >= 0 && !again && !request->is_for_daemon)
			warn_of_blind_spots(model, request->scope.range);
		r = again ? 0 : r < 0 ? r : folding_visit(&gathering.folding, visit, userdata, err);
		folding_deinit(&gathering.folding);
	}
	symbolizer_leave_notes(symbolizer);
	return r;
}

int trace_rows_of_model(const struct report_request *survey,
			const struct trace_rows_request *request, folded_visitor *visit,
			void *userdata, struct error *err)
{
	struct gathering gathering = { survey->file, request };
	int r = survey_stalls(survey, request->min_ns, gather, gather_kill, &gathering, err);
	if (r >= 0)
		r = folding_visit(&gathering.folding, visit, userdata, err);
	folding_deinit(&gathering.folding);
	return r;
}
