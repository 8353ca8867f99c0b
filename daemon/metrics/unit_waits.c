#include "daemon/metrics/unit_waits.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>

#include "common/base/clock.h"
#include "common/base/id_map.h"
#include "daemon/bpf/module.h"
#include "daemon/bpf/wait.h"
#include "daemon/cgroups/tree.h"
#include "daemon/metrics/unit_table.h"

#define US_PER_S (NS_PER_S / NS_PER_US)
#define AGE_EVERY_US (60 * US_PER_S)
#define SURVEYS_PER_S 5
#define COUNTS_BYTES (UNIT_SLOTS * sizeof(struct unit_counts))

extern const struct bpf_image unit_waits_bpf;

struct unit_waits {
	struct cgroup_tree tree;
	struct bpf_module *module;
	struct ring_buffer *changes;
	sd_event_source *change_source, *timer;
	struct id_map told; /* the ids in the kernel's map "slots", each with its slot */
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
	uint32_t slot = unit_table_slot(&survey->waits->table, path, survey->now_ns);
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
		.map = bpf_module_map_fd(waits->module, "slots"),
		.now_ns = clock_boot_ns(),
	};
	cgroup_tree_walk(&waits->tree, "/", survey_cgroup, &survey);
	id_map_foreach(gone, &waits->told)
		bpf_map_delete_elem(survey.map, &gone->id);
	id_map_deinit(&waits->told);
	waits->told = survey.told;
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

static int load_program(struct unit_waits *waits, const struct cpu_set *cpus, struct error *err)
{
	int r = bpf_module_open(&unit_waits_bpf, NULL, 0, &waits->module, err);
	if (r < 0)
		return r;
	unsigned n_cpus = 0;
	cpu_set_foreach(cpu, cpus)
		n_cpus = cpu + 1;
	bpf_map__set_max_entries(bpf_module_map(waits->module, "waits"),
				 WAIT_TABLE_ENTRIES(n_cpus));
	bpf_map__set_max_entries(bpf_module_map(waits->module, "turns_by_cpu"), n_cpus);
	r = bpf_module_load(waits->module, err);
	if (r < 0)
		return r;

	void *counts = mmap(NULL, COUNTS_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
			    bpf_module_map_fd(waits->module, "counts"), 0);
	if (counts == MAP_FAILED)
		return error_set(err, -errno, "mapping the BPF program's counts");
	unit_table_init(&waits->table, counts);

	waits->changes = ring_buffer__new(bpf_module_map_fd(waits->module, "changes"),
					  ignore_record, NULL, NULL);
	return waits->changes ? 0 : error_set(err, -errno, "mapping the BPF program's ring");
}

static int add_sources(struct unit_waits *waits, sd_event *loop, struct error *err)
{
	int r = sd_event_add_io(loop, &waits->change_source,
				bpf_module_map_fd(waits->module, "changes"), EPOLLIN, on_change,
				waits);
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
		r = load_program(waits, &daemon->possible_cpus, err);
	if (r >= 0)
		r = add_sources(waits, daemon->loop, err);
	if (r >= 0)
		r = bpf_module_attach(waits->module, err);
	if (r < 0)
		return r;
	survey_cgroups(waits);
	*ret = take_ptr(waits);
	return 0;
}

void unit_waits_free(struct unit_waits *waits)
{
	if (!waits)
		return;
	sd_event_source_disable_unref(waits->change_source);
	sd_event_source_disable_unref(waits->timer);
	ring_buffer__free(waits->changes);
	if (waits->table.counts)
		munmap(waits->table.counts, COUNTS_BYTES);
	bpf_module_free(waits->module);
	id_map_deinit(&waits->told);
	cgroup_tree_deinit(&waits->tree);
	free(waits);
}

void unit_waits_put(const struct unit_waits *waits, struct buffer *out)
{
	unit_table_put(&waits->table, out);
}
