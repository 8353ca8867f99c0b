#include "client/base/scope_search.h"

#include "common/base/id_map.h"
#include "common/base/log.h"
#include "common/base/text.h"

static const char *const phrases[N_SCOPE_FLAGS] = {
	[FLAG_POD] = "is in the pod",	[FLAG_CONTAINER] = "is in the container",
	[FLAG_UNIT] = "is in the unit", [FLAG_CGROUP] = "is in the cgroup",
	[FLAG_COMM] = "has the name",	[FLAG_PID] = "is in process",
	[FLAG_TID] = "has the id",
};

static struct scope only(const struct scope *scope, enum scope_flag flag)
{
	return (struct scope){
		.pod = flag == FLAG_POD ? scope->pod : NULL,
		.container = flag == FLAG_CONTAINER ? scope->container : NULL,
		.unit = flag == FLAG_UNIT ? scope->unit : NULL,
		.cgroup = flag == FLAG_CGROUP ? scope->cgroup : NULL,
		.comm = flag == FLAG_COMM ? scope->comm : NULL,
		.pid = flag == FLAG_PID ? scope->pid : -1,
		.tid = flag == FLAG_TID ? scope->tid : -1,
	};
}

void scope_search_init(struct scope_search *search, const struct scope *scope)
{
	*search = (struct scope_search){ *scope, .has_match = !scope_narrows_tasks(scope) };
	search->near[FLAG_POD].typed = scope->pod;
	search->near[FLAG_CONTAINER].typed = scope->container;
	search->near[FLAG_UNIT].typed = scope->unit;
	search->near[FLAG_CGROUP].typed = scope->cgroup;
	search->near[FLAG_COMM].typed = scope->comm;
}

static const char *label_of(const struct scope_subject *subject, enum scope_flag flag,
			    char label[static LABEL_BYTES])
{
	return flag == FLAG_POD		? cgroup_names_pod(&subject->names, label)
	       : flag == FLAG_CONTAINER ? cgroup_names_container(&subject->names, label)
	       : flag == FLAG_UNIT	? subject->names.unit
	       : flag == FLAG_CGROUP	? subject->cgroup
					: subject->comm;
}

void scope_search_offer(struct scope_search *search, const struct scope_subject *subject)
{
	search->has_match = search->has_match || scope_has_subject(&search->scope, subject);
	for (enum scope_flag flag = 0; flag < N_SCOPE_FLAGS && !search->has_match; flag++) {
		if (search->has_matched[flag])
			continue;
		struct scope alone = only(&search->scope, flag);
		search->has_matched[flag] = scope_has_subject(&alone, subject);
		char label[LABEL_BYTES];
		if (search->near[flag].typed)
			near_names_offer(&search->near[flag], label_of(subject, flag, label));
	}
}

struct offering {
	struct scope_search *search;
	struct id_map seen; /* by the hashes of what the flags look at */
};

static void offer_moment(struct offering *offering, const struct task *task, uint64_t ts_ns)
{
	const struct scope *scope = &offering->search->scope;
	struct cgroup_names_storage storage;
	struct scope_subject subject = { task->tid, task->pid ?: task->tid,
					 task_history_at(&task->names, ts_ns),
					 task_cgroup_at(task, ts_ns) };
	/* The table keeps one copy of each text. */
	uintptr_t key[] = { (uintptr_t)subject.cgroup, scope->comm ? (uintptr_t)subject.comm : 0,
			    subject.tid == scope->tid, subject.pid == scope->pid,
			    task_names_at(task, ts_ns, &storage).runtime != NULL };
	uint64_t hash = text_hash(key, sizeof(key));
	if (id_map_get(&offering->seen, hash))
		return;
	if (!id_map_put(&offering->seen, hash, offering))
		id_map_deinit(&offering->seen);
	subject.names = task_names_at(task, ts_ns, &storage);
	scope_search_offer(offering->search, &subject);
}

static bool offer_task(struct task *task, void *userdata)
{
	struct offering *offering = userdata;
	struct scope_search *search = offering->search;
	if (search->has_match)
		return true;
	if (task->ns_pid && task->ns_pid == search->scope.pid)
		search->host_pid =
			search->host_pid && search->host_pid != task->pid ? -1 : task->pid;
	offer_moment(offering, task, UINT64_MAX);
	for (size_t i = 0; i < task->names.n_labels; i++)
		offer_moment(offering, task, task->names.labels[i].since_ns);
	for (size_t i = 0; i < task->cgroups.n_labels; i++)
		offer_moment(offering, task, task->cgroups.labels[i].since_ns);
	return true;
}

void scope_search_offer_tasks(struct scope_search *search, struct task_table *tasks)
{
	/* The idle task is in no table. */
	const struct scope *scope = &search->scope;
	search->has_match |= scope->tid == 0 || scope->pid == 0 ||
			     (scope->comm &&
			      (text_after(scope->comm, "swapper") || strstr(scope->comm, "idle")));
	struct offering offering = { search };
	if (!search->has_match)
		task_table_visit(tasks, offer_task, &offering);
	id_map_deinit(&offering.seen);
}

bool scope_search_tell(const struct scope_search *search, const char *nobody, struct buffer *out)
{
	if (search->has_match)
		return false;
	enum scope_flag flag = 0;
	for (; flag < N_SCOPE_FLAGS; flag++) {
		struct scope alone = only(&search->scope, flag);
		if (!search->has_matched[flag] && scope_narrows_tasks(&alone))
			break;
	}

	if (flag == N_SCOPE_FLAGS) {
		buffer_printf(out, "%s fits all of the scope's options together.", nobody);
	} else if (search->near[flag].typed) {
		buffer_printf(out, "%s %s '%s'.", nobody, phrases[flag], search->near[flag].typed);
		near_names_put(&search->near[flag], out);
	} else {
		buffer_printf(out, "%s %s %d.", nobody, phrases[flag],
			      flag == FLAG_PID ? search->scope.pid : search->scope.tid);
	}
	if (flag == FLAG_PID && search->host_pid > 0)
		buffer_printf(out, " That is the number of process %d inside its container.",
			      search->host_pid);
	return true;
}

bool scope_tell_if_empty(const struct scope *scope, const struct trace_file *file,
			 struct buffer *out)
{
	struct scope_search search;
	scope_search_init(&search, scope);
	scope_search_offer_tasks(&search, file->tasks);
	char nobody[128] = "No thread in the trace";
	if (file->n_machines > 1)
		snprintf(nobody, sizeof(nobody), "No thread of %s", file->header->host->hostname);
	return scope_search_tell(&search, nobody, out);
}

void scope_warn_if_empty(const struct scope *scope, const struct trace_file *file)
{
	_cleanup_buffer_ struct buffer text = { 0 };
	if (scope_tell_if_empty(scope, file, &text))
		log_warning("%s", buffer_text(&text));
}
