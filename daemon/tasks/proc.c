#include "daemon/tasks/proc.h"

#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/containers/cgroup_path.h"

#define FILE_MAX_BYTES (1 * MIB)
#define PF_KTHREAD 0x00200000
#define PID_LEVELS_MAX 33
/* /proc's start time is rounded down, and task_newtask comes a little after it. */
#define START_SLACK_NS NS_PER_S

void tid_list_deinit(struct tid_list *list)
{
	free(list->tids);
	*list = (struct tid_list){ 0 };
}

int tid_list_add(struct tid_list *list, int32_t tid)
{
	if (!array_reserve(list->tids, list->capacity, list->n + 1))
		return -ENOMEM;
	list->tids[list->n++] = tid;
	return 0;
}

/* Through task/, since the process's own files add up all of its threads. */
static int read_file(int32_t tid, const char *name, struct buffer *out)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", tid, tid, name);
	int r = file_read(AT_FDCWD, path, FILE_MAX_BYTES, out, NULL);
	return r == -ENOENT ? -ESRCH : r;
}

/* /proc adds the offset of the reader's time namespace, and then rounds down. */
static uint64_t start_time_ns(uint64_t ticks)
{
	uint64_t ns =
		ticks * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK)) - clock_own_offsets.boot_ns;
	return ns > INT64_MAX ? 0 : ns;
}

/* /proc adds what a worker last did: "kworker/0:1-events". */
static void trim_worker_name(char *name)
{
	char *colon = strchr(name, ':');
	if (text_after(name, "kworker/") && colon)
		colon[strcspn(colon, "+-")] = '\0';
}

int proc_parse_stat(const char *text, struct proc_stat *ret)
{
	enum {
		PPID = 4,
		FLAGS = 9,
		START_TIME = 22
	};

	/* The name may hold anything, brackets included. */
	const char *name = strchr(text, '('), *at = strrchr(text, ')');
	if (!name || !at || at < name || strlen(at) < strlen(") S "))
		return -EBADMSG;

	struct proc_stat stat = { 0 };
	text_copy(stat.comm, MIN(sizeof(stat.comm), (size_t)(at - name)), name + 1);

	at += strlen(") S");
	for (int field = PPID; field <= START_TIME; field++) {
		char *end;
		uint64_t value = strtoull(at, &end, 10);
		if (end == at)
			return -EBADMSG;
		at = end;
		if (field == PPID)
			stat.ppid = (int32_t)value;
		else if (field == FLAGS)
			stat.is_kthread = value & PF_KTHREAD;
		else if (field == START_TIME)
			stat.start_ns = start_time_ns(value);
	}

	if (stat.is_kthread)
		trim_worker_name(stat.comm);
	*ret = stat;
	return 0;
}

int proc_read_stat(int32_t tid, struct proc_stat *ret)
{
	_cleanup_buffer_ struct buffer text = { 0 };
	int r = read_file(tid, "stat", &text);
	return r < 0 ? r : proc_parse_stat(buffer_text(&text), ret);
}

bool proc_stat_is_of_life(const struct proc_stat *stat, uint64_t start_ns)
{
	return stat->start_ns <= start_ns && start_ns < stat->start_ns + START_SLACK_NS;
}

int proc_read_name(int32_t tid, bool is_kthread, char ret[static TASK_COMM_BYTES])
{
	_cleanup_buffer_ struct buffer text = { 0 };
	int r = read_file(tid, "comm", &text);
	if (r < 0 || text.size == 0)
		return r ?: -ESRCH;
	text.size--; /* its newline */
	text_copy(ret, TASK_COMM_BYTES, buffer_text(&text));
	if (is_kthread)
		trim_worker_name(ret);
	return 0;
}

/* The numbers on the line of a status file that starts with `key`. Returns how many there are. */
static size_t status_numbers(const char *text, const char *key,
			     uint32_t numbers[static PID_LEVELS_MAX])
{
	const char *at = strstr(text, key);
	size_t n = 0;
	for (at = at ? at + strlen(key) : ""; *at == '\t' && n < PID_LEVELS_MAX; n++)
		numbers[n] = (uint32_t)strtoul(at, (char **)&at, 10);
	return n;
}

static int32_t innermost_id(const char *text, const char *key)
{
	uint32_t ids[PID_LEVELS_MAX];
	size_t n = status_numbers(text, key, ids);
	return n > 1 ? (int32_t)ids[n - 1] : 0;
}

int proc_read_status(int32_t tid, struct proc_status *ret)
{
	_cleanup_buffer_ struct buffer buffer = { 0 };
	int r = read_file(tid, "status", &buffer);
	if (r < 0)
		return r;

	const char *text = buffer_text(&buffer);
	uint32_t pids[PID_LEVELS_MAX], uids[PID_LEVELS_MAX];
	if (!status_numbers(text, "\nTgid:", pids) || !status_numbers(text, "\nUid:", uids) ||
	    pids[0] == 0)
		return -ESRCH;

	*ret = (struct proc_status){
		.pid = (int32_t)pids[0],
		.ns_tid = innermost_id(text, "\nNSpid:"),
		.ns_pid = innermost_id(text, "\nNStgid:"),
		.uid = uids[0],
	};
	return 0;
}

/* Without a unified hierarchy to contradict it, even a possible container is worth knowing. */
static unsigned rank_cgroup(const char *path, bool is_unified)
{
	enum cgroup_root_kind kind = cgroup_path_root(path).kind;
	if (kind >= ROOT_CONTAINER)
		return 3 + is_unified;
	return is_unified ? 2 : kind == ROOT_POSSIBLE;
}

const char *proc_parse_cgroup(char *text)
{
	const char *best = NULL;
	unsigned best_rank = 0;
	for (char *line; (line = strsep(&text, "\n"));) {
		const char *colon = strchr(line, ':');
		const char *path = colon ? strchr(colon + 1, ':') : NULL;
		unsigned rank = path ? rank_cgroup(++path, text_after(line, "0::")) : 0;
		if (rank > best_rank) {
			best = path;
			best_rank = rank;
		}
	}
	return best;
}

int proc_read_cgroup(int32_t tid, struct buffer *out)
{
	_cleanup_buffer_ struct buffer buffer = { 0 };
	int r = read_file(tid, "cgroup", &buffer);
	if (r < 0)
		return r;

	buffer_text(&buffer);
	const char *path = buffer.failed ? NULL : proc_parse_cgroup((char *)buffer.data);
	if (!path)
		return -ENODATA;

	buffer_clear(out);
	buffer_put(out, path, strlen(path));
	return out->failed ? -ENOMEM : 0;
}

int proc_read_cmdline(int32_t tid, struct buffer *out)
{
	int r = read_file(tid, "cmdline", out);
	out->size = MIN(out->size, PROC_CMDLINE_MAX_BYTES);
	return r == -EFBIG ? 0 : r;
}

static int list_numbers(const char *path, struct tid_list *list)
{
	_cleanup_(closedirp) DIR *dir = file_open_dir(AT_FDCWD, path);
	if (!dir)
		return errno == ENOENT ? -ESRCH : -errno;

	uint64_t id;
	for (struct dirent *entry; (entry = readdir(dir));)
		if (text_to_uint(entry->d_name, INT32_MAX, &id) &&
		    tid_list_add(list, (int32_t)id) < 0)
			return -ENOMEM;
	return 0;
}

int proc_list_threads(int32_t pid, struct tid_list *list)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	return list_numbers(path, list);
}

int proc_list_processes(struct tid_list *list)
{
	return list_numbers("/proc", list);
}

bool proc_is_owned_by(int32_t pid, uid_t user)
{
	/* The files of a process that is not dumpable belong to root. */
	char path[32];
	struct stat file;
	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	_cleanup_buffer_ struct buffer text = { 0 };
	if (stat(path, &file) < 0 || file.st_uid != user || read_file(pid, "status", &text) < 0)
		return false;

	uint32_t uids[PID_LEVELS_MAX];
	return status_numbers(buffer_text(&text), "\nUid:", uids) >= 3 && uids[0] == user &&
	       uids[1] == user && uids[2] == user;
}

bool proc_gains_no_privileges(int32_t pid)
{
	_cleanup_(tid_list_deinit) struct tid_list threads = { 0 };
	_cleanup_buffer_ struct buffer text = { 0 };
	bool confined = proc_list_threads(pid, &threads) == 0;
	for (size_t i = 0; confined && i < threads.n; i++)
		confined = read_file(threads.tids[i], "status", &text) == 0 &&
			   strstr(buffer_text(&text), "\nNoNewPrivs:\t1");
	return confined;
}

/* A thread's id in each pid namespace, from ours inwards. */
static size_t read_levels(int32_t tid, uint32_t ids[static PID_LEVELS_MAX])
{
	_cleanup_buffer_ struct buffer text = { 0 };
	if (read_file(tid, "status", &text) < 0)
		return 0;
	return status_numbers(buffer_text(&text), "\nNSpid:", ids);
}

/* The pid namespace of a process, or an ancestor of it; 0 if unknown. */
static ino_t namespace_of(int32_t pid, size_t n_steps_up)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/ns/pid", pid);
	_cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
	for (; fd >= 0 && n_steps_up > 0; n_steps_up--) {
		_cleanup_close_ int child_fd = fd;
		fd = ioctl(child_fd, NS_GET_PARENT);
	}
	struct stat namespace;
	return fd >= 0 && fstat(fd, &namespace) == 0 ? namespace.st_ino : 0;
}

static int32_t find_in_namespace(ino_t namespace, size_t level, int32_t pid)
{
	_cleanup_(tid_list_deinit) struct tid_list processes = { 0 };
	if (!namespace || proc_list_processes(&processes) < 0)
		return 0;

	for (size_t i = 0; i < processes.n; i++) {
		uint32_t ids[PID_LEVELS_MAX];
		size_t n = read_levels(processes.tids[i], ids);
		if (n > level && ids[level] == (uint32_t)pid &&
		    namespace_of(processes.tids[i], n - 1 - level) == namespace)
			return processes.tids[i];
	}
	return 0;
}

int proc_translate_pid(int32_t viewer, int32_t pid, int32_t *ret, struct error *err)
{
	uint32_t ids[PID_LEVELS_MAX];
	size_t n_levels = read_levels(viewer, ids);
	int32_t ours =
		n_levels > 1 ? find_in_namespace(namespace_of(viewer, 0), n_levels - 1, pid) : pid;

	struct proc_status status;
	if (proc_read_status(ours, &status) < 0)
		return error_say(err, -ESRCH, "there is no process %d", pid);
	*ret = status.pid;
	return 0;
}
