/* A file is written under a hidden name, and gets its own once it is on the disk. */
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/trace/trace_file.h"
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

/* One that a dead daemon left under this name goes, since its writer may yet come back to it. */
static int create_hidden(const struct spool *spool, const char *id, const char *suffix, mode_t mode,
			 struct error *err)
{
	char path[PATH_MAX];
	spool_hidden_path(spool, id, suffix, path);
	unlink(path);
	int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0)
		return error_set(err, -errno, "creating %s", path);
	fchmod(fd, mode);
	return fd;
}

static void remove_hidden(struct spool *spool, const char *id, const char *suffix)
{
	char path[PATH_MAX];
	spool_hidden_path(spool, id, suffix, path);
	unlink(path);
	pthread_mutex_lock(&spool->making_room);
	release(spool, id);
	pthread_mutex_unlock(&spool->making_room);
}

static void sync_folder(const struct spool *spool, const char *id)
{
	char path[PATH_MAX];
	spool_folder_path(spool, id, path);
	_cleanup_close_ int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0)
		fsync(fd);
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
	return r < 0 ? r : create_hidden(spool, id, UNFINISHED_SUFFIX, mode, err);
}

int spool_commit(struct spool *spool, const char *id, int fd, const struct spool_limits *limits,
		 struct error *err)
{
	char from[PATH_MAX], to[PATH_MAX];
	spool_hidden_path(spool, id, UNFINISHED_SUFFIX, from);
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
	if (r == 0)
		sync_folder(spool, id);
	return r;
}

void spool_abort(struct spool *spool, const char *id)
{
	remove_hidden(spool, id, UNFINISHED_SUFFIX);
}

int spool_begin_replacement(struct spool *spool, const char *id, struct error *err)
{
	struct stat old;
	_cleanup_close_ int old_fd = spool_open(spool, id, err);
	if (old_fd < 0)
		return old_fd;
	if (fstat(old_fd, &old) < 0)
		return error_set(err, -errno, "looking at the saved trace %s", id);

	pthread_mutex_lock(&spool->making_room);
	int r = reserve(spool, id, (struct spool_size){ 0 }, err);
	pthread_mutex_unlock(&spool->making_room);
	if (r == 0)
		r = create_hidden(spool, id, REPLACEMENT_SUFFIX, old.st_mode & ACCESSPERMS, err);
	if (r < 0)
		spool_abort_replacement(spool, id);
	return r;
}

int spool_replace(struct spool *spool, const char *id, int fd, struct error *err)
{
	char from[PATH_MAX], to[PATH_MAX];
	spool_hidden_path(spool, id, REPLACEMENT_SUFFIX, from);
	spool_path(spool, id, to, sizeof(to));
	struct stat old;
	int r = stat(to, &old) < 0 ||
				futimens(fd, (struct timespec[]){ old.st_atim, old.st_mtim }) < 0 ||
				fsync(fd) < 0
			? -errno
			: 0;

	/* The lock keeps the quota from taking the trace between these two. */
	pthread_mutex_lock(&spool->making_room);
	if (r == 0 && (access(to, F_OK) < 0 || rename(from, to) < 0))
		r = -errno;
	pthread_mutex_unlock(&spool->making_room);

	spool_abort_replacement(spool, id);
	if (r < 0)
		return error_set(err, r, "replacing %s", to);
	sync_folder(spool, id);
	return 0;
}

void spool_abort_replacement(struct spool *spool, const char *id)
{
	remove_hidden(spool, id, REPLACEMENT_SUFFIX);
}

struct tidying {
	struct spool *spool;
	const struct buffer *resumed;
	struct buffer *kept;
};

static bool is_being_written(const struct spool *spool, const char *id)
{
	for (size_t i = 0; i < spool->n_reservations; i++)
		if (text_equal(spool->reservations[i].id, id))
			return true;
	return false;
}

static bool is_worth_keeping(const struct trace_file *file, const struct buffer *resumed)
{
	const ProtobufCBinaryData *run = &file->header->session_id;
	if (resumed->size > 0 && memmem(resumed->data, resumed->size, run->data, run->len))
		return false;
	for (size_t i = 0; i < file->n_chunks; i++)
		if (file->chunks[i].info.kind != CHUNK_META)
			return true;
	return false;
}

static bool keep_leftover(struct tidying *tidying, int dir_fd, const char *name, const char *id)
{
	_cleanup_close_ int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
	_cleanup_(trace_file_freep) struct trace_file *file = NULL;
	if (fd < 0 || trace_file_open_fd(fd, &file, NULL) < 0 ||
	    !is_worth_keeping(file, tidying->resumed))
		return false;

	char kept_id[SPOOL_ID_BYTES + sizeof(SPOOL_CUT_SHORT)], path[PATH_MAX];
	snprintf(kept_id, sizeof(kept_id), "%s%s", id, file->truncated ? SPOOL_CUT_SHORT : "");
	spool_path(tidying->spool, kept_id, path, sizeof(path));
	if (!spool_id_is_valid(kept_id) || renameat(dir_fd, name, AT_FDCWD, path) < 0)
		return false;
	buffer_put(tidying->kept, kept_id, strlen(kept_id) + 1);
	buffer_put(tidying->kept, file->header->reason, strlen(file->header->reason) + 1);
	return true;
}

static int tidy_file(int dir_fd, const char *session, const char *name, void *userdata)
{
	struct tidying *tidying = userdata;
	bool is_unfinished = text_ends_with(name, UNFINISHED_SUFFIX);
	if (name[0] != '.' || (!is_unfinished && !text_ends_with(name, REPLACEMENT_SUFFIX)))
		return 0;

	char id[SPOOL_ID_BYTES];
	snprintf(id, sizeof(id), "%s/%.*s", session, (int)(strrchr(name, '.') - name - 1),
		 name + 1);
	pthread_mutex_lock(&tidying->spool->making_room);
	if (!is_being_written(tidying->spool, id) &&
	    !(is_unfinished && keep_leftover(tidying, dir_fd, name, id)))
		unlinkat(dir_fd, name, 0);
	pthread_mutex_unlock(&tidying->spool->making_room);
	return 0;
}

void spool_tidy(struct spool *spool, const struct buffer *resumed, struct buffer *kept)
{
	spool_visit(spool, NULL, tidy_file, &(struct tidying){ spool, resumed, kept });
}
