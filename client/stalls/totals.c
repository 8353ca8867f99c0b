#include "client/stalls/totals.h"

#include "client/base/scope.h"
#include "client/base/table.h"
#include "client/base/when.h"
#include "common/base/text.h"

#define WORST_BYTES 160

struct stall_total {
	const char *name; /* "" for the rows that have none */
	uint64_t n_stalls, total_ns, max_ns, last_ns;
	char worst[WORST_BYTES];
};

static const char *mechanism_of(const struct stall_row *row, char room[static LABEL_BYTES])
{
	return row->mechanism;
}

static const char *host_of(const struct stall_row *row, char room[static LABEL_BYTES])
{
	return row->host;
}

static const char *victim_of(const struct stall_row *row, char room[static LABEL_BYTES])
{
	return stall_row_owner(stall_row_names(row), row->comm, room);
}

static const char *culprit_of(const struct stall_row *row, char room[static LABEL_BYTES])
{
	return stall_row_owner(stall_row_culprit_names(row), row->culprit_comm, room);
}

static const char *container_label_of(const struct stall_row *row, char room[static LABEL_BYTES])
{
	struct cgroup_names names = stall_row_names(row);
	return cgroup_names_container(&names, room);
}

static const char *pod_of(const struct stall_row *row, char room[static LABEL_BYTES])
{
	struct cgroup_names names = stall_row_names(row);
	return cgroup_names_pod(&names, room);
}

static const char *namespace_of(const struct stall_row *row, char room[static LABEL_BYTES])
{
	return row->namespace;
}

static const struct totals_kind {
	const char *name, *title;
	const char *(*group_of)(const struct stall_row *row, char room[static LABEL_BYTES]);
} kinds[] = {
	{ "mechanism", "MECHANISM", mechanism_of },
	{ "unit", "UNIT", victim_of },
	{ "container", "CONTAINER", container_label_of },
	{ "pod", "POD", pod_of },
	{ "namespace", "NAMESPACE", namespace_of },
	{ "culprit", "CULPRIT", culprit_of },
	{ "host", "HOST", host_of },
};

int stall_totals_init(struct stall_totals *totals, const char *by, struct error *err)
{
	*totals = (struct stall_totals){ 0 };
	array_foreach(kind, kinds)
		if (text_equal(kind->name, by))
			totals->kind = kind;
	return totals->kind ? 0
			    : error_say(err, USAGE_ERROR,
					"--by takes mechanism, unit, culprit or host, or "
					"container, pod or "
					"namespace, not '%s'",
					by);
}

void stall_totals_deinit(struct stall_totals *totals)
{
	interner_deinit(&totals->names);
	free(totals->groups);
}

const char *stall_totals_group_of(const struct stall_totals *totals, const struct stall_row *row,
				  char room[static CGROUP_LABEL_BYTES])
{
	return totals->kind->group_of(row, room);
}

int stall_totals_add(const struct stall_row *row, void *userdata, struct error *err)
{
	struct stall_totals *totals = userdata;
	char room[LABEL_BYTES];
	const char *text = totals->kind->group_of(row, room) ?: "";
	if ((totals->names.n_items >= TOTALS_GROUPS_MAX ||
	     totals->names.size_bytes >= TOTALS_TEXT_MAX_BYTES) &&
	    !interner_find(&totals->names, text, strlen(text)))
		text = "(others)";
	const struct interned *name = interner_add(&totals->names, text, strlen(text), NULL);
	if (!name || !array_grow_zeroed(totals->groups, totals->capacity, name->id - 1))
		return error_no_memory(err);

	struct stall_total *group = &totals->groups[name->id - 1];
	group->name = name->bytes;
	group->n_stalls += row->count;
	group->total_ns += row->total_ns ?: row->count * row->duration_ns;
	group->last_ns = MAX(group->last_ns, row->start_ns);
	if (row->duration_ns >= group->max_ns) {
		group->max_ns = row->duration_ns;
		snprintf(group->worst, sizeof(group->worst), "%s: %s", stall_row_victim(row) ?: "-",
			 row->summary ?: row->mechanism);
	}
	return 0;
}

static int compare_totals(const void *left, const void *right)
{
	const struct stall_total *a = left, *b = right;
	return COMPARE(b->total_ns, a->total_ns) ?: strcmp(a->name, b->name);
}

/* As JSON, or as text if `json` is NULL. */
static void put_groups(struct stall_totals *totals, size_t max_groups, struct json *json,
		       struct buffer *out)
{
	const struct column columns[] = {
		{ totals->kind->title, totals->kind->name, true },
		{ "STALLS", "count" },
		{ "TOTAL", "total_ns" },
		{ "LONGEST", "max_ns" },
		{ "LAST", "last", true },
		{ "THE LONGEST", "longest", true },
	};
	size_t n_groups = totals->names.n_items;
	if (n_groups)
		qsort(totals->groups, n_groups, sizeof(struct stall_total), compare_totals);

	struct table table;
	table_begin(&table, columns, ARRAY_SIZE(columns), json, "groups", out);
	for (size_t i = 0; i < MIN(n_groups, max_groups); i++) {
		const struct stall_total *group = &totals->groups[i];
		table_text(&table, *group->name ? group->name : NULL);
		table_count(&table, group->n_stalls);
		table_time(&table, group->total_ns);
		table_time(&table, group->max_ns);
		table_text(&table, json ? format_rfc3339(group->last_ns).text
					: format_moment(group->last_ns).text);
		table_text(&table, group->worst);
	}
	table_end(&table);
}

void stall_totals_put_json(struct stall_totals *totals, size_t max_groups, struct json *json)
{
	json_string(json, "by", totals->kind->name);
	put_groups(totals, max_groups, json, json->out);
}

int stall_totals_print(struct stall_totals *totals, bool as_json, struct error *err)
{
	_cleanup_buffer_ struct buffer out = { 0 };
	struct json json = { .out = &out };
	if (as_json) {
		json_object(&json, NULL);
		stall_totals_put_json(totals, SIZE_MAX, &json);
		json_object_end(&json);
		json_end_line(&json);
	} else if (totals->names.n_items) {
		put_groups(totals, SIZE_MAX, NULL, &out);
	}
	return command_print(&out, err);
}
