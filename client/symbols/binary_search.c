#include "client/symbols/binary_search.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <limits.h>
#include <stdarg.h>

#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/elf/segments.h"

#define DEBUG_FOLDER "/usr/lib/debug"
#define DEFAULT_STORE "/var/lib/tracedd/.binaries"
#define LISTING_FILES_MAX 200000
#define LISTING_DEPTH_MAX 32

struct listed_binary {
	struct build_id id;
	char *path;
};

struct debuginfod {
	debuginfod_client *client; /* NULL if the library cannot be used */
	__typeof__(debuginfod_end) *end;
	__typeof__(debuginfod_find_debuginfo) *find_debuginfo, *find_executable;
};

/* One search, and the first candidate that it had to turn down. */
struct attempt {
	const struct module *module;
	struct binary *binary;
	struct build_id_text hex;
	char rejected_path[PATH_MAX];
	struct build_id rejected_id;
	int open_error; /* of the recorded path */
};

void binary_search_deinit(struct binary_search *search)
{
	interner_deinit(&search->folders);
	interner_deinit(&search->stores);
	for (size_t i = 0; i < search->n_listed; i++)
		free(search->listed[i].path);
	free(search->listed);
	if (search->debuginfod && search->debuginfod->client)
		search->debuginfod->end(search->debuginfod->client);
	free(search->debuginfod);
}

/*
 * Whether a mapping could be of this file's code. It may be a part of a segment, since mprotect()
 * splits mappings, and one that begins at the file's start may cover all of it.
 */
static bool could_be_mapped(const struct module *module, const struct segments *segments)
{
	uint64_t end = module->map_offset + module->map_bytes;
	/* The page size is not known here, but it divides both. */
	uint64_t page_bytes = (module->map_offset | end) & -(module->map_offset | end);
	for (size_t i = 0; i < segments->n_items; i++) {
		const Elf64_Phdr *segment = &segments->items[i];
		/* A debug file has no offsets, and a program may make its data executable. */
		if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_X | PF_W)) &&
		    ((segment_is_code(segment) && segment->p_filesz < segment->p_memsz) ||
		     (segment->p_offset < module->map_offset + page_bytes &&
		      end < segment->p_offset + segment->p_memsz + page_bytes)))
			return true;
	}
	return module->map_offset == 0;
}

bool binary_code_agrees(const struct module *module, int fd)
{
	struct segments segments;
	segments_read(fd, &segments);
	return module->code_bytes ? module->code_bytes == segments_code_bytes(&segments)
				  : could_be_mapped(module, &segments);
}

static bool matches(const struct module *module, const struct build_id *id,
		    const struct stat *status)
{
	if (module->id.size > 0)
		return build_id_equal(&module->id, id);
	/* Older recorders did not note Go's build ids. */
	return (id->size == 0 || id->size == BUILD_ID_GO_BYTES) &&
	       (uint64_t)status->st_size == module->file_bytes &&
	       elf_file_mtime_ns(status) == module->file_mtime_ns;
}

/* Gives a negative errno if the file cannot be opened. */
_printf_(2, 3) static int try_path(struct attempt *attempt, const char *format, ...)
{
	if (binary_is_complete(attempt->binary))
		return 0;

	char path[PATH_MAX];
	va_list arguments;
	va_start(arguments, format);
	int length = vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);

	struct stat status;
	_cleanup_close_ int fd =
		(size_t)length < sizeof(path) ? elf_file_open(path, &status) : -ENAMETOOLONG;
	if (fd < 0)
		return fd;

	struct build_id id = build_id_read(fd);
	if (matches(attempt->module, &id, &status) && binary_code_agrees(attempt->module, fd))
		return binary_add_file(attempt->binary, fd) ? 0 : -ENOEXEC;
	if (!attempt->rejected_path[0]) {
		text_copy(attempt->rejected_path, sizeof(attempt->rejected_path), path);
		attempt->rejected_id = id;
	}
	return 0;
}

static void try_by_id(struct attempt *attempt, const char *folder)
{
	const char *hex = attempt->hex.text;
	if (hex[0]) {
		try_path(attempt, "%s/%s", folder, hex);
		try_path(attempt, "%s/.build-id/%.2s/%s", folder, hex, hex + 2);
		try_path(attempt, "%s/.build-id/%.2s/%s.debug", folder, hex, hex + 2);
	}
}

static void try_debug_link(struct attempt *attempt)
{
	const char *link = binary_debug_link(attempt->binary);
	const char *path = module_path(attempt->module);
	int folder_length = (int)(module_name(attempt->module) - path);
	if (link && attempt->hex.text[0]) {
		try_path(attempt, "%.*s%s", folder_length, path, link);
		try_path(attempt, "%.*s.debug/%s", folder_length, path, link);
		try_path(attempt, DEBUG_FOLDER "%.*s%s", folder_length, path, link);
	}
}

static void list_file(struct binary_search *search, const char *path)
{
	struct stat status;
	_cleanup_close_ int fd = elf_file_open(path, &status);
	struct build_id id = fd >= 0 ? build_id_read(fd) : (struct build_id){ 0 };
	if (id.size == 0 ||
	    !array_reserve(search->listed, search->listed_capacity, search->n_listed + 1))
		return;
	char *copy = strdup(path);
	if (copy)
		search->listed[search->n_listed++] = (struct listed_binary){ id, copy };
}

static void list_folder(struct binary_search *search, const char *folder, unsigned depth)
{
	_cleanup_(closedirp) DIR *dir = depth < LISTING_DEPTH_MAX ? opendir(folder) : NULL;
	for (struct dirent *entry; dir && (entry = readdir(dir));) {
		if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
			continue;
		if (search->n_visited++ == LISTING_FILES_MAX)
			log_warning("--symbols: looked at only the first %d files; name a smaller "
				    "folder",
				    LISTING_FILES_MAX);
		_cleanup_free_ char *path = NULL;
		if (search->n_visited > LISTING_FILES_MAX ||
		    asprintf(&path, "%s/%s", folder, entry->d_name) < 0)
			return;

		struct stat status;
		if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
			list_folder(search, path, depth + 1);
		else
			list_file(search, path);
	}
}

static void try_folders(struct binary_search *search, struct attempt *attempt)
{
	for (size_t i = 0; i < search->folders.n_items; i++) {
		const char *folder = search->folders.items[i]->bytes;
		try_by_id(attempt, folder);
		try_path(attempt, "%s/%s", folder, module_path(attempt->module));
		try_path(attempt, "%s/%s", folder, module_name(attempt->module));
	}
	if (!attempt->hex.text[0] || binary_is_complete(attempt->binary))
		return;

	for (size_t i = 0; i < search->folders.n_items && !search->is_listed; i++)
		list_folder(search, search->folders.items[i]->bytes, 0);
	search->is_listed = true;
	for (size_t i = 0; i < search->n_listed; i++)
		if (build_id_equal(&search->listed[i].id, &attempt->module->id))
			try_path(attempt, "%s", search->listed[i].path);
}

static struct debuginfod *debuginfod_load(void)
{
	struct debuginfod *api = calloc(1, sizeof(*api));
	void *library = api ? dlopen(DEBUGINFOD_SONAME, RTLD_NOW) : NULL;
	if (library) {
		__typeof__(debuginfod_begin) *begin = dlsym(library, "debuginfod_begin");
		api->end = dlsym(library, "debuginfod_end");
		api->find_debuginfo = dlsym(library, "debuginfod_find_debuginfo");
		api->find_executable = dlsym(library, "debuginfod_find_executable");
		if (begin && api->end && api->find_debuginfo && api->find_executable)
			api->client = begin();
	}
	if (api && !api->client)
		log_warning("--debuginfod: cannot load " DEBUGINFOD_SONAME
			    "; install libdebuginfod");
	return api;
}

static void fetch(struct attempt *attempt, debuginfod_client *client,
		  __typeof__(debuginfod_find_debuginfo) *find)
{
	const struct build_id *id = &attempt->module->id;
	_cleanup_free_ char *path = NULL;
	_cleanup_close_ int fd = find(client, id->bytes, id->size, &path);
	if (fd >= 0)
		try_path(attempt, "%s", path);
}

static void try_debuginfod(struct binary_search *search, struct attempt *attempt)
{
	if (!search->use_debuginfod || !attempt->hex.text[0] || binary_is_complete(attempt->binary))
		return;
	if (!search->debuginfod)
		search->debuginfod = debuginfod_load();
	const struct debuginfod *api = search->debuginfod;
	if (api && api->client)
		fetch(attempt, api->client, api->find_debuginfo);
	if (api && api->client && !attempt->binary->code)
		fetch(attempt, api->client, api->find_executable);
}

static void explain(const struct attempt *attempt, struct buffer *warning)
{
	const char *path = module_path(attempt->module), *hex = attempt->hex.text;
	if (binary_is_found(attempt->binary)) {
		if (!hex[0])
			buffer_printf(warning,
				      "%s has no build id, so it was recognised by size and mtime, "
				      "which is a weaker check",
				      path);
		return;
	}

	const struct build_id *found = &attempt->rejected_id;
	if (attempt->rejected_path[0] && hex[0] && build_id_equal(found, &attempt->module->id))
		buffer_printf(warning,
			      "%s is not the binary that was recorded: it has the same build id, "
			      "%s, but code of another size",
			      attempt->rejected_path, hex);
	else if (attempt->rejected_path[0] && hex[0])
		buffer_printf(warning,
			      "%s is not the binary that was recorded: its build id is %s, and the "
			      "trace has %s",
			      attempt->rejected_path,
			      found->size ? build_id_format(found).text : "missing", hex);
	else if (attempt->rejected_path[0])
		buffer_printf(warning,
			      "%s is not the binary that was recorded, which had no build id: its "
			      "size or mtime differs",
			      attempt->rejected_path);
	else
		buffer_printf(warning, "cannot read %s (build id %s): %s", path,
			      hex[0] ? hex : "missing", strerror(-attempt->open_error));
	buffer_put_text(warning,
			"; its frames have no names. Give the right file with --symbols DIR");
}

void binary_search_run(struct binary_search *search, const struct module *module,
		       struct binary *binary, struct buffer *warning)
{
	struct attempt attempt = { module, binary, build_id_format(&module->id) };
	if (module->id.size == 0 && module->file_bytes == 0) {
		if (module->kind == MODULE_FILE)
			buffer_printf(
				warning,
				"%s was gone before the recorder could identify it; its frames "
				"have no names",
				module_path(module));
		return;
	}

	if (module->kind == MODULE_FILE)
		attempt.open_error = try_path(&attempt, "%s", module_path(module));
	for (size_t i = 0; i < search->stores.n_items; i++)
		try_by_id(&attempt, search->stores.items[i]->bytes);
	try_by_id(&attempt, DEFAULT_STORE);
	try_by_id(&attempt, DEBUG_FOLDER);
	try_debug_link(&attempt);
	try_folders(search, &attempt);
	try_debuginfod(search, &attempt);
	if (module->kind == MODULE_FILE)
		explain(&attempt, warning);
}
