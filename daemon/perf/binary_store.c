#include "daemon/perf/binary_store.h"

#include <limits.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/interner.h"
#include "common/base/log.h"
#include "common/base/quantity.h"
#include "common/elf/elf_file.h"
#include "daemon/core/apart.h"

#define PARTIAL_NAME "partial"
#define COPY_STEP_BYTES (4 * MIB)
#define FINISH_MAX_NS (5 * NS_PER_S)
#define COPIER_NICE 10
/* After this, a binary that is mapped anew is offered again, which marks it as still in use. */
#define REMEMBER_NS (600 * NS_PER_S)
#define REMEMBER_MAX 16384

struct offer {
	struct job job;
	struct binary_store *store;
	struct build_id id;
	int fd;
};

struct binary_store {
	char *path;
	const struct daemon *daemon; /* for reloading; may be NULL */
	struct job_queue *queue;
	struct log_limit log_limit; /* its thread's */

	pthread_mutex_t lock; /* of all that follows */
	uint64_t max_bytes, keep_free_bytes;
	uint64_t deadline_ns; /* 0 until it is to end */
	struct interner offered;
	uint64_t offered_since_ns;
	struct binary_store_counts counts;
};

struct limits {
	uint64_t max_bytes, keep_free_bytes;
	bool is_out_of_time;
};

struct kept_file {
	uint64_t mtime_ns, size;
	struct build_id_text name;
};

static struct limits limits_of(struct binary_store *store)
{
	pthread_mutex_lock(&store->lock);
	struct limits limits = { store->max_bytes, store->keep_free_bytes,
				 store->deadline_ns && clock_boot_ns() > store->deadline_ns };
	pthread_mutex_unlock(&store->lock);
	return limits;
}

static int compare_ages(const void *left, const void *right)
{
	const struct kept_file *a = left, *b = right;
	return COMPARE(a->mtime_ns, b->mtime_ns);
}

static int shrink_to(int dir_fd, uint64_t max_bytes, struct error *err)
{
	_cleanup_(closedirp) DIR *dir = file_open_dir(dir_fd, ".");
	if (!dir)
		return error_set(err, -errno, "listing the store");

	_cleanup_free_ struct kept_file *files = NULL;
	size_t n_files = 0, capacity = 0;
	uint64_t total_bytes = 0;
	for (struct dirent *entry; (entry = readdir(dir));) {
		struct stat status;
		if (fstatat(dir_fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
		    !S_ISREG(status.st_mode))
			continue;
		if (!array_reserve(files, capacity, n_files + 1))
			return error_no_memory(err);
		struct kept_file *file = &files[n_files++];
		*file = (struct kept_file){ elf_file_mtime_ns(&status), (uint64_t)status.st_size };
		snprintf(file->name.text, sizeof(file->name.text), "%s", entry->d_name);
		total_bytes += file->size;
	}

	if (total_bytes > max_bytes)
		qsort(files, n_files, sizeof(*files), compare_ages);
	for (size_t i = 0; i < n_files && total_bytes > max_bytes; i++)
		if (unlinkat(dir_fd, files[i].name.text, 0) == 0)
			total_bytes -= files[i].size;
	return 0;
}

static int make_room(struct binary_store *store, int dir_fd, uint64_t size, struct error *err)
{
	struct limits limits = limits_of(store);
	if (size > limits.max_bytes)
		return error_say(err, -EFBIG,
				 "its %s exceed BinaryStoreSize=", format_size(size).text);
	int r = shrink_to(dir_fd, limits.max_bytes - size, err);
	struct statvfs disk;
	if (r >= 0 && fstatvfs(dir_fd, &disk) == 0 &&
	    (uint64_t)disk.f_bavail * disk.f_frsize < size + limits.keep_free_bytes)
		return error_say(err, -ENOSPC, "the disk would have less free than SpoolKeepFree=");
	return r;
}

static int copy_content(struct binary_store *store, int from, int to, off_t size, struct error *err)
{
	for (off_t done = 0; done < size;) {
		if (limits_of(store).is_out_of_time)
			return error_say(err, -ETIMEDOUT, "the daemon is stopping");
		ssize_t n =
			sendfile(to, from, &done, MIN((uint64_t)(size - done), COPY_STEP_BYTES));
		if (n <= 0)
			return error_set(err, n < 0 ? -errno : -ENODATA, "copying it");
	}
	return 0;
}

/* Gives 1 if it made a copy. */
static int make_folders(const char *path)
{
	if (mkdir(path, 0750) == 0 || errno == EEXIST)
		return 0;
	const char *slash = strrchr(path, '/');
	if (errno != ENOENT || !slash || slash == path)
		return -errno;
	_cleanup_free_ char *parent = strndup(path, (size_t)(slash - path));
	int r = parent ? make_folders(parent) : -ENOMEM;
	return r < 0 || mkdir(path, 0750) == 0 ? r : -errno;
}

static int keep(struct binary_store *store, const struct offer *offer, struct error *err)
{
	int r = make_folders(store->path);
	if (r < 0)
		return error_set(err, r, "making the store");
	_cleanup_close_ int dir_fd = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat before, after;
	if (dir_fd < 0 || fstat(offer->fd, &before) < 0)
		return error_set(err, -errno, "opening the store");
	struct build_id_text name = build_id_format(&offer->id);
	if (utimensat(dir_fd, name.text, NULL, 0) == 0)
		return 0;

	unlinkat(dir_fd, PARTIAL_NAME, 0);
	r = make_room(store, dir_fd, (uint64_t)before.st_size, err);
	if (r < 0)
		return r;
	/* The daemon's group may read the copy only if everybody may read the original. */
	_cleanup_close_ int fd = openat(dir_fd, PARTIAL_NAME, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
					before.st_mode & S_IROTH ? 0640 : 0600);
	if (fd < 0)
		return error_set(err, -errno, "creating its copy");

	r = copy_content(store, offer->fd, fd, before.st_size, err);
	struct build_id copied = build_id_read(fd);
	if (r >= 0 && (fstat(offer->fd, &after) < 0 || !build_id_equal(&copied, &offer->id) ||
		       elf_file_mtime_ns(&after) != elf_file_mtime_ns(&before)))
		r = error_say(err, -ESTALE, "it was rewritten meanwhile");
	if (r >= 0 && renameat(dir_fd, PARTIAL_NAME, dir_fd, name.text) < 0)
		r = error_set(err, -errno, "naming its copy");
	if (r < 0)
		unlinkat(dir_fd, PARTIAL_NAME, 0);
	return r < 0 ? r : 1;
}

static void run_offer(struct job *job)
{
	struct offer *offer = container_of(job, struct offer, job);
	struct binary_store *store = offer->store;
	setpriority(PRIO_PROCESS, (id_t)gettid(), COPIER_NICE);

	struct error err;
	int r = keep(store, offer, &err);
	close(offer->fd);
	if (r < 0)
		log_limited(&store->log_limit, "not keeping the binary %s in %s: %s",
			    build_id_format(&offer->id).text, store->path, err.text);

	pthread_mutex_lock(&store->lock);
	store->counts.n_kept += r > 0;
	store->counts.n_failed += r < 0;
	pthread_mutex_unlock(&store->lock);
}

struct binary_store *binary_store_new(struct jobs *jobs, const char *state_dir, uint64_t max_bytes)
{
	static const struct job_queue_setup setup = { "tracedd-keep", BINARY_STORE_QUEUE_MAX,
						      .wrap = run_apart };
	/* Made absolute without asking its file system. */
	_cleanup_free_ char *here = state_dir[0] == '/' ? NULL : getcwd(NULL, 0), *path = NULL;
	if (asprintf(&path, "%s%s%s/" BINARY_STORE_FOLDER, here ?: "", here ? "/" : "", state_dir) <
	    0)
		return NULL;
	_cleanup_free_ struct binary_store *store = malloc(sizeof(*store));
	if (!store)
		return NULL;
	*store = (struct binary_store){ .max_bytes = max_bytes, .lock = PTHREAD_MUTEX_INITIALIZER };
	if (job_queue_new(jobs, &setup, &store->queue, NULL) < 0)
		return NULL;
	store->path = take_ptr(path);
	return take_ptr(store);
}

void binary_store_free(struct binary_store *store)
{
	if (!store)
		return;
	pthread_mutex_lock(&store->lock);
	store->deadline_ns = clock_boot_ns() + FINISH_MAX_NS;
	pthread_mutex_unlock(&store->lock);
	if (!job_queue_finish(store->queue, FINISH_MAX_NS + NS_PER_S))
		return;
	interner_deinit(&store->offered);
	free(store->path);
	free(store);
}

const char *binary_store_path(const struct binary_store *store)
{
	return store->path;
}

bool binary_store_wants(struct binary_store *store, const struct build_id *id)
{
	uint64_t now_ns = clock_boot_ns();
	pthread_mutex_lock(&store->lock);
	if (now_ns > store->offered_since_ns + REMEMBER_NS ||
	    store->offered.n_items >= REMEMBER_MAX) {
		interner_deinit(&store->offered);
		store->offered_since_ns = now_ns;
	}
	bool wanted = !interner_find(&store->offered, id, sizeof(*id));
	pthread_mutex_unlock(&store->lock);
	return wanted;
}

bool binary_store_add(struct binary_store *store, const struct build_id *id, int fd)
{
	struct offer *offer = malloc(sizeof(*offer));
	if (offer)
		*offer = (struct offer){ { run_offer, .free = job_free }, store, *id, fd };
	if (!offer || !job_queue_add(store->queue, &offer->job)) {
		free(offer);
		close(fd);
		return false;
	}
	pthread_mutex_lock(&store->lock);
	interner_add(&store->offered, id, sizeof(*id), NULL);
	pthread_mutex_unlock(&store->lock);
	return true;
}

struct binary_store_counts binary_store_counts(struct binary_store *store)
{
	pthread_mutex_lock(&store->lock);
	struct binary_store_counts counts = store->counts;
	pthread_mutex_unlock(&store->lock);
	return counts;
}

static void service_reloaded(void *state)
{
	struct binary_store *store = state;
	pthread_mutex_lock(&store->lock);
	store->max_bytes = store->daemon->config->binary_store_bytes;
	store->keep_free_bytes = store->daemon->config->spool_free_bytes;
	pthread_mutex_unlock(&store->lock);
}

/* The state directory is the service's: it may not exist, and its limits are not known here. */
static void find_private_folder(char ret[static PATH_MAX])
{
	const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
	if (cache && cache[0] == '/')
		snprintf(ret, PATH_MAX, "%s/tracedd", cache);
	else if (home && home[0] == '/')
		snprintf(ret, PATH_MAX, "%s/.cache/tracedd", home);
	else
		snprintf(ret, PATH_MAX, "/var/cache/tracedd");
}

static int service_start(struct daemon *daemon, void **ret_state, struct error *err)
{
	char private_folder[PATH_MAX];
	find_private_folder(private_folder);
	struct binary_store *store = binary_store_new(
		daemon->jobs, daemon->is_private ? private_folder : daemon->state_dir, 0);
	if (!store)
		return error_no_memory(err);
	store->daemon = daemon;
	service_reloaded(store);
	*ret_state = store;
	return 0;
}

static void service_free(void *state, enum teardown how)
{
	binary_store_free(state);
}

const struct daemon_service binary_store_service = {
	.name = "binary store",
	.start = service_start,
	.reloaded = service_reloaded,
	.free = service_free,
};
