/* Which saved traces go, so that a new one fits. */
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "common/base/clock.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "daemon/store/spool_internal.h"

/* On a small disk the floor of free space is at most this fraction of it. */
#define FLOOR_DIVISOR 10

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
		if (!spool_same_session(id, file->id))
			continue;
		bytes += file->size_bytes;
		if (bytes > limits->session_bytes || ++n_files > SPOOL_SESSION_FILES_MAX)
			remove_file(spool, file);
		else
			remove_expired(spool, file, limits->session_ns);
	}
}

/* A session's folder has one owner's traces, unless root has taken over its name. */
static void mark_members(const struct spool *spool, struct spool_listing *listing)
{
	const struct spool_file *newer = NULL;
	for (size_t i = listing->n_files; i-- > 0;) {
		struct spool_file *file = &listing->files[i];
		uid_t owner;
		if (!file->id[0])
			continue;
		file->is_members =
			newer && spool_same_session(newer->id, file->id)
				? newer->is_members
				: spool_find_owner(spool, file->id, &owner) && owner != 0;
		newer = file;
	}
}

struct holder {
	struct spool_file *oldest; /* of the session that holds the most */
	uint64_t most_bytes, all_bytes;
};

/*
 * The oldest file of the session that holds the most, so that no session crowds out the others.
 * Members can start many, so against root's sessions theirs count as one.
 */
static struct spool_file *choose_victim(struct spool_listing *listing)
{
	struct holder root = { 0 }, members = { 0 };
	struct spool_file *first = NULL;
	uint64_t bytes = 0;
	for (size_t i = 0; i < listing->n_files; i++) {
		struct spool_file *file = &listing->files[i];
		if (!file->id[0])
			continue;
		if (!first || !spool_same_session(first->id, file->id)) {
			first = file;
			bytes = 0;
		}
		struct holder *holder = file->is_members ? &members : &root;
		bytes += file->size_bytes;
		holder->all_bytes += file->size_bytes;
		if (bytes >= holder->most_bytes) {
			holder->most_bytes = bytes;
			holder->oldest = first;
		}
	}
	return members.oldest && members.all_bytes >= root.most_bytes ? members.oldest
								      : root.oldest;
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
		spool_hidden_path(spool, file->id, UNFINISHED_SUFFIX, path);
		uint64_t written_bytes = stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
		uint64_t bytes =
			text_equal(file->id, id) ? 0 : MAX(file->size_bytes, written_bytes);
		sum.written_bytes += written_bytes;
		sum.others_bytes += bytes;
		sum.session_others_bytes += spool_same_session(id, file->id) ? bytes : 0;
	}
	return sum;
}

int spool_make_room(const struct spool *spool, const char *id, struct spool_size size,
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
		if (!spool_same_session(id, listing.files[i].id)) {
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
	if (used + bytes > allowed)
		mark_members(spool, &listing);
	for (struct spool_file *victim;
	     used + bytes > allowed && (victim = choose_victim(&listing));)
		used -= remove_file(spool, victim);
	return 0;
}
