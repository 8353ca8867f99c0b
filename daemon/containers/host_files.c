#include "daemon/containers/host_files.h"

#include <linux/openat2.h>
#include <pwd.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "daemon/containers/runtime_formats.h"

#define PASSWD_ENTRY_BYTES (16 * KIB)

bool host_files_init(struct host_files *files, const char *root, uid_t user)
{
	bool is_own = text_equal(root, "/");
	*files = (struct host_files){
		.root_fd = is_own ? -1 : open(root, O_PATH | O_DIRECTORY | O_CLOEXEC),
		.user = user,
	};
	return is_own || files->root_fd >= 0;
}

void host_files_deinit(struct host_files *files)
{
	closep(&files->root_fd);
	buffer_deinit(&files->text);
}

/* Only another root needs openat2(), which the unit's RestrictSUIDSGID= forbids. */
static int open_below(const struct host_files *files, const char *path, int flags)
{
	if (files->root_fd < 0)
		return open(path, flags | O_CLOEXEC);
	struct open_how how = { .flags = (uint64_t)(flags | O_CLOEXEC),
				.resolve = RESOLVE_IN_ROOT };
	return (int)syscall(SYS_openat2, files->root_fd, path, &how, sizeof(how));
}

const char *host_files_read(struct host_files *files, const char *format, ...)
{
	char path[PATH_MAX];
	va_list arguments;
	va_start(arguments, format);
	int length = vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);

	/* A user's link may lead to a device, a pipe or another's file, so look before opening. */
	_cleanup_close_ int fd = length < PATH_MAX ? open_below(files, path, O_PATH) : -1;
	struct stat info;
	if (fd < 0 || fstat(fd, &info) < 0 || !S_ISREG(info.st_mode) || info.st_size == 0 ||
	    (files->user && info.st_uid != files->user))
		return NULL;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (file_read(AT_FDCWD, path, RUNTIME_FILE_MAX_BYTES, &files->text, NULL) < 0)
		return NULL;
	const char *text = buffer_text(&files->text);
	return files->text.failed ? NULL : text;
}

DIR *host_files_list(const struct host_files *files, const char *path)
{
	_cleanup_close_ int fd = open_below(files, path, O_RDONLY | O_DIRECTORY);
	return fd < 0 ? NULL : file_open_dir(fd, ".");
}

/* Below another root, our own name service knows other users. */
static void read_passwd(const struct host_files *files, struct passwd *entry, char *room,
			struct passwd **ret)
{
	_cleanup_close_ int fd = open_below(files, "/etc/passwd", O_RDONLY);
	_cleanup_(fclosep) FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	if (!file)
		return;
	take_fd(fd);
	while (fgetpwent_r(file, entry, room, PASSWD_ENTRY_BYTES, ret) == 0)
		if (entry->pw_uid == files->user)
			return;
}

bool host_files_find_home(struct host_files *files, char ret[static PATH_MAX])
{
	char room[PASSWD_ENTRY_BYTES];
	struct passwd entry, *found = NULL;
	if (files->root_fd < 0)
		getpwuid_r(files->user, &entry, room, sizeof(room), &found);
	else
		read_passwd(files, &entry, room, &found);
	if (found)
		text_copy(ret, PATH_MAX, found->pw_dir);
	return found;
}
