#include "client/model/group_table.h"

#include "common/base/text.h"

struct group_key {
	const struct thread *thread;
	char unit[UNIT_NAME_BYTES]; /* only as much as is used is part of the key */
};

void group_table_deinit(struct group_table *table)
{
	for (size_t i = 0; i < table->n_rows; i++) {
		if (table->rule->deinit)
			table->rule->deinit(table->rows[i]);
		free(table->rows[i]);
	}
	free(table->rows);
	free(table->caches);
	interner_deinit(&table->groups);
	interner_deinit(&table->keys);
	*table = (struct group_table){ 0 };
}

bool scope_has_thread(const struct scope *scope, const struct thread *thread, uint64_t ts_ns)
{
	/* By the task table's name: seen_name changes during a scan. */
	return scope_has_task(scope, thread->tid, thread->task, NULL, ts_ns);
}

/* Narrows the cache to the time in which the history's label stays the same. */
static void narrow_to_label(struct group_cache *cache, const struct task_history *history,
			    uint64_t ts_ns)
{
	size_t n = task_history_count_until(history, ts_ns);
	if (n > 0)
		cache->from_ns = MAX(cache->from_ns, history->labels[n - 1].since_ns);
	if (n < history->n_labels)
		cache->until_ns = MIN(cache->until_ns, history->labels[n].since_ns);
}

static const struct interned *find_group(struct group_table *table, const struct thread *thread,
					 uint64_t ts_ns)
{
	const struct group_rule *rule = table->rule;
	struct group_key key = { 0 };
	int32_t pid = thread_pid(thread);
	if (rule->by == BY_UNIT) {
		thread_unit(thread, ts_ns, key.unit);
	} else if (rule->by == BY_PROCESS && pid && pid != thread->tid) {
		key.thread = threads_find(&rule->model->threads, pid, ts_ns);
		if (!key.thread)
			return NULL;
	} else if (rule->by != BY_DEFAULT) {
		key.thread = thread;
	}
	return interner_add(&table->groups, &key,
			    offsetof(struct group_key, unit) + strlen(key.unit), NULL);
}

static bool fill_cache(struct group_table *table, struct group_cache *cache,
		       const struct thread *thread, uint64_t ts_ns)
{
	*cache = (struct group_cache){ .until_ns = UINT64_MAX };
	if (thread->task) {
		narrow_to_label(cache, &thread->task->names, ts_ns);
		narrow_to_label(cache, &thread->task->cgroups, ts_ns);
	}
	bool is_bystander = thread->tid == 0 || !thread->traced;
	if ((is_bystander && !table->rule->with_bystanders) ||
	    !scope_has_thread(table->rule->scope, thread, ts_ns))
		return true;

	const struct interned *group = find_group(table, thread, ts_ns);
	cache->group = group ? group->id : 0;
	return group;
}

static struct group_row *find_row(struct group_table *table, uint32_t group_id, uint64_t item)
{
	uint64_t key[] = { group_id, item };
	const struct interned *known = interner_find(&table->keys, key, sizeof(key));
	if (known)
		return table->rows[known->id - 1];

	_cleanup_free_ struct group_row *row = calloc(1, table->rule->row_bytes);
	if (!row || !array_reserve(table->rows, table->rows_capacity, table->n_rows + 1) ||
	    !interner_add(&table->keys, key, sizeof(key), NULL))
		return NULL;

	const struct interned *group = interner_get(&table->groups, group_id);
	const char *unit = group->bytes + offsetof(struct group_key, unit);
	memcpy(&row->thread, group->bytes, sizeof(row->thread));
	row->unit = *unit ? unit : NULL;
	row->item = item;
	row->group = group_id;
	return table->rows[table->n_rows++] = take_ptr(row);
}

void *group_table_find_slowly(struct group_table *table, const struct group_rule *rule,
			      const struct thread *thread, uint64_t ts_ns, uint64_t item)
{
	table->rule = rule;
	size_t had = table->n_caches;
	if (!array_reserve(table->caches, table->n_caches, (size_t)thread->index + 1)) {
		table->failed = true;
		return NULL;
	}
	memset(table->caches + had, 0, (table->n_caches - had) * sizeof(*table->caches));

	struct group_cache *cache = &table->caches[thread->index];
	if (ts_ns < cache->from_ns || ts_ns >= cache->until_ns)
		table->failed |= !fill_cache(table, cache, thread, ts_ns);
	if (!cache->group)
		return NULL;
	cache->last_row = find_row(table, cache->group, item);
	table->failed |= !cache->last_row;
	return cache->last_row;
}

bool group_table_merge(struct group_table *into, const struct group_table *from)
{
	for (size_t i = 0; i < from->n_rows; i++) {
		into->rule = from->rule;
		const struct interned *key = interner_get(&from->groups, from->rows[i]->group);
		const struct interned *group =
			interner_add(&into->groups, key->bytes, key->size, NULL);
		struct group_row *row =
			group ? find_row(into, group->id, from->rows[i]->item) : NULL;
		if (!row || !from->rule->merge(row, from->rows[i]))
			return false;
	}
	return !from->failed;
}

static int compare_rows(const void *left, const void *right, void *userdata)
{
	int (*const *compare)(const void *, const void *) = userdata;
	const struct group_row *a = *(struct group_row *const *)left;
	const struct group_row *b = *(struct group_row *const *)right;
	return (*compare)(a, b)						  ?:
	       (a->thread ? thread_compare(a->thread, b->thread) : 0) ?:
	       strcmp(a->unit ?: "", b->unit ?: "")			  ?:
									    COMPARE(a->item, b->item);
}

void group_table_sort(struct group_table *table, int (*compare)(const void *a, const void *b))
{
	if (table->n_rows > 1)
		qsort_r(table->rows, table->n_rows, sizeof(*table->rows), compare_rows, &compare);
}
