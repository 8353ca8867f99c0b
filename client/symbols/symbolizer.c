#include "client/symbols/symbolizer.h"

#include <inttypes.h>
#include <libiberty/demangle.h>
#include <limits.h>

#include "client/base/pool.h"
#include "client/symbols/binary_search.h"
#include "client/symbols/jit_map.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"

/* File times come from a coarser clock than trace times. */
#define MTIME_SLACK_NS (20 * NS_PER_MS)

const struct option_row symbol_options[] = { SYMBOL_OPTION_ROWS, { 0 } };

/* Where the names of one binary, or of one process's generated code, come from. */
struct name_source {
	struct binary binary;
	struct jit_map jit;
};

struct symbolizer {
	const struct trace_file *file;
	struct binary_search search;
	struct stack_set identities; /* modules, without what tells their mappings apart */
	struct id_map sources; /* by the number of the identity */
	struct interner names, warnings;
	struct id_map demangled; /* from a binary's string to one of `names` */
};

static int add_folder(struct symbolizer *symbolizer, const char *folder, struct error *err)
{
	_cleanup_(closedirp) DIR *dir = opendir(folder);
	if (!dir)
		return error_set(err, -errno, "opening the --symbols folder %s", folder);
	return interner_text(&symbolizer->search.folders, folder) ? 0 : error_no_memory(err);
}

int symbolizer_new(const struct invocation *call, const struct trace_file *file,
		   struct symbolizer **ret, struct error *err)
{
	_cleanup_(symbolizer_freep) struct symbolizer *symbolizer = calloc(1, sizeof(*symbolizer));
	if (!symbolizer)
		return error_no_memory(err);
	symbolizer->file = file;

	for (size_t i = 0; i < call->n_options; i++) {
		const struct given_option *option = &call->options[i];
		int r = text_equal(option->row->name, "symbols")
				? add_folder(symbolizer, option->value, err)
				: 0;
		if (r < 0)
			return r;
	}
	symbolizer->search.use_debuginfod = invocation_option(call, "debuginfod") != NULL;
	if (symbolizer->search.use_debuginfod && text_is_empty(getenv("DEBUGINFOD_URLS")))
		return error_say(err, USAGE_ERROR,
				 "--debuginfod needs a server: set DEBUGINFOD_URLS to its address");
	*ret = take_ptr(symbolizer);
	return 0;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	id_map_foreach(slot, &symbolizer->sources) {
		struct name_source *source = slot->value;
		binary_deinit(&source->binary);
		jit_map_deinit(&source->jit);
		free(source);
	}
	id_map_deinit(&symbolizer->sources);
	id_map_deinit(&symbolizer->demangled);
	interner_deinit(&symbolizer->names);
	interner_deinit(&symbolizer->warnings);
	stack_set_deinit(&symbolizer->identities);
	binary_search_deinit(&symbolizer->search);
	free(symbolizer);
}

void symbolizer_add_store(struct symbolizer *symbolizer, const char *folder)
{
	if (folder[0])
		interner_text(&symbolizer->search.stores, folder);
}

const struct interner *symbolizer_warnings(const struct symbolizer *symbolizer)
{
	return &symbolizer->warnings;
}

/* Reads the map unless it is older than `min_mtime_ns`, or neither root's nor `owner`'s. */
static bool read_jit_map(struct jit_map *map, const char *path, uint64_t min_mtime_ns,
			 uint32_t owner, struct buffer *warning)
{
	struct stat status;
	_cleanup_close_ int fd = elf_file_open(path, &status);
	if (fd < 0)
		return false;

	const char *fault = NULL;
	if (elf_file_mtime_ns(&status) + MTIME_SLACK_NS < min_mtime_ns)
		fault = "is older than the process";
	else if (owner != TASK_UID_UNKNOWN && status.st_uid != owner && status.st_uid != 0)
		fault = "belongs to another user than the process";
	else if ((uint64_t)status.st_size > JIT_MAP_MAX_BYTES)
		fault = "is larger than 512 MiB";
	if (fault) {
		buffer_clear(warning);
		buffer_printf(warning, "%s %s, and was not used", path, fault);
		return false;
	}

	uint8_t *room = buffer_reserve(&map->text, (size_t)status.st_size);
	if (!room || fd_read_at(fd, room, (size_t)status.st_size, 0) < 0)
		return false;
	map->text.size = (size_t)status.st_size;
	if (!jit_map_parse(map))
		jit_map_deinit(map);
	return true;
}

static bool is_this_boot(const struct trace_file *file)
{
	_cleanup_buffer_ struct buffer id = { 0 };
	const char *recorded = file->header->host ? file->header->host->boot_id : "";
	return recorded[0] &&
	       file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB, &id, NULL) == 0 &&
	       text_after(buffer_text(&id), recorded);
}

static void find_jit_map(const struct symbolizer *symbolizer, const struct module *module,
			 struct jit_map *map, struct buffer *warning)
{
	const struct trace_file *file = symbolizer->file;
	const struct task *task = task_table_find(file->tasks, module->pid, module->alive_ns);
	int32_t own_pid = task && task->ns_pid ? task->ns_pid : module->pid;

	char path[PATH_MAX];
	for (size_t i = 0; i < symbolizer->search.folders.n_items; i++) {
		const char *folder = symbolizer->search.folders.items[i]->bytes;
		snprintf(path, sizeof(path), "%s/perf-%d.map", folder, module->pid);
		if (read_jit_map(map, path, 0, TASK_UID_UNKNOWN, warning))
			return;
	}

	/* Pids mean nothing on another machine, or after a reboot. */
	if (!task || !is_this_boot(file))
		return;
	uint64_t born_ns = trace_file_realtime_ns(file, task->start_ns);
	snprintf(path, sizeof(path), "/proc/%d/root/tmp/perf-%d.map", module->pid, own_pid);
	if (task->end_ns == 0 && read_jit_map(map, path, born_ns, task->uid, warning))
		return;
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", module->pid);
	if (own_pid == module->pid)
		read_jit_map(map, path, born_ns, task->uid, warning);
}

/* NULL when memory is out. */
static struct name_source *source_of(struct symbolizer *symbolizer, const struct module *module)
{
	struct module identity = *module;
	identity.map_offset = identity.map_bytes = 0;
	uint32_t id = stack_set_add_module(&symbolizer->identities, &identity, module_path(module));
	struct name_source *source = id_map_get(&symbolizer->sources, id);
	if (source || !id)
		return source;

	source = calloc(1, sizeof(*source));
	if (!source || !id_map_put(&symbolizer->sources, id, source)) {
		free(source);
		return NULL;
	}

	_cleanup_buffer_ struct buffer warning = { 0 };
	if (module->kind == MODULE_JIT)
		find_jit_map(symbolizer, module, &source->jit, &warning);
	else if (module->kind == MODULE_FILE || module->kind == MODULE_VDSO)
		binary_search_run(&symbolizer->search, module, &source->binary, &warning);

	bool is_new = false;
	if (warning.size > 0)
		interner_add(&symbolizer->warnings, warning.data, warning.size, &is_new);
	if (is_new)
		log_warning("%s", buffer_text(&warning));
	return source;
}

static int index_source(void *userdata, void *worker, size_t job, struct error *err)
{
	const struct symbolizer *symbolizer = userdata;
	struct name_source *source = id_map_get(&symbolizer->sources, job + 1);
	if (source)
		binary_index(&source->binary);
	return 0;
}

int symbolizer_prepare(struct symbolizer *symbolizer, const struct stack_set *set,
		       const bool *wanted_by_module, unsigned n_threads, struct error *err)
{
	for (uint32_t id = 1; id <= set->modules.n_items; id++)
		if (wanted_by_module[id] && !source_of(symbolizer, stack_set_module(set, id)))
			return error_no_memory(err);
	struct pool_work work = { n_threads, symbolizer, .worker_bytes = 1, .run = index_source };
	return pool_run(&work, symbolizer->identities.modules.n_items, err);
}

static const char *demangle(struct symbolizer *symbolizer, const char *name)
{
	if (!name || (name[0] != '_' && !strchr(name, '@')))
		return name;
	const char *known = id_map_get(&symbolizer->demangled, (uintptr_t)name);
	if (known)
		return known;

	/* Rust first, because its older names are valid C++ ones too. */
	_cleanup_free_ char *bare = strndup(name, strcspn(name, "@")); /* without its version */
	_cleanup_free_ char *plain = bare ? rust_demangle(bare, DMGL_NO_OPTS) : NULL;
	if (bare && !plain)
		plain = cplus_demangle_v3(bare, DMGL_ANSI);
	known = bare ? interner_text(&symbolizer->names, plain ? plain : bare) : NULL;
	if (!known || !id_map_put(&symbolizer->demangled, (uintptr_t)name, (void *)known))
		return name;
	return known;
}

static void find_places(struct symbolizer *symbolizer, const struct module *module, uint64_t offset,
			struct places *ret)
{
	struct name_source *source = source_of(symbolizer, module);
	const Tracedd__Host *host = symbolizer->file->header->host;
	if (source && module->kind == MODULE_JIT) {
		ret->items[0] = (struct place){ .function = jit_map_find(&source->jit, offset) };
		ret->n_items = ret->items[0].function != NULL;
	} else if (source) {
		binary_find(&source->binary, module, offset,
			    host && host->page_bytes ? host->page_bytes : 4 * KIB, ret);
		for (size_t i = 0; i < ret->n_items; i++)
			ret->items[i].function = demangle(symbolizer, ret->items[i].function);
	}
}

size_t symbolizer_expand(struct symbolizer *symbolizer, const struct stack_set *from,
			 uint32_t frame, struct stack_set *to, uint32_t ret[INLINE_DEPTH_MAX])
{
	const struct frame *raw = stack_set_frame(from, frame);
	const struct module *module = stack_set_module(from, raw->module);
	struct places places;
	places.n_items = 0;
	if (!raw->name)
		find_places(symbolizer, module, raw->offset, &places);
	if (places.n_items == 0) {
		ret[0] = to == from ? frame : stack_set_copy_frame(to, from, frame);
		return 1;
	}

	struct frame named = { .offset = raw->offset, .module = raw->module };
	if (to != from)
		named.module = stack_set_add_module(to, module, module_path(module));
	for (size_t i = 0; i < places.n_items; i++) {
		const struct place *place = &places.items[i];
		named.name = stack_set_add_text(
			to, text_is_empty(place->function) ? "[unnamed]" : place->function);
		named.source = stack_set_add_text(to, place->source);
		named.line = place->line & INT32_MAX;
		named.inlined = i > 0;
		ret[i] = stack_set_add_frame(to, &named);
	}
	return places.n_items;
}

void symbolizer_put_label(struct symbolizer *symbolizer, const struct stack_set *set,
			  const struct frame *frame, struct buffer *out)
{
	const struct module *module = stack_set_module(set, frame->module);
	if (module->kind != MODULE_FILE) {
		buffer_put_text(out, module_name(module));
		return;
	}
	const struct name_source *source = source_of(symbolizer, module);
	bool by_id = module->id.size > 0 && !(source && binary_is_found(&source->binary));
	buffer_printf(out, "%s+0x%" PRIx64,
		      by_id ? build_id_format(&module->id).text : module_name(module),
		      frame->offset);
}
