#include "daemon/perf/perf.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/kernel/kallsyms.h"
#include "daemon/core/hotplug.h"
#include "daemon/perf/process_files.h"
#include "daemon/perf/stack_thread.h"

#define DEFAULT_EVENT "cycles"
#define FALLBACK_EVENT "cpu-clock"
/* Of --preset stalls: a prime, so as not to beat with periodic work. It takes no counter. */
#define STALLS_HZ 19
#define STALLS_EVENT "cpu-clock"

struct cpu_state {
	bool is_open;
	uint64_t incarnation; /* changes each time that the CPU comes online */
	uint64_t seen_ns; /* when its events were last known to work */
};

struct perf {
	const struct source_context *context;
	struct perf_setup setup;
	struct helper_program helper;
	Tracedd__StackSource samples, waits;
	struct binary_store *store;

	struct stack_targets targets;
	struct perf_events *events;
	struct off_cpu *off_cpu;
	struct stack_thread *thread;
	bool for_stalls, is_enabled, has_events;
	uint64_t checked_ns; /* for changes of CPUs and cgroups */
	uint64_t sealed_ns; /* the stack thread's, at the last flush */
	struct cpu_state cpus[CPUS_MAX];
};

static void perf_free(void *state, enum teardown how)
{
	struct perf *perf = state;
	if (!perf)
		return;
	drain_remove(perf->context->daemon->drain, perf);
	stack_thread_free(perf->thread);
	perf_events_free(perf->events);
	off_cpu_free(perf->off_cpu);
	stack_targets_deinit(&perf->targets);
	free(perf);
}

static uint32_t allowed_hz(const struct source_context *context)
{
	_cleanup_buffer_ struct buffer text = { 0 };
	uint64_t max_hz;
	uint32_t hz = context->spec->sample_hz ?: STALLS_HZ;
	if (file_read(AT_FDCWD, "/proc/sys/kernel/perf_event_max_sample_rate", KIB, &text, NULL) <
		    0 ||
	    !buffer_text(&text)[0] ||
	    !text_to_uint(text_trim((char *)text.data), UINT32_MAX, &max_hz) || hz <= max_hz)
		return hz;
	source_note(context,
		    "sampling at %u Hz, not %u: kernel.perf_event_max_sample_rate allows no more",
		    (uint32_t)max_hz, hz);
	return (uint32_t)max_hz;
}

static int prepare_sampling(struct perf *perf, struct error *err)
{
	const struct source_context *context = perf->context;
	const Tracedd__SessionSpec *spec = context->spec;
	perf->setup.hz = allowed_hz(context);
	perf->setup.with_dwarf = spec->stacks == TRACEDD__STACKS__STACKS_DWARF;
	const char *usual = spec->sample_hz ? DEFAULT_EVENT : STALLS_EVENT;
	int r = sample_event_find(spec->sample_event[0] ? spec->sample_event : usual,
				  &perf->setup.event, err);
	if (r < 0 || !perf->setup.with_dwarf)
		return r;

	if (!UNWIND_SUPPORTED)
		return error_say(err, -EOPNOTSUPP,
				 "--stacks dwarf works on x86-64 and arm64 only; use --stacks fp");
	r = helper_program_find(&perf->helper, err);
	return r < 0 ? r : source_charge(context, UNWINDER_BUDGET_BYTES, "the unwinder", err);
}

static void do_without_off_cpu(struct perf *perf, const struct error *why)
{
	source_note(perf->context, "off-CPU stacks are not recorded: %s", why->text);
	off_cpu_free(take_ptr(perf->off_cpu));
}

static int prepare_off_cpu(struct perf *perf, struct error *err)
{
	const struct source_context *context = perf->context;
	struct error why;
	int r = source_charge(context, off_cpu_budget_bytes(context), "off-CPU stacks", err);
	if (r >= 0 && off_cpu_new(context, &perf->off_cpu, &why) < 0)
		do_without_off_cpu(perf, &why);
	return r;
}

static int load_kernel_names(const struct source_context *context, struct error *err)
{
	bool was_loaded = kernel_names_symbols(context->kernel, false) != NULL;
	const struct kallsyms *symbols = kernel_names_symbols(context->kernel, true);
	const char *why = kernel_names_note(context->kernel);
	if (!symbols)
		source_note(context, "%s", why ? why : "kernel frames have no names");
	return was_loaded
		       ? 0
		       : source_charge(context, kallsyms_size_bytes(symbols), "kernel names", err);
}

/* A CPU that was set apart to be free of interrupts gets no timer from the preset. */
static struct cpu_set without_isolated(const struct cpu_set *cpus)
{
	struct cpu_set isolated, tickless, rest = { 0 };
	bool has_isolated = cpu_set_load(&isolated, "isolated", NULL) == 0;
	bool has_tickless = cpu_set_load(&tickless, "nohz_full", NULL) == 0;
	cpu_set_foreach(cpu, cpus)
		if (!(has_isolated && cpu_set_has(&isolated, cpu)) &&
		    !(has_tickless && cpu_set_has(&tickless, cpu)))
			cpu_set_add(&rest, cpu);
	return rest;
}

static int prepare(struct perf *perf, struct error *err)
{
	const struct source_context *context = perf->context;
	const Tracedd__SessionSpec *spec = context->spec;
	perf->setup.cpus = spec->sample_hz ? context->cpus : without_isolated(&context->cpus);
	perf->setup.is_everybody = !context->filter->is_narrowed;
	if (spec->keep_binaries)
		perf->store = daemon_service_state(context->daemon, &binary_store_service);
	if (spec->keep_binaries && !perf->store)
		source_note(context, "binaries are not kept: the store did not start");

	int r = spec->sample_hz || perf->for_stalls ? prepare_sampling(perf, err) : 0;
	if (r >= 0 && (spec->off_cpu_ns || perf->for_stalls))
		r = prepare_off_cpu(perf, err);
	if (r < 0 || (!perf->setup.hz && !perf->off_cpu))
		return r;

	r = source_charge(context,
			  STACK_THREAD_BUDGET_BYTES + cpu_set_count(&context->daemon->online_cpus) *
							      perf_setup_cpu_bytes(&perf->setup),
			  "stack buffers", err);
	if (r >= 0)
		r = load_kernel_names(context, err);
	if (r >= 0 && !(perf->events = perf_events_new(&perf->setup)))
		r = error_no_memory(err);
	return r;
}

static int perf_start(const struct source_context *context, void **ret_state, struct error *err)
{
	bool for_stalls = spec_has_preset(context->spec, "stalls");
	if (!context->spec->sample_hz && !context->spec->off_cpu_ns && !for_stalls)
		return 0;
	struct perf *perf = calloc(1, sizeof(*perf));
	if (!perf)
		return error_no_memory(err);
	perf->context = context;
	perf->for_stalls = for_stalls;

	int r = prepare(perf, err);
	if (r < 0 || !perf->events)
		perf_free(perf, TEARDOWN_STOP);
	else
		*ret_state = perf;
	return r;
}

static int open_cpu(struct perf *perf, unsigned cpu, bool with_threads, struct error *err)
{
	struct cpu_state *state = &perf->cpus[cpu];
	state->incarnation = cpu_incarnation(cpu);
	int r = perf_events_rings(perf->events, cpu)
			? 0
			: perf_events_add_rings(perf->events, cpu, err);
	if (r >= 0 && with_threads)
		r = perf_events_add_threads(perf->events, cpu, &perf->targets, err);
	if (r >= 0)
		r = perf_events_renew(perf->events, cpu, &perf->targets, err);
	state->is_open = r >= 0;
	state->seen_ns = clock_boot_ns();
	if (r != -ENODEV)
		return r;

	/* It has just left, or has not quite arrived. follow_cpus() tries again. */
	state->incarnation = 0;
	return 0;
}

static int open_all_cpus(struct perf *perf, struct error *err)
{
	cpu_set_foreach(cpu, &perf->context->daemon->online_cpus) {
		int r = open_cpu(perf, cpu, true, err);
		if (r < 0)
			return r;
	}
	return 0;
}

/* Most virtual machines have no counters, and on hybrid ones some CPUs refuse the generic name. */
static int open_events(struct perf *perf, struct error *err)
{
	bool may_fall_back = perf->setup.hz && !perf->context->spec->sample_event[0];
	int r = perf->setup.hz
			? perf_events_probe(perf->events, &perf->context->daemon->online_cpus, err)
			: 0;
	if (r < 0 && may_fall_back) {
		r = sample_event_find(FALLBACK_EVENT, &perf->setup.event, err);
		perf_events_free(perf->events);
		perf->events = perf_events_new(&perf->setup);
		if (!perf->events)
			return error_no_memory(err);
	}
	return r < 0 ? r : open_all_cpus(perf, err);
}

/* Hands the CPU's rings to the stack thread, and adds them to a list for the drain. */
static int connect_cpu(struct perf *perf, unsigned cpu, struct drain_source **sources,
		       struct error *err)
{
	const struct cpu_rings *rings = perf_events_rings(perf->events, cpu);
	if (!rings)
		return 0;
	struct perf_ring *both[] = { rings->mappings, rings->samples };
	for (size_t i = 0; i < ARRAY_SIZE(both) && both[i]; i++) {
		struct drain_source *source = perf_ring_source(both[i]);
		source->group = perf;
		source->next = *sources;
		*sources = source;
	}
	return stack_thread_add_cpu(perf->thread, cpu, rings, err);
}

static int start_thread(struct perf *perf, struct error *err)
{
	const struct source_context *context = perf->context;
	perf->samples = perf->waits = (Tracedd__StackSource)TRACEDD__STACK_SOURCE__INIT;
	perf->samples.event = perf->setup.event.name;
	perf->samples.hz = perf->setup.hz;
	perf->samples.stacks = context->spec->stacks;
	perf->samples.weight_is_time = perf->setup.event.counts_time;
	perf->waits.event = "off-cpu";
	perf->waits.min_wait_ns = context->spec->off_cpu_ns;
	if (perf->for_stalls) {
		perf->waits.min_wait_ns =
			MIN(context->spec->off_cpu_ns ?: UINT64_MAX, SLEEP_LONG_NS);
		perf->waits.sampled_every_ns = SLEEP_SAMPLE_NS;
	}
	perf->waits.weight_is_time = true;
	if (perf->store)
		perf->samples.binary_store = perf->waits.binary_store =
			(char *)binary_store_path(perf->store);

	struct resolver_setup setup = {
		.sink = context->sink,
		.compression = context->spec->compression,
		.samples = &perf->samples,
		.waits = &perf->waits,
		.kernel_symbols = kernel_names_symbols(context->kernel, false),
		.helper = perf->setup.with_dwarf ? &perf->helper : NULL,
		.store = perf->store,
		.files = daemon_service_state(context->daemon, &process_files_service),
		.seen = daemon_service_state(context->daemon, &seen_code_service),
		.is_blind = !perf->has_events,
		.is_preset_alone = !context->spec->sample_hz && !context->spec->off_cpu_ns,
	};
	int r = stack_thread_new(&setup, perf->off_cpu, &perf->thread, err);

	struct drain_source *sources = NULL;
	for (unsigned cpu = 0; r >= 0 && cpu < CPUS_MAX; cpu++)
		r = connect_cpu(perf, cpu, &sources, err);
	if (r >= 0 && sources)
		drain_add(context->daemon->drain, sources);
	return r;
}

static void mark_gap(struct perf *perf, int32_t cpu, enum gap_reason reason, uint64_t from_ns)
{
	struct gap gap = { .reason = reason, .from_ns = from_ns, .to_ns = clock_boot_ns() };
	if (perf->setup.hz &&
	    (cpu == CHUNK_NO_CPU || cpu_set_has(&perf->setup.cpus, (unsigned)cpu)))
		source_add_gap(perf->context, CHUNK_SAMPLES, cpu, &gap);
	if (perf->off_cpu && cpu == CHUNK_NO_CPU)
		source_add_gap(perf->context, CHUNK_OFF_CPU, cpu, &gap);
}

/* Perf events die with the daemon, and so does what it had not sealed. */
static void mark_restart(struct perf *perf)
{
	struct reader stored = source_stored(perf->context);
	uint64_t sealed_ns = reader_varint(&stored), settled_ns = perf->context->clock->settled_ns;
	mark_gap(perf, CHUNK_NO_CPU, GAP_RESTART,
		 sealed_ns ? MIN(sealed_ns, settled_ns) : settled_ns);
}

/* Without reports of mappings, nothing that /proc says of a process can be trusted for long. */
static bool do_without_events(struct perf *perf, const struct error *why)
{
	source_note(perf->context, "there are no samples, and stacks have no user frames: %s",
		    why->text);
	perf->setup.hz = 0;
	perf_events_free(perf->events);
	perf->events = perf_events_new(&perf->setup);
	return perf->events != NULL;
}

/* The events are opened only now, when the session's cgroups are known. */
static int perf_enable(void *state, struct error *err)
{
	struct perf *perf = state;
	int r = stack_targets_init(&perf->targets, perf->context, err);
	if (r < 0)
		return r;

	struct error why;
	r = open_events(perf, &why);
	if (r < 0 && perf->context->spec->sample_hz)
		return error_say(err, r, "%s", why.text);
	if (r >= 0)
		perf_events_enable(perf->events);
	else if (!do_without_events(perf, &why))
		return error_no_memory(err);
	if (perf->off_cpu)
		off_cpu_enable(perf->off_cpu);

	perf->is_enabled = true;
	perf->has_events = r >= 0;
	perf->checked_ns = clock_boot_ns();
	r = start_thread(perf, err);
	if (r >= 0 && perf->context->adopted)
		mark_restart(perf);
	return r;
}

static int bring_cpu_back(struct perf *perf, unsigned cpu, struct error *err)
{
	const struct source_context *context = perf->context;
	if (perf_events_rings(perf->events, cpu))
		return open_cpu(perf, cpu, false, err);

	int r = source_charge(context, perf_setup_cpu_bytes(&perf->setup), "stack buffers", err);
	if (r >= 0)
		r = stack_targets_update_threads(&perf->targets, context, err);
	if (r >= 0)
		r = open_cpu(perf, cpu, true, err);

	struct drain_source *sources = NULL;
	int connected = connect_cpu(perf, cpu, &sources, r < 0 ? NULL : err);
	if (sources)
		drain_add(context->daemon->drain, sources);
	return r < 0 ? r : connected;
}

/* Also finds a CPU that has left and returned between two looks at the list of those online. */
static void follow_cpus(void *state)
{
	struct perf *perf = state;
	if (!perf->is_enabled || !perf->has_events)
		return;
	cpu_set_foreach(cpu, &perf->context->daemon->online_cpus) {
		struct cpu_state *known = &perf->cpus[cpu];
		uint64_t incarnation = cpu_incarnation(cpu), now_ns = clock_boot_ns();
		if (incarnation == known->incarnation && known->is_open)
			known->seen_ns = now_ns;
		if (incarnation == known->incarnation || incarnation == 0)
			continue;

		uint64_t since_ns = known->seen_ns ? known->seen_ns : perf->checked_ns;
		bool missed_some = !known->seen_ns || perf->targets.is_everybody ||
				   perf->targets.n_cgroups > 0;
		struct error why;
		known->incarnation = incarnation;
		if (bring_cpu_back(perf, cpu, &why) < 0)
			source_note(perf->context, "CPU %u has no stacks: %s", cpu, why.text);
		if (missed_some) {
			mark_gap(perf, (int32_t)cpu, GAP_OFFLINE, since_ns);
			stack_thread_distrust(perf->thread);
		}
	}
}

static void follow_cgroups(struct perf *perf)
{
	struct stack_targets *targets = &perf->targets;
	size_t n_before = targets->n_cgroups;
	if (!stack_targets_update_cgroups(targets, perf->context))
		return;

	cpu_set_foreach(cpu, &perf->context->daemon->online_cpus) {
		struct error why;
		if (perf->cpus[cpu].is_open && open_cpu(perf, cpu, false, &why) < 0)
			source_note(perf->context, "CPU %u has no stacks: %s", cpu, why.text);
	}
	if (targets->n_cgroups > 0)
		stack_thread_distrust(perf->thread);
	if (targets->n_cgroups > 0 && targets->n_cgroups >= n_before)
		mark_gap(perf, CHUNK_NO_CPU, GAP_JOINED, perf->checked_ns);
}

static void perf_tick(void *state)
{
	struct perf *perf = state;
	if (perf->off_cpu)
		off_cpu_put_skipped(perf->off_cpu, perf->context->clock->settled_ns - 1,
				    perf->context->sink);
	if (!perf->is_enabled || !perf->has_events)
		return;
	follow_cgroups(perf);
	follow_cpus(perf);
	perf->checked_ns = clock_boot_ns();
}

/* On a mere tick, the stack thread is left to seal its chunks in its own time. */
static void perf_flush(void *state)
{
	struct perf *perf = state;
	if (!perf->thread)
		return;
	bool is_stuck = perf->context->clock->cutting && !stack_thread_flush(perf->thread);
	perf->sealed_ns = stack_thread_progress(perf->thread).sealed_ns;
	if (is_stuck)
		mark_gap(perf, CHUNK_NO_CPU, GAP_DROPPED, perf->sealed_ns);
}

static void perf_unfinished(void *state, struct time_range range, struct chunk_sink *sink)
{
	struct perf *perf = state;
	if (!perf->off_cpu || !perf->is_enabled || range.to_ns <= range.from_ns)
		return;
	stack_thread_put_pending(perf->thread, range.to_ns - 1, sink);
	off_cpu_put_skipped(perf->off_cpu, range.to_ns - 1, sink);
}

static void perf_disable(void *state)
{
	struct perf *perf = state;
	perf->is_enabled = false;
	perf_events_disable(perf->events);
	if (perf->off_cpu)
		off_cpu_disable(perf->off_cpu, true);
}

/* With the preset, the next daemon records a sleep from its start. */
static void perf_hand_over(void *state)
{
	struct perf *perf = state;
	if (perf->off_cpu)
		off_cpu_disable(perf->off_cpu, !perf->for_stalls);
	perf_disable(perf);
}

static void perf_status(void *state, struct status_notes *notes)
{
	struct perf *perf = state;
	if (!perf->thread)
		return;
	struct stack_progress progress = stack_thread_progress(perf->thread);
	status_count(notes, "stacks_lost", progress.n_lost);
	status_count(notes, "mapping_overruns", progress.n_mapping_losses);
	if (perf->setup.hz)
		status_count(notes, "sampling_throttles", progress.n_throttles);
	if (perf->off_cpu)
		status_count(notes, "waits", progress.resolved.n_waits);
	if (perf->off_cpu && perf->for_stalls)
		status_count(notes, "waits_skipped", off_cpu_n_skipped(perf->off_cpu));
	if (perf->setup.with_dwarf) {
		status_count(notes, "samples_not_unwound", progress.resolved.n_not_unwound);
		status_count(notes, "unwinder_crashes", progress.n_unwinder_crashes);
	}
	if (perf->store) {
		struct binary_store_counts counts = binary_store_counts(perf->store);
		status_count(notes, "binaries_kept", counts.n_kept);
		status_count(notes, "binaries_not_kept", counts.n_failed);
	}
}

static void perf_store(void *state, struct buffer *out)
{
	struct perf *perf = state;
	wire_put_varint(out, perf->sealed_ns);
}

const struct source_type perf_source = {
	.name = "perf",
	.start = perf_start,
	.enable = perf_enable,
	.flush = perf_flush,
	.tick = perf_tick,
	.unfinished = perf_unfinished,
	.disable = perf_disable,
	.hand_over = perf_hand_over,
	.cpus_changed = follow_cpus,
	.status = perf_status,
	.store = perf_store,
	.free = perf_free,
};
