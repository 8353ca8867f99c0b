#include "client/symbols/jit_names.h"

#include <limits.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/stacks/runtime.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"
#define ADDRESS_MIN_DIGITS 6

void jit_names_deinit(struct jit_names *names)
{
	jit_dump_deinit(&names->dump);
	jit_map_deinit(&names->map);
}

static const char *read_map(struct jit_names *names, int fd, const struct jit_process *process)
{
	struct jit_map *map = &names->map;
	struct stat status;
	if (fstat(fd, &status) < 0)
		return "cannot be read";
	if ((uint64_t)status.st_size > JIT_MAP_MAX_BYTES)
		return "is larger than 512 MiB";
	uint8_t *room = buffer_reserve(&map->text, (size_t)status.st_size);
	if (room && fd_read_at(fd, room, (size_t)status.st_size, 0) < 0)
		return "cannot be read";
	map->text.size = room ? (size_t)status.st_size : 0;
	if (!jit_map_parse(map))
		return "does not fit in memory";

	names->map_reach = TIME_RANGE_ALL;
	uint64_t written_ns =
		clock_minus(elf_file_mtime_ns(&status), process->realtime_minus_boot_ns);
	if (process->runtime == RUNTIME_JVM)
		names->map_reach = (struct time_range){ clock_minus(written_ns, JVM_MAP_REACH_NS),
							written_ns + JVM_MAP_REACH_NS };
	return NULL;
}

void jit_names_read(struct jit_names *names, enum jit_file_kind kind, int fd,
		    const struct jit_process *process, struct buffer *warning)
{
	const char *fault = kind == JIT_MAP ? read_map(names, fd, process)
					    : jit_dump_read(&names->dump, fd, process);
	if (fault && kind == JIT_MAP)
		jit_map_deinit(&names->map);
	if (fault && warning->size == 0)
		buffer_printf(warning, "%s-%d.%s %s, and was not used",
			      kind == JIT_MAP ? "perf" : "jit", process->own_pid,
			      kind == JIT_MAP ? "map" : "dump", fault);
}

static struct jit_process process_of(const struct trace_file *file, const struct module *module,
				     const struct task *task)
{
	const Tracedd__Clocks *clocks = file->header->clocks;
	return (struct jit_process){
		.pid = module->pid,
		.own_pid = task && task->ns_pid ? task->ns_pid : module->pid,
		.uid = task ? task->uid : JIT_UID_UNKNOWN,
		.runtime = module->runtime,
		.start_ns = task ? task->start_ns : 0,
		.end_ns = task && task->end_ns ? task->end_ns : UINT64_MAX,
		.realtime_minus_boot_ns = trace_file_realtime_ns(file, file->end_ns) - file->end_ns,
		.boot_minus_monotonic_ns = clocks->boot_ns - clocks->monotonic_ns,
	};
}

/* The user vouches for these, and a copy has lost its owner and its time. */
static bool read_given(struct jit_names *names, struct jit_process process, const char *folder,
		       struct buffer *warning)
{
	process.runtime = RUNTIME_UNKNOWN;
	bool is_found = false;
	for (enum jit_file_kind kind = 0; kind < JIT_FILE_KINDS; kind++) {
		char path[PATH_MAX];
		struct stat status;
		snprintf(path, sizeof(path), kind == JIT_MAP ? "%s/perf-%d.map" : "%s/jit-%d.dump",
			 folder, process.pid);
		_cleanup_close_ int fd = elf_file_open(path, &status);
		if (fd >= 0)
			jit_names_read(names, kind, fd, &process, warning);
		is_found |= fd >= 0;
	}
	return is_found;
}

void jit_names_search(struct jit_names *names, const struct trace_file *file,
		      const struct module *module, const struct interner *folders,
		      bool is_this_boot, struct buffer *warning)
{
	const struct task *task = task_table_find(file->tasks, module->pid, module->alive_ns);
	struct jit_process process = process_of(file, module, task);
	for (size_t i = 0; i < folders->n_items; i++)
		if (read_given(names, process, folders->items[i]->bytes, warning))
			return;
	/* Pids mean nothing on another machine, or after a reboot. */
	if (!task || !is_this_boot)
		return;

	_cleanup_(jit_files_deinit) struct jit_files files = JIT_FILES_INIT;
	_cleanup_close_ int proc_fd = jit_process_open(&process, module->alive_ns);
	if (proc_fd >= 0)
		jit_files_find_live(&files, &process, proc_fd, module_path(module));
	/* Also for another user's process, whose view of the files is closed to us. */
	jit_files_find_left(&files, &process, "/", module_path(module));

	for (enum jit_file_kind kind = 0; kind < JIT_FILE_KINDS; kind++) {
		_cleanup_close_ int fd = handle_open(files.handles[kind]);
		if (fd >= 0)
			jit_names_read(names, kind, fd, &process, warning);
	}
	if (warning->size == 0 && names->dump.n_codes == 0 && names->map.symbols.n_symbols == 0)
		buffer_put_text(warning, files.fault);
}

bool jit_names_cover(const struct jit_names *names, uint64_t ts_ns)
{
	return names->dump.n_codes > 0 ||
	       (names->map.symbols.n_symbols > 0 && time_range_has(names->map_reach, ts_ns));
}

struct timed_name jit_names_find(const struct jit_names *names, uint64_t address, uint64_t ts_ns)
{
	struct timed_name found;
	struct time_range reach = names->map_reach;
	if (jit_dump_find(&names->dump, address, ts_ns, &found))
		return found;
	if (ts_ns < reach.from_ns)
		return (struct timed_name){ NULL, { 0, reach.from_ns } };
	if (ts_ns >= reach.to_ns)
		return (struct timed_name){ NULL, { reach.to_ns, UINT64_MAX } };
	return (struct timed_name){ jit_map_find(&names->map, address), reach };
}

void jit_name_put_censored(const char *name, struct buffer *out)
{
	/* V8 names a regular expression by its pattern, and a script by a URL that may hold it. */
	const char *end = strstr(name, " data:") ?: name + strlen(name);
	if (text_after(name, "RegExp"))
		end = name + strlen("RegExp");

	/* A JVM's hidden classes, such as those of lambdas, have an address in their name. */
	for (const char *at = name; at < end; at++) {
		size_t n_digits = text_after(at, "0x") ? strspn(at + 2, HEX_DIGITS) : 0;
		if (n_digits >= ADDRESS_MIN_DIGITS) {
			buffer_put_text(out, "0x");
			at += n_digits + 1;
		} else {
			buffer_put(out, at, 1);
		}
	}
}
