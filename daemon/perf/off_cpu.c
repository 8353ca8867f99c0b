#include "daemon/perf/off_cpu.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdatomic.h>

#include "common/base/clock.h"
#include "common/base/id_map.h"
#include "common/perf/perf_record.h"
#include "daemon/bpf/module.h"

static_assert(WAIT_CGROUPS_MAX >= TASK_FILTER_CGROUPS_MAX, "the map holds every cgroup");

extern const struct bpf_image off_cpu_bpf;

struct off_cpu {
	struct bpf_module *module;
	uint64_t min_wait_ns;
	_Atomic uint64_t disabled_ns;

	/* The stack thread's. */
	struct ring_buffer *ring;
	int blocked_fd, lost_fd;
	struct buffer *out;
	uint64_t boot_minus_monotonic_ns, n_lost;
	bool is_finished;
};

static void put_record(struct off_cpu *off_cpu, const struct off_cpu_wait *wait)
{
	struct {
		struct perf_event_header header;
		struct off_cpu_wait wait;
	} record = { { .type = RECORD_WAIT, .size = sizeof(record) }, *wait };
	record.wait.end_ns = clock_minus(wait->end_ns, off_cpu->boot_minus_monotonic_ns);
	buffer_put(off_cpu->out, &record, sizeof(record));
}

static int take_wait(void *userdata, void *wait, size_t size)
{
	struct off_cpu *off_cpu = userdata;
	if (size == sizeof(struct off_cpu_wait))
		put_record(off_cpu, wait);
	return off_cpu->out->size < 2 * (size_t)WAIT_RING_BYTES ? 0 : -ENOBUFS;
}

static int add_threads(struct off_cpu *off_cpu, const struct tid_list *threads, struct error *err)
{
	int fd = bpf_module_map_fd(off_cpu->module, "threads");
	for (size_t i = 0; i < threads->n; i++)
		if (bpf_map_update_elem(fd, &threads->tids[i], &(uint8_t){ 1 }, BPF_ANY) < 0)
			return error_set(err, -errno,
					 "following the waits of %zu threads, of %d at most",
					 threads->n, WAIT_THREADS_MAX);
	return 0;
}

int off_cpu_new(uint64_t min_wait_ns, bool is_narrowed, struct off_cpu **ret, struct error *err)
{
	_cleanup_(off_cpu_freep) struct off_cpu *off_cpu = calloc(1, sizeof(*off_cpu));
	if (!off_cpu)
		return error_no_memory(err);
	off_cpu->min_wait_ns = min_wait_ns;

	struct off_cpu_settings settings = { min_wait_ns, is_narrowed };
	int r = bpf_module_open(&off_cpu_bpf, &settings, sizeof(settings), &off_cpu->module, err);
	if (r >= 0 && !is_narrowed)
		bpf_module_skip(off_cpu->module, "on_fork");
	if (r >= 0)
		r = bpf_module_load(off_cpu->module, err);
	if (r < 0)
		return r;

	off_cpu->blocked_fd = bpf_module_map_fd(off_cpu->module, "blocked");
	off_cpu->lost_fd = bpf_module_map_fd(off_cpu->module, "lost");
	off_cpu->ring = ring_buffer__new(bpf_module_map_fd(off_cpu->module, "waits"), take_wait,
					 off_cpu, NULL);
	if (!off_cpu->ring)
		return error_set(err, -errno, "mapping the ring of waits");
	*ret = take_ptr(off_cpu);
	return 0;
}

void off_cpu_free(struct off_cpu *off_cpu)
{
	if (!off_cpu)
		return;
	ring_buffer__free(off_cpu->ring);
	bpf_module_free(off_cpu->module);
	free(off_cpu);
}

int off_cpu_enable(struct off_cpu *off_cpu, const struct stack_targets *targets, struct error *err)
{
	off_cpu_set_cgroups(off_cpu, targets);
	int r = add_threads(off_cpu, &targets->threads, err);
	return r < 0 ? r : bpf_module_attach(off_cpu->module, err);
}

void off_cpu_set_cgroups(struct off_cpu *off_cpu, const struct stack_targets *targets)
{
	int fd = bpf_module_map_fd(off_cpu->module, "cgroups");
	for (uint64_t id; bpf_map_get_next_key(fd, NULL, &id) == 0;)
		if (bpf_map_delete_elem(fd, &id) < 0)
			break;
	for (size_t i = 0; i < targets->n_cgroups; i++)
		bpf_map_update_elem(fd, &targets->cgroups[i].id, &(uint8_t){ 1 }, BPF_ANY);
}

void off_cpu_disable(struct off_cpu *off_cpu)
{
	uint64_t now_ns = clock_boot_ns();
	bpf_module_detach(off_cpu->module);
	off_cpu->disabled_ns = now_ns;
}

void off_cpu_take_pending(struct off_cpu *off_cpu, uint64_t end_ns, struct buffer *out)
{
	off_cpu->out = out;
	/* The walk starts over when the thread at the cursor exits. */
	_cleanup_(id_map_deinit) struct id_map seen = { 0 };
	int32_t tid;
	for (const int32_t *after = NULL;
	     bpf_map_get_next_key(off_cpu->blocked_fd, after, &tid) == 0; after = &tid) {
		struct blocked_thread thread;
		if (bpf_map_lookup_elem(off_cpu->blocked_fd, &tid, &thread) < 0 ||
		    thread.since_ns == 0 || end_ns < thread.since_ns + off_cpu->min_wait_ns)
			continue;
		if (id_map_get(&seen, (uint64_t)tid) || !id_map_put(&seen, (uint64_t)tid, off_cpu))
			continue;
		struct off_cpu_wait wait = {
			.pid = thread.pid,
			.tid = tid,
			.end_ns = end_ns,
			.duration_ns = end_ns - thread.since_ns,
			.cpu = thread.cpu,
			.is_pending = true,
			.stack = thread.stack,
		};
		put_record(off_cpu, &wait);
	}
}

uint64_t off_cpu_take(struct off_cpu *off_cpu, uint64_t boot_minus_monotonic_ns, struct buffer *out)
{
	uint64_t disabled_ns = off_cpu->disabled_ns;
	off_cpu->out = out;
	off_cpu->boot_minus_monotonic_ns = boot_minus_monotonic_ns;
	if (out->size < WAIT_RING_BYTES)
		ring_buffer__consume(off_cpu->ring);
	if (disabled_ns && !off_cpu->is_finished)
		off_cpu_take_pending(off_cpu, disabled_ns, out);
	off_cpu->is_finished = disabled_ns != 0;
	out->failed = false;

	uint64_t before = off_cpu->n_lost;
	bpf_map_lookup_elem(off_cpu->lost_fd, &(uint32_t){ 0 }, &off_cpu->n_lost);
	return off_cpu->n_lost - before;
}
