#include "daemon/stall_log/log_files.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <zstd.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define ROTATED_SUFFIX ".jsonl.zst"
#define UNFINISHED ".unfinished"
#define FOLDER_MODE 0750
#define FILE_MODE 0640

/* The current file takes this part of the size and of the age, before it is rotated. */
#define PARTS 8
#define CURRENT_MAX_BYTES (8 * MIB)
#define ZSTD_LEVEL 3

int log_files_init(struct log_files *files, const char *state_dir, const char *name,
		   struct error *err)
{
	*files = (struct log_files){
		.state_dir = strdup(state_dir),
		.folder_fd = -1,
		.current_fd = -1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	snprintf(files->folder, sizeof(files->folder), "%s.d", name);
	snprintf(files->current, sizeof(files->current), "%s.jsonl", name);
	snprintf(files->prefix, sizeof(files->prefix), "%s-", name);
	return files->state_dir ? 0 : error_no_memory(err);
}

static void set_handles(struct log_files *files, const int *handles, size_t n_handles)
{
	int old[ARRAY_SIZE(files->handles)];
	pthread_mutex_lock(&files->lock);
	size_t n_old = files->n_handles;
	memcpy(old, files->handles, sizeof(old));
	for (files->n_handles = 0; files->n_handles < n_handles; files->n_handles++)
		files->handles[files->n_handles] = handles[files->n_handles];
	pthread_mutex_unlock(&files->lock);
	while (n_old > 0)
		close(old[--n_old]);
}

void log_files_deinit(struct log_files *files)
{
	set_handles(files, NULL, 0);
	closep(&files->current_fd);
	closep(&files->folder_fd);
	free(take_ptr(files->state_dir));
}

int log_files_open(struct log_files *files, size_t index, struct error *err)
{
	pthread_mutex_lock(&files->lock);
	bool exists = index < files->n_handles;
	_cleanup_close_ int handle = exists ? fcntl(files->handles[index], F_DUPFD_CLOEXEC, 3) : -1;
	pthread_mutex_unlock(&files->lock);
	if (!exists)
		return error_say(err, -ENOENT, "the stall log has no file %zu", index);

	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
	int fd = handle < 0 ? -1 : open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? error_set(err, -errno, "opening a file of the stall log") : fd;
}

static uint64_t current_max_bytes(const struct log_file_limits *limits)
{
	return MIN(limits->size_bytes / PARTS, CURRENT_MAX_BYTES);
}

static int open_folder(struct log_files *files, bool may_make, struct error *err)
{
	if (may_make)
		mkdir(files->state_dir, FOLDER_MODE);
	_cleanup_close_ int state_fd = open(files->state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (state_fd >= 0 && may_make && mkdirat(state_fd, files->folder, FOLDER_MODE) == 0)
		fsync(state_fd);
	int fd = state_fd < 0 ? -1
			      : openat(state_fd, files->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return error_set(err, -errno, "opening %s/%s", files->state_dir, files->folder);
	closep(&files->folder_fd);
	files->folder_fd = fd;
	return 0;
}

/* A power cut can leave half a line, or zeros, behind the last whole one. */
static int find_last_line_end(int fd, uint64_t *size_bytes)
{
	char block[4 * KIB];
	while (*size_bytes > 0) {
		size_t size = MIN(*size_bytes, sizeof(block));
		*size_bytes -= size;
		int r = fd_read_at(fd, block, size, *size_bytes);
		if (r < 0)
			return r;
		const char *end = memrchr(block, '\n', size);
		if (end) {
			*size_bytes += (size_t)(end + 1 - block);
			break;
		}
	}
	return 0;
}

static uint64_t stamp_ns(struct statx_timestamp stamp)
{
	return (uint64_t)stamp.tv_sec * NS_PER_S + stamp.tv_nsec;
}

static int open_current(struct log_files *files, struct error *err)
{
	closep(&files->current_fd);
	_cleanup_close_ int fd =
		openat(files->folder_fd, files->current,
		       O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, FILE_MODE);
	struct statx status = { 0 };
	int r = fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) < 0
			? -errno
			: 0;
	uint64_t size_bytes = status.stx_size;
	if (r == 0)
		r = find_last_line_end(fd, &size_bytes);
	if (r == 0 && size_bytes < status.stx_size && ftruncate(fd, (off_t)size_bytes) < 0)
		r = -errno;
	if (r < 0)
		return error_set(err, r, "opening %s/%s/%s", files->state_dir, files->folder,
				 files->current);

	fsync(files->folder_fd);
	files->current_since_ns = stamp_ns(status.stx_mtime);
	if (status.stx_mask & STATX_BTIME)
		files->current_since_ns = MIN(files->current_since_ns, stamp_ns(status.stx_btime));
	files->current_bytes = size_bytes;
	files->current_fd = take_fd(fd);
	return 0;
}

static int is_rotated(const struct dirent *entry)
{
	return text_ends_with(entry->d_name, ROTATED_SUFFIX);
}

/* The rotated files, the oldest first. */
struct listing {
	struct dirent **entries;
	int n;
};

static void listing_deinit(struct listing *listing)
{
	while (listing->n > 0)
		free(listing->entries[--listing->n]);
	free(listing->entries);
}

static struct listing list_rotated(const struct log_files *files)
{
	struct listing listing = { 0 };
	int n = scandirat(files->folder_fd, ".", &listing.entries, is_rotated, alphasort);
	for (int i = 0; i < n; i++) {
		if (text_after(listing.entries[i]->d_name, files->prefix))
			listing.entries[listing.n++] = listing.entries[i];
		else
			free(listing.entries[i]);
	}
	return listing;
}

/* The file's own time is that of its last row. Its name is later than all others, too. */
static int write_rotated(const struct log_files *files, const void *bytes, size_t size)
{
	struct stat status;
	_cleanup_close_ int fd =
		openat(files->folder_fd, UNFINISHED,
		       O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, FILE_MODE);
	if (fd < 0 || fstat(files->current_fd, &status) < 0)
		return -errno;
	int r = fd_write_all(fd, bytes, size);
	if (r < 0)
		return r;

	uint64_t us = (uint64_t)status.st_mtim.tv_sec * 1000000 +
		      (uint64_t)status.st_mtim.tv_nsec / NS_PER_US;
	_cleanup_(listing_deinit) struct listing listing = list_rotated(files);
	if (listing.n > 0) {
		const char *newest = listing.entries[listing.n - 1]->d_name;
		us = MAX(us, strtoull(newest + strlen(files->prefix), NULL, 16) + 1);
	}
	char name[64];
	snprintf(name, sizeof(name), "%s%016" PRIx64 ROTATED_SUFFIX, files->prefix, us);
	bool is_done = futimens(fd, (struct timespec[]){ status.st_mtim, status.st_mtim }) == 0 &&
		       fsync(fd) == 0 &&
		       renameat(files->folder_fd, UNFINISHED, files->folder_fd, name) == 0 &&
		       fsync(files->folder_fd) == 0;
	return is_done ? 0 : -errno;
}

/* After a power cut between its steps the rows are in both files, and readers go by their ids. */
static int rotate(struct log_files *files, struct error *err)
{
	size_t size = files->current_bytes, bound = ZSTD_compressBound(size);
	_cleanup_free_ char *plain = malloc(size + bound);
	int r = plain ? fd_read_at(files->current_fd, plain, size, 0) : -ENOMEM;
	if (r == 0) {
		size_t packed = ZSTD_compress(plain + size, bound, plain, size, ZSTD_LEVEL);
		r = ZSTD_isError(packed) ? -ENOMEM : write_rotated(files, plain + size, packed);
	}
	if (r == 0 && unlinkat(files->folder_fd, files->current, 0) < 0)
		r = -errno;
	if (r < 0)
		return error_set(err, r, "rotating %s/%s/%s", files->state_dir, files->folder,
				 files->current);
	return open_current(files, err);
}

static void remove_old(struct log_files *files, const struct log_file_limits *limits)
{
	int handles[ARRAY_SIZE(files->handles)];
	size_t n_handles = 0;
	handles[0] = openat(files->folder_fd, files->current, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	n_handles += handles[0] >= 0;

	/* There must be room for the current file, and for its copy while it is rotated. */
	uint64_t used_bytes = 2 * current_max_bytes(limits);
	uint64_t oldest_s = clock_minus(clock_read_ns(CLOCK_REALTIME), limits->age_ns) / NS_PER_S;
	_cleanup_(listing_deinit) struct listing listing = list_rotated(files);
	for (int i = listing.n; i-- > 0;) {
		const char *name = listing.entries[i]->d_name;
		struct stat status;
		_cleanup_close_ int fd =
			openat(files->folder_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
			continue;
		used_bytes += (uint64_t)status.st_size;
		if (used_bytes > limits->size_bytes || (uint64_t)status.st_mtime < oldest_s ||
		    n_handles == ARRAY_SIZE(handles))
			unlinkat(files->folder_fd, name, 0);
		else
			handles[n_handles++] = take_fd(fd);
	}
	unlinkat(files->folder_fd, UNFINISHED, 0);
	set_handles(files, handles, n_handles);
}

static bool is_due(const struct log_files *files, const struct log_file_limits *limits,
		   size_t more_bytes)
{
	return files->current_bytes > 0 &&
	       (files->current_bytes + more_bytes > current_max_bytes(limits) ||
		files->current_since_ns + limits->age_ns / PARTS < clock_read_ns(CLOCK_REALTIME));
}

/* With `more_bytes` of 0, it makes no folder. */
static int make_ready(struct log_files *files, const struct log_file_limits *limits,
		      size_t more_bytes, struct error *err)
{
	int r = open_folder(files, more_bytes > 0, err);
	if (r < 0)
		return r == -ENOENT && more_bytes == 0 ? 0 : r;
	r = open_current(files, err);
	if (r == 0 && is_due(files, limits, more_bytes))
		r = rotate(files, err);
	remove_old(files, limits);
	return r;
}

int log_files_tidy(struct log_files *files, const struct log_file_limits *limits, struct error *err)
{
	return make_ready(files, limits, 0, err);
}

/* Someone may have removed or emptied it. */
static bool is_as_left(const struct log_files *files)
{
	struct stat status;
	return files->current_fd >= 0 && fstat(files->current_fd, &status) == 0 &&
	       status.st_nlink > 0 && (uint64_t)status.st_size == files->current_bytes;
}

int log_files_append(struct log_files *files, const void *lines, size_t size,
		     const struct log_file_limits *limits, struct error *err)
{
	int r = is_as_left(files) && !is_due(files, limits, size)
			? 0
			: make_ready(files, limits, size, err);
	if (r < 0)
		return r;
	r = fd_write_all(files->current_fd, lines, size);
	if (r < 0) {
		if (ftruncate(files->current_fd, (off_t)files->current_bytes) < 0)
			closep(&files->current_fd); /* opening it again mends it */
		return error_set(err, r, "writing %s/%s/%s", files->state_dir, files->folder,
				 files->current);
	}
	if (files->current_bytes == 0)
		files->current_since_ns = clock_read_ns(CLOCK_REALTIME);
	files->current_bytes += size;
	return 0;
}

int log_files_sync(struct log_files *files, struct error *err)
{
	if (files->current_fd >= 0 && fdatasync(files->current_fd) < 0)
		return error_set(err, -errno, "syncing %s/%s/%s", files->state_dir, files->folder,
				 files->current);
	return 0;
}
