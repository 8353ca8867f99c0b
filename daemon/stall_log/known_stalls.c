#include "daemon/stall_log/known_stalls.h"

#include <inttypes.h>

#include "common/base/clock.h"
#include "common/base/text.h"

/* Two traces do not agree to the moment on where a stall ended. */
#define GROWTH_MIN_NS (100 * NS_PER_MS)

void known_stalls_deinit(struct known_stalls *known)
{
	array_foreach(row, known->rows)
		json_object_put(take_ptr(*row));
}

struct known_stall *known_stalls_find(struct known_stalls *known, struct row_stall stall)
{
	for (size_t i = 0; i < MIN(known->n_added, KNOWN_STALLS_MAX); i++) {
		const struct row_stall *other = &known->items[i].stall;
		if (other->tid == stall.tid && other->is_kill == stall.is_kill &&
		    other->range.from_ns < stall.range.to_ns &&
		    stall.range.from_ns < other->range.to_ns)
			return &known->items[i];
	}
	return NULL;
}

struct known_stall *known_stalls_add(struct known_stalls *known, struct row_stall stall)
{
	struct known_stall *item = &known->items[known->n_added++ % KNOWN_STALLS_MAX];
	*item = (struct known_stall){ stall };
	return item;
}

/* Gives it the earlier one's id and start: its own trace may not reach back that far. */
static void continue_row(struct json_object *row, struct json_object *earlier, uint64_t length_ns,
			 const struct row_news *news)
{
	row_set_text(row, "id", row_text(earlier, "id"));
	if (row_number(row, "tid") == row_number(earlier, "tid")) {
		row_set_text(row, "start", row_text(earlier, "start"));
		row_set_number(row, "duration_ns", length_ns);
	}
	uint64_t count = row_number(earlier, "count") + news->n_stalls;
	uint64_t total_ns = row_number(earlier, "total_ns") ?: row_number(earlier, "duration_ns");
	row_set_number(row, "count", count);
	if (count > 1)
		row_set_number(row, "total_ns", total_ns + news->total_ns);
	if (!*row_text(row, "trace") && *row_text(earlier, "trace")) {
		row_set_text(row, "trace", row_text(earlier, "trace"));
		json_object_object_del(row, "not_saved");
	}
	if (!text_equal(row_text(row, "mechanism"), "unknown"))
		return;
	static const char *const verdict[] = { "mechanism",    "confidence",   "object",
					       "culprit_comm", "culprit_unit", "summary" };
	array_foreach(key, verdict)
		row_set_text(row, *key, row_text(earlier, *key));
	static const char *const optional[] = { "culprit_container", "culprit_pod",
						"culprit_namespace" };
	array_foreach(key, optional) {
		json_object_object_del(row, *key);
		if (*row_text(earlier, *key))
			row_set_text(row, *key, row_text(earlier, *key));
	}
}

static void take_stall(struct known_stalls *known, struct row_stall stall, uint64_t *n_known,
		       uint64_t *known_ns)
{
	struct known_stall *item = known_stalls_find(known, stall);
	if (!item) {
		known_stalls_add(known, stall);
		return;
	}
	struct time_range *range = &item->stall.range;
	++*n_known;
	*known_ns += MIN(range->to_ns, stall.range.to_ns) - stall.range.from_ns;
	range->to_ns = MAX(range->to_ns, stall.range.to_ns);
}

static struct json_object *row_of(const struct known_stalls *known, const struct known_stall *item)
{
	bool is_kept =
		item && item->row_number && item->row_number + KNOWN_ROWS_MAX > known->n_rows;
	return is_kept ? known->rows[item->row_number % KNOWN_ROWS_MAX] : NULL;
}

static void keep_row(struct known_stalls *known, struct json_object *row)
{
	struct json_object **slot = &known->rows[++known->n_rows % KNOWN_ROWS_MAX];
	json_object_put(*slot);
	*slot = json_object_get(row);
	for (size_t i = 0; i < row_count_listed(row); i++) {
		struct known_stall *item = known_stalls_find(known, row_listed(row, i));
		if (item)
			item->row_number = known->n_rows;
	}
}

bool known_stalls_take_row(struct known_stalls *known, struct json_object *row,
			   struct row_news *ret)
{
	struct row_stall lead = row_lead(row);
	struct known_stall *item = known_stalls_find(known, lead);
	bool is_lead_known = item;
	struct json_object *earlier = row_of(known, item);
	/* A comb can seem to have ended, and then go on. */
	bool has_grown = item && lead.range.to_ns > item->stall.range.to_ns + GROWTH_MIN_NS;
	uint64_t since_ns = item ? item->stall.range.from_ns : 0;
	uint64_t until_ns = item ? MAX(item->stall.range.to_ns, lead.range.to_ns) : 0;

	if (row_count_listed(row) == 0)
		row_list(row, lead);
	uint64_t n_known = 0, known_ns = 0, listed_ns = 0;
	size_t n_listed = row_count_listed(row);
	for (size_t i = 0; i < n_listed; i++) {
		struct row_stall stall = row_listed(row, i);
		listed_ns += stall.range.to_ns - stall.range.from_ns;
		take_stall(known, stall, &n_known, &known_ns);
	}
	uint64_t count = MAX(row_number(row, "count"), 1);
	*ret = (struct row_news){
		.n_stalls =
			n_known >= n_listed && count <= n_listed ? 0 : clock_minus(count, n_known),
		.total_ns = clock_minus(row_number(row, "total_ns") ?: listed_ns, known_ns),
	};

	if (earlier && (has_grown || row_flag(earlier, "ongoing"))) {
		continue_row(row, earlier, until_ns - since_ns, ret);
	} else if (ret->n_stalls == 0) {
		return false;
	} else if (n_known > 0) {
		char id[160];
		snprintf(id, sizeof(id), "%s-%" PRIx64, row_text(row, "id"),
			 (uint64_t)known->n_added);
		if (is_lead_known)
			row_set_text(row, "id", id);
		row_set_number(row, "count", ret->n_stalls);
		row_set_number(row, "total_ns", ret->total_ns);
	}

	keep_row(known, row);
	return true;
}
