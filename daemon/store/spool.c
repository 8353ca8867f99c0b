/* The names of saved traces, and reading them. */
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/control/session_options.h"
#include "common/trace/trace_file.h"
#include "daemon/store/spool_internal.h"

#define POSTDATED_SLACK_NS (60 * NS_PER_S)

static int session_length(const char *id)
{
	return (int)strcspn(id, "/");
}

bool spool_same_session(const char *a, const char *b)
{
	return strncmp(a, b, (size_t)session_length(a) + 1) == 0;
}

void spool_path(const struct spool *spool, const char *id, char *ret, size_t ret_bytes)
{
	snprintf(ret, ret_bytes, "%s/%s" SUFFIX, spool->root, id);
}

void spool_folder_path(const struct spool *spool, const char *id, char ret[static PATH_MAX])
{
	snprintf(ret, PATH_MAX, "%s/%.*s", spool->root, session_length(id), id);
}

void spool_hidden_path(const struct spool *spool, const char *id, const char *suffix,
		       char ret[static PATH_MAX])
{
	int length = session_length(id);
	snprintf(ret, PATH_MAX, "%s/%.*s/.%s%s", spool->root, length, id, id + length + 1, suffix);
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

int spool_visit(const struct spool *spool, const char *only, spool_visitor visit, void *userdata)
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

struct spool *spool_new(const char *state_dir)
{
	_cleanup_free_ struct spool *spool = calloc(1, sizeof(*spool));
	if (!spool)
		return NULL;
	spool->root = strdup(state_dir);
	if (!spool->root)
		return NULL;

	pthread_mutex_init(&spool->reading, NULL);
	pthread_mutex_init(&spool->making_room, NULL);
	return take_ptr(spool);
}

void spool_free(struct spool *spool)
{
	if (!spool)
		return;
	pthread_mutex_destroy(&spool->reading);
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
	if (a->is_postdated != b->is_postdated && spool_same_session(a->id, b->id))
		return COMPARE(b->is_postdated, a->is_postdated);
	return strcmp(a->id, b->id);
}

int spool_list(const struct spool *spool, const char *session, struct spool_listing *listing,
	       struct error *err)
{
	int r = spool_visit(spool, session, add_to_listing, listing);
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

bool spool_find_owner(const struct spool *spool, const char *id, uid_t *ret)
{
	_cleanup_close_ int fd = spool_open(spool, id, NULL);
	_cleanup_message_ Tracedd__Header *header = NULL;
	if (fd < 0 || trace_file_read_header(fd, &header, NULL) < 0)
		return false;
	*ret = header->owner_uid;
	return true;
}

void spool_reader_step(struct spool_reader *reader)
{
	struct spool *spool = reader->spool;
	pthread_mutex_lock(&spool->reading);
	if (!reader->since_ns) {
		reader->next = spool->readers;
		spool->readers = reader;
	}
	reader->since_ns = clock_read_ns(CLOCK_MONOTONIC);
	pthread_mutex_unlock(&spool->reading);
}

void spool_reader_rest(struct spool_reader *reader)
{
	struct spool *spool = reader->spool;
	pthread_mutex_lock(&spool->reading);
	struct spool_reader **link = &spool->readers;
	while (*link && *link != reader)
		link = &(*link)->next;
	if (*link)
		*link = reader->next;
	reader->since_ns = 0;
	pthread_mutex_unlock(&spool->reading);
}

bool spool_hangs(struct spool *spool, const struct spool_reader *reader)
{
	bool hangs = false;
	pthread_mutex_lock(&spool->reading);
	for (const struct spool_reader *each = spool->readers; each; each = each->next)
		hangs |= (!reader || each == reader) &&
			 clock_read_ns(CLOCK_MONOTONIC) > each->since_ns + SPOOL_READ_MAX_NS;
	pthread_mutex_unlock(&spool->reading);
	return hangs;
}

int spool_hang_error(const struct spool *spool, struct error *err)
{
	return error_say(err, -ETIMEDOUT, "the disk under %s has not answered for %s", spool->root,
			 format_time(SPOOL_READ_MAX_NS).text);
}
