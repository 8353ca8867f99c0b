#include "common/stacks/jit_files.h"

#include <inttypes.h>
#include <limits.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/elf/elf_file.h"

/* File times come from a coarser clock than trace times. */
#define MTIME_SLACK_NS (20 * NS_PER_MS)
/* A process's first thread need not be its last. */
#define END_SLACK_NS (2 * NS_PER_S)
/* Runtimes open these files as they start. */
#define DESCRIPTORS_SEARCHED 256
#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)

struct file_name {
	char text[32];
};

static struct file_name name_of(const struct jit_process *process, enum jit_file_kind kind)
{
	struct file_name name;
	snprintf(name.text, sizeof(name.text), kind == JIT_MAP ? "perf-%d.map" : "jit-%d.dump",
		 process->own_pid);
	return name;
}

void jit_files_deinit(struct jit_files *files)
{
	array_foreach(handle, files->handles)
		closep(handle);
}

int32_t jit_dump_pid(const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *digits = slash ? text_after(slash, "/jit-") : NULL;
	char *rest;
	uint64_t pid = digits ? strtoull(digits, &rest, 10) : 0;
	return pid && pid <= INT32_MAX && text_equal(rest, ".dump") ? (int32_t)pid : 0;
}

static bool read_start(int proc_fd, uint64_t *ret_ns)
{
	_cleanup_buffer_ struct buffer text = { 0 };
	if (file_read(proc_fd, "stat", 4 * KIB, &text, NULL) < 0)
		return false;
	/* The 22nd field. The name before it may hold anything. */
	const char *at = strrchr(buffer_text(&text), ')');
	for (int field = 2; at && field < 22; field++)
		at = strchr(at + 1, ' ');
	uint64_t tick_ns = NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);
	*ret_ns = at ? strtoull(at, NULL, 10) * tick_ns - clock_own_offsets.boot_ns : 0;
	if (*ret_ns > INT64_MAX)
		*ret_ns = 0;
	return at != NULL;
}

int jit_process_open(struct jit_process *process, uint64_t alive_ns)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d", process->pid);
	_cleanup_close_ int fd = open(path, FOLDER_FLAGS);
	struct stat status;
	uint64_t start_ns;
	if (fd < 0 || fstat(fd, &status) < 0 || !read_start(fd, &start_ns))
		return -1;
	if (start_ns > alive_ns) {
		process->end_ns = MIN(process->end_ns, clock_minus(start_ns, END_SLACK_NS));
		return -1;
	}

	struct clock_offsets its = { 0 };
	clock_read_offsets(process->pid, &its);
	process->uid = status.st_uid;
	process->start_ns = start_ns;
	process->end_ns = UINT64_MAX;
	uint64_t monotonic_ns = clock_monotonic_ns() + its.monotonic_ns;
	process->boot_minus_monotonic_ns = clock_boot_ns() - monotonic_ns;
	return take_fd(fd);
}

static const char *fault_of(const struct jit_process *process, const struct stat *status)
{
	if (!S_ISREG(status->st_mode))
		return "is not a regular file";
	/* A server may have opened it before it gave up root. Root's secrets stay out of reach. */
	bool is_roots = status->st_uid == 0 && (status->st_mode & S_IROTH);
	if (process->uid != JIT_UID_UNKNOWN && status->st_uid != process->uid && !is_roots)
		return "belongs to another user than the process";

	uint64_t written_ns = clock_minus(elf_file_mtime_ns(status) + MTIME_SLACK_NS,
					  process->realtime_minus_boot_ns);
	if (written_ns < process->start_ns || written_ns == 0)
		return "is older than the process";
	if (clock_minus(written_ns, END_SLACK_NS) > process->end_ns)
		return "was written after the process had ended";
	return NULL;
}

static void try_file(struct jit_files *files, const struct jit_process *process,
		     enum jit_file_kind kind, int folder_fd, const char *name, int flags)
{
	if (files->handles[kind] >= 0 || folder_fd < 0)
		return;
	_cleanup_close_ int handle = openat(folder_fd, name, O_PATH | O_CLOEXEC | flags);
	struct stat status;
	if (handle < 0 || fstat(handle, &status) < 0)
		return;
	const char *fault = fault_of(process, &status);
	if (!fault)
		files->handles[kind] = take_fd(handle);
	else if (!files->fault[0])
		snprintf(files->fault, sizeof(files->fault), "%s %s, and was not used",
			 name_of(process, kind).text, fault);
}

void jit_files_find_in(struct jit_files *files, const struct jit_process *process, int folder_fd)
{
	for (enum jit_file_kind kind = 0; kind < JIT_FILE_KINDS; kind++)
		try_file(files, process, kind, folder_fd, name_of(process, kind).text, O_NOFOLLOW);
}

/* Step by step, since the unit's RestrictSUIDSGID= forbids openat2(). */
static void try_dump_path(struct jit_files *files, const struct jit_process *process, int root_fd,
			  const char *path)
{
	char copy[PATH_MAX];
	text_copy(copy, sizeof(copy), path);
	if (root_fd < 0 || jit_dump_pid(copy) != process->own_pid)
		return;

	_cleanup_close_ int folder_fd = openat(root_fd, ".", FOLDER_FLAGS);
	char *rest = copy, *name = strsep(&rest, "/");
	for (; rest && folder_fd >= 0 && !text_equal(name, ".."); name = strsep(&rest, "/")) {
		_cleanup_close_ int parent_fd = folder_fd;
		folder_fd = openat(parent_fd, name[0] ? name : ".", FOLDER_FLAGS | O_NOFOLLOW);
	}
	if (!rest)
		try_file(files, process, JIT_DUMP, folder_fd, name, O_NOFOLLOW);
}

/* A cleaner of /tmp may have removed what the process still writes to. */
static void try_descriptors(struct jit_files *files, const struct jit_process *process, int proc_fd)
{
	for (int fd = 0; fd < DESCRIPTORS_SEARCHED; fd++) {
		char link[32], target[PATH_MAX];
		snprintf(link, sizeof(link), "fd/%d", fd);
		ssize_t length = readlinkat(proc_fd, link, target, sizeof(target) - 1);
		target[MAX(length, 0)] = '\0';
		const char *slash = strrchr(target, '/');
		for (enum jit_file_kind kind = 0; slash && kind < JIT_FILE_KINDS; kind++) {
			const char *rest = text_after(slash + 1, name_of(process, kind).text);
			if (rest && (!*rest || text_equal(rest, " (deleted)")))
				try_file(files, process, kind, proc_fd, link, 0);
		}
	}
}

int jit_process_open_tmp(int proc_fd)
{
	return openat(proc_fd, "root/tmp", FOLDER_FLAGS | O_NOFOLLOW);
}

void jit_files_find_live(struct jit_files *files, const struct jit_process *process, int proc_fd,
			 const char *dump_path)
{
	_cleanup_close_ int root_fd = openat(proc_fd, "root", FOLDER_FLAGS);
	_cleanup_close_ int tmp_fd = jit_process_open_tmp(proc_fd);
	_cleanup_close_ int working_fd = openat(proc_fd, "cwd", FOLDER_FLAGS);
	try_dump_path(files, process, root_fd, dump_path);
	jit_files_find_in(files, process, tmp_fd);
	jit_files_find_in(files, process, working_fd);
	try_descriptors(files, process, proc_fd);
}

void jit_files_find_left(struct jit_files *files, const struct jit_process *process,
			 const char *root, const char *dump_path)
{
	/* Many containers have a pid 1. */
	if (process->own_pid != process->pid)
		return;
	_cleanup_close_ int root_fd = open(root, FOLDER_FLAGS);
	_cleanup_close_ int tmp_fd = root_fd < 0 ? -1 : openat(root_fd, "tmp", FOLDER_FLAGS);
	try_dump_path(files, process, root_fd, dump_path);
	jit_files_find_in(files, process, tmp_fd);
}
