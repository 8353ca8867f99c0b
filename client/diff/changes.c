#include "client/diff/changes.h"

#include <math.h>

#include "client/base/clock_steps.h"
#include "client/base/sentences.h"
#include "client/base/table.h"
#include "client/diff/time_use.h"
#include "client/explain/timeline.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

/* In seconds a second. Text leaves out smaller changes. */
#define NOTABLE_RATE 0.001

static const char *const side_names[N_SIDES] = { "good", "bad" };
static const char *const spent_names[N_SPENT] = { "running", "waiting", "asleep" };

struct change {
	struct change_key {
		const char *label, *name; /* interned; "" for none */
		uint32_t spent, mechanism;
	} key;
	uint64_t ns[N_SIDES];
	double rates[N_SIDES];
};

struct comparison {
	const struct diff_request *request;
	struct detail detail;
	uint64_t recorded_ns[N_SIDES];
	unsigned side; /* that is being measured */

	struct interner texts, keys; /* a key's id indexes `changes`, from 1 */
	struct change *changes;
	size_t capacity;
};

static void comparison_deinit(struct comparison *comparison)
{
	interner_deinit(&comparison->texts);
	interner_deinit(&comparison->keys);
	free(comparison->changes);
}

static bool add_use(const struct time_use *use, void *userdata)
{
	struct comparison *comparison = userdata;
	struct change_key key = { interner_text(&comparison->texts, use->label ?: ""),
				  interner_text(&comparison->texts, use->name ?: ""), use->spent,
				  use->mechanism };
	const struct interned *kept = interner_add(&comparison->keys, &key, sizeof(key), NULL);
	if (!key.label || !key.name || !kept ||
	    !array_grow_zeroed(comparison->changes, comparison->capacity, kept->id - 1))
		return false;
	comparison->changes[kept->id - 1].key = key;
	comparison->changes[kept->id - 1].ns[comparison->side] += use->ns;
	return true;
}

static int measure_once(struct comparison *comparison, unsigned index, struct error *err)
{
	const struct diff_side *side = &comparison->request->sides[index];
	_cleanup_(model_freep) struct model *model = NULL;
	int r = model_new(side->file, 0, &model, err);
	if (r < 0)
		return r;
	if (!model_knows(model, FACT_BIT(FACT_SWITCH)) || !model_knows(model, FACT_BIT(FACT_WAKE)))
		return error_say(err, -ENODATA,
				 "the %s trace lacks the scheduler's events; record with --preset "
				 "sched,stalls",
				 side_names[index]);
	comparison->recorded_ns[index] =
		range_ns(side->scope.range) - gaps_total_ns(&model->gaps, side->scope.range);
	if (comparison->recorded_ns[index] == 0)
		return error_say(err, -ENODATA, "events are missing for all of the %s range",
				 side_names[index]);

	comparison->side = index;
	for (size_t i = 0; i < comparison->keys.n_items; i++)
		comparison->changes[i].ns[index] = 0;
	const struct report_request request = { comparison->request->call, side->file, side->scope,
						comparison->request->by, .model = model };
	return time_use_visit(&request, &comparison->detail, add_use, comparison, err);
}

/* Gaps must be known beforehand, so a pass that meets a damaged chunk does not count. */
static int measure(struct comparison *comparison, unsigned index, struct error *err)
{
	int r;
	do
		r = measure_once(comparison, index, err);
	while (trace_file_apply_damage(comparison->request->sides[index].file));
	return r;
}

static double change_of(const struct change *change)
{
	return change->rates[SIDE_BAD] - change->rates[SIDE_GOOD];
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;
	return COMPARE(fabs(change_of(b)), fabs(change_of(a)))
		       ?: COMPARE(change_of(b), change_of(a))
		       ?: strcmp(a->key.label, b->key.label)
		       ?: strcmp(a->key.name, b->key.name)
		       ?: COMPARE(a->key.spent, b->key.spent)
		       ?: COMPARE(a->key.mechanism, b->key.mechanism);
}

static int compare(struct comparison *comparison, struct error *err)
{
	int r = measure(comparison, SIDE_GOOD, err);
	struct detail of_good = comparison->detail;
	if (r >= 0)
		r = measure(comparison, SIDE_BAD, err);
	if (r >= 0 && (of_good.shortest_ns != comparison->detail.shortest_ns ||
		       of_good.has_evidence != comparison->detail.has_evidence))
		r = measure(comparison, SIDE_GOOD, err);
	if (r < 0 || comparison->keys.n_items == 0)
		return r;

	for (size_t i = 0; i < comparison->keys.n_items; i++)
		for (unsigned side = 0; side < N_SIDES; side++)
			comparison->changes[i].rates[side] =
				(double)comparison->changes[i].ns[side] /
				(double)comparison->recorded_ns[side];
	qsort(comparison->changes, comparison->keys.n_items, sizeof(struct change),
	      compare_changes);
	return 0;
}

static const char *mechanism_name(const struct change *change)
{
	return change->key.spent == SPENT_RUNNING || change->key.mechanism == MECHANISM_TOO_SHORT
		       ? NULL
		       : mechanisms[change->key.mechanism].name;
}

static bool is_by_name(const struct comparison *comparison)
{
	return comparison->request->by < BY_UNIT;
}

static const struct group_kind *label_kind(const struct comparison *comparison)
{
	return &group_kinds[MAX(comparison->request->by, BY_UNIT)];
}

static const char *or_null(const char *text)
{
	return *text ? text : NULL;
}

static void put_changes_json(const struct comparison *comparison, size_t max_rows,
			     struct json *json)
{
	json_array(json, "changes");
	for (size_t i = 0, n = 0; i < comparison->keys.n_items && n < max_rows; i++) {
		const struct change *change = &comparison->changes[i];
		if (!change->ns[SIDE_GOOD] && !change->ns[SIDE_BAD])
			continue;
		n++;
		json_object(json, NULL);
		json_string(json, label_kind(comparison)->name, or_null(change->key.label));
		if (is_by_name(comparison))
			json_string(json, "comm", or_null(change->key.name));
		json_string(json, "state", spent_names[change->key.spent]);
		json_string(json, "mechanism", mechanism_name(change));
		json_uint(json, "good_ns", change->ns[SIDE_GOOD]);
		json_uint(json, "bad_ns", change->ns[SIDE_BAD]);
		json_double(json, "good_rate", change->rates[SIDE_GOOD]);
		json_double(json, "bad_rate", change->rates[SIDE_BAD]);
		json_double(json, "change", change_of(change));
		json_bool(json, "new", !change->ns[SIDE_GOOD]);
		json_bool(json, "gone", !change->ns[SIDE_BAD]);
		json_object_end(json);
	}
	json_array_end(json);
}

static void put_json(const struct comparison *comparison, const struct sentences *notes,
		     size_t max_rows, struct json *json)
{
	json_string(json, "by", group_kinds[comparison->request->by].name);
	for (unsigned i = 0; i < N_SIDES; i++) {
		const struct diff_side *side = &comparison->request->sides[i];
		json_object(json, side_names[i]);
		json_string(json, "host", side->file->header->host->hostname);
		json_uint(json, "start_ns", side->scope.range.from_ns);
		json_uint(json, "end_ns", side->scope.range.to_ns - 1);
		json_uint(json, "recorded_ns", comparison->recorded_ns[i]);
		json_object_end(json);
	}
	put_changes_json(comparison, max_rows, json);
	sentences_put_json(notes, json, "notes");
}

static void put_rate(struct table *table, double rate, bool with_sign)
{
	char text[48];
	snprintf(text, sizeof(text), with_sign ? "%+.1f" : "%.1f", 1000 * rate);
	table_text(table, text);
}

static void put_changes_text(const struct comparison *comparison, struct buffer *out)
{
	size_t n = 0;
	while (n < comparison->keys.n_items &&
	       fabs(change_of(&comparison->changes[n])) >= NOTABLE_RATE)
		n++;
	if (n == 0) {
		buffer_put_text(out, "Nothing changed by as much as 1 ms a second.\n");
		return;
	}

	const char *name_title = comparison->request->by == BY_THREAD ? "THREAD" : "PROCESS";
	const struct column columns[] = {
		{ label_kind(comparison)->title, .left = true },
		{ is_by_name(comparison) ? name_title : NULL, .left = true },
		{ "STATE", .left = true },
		{ "MECHANISM", .left = true },
		{ "GOOD" },
		{ "BAD" },
		{ "CHANGE" },
		{ "", .left = true },
	};
	buffer_put_text(out, "Milliseconds in each second, added up over threads\n");
	struct table table;
	table_begin(&table, columns, ARRAY_SIZE(columns), NULL, NULL, out);
	for (size_t i = 0; i < MIN(n, comparison->request->max_rows); i++) {
		const struct change *change = &comparison->changes[i];
		table_text(&table, or_null(change->key.label));
		table_text(&table, or_null(change->key.name));
		table_text(&table, spent_names[change->key.spent]);
		table_text(&table, mechanism_name(change));
		put_rate(&table, change->rates[SIDE_GOOD], false);
		put_rate(&table, change->rates[SIDE_BAD], false);
		put_rate(&table, change_of(change), true);
		table_text(&table, !change->ns[SIDE_GOOD]  ? "new"
				   : !change->ns[SIDE_BAD] ? "gone"
							   : "");
	}
	table_end(&table);
	if (n > comparison->request->max_rows)
		buffer_printf(out, "... and %s more (--top 0 shows all)\n",
			      format_count(n - comparison->request->max_rows).text);
}

static void put_text(const struct comparison *comparison, const struct sentences *notes,
		     struct buffer *out)
{
	_cleanup_(sentences_deinit) struct sentences ranges = { 0 };
	for (unsigned i = 0; i < N_SIDES; i++) {
		const struct diff_side *side = &comparison->request->sides[i];
		sentences_add(&ranges, "%s %s from %s on %s", i == SIDE_GOOD ? "Good:" : "Bad: ",
			      format_time(range_ns(side->scope.range)).text,
			      format_wall(side->file, side->scope.range.from_ns).text,
			      or_null(side->file->header->host->hostname) ?: "an unknown host");
	}
	sentences_put_text(&ranges, "", out);
	buffer_put_text(out, "\n");
	put_changes_text(comparison, out);
	buffer_put_text(out, notes->n_items ? "\n" : "");
	sentences_put_text(notes, "", out);
}

static void note_limits(const struct comparison *comparison, struct sentences *notes)
{
	for (unsigned i = 0; i < N_SIDES; i++) {
		const struct diff_side *side = &comparison->request->sides[i];
		uint64_t gap_ns = range_ns(side->scope.range) - comparison->recorded_ns[i];
		if (gap_ns)
			sentences_add(notes,
				      "Events are missing for %s of the %s range; the rates leave "
				      "that time out.",
				      format_time(gap_ns).text, side_names[i]);
		if (side->file->header->narrowed || *side->file->header->spec->cpus)
			sentences_add(notes,
				      "The %s trace recorded only some threads or CPUs, so what it "
				      "lacks may still have happened.",
				      side_names[i]);

		/* Two ranges of one trace have the same steps. */
		struct wall_clock clock = trace_file_clock(side->file);
		if (i == 0 || !wall_clock_equal(clock, trace_file_clock(side[-1].file)))
			clock_steps_note(clock, 0, notes);
	}
	if (comparison->detail.shortest_ns > 1)
		sentences_add(notes,
			      "Waits and sleeps under %s have no mechanism, because there were too "
			      "many to look into. A shorter range shows them.",
			      format_time(comparison->detail.shortest_ns).text);
	if (!comparison->detail.has_evidence)
		sentences_add(notes, "To tell sleeps and throttling apart, record both traces with "
				     "--preset sched,stalls.");
}

int changes_put(const struct diff_request *request, struct buffer *out, struct json *for_page,
		struct error *err)
{
	_cleanup_(comparison_deinit) struct comparison comparison = { request,
								      .detail.has_evidence = true };
	int r = compare(&comparison, err);
	if (r < 0)
		return r;
	_cleanup_(sentences_deinit) struct sentences notes = { 0 };
	note_limits(&comparison, &notes);
	if (for_page) {
		put_json(&comparison, &notes, CHANGES_FOR_PAGE_MAX, for_page);
		json_uint(for_page, "rows_max", CHANGES_FOR_PAGE_MAX);
	}
	if (!request->call->json) {
		put_text(&comparison, &notes, out);
		return 0;
	}
	struct json json = { .out = out };
	json_object(&json, NULL);
	put_json(&comparison, &notes, request->max_rows, &json);
	json_object_end(&json);
	json_end_line(&json);
	return 0;
}
