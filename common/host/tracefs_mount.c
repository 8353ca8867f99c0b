#include "common/host/tracefs_mount.h"

#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#include "common/base/file.h"
#include "common/base/text.h"

bool lockdown_forbids_tracing(void)
{
	_cleanup_buffer_ struct buffer modes = { 0 };
	return file_read(AT_FDCWD, "/sys/kernel/security/lockdown", 4 * KIB, &modes, NULL) >= 0 &&
	       strstr(buffer_text(&modes), "[confidentiality]");
}

/* -ENOENT where `path` is not a tracefs. */
static int open_folder(int dir_fd, const char *path)
{
	_cleanup_close_ int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs info;
	if (fd < 0 || fstatfs(fd, &info) < 0)
		return -errno;
	if (info.f_type != TRACEFS_MAGIC)
		return -ENOENT;
	if (info.f_flags & ST_RDONLY)
		return -EROFS;
	if (faccessat(fd, "instances", W_OK | X_OK, AT_EACCESS) < 0)
		return -errno;
	return take_fd(fd);
}

static int mount_privately(void)
{
	_cleanup_close_ int context = fsopen("tracefs", FSOPEN_CLOEXEC);
	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -errno;

	_cleanup_close_ int top = fsmount(context, FSMOUNT_CLOEXEC,
					  MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
	return top < 0 ? -errno : open_folder(top, ".");
}

static int explain(int code, const char *path, struct error *err)
{
	if (code == -EROFS)
		return error_say(
			err, code,
			"tracefs is mounted read-only at %s; run 'mount -o remount,rw %s', "
			"or turn off ProtectKernelTunables= for this service",
			path, path);
	if (code == -ENODEV)
		return error_say(err, code,
				 "this kernel has no tracefs; use one built with CONFIG_FTRACE=y");
	if ((code == -EACCES || code == -EPERM) && geteuid() != 0)
		return error_say(
			err, code,
			"permission denied: tracing the kernel needs root; use sudo, or have "
			"the tracedd service started and join the group 'tracedd'");
	if (code == -EACCES || code == -EPERM)
		return error_say(
			err, code,
			"permission denied: tracefs is out of reach, and mounting it needs "
			"CAP_SYS_ADMIN; run on the host, or in a container that has it");
	error_describe(err, code, true, "mounting tracefs");
	return error_cure(err, code, "try 'mount -t tracefs nodev /sys/kernel/tracing'");
}

int tracefs_open(struct error *err)
{
	static const char *const paths[] = { "/sys/kernel/tracing", "/sys/kernel/debug/tracing" };

	if (lockdown_forbids_tracing())
		return error_say(
			err, -EPERM,
			"kernel lockdown is set to confidentiality, which forbids tracing; "
			"boot with lockdown=integrity");

	/* A read-only mount is somebody's decision, which a mount of our own would go around. */
	array_foreach(path, paths) {
		int fd = open_folder(AT_FDCWD, *path);
		if (fd >= 0)
			return fd;
		if (fd == -EROFS)
			return explain(fd, *path, err);
	}

	int fd = mount_privately();
	return fd >= 0 ? fd : explain(fd, paths[0], err);
}
