#include "common/base/clock.h"

#include <stdio.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/text.h"

struct clock_offsets clock_own_offsets;

/* Its line is the name, seconds and nanoseconds. */
static uint64_t offset_after(const char *text, const char *name)
{
	char *at = strstr(text, name);
	if (!at)
		return 0;
	uint64_t seconds = (uint64_t)strtoll(at + strlen(name), &at, 10);
	return seconds * NS_PER_S + strtoull(at, NULL, 10);
}

/* After unshare(), and before Linux 6.1 even after the exec that follows it, it has not. */
static bool has_entered_own_namespace(const char *folder)
{
	char own_path[64], future_path[64];
	snprintf(own_path, sizeof(own_path), "%s/ns/time", folder);
	snprintf(future_path, sizeof(future_path), "%s/ns/time_for_children", folder);
	struct stat own, future;
	return stat(own_path, &own) < 0 || stat(future_path, &future) < 0 ||
	       own.st_ino == future.st_ino;
}

bool clock_read_offsets(int32_t pid, struct clock_offsets *ret)
{
	char folder[32] = "/proc/self", path[64];
	if (pid != 0)
		snprintf(folder, sizeof(folder), "/proc/%d", pid);

	/* The file tells of the namespace of its children. Until it joins them, it has its
	 * parent's. */
	if (!has_entered_own_namespace(folder))
		return pid == 0 && getppid() > 0 && clock_read_offsets(getppid(), ret);

	_cleanup_buffer_ struct buffer text = { 0 };
	snprintf(path, sizeof(path), "%s/timens_offsets", folder);
	if (file_read(AT_FDCWD, path, KIB, &text, NULL) < 0 || text.size == 0)
		return false;
	*ret = (struct clock_offsets){ offset_after(buffer_text(&text), "boottime"),
				       offset_after(buffer_text(&text), "monotonic") };
	return true;
}
