#include "daemon/metrics/unit_waits.h"

#include <sys/mman.h>

#include "common/base/clock.h"
#include "common/base/id_map.h"
#include "daemon/bpf/sched_object.h"
#include "daemon/bpf/sched_skeleton.h"
#include "daemon/cgroups/tree.h"
#include "daemon/containers/containers.h"
#include "daemon/metrics/unit_table.h"

#define US_PER_S (NS_PER_S / NS_PER_US)
#define AGE_EVERY_US (60 * US_PER_S)
#define SURVEYS_PER_S 5
#define COUNTS_BYTES (UNIT_SLOTS * sizeof(struct unit_counts))

struct unit_waits {
	struct cgroup_tree tree;
	struct containers *containers;
	struct container_listener listener;
	uint64_t n_late_names;
	struct sched_object *object; /* once it is acquired */
	struct sched_bpf *skeleton;
	struct ring_buffer *changes;
	sd_event_source *change_source, *timer;
	struct id_map told; /* the ids in the kernel's map "unit_slots", each with its slot */
	struct unit_table table;
};

struct survey {
	struct unit_waits *waits;
	int map;
	uint64_t now_ns;
	struct id_map told;
};

static bool survey_cgroup(const char *path, uint64_t id, void *userdata)
{
	struct survey *survey = userdata;
	const char *container = containers_name(path, survey->waits->containers);
	uint32_t slot = unit_table_slot(&survey->waits->table, path, container, survey->now_ns);
	if (slot == SLOT_OTHER || !id_map_put(&survey->told, id, (void *)(uintptr_t)slot))
		return true;
	if ((uintptr_t)id_map_remove(&survey->waits->told, id) != slot &&
	    bpf_map_update_elem(survey->map, &id, &slot, BPF_ANY) < 0)
		id_map_remove(&survey->told, id);
	return true;
}

static void survey_cgroups(struct unit_waits *waits)
{
	struct survey survey = {
		.waits = waits,
		.map = bpf_map__fd(waits->skeleton->maps.unit_slots),
		.now_ns = clock_boot_ns(),
	};
	cgroup_tree_walk(&waits->tree, "/", survey_cgroup, &survey);
	id_map_foreach(gone, &waits->told)
		bpf_map_delete_elem(survey.map, &gone->id);
	id_map_deinit(&waits->told);
	waits->told = survey.told;
	array_foreach(cached, waits->skeleton->bss->unit_slot_cache)
		__atomic_store_n(cached, 0, __ATOMIC_RELAXED);
}

static void on_containers_changed(struct container_listener *listener)
{
	struct unit_waits *waits = container_of(listener, struct unit_waits, listener);
	if (waits->n_late_names == containers_count_late_names(waits->containers))
		return;
	waits->n_late_names = containers_count_late_names(waits->containers);
	survey_cgroups(waits);
}

static int ignore_record(void *userdata, void *bytes, size_t size)
{
	return 0;
}

static int on_change(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	struct unit_waits *waits = userdata;
	ring_buffer__consume(waits->changes);
	survey_cgroups(waits);
	return 0;
}

static int on_timer(sd_event_source *source, uint64_t now_us, void *userdata)
{
	struct unit_waits *waits = userdata;
	survey_cgroups(waits);
	unit_table_age(&waits->table, clock_boot_ns());
	return sd_event_source_set_time_relative(source, AGE_EVERY_US);
}

static int start_counting(struct unit_waits *waits, struct sched_object *object, struct error *err)
{
	int r = sched_object_acquire(object, SCHED_USE_UNITS, err);
	if (r < 0)
		return r;
	waits->object = object;
	waits->skeleton = sched_object_skeleton(object);

	void *counts = mmap(NULL, COUNTS_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
			    bpf_map__fd(waits->skeleton->maps.unit_counts), 0);
	if (counts == MAP_FAILED)
		return error_set(err, -errno, "mapping the BPF program's counts");
	/* They may be left from before a reload, when other units had the slots. */
	memset(counts, 0, COUNTS_BYTES);
	unit_table_init(&waits->table, counts);

	waits->changes = ring_buffer__new(bpf_map__fd(waits->skeleton->maps.cgroup_changes),
					  ignore_record, NULL, NULL);
	return waits->changes ? 0 : error_set(err, -errno, "mapping the BPF program's ring");
}

static int add_sources(struct unit_waits *waits, sd_event *loop, struct error *err)
{
	int r = sd_event_add_io(loop, &waits->change_source,
				bpf_map__fd(waits->skeleton->maps.cgroup_changes), EPOLLIN,
				on_change, waits);
	if (r >= 0)
		r = sd_event_source_set_ratelimit(waits->change_source, US_PER_S, SURVEYS_PER_S);
	if (r >= 0)
		r = sd_event_add_time_relative(loop, &waits->timer, CLOCK_MONOTONIC, AGE_EVERY_US,
					       US_PER_S, on_timer, waits);
	if (r >= 0)
		r = sd_event_source_set_enabled(waits->timer, SD_EVENT_ON);
	return r < 0 ? error_set(err, r, "watching for new cgroups") : 0;
}

int unit_waits_new(struct daemon *daemon, struct unit_waits **ret, struct error *err)
{
	_cleanup_(unit_waits_freep) struct unit_waits *waits = calloc(1, sizeof(*waits));
	if (!waits)
		return error_no_memory(err);
	int r = cgroup_tree_init(&waits->tree, err);
	if (r >= 0)
		r = start_counting(waits, daemon->sched, err);
	if (r >= 0)
		r = add_sources(waits, daemon->loop, err);
	if (r < 0)
		return r;
	waits->containers = containers_of(daemon);
	waits->listener.changed = on_containers_changed;
	containers_listen(waits->containers, &waits->listener);
	survey_cgroups(waits);
	*ret = take_ptr(waits);
	return 0;
}

void unit_waits_free(struct unit_waits *waits)
{
	if (!waits)
		return;
	containers_leave(waits->containers, &waits->listener);
	sd_event_source_disable_unref(waits->change_source);
	sd_event_source_disable_unref(waits->timer);
	ring_buffer__free(waits->changes);
	if (waits->table.counts)
		munmap(waits->table.counts, COUNTS_BYTES);
	id_map_foreach(cgroup, &waits->told)
		bpf_map_delete_elem(bpf_map__fd(waits->skeleton->maps.unit_slots), &cgroup->id);
	if (waits->object)
		sched_object_release(waits->object, SCHED_USE_UNITS);
	id_map_deinit(&waits->told);
	cgroup_tree_deinit(&waits->tree);
	free(waits);
}

void unit_waits_put(const struct unit_waits *waits, struct buffer *out)
{
	unit_table_put(&waits->table, out);
}
