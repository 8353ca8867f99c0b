#include "client/model/evidence.h"

#include "client/base/pool.h"
#include "common/base/clock.h"
#include "common/base/search.h"
#include "common/base/text.h"
#include "common/chunk/packet.h"
#include "common/chunk/sys_stats.h"
#include "common/control/session_options.h"
#include "common/stacks/stack_reader.h"

struct loading {
	struct evidence *evidence;
	struct time_range range;
	enum chunk_kind kind;
	struct buffer samples;
	bool failed;
};

struct worker {
	struct stack_set set;
	struct stack_reader reader;
	struct buffer samples;
	Tracedd__StackSource *source;
};

static void series_list_deinit(struct series_list *list)
{
	for (size_t i = 0; i < list->n; i++)
		free(list->items[i].items);
	free(list->items);
	interner_deinit(&list->names);
}

static void free_each(struct buffer *pointers, void (*release)(void *))
{
	for (size_t i = 0; i < pointers->size / sizeof(void *); i++)
		release(((void **)pointers->data)[i]);
	buffer_deinit(pointers);
}

void evidence_free(struct evidence *evidence)
{
	if (!evidence)
		return;
	stack_set_deinit(&evidence->set);
	stack_namer_deinit(&evidence->namer);
	message_free(evidence->sleep_source);
	message_free(evidence->sample_source);
	free((void *)evidence->sleeps.items);
	free((void *)evidence->samples.items);
	free(evidence->incidents.items);
	free(evidence->skips.items);
	free(evidence->usage.items);
	free(evidence->host.items);
	series_list_deinit(&evidence->cgroups);
	series_list_deinit(&evidence->disks);
	series_list_deinit(&evidence->disk_users);
	series_list_deinit(&evidence->cpus);
	series_list_deinit(&evidence->softirqs);
	free_each(&evidence->messages, message_free);
	free_each(&evidence->blocks, free);
	free(evidence);
}

static int read_stacks(void *userdata, void *state, const struct trace_chunk *chunk,
		       struct reader packets, struct error *err)
{
	const struct loading *loading = userdata;
	struct worker *worker = state;
	stack_reader_start(&worker->reader, packets, &worker->set);
	struct stack_sample sample;
	int r;
	while ((r = stack_reader_next(&worker->reader, &sample, err)) > 0) {
		uint64_t first_ns =
			loading->kind == CHUNK_OFF_CPU ? sleep_start_ns(&sample) : sample.ts_ns;
		if (time_range_touches(loading->range, first_ns, sample.ts_ns))
			buffer_put(&worker->samples, &sample, sizeof(sample));
	}
	if (!worker->source)
		worker->source = take_ptr(worker->reader.source);
	return r;
}

static int merge_stacks(void *userdata, void *state, struct error *err)
{
	struct loading *loading = userdata;
	struct worker *worker = state;
	struct stack_set *set = &loading->evidence->set;
	_cleanup_free_ uint32_t *stacks = stack_set_merge(set, &worker->set);
	if (!stacks || worker->samples.failed)
		return error_no_memory(err);

	struct stack_sample *samples = (void *)worker->samples.data;
	for (size_t i = 0; i < worker->samples.size / sizeof(*samples); i++) {
		struct stack_sample *sample = &samples[i];
		sample->stack = stacks[sample->stack];
		sample->waker_stack = stacks[sample->waker_stack];
		sample->syscall =
			stack_set_add_text(set, stack_set_text(&worker->set, sample->syscall));
		sample->object = stack_set_copy_object(set, &worker->set, sample->object);
	}
	buffer_put(&loading->samples, worker->samples.data, worker->samples.size);
	buffer_deinit(&worker->samples);

	Tracedd__StackSource **source = loading->kind == CHUNK_OFF_CPU
						? &loading->evidence->sleep_source
						: &loading->evidence->sample_source;
	if (!*source)
		*source = take_ptr(worker->source);
	return set->failed || loading->samples.failed ? error_no_memory(err) : 0;
}

static void worker_deinit(void *state)
{
	struct worker *worker = state;
	stack_set_deinit(&worker->set);
	stack_reader_deinit(&worker->reader);
	buffer_deinit(&worker->samples);
	message_free(worker->source);
}

static int compare_samples(const void *left, const void *right)
{
	const struct stack_sample *a = left, *b = right;
	if (a->tid != b->tid)
		return COMPARE(a->tid, b->tid);
	return a->ts_ns != b->ts_ns ? COMPARE(a->ts_ns, b->ts_ns) : COMPARE(a->weight, b->weight);
}

static int load_stacks(struct loading *loading, struct chunk_work work, struct sample_run *ret,
		       struct error *err)
{
	loading->kind = work.kind;
	work.worker_bytes = sizeof(struct worker);
	work.run = read_stacks;
	work.finish = merge_stacks;
	work.deinit = worker_deinit;
	int r = pool_run_chunks(&work, err);

	struct buffer samples = loading->samples;
	loading->samples = (struct buffer){ 0 };
	*ret = (struct sample_run){ (void *)samples.data, samples.size / sizeof(*ret->items) };
	if (ret->n)
		qsort(samples.data, ret->n, sizeof(*ret->items), compare_samples);
	return r;
}

static void add_reading(struct loading *loading, struct series *series, struct reading reading)
{
	if (series && reading.any && array_reserve(series->items, series->capacity, series->n + 1))
		series->items[series->n++] = reading;
	else
		loading->failed = true;
}

/* Adds it if it is new. NULL when memory is out. */
static struct series *named(struct series_list *list, const char *name)
{
	bool is_new = false;
	const struct interned *item =
		array_reserve(list->items, list->capacity, list->n + 1)
			? interner_add(&list->names, name, strlen(name), &is_new)
			: NULL;
	if (is_new && item)
		list->items[list->n++] = (struct series){ .name = item->bytes };
	return item ? &list->items[item->id - 1] : NULL;
}

static struct series *numbered(struct series_list *list, uint64_t cpu)
{
	char name[16];
	snprintf(name, sizeof(name), "%u", (unsigned)cpu);
	return named(list, name);
}

/* Has the evidence free it. NULL, with it freed, when memory is out. */
static void *own(struct buffer *pointers, void *pointer, void (*release)(void *))
{
	buffer_put(pointers, &pointer, sizeof(pointer));
	if (pointers->failed)
		release(pointer);
	return pointers->failed ? NULL : pointer;
}

static bool add_evidence(struct loading *loading, uint64_t ts_ns, struct reader bytes)
{
	struct evidence *to = loading->evidence;
	Tracedd__StallEvidence *from = own(
		&to->messages, tracedd__stall_evidence__unpack(NULL, reader_left(&bytes), bytes.at),
		message_free);
	if (!from)
		return false;

#define READING(item) ((struct reading){ ts_ns, from->previous_ns, { item } })
	if (from->incident)
		add_reading(loading, &to->incidents, READING(from->incident));
	if (from->skipped)
		add_reading(loading, &to->skips, READING(from->skipped));
	if (from->usage)
		add_reading(loading, &to->usage, READING(from->usage));
	for (size_t i = 0; i < from->n_cgroups; i++)
		add_reading(loading, named(&to->cgroups, from->cgroups[i]->path),
			    READING(from->cgroups[i]));
	for (size_t i = 0; i < from->n_disks; i++)
		add_reading(loading, named(&to->disks, from->disks[i]->name),
			    READING(from->disks[i]));
	for (size_t i = 0; i < from->n_disk_users; i++)
		add_reading(loading, named(&to->disk_users, from->disk_users[i]->disk),
			    READING(from->disk_users[i]));
	for (size_t i = 0; i < from->n_softirqs; i++)
		add_reading(loading, numbered(&to->softirqs, from->softirqs[i]->cpu),
			    READING(from->softirqs[i]));
#undef READING
	return true;
}

static void add_copy(struct loading *loading, struct series *series, uint64_t ts_ns,
		     const void *item, size_t size)
{
	void *copy = own(&loading->evidence->blocks, malloc(size), free);
	add_reading(loading, series,
		    (struct reading){ ts_ns, 0, { copy ? memcpy(copy, item, size) : NULL } });
}

static void add_system_stats(struct loading *loading, uint64_t ts_ns, struct reader stats)
{
	struct host_reading host = { 0 };
	uint64_t memory[MEMINFO_WRITEBACK + 1] = { 0 };
	for (struct wire_field field, inner; wire_next(&stats, &field);) {
		uint64_t values[CPU_FIELDS] = { 0 };
		while (wire_next(&field.bytes, &inner))
			if (inner.tag < CPU_FIELDS)
				values[inner.tag] = inner.value;

		if (field.tag == STATS_PSI && values[PAIR_KEY] - 1 < PRESSURE_KINDS)
			host.pressure_ns[values[PAIR_KEY] - 1] = values[PAIR_VALUE];
		if (field.tag == STATS_MEMINFO && values[PAIR_KEY] < ARRAY_SIZE(memory))
			memory[values[PAIR_KEY]] = values[PAIR_VALUE] * KIB;
		if (field.tag != STATS_CPU)
			continue;
		struct cpu_reading cpu = {
			.user_ns = values[CPU_USER] + values[CPU_NICE],
			.system_ns = values[CPU_SYSTEM],
			.idle_ns = values[CPU_IDLE],
			.iowait_ns = values[CPU_IOWAIT],
			.irq_ns = values[CPU_IRQ],
			.softirq_ns = values[CPU_SOFTIRQ],
			.steal_ns = values[CPU_STEAL],
		};
		add_copy(loading, numbered(&loading->evidence->cpus, values[CPU_ID]), ts_ns, &cpu,
			 sizeof(cpu));
	}
	host.total_bytes = memory[MEMINFO_TOTAL];
	host.available_bytes = memory[MEMINFO_AVAILABLE];
	host.dirty_bytes = memory[MEMINFO_DIRTY];
	host.writeback_bytes = memory[MEMINFO_WRITEBACK];
	add_copy(loading, &loading->evidence->host, ts_ns, &host, sizeof(host));
}

static int read_readings(void *userdata, void *worker, const struct trace_chunk *chunk,
			 struct reader packets, struct error *err)
{
	struct loading *loading = userdata;
	for (struct reader packet; packet_next(&packets, &packet);) {
		struct wire_field time, field;
		if (!packet_find(packet, PACKET_TIMESTAMP, &time))
			continue;
		if (packet_find(packet, PACKET_SYS_STATS, &field))
			add_system_stats(loading, time.value, field.bytes);
		else if (packet_find(packet, PACKET_STALL_EVIDENCE, &field) &&
			 !add_evidence(loading, time.value, field.bytes))
			reader_fail(&packets);
	}
	if (loading->failed)
		return error_no_memory(err);
	if (reader_failed(&packets))
		return error_say(err, -EBADMSG, "a chunk of counters is damaged before byte %zu",
				 reader_offset(&packets));
	return 0;
}

static int compare_readings(const void *left, const void *right)
{
	return COMPARE(((const struct reading *)left)->ts_ns,
		       ((const struct reading *)right)->ts_ns);
}

static void sort_series(struct series *series, size_t n_series)
{
	for (size_t i = 0; i < n_series; i++)
		if (series[i].n)
			qsort(series[i].items, series[i].n, sizeof(struct reading),
			      compare_readings);
}

static int load_readings(struct evidence *evidence, struct chunk_work work, struct error *err)
{
	work.from_ns = clock_minus(work.from_ns, EVIDENCE_MARGIN_NS);
	work.to_ns += MIN(EVIDENCE_MARGIN_NS, UINT64_MAX - work.to_ns);
	work.n_threads = 1;
	work.worker_bytes = 1;
	work.run = read_readings;
	work.kind = CHUNK_COUNTERS;
	int r = pool_run_chunks(&work, err);
	work.kind = CHUNK_STALLS;
	if (r >= 0)
		r = pool_run_chunks(&work, err);

	struct series_list *lists[] = { &evidence->cgroups, &evidence->disks, &evidence->disk_users,
					&evidence->cpus, &evidence->softirqs };
	array_foreach(list, lists)
		sort_series((*list)->items, (*list)->n);
	sort_series(&evidence->incidents, 1);
	sort_series(&evidence->skips, 1);
	sort_series(&evidence->usage, 1);
	sort_series(&evidence->host, 1);
	return r;
}

int evidence_load(const struct trace_file *file, struct time_range range, unsigned n_threads,
		  struct evidence **ret, struct error *err)
{
	_cleanup_(evidence_freep) struct evidence *evidence = calloc(1, sizeof(*evidence));
	if (!evidence)
		return error_no_memory(err);
	evidence->has_preset = spec_has_preset(file->header->spec, "stalls");

	struct loading loading = { evidence, range };
	struct chunk_work work = {
		.file = file,
		.kind = CHUNK_SAMPLES,
		.from_ns = range.from_ns,
		.to_ns = range.to_ns,
		.n_threads = n_threads,
		.userdata = &loading,
	};
	int r = load_readings(evidence, work, err);
	if (r >= 0)
		r = load_stacks(&loading, work, &evidence->samples, err);

	/* A sleep is stamped with its end, which may be any time after the range. */
	work.kind = CHUNK_OFF_CPU;
	work.to_ns = UINT64_MAX;
	if (r >= 0)
		r = load_stacks(&loading, work, &evidence->sleeps, err);
	if (r >= 0)
		*ret = take_ptr(evidence);
	return r;
}

/* From the thread's first that is stamped at or after that time, to the end of all. */
static struct sample_run run_from(struct sample_run all, int32_t tid, uint64_t ts_ns)
{
	const struct stack_sample key = { .tid = tid, .ts_ns = ts_ns };
	size_t low = count_leading(i, all.n, compare_samples(&all.items[i], &key) < 0);
	return low < all.n ? (struct sample_run){ all.items + low, all.n - low }
			   : (struct sample_run){ 0 };
}

struct sample_run evidence_sleeps(const struct evidence *evidence, int32_t tid,
				  struct time_range range)
{
	struct sample_run run = run_from(evidence->sleeps, tid, range.from_ns);
	size_t n = 0;
	while (n < run.n && run.items[n].tid == tid && sleep_start_ns(&run.items[n]) < range.to_ns)
		n++;
	return (struct sample_run){ run.items, n };
}

struct sample_run evidence_samples(const struct evidence *evidence, int32_t tid,
				   struct time_range range)
{
	struct sample_run run = run_from(evidence->samples, tid, range.from_ns);
	run.n -= run_from(run, tid, range.to_ns).n;
	return run;
}

const char *evidence_kernel_frame(const struct evidence *evidence, uint32_t id, size_t depth)
{
	const struct stack_set *set = &evidence->set;
	struct stack stack = stack_set_stack(set, id);
	if (depth >= stack.n_frames)
		return NULL;
	const struct frame *frame = stack_set_frame(set, stack.frames[stack.n_frames - 1 - depth]);
	return stack_set_module(set, frame->module)->kind == MODULE_KERNEL
		       ? stack_set_text(set, frame->name)
		       : NULL;
}

const struct series *series_find(const struct series_list *list, const char *name)
{
	const struct interned *item = interner_find(&list->names, name, strlen(name));
	return item ? &list->items[item->id - 1] : NULL;
}

const struct series *series_of_cpu(const struct series_list *list, unsigned cpu)
{
	char name[16];
	snprintf(name, sizeof(name), "%u", cpu);
	return series_find(list, name);
}

const struct reading *series_before(const struct series *series, uint64_t ts_ns)
{
	if (!series || series->n == 0)
		return NULL;
	size_t n = count_leading(i, series->n, series->items[i].ts_ns <= ts_ns);
	return &series->items[n ? n - 1 : 0];
}

const struct reading *series_after(const struct series *series, uint64_t ts_ns)
{
	if (!series || series->n == 0)
		return NULL;
	size_t n = count_leading(i, series->n, series->items[i].ts_ns < ts_ns);
	return &series->items[MIN(n, series->n - 1)];
}
