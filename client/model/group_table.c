#include "client/model/group_table.h"

#include "common/base/text.h"

void group_table_deinit(struct group_table *table)
{
	for (size_t i = 0; i < table->n_rows; i++) {
		if (table->rule->deinit)
			table->rule->deinit(table->rows[i]);
		free(table->rows[i]);
	}
	free(table->rows);
	free(table->caches);
	interner_deinit(&table->keys);
	*table = (struct group_table){ 0 };
}

bool scope_has_thread(const struct scope *scope, const struct thread *thread, uint64_t ts_ns)
{
	/* By the task table's name: seen_name changes during a scan. */
	return scope_has_task(scope, thread->tid, thread->task, NULL, ts_ns);
}

/* Narrows the cache to the time in which the thread's name and cgroup stay the same. */
static void narrow_to_thread(struct group_cache *cache, const struct thread *thread, uint64_t ts_ns)
{
	cache->from_ns = MAX(cache->from_ns, MIN(thread->since_ns, ts_ns));
	if (thread->until_ns > ts_ns)
		cache->until_ns = MIN(cache->until_ns, thread->until_ns);
	for (int i = 0; i < 2 && thread->task; i++) {
		const struct task_history *history =
			i ? &thread->task->names : &thread->task->cgroups;
		size_t n = task_history_count_until(history, ts_ns);
		if (n > 0)
			cache->from_ns = MAX(cache->from_ns, history->labels[n - 1].since_ns);
		if (n < history->n_labels)
			cache->until_ns = MIN(cache->until_ns, history->labels[n].since_ns);
	}
}

static const struct group *find_group(const struct group_rule *rule, struct group_cache *cache,
				      const struct thread *thread, uint64_t ts_ns)
{
	struct threads *threads = &rule->model->threads;
	if (rule->by == BY_PROCESS && cache->pid &&
	    !(thread = threads_find(threads, cache->pid, ts_ns)))
		return NULL;

	union {
		struct group group;
		char bytes[sizeof(struct group) + LABEL_BYTES];
	} key = { .bytes = { 0 } };
	char *label = key.bytes + sizeof(struct group);
	if (rule->by >= BY_UNIT && !task_label_at(thread->task, rule->by, ts_ns, label) &&
	    rule->by_name)
		snprintf(label, LABEL_BYTES, "[no %s]", group_kinds[rule->by].name);
	if (rule->by == BY_THREAD || rule->by == BY_PROCESS)
		key.group.thread = thread;
	if (key.group.thread && rule->by_name) {
		const char *name =
			thread->task ? task_history_at(&thread->task->names, ts_ns) : NULL;
		text_copy(label, LABEL_BYTES, name ?: thread->tid ? "[unknown]" : "[idle]");
		key.group.pid = cache->pid;
		key.group.tid = rule->by == BY_THREAD ? thread->tid : 0;
	}
	narrow_to_thread(cache, thread, ts_ns);

	pthread_mutex_lock(&threads->lock);
	const struct interned *kept = interner_add(&rule->model->groups, &key,
						   sizeof(struct group) + strlen(label), NULL);
	pthread_mutex_unlock(&threads->lock);
	return kept ? (const void *)kept->bytes : NULL;
}

struct group_cache *group_table_look_up(struct group_table *table, const struct group_rule *rule,
					const struct thread *thread, int32_t pid, uint64_t ts_ns)
{
	table->rule = rule;
	if (thread->index >= table->n_caches &&
	    !array_grow_zeroed(table->caches, table->n_caches, thread->index))
		return NULL;
	struct group_cache *cache = &table->caches[thread->index];
	if (ts_ns >= cache->from_ns && ts_ns < cache->until_ns && pid == cache->pid)
		return cache;

	*cache = (struct group_cache){ .until_ns = UINT64_MAX, .pid = pid };
	narrow_to_thread(cache, thread, ts_ns);
	if (((thread->tid == 0 || !thread->traced) && !rule->with_bystanders) ||
	    (rule->scope && !scope_has_thread(rule->scope, thread, ts_ns)))
		return cache;
	cache->group = find_group(rule, cache, thread, ts_ns);
	return cache->group ? cache : NULL;
}

static struct group_row *find_row(struct group_table *table, const struct group *group,
				  uint64_t item)
{
	uint64_t key[] = { (uintptr_t)group, item };
	const struct interned *known = interner_find(&table->keys, key, sizeof(key));
	if (known)
		return table->rows[known->id - 1];

	_cleanup_free_ struct group_row *row = calloc(1, table->rule->row_bytes);
	if (!row || !array_reserve(table->rows, table->rows_capacity, table->n_rows + 1) ||
	    !interner_add(&table->keys, key, sizeof(key), NULL))
		return NULL;
	*row = (struct group_row){ group, item };
	return table->rows[table->n_rows++] = take_ptr(row);
}

void *group_table_find_slowly(struct group_table *table, const struct group_rule *rule,
			      const struct thread *thread, uint64_t ts_ns, uint64_t item)
{
	struct group_cache *cache =
		group_table_look_up(table, rule, thread, thread_pid(thread), ts_ns);
	table->failed |= !cache;
	if (!cache || !cache->group)
		return NULL;
	struct group_row **row = &table->recent[((uintptr_t)cache->group / 16 ^ item ^ item >> 32) %
						ARRAY_SIZE(table->recent)];
	if (!*row || (*row)->group != cache->group || (*row)->item != item)
		*row = find_row(table, cache->group, item);
	table->failed |= !*row;
	return cache->last_row = *row;
}

bool group_table_merge(struct group_table *into, const struct group_table *from)
{
	for (size_t i = 0; i < from->n_rows; i++) {
		into->rule = from->rule;
		struct group_row *row = find_row(into, from->rows[i]->group, from->rows[i]->item);
		if (!row || !from->rule->merge(row, from->rows[i]))
			return false;
	}
	return !from->failed;
}

int group_compare(const struct group *a, const struct group *b)
{
	if (a == b || !a || !b)
		return !b - !a;
	int order = COMPARE(a->pid, b->pid) ?: a->thread ? thread_compare(a->thread, b->thread) : 0;
	return order ?: strcmp(a->label, b->label);
}

static int compare_rows(const void *left, const void *right, void *userdata)
{
	int (*const *compare)(const void *, const void *) = userdata;
	const struct group_row *a = *(struct group_row *const *)left;
	const struct group_row *b = *(struct group_row *const *)right;
	return (*compare)(a, b) ?: group_compare(a->group, b->group) ?: COMPARE(a->item, b->item);
}

void group_table_sort(struct group_table *table, int (*compare)(const void *a, const void *b))
{
	if (table->n_rows > 1)
		qsort_r(table->rows, table->n_rows, sizeof(*table->rows), compare_rows, &compare);
}
