#include "daemon/perf/resolver.h"

#include <sys/utsname.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/kernel/syscalls.h"
#include "daemon/perf/module_watch.h"
#include "daemon/perf/moved_code.h"
#include "daemon/perf/open_chunk.h"
#include "daemon/perf/sleep_objects.h"
#include "daemon/perf/sleep_stacks.h"

#define CHUNK_FULL_BYTES MIB

struct resolver {
	struct resolver_setup setup;
	struct processes *processes;
	struct vdso vdso;
	struct unwinder *unwinder;
	struct chunk_codec *codec;
	struct open_chunk samples, waits;
	struct module_watch modules;
	struct futex_numbers futexes;
	struct utsname system;
	size_t chain_depth_max; /* of any stack that the kernel takes */
	struct resolver_counts counts;
};

/* A sample that is with the unwinder. */
struct unresolved {
	struct stack_sample sample;
	struct process_view process; /* holds its address space */
	uint64_t leaf;
	size_t n_kernel;
	uint64_t kernel[];
};

static void seal(struct resolver *resolver, struct open_chunk *chunk)
{
	open_chunk_seal(chunk, resolver->codec, resolver->setup.compression, resolver->setup.sink);
}

static void add_to_chunk(struct resolver *resolver, struct open_chunk *chunk,
			 const struct stack_sample *sample)
{
	open_chunk_add_sample(chunk, sample);
	if (stack_writer_size_bytes(&chunk->writer) >= CHUNK_FULL_BYTES)
		seal(resolver, chunk);
}

static void finish_sample(struct resolver *resolver, struct stack_sample sample,
			  const struct raw_stack *raw, enum stack_fault fault)
{
	sample.fault = fault;
	sample.stack = open_chunk_add_stack(&resolver->samples, raw, &sample.fault);
	add_to_chunk(resolver, &resolver->samples, &sample);
	resolver->counts.n_not_unwound += fault == STACK_NOT_UNWOUND;
}

static void take_unwound(void *userdata, void *cookie, const uint64_t *addresses,
			 size_t n_addresses, enum stack_fault fault)
{
	struct resolver *resolver = userdata;
	struct unresolved *unresolved = cookie;
	struct raw_stack raw = {
		.kernel = { unresolved->kernel, unresolved->n_kernel },
		.user = { n_addresses ? addresses : &unresolved->leaf, MAX(n_addresses, 1) },
		.process = unresolved->process,
		.is_kernel_cut = unresolved->n_kernel >= resolver->chain_depth_max,
		/* The other faults also end the whole stacks of code that has no unwind tables. */
		.is_user_cut = fault == STACK_COPY_EXHAUSTED || fault == STACK_TOO_DEEP ||
			       fault == STACK_NOT_UNWOUND,
	};
	finish_sample(resolver, unresolved->sample, &raw, fault);
	address_space_unref(unresolved->process.space);
	free(unresolved);
}

static struct open_chunk open_chunk_for(struct resolver *resolver, enum chunk_kind kind,
					const Tracedd__StackSource *source)
{
	return (struct open_chunk){
		.kernel_symbols = resolver->setup.kernel_symbols,
		.vdso = &resolver->vdso,
		.store = resolver->setup.store,
		.seen = resolver->setup.seen,
		.is_preset_alone = resolver->setup.is_preset_alone,
		.writer = { .kind = kind, .source = source },
	};
}

/* It cannot be changed while anything samples. */
static size_t read_chain_depth_max(void)
{
	_cleanup_buffer_ struct buffer text = { 0 };
	if (file_read(AT_FDCWD, "/proc/sys/kernel/perf_event_max_stack", KIB, &text, NULL) < 0)
		return PERF_MAX_STACK_DEPTH;
	return strtoul(buffer_text(&text), NULL, 10);
}

int resolver_new(const struct resolver_setup *setup, struct processes *processes,
		 struct resolver **ret, struct error *err)
{
	struct resolver *resolver = calloc(1, sizeof(*resolver));
	if (!resolver)
		return error_no_memory(err);
	resolver->setup = *setup;
	seen_code_ref(setup->seen);
	resolver->processes = processes;
	resolver->chain_depth_max = read_chain_depth_max();
	uname(&resolver->system);
	vdso_init(&resolver->vdso);
	resolver->samples = open_chunk_for(resolver, CHUNK_SAMPLES, setup->samples);
	resolver->waits = open_chunk_for(resolver, CHUNK_OFF_CPU, setup->waits);

	resolver->codec = chunk_codec_new();
	int r = resolver->codec ? 0 : error_no_memory(err);
	if (r >= 0 && setup->helper)
		r = unwinder_new(setup->helper, take_unwound, resolver, &resolver->unwinder, err);
	if (r < 0)
		resolver_free(resolver);
	else
		*ret = resolver;
	return r;
}

void resolver_free(struct resolver *resolver)
{
	if (!resolver)
		return;
	if (resolver->unwinder)
		unwinder_abandon(resolver->unwinder);
	unwinder_free(resolver->unwinder);
	open_chunk_deinit(&resolver->samples);
	open_chunk_deinit(&resolver->waits);
	chunk_codec_free(resolver->codec);
	module_watch_deinit(&resolver->modules);
	futex_numbers_deinit(&resolver->futexes);
	vdso_deinit(&resolver->vdso);
	seen_code_unref(resolver->setup.seen);
	free(resolver);
}

struct unwinder *resolver_unwinder(const struct resolver *resolver)
{
	return resolver->unwinder;
}

struct resolver_counts resolver_counts(const struct resolver *resolver)
{
	return resolver->counts;
}

uint64_t resolver_oldest_unresolved_ns(const struct resolver *resolver)
{
	const struct unresolved *oldest =
		resolver->unwinder ? unwinder_oldest(resolver->unwinder) : NULL;
	return oldest ? oldest->sample.ts_ns : UINT64_MAX;
}

void resolver_seal(struct resolver *resolver)
{
	seal(resolver, &resolver->samples);
	seal(resolver, &resolver->waits);
}

void resolver_follow_modules(struct resolver *resolver)
{
	if (!resolver->setup.kernel_symbols || !module_watch_refresh(&resolver->modules))
		return;
	/* An open chunk remembers the names of addresses. */
	resolver_seal(resolver);
	resolver->setup.kernel_symbols = resolver->samples.kernel_symbols =
		resolver->waits.kernel_symbols = resolver->modules.symbols;
}

/* `ts_ns` is the record's time on the trace's clock. */
static struct process_view view_of(struct resolver *resolver, int32_t pid, int32_t tid,
				   const struct perf_record *record, uint64_t ts_ns)
{
	const struct process *process =
		processes_find(resolver->processes, pid, tid, record->time_ns);
	if (!process)
		return (struct process_view){ 0 };
	return (struct process_view){ process->space, pid,
				      process->since_ns + (ts_ns - record->time_ns) };
}

/* The unwinder's number for the mapping's file: 0 if it has none, and -EAGAIN if it is busy. */
static int hand_over_binary(struct resolver *resolver, struct mapping *mapping, int32_t pid)
{
	mapping_identify(mapping, pid);
	bool is_vdso = mapping->module.kind == MODULE_VDSO &&
		       vdso_is_native(&resolver->vdso, mapping->start);
	if (!is_vdso && mapping->module.id.size == 0 && mapping->module.file_bytes == 0)
		return 0;

	/* With the path, or any user could spoil the unwinding of a binary by faking its id. */
	struct {
		struct module module;
		uint64_t path_hash;
	} key = { mapping->module, text_hash(mapping->path, strlen(mapping->path)) };
	int number = unwinder_find_binary(resolver->unwinder, &key, sizeof(key));
	if (number != -ENOENT)
		return number;

	_cleanup_close_ int fd = mapping_open(mapping, pid);
	if (fd < 0 && !is_vdso)
		return 0;
	return unwinder_add_binary(resolver->unwinder, &key, sizeof(key),
				   is_vdso ? resolver->vdso.fd : fd);
}

static bool describe_regions(struct resolver *resolver, const struct process_view *process,
			     struct unwind_job *job)
{
	uint64_t generation = unwinder_generation(resolver->unwinder);
	for (size_t i = 0; i < job->n_regions; i++) {
		const struct region *region = &process->space->regions[i];
		struct mapping *mapping = moved_code_origin(region->mapping, process->pid,
							    region->start / 2 + region->end / 2);
		if (mapping->in_unwinder.generation != generation) {
			int number = hand_over_binary(resolver, mapping, process->pid);
			if (number < 0)
				return false;
			mapping->in_unwinder =
				(struct mapping_memo){ generation, (uint32_t)number };
		}
		job->regions[i] = (struct unwind_region){
			.start = region->start,
			.end = region->end,
			.offset = region->start - mapping->start + mapping->module.map_offset,
			.binary = mapping->in_unwinder.number,
		};
	}
	return true;
}

static bool send_to_unwinder(struct resolver *resolver, const struct perf_record *record,
			     const struct stack_sample *sample, const struct raw_stack *raw)
{
	size_t stack_bytes = reader_left(&record->sample.stack);
	struct unwind_job *job = unwinder_reserve(
		resolver->unwinder, address_space_size(raw->process.space), stack_bytes);
	if (!job || !describe_regions(resolver, &raw->process, job))
		return false;
	struct unresolved *unresolved =
		malloc(sizeof(*unresolved) + raw->kernel.n * sizeof(uint64_t));
	if (!unresolved)
		return false;

	perf_record_registers(record, job->registers);
	memcpy(unwind_job_stack(job), record->sample.stack.at, stack_bytes);
	*unresolved =
		(struct unresolved){ *sample, raw->process, raw->user.items[0], raw->kernel.n };
	address_space_ref(raw->process.space);
	if (raw->kernel.n)
		memcpy(unresolved->kernel, raw->kernel.items, raw->kernel.n * sizeof(uint64_t));
	unwinder_submit(resolver->unwinder, unresolved);
	return true;
}

void resolver_add_sample(struct resolver *resolver, const struct perf_record *record,
			 const struct stack_sample *when)
{
	struct stack_sample sample = *when;
	sample.pid = MAX(record->pid, 0); /* -1 in a task's last moments */
	sample.tid = MAX(record->tid, 0);
	sample.weight = record->sample.period;
	sample.in_kernel = record->sample.in_kernel;

	struct raw_stack raw = { record->sample.kernel, record->sample.user, true };
	uint64_t registers[UNWIND_REGISTERS];
	if (record->sample.registers) {
		perf_record_registers(record, registers);
		raw.user = (struct addresses){ &registers[UNWIND_PC], 1 };
	}
	if (raw.user.n > 0)
		raw.process = view_of(resolver, record->pid, record->tid, record, sample.ts_ns);

	if (raw.user.n > 0 && !sample.in_kernel &&
	    !address_space_find(raw.process.space, raw.user.items[0])) {
		processes_look_for(resolver->processes, record->pid, record->tid, record->time_ns,
				   raw.user.items[0]);
		raw.process = view_of(resolver, record->pid, record->tid, record, sample.ts_ns);
	}

	/* The kernel's limit is on both parts together. Unless unwound, a copy gives only a leaf.
	 */
	raw.is_kernel_cut = raw.kernel.n >= resolver->chain_depth_max;
	raw.is_user_cut =
		record->sample.registers ||
		(raw.user.n > 0 && raw.kernel.n + raw.user.n >= resolver->chain_depth_max);
	if (raw.user.n > 0 && !address_space_find(raw.process.space, raw.user.items[0]))
		finish_sample(resolver, sample, &raw, STACK_UNMAPPED);
	else if (!record->sample.registers || !resolver->unwinder)
		finish_sample(resolver, sample, &raw, STACK_WHOLE);
	else if (!record->sample.is_native)
		finish_sample(resolver, sample, &raw, STACK_UNSUPPORTED);
	else if (!send_to_unwinder(resolver, record, &sample, &raw))
		finish_sample(resolver, sample, &raw, STACK_NOT_UNWOUND);
}

/* Whether the BPF program ran out of room for this stack. */
static bool is_full(const struct resolver *resolver, const struct perf_record *record,
		    enum sleep_stack which)
{
	size_t n = record->wait.stacks[which].n;
	if (which == SLEEPER_USER && (record->wait.fixed->flags & SLEEP_LACKS_SCHEDULER))
		return n > SLEEP_SHARED_USER_DEPTH;
	bool is_user = which == SLEEPER_USER || which == WAKER_USER;
	return n >= MIN(is_user ? SLEEP_USER_DEPTH : SLEEP_KERNEL_DEPTH, resolver->chain_depth_max);
}

static void add_sleeper_stack(struct resolver *resolver, const struct perf_record *record,
			      struct addresses kernel, struct stack_sample *sample)
{
	const struct sleep_record *sleep = record->wait.fixed;
	struct raw_stack raw = { kernel, record->wait.stacks[SLEEPER_USER], true };
	/*
	 * For a file that is being cut, a lone leaf is not worth reading the maps of every process
	 * that sleeps, least of all of one that is stuck on the lock of its maps.
	 */
	if ((sleep->flags & SLEEP_PENDING) && (sleep->flags & SLEEP_LACKS_SCHEDULER) &&
	    !processes_knows(resolver->processes, sleep->pid))
		raw.user.n = 0;
	if (raw.user.n > 0)
		raw.process = view_of(resolver, sleep->pid, sleep->tid, record, sample->ts_ns);
	raw.is_kernel_cut = is_full(resolver, record, SLEEPER_KERNEL);
	raw.is_user_cut = raw.user.n > 0 && is_full(resolver, record, SLEEPER_USER);
	sample->stack = open_chunk_add_stack(&resolver->waits, &raw, &sample->fault);
}

static void add_waker(struct resolver *resolver, const struct perf_record *record,
		      struct stack_sample *sample)
{
	const struct sleep_record *sleep = record->wait.fixed;
	struct raw_stack raw = {
		.kernel = waker_kernel_stack(resolver->setup.kernel_symbols, record, sample),
		.has_return_addresses = true,
	};
	if (sample->waker == WAKER_TASK) {
		sample->waker_pid = sleep->waker_pid;
		sample->waker_tid = sleep->waker_tid;
		if (sleep->flags & SLEEP_WAKER_IS_RECORDED)
			raw.user = record->wait.stacks[WAKER_USER];
	}
	if (raw.user.n > 0)
		raw.process = view_of(resolver, sleep->waker_pid, sleep->waker_tid, record,
				      sample->ts_ns);
	/* An interrupt's stack is whole at its entry, whatever it came upon. */
	struct addresses all = record->wait.stacks[WAKER_KERNEL];
	raw.is_kernel_cut = raw.kernel.n > 0 && is_full(resolver, record, WAKER_KERNEL) &&
			    raw.kernel.items + raw.kernel.n == all.items + all.n;
	raw.is_user_cut = raw.user.n > 0 && is_full(resolver, record, WAKER_USER);
	if (sample->waker != WAKER_PENDING && sample->waker != WAKER_UNKNOWN)
		sample->waker_stack = open_chunk_add_stack(&resolver->waits, &raw, &sample->fault);
}

/* From task_struct's own bits, which have kept their meaning since Linux 4.14. */
static enum sleep_state state_of(uint32_t bits)
{
	static const struct {
		uint32_t bits;
		enum sleep_state state;
	} states[] = {
		{ 0x1000, SLEEP_RT_LOCK },	{ 0x402, SLEEP_IDLE },
		{ 0x4, SLEEP_STOPPED },		{ 0x8, SLEEP_TRACED },
		{ 0x2, SLEEP_UNINTERRUPTIBLE }, { 0x8000, SLEEP_UNINTERRUPTIBLE }, /* frozen */
		{ 0x1, SLEEP_INTERRUPTIBLE },
	};
	array_foreach(row, states)
		if ((bits & row->bits) == row->bits)
			return row->state;
	return SLEEP_UNKNOWN;
}

void resolver_add_wait(struct resolver *resolver, const struct perf_record *record, uint64_t ts_ns)
{
	const struct sleep_record *sleep = record->wait.fixed;
	const struct kallsyms *symbols = resolver->setup.kernel_symbols;
	struct stack_set *set = &resolver->waits.writer.set;
	uint64_t room[SLEEP_KERNEL_DEPTH + 1];
	struct addresses kernel = sleeper_kernel_stack(symbols, record, room);
	struct stack_sample sample = {
		.ts_ns = ts_ns,
		.weight = sleep->duration_ns,
		.pid = sleep->pid,
		.tid = sleep->tid,
		.cpu = sleep->cpu,
		.in_kernel = true,
		.state = state_of(sleep->state),
		.in_iowait = sleep->flags & SLEEP_IN_IOWAIT,
	};
	add_sleeper_stack(resolver, record, kernel, &sample);
	if (sleep->duration_ns < resolver->setup.waits->min_wait_ns)
		sample.stands_for_ns = resolver->setup.waits->sampled_every_ns;
	if (sleep->syscall >= 0)
		sample.syscall =
			stack_set_add_text(set, syscall_name(resolver->system.machine,
							     SYSCALL_ABI_NATIVE, sleep->syscall));
	/* An earlier fault may have left its traces on the stack. */
	if (sleep->object.kind != OBJECT_MAPPED_FILE || stack_is_in_file_fault(symbols, kernel))
		sample.object = sleep_object_add(set, &resolver->futexes, record);
	add_waker(resolver, record, &sample);
	add_to_chunk(resolver, &resolver->waits, &sample);
	resolver->counts.n_waits++;
}

void resolver_divert_waits(struct resolver *resolver, struct reader records, uint64_t ts_ns,
			   struct chunk_sink *sink)
{
	seal(resolver, &resolver->waits);
	struct chunk_sink *usual_sink = resolver->setup.sink;
	struct resolver_counts counts = resolver->counts;
	resolver->setup.sink = sink;

	struct perf_record record;
	for (struct reader bytes; perf_record_next(&records, &bytes);)
		if (perf_record_parse(bytes, false, &record) && record.type == RECORD_WAIT)
			resolver_add_wait(resolver, &record, ts_ns);

	seal(resolver, &resolver->waits);
	resolver->setup.sink = usual_sink;
	resolver->counts = counts;
}
