#include "daemon/perf/seen_code.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "daemon/perf/process_files.h"
#include "daemon/tasks/proc.h"

#define KEY_FILE "address.key"
/* Keeps hashes apart from pids. */
#define BINARY_BIT (UINT64_C(1) << 63)

struct entry {
	int32_t pid;
	size_t size;
	_Alignas(8) char bytes[]; /* a struct mapping, or the start of a struct seen_process */
};

struct seen_code {
	atomic_uint n_references;
	struct address_key key, hash_key;
	_Atomic uint64_t generated_ns;

	pthread_mutex_t lock;
	struct id_map recent, older; /* when `recent` is full, it takes the other's place */
};

static void entries_deinit(struct id_map *entries)
{
	id_map_foreach(slot, entries)
		free(slot->value);
	id_map_deinit(entries);
}

struct seen_code *seen_code_ref(struct seen_code *seen)
{
	if (seen)
		seen->n_references++;
	return seen;
}

void seen_code_unref(struct seen_code *seen)
{
	if (!seen || --seen->n_references > 0)
		return;
	entries_deinit(&seen->recent);
	entries_deinit(&seen->older);
	free(seen);
}

struct address_key seen_code_key(const struct seen_code *seen, const struct module *module)
{
	return address_key_for_process(&seen->key, module->pid, module->alive_ns);
}

/* Keyed, or a user could make up a path whose hash is that of another's binary. */
uint64_t seen_code_hash(const struct seen_code *seen, const struct module *module, const char *path)
{
	uint64_t words[(sizeof(*module) + MODULE_PATH_MAX_BYTES) / sizeof(uint64_t) + 1], hash = 0;
	struct module identity = module_identity(module);
	size_t path_bytes = strnlen(path, MODULE_PATH_MAX_BYTES - 1);
	size_t n_words = (sizeof(identity) + path_bytes) / sizeof(uint64_t) + 1;
	words[n_words - 1] = 0;
	memcpy(mempcpy(words, &identity, sizeof(identity)), path, path_bytes);
	for (size_t i = 0; i < n_words; i++)
		hash = address_key_hash(&seen->hash_key, hash, words[i]);
	return hash | BINARY_BIT;
}

static void put(struct seen_code *seen, uint64_t id, int32_t pid, const void *bytes, size_t size)
{
	struct entry *entry = malloc(sizeof(*entry) + size);
	if (!entry)
		return;
	*entry = (struct entry){ pid, size };
	memcpy(entry->bytes, bytes, size);

	pthread_mutex_lock(&seen->lock);
	free(id_map_remove(&seen->older, id));
	free(id_map_remove(&seen->recent, id));
	if (seen->recent.n_used >= SEEN_CODE_MAX / 2) {
		entries_deinit(&seen->older);
		seen->older = seen->recent;
		seen->recent = (struct id_map){ 0 };
	}
	if (!id_map_put(&seen->recent, id, entry))
		free(entry);
	pthread_mutex_unlock(&seen->lock);
}

/* Under the lock. */
static const struct entry *find(const struct seen_code *seen, uint64_t id)
{
	return id_map_get(&seen->recent, id) ?: id_map_get(&seen->older, id);
}

void seen_code_add_binary(struct seen_code *seen, struct mapping *mapping, int32_t pid)
{
	const struct module *module = &mapping->module;
	if (module->kind != MODULE_FILE || (module->id.size == 0 && module->file_bytes == 0))
		return;
	mapping->seen_hash = mapping->seen_hash ?: seen_code_hash(seen, module, mapping->path);

	/* At rest, each chunk brings the same ones again. */
	pthread_mutex_lock(&seen->lock);
	const struct entry *known = id_map_get(&seen->recent, mapping->seen_hash);
	bool is_current = known && known->pid == pid;
	pthread_mutex_unlock(&seen->lock);
	size_t path_bytes = is_current ? 0 : strlen(mapping->path) + 1;
	if (!is_current && path_bytes <= SEEN_PATH_MAX_BYTES)
		put(seen, mapping->seen_hash, pid, mapping, sizeof(*mapping) + path_bytes);
}

struct mapping *seen_code_find_binary(struct seen_code *seen, uint64_t hash, int32_t *ret_pid)
{
	pthread_mutex_lock(&seen->lock);
	const struct entry *entry = find(seen, hash | BINARY_BIT);
	struct mapping *copy = entry ? malloc(entry->size) : NULL;
	if (copy) {
		memcpy(copy, entry->bytes, entry->size);
		copy->files = NULL;
		*ret_pid = entry->pid;
	}
	pthread_mutex_unlock(&seen->lock);
	return copy;
}

size_t seen_code_list_binaries(struct seen_code *seen, int32_t pid, uint64_t *ret, size_t max)
{
	size_t n = 0;
	pthread_mutex_lock(&seen->lock);
	const struct id_map *both[] = { &seen->recent, &seen->older };
	array_foreach(entries, both)
		id_map_foreach(slot, *entries)
			if ((slot->id & BINARY_BIT) && ((struct entry *)slot->value)->pid == pid &&
			    n < max)
				ret[n++] = slot->id;
	pthread_mutex_unlock(&seen->lock);
	return n;
}

bool seen_code_find_process(struct seen_code *seen, int32_t pid, struct seen_process *ret)
{
	pthread_mutex_lock(&seen->lock);
	const struct entry *entry = find(seen, (uint32_t)pid);
	if (entry)
		memcpy(ret, entry->bytes, entry->size);
	pthread_mutex_unlock(&seen->lock);
	return entry != NULL;
}

int seen_process_open(struct jit_process *process, uint64_t alive_ns)
{
	process->realtime_minus_boot_ns = clock_read_ns(CLOCK_REALTIME) - clock_boot_ns();
	/* Before the check that it is the right process. */
	struct proc_status status;
	if (proc_read_status(process->pid, &status) < 0)
		return -1;
	int fd = jit_process_open(process, alive_ns);
	if (fd >= 0)
		process->own_pid = status.ns_pid ?: process->pid;
	return fd;
}

struct look {
	struct job job;
	struct jit_process process;
	uint64_t alive_ns;
	bool is_found;
};

static void run_look(struct job *job)
{
	struct look *look = container_of(job, struct look, job);
	_cleanup_close_ int fd = seen_process_open(&look->process, look->alive_ns);
	look->is_found = fd >= 0;
}

static bool look_up(struct job_queue *files, const struct module *module, struct jit_process *ret)
{
	struct look *look = malloc(sizeof(*look));
	if (!look)
		return false;
	*look = (struct look){
		{ run_look, .free = job_free, .key = (uint64_t)module->pid, .is_killable = true },
		{ .pid = module->pid },
		module->alive_ns,
	};
	if (job_run(files, &look->job, PROCESS_FILES_PATIENCE_NS) < 0)
		return false;
	bool is_found = look->is_found;
	*ret = look->process;
	free(look);
	return is_found;
}

void seen_code_add_process(struct seen_code *seen, struct job_queue *files,
			   const struct module *module, const char *dump_path)
{
	uint64_t now_ns = clock_boot_ns();
	seen->generated_ns = now_ns;
	struct seen_process known;
	/* One that has been seen since it ran its latest program needs no second look. */
	bool is_known = seen_code_find_process(seen, module->pid, &known) &&
			seen_process_lived_at(&known, module->alive_ns);
	if (!is_known && !look_up(files, module, &known.process))
		return;
	known.process.runtime = module->runtime;
	known.process.end_ns = now_ns;
	text_copy(known.dump_path, sizeof(known.dump_path), dump_path);
	put(seen, (uint32_t)module->pid, module->pid, &known,
	    offsetof(struct seen_process, dump_path) + strlen(known.dump_path) + 1);
}

uint64_t seen_code_generated_ns(struct seen_code *seen)
{
	return seen->generated_ns;
}

/* Beside the socket, where it lasts as long as the rings whose addresses it hides. */
static void share_key(const struct daemon *daemon, struct address_key *key)
{
	char path[PATH_MAX];
	const char *slash = strrchr(daemon->socket_path, '/');
	snprintf(path, sizeof(path), "%.*s" KEY_FILE,
		 slash ? (int)(slash + 1 - daemon->socket_path) : 0, daemon->socket_path);
	_cleanup_close_ int fd =
		open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
	    status.st_uid != geteuid() || (status.st_mode & 077))
		return;
	struct address_key earlier;
	if (fd_read_at(fd, &earlier, sizeof(earlier), 0) == 0)
		*key = earlier;
	else if (fd_write_all(fd, key, sizeof(*key)) < 0)
		unlink(path);
}

static int seen_code_start(struct daemon *daemon, void **ret_state, struct error *err)
{
	struct address_key keys[2];
	if (getrandom(keys, sizeof(keys), 0) != sizeof(keys))
		return error_set(err, -errno, "making a key");
	if (!daemon->is_private)
		share_key(daemon, &keys[0]);
	struct seen_code *seen = *ret_state = malloc(sizeof(*seen));
	if (!seen)
		return error_no_memory(err);
	*seen = (struct seen_code){ 1, keys[0], keys[1], .lock = PTHREAD_MUTEX_INITIALIZER };
	return 0;
}

static void seen_code_free(void *state, enum teardown how)
{
	seen_code_unref(state);
}

const struct daemon_service seen_code_service = {
	.name = "the names of generated code",
	.start = seen_code_start,
	.free = seen_code_free,
};
