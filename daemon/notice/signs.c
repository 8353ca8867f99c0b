#include "daemon/notice/signs.h"

#include "common/base/clock.h"
#include "daemon/bpf/sched_skeleton.h"

/* Where there are very many threads, scans are spaced so that they take this part of a CPU. */
#define SCAN_COST_DIVISOR 2000
#define SCAN_INTERVAL_MIN_NS (200 * NS_PER_MS)
#define SCAN_INTERVAL_MAX_NS (3 * NS_PER_S)

static struct sign_control *control_of(const struct signs *signs)
{
	return &sched_object_skeleton(signs->object)->bss->sign_control;
}

static int on_sign(void *userdata, void *bytes, size_t size)
{
	assert(size == sizeof(struct stall_sign));
	for (struct sign_listener *at = ((struct signs *)userdata)->listeners; at; at = at->next)
		at->take(at, bytes);
	return 0;
}

static void detach(struct signs *signs)
{
	control_of(signs)->min_ns = control_of(signs)->scan_ns = 0;
	control_of(signs)->previous_scan_ns = 0;
	bpf_link__destroy(take_ptr(signs->scan));
	bpf_link__destroy(take_ptr(signs->exit));
	ring_buffer__free(take_ptr(signs->ring));
	sched_object_release(signs->object, SCHED_USE_STALLS);
}

static int attach(struct signs *signs, struct error *err)
{
	int r = sched_object_acquire(signs->object, SCHED_USE_STALLS, err);
	if (r < 0)
		return r;
	struct sched_bpf *skeleton = sched_object_skeleton(signs->object);
	signs->ring =
		ring_buffer__new(bpf_map__fd(skeleton->maps.stall_signs), on_sign, signs, NULL);
	signs->scan = signs->ring ? bpf_program__attach(skeleton->progs.scan_signs) : NULL;
	signs->exit = signs->scan ? bpf_program__attach(skeleton->progs.on_exit_signs) : NULL;
	if (signs->exit)
		return 0;
	r = error_set(err, -errno, "attaching the BPF programs that notice stalls");
	detach(signs);
	return r;
}

static void set_min(struct signs *signs)
{
	uint64_t min_ns = UINT64_MAX;
	for (const struct sign_listener *at = signs->listeners; at; at = at->next)
		min_ns = MIN(min_ns, at->min_ns);
	control_of(signs)->min_ns = min_ns;
}

int signs_listen(struct signs *signs, struct sign_listener *listener, struct error *err)
{
	int r = signs->listeners ? 0 : attach(signs, err);
	if (r < 0)
		return r;
	listener->next = signs->listeners;
	signs->listeners = listener;
	set_min(signs);
	return 0;
}

void signs_leave(struct signs *signs, struct sign_listener *listener)
{
	struct sign_listener **link = &signs->listeners;
	while (*link != listener)
		link = &(*link)->next;
	*link = listener->next;
	if (signs->listeners)
		set_min(signs);
	else
		detach(signs);
}

void signs_collect(struct signs *signs)
{
	uint64_t now_ns = clock_boot_ns();
	if (now_ns >= signs->next_scan_ns) {
		struct sign_control *control = control_of(signs);
		uint64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
		control->scan_ns = now_ns;
		bpf_iterate(signs->scan);
		control->previous_scan_ns = now_ns;

		uint64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
		uint64_t interval_ns = MAX(cost_ns * SCAN_COST_DIVISOR, SCAN_INTERVAL_MIN_NS);
		signs->next_scan_ns = now_ns + MIN(interval_ns, SCAN_INTERVAL_MAX_NS);
	}
	ring_buffer__consume(signs->ring);
}

uint64_t signs_count_lost(const struct signs *signs)
{
	return __atomic_load_n(&control_of(signs)->n_lost, __ATOMIC_RELAXED);
}
