#include "daemon/core/container.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sched.h>
#include <string.h>
#include <sys/vfs.h>

#include "common/base/cleanup.h"
#include "common/host/pid_namespace.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

/* Every cgroup has a type but the root. */
static bool mount_is_partial(void)
{
	struct statfs system;
	return statfs(CGROUP_MOUNT, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC &&
	       access(CGROUP_MOUNT "/cgroup.type", F_OK) == 0;
}

int container_join_host_cgroups(struct error *err)
{
	if (!proc_shows_host_pids())
		return error_say(err, -ENOTSUP,
				 "--host-cgroups: process 1 here is not the host's; give the "
				 "container the host's pids (hostPID: true, or --pid=host)");
	if (mount_is_partial())
		return error_say(err, -ENOTSUP,
				 "--host-cgroups: " CGROUP_MOUNT " has only this container's "
				 "cgroups; mount the host's there, read-only");
	if (proc_shows_host_cgroups())
		return 0;

	_cleanup_close_ int fd = open("/proc/1/ns/cgroup", O_RDONLY | O_CLOEXEC);
	if (fd < 0 || setns(fd, CLONE_NEWCGROUP) < 0)
		return error_cure(err,
				  error_set(err, -errno, "joining the host's cgroup namespace"),
				  "grant CAP_SYS_PTRACE and CAP_SYS_ADMIN, and leave the container "
				  "unconfined by AppArmor");
	return 0;
}

int container_take_host_name(const char *name, struct error *err)
{
	size_t length = strlen(name);
	if (length == 0 || length > HOST_NAME_MAX ||
	    strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_") <
		    length)
		return error_say(err, -EINVAL,
				 "--host-name: '%.80s' is not a host name; use 1 to %d letters, "
				 "digits, dots, dashes and underscores",
				 name, HOST_NAME_MAX);
	if (unshare(CLONE_NEWUTS) < 0 || sethostname(name, length) < 0)
		return error_cure(err, error_set(err, -errno, "taking the host name %s", name),
				  "grant CAP_SYS_ADMIN");
	return 0;
}
