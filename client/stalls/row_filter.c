#include "client/stalls/row_filter.h"

#include "common/base/quantity.h"
#include "common/base/text.h"

int row_filter_init(struct row_filter *filter, const struct invocation *call, struct error *err)
{
	*filter = (struct row_filter){ 0 };
	const char *min = invocation_option(call, "min");
	if (min && quantity_parse_time(min, &filter->min_ns, err) < 0)
		return error_prefix(err, USAGE_ERROR, "--min");
	return scope_init_timeless(&filter->scope, call, err);
}

/* Copies the next of the words at `*at`. False after the last. */
static bool next_word(const char **at, char ret[static LABEL_BYTES])
{
	size_t length = *at ? strcspn(*at += strspn(*at, " "), " ") : 0;
	if (length == 0)
		return false;
	text_copy(ret, MIN(LABEL_BYTES, length + 1), *at);
	*at += length;
	return true;
}

static struct cgroup_names split_container(char *label)
{
	char *parts[3];
	array_foreach(part, parts)
		*part = strsep(&label, "/");
	if (!parts[2])
		return (struct cgroup_names){ .container = parts[0] };
	return (struct cgroup_names){ .container = parts[2],
				      .pod = parts[1],
				      .namespace = parts[0] };
}

/* Of the further victims, a row has only the units and the containers. */
static bool has_other_victim(const struct scope *scope, struct scope_subject subject,
			     const struct stall_row *row)
{
	char word[LABEL_BYTES];
	subject.cgroup = NULL;
	for (const char *at = row->other_units; next_word(&at, word);) {
		subject.names = (struct cgroup_names){ .unit = word };
		if (scope_has_subject(scope, &subject))
			return true;
	}
	for (const char *at = row->other_containers; next_word(&at, word);) {
		subject.names = split_container(word);
		if (scope_has_subject(scope, &subject))
			return true;
	}
	return false;
}

static void offer(struct row_search *search, const struct scope_subject *subject, bool is_match)
{
	if (!search || search->is_over)
		return;
	const char *texts[] = { subject->comm, subject->names.unit, subject->names.container,
				subject->names.pod, subject->cgroup };
	uint64_t hash = is_match;
	array_foreach(text, texts)
		hash = hash * 31 + (*text ? text_hash(*text, strlen(*text)) : 0);
	if (atomic_exchange(&search->offered[hash % ARRAY_SIZE(search->offered)], hash) == hash &&
	    !is_match)
		return;

	pthread_mutex_lock(&search->lock);
	search->search.has_match |= is_match;
	scope_search_offer(&search->search, subject);
	search->is_over = search->search.has_match || ++search->n_offers >= ROW_SEARCH_OFFERS_MAX;
	pthread_mutex_unlock(&search->lock);
}

bool row_filter_has(const struct row_filter *filter, const struct stall_row *row)
{
	const struct scope *scope = &filter->scope;
	struct scope_subject subject = { row->tid, row->pid, row->comm, row->cgroup,
					 stall_row_names(row) };
	bool is_match = scope_has_subject(scope, &subject) || has_other_victim(scope, subject, row);
	offer(filter->search, &subject, is_match);
	return is_match && (row->is_kill || row->duration_ns >= filter->min_ns) &&
	       time_range_touches(scope->range, row->start_ns, stall_row_end_ns(row));
}
