#include <libgen.h>
#include <limits.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>

#include "client/base/command.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define EXTENSION ".pftrace"
#define SAME_SECOND_MAX 1000

static char *default_name(void)
{
	time_t now = time(NULL);
	struct tm local;
	char name[64];
	strftime(name, sizeof(name), "trace-%Y%m%d-%H%M%S" EXTENSION, localtime_r(&now, &local));
	return strdup(name);
}

static void folder_of(const char *path, char folder[static PATH_MAX])
{
	char copy[PATH_MAX];
	text_copy(copy, sizeof(copy), path);
	text_copy(folder, PATH_MAX, dirname(copy));
}

static char *temporary_name(const char *target_path)
{
	char folder[PATH_MAX], *name;
	unsigned long long random = 0;
	if (getrandom(&random, sizeof(random), GRND_NONBLOCK) < 0)
		random = (unsigned long long)getpid();
	folder_of(target_path, folder);
	return asprintf(&name, "%s/.tracectl-%llx", folder, random) < 0 ? NULL : name;
}

/* A file without a name leaves nothing behind, even when we are killed. */
static int open_hidden(struct output_file *file, struct error *err)
{
	char folder[PATH_MAX];
	folder_of(file->target_path, folder);
	if (access("/proc/self/fd", X_OK) == 0)
		file->fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (file->fd >= 0)
		return 0;

	_cleanup_free_ char *name = temporary_name(file->target_path);
	if (!name)
		return error_no_memory(err);
	file->fd = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (file->fd < 0)
		return error_set(err, -errno, "creating %s", file->path);
	file->temporary_path = take_ptr(name);
	return 0;
}

bool output_file_is_stdout(const struct output_file *file)
{
	return text_equal(file->path, "-");
}

static bool names_stdout(const char *path)
{
	return text_equal(path, "-") || text_equal(path, "/dev/stdout");
}

static bool names_descriptor(const char *path)
{
	return text_after(path, "/dev/fd/") || text_after(path, "/proc/self/fd/");
}

int output_file_open(struct output_file *file, const char *path, struct error *err)
{
	if (path && !*path)
		return error_say(err, USAGE_ERROR, "the name of the output file is empty");

	*file = (struct output_file){ .fd = -1, .has_default_name = !path };
	file->path = path ? strdup(names_stdout(path) ? "-" : path) : default_name();
	if (!file->path)
		return error_no_memory(err);

	if (output_file_is_stdout(file)) {
		file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
		return file->fd < 0 ? error_set(err, -errno, "using standard output") : 0;
	}

	struct stat status;
	bool exists = path && stat(path, &status) == 0;
	if (path && !exists && (errno != ENOENT || text_ends_with(path, "/")))
		return error_set(err, -errno, "creating %s", path);
	if (exists && (!S_ISREG(status.st_mode) || names_descriptor(path))) {
		file->fd = open(path, O_WRONLY | O_TRUNC | O_NOCTTY | O_CLOEXEC);
		return file->fd < 0 ? error_set(err, -errno, "opening %s for writing", path) : 0;
	}

	/* A symbolic link stays, and what it points to is replaced. */
	file->target_path = exists ? realpath(path, NULL) : strdup(file->path);
	if (!file->target_path)
		return error_set(err, -errno, "resolving %s", file->path);
	file->is_replaceable = true;
	return open_hidden(file, err);
}

static int link_temporary(struct output_file *file, struct error *err)
{
	_cleanup_free_ char *name = temporary_name(file->target_path);
	if (!name)
		return error_no_memory(err);

	char self[32];
	snprintf(self, sizeof(self), "/proc/self/fd/%d", file->fd);
	if (linkat(AT_FDCWD, self, AT_FDCWD, name, AT_SYMLINK_FOLLOW) < 0)
		return error_set(err, -errno, "creating %s", file->path);
	file->temporary_path = take_ptr(name);
	return 0;
}

/* Two traces of one second must not replace each other: the later ones get -2, -3 and so on. */
static int reserve_default_name(struct output_file *file, struct error *err)
{
	int stem = (int)(strlen(file->target_path) - strlen(EXTENSION));
	for (unsigned n = 2; n < SAME_SECOND_MAX; n++) {
		_cleanup_close_ int fd =
			open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		if (fd >= 0)
			return 0;
		if (errno != EEXIST)
			break;

		char *name;
		if (asprintf(&name, "%.*s-%u" EXTENSION, stem, file->target_path, n) < 0)
			return error_no_memory(err);
		free(file->path);
		file->path = name;
	}
	return error_set(err, -errno, "creating %s", file->path);
}

int output_file_publish(struct output_file *file, struct error *err)
{
	if (!file->target_path)
		return 0;

	int r = file->temporary_path ? 0 : link_temporary(file, err);
	if (r >= 0 && file->has_default_name)
		r = reserve_default_name(file, err);
	if (r < 0)
		return r;

	const char *name = file->has_default_name ? file->path : file->target_path;
	if (rename(file->temporary_path, name) < 0)
		return error_set(err, -errno, "creating %s", file->path);
	free(take_ptr(file->temporary_path));
	free(take_ptr(file->target_path));
	return 0;
}

int output_file_commit(struct output_file *file, struct error *err)
{
	int r = output_file_publish(file, err);
	if (r < 0)
		return r;
	if (close(take_fd(file->fd)) < 0 && errno != EINTR)
		return error_set(err, -errno, "writing %s", file->path);
	return 0;
}

void output_file_deinit(struct output_file *file)
{
	if (file->temporary_path)
		unlink(file->temporary_path);
	closep(&file->fd);
	free(file->path);
	free(file->target_path);
	free(file->temporary_path);
	*file = (struct output_file){ .fd = -1 };
}
