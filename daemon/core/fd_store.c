#include "daemon/core/fd_store.h"

#include <linux/magic.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <systemd/sd-daemon.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "daemon/core/outbox.h"

/* Sets our files apart from whatever else the folder holds. */
#define FILE_PREFIX "tracedd."

struct passed {
	char *name; /* NULL once taken */
	int fd;
};

struct fd_store {
	struct passed *passed;
	size_t n_passed;
	int folder_fd;
};

/* Takes `name`, which is NULL if memory is out, and `fd`. */
static int add_passed(struct fd_store *store, char *name, int fd)
{
	struct passed *passed =
		name ? reallocarray(store->passed, store->n_passed + 1, sizeof(*passed)) : NULL;
	if (!passed) {
		free(name);
		close(fd);
		return -ENOMEM;
	}
	store->passed = passed;
	passed[store->n_passed++] = (struct passed){ name, fd };
	return 0;
}

static int take_from_systemd(struct fd_store *store, struct error *err)
{
	_cleanup_free_ char **names = NULL;
	int n = sd_listen_fds_with_names(true, &names), r = MIN(n, 0);
	for (int i = 0; i < n; i++)
		r = add_passed(store, names[i], SD_LISTEN_FDS_START + i) ?: r;
	return r < 0 ? error_set(err, r, "taking the descriptors that systemd passed") : 0;
}

static int open_folder(const char *path, struct error *err)
{
	mkdir(path, 0700);
	_cleanup_close_ int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs system;
	if (fd < 0 || fstatfs(fd, &system) < 0 || faccessat(fd, ".", W_OK, AT_EACCESS) < 0)
		return error_set(err, -errno, "--ring-dir: opening %s", path);
	/* A ring must not wait for a disk, and its times mean nothing after a reboot. */
	if (system.f_type != TMPFS_MAGIC)
		return error_say(err, -EINVAL,
				 "--ring-dir: %s is not in memory; name a folder on a tmpfs, such "
				 "as an emptyDir with medium: Memory",
				 path);
	if (flock(fd, LOCK_EX | LOCK_NB) < 0)
		return error_say(err, -EBUSY,
				 "--ring-dir: another tracedd uses %s; stop it, or name another "
				 "folder",
				 path);
	return take_fd(fd);
}

static int take_from_folder(struct fd_store *store, const char *path, struct error *err)
{
	store->folder_fd = open_folder(path, err);
	if (store->folder_fd < 0)
		return store->folder_fd;

	_cleanup_(closedirp) DIR *folder = file_open_dir(store->folder_fd, ".");
	if (!folder)
		return error_set(err, -errno, "--ring-dir: listing %s", path);
	for (struct dirent *entry; (entry = readdir(folder));) {
		const char *name = text_after(entry->d_name, FILE_PREFIX);
		if (!name || entry->d_type != DT_REG)
			continue;
		/* Others may be able to write there, and what they leave is no history of ours. */
		_cleanup_close_ int fd =
			openat(store->folder_fd, entry->d_name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
		struct stat status;
		if (fd < 0 || fstat(fd, &status) < 0 || status.st_uid != geteuid() ||
		    status.st_nlink != 1)
			continue;
		if (add_passed(store, strdup(name), take_fd(fd)) < 0)
			return error_no_memory(err);
	}
	return 0;
}

void fd_store_free(struct fd_store *store)
{
	if (!store)
		return;
	for (size_t i = 0; i < store->n_passed; i++) {
		if (store->passed[i].name)
			close(store->passed[i].fd);
		free(store->passed[i].name);
	}
	free(store->passed);
	closep(&store->folder_fd);
	free(store);
}
DEFINE_CLEANUP(struct fd_store *, fd_store_free);

int fd_store_new(const char *folder, struct fd_store **ret, struct error *err)
{
	if (folder && fd_store_exists())
		return error_say(err, -EINVAL,
				 "--ring-dir: systemd keeps this service's rings; leave it out");
	_cleanup_(fd_store_freep) struct fd_store *store = malloc(sizeof(*store));
	if (!store)
		return error_no_memory(err);

	*store = (struct fd_store){ .folder_fd = -1 };
	int r = take_from_systemd(store, err);
	if (r == 0 && folder)
		r = take_from_folder(store, folder, err);
	if (r < 0)
		return r;
	*ret = take_ptr(store);
	return 0;
}

int fd_store_take(struct fd_store *store, const char *name)
{
	for (size_t i = 0; i < store->n_passed; i++) {
		struct passed *passed = &store->passed[i];
		if (passed->name && text_equal(passed->name, name)) {
			free(take_ptr(passed->name));
			return passed->fd;
		}
	}
	return -1;
}

static const struct passed *find_passed(const struct fd_store *store, const char *prefix)
{
	for (size_t i = 0; i < store->n_passed; i++)
		if (store->passed[i].name && text_after(store->passed[i].name, prefix))
			return &store->passed[i];
	return NULL;
}

int fd_store_peek(const struct fd_store *store, const char *prefix)
{
	const struct passed *passed = find_passed(store, prefix);
	return passed ? passed->fd : -1;
}

const char *fd_store_find(const struct fd_store *store, const char *prefix)
{
	const struct passed *passed = find_passed(store, prefix);
	return passed ? passed->name : NULL;
}

bool fd_store_exists(void)
{
	return getenv("NOTIFY_SOCKET") != NULL;
}

void fd_store_keep(const char *name, int fd)
{
	outbox_notify(fd, "FDSTORE=1\nFDPOLL=0\nFDNAME=%s", name);
}

void fd_store_forget(const char *name)
{
	outbox_notify(-1, "FDSTOREREMOVE=1\nFDNAME=%s", name);
}

bool fd_store_keeps_memory(const struct fd_store *store)
{
	return fd_store_exists() || store->folder_fd >= 0;
}

/* A memfd cannot be given a name, so a file takes its content and its place. */
static int move_to_file(int folder_fd, const char *path, int fd)
{
	_cleanup_close_ int file_fd =
		openat(folder_fd, path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (file_fd < 0)
		return -errno;

	ssize_t n_copied;
	for (off_t at = 0; (n_copied = sendfile(file_fd, fd, &at, MIB)) > 0;)
		continue;
	return n_copied < 0 || dup3(file_fd, fd, O_CLOEXEC) < 0 ? -errno : 0;
}

int fd_store_keep_memory(const struct fd_store *store, const char *name, int fd, struct error *err)
{
	if (store->folder_fd < 0) {
		fd_store_keep(name, fd);
		return 0;
	}

	char path[NAME_MAX + 1];
	snprintf(path, sizeof(path), FILE_PREFIX "%s", name);
	int r = move_to_file(store->folder_fd, path, fd);
	return r < 0 ? error_set(err, r, "making the file %s in --ring-dir", path) : 0;
}

void fd_store_forget_memory(const struct fd_store *store, const char *name)
{
	char path[NAME_MAX + 1];
	snprintf(path, sizeof(path), FILE_PREFIX "%s", name);
	if (store->folder_fd >= 0)
		unlinkat(store->folder_fd, path, 0);
	else
		fd_store_forget(name);
}
