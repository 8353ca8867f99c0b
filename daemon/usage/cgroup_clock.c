#include "daemon/usage/cgroup_clock.h"

#include "common/base/wire.h"
#include "daemon/bpf/sched_skeleton.h"

enum {
	USAGE_CGROUP = 1,
	USAGE_HAS_WAITS = 2,
};

struct taken {
	uint64_t ids[TIMED_CGROUPS_MAX];
	struct cgroup_times times[TIMED_CGROUPS_MAX + 1];
	uint32_t n;
};

static struct times_control *control_of(const struct cgroup_clock *clock)
{
	return &sched_object_skeleton(clock->object)->bss->times_control;
}

/* Empties the kernel's table. NULL if that fails. */
static struct taken *take(struct cgroup_clock *clock)
{
	_cleanup_free_ struct taken *taken = malloc(sizeof(*taken));
	if (!taken)
		return NULL;
	uint32_t position;
	taken->n = TIMED_CGROUPS_MAX;
	int map = bpf_map__fd(sched_object_skeleton(clock->object)->maps.cgroup_times);
	int r = bpf_map_lookup_and_delete_batch(map, NULL, &position, taken->ids, taken->times,
						&taken->n, NULL);
	if (r < 0 && r != -ENOENT)
		return NULL;

	struct cgroup_times rest = control_of(clock)->rest;
	if (rest.ran_ns != clock->rest.ran_ns || rest.waited_ns != clock->rest.waited_ns)
		taken->times[taken->n++] =
			(struct cgroup_times){ rest.ran_ns - clock->rest.ran_ns,
					       rest.waited_ns - clock->rest.waited_ns };
	clock->rest = rest;
	return take_ptr(taken);
}

int cgroup_clock_start(struct cgroup_clock *clock, struct sched_object *object, uint64_t now_ns,
		       struct error *err)
{
	int r = sched_object_acquire(object, SCHED_USE_STALLS, err);
	if (r < 0)
		return r;
	*clock = (struct cgroup_clock){ object, now_ns };
	free(take(clock));
	control_of(clock)->since_ns = now_ns;
	return 0;
}

void cgroup_clock_stop(struct cgroup_clock *clock)
{
	if (!clock->object)
		return;
	control_of(clock)->since_ns = 0;
	sched_object_release(take_ptr(clock->object), SCHED_USE_STALLS);
}

void cgroup_clock_put(struct cgroup_clock *clock, uint64_t now_ns, struct evidence_chunk *chunk)
{
	_cleanup_free_ struct taken *taken = take(clock);
	if (!taken)
		return;

	_cleanup_buffer_ struct buffer usage = { 0 };
	for (uint32_t i = 0; i < taken->n; i++) {
		Tracedd__CgroupTimes times = TRACEDD__CGROUP_TIMES__INIT;
		times.tid = (int32_t)taken->times[i].tid;
		times.seen_ns = taken->times[i].seen_ns;
		times.ran_ns = taken->times[i].ran_ns;
		times.waited_ns = taken->times[i].waited_ns;
		wire_put_message(&usage, USAGE_CGROUP, &times.base);
		evidence_chunk_mention(chunk, times.tid);
	}
	wire_put_uint(&usage, USAGE_HAS_WAITS, control_of(clock)->sees_waits);

	evidence_chunk_begin(chunk, now_ns);
	wire_put_uint(&chunk->packets, EVIDENCE_PREVIOUS_NS, clock->since_ns);
	wire_put_bytes(&chunk->packets, EVIDENCE_USAGE, usage.data, usage.size);
	chunk->packets.failed |= usage.failed;
	evidence_chunk_end(chunk);
	clock->since_ns = now_ns;
}
