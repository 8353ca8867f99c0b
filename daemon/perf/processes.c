#include "daemon/perf/processes.h"

#include <inttypes.h>

#include "common/base/buffer.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "daemon/perf/moved_code.h"
#include "daemon/perf/process_files.h"

#define MEASURE_EVERY_BYTES (PROCESSES_MAX_BYTES / 8)
#define KEEP_EXITED_NS (2 * NS_PER_S)
#define LOOK_AFTER_SUCCESS_NS NS_PER_S
#define LOOK_AFTER_FAILURE_NS (60 * NS_PER_S)
#define KEEP_IDLE_NS (120 * NS_PER_S)

/* What /proc showed of a process, while it is being checked against later records. */
struct reading {
	int32_t pid;
	struct address_space *space;
	bool is_void;
};

static void process_free(struct process *process)
{
	if (process)
		address_space_unref(process->space);
	free(process);
}

void processes_deinit(struct processes *processes)
{
	id_map_foreach(slot, &processes->by_pid)
		process_free(slot->value);
	id_map_deinit(&processes->by_pid);
}

void processes_forget(struct processes *processes, uint64_t until_ns)
{
	processes_deinit(processes);
	processes->blind_until_ns = MAX(processes->blind_until_ns, until_ns);
}

static void keep_within_limits(struct processes *processes)
{
	size_t size = 0;
	if (processes->unmeasured_bytes >= MEASURE_EVERY_BYTES) {
		processes->unmeasured_bytes = 0;
		id_map_foreach(slot, &processes->by_pid)
			size += address_space_share_bytes(((struct process *)slot->value)->space);
	}
	if (size > PROCESSES_MAX_BYTES || processes->by_pid.n_used >= PROCESSES_MAX)
		processes_deinit(processes);
}

static struct process *get_or_add(struct processes *processes, int32_t pid, uint64_t time_ns)
{
	keep_within_limits(processes);
	struct process *process = id_map_get(&processes->by_pid, (uint32_t)pid);
	if (!process) {
		process = calloc(1, sizeof(*process));
		if (!process || !id_map_put(&processes->by_pid, (uint32_t)pid, process)) {
			free(process);
			return NULL;
		}
		process->since_ns = time_ns;
	}
	process->used_ns = time_ns;
	return process;
}

static void add_mapping(struct address_space **space, const struct mapping_origin *origin)
{
	_cleanup_(mapping_unrefp) struct mapping *mapping = mapping_new(origin);
	if (moved_code_may_be_at(origin->path))
		moved_code_suspect(mapping, address_space_find(*space, origin->start));
	address_space_map(space, origin->start, origin->start + origin->size, mapping);
}

/* "55d0c8a2e000-55d0c8a43000 r-xp 00004000 fe:01 1234    /usr/bin/ls" */
static bool parse_line(const char *line, struct mapping_origin *ret)
{
	uint64_t end;
	unsigned major, minor;
	int path_at = 0;
	if (!line ||
	    sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %x:%x %" SCNu64 " %n",
		   &ret->start, &end, &ret->offset, &major, &minor, &ret->inode, &path_at) != 6 ||
	    path_at == 0 || end <= ret->start)
		return false;
	ret->size = end - ret->start;
	ret->device = (uint64_t)major << 32 | minor;
	ret->path = line + path_at;
	return true;
}

static bool is_executable(const char *line)
{
	const char *permissions = strchr(line, ' ');
	return permissions && strnlen(permissions, 4) == 4 && permissions[3] == 'x';
}

static void suspect_neighbour(struct mapping *copy, const char *line)
{
	struct mapping_origin origin = { .realtime_ns = copy->realtime_ns, .files = copy->files };
	_cleanup_(mapping_unrefp) struct mapping *neighbour =
		parse_line(line, &origin) ? mapping_new(&origin) : NULL;
	moved_code_suspect(copy, neighbour);
}

static struct address_space *read_maps(struct job_queue *files, int32_t pid, int32_t tid)
{
	struct mapping_origin origin = { .realtime_ns = clock_read_ns(CLOCK_REALTIME),
					 .files = files };
	_cleanup_buffer_ struct buffer maps = { 0 };
	if (!process_files_read_maps(files, pid, tid, &maps) || !buffer_text(&maps)[0])
		return NULL;

	struct address_space *space = NULL;
	char *rest = (char *)maps.data;
	for (char *before = NULL, *line = strsep(&rest, "\n"), *after; line;
	     before = line, line = after) {
		after = strsep(&rest, "\n");
		if (!is_executable(line) || !parse_line(line, &origin))
			continue;
		add_mapping(&space, &origin);
		struct mapping *added = address_space_find(space, origin.start);
		if (!added || !moved_code_may_be_at(origin.path))
			continue;
		/* A deleted binary is no copy of its own other segments. */
		const char *neighbours[] = { before, after };
		array_foreach(other, neighbours)
			if (*other && (!origin.path[0] || !text_ends_with(*other, origin.path)))
				suspect_neighbour(added, *other);
	}
	return space;
}

static bool starts_process(const struct perf_record *record)
{
	return (record->type == PERF_RECORD_FORK && record->pid != record->parent_pid) ||
	       (record->type == PERF_RECORD_COMM && record->is_exec);
}

static void undo_later_change(void *userdata, const struct perf_record *record)
{
	struct reading *reading = userdata;
	if (record->type == RECORD_RING_FULL || record->type == PERF_RECORD_LOST ||
	    (record->pid == reading->pid && starts_process(record)))
		reading->is_void = true;
	else if (record->pid == reading->pid && record->type == PERF_RECORD_MMAP2)
		address_space_map(&reading->space, record->mmap.start,
				  record->mmap.start + record->mmap.size, NULL);
}

static void complete(struct processes *processes, struct process *process, int32_t pid, int32_t tid)
{
	/* A thread's own entry is there even after the main thread has left. */
	struct reading reading = { .pid = pid, .space = read_maps(processes->files, pid, tid) };
	if (!reading.space && tid != pid)
		reading.space = read_maps(processes->files, pid, pid);
	if (reading.space)
		processes->look_ahead(processes->owner, undo_later_change, &reading);
	process->read_ns = clock_monotonic_ns();
	process->is_complete = reading.space && !reading.is_void;
	if (!process->is_complete) {
		address_space_unref(reading.space);
		return;
	}

	for (size_t i = 0; i < address_space_size(process->space); i++) {
		const struct region *known = &process->space->regions[i];
		address_space_map(&reading.space, known->start, known->end, known->mapping);
	}
	address_space_unref(process->space);
	process->space = reading.space;
	processes->unmeasured_bytes += address_space_share_bytes(process->space);
}

const struct process *processes_find(struct processes *processes, int32_t pid, int32_t tid,
				     uint64_t time_ns)
{
	if (pid <= 0 || time_ns < processes->blind_until_ns)
		return NULL;
	struct process *process = get_or_add(processes, pid, time_ns);
	/* A reading that failed may succeed for a sample that is later than it was. */
	if (process && !process->is_complete && time_ns >= process->read_ns)
		complete(processes, process, pid, tid);
	return process;
}

void processes_look_for(struct processes *processes, int32_t pid, int32_t tid, uint64_t time_ns,
			uint64_t address)
{
	struct process *process = id_map_get(&processes->by_pid, (uint32_t)pid);
	if (!process || !process->is_complete || time_ns < process->next_look_ns)
		return;
	complete(processes, process, pid, tid);
	process->is_complete = true; /* if that failed, what we knew still holds */
	process->next_look_ns =
		time_ns + (address_space_find(process->space, address) ? LOOK_AFTER_SUCCESS_NS
								       : LOOK_AFTER_FAILURE_NS);
}

bool processes_knows(const struct processes *processes, int32_t pid)
{
	const struct process *process = id_map_get(&processes->by_pid, (uint32_t)pid);
	return process && process->is_complete;
}

static void start_process(struct processes *processes, const struct perf_record *record)
{
	const struct process *parent = NULL;
	if (record->type == PERF_RECORD_FORK)
		parent = processes_find(processes, record->parent_pid, record->parent_pid,
					record->time_ns);
	struct address_space *space = parent ? address_space_ref(parent->space) : NULL;
	/* A parent that could not be read leaves its child to be read instead. */
	bool is_complete = record->type != PERF_RECORD_FORK || (parent && parent->is_complete);
	processes->unmeasured_bytes += address_space_size(space) * sizeof(struct region);

	struct process *process = get_or_add(processes, record->pid, record->time_ns);
	address_space_unref(process ? process->space : space);
	if (process)
		*process = (struct process){
			.space = space,
			.since_ns = record->time_ns,
			.used_ns = record->time_ns,
			.is_complete = is_complete,
		};
}

static void apply_mmap(struct processes *processes, const struct perf_record *record)
{
	struct mapping_origin origin = {
		.start = record->mmap.start,
		.size = record->mmap.size,
		.offset = record->mmap.offset,
		.inode = record->mmap.inode,
		.id = record->mmap.id,
		.path = record->mmap.path,
		.files = processes->files,
	};
	uint64_t age_ns = clock_minus(clock_monotonic_ns(), record->time_ns);
	origin.realtime_ns = clock_minus(clock_read_ns(CLOCK_REALTIME), age_ns);
	struct process *process = get_or_add(processes, record->pid, record->time_ns);
	if (process)
		add_mapping(&process->space, &origin);
	processes->unmeasured_bytes +=
		sizeof(struct region) + sizeof(struct mapping) + strlen(origin.path);
}

void processes_apply(struct processes *processes, const struct perf_record *record)
{
	if (record->pid <= 0 || record->time_ns < processes->blind_until_ns)
		return;

	if (starts_process(record)) {
		start_process(processes, record);
	} else if (record->type == PERF_RECORD_MMAP2) {
		apply_mmap(processes, record);
	} else if (record->type == PERF_RECORD_EXIT && record->pid == record->tid) {
		/* It is still sampled on its way out, and its other threads may go on. */
		struct process *process = id_map_get(&processes->by_pid, (uint32_t)record->pid);
		if (process)
			process->has_exited = true;
	}
}

void processes_prune(struct processes *processes, uint64_t time_ns)
{
	struct id_map kept = { 0 };
	id_map_foreach(slot, &processes->by_pid) {
		struct process *process = slot->value;
		uint64_t keep_ns = process->has_exited ? KEEP_EXITED_NS : KEEP_IDLE_NS;
		if (process->used_ns + keep_ns < time_ns || !id_map_put(&kept, slot->id, process))
			process_free(process);
	}
	id_map_deinit(&processes->by_pid);
	processes->by_pid = kept;
}
