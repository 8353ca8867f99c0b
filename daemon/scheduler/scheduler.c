#include "daemon/scheduler/scheduler.h"

#include <bpf/libbpf.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "common/base/file.h"
#include "daemon/bpf/kernel_facts.h"
#include "daemon/core/fd_store.h"
#include "daemon/scheduler/ring_map.h"
#include "daemon/source/bpf_follower.h"

/* By default: 65,536 events for each CPU, within a total for large machines. */
#define RING_DEFAULT_BYTES (4 * MIB)
#define RINGS_DEFAULT_TOTAL_BYTES (64 * MIB)
#define RING_DEFAULT_MIN_BYTES (512 * KIB)
/* The array cannot grow, so CPUs that may come later have rings too. They share this much. */
#define SPARE_RINGS_BYTES (8 * MIB)
#define RING_MIN_BYTES (2 * RECORD_BLOCK_BYTES)

struct cpu_ring {
	struct drain_source waker; /* an eventfd, since a bell cannot name a drain thread */
	struct ring_reader reader;
};

struct store_name {
	char text[64];
};

struct scheduler {
	const struct source_context *context;
	struct bpf_follower *follower;
	struct ring_map map;
	bool is_kept; /* systemd has the maps and the links */
	unsigned kinds;
	struct event_layout layouts[RECORD_KINDS];
	uint64_t ring_bytes;

	struct drain_source bell; /* its group is NULL until it is drained */
	struct ring_buffer *bell_ring;
	struct cpu_ring *_Atomic cpus[CPUS_MAX];
	struct ring_place *first_places; /* by CPU: where a reader begins */
};

static struct store_name store_name(const struct source_context *context, const char *what)
{
	struct store_name name;
	int at = snprintf(name.text, sizeof(name.text), SCHED_STORE_PREFIX "%s.", what);
	for (size_t i = 0; i < SESSION_ID_BYTES; i++)
		at += snprintf(name.text + at, sizeof(name.text) - (size_t)at, "%02x",
			       context->id[i]);
	return name;
}

static void forget_maps(const struct source_context *context)
{
	fd_store_forget(store_name(context, "usual").text);
	fd_store_forget(store_name(context, "records").text);
	fd_store_forget(store_name(context, "members").text);
}

static void scheduler_free(void *state, enum teardown how)
{
	struct scheduler *scheduler = state;
	struct sched_object *object = scheduler->context->daemon->sched;
	if (scheduler->is_kept && how == TEARDOWN_HAND_OVER) {
		sched_object_hand_over(object);
	} else if (scheduler->is_kept) {
		forget_maps(scheduler->context);
		sched_object_keep(object, false);
	}

	for (unsigned cpu = 0; cpu < scheduler->map.n_cpus; cpu++) {
		struct cpu_ring *ring = scheduler->cpus[cpu];
		if (!ring)
			continue;
		closep(&ring->waker.fd);
		ring_reader_deinit(&ring->reader);
		free(ring);
	}
	ring_buffer__free(scheduler->bell_ring);
	ring_map_deinit(&scheduler->map);
	bpf_follower_free(scheduler->follower);
	free(scheduler->first_places);
	free(scheduler);
}

static struct kernel_event *find_selected(const struct source_context *context,
					  enum record_kind kind)
{
	struct kernel_event *event =
		event_set_find(context->startup->selection, "sched", record_event_names[kind]);
	return event && event->selected ? event : NULL;
}

static int read_layout(struct scheduler *scheduler, enum record_kind kind, struct error *err)
{
	char path[64];
	snprintf(path, sizeof(path), "events/sched/%s/format", record_event_names[kind]);
	_cleanup_buffer_ struct buffer text = { 0 };
	_cleanup_(format_freep) struct format *format = NULL;
	int r = file_read(scheduler->context->startup->tracefs_fd, path, FORMAT_MAX_BYTES, &text,
			  err);
	if (r == 0)
		r = format_parse("sched", buffer_text(&text), text.size, &format, err);
	return r < 0 ? r : event_layout_init(&scheduler->layouts[kind], kind, format, err);
}

static int read_layouts(struct scheduler *scheduler, struct error *err)
{
	for (unsigned kind = 0; kind < RECORD_KINDS; kind++) {
		const struct kernel_event *event = find_selected(scheduler->context, kind);
		if (event && event->filter)
			return error_say(err, -EINVAL,
					 "only ftrace can apply the filter on sched/%s",
					 event->name);
		int r = event ? read_layout(scheduler, kind, err) : 0;
		if (r < 0)
			return r;
	}
	return 0;
}

/* Returns the size for a CPU that is online. `wanted_bytes` is 0 for the default. */
static uint64_t choose_sizes(const struct daemon *daemon, const struct cpu_set *cpus,
			     uint64_t wanted_bytes, struct ring_sizes *sizes)
{
	*sizes = (struct ring_sizes){ 0 };
	cpu_set_foreach(cpu, &daemon->possible_cpus)
		sizes->n_cpus = cpu + 1;

	unsigned n_online = cpu_set_count(&daemon->online_cpus);
	uint64_t share = MIN(RINGS_DEFAULT_TOTAL_BYTES / n_online, RING_DEFAULT_BYTES);
	uint64_t ring_bytes = wanted_bytes ?: MAX(share, RING_DEFAULT_MIN_BYTES);
	uint64_t spare_bytes = SPARE_RINGS_BYTES / MAX(sizes->n_cpus - n_online, 1);
	for (unsigned cpu = 0; cpu < sizes->n_cpus; cpu++) {
		uint64_t bytes = cpu_set_has(cpus, cpu) ? ring_bytes : 0;
		if (!cpu_set_has(&daemon->online_cpus, cpu))
			bytes = MIN(bytes, spare_bytes);
		bytes = MIN(MAX(bytes, RING_MIN_BYTES), UINT32_MAX * (uint64_t)RECORD_BLOCK_BYTES);
		sizes->n_blocks[cpu] = (uint32_t)(bytes / RECORD_BLOCK_BYTES);
	}
	return ring_bytes;
}

/* The usual arrays that an earlier daemon left fit only programs that are made for their size. */
void scheduler_prepare(struct daemon *daemon)
{
	struct ring_sizes sizes;
	choose_sizes(daemon, &daemon->possible_cpus, 0, &sizes);
	uint32_t n_blocks =
		ring_map_count_blocks(fd_store_peek(daemon->store, SCHED_STORE_PREFIX "usual."));
	sched_object_set_usual_ring(
		daemon->sched,
		n_blocks ?: (uint32_t)(ring_sizes_bytes(&sizes) / RECORD_BLOCK_BYTES));
}

/* Without the links that systemd kept, nothing has written to the rings since the restart. */
static bool adopt_rings(struct scheduler *scheduler, unsigned n_cpus, bool has_members)
{
	const struct source_context *context = scheduler->context;
	struct fd_store *store = context->daemon->store;
	struct reader stored = source_stored(context);
	int fd = fd_store_take(store, store_name(context, "usual").text);
	if (fd < 0)
		fd = fd_store_take(store, store_name(context, "records").text);
	if (fd < 0 || ring_map_adopt(&scheduler->map, fd, n_cpus, NULL) < 0 ||
	    reader_left(&stored) != n_cpus * sizeof(struct ring_place) ||
	    has_members != context->filter->is_narrowed ||
	    !sched_object_was_kept(store, ring_map_head(&scheduler->map, 0)->writer, has_members)) {
		ring_map_deinit(&scheduler->map);
		return false;
	}
	size_t size = reader_left(&stored);
	memcpy(scheduler->first_places, reader_bytes(&stored, size), size);
	return true;
}

static int on_bell_record(void *userdata, void *bytes, size_t size)
{
	struct scheduler *scheduler = userdata;
	struct cpu_ring *ring = scheduler->cpus[*(const uint32_t *)bytes % CPUS_MAX];
	if (ring)
		eventfd_write(ring->waker.fd, 1);
	return 0;
}

static void keep_in_store(struct scheduler *scheduler)
{
	const struct source_context *context = scheduler->context;
	int members_fd = bpf_task_set_fd(bpf_follower_set(scheduler->follower));
	scheduler->is_kept = true;
	sched_object_keep(context->daemon->sched, true);
	/* systemd ignores a descriptor that it has already. */
	fd_store_keep(store_name(context, scheduler->map.is_usual ? "usual" : "records").text,
		      scheduler->map.fd);
	if (members_fd >= 0)
		fd_store_keep(store_name(context, "members").text, members_fd);
}

static int start_programs(struct scheduler *scheduler, struct error *err)
{
	const struct source_context *context = scheduler->context;
	struct sched_object *object = context->daemon->sched;
	struct ring_sizes sizes;
	scheduler->ring_bytes = choose_sizes(context->daemon, &context->cpus,
					     context->spec->buffer_per_cpu_bytes, &sizes);
	scheduler->first_places = calloc(sizes.n_cpus, sizeof(struct ring_place));
	if (!scheduler->first_places)
		return error_no_memory(err);

	_cleanup_close_ int members_fd =
		fd_store_take(context->daemon->store, store_name(context, "members").text);
	if (context->adopted && !adopt_rings(scheduler, sizes.n_cpus, members_fd >= 0)) {
		context->startup->unrecorded_since_ns = context->clock->settled_ns;
		closep(&members_fd);
		forget_maps(context);
	}

	int r = bpf_follower_start(context, SCHED_USE_RECORDS, members_fd, &scheduler->follower,
				   err);
	if (r == 0 && !sched_object_sees_context(object))
		r = error_say(err, -EOPNOTSUPP,
			      "neither BTF nor kallsyms says where this kernel's preempt count is, "
			      "so a BPF "
			      "program cannot tell a wake-up by an interrupt");
	if (r == 0)
		r = source_charge(context, scheduler->map.size_bytes ?: ring_sizes_bytes(&sizes),
				  "the BPF programs' buffers", err);
	if (r == 0 && scheduler->map.fd < 0)
		r = ring_map_create(&scheduler->map, &sizes, sched_object_usual_ring(object), err);
	if (r < 0)
		return r;

	/* First, so that the programs that take over the rings outlive a crash. */
	if (context->name[0] && fd_store_exists())
		keep_in_store(scheduler);
	r = ring_map_connect(&scheduler->map, object, bpf_follower_slot(scheduler->follower), err);
	if (r < 0)
		return r;
	scheduler->bell_ring =
		ring_buffer__new(scheduler->map.bell_fd, on_bell_record, scheduler, NULL);
	return scheduler->bell_ring ? 0 : error_set(err, -errno, "mapping the BPF programs' bell");
}

static int scheduler_start(const struct source_context *context, void **ret_state,
			   struct error *err)
{
	/* A session that began on ftrace stays there. */
	struct reader stored = source_stored(context);
	unsigned kinds = 0;
	for (unsigned kind = 0; kind < RECORD_KINDS; kind++)
		kinds |= find_selected(context, kind) ? 1U << kind : 0;
	if (context->spec->sched_source == TRACEDD__SCHEDULER__SCHEDULER_FTRACE || !kinds ||
	    (context->adopted && reader_left(&stored) == 0))
		return 0;

	struct scheduler *scheduler = malloc(sizeof(*scheduler));
	if (!scheduler)
		return error_no_memory(err);
	*scheduler = (struct scheduler){ .context = context, .map = RING_MAP_INIT, .kinds = kinds };
	struct error why;
	int r = read_layouts(scheduler, &why);
	if (r == 0)
		r = start_programs(scheduler, &why);
	for (unsigned kind = 0; kind < RECORD_KINDS; kind++) {
		struct kernel_event *event = find_selected(context, kind);
		if (event)
			event->writer = r == 0 ? WRITER_BPF : WRITER_FTRACE_AFRESH;
	}
	if (r == 0) {
		*ret_state = context->startup->scheduler = scheduler;
		return 0;
	}

	scheduler_free(scheduler, TEARDOWN_STOP);
	if (context->adopted) {
		forget_maps(context);
		context->startup->unrecorded_since_ns = context->clock->settled_ns;
	} else if (context->spec->sched_source == TRACEDD__SCHEDULER__SCHEDULER_BPF) {
		return error_say(err, r, "%s; --sched-source auto falls back on ftrace", why.text);
	}
	source_note(context, "scheduler events come from ftrace, which costs more than BPF: %s",
		    why.text);
	return 0;
}

static void collect_bell(struct drain_source *source)
{
	ring_buffer__consume(container_of(source, struct scheduler, bell)->bell_ring);
}

static void collect_waker(struct drain_source *source)
{
	eventfd_t count;
	eventfd_read(source->fd, &count);
}

static const struct drain_source_ops bell_ops = { .collect = collect_bell };
static const struct drain_source_ops waker_ops = { .collect = collect_waker };

int scheduler_open_cpu(struct scheduler *scheduler, struct drain_source *pipe,
		       struct drain_source **sources, struct ring_reader **ret, struct error *err)
{
	assert(pipe->cpu < scheduler->map.n_cpus && !scheduler->cpus[pipe->cpu]);
	struct ring_reader_setup setup = {
		.head = ring_map_head(&scheduler->map, pipe->cpu),
		.records = (const void *)scheduler->map.blocks,
		.layouts = scheduler->layouts,
		.has_checks = !KERNEL_ORDERS_STORES,
		.place = scheduler->first_places[pipe->cpu],
	};
	setup.place.last_ns = setup.place.last_ns ?: scheduler->context->clock->settled_ns;

	_cleanup_close_ int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (fd < 0)
		return error_set(err, -errno, "making an eventfd for CPU %u", pipe->cpu);
	_cleanup_free_ struct cpu_ring *ring = malloc(sizeof(*ring));
	if (!ring || !ring_reader_init(&ring->reader, &setup))
		return error_no_memory(err);

	ring->waker = (struct drain_source){
		.ops = &waker_ops,
		.group = pipe->group,
		.fd = take_fd(fd),
		.cpu = pipe->cpu,
		.hurries = pipe,
		.next = *sources,
	};
	*sources = &ring->waker;
	if (!scheduler->bell.group) {
		scheduler->bell = (struct drain_source){
			.ops = &bell_ops,
			.group = pipe->group,
			.fd = scheduler->map.bell_fd,
			.cpu = pipe->cpu,
			.next = *sources,
		};
		*sources = &scheduler->bell;
	}
	*ret = &ring->reader;
	scheduler->cpus[pipe->cpu] = take_ptr(ring);
	return 0;
}

void scheduler_set_recording(struct scheduler *scheduler, bool on)
{
	ring_map_set_kinds(&scheduler->map, &scheduler->context->cpus, on ? scheduler->kinds : 0);
}

static struct ring_place place_of(const struct scheduler *scheduler, unsigned cpu)
{
	const struct cpu_ring *ring = scheduler->cpus[cpu];
	return ring ? ring_reader_place(&ring->reader) : scheduler->first_places[cpu];
}

uint64_t scheduler_count_records(const struct scheduler *scheduler)
{
	uint64_t n = 0;
	for (unsigned cpu = 0; cpu < scheduler->map.n_cpus; cpu++)
		n += place_of(scheduler, cpu).n_flushed;
	return n;
}

static void scheduler_status(void *state, struct status_notes *notes)
{
	const struct scheduler *scheduler = state;
	notes->message.sched_source = (char *)"bpf";
	notes->message.buffer_per_cpu_bytes = scheduler->ring_bytes;
}

static void scheduler_store(void *state, struct buffer *out)
{
	const struct scheduler *scheduler = state;
	for (unsigned cpu = 0; cpu < scheduler->map.n_cpus; cpu++) {
		struct ring_place place = place_of(scheduler, cpu);
		buffer_put(out, &place, sizeof(place));
	}
}

const struct source_type scheduler_source = {
	.name = "scheduler",
	.start = scheduler_start,
	.status = scheduler_status,
	.store = scheduler_store,
	.free = scheduler_free,
};
