#include "daemon/perf/resolver.h"

#include "common/base/text.h"
#include "common/perf/off_cpu_wait.h"
#include "daemon/perf/open_chunk.h"

#define CHUNK_FULL_BYTES MIB

struct resolver {
	struct resolver_setup setup;
	struct processes *processes;
	struct vdso vdso;
	struct unwinder *unwinder;
	struct chunk_codec *codec;
	struct open_chunk samples, waits;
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
	sample.stack = open_chunk_add_stack(&resolver->samples, raw);
	sample.fault = fault;
	add_to_chunk(resolver, &resolver->samples, &sample);
	resolver->counts.n_not_unwound += fault == STACK_NOT_UNWOUND;
}

static void take_unwound(void *userdata, void *cookie, const uint64_t *addresses,
			 size_t n_addresses, enum stack_fault fault)
{
	struct unresolved *unresolved = cookie;
	struct raw_stack raw = {
		.kernel = { unresolved->kernel, unresolved->n_kernel },
		.user = { n_addresses ? addresses : &unresolved->leaf, MAX(n_addresses, 1) },
		.process = unresolved->process,
	};
	finish_sample(userdata, unresolved->sample, &raw, fault);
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
		.writer = { .kind = kind, .source = source },
	};
}

int resolver_new(const struct resolver_setup *setup, struct processes *processes,
		 struct resolver **ret, struct error *err)
{
	struct resolver *resolver = calloc(1, sizeof(*resolver));
	if (!resolver)
		return error_no_memory(err);
	resolver->setup = *setup;
	resolver->processes = processes;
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
	vdso_deinit(&resolver->vdso);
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
		struct mapping *mapping = region->mapping;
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

	if (raw.user.n > 0 && !address_space_find(raw.process.space, raw.user.items[0]))
		finish_sample(resolver, sample, &raw, STACK_UNMAPPED);
	else if (!record->sample.registers || !resolver->unwinder)
		finish_sample(resolver, sample, &raw, STACK_WHOLE);
	else if (!record->sample.is_native)
		finish_sample(resolver, sample, &raw, STACK_UNSUPPORTED);
	else if (!send_to_unwinder(resolver, record, &sample, &raw))
		finish_sample(resolver, sample, &raw, STACK_NOT_UNWOUND);
}

static bool name_has_any(const char *name, const char *const *words)
{
	while (name && *words && !strstr(name, *words))
		words++;
	return name && *words;
}

/* The kernel stack without the frames of the tracing itself. */
static struct addresses kernel_part(const struct resolver *resolver, const struct wait_stack *stack)
{
	static const char *const ours[] = { "bpf_", "__traceiter_", NULL };
	struct addresses all = { (const uint64_t *)stack->kernel,
				 MIN(stack->n_kernel, WAIT_KERNEL_DEPTH) };
	const struct kallsyms *symbols = resolver->setup.kernel_symbols;
	for (; symbols && all.n > 1; all.items++, all.n--) {
		/* Our program is newer than the table of names. */
		const char *name = kallsyms_find(symbols, all.items[0], NULL);
		if (name && !name_has_any(name, ours))
			break;
	}
	return all;
}

/* Cuts off what an interrupt happened to interrupt. False if there was none. */
static bool keep_only_interrupt(const struct resolver *resolver, struct addresses *kernel)
{
	static const char *const entries[] = {
		"sysvec_",	"common_interrupt", "do_softirq",    "handle_softirqs",
		"irq_exit_rcu", "el1_interrupt",    "el0_interrupt", NULL,
	};
	size_t n_kept = 0;
	for (size_t i = 0; i < kernel->n; i++) {
		const char *name =
			kallsyms_find(resolver->setup.kernel_symbols, kernel->items[i] - 1, NULL);
		if (name_has_any(name, entries))
			n_kept = i + 1;
	}
	if (n_kept > 0)
		kernel->n = n_kept;
	return n_kept > 0;
}

static uint32_t add_wait_stack(struct resolver *resolver, const struct perf_record *record,
			       uint64_t ts_ns, bool of_waker, struct addresses kernel)
{
	const struct off_cpu_wait *wait = record->wait;
	const struct wait_stack *stack = of_waker ? &wait->waker_stack : &wait->stack;
	struct raw_stack raw = {
		.kernel = kernel,
		.user = { (const uint64_t *)stack->user, MIN(stack->n_user, WAIT_USER_DEPTH) },
		.has_return_addresses = true,
	};
	if (raw.user.n > 0)
		raw.process = view_of(resolver, of_waker ? wait->waker_pid : wait->pid,
				      of_waker ? wait->waker_tid : wait->tid, record, ts_ns);
	return open_chunk_add_stack(&resolver->waits, &raw);
}

void resolver_add_wait(struct resolver *resolver, const struct perf_record *record, uint64_t ts_ns)
{
	const struct off_cpu_wait *wait = record->wait;
	struct stack_sample sample = {
		.ts_ns = ts_ns,
		.weight = wait->duration_ns,
		.pid = wait->pid,
		.tid = wait->tid,
		.cpu = wait->cpu,
		.in_kernel = true,
		.stack = add_wait_stack(resolver, record, ts_ns, false,
					kernel_part(resolver, &wait->stack)),
	};

	struct addresses kernel = kernel_part(resolver, &wait->waker_stack);
	if (wait->is_pending) {
		sample.waker = WAKER_PENDING;
	} else if (keep_only_interrupt(resolver, &kernel) || wait->waker_tid == 0) {
		sample.waker = WAKER_INTERRUPT;
		sample.waker_stack =
			open_chunk_add_stack(&resolver->waits, &(struct raw_stack){ kernel });
	} else {
		sample.waker = WAKER_TASK;
		sample.waker_pid = wait->waker_pid;
		sample.waker_tid = wait->waker_tid;
		sample.waker_stack = add_wait_stack(resolver, record, ts_ns, true, kernel);
	}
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
