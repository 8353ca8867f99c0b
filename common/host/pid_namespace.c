#include "common/host/pid_namespace.h"

#include <sys/stat.h>
#include <unistd.h>

#define HOST_PID_NAMESPACE_INODE 0xeffffffcU
#define HOST_CGROUP_NAMESPACE_INODE 0xeffffffbU

bool proc_shows_host_pids(void)
{
	struct stat namespace;
	if (stat("/proc/self/ns/pid", &namespace) < 0)
		return access("/proc/self", F_OK) == 0; /* a kernel without pid namespaces */
	return namespace.st_ino == HOST_PID_NAMESPACE_INODE;
}

bool proc_shows_host_cgroups(void)
{
	struct stat namespace;
	return stat("/proc/self/ns/cgroup", &namespace) < 0 ||
	       namespace.st_ino == HOST_CGROUP_NAMESPACE_INODE;
}
