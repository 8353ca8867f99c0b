#include "daemon/bpf/long_waits.h"

#include "common/base/buffer.h"
#include "common/base/clock.h"
#include "daemon/bpf/sched_skeleton.h"

/* Sessions tick one after the other, and one scan serves them all. */
#define SCAN_INTERVAL_MIN_NS (100 * NS_PER_MS)

struct long_waits {
	struct ring_buffer *ring;
	struct long_wait_watch *watches[LONG_WAIT_RULES_MAX];
	uint64_t scanned_ns;
};

struct long_wait_watch {
	struct sched_object *object;
	struct long_wait_rule *rule; /* in the programs' memory; NULL until it has one */
	struct buffer reports;
	uint64_t n_overflowed;
};

static struct long_wait_rules *table_of(const struct sched_object *object)
{
	return &sched_object_skeleton(object)->bss->long_waits;
}

static int on_report(void *userdata, void *bytes, size_t size)
{
	const struct long_wait *report = bytes;
	assert(size == sizeof(*report) && report->rule < LONG_WAIT_RULES_MAX);
	struct long_wait_watch *watch = ((struct long_waits *)userdata)->watches[report->rule];
	/* An earlier one is left from the rule that had this place before. */
	if (watch && report->ts_ns > watch->rule->since_ns)
		buffer_put(&watch->reports, report, size);
	return 0;
}

/* Returns whether there is any rule. */
static bool sum_up(struct long_wait_rules *table)
{
	uint64_t shortest_ns[WAIT_KINDS] = { UINT64_MAX, UINT64_MAX, UINT64_MAX };
	uint32_t n_rules = 0;
	for (uint32_t i = 0; i < LONG_WAIT_RULES_MAX; i++) {
		const struct long_wait_rule *rule = &table->rules[i];
		if (rule->kind == WAIT_NONE)
			continue;
		shortest_ns[rule->kind] = MIN(shortest_ns[rule->kind], rule->threshold_ns);
		n_rules = i + 1;
	}
	table->n_rules = n_rules;
	for (unsigned kind = 0; kind < WAIT_KINDS; kind++)
		table->shortest_ns[kind] = shortest_ns[kind];
	return n_rules > 0;
}

static int open_ring(struct sched_object *object, struct error *err)
{
	_cleanup_free_ struct long_waits *all = calloc(1, sizeof(*all));
	if (!all)
		return error_no_memory(err);
	int fd = bpf_map__fd(sched_object_skeleton(object)->maps.long_wait_reports);
	all->ring = ring_buffer__new(fd, on_report, all, NULL);
	if (!all->ring)
		return error_set(err, -errno, "mapping the BPF program's ring");
	*sched_object_long_waits(object) = take_ptr(all);
	return 0;
}

DEFINE_CLEANUP(struct long_wait_watch *, long_wait_watch_free);

int long_wait_watch_new(struct sched_object *object, enum wait_kind kind, uint64_t threshold_ns,
			bool is_scoped, struct long_wait_watch **ret, struct error *err)
{
	_cleanup_(long_wait_watch_freep) struct long_wait_watch *watch = calloc(1, sizeof(*watch));
	if (!watch)
		return error_no_memory(err);
	int r = sched_object_acquire(object, SCHED_USE_RULES, err);
	if (r < 0)
		return r;
	watch->object = object;
	r = *sched_object_long_waits(object) ? 0 : open_ring(object, err);
	if (r < 0)
		return r;

	struct long_waits *all = *sched_object_long_waits(object);
	size_t i = 0;
	while (i < LONG_WAIT_RULES_MAX && all->watches[i])
		i++;
	if (i == LONG_WAIT_RULES_MAX)
		return error_say(
			err, -E2BIG,
			"the sessions have %d runq and blocked rules already, which is the "
			"most; stop one",
			LONG_WAIT_RULES_MAX);

	all->watches[i] = watch;
	watch->rule = &table_of(object)->rules[i];
	*watch->rule = (struct long_wait_rule){
		.is_scoped = is_scoped,
		.threshold_ns = threshold_ns,
		.since_ns = clock_boot_ns(),
	};
	__atomic_store_n(&watch->rule->kind, kind, __ATOMIC_RELEASE);
	sum_up(table_of(object));
	*ret = take_ptr(watch);
	return 0;
}

static void leave_table(struct long_wait_watch *watch)
{
	struct long_waits **all = sched_object_long_waits(watch->object);
	struct long_wait_rules *table = table_of(watch->object);
	if (watch->rule) {
		watch->rule->kind = WAIT_NONE;
		(*all)->watches[watch->rule - table->rules] = NULL;
	}
	if (!sum_up(table) && *all) {
		ring_buffer__free((*all)->ring);
		free(take_ptr(*all));
	}
	sched_object_release(watch->object, SCHED_USE_RULES);
}

void long_wait_watch_free(struct long_wait_watch *watch)
{
	if (!watch)
		return;
	if (watch->object)
		leave_table(watch);
	buffer_deinit(&watch->reports);
	free(watch);
}

void long_wait_watch_set_cgroup(struct long_wait_watch *watch, uint64_t cgroup_id)
{
	watch->rule->cgroup_id = cgroup_id;
}

void long_waits_collect(struct sched_object *object)
{
	struct long_waits *all = *sched_object_long_waits(object);
	if (clock_boot_ns() >= all->scanned_ns + SCAN_INTERVAL_MIN_NS) {
		bpf_iterate(sched_object_skeleton(object)->links.scan_waits);
		all->scanned_ns = clock_boot_ns();
	}
	ring_buffer__consume(all->ring);
}

struct long_wait_batch long_wait_watch_take(struct long_wait_watch *watch)
{
	struct long_wait_batch batch = {
		.reports = (const void *)watch->reports.data,
		.n_reports = watch->reports.size / sizeof(struct long_wait),
		.n_overflowed = watch->rule->n_overflowed - watch->n_overflowed,
	};
	watch->n_overflowed += batch.n_overflowed;
	watch->rule->n_taken = watch->rule->n_sent;
	buffer_clear(&watch->reports);
	return batch;
}
