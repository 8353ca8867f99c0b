#include "daemon/perf/perf_events.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>

#include "common/perf/perf_record.h"
#include "daemon/unwind/protocol.h"

#define MAPPING_RING_BYTES (256 * KIB)
#define MAPPING_RECORD_MAX_BYTES (PATH_MAX + 128)
#define SAMPLE_RING_MIN_BYTES (128 * KIB)
#define SLOW_HZ 20
#define SLOW_RING_BYTES (32 * KIB)
#define SAMPLE_RING_MAX_BYTES (8 * MIB)
#define CHAIN_RECORD_MAX_BYTES (2 * KIB)
#define CHAIN_RECORD_TYPICAL_BYTES 512
#define RING_HOLDS_MS 200

struct fd_list {
	int *fds;
	size_t n, capacity;
};

struct cpu_events {
	struct cpu_rings rings;
	struct perf_event_attr samples; /* for this CPU's PMU */
	struct fd_list of_threads, of_cpu;
};

struct perf_events {
	struct perf_setup setup;
	struct perf_event_attr mappings, samples;
	bool enabled;
	size_t n_events;
	struct cpu_events cpus[CPUS_MAX];
};

static struct perf_event_attr sampling_attributes(const struct perf_setup *setup)
{
	struct perf_event_attr attributes = perf_attributes(setup->event.type, setup->event.config);
	attributes.freq = true;
	attributes.sample_freq = setup->hz;
	attributes.sample_type = PERF_SAMPLE_FIELDS;
	attributes.exclude_idle = setup->event.counts_time;
	attributes.exclude_guest = true;
	if (setup->with_dwarf) {
		attributes.sample_type |= PERF_DWARF_FIELDS;
		attributes.exclude_callchain_user = true;
		attributes.sample_regs_user = UNWIND_PERF_MASK;
		attributes.sample_stack_user = UNWIND_STACK_BYTES;
	}
	return attributes;
}

struct perf_events *perf_events_new(const struct perf_setup *setup)
{
	struct perf_events *events = calloc(1, sizeof(*events));
	if (!events)
		return NULL;
	events->setup = *setup;
	events->samples = sampling_attributes(setup);
	events->mappings = perf_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	events->mappings.mmap = events->mappings.mmap2 = events->mappings.build_id = true;
	events->mappings.comm = events->mappings.comm_exec = events->mappings.task = true;
	return events;
}

static void close_all(struct perf_events *events, struct fd_list *list)
{
	events->n_events -= list->n;
	while (list->n > 0)
		close(list->fds[--list->n]);
	free(list->fds);
	*list = (struct fd_list){ 0 };
}

void perf_events_free(struct perf_events *events)
{
	if (!events)
		return;
	array_foreach(cpu, events->cpus) {
		close_all(events, &cpu->of_threads);
		close_all(events, &cpu->of_cpu);
		perf_ring_free(cpu->rings.mappings);
		perf_ring_free(cpu->rings.samples);
	}
	free(events);
}

static size_t sample_ring_bytes(const struct perf_setup *setup)
{
	size_t record_bytes = CHAIN_RECORD_TYPICAL_BYTES + setup->with_dwarf * UNWIND_STACK_BYTES;
	size_t size = setup->hz <= SLOW_HZ && !setup->with_dwarf ? SLOW_RING_BYTES
								 : SAMPLE_RING_MIN_BYTES;
	while (size < SAMPLE_RING_MAX_BYTES &&
	       size < record_bytes * setup->hz * RING_HOLDS_MS / 1000)
		size *= 2;
	return setup->hz ? size : 0;
}

uint64_t perf_setup_cpu_bytes(const struct perf_setup *setup)
{
	return PERF_RING_COST * (MAPPING_RING_BYTES + sample_ring_bytes(setup));
}

int perf_events_probe(struct perf_events *events, const struct cpu_set *online, struct error *err)
{
	/* While all of the session's CPUs are offline, the others speak for them. */
	bool has_own = false;
	cpu_set_foreach(cpu, online)
		has_own |= cpu_set_has(&events->setup.cpus, cpu);

	cpu_set_foreach(cpu, online) {
		if (has_own && !cpu_set_has(&events->setup.cpus, cpu))
			continue;
		struct perf_event_attr attributes = events->samples;
		perf_attributes_choose_pmu(&attributes, PMU_FOLDER, cpu);
		_cleanup_close_ int fd = perf_open(&attributes, 0, cpu, 0);
		if (fd < 0)
			return perf_explain(fd, events->setup.event.name, cpu, err);
	}
	return 0;
}

const struct cpu_rings *perf_events_rings(const struct perf_events *events, unsigned cpu)
{
	return events->cpus[cpu].rings.mappings ? &events->cpus[cpu].rings : NULL;
}

int perf_events_add_rings(struct perf_events *events, unsigned cpu, struct error *err)
{
	const struct perf_setup *setup = &events->setup;
	events->cpus[cpu].samples = events->samples;
	perf_attributes_choose_pmu(&events->cpus[cpu].samples, PMU_FOLDER, cpu);

	_cleanup_(perf_ring_freep) struct perf_ring *mappings = NULL, *samples = NULL;
	int r = perf_ring_new(cpu, setup->is_everybody, MAPPING_RING_BYTES,
			      MAPPING_RECORD_MAX_BYTES, &mappings, err);
	if (r >= 0 && setup->hz && cpu_set_has(&setup->cpus, cpu))
		r = perf_ring_new(cpu, setup->is_everybody, sample_ring_bytes(setup),
				  CHAIN_RECORD_MAX_BYTES + setup->with_dwarf * UNWIND_STACK_BYTES,
				  &samples, err);
	if (r >= 0)
		events->cpus[cpu].rings =
			(struct cpu_rings){ take_ptr(mappings), take_ptr(samples) };
	return r;
}

struct target {
	int id; /* as perf_event_open() takes it */
	unsigned long flags;
	bool is_thread;
};

static int add_event(struct perf_events *events, unsigned cpu, struct target target,
		     struct perf_event_attr *attributes, struct perf_ring *ring, struct error *err)
{
	struct fd_list *list =
		target.is_thread ? &events->cpus[cpu].of_threads : &events->cpus[cpu].of_cpu;
	if (events->n_events == PERF_EVENTS_MAX)
		return error_say(err, -E2BIG,
				 "stacks of these threads would take over %d perf events, two for "
				 "each thread on each CPU; use --unit or --cgroup",
				 PERF_EVENTS_MAX);
	if (!array_reserve(list->fds, list->capacity, list->n + 1))
		return error_no_memory(err);

	attributes->inherit = target.is_thread;
	_cleanup_close_ int fd = perf_open(attributes, target.id, cpu, target.flags);
	if (fd == -ESRCH)
		return 0;
	/* Any CPU can open the event for mappings, so what is missing is the cgroup's controller.
	 */
	if (fd == -ENOENT && target.flags == PERF_FLAG_PID_CGROUP &&
	    attributes == &events->mappings)
		return error_say(
			err, fd,
			"stacks of a unit or cgroup need the perf_event controller in cgroup "
			"v2, but this host has it in a v1 hierarchy; use --pid, or sample the "
			"whole machine and give --unit to the report, or boot with "
			"cgroup_no_v1=perf_event");
	if (fd < 0)
		return perf_explain(fd,
				    attributes != &events->mappings ? events->setup.event.name
								    : "the perf event for mappings",
				    cpu, err);
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, perf_ring_source(ring)->fd) < 0 ||
	    (events->enabled && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) < 0))
		return error_set(err, -errno, "connecting a perf event to the ring of CPU %u", cpu);
	list->fds[list->n++] = take_fd(fd);
	events->n_events++;
	return 0;
}

static int add_target(struct perf_events *events, unsigned cpu, struct target target,
		      struct error *err)
{
	const struct cpu_rings *rings = &events->cpus[cpu].rings;
	int r = add_event(events, cpu, target, &events->mappings, rings->mappings, err);
	if (r >= 0 && rings->samples)
		r = add_event(events, cpu, target, &events->cpus[cpu].samples, rings->samples, err);
	return r;
}

int perf_events_add_threads(struct perf_events *events, unsigned cpu,
			    const struct stack_targets *targets, struct error *err)
{
	int r = 0;
	for (size_t i = 0; r >= 0 && i < targets->threads.n; i++)
		r = add_target(events, cpu,
			       (struct target){ .id = targets->threads.tids[i], .is_thread = true },
			       err);
	return r;
}

int perf_events_renew(struct perf_events *events, unsigned cpu, const struct stack_targets *targets,
		      struct error *err)
{
	close_all(events, &events->cpus[cpu].of_cpu);
	if (targets->is_everybody)
		return add_target(events, cpu, (struct target){ .id = -1 }, err);

	int r = 0;
	for (size_t i = 0; r >= 0 && i < targets->n_cgroups; i++) {
		struct target target = { targets->cgroups[i].fd, PERF_FLAG_PID_CGROUP };
		r = add_target(events, cpu, target, err);
		if (r == -ENOENT && faccessat(target.id, "cgroup.procs", F_OK, 0) < 0)
			r = 0; /* The cgroup has just been removed. */
	}
	return r;
}

static void tell_all(struct perf_events *events, unsigned long request)
{
	array_foreach(cpu, events->cpus) {
		for (size_t i = 0; i < cpu->of_threads.n; i++)
			ioctl(cpu->of_threads.fds[i], request, 0);
		for (size_t i = 0; i < cpu->of_cpu.n; i++)
			ioctl(cpu->of_cpu.fds[i], request, 0);
	}
}

void perf_events_enable(struct perf_events *events)
{
	events->enabled = true;
	tell_all(events, PERF_EVENT_IOC_ENABLE);
}

void perf_events_disable(struct perf_events *events)
{
	events->enabled = false;
	tell_all(events, PERF_EVENT_IOC_DISABLE);
}
