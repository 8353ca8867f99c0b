#include "daemon/store/spool.h"

#include <limits.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/control/session_options.h"

#define SUFFIX ".pftrace"
#define UNFINISHED_SUFFIX ".unfinished"
#define FOLDER_MODE 0750
/* On a small disk the floor of free space is at most this fraction of it. */
#define FLOOR_DIVISOR 10
#define POSTDATED_SLACK_NS (60 * NS_PER_S)

/* The room of a file that is being written. */
struct reservation {
	char id[SPOOL_ID_BYTES];
	uint64_t size_bytes;
};

struct spool {
	char *root;
	uint64_t last_id_ms;
	pthread_mutex_t making_room; /* over the rest */
	struct reservation *reservations;
	size_t n_reservations, capacity;
};

static int session_length(const char *id)
{
	return (int)strcspn(id, "/");
}

static bool same_session(const char *a, const char *b)
{
	return strncmp(a, b, (size_t)session_length(a) + 1) == 0;
}

void spool_path(const struct spool *spool, const char *id, char *ret, size_t ret_bytes)
{
	snprintf(ret, ret_bytes, "%s/%s" SUFFIX, spool->root, id);
}

static void folder_path(const struct spool *spool, const char *id, char ret[static PATH_MAX])
{
	snprintf(ret, PATH_MAX, "%s/%.*s", spool->root, session_length(id), id);
}

static void unfinished_path(const struct spool *spool, const char *id, char ret[static PATH_MAX])
{
	int length = session_length(id);
	snprintf(ret, PATH_MAX, "%s/%.*s/.%s" UNFINISHED_SUFFIX, spool->root, length, id,
		 id + length + 1);
}

bool spool_id_is_valid(const char *id)
{
	char copy[SPOOL_ID_BYTES];
	text_copy(copy, sizeof(copy), id);
	char *slash = strchr(copy, '/');
	if (!slash || !text_equal(copy, id))
		return false;
	*slash = '\0';
	return session_name_is_valid(copy) && session_name_is_valid(slash + 1);
}

typedef int (*file_visitor)(int dir_fd, const char *session, const char *name, void *userdata);

static int visit_files(const struct spool *spool, const char *only, file_visitor visit,
		       void *userdata)
{
	_cleanup_(closedirp) DIR *root = file_open_dir(AT_FDCWD, spool->root);
	if (!root)
		return errno == ENOENT ? 0 : -errno;

	for (struct dirent *session; (session = readdir(root));) {
		if (!session_name_is_valid(session->d_name) ||
		    (only && !text_equal(only, session->d_name)))
			continue;
		_cleanup_(closedirp) DIR *folder = file_open_dir(dirfd(root), session->d_name);
		for (struct dirent *file; folder && (file = readdir(folder));) {
			int r = visit(dirfd(folder), session->d_name, file->d_name, userdata);
			if (r < 0)
				return r;
		}
	}
	return 0;
}

static int remove_if_unfinished(int dir_fd, const char *session, const char *name, void *userdata)
{
	if (name[0] == '.' && text_ends_with(name, UNFINISHED_SUFFIX))
		unlinkat(dir_fd, name, 0);
	return 0;
}

void spool_tidy(const struct spool *spool)
{
	visit_files(spool, NULL, remove_if_unfinished, NULL);
}

struct spool *spool_new(const char *state_dir)
{
	_cleanup_free_ struct spool *spool = calloc(1, sizeof(*spool));
	if (!spool)
		return NULL;
	spool->root = strdup(state_dir);
	if (!spool->root)
		return NULL;

	pthread_mutex_init(&spool->making_room, NULL);
	return take_ptr(spool);
}

void spool_free(struct spool *spool)
{
	if (!spool)
		return;
	pthread_mutex_destroy(&spool->making_room);
	free(spool->reservations);
	free(spool->root);
	free(spool);
}

void spool_make_id(struct spool *spool, const char *session, const char *reason,
		   char id[static SPOOL_ID_BYTES])
{
	uint64_t ms = clock_read_ns(CLOCK_REALTIME) / NS_PER_MS;
	if (ms <= spool->last_id_ms && ms + 1000 > spool->last_id_ms)
		ms = spool->last_id_ms + 1;
	spool->last_id_ms = ms;

	char stamp[32];
	struct tm utc;
	time_t seconds = (time_t)(ms / 1000);
	strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", gmtime_r(&seconds, &utc));
	snprintf(id, SPOOL_ID_BYTES, "%s/%s.%03uZ-%s", session, stamp, (unsigned)(ms % 1000),
		 reason);
}

static int add_to_listing(int dir_fd, const char *session, const char *name, void *userdata)
{
	struct spool_listing *listing = userdata;
	struct stat status;
	if (!text_ends_with(name, SUFFIX) ||
	    fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
		return 0;

	struct spool_file file = {
		.size_bytes = (uint64_t)status.st_size,
		.modified_realtime_ns = (uint64_t)status.st_mtim.tv_sec * NS_PER_S +
					(uint64_t)status.st_mtim.tv_nsec,
	};
	file.is_postdated =
		file.modified_realtime_ns > clock_read_ns(CLOCK_REALTIME) + POSTDATED_SLACK_NS;
	snprintf(file.id, sizeof(file.id), "%s/%.*s", session, (int)(strlen(name) - strlen(SUFFIX)),
		 name);
	if (!spool_id_is_valid(file.id))
		return 0;
	if (!array_reserve(listing->files, listing->capacity, listing->n_files + 1))
		return -ENOMEM;
	listing->files[listing->n_files++] = file;
	return 0;
}

static int compare_files(const void *left, const void *right)
{
	const struct spool_file *a = left, *b = right;
	if (a->is_postdated != b->is_postdated && same_session(a->id, b->id))
		return COMPARE(b->is_postdated, a->is_postdated);
	return strcmp(a->id, b->id);
}

int spool_list(const struct spool *spool, const char *session, struct spool_listing *listing,
	       struct error *err)
{
	int r = visit_files(spool, session, add_to_listing, listing);
	if (r < 0)
		return error_set(err, r, "listing %s", spool->root);
	if (listing->n_files > 0)
		qsort(listing->files, listing->n_files, sizeof(*listing->files), compare_files);
	return 0;
}

void spool_listing_deinit(struct spool_listing *listing)
{
	free(listing->files);
	*listing = (struct spool_listing){ 0 };
}

int spool_open(const struct spool *spool, const char *id, struct error *err)
{
	char path[PATH_MAX];
	spool_path(spool, id, path, sizeof(path));
	int fd = spool_id_is_valid(id) ? open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW) : -ENOENT;
	if (fd == -ENOENT || (fd < 0 && errno == ENOENT))
		return error_say(err, -ENOENT,
				 "there is no saved trace '%.100s'; `tracectl list` shows them",
				 id);
	return fd < 0 ? error_set(err, -errno, "opening %s", path) : fd;
}

/* Marks the file as gone by emptying its id, and returns the bytes that it had. */
static uint64_t remove_file(const struct spool *spool, struct spool_file *file)
{
	char path[PATH_MAX];
	spool_path(spool, file->id, path, sizeof(path));
	unlink(path);
	uint64_t size_bytes = file->size_bytes;
	*file = (struct spool_file){ 0 };
	return size_bytes;
}

static void remove_expired(const struct spool *spool, struct spool_file *file, uint64_t keep_ns)
{
	if (keep_ns && file->modified_realtime_ns + keep_ns < clock_read_ns(CLOCK_REALTIME))
		remove_file(spool, file);
}

void spool_expire(const struct spool *spool, const char *session, uint64_t keep_ns)
{
	_cleanup_(spool_listing_deinit) struct spool_listing listing = { 0 };
	if (spool_list(spool, session, &listing, NULL) == 0)
		for (size_t i = 0; i < listing.n_files; i++)
			remove_expired(spool, &listing.files[i], keep_ns);
}

static void keep_session_quota(const struct spool *spool, struct spool_listing *listing,
			       const char *id, uint64_t bytes, const struct spool_limits *limits)
{
	size_t n_files = 1;
	for (size_t i = listing->n_files; i-- > 0;) {
		struct spool_file *file = &listing->files[i];
		if (!same_session(id, file->id))
			continue;
		bytes += file->size_bytes;
		if (bytes > limits->session_bytes || ++n_files > SPOOL_SESSION_FILES_MAX)
			remove_file(spool, file);
		else
			remove_expired(spool, file, limits->session_ns);
	}
}

/* The oldest file of the session that holds the most, so that no session crowds out the others. */
static struct spool_file *choose_victim(struct spool_listing *listing)
{
	struct spool_file *victim = NULL, *first = NULL;
	uint64_t most = 0, bytes = 0;
	for (size_t i = 0; i < listing->n_files; i++) {
		struct spool_file *file = &listing->files[i];
		if (!file->id[0])
			continue;
		if (!first || !same_session(first->id, file->id)) {
			first = file;
			bytes = 0;
		}
		bytes += file->size_bytes;
		if (bytes >= most) {
			most = bytes;
			victim = first;
		}
	}
	return victim;
}

static uint64_t total_bytes(const struct spool_listing *listing)
{
	uint64_t bytes = 0;
	for (size_t i = 0; i < listing->n_files; i++)
		bytes += listing->files[i].size_bytes;
	return bytes;
}

/* The files that are being written. */
struct unfinished {
	uint64_t written_bytes; /* of all; the disk's free space is without these already */
	uint64_t others_bytes, session_others_bytes; /* what all but one will come to */
};

static struct unfinished count_unfinished(const struct spool *spool, const char *id)
{
	struct unfinished sum = { 0 };
	for (size_t i = 0; i < spool->n_reservations; i++) {
		const struct reservation *file = &spool->reservations[i];
		char path[PATH_MAX];
		struct stat status;
		unfinished_path(spool, file->id, path);
		uint64_t written_bytes = stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
		uint64_t bytes =
			text_equal(file->id, id) ? 0 : MAX(file->size_bytes, written_bytes);
		sum.written_bytes += written_bytes;
		sum.others_bytes += bytes;
		sum.session_others_bytes += same_session(id, file->id) ? bytes : 0;
	}
	return sum;
}

static int make_room(const struct spool *spool, const char *id, struct spool_size size,
		     const struct spool_limits *limits, struct error *err)
{
	_cleanup_(spool_listing_deinit) struct spool_listing listing = { 0 };
	int r = spool_list(spool, NULL, &listing, err);
	if (r < 0)
		return r;

	struct statvfs disk;
	if (statvfs(spool->root, &disk) < 0)
		return error_set(err, -errno, "asking for the free space of %s", spool->root);
	uint64_t floor = MIN(limits->free_bytes, disk.f_blocks / FLOOR_DIVISOR * disk.f_frsize);
	uint64_t free_bytes = disk.f_bavail * disk.f_frsize, used = total_bytes(&listing);

	struct unfinished unfinished = count_unfinished(spool, id);
	uint64_t bytes = size.fresh_bytes + size.copied_bytes;
	uint64_t ours_at_most = free_bytes + used + unfinished.written_bytes;
	uint64_t allowed = MIN(ours_at_most - MIN(floor, ours_at_most), limits->total_bytes);
	allowed -= MIN(allowed, unfinished.others_bytes);
	if (limits->spares_others && listing.n_files >= SPOOL_FILES_MAX)
		return error_say(err, -EDQUOT,
				 "the spool holds %d traces, its limit; remove some from %s",
				 SPOOL_FILES_MAX, spool->root);
	for (size_t i = 0; limits->spares_others && i < listing.n_files; i++) {
		if (!same_session(id, listing.files[i].id)) {
			allowed -= MIN(allowed, listing.files[i].size_bytes);
			listing.files[i] = (struct spool_file){ 0 };
		}
	}

	/* When removing them all would not help, the traces that we have are worth keeping. */
	if (bytes > allowed)
		return error_say(err, -ENOSPC,
				 "no space in %s for %s: it holds %s of at most %s, and of the "
				 "disk's %s free "
				 "%s must stay so; free some, or see SpoolSize= and SpoolKeepFree=",
				 spool->root, format_size(bytes).text,
				 format_size(used + unfinished.others_bytes).text,
				 format_size(limits->total_bytes).text,
				 format_size(free_bytes).text, format_size(floor).text);

	keep_session_quota(spool, &listing, id, size.fresh_bytes + unfinished.session_others_bytes,
			   limits);
	used = total_bytes(&listing);
	for (struct spool_file *victim;
	     used + bytes > allowed && (victim = choose_victim(&listing));)
		used -= remove_file(spool, victim);
	return 0;
}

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
	folder_path(spool, id, path);
	mkdir(spool->root, FOLDER_MODE);
	if (mkdir(path, FOLDER_MODE) < 0 && errno != EEXIST)
		return error_set(err, -errno, "making %s", path);

	pthread_mutex_lock(&spool->making_room);
	int r = make_room(spool, id, size, limits, err);
	if (r == 0)
		r = reserve(spool, id, size, err);
	pthread_mutex_unlock(&spool->making_room);
	if (r < 0)
		return r;

	unfinished_path(spool, id, path);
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
	unfinished_path(spool, id, from);
	spool_path(spool, id, to, sizeof(to));
	struct stat status;
	if (fsync(fd) < 0 || fstat(fd, &status) < 0)
		return error_set(err, -errno, "saving %s", to);

	/* A whole trace is kept even if no room can be made; the next one then takes its place. */
	pthread_mutex_lock(&spool->making_room);
	make_room(spool, id, (struct spool_size){ (uint64_t)status.st_size }, limits, NULL);
	int r = rename(from, to) < 0 ? error_set(err, -errno, "saving %s", to) : 0;
	release(spool, id);
	pthread_mutex_unlock(&spool->making_room);
	if (r < 0)
		return r;

	folder_path(spool, id, to);
	_cleanup_close_ int folder_fd = open(to, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder_fd >= 0)
		fsync(folder_fd);
	return 0;
}

void spool_abort(struct spool *spool, const char *id)
{
	char path[PATH_MAX];
	unfinished_path(spool, id, path);
	unlink(path);
	pthread_mutex_lock(&spool->making_room);
	release(spool, id);
	pthread_mutex_unlock(&spool->making_room);
}
