#include "client/model/tally.h"

#include "common/base/text.h"

struct group_key {
	const struct thread *thread;
	char unit[UNIT_NAME_BYTES]; /* only as much as is used is part of the key */
};

void tally_deinit(struct tally *tally)
{
	for (size_t i = 0; i < tally->n_rows; i++) {
		if (tally->rule->deinit)
			tally->rule->deinit(tally->rows[i]);
		free(tally->rows[i]);
	}
	free(tally->rows);
	free(tally->memos);
	interner_deinit(&tally->groups);
	interner_deinit(&tally->keys);
	*tally = (struct tally){ 0 };
}

bool scope_has_thread(const struct scope *scope, const struct thread *thread, uint64_t ts_ns)
{
	/* By the task table's name: seen_name changes during a scan. */
	return scope_has_task(scope, thread->tid, thread->task, NULL, ts_ns);
}

/* Narrows the memo to the time in which the history's label stays the same. */
static void narrow_to_label(struct tally_memo *memo, const struct task_history *history,
			    uint64_t ts_ns)
{
	size_t low = 0, high = history->n_labels;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (history->labels[middle].since_ns <= ts_ns)
			low = middle + 1;
		else
			high = middle;
	}
	if (low > 0)
		memo->from_ns = MAX(memo->from_ns, history->labels[low - 1].since_ns);
	if (low < history->n_labels)
		memo->until_ns = MIN(memo->until_ns, history->labels[low].since_ns);
}

static const struct interned *find_group(struct tally *tally, const struct thread *thread,
					 uint64_t ts_ns)
{
	const struct tally_rule *rule = tally->rule;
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
	return interner_add(&tally->groups, &key,
			    offsetof(struct group_key, unit) + strlen(key.unit), NULL);
}

static bool fill_memo(struct tally *tally, struct tally_memo *memo, const struct thread *thread,
		      uint64_t ts_ns)
{
	*memo = (struct tally_memo){ .until_ns = UINT64_MAX };
	if (thread->task) {
		narrow_to_label(memo, &thread->task->names, ts_ns);
		narrow_to_label(memo, &thread->task->cgroups, ts_ns);
	}
	bool is_bystander = thread->tid == 0 || !thread->traced;
	if ((is_bystander && !tally->rule->with_bystanders) ||
	    !scope_has_thread(tally->rule->scope, thread, ts_ns))
		return true;

	const struct interned *group = find_group(tally, thread, ts_ns);
	memo->group = group ? group->id : 0;
	return group;
}

static struct tally_row *find_row(struct tally *tally, uint32_t group_id, uint64_t item)
{
	uint64_t key[] = { group_id, item };
	const struct interned *known = interner_find(&tally->keys, key, sizeof(key));
	if (known)
		return tally->rows[known->id - 1];

	_cleanup_free_ struct tally_row *row = calloc(1, tally->rule->row_bytes);
	if (!row || !array_reserve(tally->rows, tally->rows_capacity, tally->n_rows + 1) ||
	    !interner_add(&tally->keys, key, sizeof(key), NULL))
		return NULL;

	const struct interned *group = interner_get(&tally->groups, group_id);
	const char *unit = group->bytes + offsetof(struct group_key, unit);
	memcpy(&row->thread, group->bytes, sizeof(row->thread));
	row->unit = *unit ? unit : NULL;
	row->item = item;
	row->group = group_id;
	return tally->rows[tally->n_rows++] = take_ptr(row);
}

void *tally_find_slowly(struct tally *tally, const struct tally_rule *rule,
			const struct thread *thread, uint64_t ts_ns, uint64_t item)
{
	tally->rule = rule;
	size_t had = tally->n_memos;
	if (!array_reserve(tally->memos, tally->n_memos, (size_t)thread->index + 1)) {
		tally->failed = true;
		return NULL;
	}
	memset(tally->memos + had, 0, (tally->n_memos - had) * sizeof(*tally->memos));

	struct tally_memo *memo = &tally->memos[thread->index];
	if (ts_ns < memo->from_ns || ts_ns >= memo->until_ns)
		tally->failed |= !fill_memo(tally, memo, thread, ts_ns);
	if (!memo->group)
		return NULL;
	memo->last_row = find_row(tally, memo->group, item);
	tally->failed |= !memo->last_row;
	return memo->last_row;
}

bool tally_merge(struct tally *into, const struct tally *from)
{
	for (size_t i = 0; i < from->n_rows; i++) {
		into->rule = from->rule;
		const struct interned *key = interner_get(&from->groups, from->rows[i]->group);
		const struct interned *group =
			interner_add(&into->groups, key->bytes, key->size, NULL);
		struct tally_row *row =
			group ? find_row(into, group->id, from->rows[i]->item) : NULL;
		if (!row || !from->rule->merge(row, from->rows[i]))
			return false;
	}
	return !from->failed;
}

static int compare_rows(const void *left, const void *right, void *userdata)
{
	int (*const *compare)(const void *, const void *) = userdata;
	const struct tally_row *a = *(struct tally_row *const *)left;
	const struct tally_row *b = *(struct tally_row *const *)right;
	return (*compare)(a, b)						  ?:
	       (a->thread ? thread_compare(a->thread, b->thread) : 0) ?:
	       strcmp(a->unit ?: "", b->unit ?: "")			  ?:
									    COMPARE(a->item, b->item);
}

void tally_sort(struct tally *tally, int (*compare)(const void *a, const void *b))
{
	if (tally->n_rows > 1)
		qsort_r(tally->rows, tally->n_rows, sizeof(*tally->rows), compare_rows, &compare);
}
