#include "client/stalls/usage_rows.h"

#include <inttypes.h>

#include "client/explain/classify.h"
#include "client/stalls/row_identity.h"
#include "common/base/json.h"
#include "common/base/text.h"

#define USAGE_ROW_VERSION 1

static const char *const name_keys[] = { "unit", "container", "pod", "namespace", "image" };

struct usage_row {
	uint64_t ran_ns, waited_ns, asleep_ns[N_MECHANISMS];
};

struct tally {
	struct timeline *timeline;
	struct time_range range;
	struct interner names; /* a row's names, each with a NUL behind it */
	struct usage_row *rows; /* by their id */
	size_t capacity;
	struct buffer name;
};

static void tally_deinit(struct tally *tally)
{
	interner_deinit(&tally->names);
	free(tally->rows);
	buffer_deinit(&tally->name);
}

static void put_name(struct buffer *out, const struct task *task, uint64_t ts_ns)
{
	struct cgroup_names_storage storage;
	struct cgroup_names names = task_names_at(task, ts_ns, &storage);
	const char *texts[] = { names.unit, names.container, names.pod, names.namespace,
				names.image };
	static_assert(ARRAY_SIZE(texts) == ARRAY_SIZE(name_keys), "each has its key");
	buffer_clear(out);
	array_foreach(text, texts) {
		buffer_put_text(out, *text ?: "");
		buffer_put(out, "", 1);
	}
}

/* NULL for a thread that the session does not record, and when memory is out. */
static struct usage_row *row_of(struct tally *tally, const struct task *task, uint64_t ts_ns)
{
	if (task ? task->is_kthread || task->is_bystander
		 : tally->timeline->model->file->header->narrowed)
		return NULL;
	struct buffer *name = &tally->name;
	put_name(name, task, ts_ns);
	if (!name->failed && tally->names.n_items >= USAGE_ROWS_MAX &&
	    !interner_find(&tally->names, name->data, name->size))
		put_name(name, NULL, ts_ns);

	const struct interned *item =
		name->failed ? NULL : interner_add(&tally->names, name->data, name->size, NULL);
	if (item && array_grow_zeroed(tally->rows, tally->capacity, item->id))
		return &tally->rows[item->id];
	tally->timeline->failed = true;
	return NULL;
}

static void add_times(struct tally *tally, const Tracedd__Usage *usage)
{
	const struct task_table *tasks = tally->timeline->model->file->tasks;
	for (size_t i = 0; i < usage->n_cgroups; i++) {
		const Tracedd__CgroupTimes *times = usage->cgroups[i];
		uint64_t seen_ns = MAX(times->seen_ns, tally->range.from_ns + 1);
		struct usage_row *row = row_of(
			tally, times->tid ? task_table_find(tasks, times->tid, seen_ns) : NULL,
			seen_ns);
		if (row) {
			row->ran_ns += times->ran_ns;
			row->waited_ns += times->waited_ns;
		}
	}
}

/* Without its habit, a sleep that may be idleness counts only as a wait for one answer. */
static bool counts(const struct tally *tally, const struct step *step)
{
	if (step->nature != NATURE_AMBIGUOUS)
		return step->nature == NATURE_STALL;
	return step->mechanism == MECHANISM_REPLY && !step->interval.open_end &&
	       step->interval.from_ns >= tally->range.from_ns &&
	       step->interval.to_ns <= tally->range.to_ns;
}

static uint64_t share_ns(const struct stack_sample *sleep, struct time_range range)
{
	if (sleep->stands_for_ns)
		return sleep->ts_ns > range.from_ns && sleep->ts_ns <= range.to_ns
			       ? sleep->stands_for_ns
			       : 0;
	return range_ns(
		range_overlap(range, (struct time_range){ sleep_start_ns(sleep), sleep->ts_ns }));
}

static void add_sleeps(struct tally *tally)
{
	struct timeline *timeline = tally->timeline;
	const struct sample_run *sleeps = &timeline->evidence->sleeps;
	struct time_range left = tally->range;
	items_foreach(sleep, sleeps->items, sleeps->n) {
		/* One sleep may have a record from before its end, and another. */
		bool follows = sleep > sleeps->items && sleep[-1].tid == sleep->tid;
		left.from_ns = MAX(tally->range.from_ns, follows ? sleep[-1].ts_ns : 0);
		uint64_t ns = share_ns(sleep, left);
		if (ns == 0)
			continue;
		struct step step = classify_record(timeline, sleep);
		struct usage_row *row = step.interval.thread && counts(tally, &step)
						? row_of(tally, step.interval.thread->task,
							 MIN(sleep->ts_ns, tally->range.to_ns) - 1)
						: NULL;
		if (row)
			row->asleep_ns[step.mechanism] += ns;
	}
}

static bool has_all_sleeps(const struct trace_file *file, struct time_range range)
{
	trace_file_foreach_gap(info, file)
		if (info->kind == CHUNK_OFF_CPU && info->gap.from_ns < range.to_ns &&
		    info->gap.to_ns > range.from_ns)
			return false;
	return file->start_ns <= range.from_ns + 1;
}

static uint64_t count_skipped(const struct evidence *evidence, struct time_range range)
{
	uint64_t n = 0;
	items_foreach(reading, evidence->skips.items, evidence->skips.n)
		if (reading->ts_ns > range.from_ns && reading->ts_ns <= range.to_ns)
			n += reading->skipped->long_suspect_sleeps +
			     reading->skipped->long_ordinary_sleeps +
			     reading->skipped->short_sleeps;
	return n;
}

static const char *or_null(const char *text)
{
	return *text ? text : NULL;
}

static void put_identity(const struct tally *tally, const struct interned *name, struct json *json)
{
	const struct trace_file *file = tally->timeline->model->file;
	const Tracedd__Host *host = file->header->host;
	char id[64];
	snprintf(id, sizeof(id), "%016" PRIx64 "-%016" PRIx64 "-%" PRIu64, row_hash_boot(host),
		 text_hash(name->bytes, name->size), tally->range.from_ns / NS_PER_MS);
	json_uint(json, "version", USAGE_ROW_VERSION);
	json_string(json, "id", id);
	json_string(json, "host", or_null(host->hostname));
	json_string(json, "boot_id", or_null(host->boot_id));
	json_string(json, "kernel", or_null(host->kernel_release));
	row_put_start(trace_file_realtime_ns(file, tally->range.from_ns), json);
	json_uint(json, "duration_ns", range_ns(tally->range));
	const char *text = name->bytes;
	array_foreach(key, name_keys) {
		json_string(json, *key, or_null(text));
		text += strlen(text) + 1;
	}
}

static void put_sleeps(const struct usage_row *row, struct json *json)
{
	json_object(json, "asleep_ns");
	for (size_t mechanism = 0; mechanism < N_MECHANISMS; mechanism++)
		if (row->asleep_ns[mechanism])
			json_uint(json, mechanisms[mechanism].name, row->asleep_ns[mechanism]);
	json_object_end(json);
}

static void put_interval(struct timeline *timeline, const struct reading *reading,
			 struct buffer *out)
{
	_cleanup_(tally_deinit) struct tally tally = { timeline,
						       { reading->previous_ns, reading->ts_ns } };
	bool has_sleeps = has_all_sleeps(timeline->model->file, tally.range);
	uint64_t n_skipped = count_skipped(timeline->evidence, tally.range);
	add_times(&tally, reading->usage);
	if (has_sleeps)
		add_sleeps(&tally);

	struct json json = { .out = out };
	for (size_t id = 1; id <= tally.names.n_items && !timeline->failed; id++) {
		const struct usage_row *row = &tally.rows[id];
		json_object(&json, NULL);
		put_identity(&tally, interner_get(&tally.names, id), &json);
		json_uint(&json, "running_ns", row->ran_ns);
		if (reading->usage->has_waits)
			json_uint(&json, "waiting_ns", row->waited_ns);
		else
			json_null(&json, "waiting_ns");
		if (has_sleeps)
			put_sleeps(row, &json);
		else
			json_null(&json, "asleep_ns");
		if (has_sleeps && n_skipped)
			json_uint(&json, "skipped_sleeps", n_skipped);
		json_object_end(&json);
		json_end_line(&json);
	}
}

int usage_rows_put(struct trace_file *file, struct buffer *out, struct error *err)
{
	_cleanup_(model_freep) struct model *model = NULL;
	_cleanup_(timeline_deinit) struct timeline timeline = { 0 };
	int r = model_new(file, 1, &model, err);
	if (r >= 0)
		r = evidence_load(file, model_whole_range(model), 1, &timeline.evidence, err);
	if (r < 0)
		return r;
	timeline.model = model;
	trace_file_apply_damage(file);

	const struct series *usage = &timeline.evidence->usage;
	items_foreach(reading, usage->items, usage->n)
		put_interval(&timeline, reading, out);
	return timeline.failed || out->failed ? error_no_memory(err) : 0;
}
