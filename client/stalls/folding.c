#include "client/stalls/folding.h"

#include "common/base/quantity.h"
#include "common/base/text.h"

/* Past this, further victims are counted but not named. */
#define OTHER_UNITS_MAX_BYTES (4 * KIB)

/* The stalls that one item stands for form a ring. */
struct fold_member {
	struct stall_place place;
	size_t next;
};

struct fold_item {
	struct stall_row row; /* its count is 0 once another row stands for it */
	const char *cause, *victim; /* interned */
	bool is_shared; /* its cause can stall other units too */
	size_t rank; /* the least stands for the others */
	uint64_t first_ns, last_ns; /* of all that it stands for */
	size_t n_units;
	size_t member; /* its own */
};

void folding_deinit(struct folding *folding)
{
	free(folding->items);
	free(folding->members);
	interner_deinit(&folding->texts);
}

static const char *keep_text(struct folding *folding, const char *text)
{
	const char *kept = interner_text(&folding->texts, text);
	folding->failed |= !kept;
	return kept;
}

static const char *keep_buffer(struct folding *folding, struct buffer *text)
{
	folding->failed |= text->failed;
	return keep_text(folding, buffer_text(text));
}

void folding_add(struct folding *folding, const struct stall_row *row, const char *cause,
		 struct stall_place place)
{
	_cleanup_buffer_ struct buffer packed = { 0 }, key = { 0 };
	stall_row_pack(row, &packed);
	const struct interned *kept =
		packed.failed ? NULL
			      : interner_add(&folding->texts, packed.data, packed.size, NULL);
	if (!kept || !array_reserve(folding->items, folding->capacity, folding->n_items + 1) ||
	    !array_reserve(folding->members, folding->members_capacity, folding->n_items + 1)) {
		folding->failed = true;
		return;
	}

	/* A culprit often suffers from what it does, but the others are the news. */
	const char *victim = stall_row_victim(row) ?: "";
	bool is_culprit = text_equal(victim, stall_row_culprit(row) ?: "");
	buffer_printf(&key, "%s %s", row->mechanism, cause ?: "");
	size_t index = folding->n_items++;
	folding->members[index] = (struct fold_member){ place, index };
	struct fold_item *item = &folding->items[index];
	*item = (struct fold_item){
		.cause = keep_buffer(folding, &key),
		.victim = keep_text(folding, victim),
		.is_shared = cause,
		.rank = index + (is_culprit ? SIZE_MAX / 2 : 0),
		.first_ns = place.range.from_ns,
		.last_ns = place.range.to_ns,
		.n_units = 1,
		.member = index,
	};
	stall_row_unpack((const uint8_t *)kept->bytes, &item->row);
	item->row.total_ns = row->duration_ns;
}

static int compare_ranks(const void *left, const void *right)
{
	const struct fold_item *a = left, *b = right;
	return COMPARE(a->rank, b->rank);
}

static int compare_times(const struct fold_item *a, const struct fold_item *b)
{
	return COMPARE(a->first_ns, b->first_ns) ?: COMPARE(a->rank, b->rank);
}

static int compare_causes(const void *left, const void *right)
{
	const struct fold_item *a = left, *b = right;
	return strcmp(a->cause, b->cause) ?: compare_times(a, b);
}

static int compare_victims(const void *left, const void *right)
{
	const struct fold_item *a = left, *b = right;
	return strcmp(a->cause, b->cause) ?: strcmp(a->victim, b->victim) ?: compare_times(a, b);
}

/* Gives the item that now stands for all `n`. */
static struct fold_item *fold(struct folding *folding, struct fold_item *items, size_t n)
{
	struct fold_item *worst = items;
	for (struct fold_item *item = items; item < items + n; item++)
		if (item->rank < worst->rank)
			worst = item;
	for (struct fold_item *item = items; item < items + n; item++) {
		if (item == worst)
			continue;
		worst->row.count += item->row.count;
		worst->row.total_ns += item->row.total_ns;
		worst->first_ns = MIN(worst->first_ns, item->first_ns);
		worst->last_ns = MAX(worst->last_ns, item->last_ns);
		item->row.count = 0;

		size_t next = folding->members[worst->member].next;
		folding->members[worst->member].next = folding->members[item->member].next;
		folding->members[item->member].next = next;
	}
	return worst;
}

static size_t count_overlapping(const struct fold_item *items, size_t n, bool of_one_victim)
{
	size_t i = 1;
	for (uint64_t last_ns = items->last_ns;
	     i < n && items[i].cause == items->cause && items[i].first_ns < last_ns &&
	     (!of_one_victim || items[i].victim == items->victim);
	     i++)
		last_ns = MAX(last_ns, items[i].last_ns);
	return i;
}

/* Each of these folds the items at the start of `items` if it can, and gives how many it took. */

static size_t fold_processes(struct folding *folding, struct fold_item *items, size_t n)
{
	n = count_overlapping(items, n, true);
	fold(folding, items, n);
	return n;
}

static size_t fold_storm(struct folding *folding, struct fold_item *items, size_t n)
{
	size_t i = 1;
	while (i < n && items[i].cause == items->cause && items[i].victim == items->victim &&
	       items[i].first_ns < items->first_ns + STORM_NS)
		i++;
	if (i < FOLD_MIN)
		return 1;
	fold(folding, items, i);
	return i;
}

static void list_victim(const char *label, struct buffer *list)
{
	if (label && list->size < OTHER_UNITS_MAX_BYTES)
		buffer_printf(list, "%s%s", list->size ? " " : "", label);
}

static size_t fold_units(struct folding *folding, struct fold_item *items, size_t n)
{
	n = items->is_shared ? count_overlapping(items, n, false) : 1;
	_cleanup_(id_map_deinit) struct id_map victims = { 0 };
	for (size_t i = 0; i < n; i++)
		folding->failed |= !id_map_put(&victims, (uintptr_t)items[i].victim, &items[i]);
	if (victims.n_used < FOLD_MIN)
		return n;

	struct fold_item *worst = fold(folding, items, n);
	worst->n_units = victims.n_used;
	_cleanup_buffer_ struct buffer units = { 0 }, containers = { 0 };
	for (struct fold_item *item = items; item < items + n; item++) {
		if (!id_map_remove(&victims, (uintptr_t)item->victim) ||
		    item->victim == worst->victim)
			continue;
		struct cgroup_names names = stall_row_names(&item->row);
		char label[CGROUP_LABEL_BYTES];
		list_victim(names.unit, &units);
		list_victim(cgroup_names_container(&names, label), &containers);
	}
	worst->row.other_units = units.size ? keep_buffer(folding, &units) : NULL;
	worst->row.other_containers = containers.size ? keep_buffer(folding, &containers) : NULL;
	return n;
}

static void fold_all(struct folding *folding, int (*compare)(const void *, const void *),
		     size_t (*fold_some)(struct folding *, struct fold_item *, size_t))
{
	struct fold_item *items = folding->items;
	size_t n = folding->n_items;
	if (n == 0 || folding->failed)
		return;
	qsort(items, n, sizeof(*items), compare);
	for (size_t at = 0; at < n;)
		at += fold_some(folding, items + at, n - at);

	folding->n_items = 0;
	for (size_t i = 0; i < n; i++)
		if (items[i].row.count)
			items[folding->n_items++] = items[i];
}

static void put_likes(const struct fold_item *item, struct buffer *out)
{
	uint64_t span_ns = item->last_ns - item->first_ns;
	buffer_printf(out, "; %s like it", format_count(item->row.count).text);
	if (item->n_units > 1)
		buffer_printf(out, " in %s units", format_count(item->n_units).text);
	if (span_ns < 2 * item->row.duration_ns)
		buffer_put_text(out, " at once");
	else
		buffer_printf(out, " %s %s", item->n_units > 1 ? "within" : "in",
			      format_time(span_ns).text);
}

static int visit_item(const struct folding *folding, const struct fold_item *item,
		      folded_visitor *visit, void *userdata, struct error *err)
{
	struct stall_row row = item->row;
	_cleanup_buffer_ struct buffer summary = { 0 };
	buffer_put_text(&summary, row.summary);
	if (row.count > 1)
		put_likes(item, &summary);
	else
		row.total_ns = 0;
	row.summary = buffer_text(&summary);

	_cleanup_free_ struct stall_place *places = calloc(row.count, sizeof(*places));
	if (!places || summary.failed)
		return error_no_memory(err);
	for (size_t i = 0, at = item->member; i < row.count; i++, at = folding->members[at].next)
		places[i] = folding->members[at].place;
	return visit(&row, places, userdata, err);
}

int folding_visit(struct folding *folding, folded_visitor *visit, void *userdata, struct error *err)
{
	fold_all(folding, compare_victims, fold_processes);
	fold_all(folding, compare_victims, fold_storm);
	fold_all(folding, compare_causes, fold_units);
	if (folding->n_items)
		qsort(folding->items, folding->n_items, sizeof(struct fold_item), compare_ranks);

	int r = folding->failed ? error_no_memory(err) : 0;
	for (size_t i = 0; i < folding->n_items && r >= 0; i++)
		r = visit_item(folding, &folding->items[i], visit, userdata, err);
	return r;
}
