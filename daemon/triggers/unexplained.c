#include "daemon/triggers/unexplained.h"

#include <inttypes.h>
#include <sys/utsname.h>
#include <systemd/sd-id128.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/control/cgroup_scope.h"

static int compare_signs(const void *left, const void *right)
{
	return COMPARE(((const struct stall_sign *)right)->lost_ns,
		       ((const struct stall_sign *)left)->lost_ns);
}

static void set_origin(struct json_object *row, const struct stall_sign *sign,
		       struct wall_clock clock)
{
	struct utsname system = { 0 };
	sd_id128_t boot = { 0 };
	uname(&system);
	sd_id128_get_boot(&boot);

	char text[96];
	snprintf(text, sizeof(text), "%016" PRIx64 "-%d-%" PRIx64, text_hash(&boot, sizeof(boot)),
		 sign->tid, (uint64_t)sign->from_ns);
	row_set_text(row, "id", text);
	row_set_text(row, "host", system.nodename);
	snprintf(text, sizeof(text), SD_ID128_UUID_FORMAT_STR, SD_ID128_FORMAT_VAL(boot));
	row_set_text(row, "boot_id", text);
	row_set_text(row, "kernel", system.release);

	uint64_t real_ns = wall_clock_realtime_ns(clock, sign->from_ns);
	time_t seconds = (time_t)(real_ns / NS_PER_S);
	struct tm utc;
	size_t size = strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &utc));
	snprintf(text + size, sizeof(text) - size, ".%06" PRIu64 "Z",
		 real_ns % NS_PER_S / NS_PER_US);
	row_set_text(row, "start", text);
}

static struct json_object *make_row(const struct stall_sign *sign, struct wall_clock clock,
				    const struct task *task, const struct cgroup_names *names,
				    const char *why)
{
	static const char *const unknown[] = { "object", "culprit_comm", "culprit_unit", "trace" };
	struct json_object *row = json_object_new_object();
	if (!row)
		return NULL;
	row_set_number(row, "version", 1);
	set_origin(row, sign, clock);
	row_set_number(row, "start_ns", clock_minus(sign->to_ns, sign->lost_ns));
	row_set_number(row, "duration_ns", sign->lost_ns);
	row_set_number(row, "tid", (uint64_t)sign->tid);
	row_set_number(row, "pid", (uint64_t)sign->pid);
	row_set_text(row, "comm", task ? task_history_at(&task->names, sign->to_ns) : NULL);
	row_set_text(row, "cgroup", task_cgroup_at(task, sign->to_ns));
	row_set_names(row, names);
	if (task && task->ns_pid)
		row_set_number(row, "container_pid", (uint64_t)task->ns_pid);
	array_foreach(key, unknown)
		row_set_text(row, *key, NULL);

	char text[384];
	bool is_kill = sign->grade == SIGN_KILLED;
	row_set_text(row, "mechanism", is_kill ? "reclaim" : "unknown");
	row_set_text(row, "confidence", is_kill ? "certain" : "possible");
	snprintf(text, sizeof(text), "%s; not explained, because %s",
		 is_kill		       ? "killed for lack of memory"
		 : sign->kind == SIGN_CPU_WAIT ? "it could run, and did not"
					       : "it was blocked",
		 why);
	row_set_text(row, "summary", text);
	if (is_kill)
		json_object_object_add(row, "killed", json_object_new_boolean(true));
	if (sign->goes_on)
		json_object_object_add(row, "ongoing", json_object_new_boolean(true));
	return row;
}

size_t unexplained_rows(const struct task_table *tasks, struct wall_clock clock,
			struct stall_sign *signs, size_t n_signs, const char *why,
			struct json_object *rows[static UNEXPLAINED_ROWS_MAX])
{
	size_t n_rows = 0;
	qsort(signs, n_signs, sizeof(*signs), compare_signs);
	for (const struct stall_sign *sign = signs; sign < signs + n_signs; sign++) {
		const struct task *task = task_table_find(tasks, sign->tid, sign->to_ns);
		struct cgroup_names_storage storage;
		struct cgroup_names names = task_names_at(task, sign->to_ns, &storage);
		char labels[2][CGROUP_LABEL_BYTES];
		const char *owner = cgroup_names_owner(&names, labels[0]) ?: "";

		size_t i = 0;
		while (i < n_rows && (!text_equal(row_owner(rows[i], labels[1]), owner) ||
				      row_flag(rows[i], "killed") != (sign->grade == SIGN_KILLED)))
			i++;
		if (i == UNEXPLAINED_ROWS_MAX)
			i--;
		else if (i == n_rows && (rows[i] = make_row(sign, clock, task, &names, why)))
			n_rows++;
		else if (i == n_rows)
			continue;
		row_set_number(rows[i], "count", row_number(rows[i], "count") + 1);
		struct time_range range = { clock_minus(sign->to_ns, sign->lost_ns),
					    sign->to_ns + !sign->lost_ns };
		row_list(rows[i], (struct row_stall){ sign->tid, range });
	}
	return n_rows;
}
