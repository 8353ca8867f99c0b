#include "daemon/naming/held_files.h"

#include <sys/inotify.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/search.h"
#include "common/base/text.h"
#include "common/stacks/runtime.h"

#define REFILL_AFTER_NS NS_PER_S
#define BEGINNING_BYTES 256

struct held_binary {
	uint64_t hash;
	int handle;
};

/*
 * A container that restarts in place has the same pid again, and so rewrites the same file. Its
 * first bytes, which hold addresses or a time, tell whose it is.
 */
struct beginning {
	size_t size;
	uint8_t bytes[BEGINNING_BYTES];
};

/* All are O_PATH: closing any other kind, as each exec does, would wait for a FUSE server. */
struct handles {
	struct held_binary binaries[HELD_BINARIES_MAX];
	size_t n_binaries;
	struct jit_process process; /* whose the rest are */
	struct jit_files jit;
	struct beginning beginnings[JIT_FILE_KINDS];
	int tmp_fd, watch;
};

struct hold {
	int32_t pid;
	bool has_stalled;
	uint64_t wanted_ns, filled_ns, until_ns;
	struct handles handles;
};

#define NO_HANDLES \
	{ \
		.jit = JIT_FILES_INIT, .tmp_fd = -1, .watch = -1 \
	}

static void handles_deinit(struct handles *handles)
{
	for (size_t i = 0; i < handles->n_binaries; i++)
		closep(&handles->binaries[i].handle);
	jit_files_deinit(&handles->jit);
	closep(&handles->tmp_fd);
}

static int duplicate(int fd)
{
	return fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 3);
}

void held_files_init(struct held_files *held, struct seen_code *seen)
{
	*held = (struct held_files){ seen, inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
				     PTHREAD_MUTEX_INITIALIZER };
}

void held_files_deinit(struct held_files *held)
{
	items_foreach(hold, held->holds, held->n_holds)
		handles_deinit(&hold->handles);
	free(held->holds);
	closep(&held->watch_fd);
}

/* Under the lock. */
static struct hold *find(const struct held_files *held, int32_t pid)
{
	items_foreach(hold, held->holds, held->n_holds)
		if (hold->pid == pid)
			return hold;
	return NULL;
}

bool held_files_want(struct held_files *held, int32_t pid, bool has_stalled)
{
	uint64_t now_ns = clock_boot_ns();
	pthread_mutex_lock(&held->lock);
	struct hold *hold = find(held, pid);
	/* A storm of suspicions leaves room for those that prove right. */
	size_t room = has_stalled ? HELD_PROCESSES_MAX : HELD_PROCESSES_MAX / 4 * 3;
	if (!hold && held->n_holds < room &&
	    array_reserve(held->holds, held->capacity, held->n_holds + 1))
		*(hold = &held->holds[held->n_holds++]) =
			(struct hold){ pid, .handles = NO_HANDLES };

	bool is_due = hold && now_ns >= hold->filled_ns + REFILL_AFTER_NS;
	if (hold) {
		hold->has_stalled |= has_stalled;
		hold->wanted_ns = now_ns;
		hold->filled_ns = is_due ? now_ns : hold->filled_ns;
		hold->until_ns = MAX(hold->until_ns,
				     now_ns + (has_stalled ? HOLD_STALLED_NS : HOLD_SUSPECT_NS));
	}
	pthread_mutex_unlock(&held->lock);
	return is_due;
}

void held_files_acquit(struct held_files *held, uint64_t before_ns)
{
	pthread_mutex_lock(&held->lock);
	items_foreach(hold, held->holds, held->n_holds)
		if (!hold->has_stalled && hold->wanted_ns < before_ns)
			hold->until_ns = before_ns;
	pthread_mutex_unlock(&held->lock);
}

uint64_t held_files_next_end_ns(struct held_files *held)
{
	uint64_t end_ns = 0;
	pthread_mutex_lock(&held->lock);
	items_foreach(hold, held->holds, held->n_holds)
		end_ns = end_ns ? MIN(end_ns, hold->until_ns) : hold->until_ns;
	pthread_mutex_unlock(&held->lock);
	return end_ns;
}

/* Under the lock. Processes that share a /tmp share its watch. */
static void unwatch(struct held_files *held, int watch)
{
	items_foreach(hold, held->holds, held->n_holds)
		if (hold->handles.watch == watch)
			return;
	if (watch >= 0)
		inotify_rm_watch(held->watch_fd, watch);
}

void held_files_release_ended(struct held_files *held)
{
	for (bool is_found = true; is_found;) {
		_cleanup_(handles_deinit) struct handles ended = NO_HANDLES;
		uint64_t now_ns = clock_boot_ns();
		is_found = false;
		pthread_mutex_lock(&held->lock);
		for (size_t i = 0; i < held->n_holds && !is_found; i++) {
			is_found = held->holds[i].until_ns <= now_ns;
			if (is_found) {
				ended = held->holds[i].handles;
				held->holds[i] = held->holds[--held->n_holds];
				unwatch(held, ended.watch);
			}
		}
		pthread_mutex_unlock(&held->lock);
	}
}

static void open_binaries(struct held_files *held, int32_t pid, struct handles *found)
{
	uint64_t hashes[HELD_BINARIES_MAX];
	size_t n_hashes = seen_code_list_binaries(held->seen, pid, hashes, ARRAY_SIZE(hashes));
	for (size_t i = 0; i < n_hashes; i++) {
		int32_t seen_in;
		_cleanup_free_ struct mapping *mapping =
			seen_code_find_binary(held->seen, hashes[i], &seen_in);
		_cleanup_close_ int fd = mapping ? mapping_open(mapping, pid) : -1;
		int handle = handle_of(fd);
		if (handle >= 0)
			found->binaries[found->n_binaries++] =
				(struct held_binary){ hashes[i], handle };
	}
}

static struct beginning read_beginning(int handle)
{
	struct beginning found = { 0 };
	_cleanup_close_ int fd = handle_open(handle);
	ssize_t size = fd < 0 ? 0 : pread(fd, found.bytes, sizeof(found.bytes), 0);
	found.size = (size_t)MAX(size, 0);
	return found;
}

static bool still_begins(int handle, const struct beginning *then)
{
	struct beginning now = read_beginning(handle);
	return now.size >= then->size && memcmp(now.bytes, then->bytes, then->size) == 0;
}

static void open_jit_files(struct held_files *held, int32_t pid, struct handles *found)
{
	struct seen_process seen;
	if (!seen_code_find_process(held->seen, pid, &seen))
		return;
	_cleanup_close_ int proc_fd = seen_process_open(&seen.process, seen.process.end_ns);
	if (proc_fd < 0)
		return;
	found->process = seen.process;
	/* A JVM writes its map when it is asked to, or as it exits. */
	if (seen.process.runtime == RUNTIME_JVM)
		found->tmp_fd = jit_process_open_tmp(proc_fd);
	if (found->tmp_fd >= 0)
		found->watch = inotify_add_watch(held->watch_fd, handle_path(found->tmp_fd).text,
						 IN_CLOSE_WRITE | IN_MOVED_TO);
	jit_files_find_live(&found->jit, &seen.process, proc_fd, seen.dump_path);
	/* A JVM rewrites its own map each time. */
	for (size_t kind = 0; kind < JIT_FILE_KINDS && seen.process.runtime != RUNTIME_JVM; kind++)
		found->beginnings[kind] = read_beginning(found->jit.handles[kind]);
}

/* A descriptor that is replaced is left in `from`, to be closed outside the lock. */
static void take_if_open(int *to, int *from)
{
	int old = *to;
	if (*from >= 0) {
		*to = *from;
		*from = old;
	}
}

static void merge(struct handles *into, struct handles *found)
{
	items_foreach(binary, found->binaries, found->n_binaries) {
		bool is_new = into->n_binaries < HELD_BINARIES_MAX;
		items_foreach(known, into->binaries, into->n_binaries)
			is_new &= known->hash != binary->hash;
		if (is_new)
			into->binaries[into->n_binaries++] =
				(struct held_binary){ binary->hash, take_fd(binary->handle) };
	}

	/* If the pid has been reused, the first process keeps the place. */
	if (!found->process.pid ||
	    (into->process.pid && into->process.start_ns != found->process.start_ns))
		return;
	into->process = found->process;
	into->watch = MAX(into->watch, found->watch);
	take_if_open(&into->tmp_fd, &found->tmp_fd);
	for (enum jit_file_kind kind = 0; kind < JIT_FILE_KINDS; kind++) {
		if (found->jit.handles[kind] >= 0)
			into->beginnings[kind] = found->beginnings[kind];
		take_if_open(&into->jit.handles[kind], &found->jit.handles[kind]);
	}
}

bool held_files_fill(struct held_files *held, int32_t pid)
{
	/* First what a process that is exiting has just written, since that may be removed next. */
	_cleanup_(handles_deinit) struct handles found = NO_HANDLES;
	pthread_mutex_lock(&held->lock);
	struct hold *hold = find(held, pid);
	_cleanup_close_ int tmp_fd = hold ? duplicate(hold->handles.tmp_fd) : -1;
	if (tmp_fd >= 0)
		found.process = hold->handles.process;
	pthread_mutex_unlock(&held->lock);
	jit_files_find_in(&found.jit, &found.process, tmp_fd);

	if (tmp_fd < 0)
		open_jit_files(held, pid, &found);
	open_binaries(held, pid, &found);
	bool has_map = found.jit.handles[JIT_MAP] >= 0;

	pthread_mutex_lock(&held->lock);
	hold = find(held, pid);
	if (hold)
		merge(&hold->handles, &found);
	unwatch(held, found.watch);
	pthread_mutex_unlock(&held->lock);
	return has_map;
}

size_t held_files_take_written(struct held_files *held, int32_t ret[static HELD_PROCESSES_MAX])
{
	_Alignas(struct inotify_event) char events[4 * KIB];
	ssize_t size = read(held->watch_fd, events, sizeof(events));
	size_t n = 0;
	pthread_mutex_lock(&held->lock);
	items_foreach(hold, held->holds, held->n_holds) {
		char name[32];
		snprintf(name, sizeof(name), "perf-%d.map", hold->handles.process.own_pid);
		bool is_written = false;
		for (ssize_t at = 0; at < size && hold->handles.watch >= 0;) {
			const struct inotify_event *event = (const void *)(events + at);
			is_written |= event->wd == hold->handles.watch && event->len &&
				      text_equal(event->name, name);
			at += (ssize_t)(sizeof(*event) + event->len);
		}
		if (is_written)
			ret[n++] = hold->pid;
	}
	pthread_mutex_unlock(&held->lock);
	return n;
}

int held_files_find_binary(struct held_files *held, uint64_t hash)
{
	int handle = -1;
	pthread_mutex_lock(&held->lock);
	items_foreach(hold, held->holds, held->n_holds)
		items_foreach(binary, hold->handles.binaries, hold->handles.n_binaries)
			if (binary->hash == hash && handle < 0)
				handle = duplicate(binary->handle);
	pthread_mutex_unlock(&held->lock);
	return handle;
}

void held_files_find_jit(struct held_files *held, const struct jit_process *process,
			 struct jit_files *files)
{
	for (enum jit_file_kind kind = 0; kind < JIT_FILE_KINDS; kind++) {
		struct beginning beginning = { 0 };
		_cleanup_close_ int handle = -1;
		pthread_mutex_lock(&held->lock);
		const struct hold *hold = find(held, process->pid);
		if (files->handles[kind] < 0 && hold &&
		    hold->handles.process.start_ns == process->start_ns) {
			handle = duplicate(hold->handles.jit.handles[kind]);
			beginning = hold->handles.beginnings[kind];
		}
		pthread_mutex_unlock(&held->lock);
		if (handle >= 0 && still_begins(handle, &beginning))
			files->handles[kind] = take_fd(handle);
	}
}
