#include "client/base/scope.h"

#include <fnmatch.h>
#include <limits.h>
#include <time.h>

#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/control/cgroup_scope.h"

/* A container in no unit is not to be pooled with the kernel's threads. */
static const char *label_unit(const struct cgroup_names *names, char ret[static LABEL_BYTES])
{
	char container[LABEL_BYTES];
	if (names->unit || !cgroup_names_container(names, container))
		return cgroup_names_unit(names, ret);
	snprintf(ret, LABEL_BYTES, "container %s", container);
	return ret;
}

const struct group_kind group_kinds[N_GROUP_BY] = {
	[BY_THREAD] = { "thread", "threads" },
	[BY_PROCESS] = { "process", "processes" },
	[BY_UNIT] = { "unit", "units", "UNIT", label_unit },
	[BY_CONTAINER] = { "container", "containers", "CONTAINER", cgroup_names_container },
	[BY_POD] = { "pod", "pods", "POD", cgroup_names_pod },
	[BY_OWNER] = { "owner", "owners", "OWNER", cgroup_names_owner },
};

const struct option_row range_options[] = {
	{ .name = "from",
	  .value = "WHEN",
	  .help = "Start at +1.5s, -10min, 03:02:10 or an RFC 3339 time" },
	{ .name = "to", .value = "WHEN", .help = "End just before this time" },
	{ 0 },
};

const struct option_row scope_options[] = {
	{ .name = "tid", .value = "TID", .help = "Only this thread" },
	{ .name = "pid", .value = "PID", .help = "Only the threads of this process" },
	{ .name = "comm", .value = "NAME", .help = "Only threads with this name; a glob" },
	{ .name = "unit", .value = "UNIT", .help = "Only threads in this systemd unit; a glob" },
	{ .name = "container",
	  .value = "ID|NAME",
	  .help = "Only threads in this container; a glob" },
	{ .name = "pod",
	  .value = "NAMESPACE/NAME",
	  .help = "Only threads in this Kubernetes pod; a glob" },
	{ .name = "cgroup",
	  .value = "PATH",
	  .help = "Only threads in or below this cgroup; a glob" },
	{ .name = "cpus", .value = "LIST", .help = "Only these CPUs, such as 0,2-3" },
	{ 0 },
};

const struct option_row machine_options[] = {
	{ .name = "machine",
	  .value = "NAME",
	  .help = "Of a merged trace, this host; by its name or number" },
	{ 0 },
};

int scope_open_file(const struct invocation *call, struct trace_file **ret, struct error *err)
{
	const char *path = call->operands[call->n_operands - 1],
		   *machine = invocation_option(call, "machine");
	if (!machine)
		return trace_file_open(path, ret, err);
	int r = trace_file_open_machine(path, machine, ret, err);
	if (r >= 0)
		trace_file_warn(*ret, path);
	return r;
}

static struct moment_frame frame_of(const struct trace_file *file)
{
	return (struct moment_frame){ trace_file_clock(file), file->start_ns, file->end_ns,
				      .lacks_clock = file->n_clocks == 0 };
}

int scope_parse_when(const struct trace_file *file, const char *text, uint64_t *ret_ns,
		     struct error *err)
{
	struct moment_frame frame = frame_of(file);
	return moment_find(&frame, text, ret_ns, err);
}

int scope_parse_range(const struct invocation *call, const struct moment_frame *frame,
		      struct time_range *ret, struct error *err)
{
	return moment_find_range(frame, invocation_option(call, "from"),
				 invocation_option(call, "to"), ret, err);
}

static int parse_range(const struct invocation *call, const struct trace_file *file,
		       struct time_range *ret, struct error *err)
{
	struct moment_frame frame = frame_of(file);
	struct time_range range;
	int r = scope_parse_range(call, &frame, &range, err);
	if (r < 0)
		return r;
	if (!time_range_touches(range, file->start_ns, file->end_ns))
		return error_say(err, -ERANGE,
				 "that time is outside the trace, which covers %s to %s",
				 format_wall(file, file->start_ns).text,
				 format_wall(file, file->end_ns).text);
	ret->from_ns = MAX(range.from_ns, file->start_ns);
	ret->to_ns = MIN(range.to_ns, file->end_ns + 1);
	return 0;
}

static int parse_id(const struct invocation *call, const char *name, int32_t *ret,
		    struct error *err)
{
	const char *text = invocation_option(call, name);
	uint64_t id = 0;
	if (text && !text_to_uint(text, INT32_MAX, &id))
		return error_say(err, USAGE_ERROR, "--%s takes a number, not '%s'", name, text);
	*ret = text ? (int32_t)id : -1;
	return 0;
}

int scope_parse_by(const struct invocation *call, enum group_by *by, struct error *err)
{
	const char *text = invocation_option(call, "by");
	for (enum group_by named = BY_THREAD; text && named < BY_OWNER; named++) {
		if (text_equal(text, group_kinds[named].name)) {
			*by = named;
			return 0;
		}
	}
	return text ? error_say(err, USAGE_ERROR,
				"--by takes thread, process or unit, or container or pod, not '%s'",
				text)
		    : 0;
}

int scope_init_timeless(struct scope *scope, const struct invocation *call, struct error *err)
{
	*scope = (struct scope){
		.range = TIME_RANGE_ALL,
		.comm = invocation_option(call, "comm"),
		.unit = invocation_option(call, "unit"),
		.container = invocation_option(call, "container"),
		.pod = invocation_option(call, "pod"),
		.cgroup = invocation_option(call, "cgroup"),
	};
	/* `docker inspect` prints a name with a slash in front. */
	if (scope->container && *scope->container == '/')
		scope->container++;
	char path[PATH_MAX];
	if (scope->cgroup && cgroup_scope_clean_path(scope->cgroup, path, sizeof(path), err) < 0)
		return error_prefix(err, USAGE_ERROR, "--cgroup");

	const char *cpus = invocation_option(call, "cpus");
	if (!cpus)
		memset(&scope->cpus, 0xff, sizeof(scope->cpus));
	else if (cpu_set_parse(&scope->cpus, cpus, err) < 0)
		return error_prefix(err, USAGE_ERROR, "--cpus");

	int r = parse_id(call, "tid", &scope->tid, err);
	return r < 0 ? r : parse_id(call, "pid", &scope->pid, err);
}

int scope_init(struct scope *scope, const struct invocation *call, const struct trace_file *file,
	       struct error *err)
{
	int r = scope_init_timeless(scope, call, err);
	return r < 0 ? r : parse_range(call, file, &scope->range, err);
}

const char *task_label_at(const struct task *task, enum group_by by, uint64_t ts_ns,
			  char ret[static LABEL_BYTES])
{
	struct cgroup_names_storage storage;
	struct cgroup_names names = task_names_at(task, ts_ns, &storage);
	return group_kinds[by].label(&names, ret);
}

static bool has_cgroup(const char *typed, const char *path)
{
	char clean[PATH_MAX];
	return path && cgroup_scope_clean_path(typed, clean, sizeof(clean), NULL) == 0 &&
	       (cgroup_scope_covers(clean, path) ||
		fnmatch(clean, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0);
}

/* A slice is no thread's unit, but --unit takes it when recording. */
static bool has_unit(const char *typed, const struct scope_subject *subject)
{
	return cgroup_names_have_unit(&subject->names, typed) ||
	       (subject->cgroup && text_ends_with(typed, ".slice") &&
		cgroup_scope_covers(typed, subject->cgroup));
}

bool scope_has_subject(const struct scope *scope, const struct scope_subject *subject)
{
	const struct cgroup_names *names = &subject->names;
	return (scope->tid < 0 || subject->tid == scope->tid) &&
	       (scope->pid < 0 || subject->pid == scope->pid) &&
	       (!scope->comm || name_fits(scope->comm, subject->comm)) &&
	       (!scope->unit || has_unit(scope->unit, subject)) &&
	       (!scope->container || cgroup_names_have_container(names, scope->container)) &&
	       (!scope->pod || cgroup_names_have_pod(names, scope->pod)) &&
	       (!scope->cgroup || has_cgroup(scope->cgroup, subject->cgroup));
}

bool scope_has_task(const struct scope *scope, int32_t tid, const struct task *task,
		    const char *comm, uint64_t ts_ns)
{
	if (!scope_narrows_tasks(scope))
		return true;
	struct scope_subject subject = { tid, task && task->pid ? task->pid : tid, comm };
	if (scope->comm && !comm && task)
		subject.comm = task_history_at(&task->names, ts_ns);
	struct cgroup_names_storage storage;
	if (scope->unit || scope->cgroup)
		subject.cgroup = task_cgroup_at(task, ts_ns);
	if (scope->unit || scope->container || scope->pod)
		subject.names = task_names_at(task, ts_ns, &storage);
	return scope_has_subject(scope, &subject);
}

bool scope_narrows_tasks(const struct scope *scope)
{
	return scope->tid >= 0 || scope->pid >= 0 || scope->comm || scope->unit ||
	       scope->container || scope->pod || scope->cgroup;
}

bool has_wall_clock(const struct trace_file *file)
{
	return trace_file_realtime_ns(file, file->start_ns) != file->start_ns;
}

struct wall_text format_wall(const struct trace_file *file, uint64_t ts_ns)
{
	uint64_t ns = trace_file_realtime_ns(file, ts_ns);
	time_t seconds = (time_t)(ns / NS_PER_S);
	unsigned micros = (unsigned)(ns % NS_PER_S / NS_PER_US);
	struct wall_text wall;
	struct tm local;
	if (!has_wall_clock(file) || !localtime_r(&seconds, &local))
		snprintf(wall.text, sizeof(wall.text), "%lld.%06u", (long long)seconds, micros);
	else
		snprintf(wall.text, sizeof(wall.text), "%02d:%02d:%02d.%06u", local.tm_hour,
			 local.tm_min, local.tm_sec, micros);
	return wall;
}

void gap_describe(const struct trace_file *file, const struct chunk_info *chunk, struct buffer *out)
{
	const struct gap *gap = &chunk->gap;
	const char *what = chunk->kind == CHUNK_FTRACE ? "events"
			   : chunk->kind == CHUNK_META ? "names and event types"
						       : chunk_kind_name(chunk->kind);
	if (gap->n_lost)
		buffer_printf(out, "%s %s lost", format_count(gap->n_lost).text, what);
	else
		buffer_printf(out, "%s may be missing", what);
	if (gap->tid)
		buffer_printf(out, " for thread %d", gap->tid);
	if (chunk->cpu != CHUNK_NO_CPU)
		buffer_printf(out, " on CPU %d", chunk->cpu);
	buffer_printf(out, " from %s", format_wall(file, gap->from_ns).text);
	if (gap->reason != GAP_TRUNCATED || gap->from_ns < gap->to_ns)
		buffer_printf(out, " to %s", format_wall(file, gap->to_ns).text);
	buffer_printf(out, " (%s)", gap_reason_name(gap->reason));
}
