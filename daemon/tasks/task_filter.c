#include "daemon/tasks/task_filter.h"

#define ROUNDS_MAX 8

void task_filter_deinit(struct task_filter *filter)
{
	assert(!filter->followers);
	id_map_deinit(&filter->tids);
}

bool task_filter_has(const struct task_filter *filter, int32_t tid)
{
	return !filter->is_narrowed || id_map_get(&filter->tids, (uint64_t)tid);
}

bool task_filter_remember(struct task_filter *filter, int32_t tid)
{
	return tid <= 0 || id_map_put(&filter->tids, (uint64_t)tid, filter);
}

void task_filter_forget(struct task_filter *filter, int32_t tid)
{
	id_map_remove(&filter->tids, (uint64_t)tid);
}

static int compare_tids(const void *a, const void *b)
{
	return COMPARE(*(const int32_t *)a, *(const int32_t *)b);
}

static void sort_tids(struct tid_list *list)
{
	if (list->n > 0)
		qsort(list->tids, list->n, sizeof(*list->tids), compare_tids);
}

int task_filter_list(const struct task_filter *filter, struct tid_list *list, struct error *err)
{
	list->n = 0;
	id_map_foreach(slot, &filter->tids)
		if (tid_list_add(list, (int32_t)slot->id) < 0)
			return error_no_memory(err);
	sort_tids(list);
	return 0;
}

/* Moves to the front those that the follower lacks, or all if it cannot tell. Gives their count. */
static size_t find_missing(struct task_follower *follower, int32_t *tids, size_t n_tids)
{
	_cleanup_(tid_list_deinit) struct tid_list members = { 0 };
	if (n_tids == 0 || follower->list(follower, &members, NULL) < 0 || members.n == 0)
		return n_tids;
	sort_tids(&members);

	size_t n_missing = 0;
	for (size_t i = 0; i < n_tids; i++) {
		int32_t tid = tids[i];
		if (!bsearch(&tid, members.tids, members.n, sizeof(tid), compare_tids)) {
			tids[i] = tids[n_missing];
			tids[n_missing++] = tid;
		}
	}
	return n_missing;
}

/* The threads of the processes that were asked for, and those that other followers have by now. */
static int list_wanted(const struct task_filter *filter, struct tid_list *tids, struct error *err)
{
	tids->n = 0;
	for (size_t i = 0; i < filter->n_pids; i++) {
		int r = proc_list_threads(filter->pids[i], tids);
		if (r < 0 && r != -ESRCH)
			return error_set(err, r, "listing the threads of %d", filter->pids[i]);
	}
	for (struct task_follower *other = filter->followers; other; other = other->next) {
		int r = other->list(other, tids, err);
		if (r < 0)
			return r;
	}
	return 0;
}

/* A thread that starts while we list its process is missed, so go round until none does. */
static int fill(const struct task_filter *filter, struct task_follower *follower, struct error *err)
{
	_cleanup_(tid_list_deinit) struct tid_list tids = { 0 };
	int r = list_wanted(filter, &tids, err);
	if (r == 0)
		r = follower->replace(follower, tids.tids, tids.n, err);

	for (unsigned round = 0; r == 0 && tids.n > 0 && round < ROUNDS_MAX; round++) {
		r = list_wanted(filter, &tids, err);
		tids.n = find_missing(follower, tids.tids, tids.n);
		if (r == 0 && tids.n > 0)
			r = follower->add(follower, tids.tids, tids.n, err);
	}
	return r;
}

/*
 * The kernel drops an id from a follower when its task goes, but not if the task went first.
 * Whoever next got that id would be recorded, and might be another user.
 */
static int refuse_dead_tids(const struct task_filter *filter, struct task_follower *follower,
			    struct error *err)
{
	for (unsigned round = 0; round < ROUNDS_MAX; round++) {
		_cleanup_(tid_list_deinit) struct tid_list tids = { 0 };
		struct proc_status status;
		int r = follower->list(follower, &tids, err);
		size_t n_living = 0;
		while (n_living < tids.n && proc_read_status(tids.tids[n_living], &status) == 0)
			n_living++;
		if (r < 0 || n_living == tids.n)
			return r;

		r = fill(filter, follower, err);
		if (r < 0)
			return r;
	}
	return error_say(
		err, -EAGAIN,
		"the process's threads come and go too fast to attach to; use --only, or sudo");
}

int task_filter_attach(struct task_filter *filter, struct task_follower *follower, bool is_filled,
		       struct error *err)
{
	if (!filter->is_narrowed)
		return 0;
	int r = is_filled ? 0 : fill(filter, follower, err);
	if (r == 0 && !is_filled && filter->refuses_dead_tids)
		r = refuse_dead_tids(filter, follower, err);

	_cleanup_(tid_list_deinit) struct tid_list members = { 0 };
	if (r == 0)
		r = follower->list(follower, &members, err);
	if (r == 0 && is_filled && members.n > 0)
		r = task_filter_widen(filter, members.tids, members.n, err);
	for (size_t i = 0; r == 0 && i < members.n; i++)
		if (!task_filter_remember(filter, members.tids[i]))
			r = error_no_memory(err);
	if (r < 0)
		return r;

	follower->next = filter->followers;
	filter->followers = follower;
	return 0;
}

void task_filter_detach(struct task_filter *filter, struct task_follower *follower)
{
	struct task_follower **link = &filter->followers;
	while (*link && *link != follower)
		link = &(*link)->next;
	if (*link)
		*link = follower->next;
}

size_t task_filter_drop_recorded(const struct task_filter *filter, int32_t *tids, size_t n_tids)
{
	size_t n_unknown = 0;
	for (size_t i = 0; i < n_tids; i++)
		if (!task_filter_has(filter, tids[i]))
			tids[n_unknown++] = tids[i];
	if (!filter->followers)
		return n_unknown;

	/* A child that was born since the last flush is in the kernel's copies only. */
	size_t n_left = 0;
	for (struct task_follower *follower = filter->followers; follower;
	     follower = follower->next)
		n_left += find_missing(follower, tids + n_left, n_unknown - n_left);
	return n_left;
}

int task_filter_widen(struct task_filter *filter, const int32_t *tids, size_t n_tids,
		      struct error *err)
{
	assert(filter->is_narrowed);
	for (struct task_follower *follower = filter->followers; follower;
	     follower = follower->next) {
		int r = follower->add(follower, tids, n_tids, err);
		if (r < 0)
			return r;
	}
	return 0;
}
