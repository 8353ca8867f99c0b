#include "daemon/perf/mapping.h"

#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/elf/elf_file.h"
#include "common/elf/segments.h"
#include "daemon/perf/process_files.h"

#define RETRY_NS (2 * NS_PER_S)

enum module_kind mapping_kind_of(const char *path)
{
	static const char *const anonymous[] = { "//anon",    "[anon",		"[heap]", "[stack",
						 "/dev/zero", "/anon_hugepage", "/SYSV" };
	array_foreach(prefix, anonymous)
		if (text_after(path, *prefix))
			return MODULE_JIT;
	if (text_equal(path, "[vdso]"))
		return MODULE_VDSO;
	return path[0] == '/' ? MODULE_FILE : path[0] ? MODULE_UNKNOWN : MODULE_JIT;
}

struct mapping *mapping_new(const struct mapping_origin *origin)
{
	size_t path_bytes = strlen(origin->path);
	if (text_ends_with(origin->path, MAPPING_DELETED))
		path_bytes -= strlen(MAPPING_DELETED);
	struct mapping *mapping = calloc(1, sizeof(*mapping) + path_bytes + 1);
	if (!mapping)
		return NULL;

	memcpy(mapping->path, origin->path, path_bytes);
	mapping->n_references = 1;
	mapping->start = origin->start;
	mapping->size = origin->size;
	mapping->inode = origin->inode;
	mapping->device = origin->device;
	mapping->files = origin->files;
	mapping->realtime_ns = origin->realtime_ns;
	mapping->module.kind = mapping_kind_of(mapping->path);
	mapping->is_identified = mapping->module.kind != MODULE_FILE || origin->id.size > 0;
	if (mapping->module.kind == MODULE_FILE) {
		mapping->module.id = origin->id;
		mapping->module.map_offset = origin->offset;
		mapping->module.map_bytes = origin->size;
	}
	return mapping;
}

struct mapping *mapping_ref(struct mapping *mapping)
{
	mapping->n_references++;
	return mapping;
}

void mapping_unref(struct mapping *mapping)
{
	if (!mapping || --mapping->n_references > 0)
		return;
	array_foreach(suspect, mapping->suspects)
		mapping_unref(*suspect);
	mapping_unref(mapping->original);
	free(mapping);
}

static bool is_on_overlay(int fd)
{
	struct statfs system;
	return fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

static uint64_t read_code_bytes(int fd)
{
	struct segments segments;
	segments_read(fd, &segments);
	return segments_code_bytes(&segments);
}

static bool is_the_file(const struct mapping *mapping, int fd, const struct stat *status,
			bool is_mapped_now)
{
	if (mapping->module.id.size > 0) {
		struct build_id id = build_id_read(fd);
		uint64_t code_bytes = mapping->module.code_bytes;
		return build_id_equal(&id, &mapping->module.id) &&
		       (code_bytes == 0 || code_bytes == read_code_bytes(fd));
	}
	if (mapping->is_identified && (elf_file_mtime_ns(status) != mapping->module.file_mtime_ns ||
				       (uint64_t)status->st_size != mapping->module.file_bytes))
		return false;

	/* An inode's number is reused, and its content may be rewritten; either moves its ctime. */
	uint64_t changed_ns =
		(uint64_t)status->st_ctim.tv_sec * NS_PER_S + (uint64_t)status->st_ctim.tv_nsec;
	bool is_unchanged = changed_ns <= mapping->realtime_ns;
	if (status->st_ino == mapping->inode)
		return is_unchanged ||
		       (is_mapped_now && elf_file_mtime_ns(status) <= mapping->realtime_ns);
	/* overlayfs may report the number of one layer in a mapping, and of another in stat(). */
	return is_mapped_now && is_unchanged && is_on_overlay(fd);
}

static int open_candidate(const struct mapping *mapping, const char *path, bool is_mapped_now,
			  struct stat *ret_status)
{
	_cleanup_close_ int fd = elf_file_open(path, ret_status);
	return fd >= 0 && is_the_file(mapping, fd, ret_status, is_mapped_now) ? take_fd(fd) : -1;
}

/* Whether the process's mapping at our address has our path: it may have run another program. */
static bool leads_to(const char *link, const struct mapping *mapping)
{
	char target[PATH_MAX] = "";
	if (readlink(link, target, sizeof(target) - 1) < 0)
		return false;
	if (text_ends_with(target, MAPPING_DELETED))
		target[strlen(target) - strlen(MAPPING_DELETED)] = '\0';
	return text_ends_with(target, mapping->path);
}

/* Stands for the file system, and is above every pid. The kernel's records name no device. */
static uint64_t key_of(const struct mapping *mapping)
{
	size_t folder_bytes = (size_t)(strrchr(mapping->path, '/') - mapping->path);
	return (mapping->device ?: text_hash(mapping->path, folder_bytes)) | UINT64_C(1) << 63;
}

/* -EBUSY if its file system is known to hang. */
static int open_file(struct job *job, const struct mapping *mapping, int32_t pid,
		     struct stat *ret_status)
{
	char path[PATH_MAX + 64];
	snprintf(path, sizeof(path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
		 mapping->start + mapping->module.map_bytes);
	bool is_mapped = leads_to(path, mapping); /* this waits for the mmap lock */
	if (!job_switch_key(job, key_of(mapping)))
		return -EBUSY;
	int fd = is_mapped ? open_candidate(mapping, path, true, ret_status) : -1;

	snprintf(path, sizeof(path), "/proc/%d/exe", pid);
	if (fd < 0 && leads_to(path, mapping))
		fd = open_candidate(mapping, path, true, ret_status);

	/* As the process sees it; and once that has gone, as we do and as the host does. */
	snprintf(path, sizeof(path), "/proc/%d/root%s", pid, mapping->path);
	if (fd < 0)
		fd = open_candidate(mapping, path, false, ret_status);
	if (fd < 0)
		fd = open_candidate(mapping, mapping->path, false, ret_status);
	snprintf(path, sizeof(path), "/proc/1/root%s", mapping->path);
	return fd >= 0 ? fd : open_candidate(mapping, path, false, ret_status);
}

struct examination {
	struct job job;
	struct mapped_file file;
	void (*examine)(const struct mapped_file *file,
			void *data); /* without one, it stays open */
	bool is_done;
	_Alignas(uint64_t) uint8_t data[];
};

static void run_examination(struct job *job)
{
	struct examination *own = container_of(job, struct examination, job);
	struct mapped_file *file = &own->file;
	file->fd = open_file(job, file->mapping, file->pid, &file->status);
	own->is_done = file->fd != -EBUSY;
	if (own->is_done && own->examine) {
		own->examine(file, own->data);
		closep(&file->fd);
	}
}

static void examination_free(struct job *job)
{
	struct examination *own = container_of(job, struct examination, job);
	closep(&own->file.fd);
	free((struct mapping *)own->file.mapping);
	free(own);
}

/* NULL if it has not run. */
static struct examination *run_with_file(const struct mapping *mapping, int32_t pid,
					 void (*examine)(const struct mapped_file *, void *),
					 const void *data, size_t data_bytes)
{
	size_t mapping_bytes = offsetof(struct mapping, path) + strlen(mapping->path) + 1;
	_cleanup_free_ struct mapping *copy = malloc(sizeof(*copy) + mapping_bytes);
	struct examination *own = copy ? malloc(sizeof(*own) + data_bytes) : NULL;
	if (!own)
		return NULL;
	memcpy(copy, mapping, mapping_bytes);
	*own = (struct examination){
		{ run_examination, .free = examination_free, .key = (uint64_t)pid },
		{ take_ptr(copy), pid, -1 },
		examine,
	};
	if (data_bytes)
		memcpy(own->data, data, data_bytes);
	return job_run(mapping->files, &own->job, PROCESS_FILES_PATIENCE_NS) == 0 ? own : NULL;
}

int mapping_open(const struct mapping *mapping, int32_t pid)
{
	struct examination *own = mapping->module.kind == MODULE_FILE
					  ? run_with_file(mapping, pid, NULL, NULL, 0)
					  : NULL;
	if (!own)
		return -1;
	int fd = take_fd(own->file.fd);
	examination_free(&own->job);
	return MAX(fd, -1);
}

bool mapping_examine(const struct mapping *mapping, int32_t pid,
		     void (*examine)(const struct mapped_file *file, void *data), void *data,
		     size_t data_bytes)
{
	struct examination *own = run_with_file(mapping, pid, examine, data, data_bytes);
	if (!own)
		return false;
	bool is_done = own->is_done;
	memcpy(data, own->data, data_bytes);
	examination_free(&own->job);
	return is_done;
}

static void describe(const struct mapped_file *file, void *data)
{
	struct module *module = data;
	if (file->fd >= 0 && module->id.size == 0)
		module->id = build_id_read(file->fd);
	if (module->id.size > 0) {
		module->code_bytes = read_code_bytes(file->fd);
	} else if (text_after(file->mapping->path, "/memfd:")) {
		/* Some runtimes map their generated code twice: to write it, and to run it. */
		*module = (struct module){ .kind = MODULE_JIT };
	} else if (file->fd >= 0) {
		module->file_bytes = (uint64_t)file->status.st_size;
		module->file_mtime_ns = elf_file_mtime_ns(&file->status);
	}
}

static void complete_module(struct mapping *mapping, int32_t pid)
{
	if (mapping->retry_ns && clock_boot_ns() < mapping->retry_ns)
		return;
	if (!mapping_examine(mapping, pid, describe, &mapping->module, sizeof(mapping->module))) {
		mapping->retry_ns = clock_boot_ns() + RETRY_NS;
		return;
	}
	mapping->is_identified = mapping->is_measured = true;
	/* These may have been given while the file hung. */
	mapping->seen_hash = 0;
	mapping->in_chunk[0] = mapping->in_chunk[1] = (struct mapping_memo){ 0 };
	if (mapping->in_unwinder.number == 0)
		mapping->in_unwinder = (struct mapping_memo){ 0 };
}

void mapping_identify(struct mapping *mapping, int32_t pid)
{
	if (!mapping->is_identified)
		complete_module(mapping, pid);
}

void mapping_measure(struct mapping *mapping, int32_t pid)
{
	if (!mapping->is_measured && mapping->module.id.size > 0)
		complete_module(mapping, pid);
}
