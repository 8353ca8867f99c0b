#include "daemon/perf/stack_targets.h"

#include <limits.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/control/cgroup_scope.h"

void stack_targets_deinit(struct stack_targets *targets)
{
	tid_list_deinit(&targets->threads);
}

/* As /proc/PID/cgroup spells it, or "" if that cannot be told. */
static void path_of(int fd, char ret[PATH_MAX])
{
	char link[64], folder[PATH_MAX] = "";
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, folder, sizeof(folder) - 1) < 0 ||
	    cgroup_scope_clean_path(folder, ret, PATH_MAX, NULL) < 0)
		ret[0] = '\0';
}

static bool cgroup_holds(int fd, const char *path)
{
	char own[PATH_MAX];
	path_of(fd, own);
	return own[0] && path[0] && cgroup_scope_covers(own, path);
}

static bool cgroups_hold(const struct stack_targets *targets, const char *path)
{
	for (size_t i = 0; i < targets->n_cgroups; i++)
		if (cgroup_holds(targets->cgroups[i].fd, path))
			return true;
	return false;
}

static void add_cgroup(struct stack_targets *targets, struct filter_cgroup cgroup)
{
	char path[PATH_MAX];
	path_of(cgroup.fd, path);
	if (cgroups_hold(targets, path))
		return;

	size_t n_kept = 0;
	for (size_t i = 0; i < targets->n_cgroups; i++) {
		path_of(targets->cgroups[i].fd, path);
		if (!cgroup_holds(cgroup.fd, path))
			targets->cgroups[n_kept++] = targets->cgroups[i];
	}
	targets->cgroups[n_kept] = cgroup;
	targets->n_cgroups = n_kept + 1;
}

bool stack_targets_update_cgroups(struct stack_targets *targets,
				  const struct source_context *context)
{
	const struct stack_targets before = *targets;
	targets->n_cgroups = 0;
	for (size_t i = 0; i < context->filter->n_cgroups; i++)
		if (context->filter->cgroups[i].fd >= 0)
			add_cgroup(targets, context->filter->cgroups[i]);

	bool changed = targets->n_cgroups != before.n_cgroups;
	for (size_t i = 0; i < targets->n_cgroups; i++)
		changed |= targets->cgroups[i].id != before.cgroups[i].id;
	return changed;
}

static int add_thread(struct stack_targets *targets, int32_t tid)
{
	_cleanup_buffer_ struct buffer path = { 0 };
	if (targets->n_cgroups > 0 && proc_read_cgroup(tid, &path) == 0 &&
	    cgroups_hold(targets, buffer_text(&path)))
		return 0;
	return tid_list_add(&targets->threads, tid);
}

int stack_targets_init(struct stack_targets *targets, const struct source_context *context,
		       struct error *err)
{
	targets->is_everybody = !context->filter->is_narrowed;
	stack_targets_update_cgroups(targets, context);
	if (context->spec->n_pids == 0)
		return 0;

	_cleanup_(tid_list_deinit) struct tid_list threads = { 0 };
	int r = task_filter_list(context->filter, &threads, err);
	for (size_t i = 0; r == 0 && i < threads.n; i++)
		if (add_thread(targets, threads.tids[i]) < 0)
			r = error_no_memory(err);
	return r;
}

struct listing {
	struct stack_targets *targets;
	const struct source_context *context;
	bool failed;
};

static bool list_task(struct task *task, void *userdata)
{
	struct listing *listing = userdata;
	if (task->end_ns == 0 && task_filter_has(listing->context->filter, task->tid))
		listing->failed |= add_thread(listing->targets, task->tid) < 0;
	return true;
}

int stack_targets_update_threads(struct stack_targets *targets,
				 const struct source_context *context, struct error *err)
{
	struct listing listing = { targets, context };
	targets->threads.n = 0;
	if (context->spec->n_pids > 0)
		task_table_visit(context->tasks, list_task, &listing);
	return listing.failed ? error_no_memory(err) : 0;
}
