#include "daemon/perf/off_cpu.h"

#include <pthread.h>
#include <stdatomic.h>

#include "common/base/clock.h"
#include "common/perf/perf_record.h"
#include "daemon/bpf/sched_skeleton.h"
#include "daemon/source/bpf_follower.h"
#include "daemon/stalls/evidence_chunk.h"

static_assert(SLEEP_SLOTS == SCHED_SLOTS, "a session has the same slot for its sleeps");

/* About a second of a CPU's whole budget. */
#define RING_CPU_BYTES (128 * KIB)
#define RING_MIN_BYTES MIB
#define RING_MAX_BYTES (16 * MIB)
#define OFF_CPU_RING_MIN_BYTES (4 * MIB)
/* A file may end a little before it is cut. The sleeps that ended in between belong in it. */
#define RECENT_NS (5 * NS_PER_S)
#define RECENT_MAX_BYTES (512 * KIB)
#define LISTING_READ_BYTES (64 * KIB)

struct off_cpu {
	struct bpf_follower *follower;
	struct sched_bpf *skeleton;
	uint32_t slot;
	struct sleep_slot *counts;
	bool for_stalls, sees_context;
	size_t ring_bytes;
	int ring_fd;
	struct bpf_link *iterator;
	uint64_t n_reported[SLEEP_CLASSES], reported_ns;

	bool with_pending;
	_Atomic uint64_t disabled_ns;

	/* The stack thread's. */
	struct ring_buffer *ring;
	struct buffer *out;
	uint64_t boot_minus_monotonic_ns, n_lost;
	struct buffer recent[2]; /* long sleeps: since `recent_since_ns`, and before */
	uint64_t recent_since_ns;
	bool is_finished;
};

/* The iterator has one request and one draft for all sessions. */
static pthread_mutex_t iterator_lock = PTHREAD_MUTEX_INITIALIZER;

static size_t ring_bytes_for(const struct source_context *context)
{
	size_t size = context->spec->off_cpu_ns ? OFF_CPU_RING_MIN_BYTES : RING_MIN_BYTES;
	while (size < RING_MAX_BYTES &&
	       size < cpu_set_count(&context->daemon->online_cpus) * RING_CPU_BYTES)
		size *= 2;
	return size;
}

/* The kernel's maps, and our copy of its ring. */
uint64_t off_cpu_budget_bytes(const struct source_context *context)
{
	return 3 * ring_bytes_for(context) + 2 * RECENT_MAX_BYTES +
	       (context->spec->off_cpu_ns ? SLEEP_NOTES_MAX * sizeof(struct sleep_note) : 0);
}

static uint64_t long_ns(const struct off_cpu *off_cpu)
{
	uint64_t min_wait_ns = off_cpu->counts->min_wait_ns ?: UINT64_MAX;
	return off_cpu->for_stalls ? MIN(min_wait_ns, SLEEP_LONG_NS) : min_wait_ns;
}

/* Its fixed part, or zeros. */
static struct sleep_record sleep_of(struct reader record)
{
	struct sleep_record sleep = { 0 };
	if (reader_left(&record) >= sizeof(sleep))
		memcpy(&sleep, record.at, sizeof(sleep));
	return sleep;
}

/* One that ends after `until_ns` is put as it stood then: pending, if it was long enough. */
static void put_record(struct off_cpu *off_cpu, struct reader record, uint64_t until_ns)
{
	struct sleep_record sleep = sleep_of(record);
	size_t size = reader_left(&record);
	if (sleep.end_ns == 0)
		return;
	/* Where the waker is not recorded, what it did in the kernel is all that is kept. */
	if (sleep.waker_slots >> off_cpu->slot & 1)
		sleep.flags |= SLEEP_WAKER_IS_RECORDED;
	if (!off_cpu->sees_context)
		sleep.flags |= SLEEP_CONTEXT_IS_UNKNOWN;

	if (sleep.end_ns > until_ns) {
		sleep.duration_ns = clock_minus(sleep.duration_ns, sleep.end_ns - until_ns);
		sleep.end_ns = until_ns;
		sleep.flags |= SLEEP_PENDING;
		if (sleep.duration_ns < long_ns(off_cpu))
			return;
	}
	sleep.end_ns = clock_minus(sleep.end_ns, off_cpu->boot_minus_monotonic_ns);

	size_t padding = -size % sizeof(uint64_t);
	struct perf_event_header header = { RECORD_WAIT, 0,
					    (uint16_t)(sizeof(header) + size + padding) };
	if (!buffer_reserve(off_cpu->out, header.size))
		return;
	buffer_put(off_cpu->out, &header, sizeof(header));
	buffer_put(off_cpu->out, &sleep, sizeof(sleep));
	buffer_put(off_cpu->out, record.at + sizeof(sleep), size - sizeof(sleep));
	buffer_put(off_cpu->out, &(uint64_t){ 0 }, padding);
}

static void remember(struct off_cpu *off_cpu, struct reader record, uint64_t end_ns)
{
	struct buffer *recent = off_cpu->recent;
	if (end_ns > off_cpu->recent_since_ns + RECENT_NS || recent[0].size > RECENT_MAX_BYTES) {
		buffer_deinit(&recent[1]);
		recent[1] = recent[0];
		recent[0] = (struct buffer){ 0 };
		off_cpu->recent_since_ns = end_ns;
	}
	uint64_t size = reader_left(&record);
	buffer_put(recent, &size, sizeof(size));
	buffer_put(recent, record.at, size);
}

static int take_sleep(void *userdata, void *bytes, size_t size)
{
	struct off_cpu *off_cpu = userdata;
	struct reader record = reader_over(bytes, size);
	struct sleep_record sleep = sleep_of(record);
	uint64_t until_ns = off_cpu->disabled_ns ?: UINT64_MAX;
	if (sleep.end_ns <= until_ns || off_cpu->with_pending)
		put_record(off_cpu, record, until_ns);
	if (sleep.end_ns <= until_ns && sleep.duration_ns >= long_ns(off_cpu))
		remember(off_cpu, record, sleep.end_ns);
	return off_cpu->out->size < 2 * off_cpu->ring_bytes ? 0 : -ENOBUFS;
}

static int hand_map(const struct off_cpu *off_cpu, const struct bpf_map *maps, int fd,
		    const char *what, struct error *err)
{
	int r = fd < 0 ? fd : bpf_map_update_elem(bpf_map__fd(maps), &off_cpu->slot, &fd, BPF_ANY);
	return r < 0 ? error_set(err, r, "making the BPF programs' %s", what) : 0;
}

static int make_maps(struct off_cpu *off_cpu, struct error *err)
{
	off_cpu->ring_fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "tracedd_sleeps", 0, 0,
					  (uint32_t)off_cpu->ring_bytes, NULL);
	int r = hand_map(off_cpu, off_cpu->skeleton->maps.sleep_rings, off_cpu->ring_fd,
			 "ring of sleeps", err);
	if (r < 0)
		return r;
	off_cpu->ring = ring_buffer__new(off_cpu->ring_fd, take_sleep, off_cpu, NULL);
	if (!off_cpu->ring)
		return error_set(err, -errno, "mapping the ring of sleeps");
	if (!off_cpu->counts->min_wait_ns)
		return 0;

	_cleanup_close_ int fd = bpf_map_create(BPF_MAP_TYPE_HASH, "tracedd_notes", sizeof(int32_t),
						sizeof(struct sleep_note), SLEEP_NOTES_MAX, NULL);
	return hand_map(off_cpu, off_cpu->skeleton->maps.sleep_notes, fd, "table of stacks", err);
}

int off_cpu_new(const struct source_context *context, struct off_cpu **ret, struct error *err)
{
	_cleanup_(off_cpu_freep) struct off_cpu *off_cpu = malloc(sizeof(*off_cpu));
	if (!off_cpu)
		return error_no_memory(err);
	*off_cpu = (struct off_cpu){
		.for_stalls = spec_has_preset(context->spec, "stalls"),
		.ring_bytes = ring_bytes_for(context),
		.ring_fd = -1,
	};
	int r = bpf_follower_start(context, SCHED_USE_STALLS, -1, &off_cpu->follower, err);
	if (r < 0)
		return r;

	off_cpu->skeleton = sched_object_skeleton(context->daemon->sched);
	off_cpu->sees_context = sched_object_sees_context(context->daemon->sched);
	off_cpu->slot = bpf_follower_slot(off_cpu->follower);
	off_cpu->counts = &off_cpu->skeleton->bss->sleep_control.slots[off_cpu->slot];
	*off_cpu->counts = (struct sleep_slot){ .min_wait_ns = context->spec->off_cpu_ns };
	off_cpu->iterator = bpf_program__attach(off_cpu->skeleton->progs.list_sleepers);
	if (!off_cpu->iterator)
		return error_set(err, -errno, "attaching the BPF iterator over sleeping threads");
	r = make_maps(off_cpu, err);
	if (r >= 0)
		*ret = take_ptr(off_cpu);
	return r;
}

void off_cpu_free(struct off_cpu *off_cpu)
{
	if (!off_cpu)
		return;
	if (off_cpu->skeleton) {
		struct sleep_control *control = &off_cpu->skeleton->bss->sleep_control;
		control->stalls_slots &= ~(1U << off_cpu->slot);
		control->off_cpu_slots &= ~(1U << off_cpu->slot);
		bpf_map_delete_elem(bpf_map__fd(off_cpu->skeleton->maps.sleep_rings),
				    &off_cpu->slot);
		bpf_map_delete_elem(bpf_map__fd(off_cpu->skeleton->maps.sleep_notes),
				    &off_cpu->slot);
	}
	bpf_link__destroy(off_cpu->iterator);
	ring_buffer__free(off_cpu->ring);
	closep(&off_cpu->ring_fd);
	array_foreach(recent, off_cpu->recent)
		buffer_deinit(recent);
	bpf_follower_free(off_cpu->follower);
	free(off_cpu);
}

void off_cpu_enable(struct off_cpu *off_cpu)
{
	struct sleep_control *control = &off_cpu->skeleton->bss->sleep_control;
	off_cpu->reported_ns = clock_boot_ns();
	if (!control->stalls_slots && !control->off_cpu_slots)
		control->watched_since_ns = off_cpu->reported_ns;
	control->stalls_slots |= (uint32_t)off_cpu->for_stalls << off_cpu->slot;
	control->off_cpu_slots |= (uint32_t)(off_cpu->counts->min_wait_ns > 0) << off_cpu->slot;
}

/* The programs go on until the end, since the iterator needs their stamps and notes. */
void off_cpu_disable(struct off_cpu *off_cpu, bool with_pending)
{
	if (off_cpu->disabled_ns)
		return;
	off_cpu->with_pending = with_pending;
	off_cpu->disabled_ns = clock_boot_ns();
}

uint64_t off_cpu_n_skipped(const struct off_cpu *off_cpu)
{
	uint64_t n_skipped = 0;
	array_foreach(n, off_cpu->n_reported)
		n_skipped += *n;
	return n_skipped;
}

void off_cpu_put_skipped(struct off_cpu *off_cpu, uint64_t ts_ns, struct chunk_sink *sink)
{
	uint64_t n[SLEEP_CLASSES], n_all = 0;
	for (size_t i = 0; i < SLEEP_CLASSES; i++) {
		n[i] = __atomic_load_n(&off_cpu->counts->n_skipped[i], __ATOMIC_RELAXED) -
		       off_cpu->n_reported[i];
		n_all += n[i];
		off_cpu->n_reported[i] += n[i];
	}
	Tracedd__Skipped skipped = TRACEDD__SKIPPED__INIT;
	skipped.long_suspect_sleeps = n[SLEEP_LONG_SUSPECT];
	skipped.long_ordinary_sleeps = n[SLEEP_LONG_ORDINARY];
	skipped.short_sleeps = n[SLEEP_SHORT_SUSPECT] + n[SLEEP_SHORT_ORDINARY];
	uint64_t previous_ns = MIN(off_cpu->reported_ns, ts_ns);
	off_cpu->reported_ns = MAX(off_cpu->reported_ns, ts_ns);
	if (n_all == 0)
		return;

	struct evidence_chunk chunk = { 0 };
	evidence_chunk_begin(&chunk, ts_ns);
	wire_put_uint(&chunk.packets, EVIDENCE_PREVIOUS_NS, previous_ns);
	wire_put_message(&chunk.packets, EVIDENCE_SKIPPED, &skipped.base);
	evidence_chunk_end(&chunk);
	_cleanup_(chunk_codec_freep) struct chunk_codec *codec = chunk_codec_new();
	evidence_chunk_seal(&chunk, codec, TRACEDD__COMPRESSION__COMPRESSION_NONE, sink);
}

static bool list_sleepers(struct off_cpu *off_cpu, uint64_t ts_ns, struct buffer *listing)
{
	off_cpu->skeleton->bss->sleep_control.pending =
		(struct pending_request){ .at_ns = ts_ns, .slot = off_cpu->slot };
	_cleanup_close_ int fd = bpf_iter_create(bpf_link__fd(off_cpu->iterator));
	for (uint8_t *room; fd >= 0 && (room = buffer_reserve(listing, LISTING_READ_BYTES));) {
		ssize_t size = read(fd, room, LISTING_READ_BYTES);
		/* The kernel pauses with EAGAIN after each million threads. */
		if (size == 0 || (size < 0 && errno != EAGAIN))
			return size == 0;
		listing->size += (size_t)MAX(size, 0);
	}
	return false;
}

/* Of records that each stand behind their size, those that had not ended by that time. */
static void put_unended(struct off_cpu *off_cpu, const struct buffer *records, uint64_t ts_ns)
{
	for (struct reader rest = reader_over(records->data, records->size); reader_left(&rest);) {
		struct reader record = reader_slice(&rest, reader_u64(&rest));
		struct sleep_record sleep = sleep_of(record);
		if ((sleep.flags & SLEEP_PENDING) || sleep.end_ns > ts_ns)
			put_record(off_cpu, record, ts_ns);
	}
}

bool off_cpu_take_pending(struct off_cpu *off_cpu, uint64_t ts_ns, struct buffer *out)
{
	_cleanup_buffer_ struct buffer listing = { 0 };
	pthread_mutex_lock(&iterator_lock);
	bool is_whole = list_sleepers(off_cpu, ts_ns, &listing);
	pthread_mutex_unlock(&iterator_lock);

	off_cpu->out = out;
	put_unended(off_cpu, &listing, ts_ns);
	array_foreach(recent, off_cpu->recent)
		put_unended(off_cpu, recent, ts_ns);
	return is_whole && !out->failed;
}

uint64_t off_cpu_take(struct off_cpu *off_cpu, uint64_t boot_minus_monotonic_ns, struct buffer *out)
{
	if (off_cpu->is_finished)
		return 0;
	uint64_t disabled_ns = off_cpu->disabled_ns, before = off_cpu->n_lost;
	off_cpu->out = out;
	off_cpu->boot_minus_monotonic_ns = boot_minus_monotonic_ns;
	if (out->size < off_cpu->ring_bytes || disabled_ns)
		ring_buffer__consume(off_cpu->ring);
	off_cpu->n_lost = __atomic_load_n(&off_cpu->counts->n_lost, __ATOMIC_RELAXED);

	off_cpu->is_finished = disabled_ns != 0;
	bool has_failed = disabled_ns && off_cpu->with_pending &&
			  !off_cpu_take_pending(off_cpu, disabled_ns, out);
	has_failed |= out->failed;
	out->failed = false;
	return off_cpu->n_lost - before + has_failed;
}
