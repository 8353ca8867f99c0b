/* A file is written under a hidden name, and gets its own once it is on the disk. */
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "daemon/store/spool_internal.h"

#define FOLDER_MODE 0750

static int reserve(struct spool *spool, const char *id, struct spool_size size, struct error *err)
{
	if (!array_reserve(spool->reservations, spool->capacity, spool->n_reservations + 1))
		return error_no_memory(err);
	struct reservation *file = &spool->reservations[spool->n_reservations++];
	text_copy(file->id, sizeof(file->id), id);
	file->size_bytes = size.fresh_bytes + size.copied_bytes;
	return 0;
}

static void release(struct spool *spool, const char *id)
{
	for (size_t i = 0; i < spool->n_reservations; i++)
		if (text_equal(spool->reservations[i].id, id))
			spool->reservations[i] = spool->reservations[--spool->n_reservations];
}

int spool_begin(struct spool *spool, const char *id, mode_t mode, struct spool_size size,
		const struct spool_limits *limits, struct error *err)
{
	char path[PATH_MAX];
	spool_folder_path(spool, id, path);
	mkdir(spool->root, FOLDER_MODE);
	if (mkdir(path, FOLDER_MODE) < 0 && errno != EEXIST)
		return error_set(err, -errno, "making %s", path);

	pthread_mutex_lock(&spool->making_room);
	int r = spool_make_room(spool, id, size, limits, err);
	if (r == 0)
		r = reserve(spool, id, size, err);
	pthread_mutex_unlock(&spool->making_room);
	if (r < 0)
		return r;

	spool_unfinished_path(spool, id, path);
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0)
		return error_set(err, -errno, "creating %s", path);
	fchmod(fd, mode);
	return fd;
}

int spool_commit(struct spool *spool, const char *id, int fd, const struct spool_limits *limits,
		 struct error *err)
{
	char from[PATH_MAX], to[PATH_MAX];
	spool_unfinished_path(spool, id, from);
	spool_path(spool, id, to, sizeof(to));
	struct stat status;
	if (fsync(fd) < 0 || fstat(fd, &status) < 0)
		return error_set(err, -errno, "saving %s", to);

	/* A whole trace is kept even if no room can be made; the next one then takes its place. */
	pthread_mutex_lock(&spool->making_room);
	spool_make_room(spool, id, (struct spool_size){ (uint64_t)status.st_size }, limits, NULL);
	int r = rename(from, to) < 0 ? error_set(err, -errno, "saving %s", to) : 0;
	release(spool, id);
	pthread_mutex_unlock(&spool->making_room);
	if (r < 0)
		return r;

	spool_folder_path(spool, id, to);
	_cleanup_close_ int folder_fd = open(to, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder_fd >= 0)
		fsync(folder_fd);
	return 0;
}

void spool_abort(struct spool *spool, const char *id)
{
	char path[PATH_MAX];
	spool_unfinished_path(spool, id, path);
	unlink(path);
	pthread_mutex_lock(&spool->making_room);
	release(spool, id);
	pthread_mutex_unlock(&spool->making_room);
}

static int remove_if_unfinished(int dir_fd, const char *session, const char *name, void *userdata)
{
	if (name[0] == '.' && text_ends_with(name, UNFINISHED_SUFFIX))
		unlinkat(dir_fd, name, 0);
	return 0;
}

void spool_tidy(const struct spool *spool)
{
	spool_visit(spool, NULL, remove_if_unfinished, NULL);
}
