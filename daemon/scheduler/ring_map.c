#include "daemon/scheduler/ring_map.h"

#include <sys/mman.h>

#include "daemon/bpf/sched_skeleton.h"

/* 1 MiB of records: enough that waking costs little, and few enough to be still in cache. */
#define BELL_INTERVAL_MAX 16384

uint64_t ring_sizes_bytes(const struct ring_sizes *sizes)
{
	uint64_t n_blocks = sizes->n_cpus;
	for (unsigned cpu = 0; cpu < sizes->n_cpus; cpu++)
		n_blocks += sizes->n_blocks[cpu];
	return n_blocks * RECORD_BLOCK_BYTES;
}

uint32_t ring_map_count_blocks(int fd)
{
	struct bpf_map_info info = { 0 };
	int r = fd < 0 ? -EBADF : bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){ sizeof(info) });
	return r < 0 ? 0 : info.max_entries;
}

static int map_blocks(struct ring_map *map, size_t size_bytes, struct error *err)
{
	void *blocks = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, map->fd, 0);
	if (blocks == MAP_FAILED)
		return error_set(err, -errno, "mapping the BPF programs' buffers");
	map->blocks = blocks;
	map->size_bytes = size_bytes;
	return 0;
}

int ring_map_create(struct ring_map *map, const struct ring_sizes *sizes, uint32_t usual_blocks,
		    struct error *err)
{
	uint64_t size_bytes = ring_sizes_bytes(sizes);
	map->is_usual = size_bytes == (uint64_t)usual_blocks * RECORD_BLOCK_BYTES;
	LIBBPF_OPTS(bpf_map_create_opts, options,
		    .map_flags = BPF_F_MMAPABLE | (map->is_usual ? 0 : BPF_F_INNER_MAP));
	int fd = size_bytes / sizeof(struct sched_record) > UINT32_MAX
			 ? -E2BIG
			 : bpf_map_create(BPF_MAP_TYPE_ARRAY, "tracedd_records", sizeof(uint32_t),
					  RECORD_BLOCK_BYTES,
					  (uint32_t)(size_bytes / RECORD_BLOCK_BYTES), &options);
	if (fd < 0)
		return error_cure(err, error_set(err, fd, "making the BPF programs' buffers"),
				  "try a smaller --buffer-per-cpu");
	map->fd = fd;
	int r = map_blocks(map, size_bytes, err);
	if (r < 0)
		return r;

	map->n_cpus = sizes->n_cpus;
	uint32_t first = sizes->n_cpus * RECORDS_PER_BLOCK;
	for (unsigned cpu = 0; cpu < sizes->n_cpus; cpu++) {
		uint32_t capacity = sizes->n_blocks[cpu] * RECORDS_PER_BLOCK;
		uint32_t interval = MIN(capacity / 4, BELL_INTERVAL_MAX);
		*ring_map_head(map, cpu) = (struct record_head){
			.position = first,
			.until_bell = interval,
			.first = first,
			.end = first + capacity,
			.bell_interval = interval,
			.version = RECORD_RING_VERSION,
		};
		first += capacity;
	}
	return 0;
}

int ring_map_adopt(struct ring_map *map, int fd, unsigned n_cpus, struct error *err)
{
	map->fd = fd;
	struct bpf_map_info info = { 0 };
	int r = bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){ sizeof(info) });
	if (r < 0)
		return error_set(err, r, "examining the BPF programs' buffers");
	bool fits = info.type == BPF_MAP_TYPE_ARRAY && info.value_size == RECORD_BLOCK_BYTES &&
		    info.max_entries > n_cpus;
	r = fits ? map_blocks(map, (size_t)info.max_entries * RECORD_BLOCK_BYTES, err) : 0;
	if (r < 0)
		return r;

	for (unsigned cpu = 0; fits && cpu < n_cpus; cpu++) {
		const struct record_head *head = ring_map_head(map, cpu);
		fits = head->version == RECORD_RING_VERSION && head->first < head->end &&
		       head->end <= map->size_bytes / sizeof(struct sched_record);
	}
	if (!fits)
		return error_say(err, -EPROTO, "the BPF programs' buffers have an unknown layout");
	map->n_cpus = n_cpus;
	map->is_usual = !(info.map_flags & BPF_F_INNER_MAP);
	return 0;
}

static int list_fd(const struct ring_map *map)
{
	const struct sched_bpf *skeleton = sched_object_skeleton(map->object);
	return bpf_map__fd(map->is_usual ? skeleton->maps.usual_rings : skeleton->maps.other_rings);
}

int ring_map_connect(struct ring_map *map, struct sched_object *object, unsigned slot,
		     struct error *err)
{
	struct sched_bpf *skeleton = sched_object_skeleton(object);
	int fd =
		bpf_map_create(BPF_MAP_TYPE_RINGBUF, "tracedd_bell", 0, 0, RECORD_BELL_BYTES, NULL);
	if (fd < 0)
		return error_set(err, fd, "making the BPF programs' bell");
	map->bell_fd = fd;
	map->object = object;
	map->slot = slot;

	/* Each update of a map of maps returns once no program that began before it still runs. */
	skeleton->bss->control.record_slots |= 1U << slot;
	int r = bpf_map_update_elem(list_fd(map), &slot, &map->fd, BPF_ANY);
	uint32_t generation = skeleton->rodata->kernel.generation;
	for (unsigned cpu = 0; r == 0 && cpu < map->n_cpus; cpu++)
		__atomic_store_n(&ring_map_head(map, cpu)->wanted_writer, generation,
				 __ATOMIC_RELAXED);
	if (r == 0)
		r = bpf_map_update_elem(bpf_map__fd(skeleton->maps.record_bells), &slot,
					&map->bell_fd, BPF_ANY);
	if (r < 0)
		return error_set(err, r, "giving the BPF programs their buffers");

	/* No earlier program writes any more. On a CPU that had no event, none has said so. */
	for (unsigned cpu = 0; cpu < map->n_cpus; cpu++)
		__atomic_store_n(&ring_map_head(map, cpu)->writer, generation, __ATOMIC_RELAXED);
	return 0;
}

void ring_map_deinit(struct ring_map *map)
{
	if (map->object && !sched_object_is_handed_over(map->object)) {
		struct sched_bpf *skeleton = sched_object_skeleton(map->object);
		skeleton->bss->control.record_slots &= ~(1U << map->slot);
		bpf_map_delete_elem(list_fd(map), &map->slot);
		bpf_map_delete_elem(bpf_map__fd(skeleton->maps.record_bells), &map->slot);
	}
	if (map->blocks)
		munmap(map->blocks, map->size_bytes);
	closep(&map->fd);
	closep(&map->bell_fd);
	*map = RING_MAP_INIT;
}

void ring_map_set_kinds(struct ring_map *map, const struct cpu_set *cpus, unsigned kinds)
{
	for (unsigned cpu = 0; cpu < map->n_cpus; cpu++)
		__atomic_store_n(&ring_map_head(map, cpu)->kinds,
				 cpu_set_has(cpus, cpu) ? kinds : 0, __ATOMIC_RELAXED);
}
