#include "client/upload/batch.h"

#include <ctype.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/base/file.h"
#include "common/base/text.h"

#define OUTBOX "tracedd-outbox"
#define OPEN_FOLDERS_MAX 8

struct host_folder host_folder(const char *host)
{
	struct host_folder folder;
	text_copy(folder.text, sizeof(folder.text), text_is_empty(host) ? "unknown" : host);
	for (char *at = folder.text; *at; at++)
		if (!isalnum((unsigned char)*at) && *at != '-' && (*at != '.' || at == folder.text))
			*at = '_';
	return folder;
}

/* Makes the folders above it. */
static int make_place(struct batch *batch, const char *name, char path[static PATH_MAX],
		      struct error *err)
{
	if (snprintf(path, PATH_MAX, "%s/%s", batch->outbox, name) >= PATH_MAX)
		return error_set(err, -ENAMETOOLONG, "making %s in %s", name, batch->outbox);
	for (char *slash = path + strlen(batch->outbox); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (mkdir(path, 0700) < 0 && errno != EEXIST)
			return error_set(err, -errno, "making %s", path);
		*slash = '/';
	}
	batch->n_files++;
	return 0;
}

int batch_add_bytes(struct batch *batch, const char *name, const void *bytes, size_t size,
		    struct error *err)
{
	char path[PATH_MAX];
	int r = make_place(batch, name, path, err);
	if (r < 0)
		return r;
	_cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	r = fd < 0 ? -errno : fd_write_all(fd, bytes, size);
	return r < 0 ? error_set(err, r, "writing %s", path) : 0;
}

int batch_add_file(struct batch *batch, const char *name, const char *path, struct error *err)
{
	char link[PATH_MAX];
	int r = make_place(batch, name, link, err);
	return r == 0 && symlink(path, link) < 0 ? error_set(err, -errno, "making %s", link) : r;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	return remove(path);
}

static int empty_outbox(const struct batch *batch, struct error *err)
{
	if (nftw(batch->outbox, remove_entry, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS) == 0 ||
	    errno == ENOENT)
		return 0;
	return error_set(err, -errno, "removing %s", batch->outbox);
}

/* It tries briefly, since the next round tries again. It lists nothing in the store. */
static int run_rclone(const struct batch *batch, struct error *err)
{
	const char *destination = batch->upload->destination;
	const char *arguments[] = { "rclone",	    "copy",
				    "--copy-links", "--no-traverse",
				    "--retries=1",  "--low-level-retries=3",
				    "--",	    batch->outbox,
				    destination,    NULL };
	sigset_t none;
	sigemptyset(&none);
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	pid_t pid;
	int r = -posix_spawnp(&pid, "rclone", NULL, &attributes, (char **)arguments, environ);
	posix_spawnattr_destroy(&attributes);
	if (r == -ENOENT)
		return error_say(err, r, "rclone is not on PATH; install the package rclone");
	if (r < 0)
		return error_set(err, r, "starting rclone");

	int status = 0;
	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return error_set(err, -errno, "waiting for rclone");
	if (status != 0)
		return error_say(err, -EIO,
				 "rclone could not copy the %s to %s; the next upload tries again",
				 batch->kind, destination);
	return 0;
}

static void batch_deinit(struct batch *batch)
{
	progress_deinit(&batch->progress);
}

int batch_send(const struct upload *upload, const char *kind, batch_filler *fill, struct error *err)
{
	_cleanup_(batch_deinit) struct batch batch = { upload, kind };
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/%s.sent", upload->work_dir, kind);
	snprintf(batch.outbox, sizeof(batch.outbox), "%s/" OUTBOX, upload->work_dir);

	int r = progress_load(&batch.progress, path, upload->destination, err);
	if (r >= 0)
		r = empty_outbox(&batch, err);
	if (r >= 0)
		r = fill(&batch, err);
	if (r >= 0 && batch.n_files > 0)
		r = run_rclone(&batch, err);
	if (r < 0)
		return r;

	if (!batch.has_more)
		progress_forget_unused(&batch.progress);
	r = progress_save(&batch.progress, err);
	if (r >= 0)
		r = empty_outbox(&batch, err);
	return r < 0 ? r : batch.has_more;
}
