#include "daemon/ftrace/tracefs.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/reader.h"
#include "common/base/text.h"
#include "common/host/tracefs_mount.h"
#include "daemon/probes/probes.h"

#define NAMED_ID_BYTES 8
#define NAME_CHECKED_LENGTH (sizeof(PROBES_GROUP_PREFIX) - 1 + 2 * NAMED_ID_BYTES)
#define RETRY_INTERVAL_NS (5 * NS_PER_S)
/* The kernel lets go of a closed pipe a moment after io_uring does. */
#define RMDIR_TRIES 20
#define RMDIR_PAUSE_US 5000

struct tracefs {
	int fd, instances_fd;
	uint64_t retry_ns; /* if not 0: when to try again to remove what was busy */
};

static void add_check(struct instance_name *name)
{
	snprintf(name->text + NAME_CHECKED_LENGTH, sizeof(name->text) - NAME_CHECKED_LENGTH,
		 "_%08" PRIx32, libdeflate_crc32(0, name->text, NAME_CHECKED_LENGTH));
}

struct instance_name instance_name_of(const uint8_t id[static INSTANCE_ID_BYTES])
{
	struct instance_name name = { PROBES_GROUP_PREFIX };
	for (size_t i = 0; i < NAMED_ID_BYTES; i++)
		snprintf(name.text + strlen(name.text), 3, "%02x", id[i]);
	add_check(&name);
	return name;
}

bool instance_name_is_ours(const char *name)
{
	struct instance_name expected = { "" };
	text_copy(expected.text, NAME_CHECKED_LENGTH + 1, name);
	add_check(&expected);
	return text_after(name, PROBES_GROUP_PREFIX) && strlen(name) > NAME_CHECKED_LENGTH &&
	       text_equal(expected.text, name);
}

void tracefs_free(struct tracefs *tracefs)
{
	if (!tracefs)
		return;
	closep(&tracefs->instances_fd);
	closep(&tracefs->fd);
	free(tracefs);
}
DEFINE_CLEANUP(struct tracefs *, tracefs_free);

int tracefs_new(struct tracefs **ret, struct error *err)
{
	_cleanup_(tracefs_freep) struct tracefs *tracefs = malloc(sizeof(*tracefs));
	if (!tracefs)
		return error_no_memory(err);

	*tracefs = (struct tracefs){ .fd = tracefs_open(err), .instances_fd = -1 };
	if (tracefs->fd < 0)
		return tracefs->fd;
	tracefs->instances_fd =
		openat(tracefs->fd, "instances", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (tracefs->instances_fd < 0)
		return error_cure(err, error_set(err, -errno, "opening tracefs's instances"),
				  "recording needs root");
	*ret = take_ptr(tracefs);
	return 0;
}

int tracefs_fd(const struct tracefs *tracefs)
{
	return tracefs->fd;
}

static int open_locked(const struct tracefs *tracefs, const char *name)
{
	_cleanup_close_ int fd =
		openat(tracefs->instances_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ? -errno : take_fd(fd);
}

int tracefs_make_instance(struct tracefs *tracefs, const char *name, struct error *err)
{
	/* Keeps another daemon from reclaiming it before it is locked. */
	flock(tracefs->instances_fd, LOCK_SH);
	int r = mkdirat(tracefs->instances_fd, name, 0750) < 0 ? -errno
							       : open_locked(tracefs, name);
	flock(tracefs->instances_fd, LOCK_UN);
	if (r >= 0)
		return r;

	unlinkat(tracefs->instances_fd, name, AT_REMOVEDIR);
	return error_cure(err, error_set(err, r, "making a tracefs instance"),
			  "`tracectl doctor` says what this machine allows");
}

/* Stops it and gives its buffers back. */
static void empty_instance(const struct tracefs *tracefs, const char *name)
{
	static const char *const settings[][2] = {
		{ "tracing_on", "0" },
		{ "events/enable", "0" },
		{ "current_tracer", "nop" },
		{ "buffer_size_kb", "4" },
	};
	_cleanup_close_ int fd = openat(tracefs->instances_fd, name, O_PATH | O_CLOEXEC);
	array_foreach(setting, settings)
		if (file_write(fd, (*setting)[0], (*setting)[1], NULL) < 0)
			continue;
}

static void retry_later(struct tracefs *tracefs)
{
	tracefs->retry_ns = clock_boot_ns() + RETRY_INTERVAL_NS;
}

/* A look that fails says nothing about the file. */
static bool may_exist(int dir_fd, const char *path)
{
	return faccessat(dir_fd, path, F_OK, 0) == 0 || errno != ENOENT;
}

static bool try_to_remove(struct tracefs *tracefs, const char *name, unsigned n_tries)
{
	while (unlinkat(tracefs->instances_fd, name, AT_REMOVEDIR) < 0 && errno != ENOENT) {
		if (errno != EBUSY || --n_tries == 0) {
			retry_later(tracefs);
			return false;
		}
		usleep(RMDIR_PAUSE_US);
	}
	return true;
}

void tracefs_remove_instance(struct tracefs *tracefs, const char *name)
{
	if (!try_to_remove(tracefs, name, RMDIR_TRIES)) {
		empty_instance(tracefs, name);
		log_warning("some program keeps a file of the instance %s open, such as its "
			    "trace_marker; the instance is stopped, and will be removed later",
			    name);
	}

	char path[96];
	struct error err;
	snprintf(path, sizeof(path), "events/%s", name);
	if (may_exist(tracefs->fd, path) && probes_remove_group(tracefs->fd, name, &err) < 0) {
		log_warning("%s", err.text);
		retry_later(tracefs);
	}
}

static void reclaim_probes(struct tracefs *tracefs)
{
	_cleanup_buffer_ struct buffer groups = { 0 };
	if (probes_list_groups(tracefs->fd, &groups, NULL) < 0)
		return;

	struct reader names = reader_over(groups.data, groups.size);
	while (reader_left(&names) > 0) {
		const char *name = reader_string(&names);
		if (!instance_name_is_ours(name) || may_exist(tracefs->instances_fd, name))
			continue;
		if (probes_remove_group(tracefs->fd, name, NULL) == 0)
			log_info("removed the leftover probes %s", name);
		else
			retry_later(tracefs);
	}
}

static void reclaim_instance(struct tracefs *tracefs, const char *name)
{
	_cleanup_close_ int fd = open_locked(tracefs, name);
	if (fd < 0)
		return;
	if (try_to_remove(tracefs, name, 1))
		log_info("removed the leftover instance %s", name);
	else
		empty_instance(tracefs, name);
}

void tracefs_reclaim(struct tracefs *tracefs)
{
	tracefs->retry_ns = 0;
	if (flock(tracefs->instances_fd, LOCK_EX | LOCK_NB) < 0) {
		retry_later(tracefs);
		return;
	}

	_cleanup_(closedirp) DIR *dir = file_open_dir(tracefs->instances_fd, ".");
	for (struct dirent *entry; dir && (entry = readdir(dir));)
		if (instance_name_is_ours(entry->d_name))
			reclaim_instance(tracefs, entry->d_name);
	flock(tracefs->instances_fd, LOCK_UN);
	reclaim_probes(tracefs);
}

bool tracefs_tick(struct tracefs *tracefs)
{
	bool is_due = tracefs->retry_ns && clock_boot_ns() >= tracefs->retry_ns;
	if (is_due)
		tracefs_reclaim(tracefs);
	return is_due;
}
