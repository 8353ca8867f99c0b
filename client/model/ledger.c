#include "client/model/ledger.h"

#include "common/base/text.h"

struct group_key {
	const struct thread *thread;
	char unit[UNIT_NAME_BYTES]; /* only as much as is used is part of the key */
};

void ledger_deinit(struct ledger *ledger)
{
	for (size_t i = 0; i < ledger->n_rows; i++) {
		if (ledger->rule->deinit)
			ledger->rule->deinit(ledger->rows[i]);
		free(ledger->rows[i]);
	}
	free(ledger->rows);
	free(ledger->memos);
	interner_deinit(&ledger->groups);
	interner_deinit(&ledger->keys);
	*ledger = (struct ledger){ 0 };
}

bool scope_has_thread(const struct scope *scope, const struct thread *thread, uint64_t ts_ns)
{
	/* By the task table's name: seen_name changes during a scan. */
	return scope_has_task(scope, thread->tid, thread->task, NULL, ts_ns);
}

/* Narrows the memo to the time in which the history's label stays the same. */
static void narrow_to_label(struct ledger_memo *memo, const struct task_history *history,
			    uint64_t ts_ns)
{
	size_t n = task_history_count_until(history, ts_ns);
	if (n > 0)
		memo->from_ns = MAX(memo->from_ns, history->labels[n - 1].since_ns);
	if (n < history->n_labels)
		memo->until_ns = MIN(memo->until_ns, history->labels[n].since_ns);
}

static const struct interned *find_group(struct ledger *ledger, const struct thread *thread,
					 uint64_t ts_ns)
{
	const struct ledger_rule *rule = ledger->rule;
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
	return interner_add(&ledger->groups, &key,
			    offsetof(struct group_key, unit) + strlen(key.unit), NULL);
}

static bool fill_memo(struct ledger *ledger, struct ledger_memo *memo, const struct thread *thread,
		      uint64_t ts_ns)
{
	*memo = (struct ledger_memo){ .until_ns = UINT64_MAX };
	if (thread->task) {
		narrow_to_label(memo, &thread->task->names, ts_ns);
		narrow_to_label(memo, &thread->task->cgroups, ts_ns);
	}
	bool is_bystander = thread->tid == 0 || !thread->traced;
	if ((is_bystander && !ledger->rule->with_bystanders) ||
	    !scope_has_thread(ledger->rule->scope, thread, ts_ns))
		return true;

	const struct interned *group = find_group(ledger, thread, ts_ns);
	memo->group = group ? group->id : 0;
	return group;
}

static struct ledger_row *find_row(struct ledger *ledger, uint32_t group_id, uint64_t item)
{
	uint64_t key[] = { group_id, item };
	const struct interned *known = interner_find(&ledger->keys, key, sizeof(key));
	if (known)
		return ledger->rows[known->id - 1];

	_cleanup_free_ struct ledger_row *row = calloc(1, ledger->rule->row_bytes);
	if (!row || !array_reserve(ledger->rows, ledger->rows_capacity, ledger->n_rows + 1) ||
	    !interner_add(&ledger->keys, key, sizeof(key), NULL))
		return NULL;

	const struct interned *group = interner_get(&ledger->groups, group_id);
	const char *unit = group->bytes + offsetof(struct group_key, unit);
	memcpy(&row->thread, group->bytes, sizeof(row->thread));
	row->unit = *unit ? unit : NULL;
	row->item = item;
	row->group = group_id;
	return ledger->rows[ledger->n_rows++] = take_ptr(row);
}

void *ledger_find_slowly(struct ledger *ledger, const struct ledger_rule *rule,
			 const struct thread *thread, uint64_t ts_ns, uint64_t item)
{
	ledger->rule = rule;
	size_t had = ledger->n_memos;
	if (!array_reserve(ledger->memos, ledger->n_memos, (size_t)thread->index + 1)) {
		ledger->failed = true;
		return NULL;
	}
	memset(ledger->memos + had, 0, (ledger->n_memos - had) * sizeof(*ledger->memos));

	struct ledger_memo *memo = &ledger->memos[thread->index];
	if (ts_ns < memo->from_ns || ts_ns >= memo->until_ns)
		ledger->failed |= !fill_memo(ledger, memo, thread, ts_ns);
	if (!memo->group)
		return NULL;
	memo->last_row = find_row(ledger, memo->group, item);
	ledger->failed |= !memo->last_row;
	return memo->last_row;
}

bool ledger_merge(struct ledger *into, const struct ledger *from)
{
	for (size_t i = 0; i < from->n_rows; i++) {
		into->rule = from->rule;
		const struct interned *key = interner_get(&from->groups, from->rows[i]->group);
		const struct interned *group =
			interner_add(&into->groups, key->bytes, key->size, NULL);
		struct ledger_row *row =
			group ? find_row(into, group->id, from->rows[i]->item) : NULL;
		if (!row || !from->rule->merge(row, from->rows[i]))
			return false;
	}
	return !from->failed;
}

static int compare_rows(const void *left, const void *right, void *userdata)
{
	int (*const *compare)(const void *, const void *) = userdata;
	const struct ledger_row *a = *(struct ledger_row *const *)left;
	const struct ledger_row *b = *(struct ledger_row *const *)right;
	return (*compare)(a, b)						  ?:
	       (a->thread ? thread_compare(a->thread, b->thread) : 0) ?:
	       strcmp(a->unit ?: "", b->unit ?: "")			  ?:
									    COMPARE(a->item, b->item);
}

void ledger_sort(struct ledger *ledger, int (*compare)(const void *a, const void *b))
{
	if (ledger->n_rows > 1)
		qsort_r(ledger->rows, ledger->n_rows, sizeof(*ledger->rows), compare_rows,
			&compare);
}
