#include "daemon/spans/thread_ids.h"

#include <signal.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "daemon/tasks/proc.h"

#define STATUS_COST 32
#define ENTRIES_FOR_ONE_COST 4
/* A search that has read so much gives up, so that one message cannot hold up the daemon. */
#define SEARCH_FILES_MAX 1024

/* The last id on the line "NSpid:", which lists them from the outermost namespace in; or 0. */
static int32_t read_own_tid(int32_t pid, int32_t tid, uint64_t *cost)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/task/%d/status", pid, tid);
	*cost += STATUS_COST;

	_cleanup_buffer_ struct buffer status = { 0 };
	if (file_read(AT_FDCWD, path, MIB, &status, NULL) < 0)
		return 0;
	*cost += status.size / (4 * KIB) * STATUS_COST;
	const char *line = strstr(buffer_text(&status), "\nNSpid:");
	if (!line)
		return tid; /* a kernel without pid namespaces */

	const char *last = memrchr(line + 1, '\t', strcspn(line + 1, "\n"));
	return last ? (int32_t)strtol(last, NULL, 10) : 0;
}

int32_t thread_id_translate(int32_t pid, int32_t own_tid, uint64_t *cost)
{
	if (read_own_tid(pid, own_tid, cost) == own_tid)
		return own_tid;
	if (read_own_tid(pid, pid, cost) == own_tid)
		return pid;

	_cleanup_(tid_list_deinit) struct tid_list list = { 0 };
	if (proc_list_threads(pid, &list) < 0)
		return 0;
	const int32_t *tids = list.tids;
	size_t n = list.n;
	*cost += n / ENTRIES_FOR_ONE_COST;

	/* Threads are listed in order of creation, which is that of their ids until those wrap. */
	for (size_t low = 0, high = n; low < high;) {
		size_t middle = low + (high - low) / 2;
		int32_t found = read_own_tid(pid, tids[middle], cost);
		if (found == own_tid)
			return tids[middle];
		if (found < own_tid)
			low = middle + 1;
		else
			high = middle;
	}
	for (uint64_t limit = *cost + SEARCH_FILES_MAX * STATUS_COST; n-- > 0 && *cost < limit;)
		if (read_own_tid(pid, tids[n], cost) == own_tid)
			return tids[n];
	return 0;
}

bool thread_is_alive(int32_t pid, int32_t tid)
{
	return tgkill(pid, tid, 0) == 0 || errno != ESRCH;
}
