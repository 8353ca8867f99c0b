#include "daemon/stalls/cgroup_readings.h"

#include <sys/sysmacros.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "daemon/cgroups/tree.h"

#define FILE_MAX_BYTES (64 * KIB)
#define DISKS_PER_CGROUP_MAX 32
/* The daemon's own ticking must not keep its slice awake, so less than this waits for a while. */
#define BUSY_USAGE_NS (10 * NS_PER_MS)
#define BUSY_PRESSURE_NS (10 * NS_PER_MS)
#define QUIET_ROUNDS_MAX 10
#define SWEEP_ROUNDS 60

struct known_cgroup {
	char *path;
	struct buffer reading; /* the last, as a field of StallEvidence */
	uint64_t usage_ns, io_bytes;
	uint64_t seen_round, read_round;
	bool has_limit, does_io;
};

struct cgroup_readings {
	struct cgroup_tree tree;
	struct id_map known;
	struct buffer text;
	uint64_t round, previous_ns, pressure_ns;
	uint64_t n_wanted; /* in this round; at its start, in the one before */

	/* During a round. */
	const struct disk_readings *disks;
	bool is_pressed, visits_all;
	uint64_t stride, n_read;
	struct buffer baselines, current;
};

static void known_free(struct known_cgroup *known)
{
	if (known) {
		free(known->path);
		buffer_deinit(&known->reading);
	}
	free(known);
}

int cgroup_readings_new(struct cgroup_readings **ret, struct error *err)
{
	_cleanup_free_ struct cgroup_readings *readings = calloc(1, sizeof(*readings));
	int r = readings ? cgroup_tree_init(&readings->tree, err) : error_no_memory(err);
	if (r >= 0)
		*ret = take_ptr(readings);
	return r;
}

void cgroup_readings_free(struct cgroup_readings *readings)
{
	if (!readings)
		return;
	id_map_foreach(slot, &readings->known)
		known_free(slot->value);
	id_map_deinit(&readings->known);
	cgroup_tree_deinit(&readings->tree);
	buffer_deinit(&readings->text);
	buffer_deinit(&readings->baselines);
	buffer_deinit(&readings->current);
	free(readings);
}

const char *cgroup_readings_path(const struct cgroup_readings *readings, uint64_t id)
{
	const struct known_cgroup *known = readings ? id_map_get(&readings->known, id) : NULL;
	return known ? known->path : NULL;
}

/* "" where the controller is off. Valid until the next call. */
static const char *read_file(struct cgroup_readings *readings, const char *path, const char *name)
{
	char full[PATH_MAX + 32];
	snprintf(full, sizeof(full), ".%s/%s", path, name);
	if (file_read(readings->tree.fd, full, FILE_MAX_BYTES, &readings->text, NULL) < 0)
		return "";
	return buffer_text(&readings->text);
}

bool cgroup_readings_see_limits(struct cgroup_readings *readings)
{
	const char *controllers = read_file(readings, "", "cgroup.controllers");
	return strstr(controllers, "cpu") || strstr(controllers, "memory");
}

/* The number behind a key that begins a word. "max" gives 0, as does a missing key. */
static uint64_t number_after(const char *text, const char *key)
{
	for (const char *at = text; (at = strstr(at, key)); at++)
		if (at == text || at[-1] == ' ' || at[-1] == '\n')
			return strtoull(at + strlen(key), NULL, 10);
	return 0;
}

/* Each line of io.stat and io.max begins with a disk's numbers: "259:0 rbytes=4096 ...". */
static void read_io(struct cgroup_readings *readings, const char *file, Tracedd__CgroupIo *rows,
		    Tracedd__CgroupReading *reading)
{
	if (!*read_file(readings, reading->path, file))
		return;
	for (char *rest = (char *)readings->text.data, *line; (line = strsep(&rest, "\n"));) {
		unsigned major = (unsigned)strtoul(line, &line, 10);
		if (*line != ':')
			continue;
		const char *disk = disk_readings_name(
			readings->disks, makedev(major, (unsigned)strtoul(line + 1, NULL, 10)));
		size_t i = 0;
		while (i < reading->n_io && rows[i].disk != disk)
			i++;
		if (!disk || i == DISKS_PER_CGROUP_MAX)
			continue;

		Tracedd__CgroupIo *io = reading->io[i] = &rows[i];
		if (i == reading->n_io) {
			tracedd__cgroup_io__init(io);
			io->disk = (char *)disk;
			reading->n_io++;
		}
		io->read_bytes += number_after(line, "rbytes=");
		io->written_bytes += number_after(line, "wbytes=");
		io->reads += number_after(line, "rios=");
		io->writes += number_after(line, "wios=");
		io->max_read_bytes += number_after(line, "rbps=");
		io->max_written_bytes += number_after(line, "wbps=");
		io->max_reads += number_after(line, "riops=");
		io->max_writes += number_after(line, "wiops=");
	}
}

static void read_memory(struct cgroup_readings *readings, Tracedd__CgroupReading *reading)
{
	const char *text = read_file(readings, reading->path, "memory.current");
	if (!*text)
		return;
	reading->memory_bytes = strtoull(text, NULL, 10);
	reading->memory_high_bytes =
		strtoull(read_file(readings, reading->path, "memory.high"), NULL, 10);
	reading->memory_max_bytes =
		strtoull(read_file(readings, reading->path, "memory.max"), NULL, 10);
	text = read_file(readings, reading->path, "memory.events.local");
	reading->memory_high_events = number_after(text, "high ");
	reading->memory_max_events = number_after(text, "max ");
	reading->oom_kills = number_after(text, "oom_kill ");
}

/* Completes a reading that has what cpu.stat says, and keeps it. */
static void read_rest(struct cgroup_readings *readings, struct known_cgroup *known,
		      Tracedd__CgroupReading reading)
{
	char *period;
	reading.cpu_quota_ns =
		strtoull(read_file(readings, reading.path, "cpu.max"), &period, 10) * NS_PER_US;
	if (reading.cpu_quota_ns)
		reading.cpu_period_ns = strtoull(period, NULL, 10) * NS_PER_US;
	read_memory(readings, &reading);

	Tracedd__CgroupIo rows[DISKS_PER_CGROUP_MAX], *pointers[DISKS_PER_CGROUP_MAX];
	reading.io = pointers;
	read_io(readings, "io.max", rows, &reading);
	known->has_limit = reading.cpu_quota_ns || reading.memory_high_bytes ||
			   reading.memory_max_bytes || reading.n_io;
	read_io(readings, "io.stat", rows, &reading);

	uint64_t io_bytes = 0;
	for (size_t i = 0; i < reading.n_io; i++)
		io_bytes += rows[i].read_bytes + rows[i].written_bytes;
	known->does_io = io_bytes != known->io_bytes;
	known->io_bytes = io_bytes;
	known->usage_ns = reading.cpu_usage_ns;
	known->read_round = readings->round;
	buffer_clear(&known->reading);
	wire_put_message(&known->reading, EVIDENCE_CGROUP, &reading.base);
}

static struct known_cgroup *get_known(struct cgroup_readings *readings, const char *path,
				      uint64_t id)
{
	struct known_cgroup *known = id_map_get(&readings->known, id);
	if (known || readings->known.n_used >= CGROUPS_KNOWN_MAX)
		return known;
	known = calloc(1, sizeof(*known));
	if (known && (known->path = strdup(path)) && id_map_put(&readings->known, id, known))
		return known;
	known_free(known);
	return NULL;
}

static void put_reading(struct buffer *out, const struct known_cgroup *known)
{
	if (!known->reading.failed)
		buffer_put(out, known->reading.data, known->reading.size);
}

static bool visit(const char *path, uint64_t id, void *userdata)
{
	struct cgroup_readings *readings = userdata;
	if (!path[1])
		return true;
	struct known_cgroup *known = get_known(readings, path, id);
	if (!known) {
		readings->n_wanted++;
		return false;
	}
	known->seen_round = readings->round;

	const char *text = read_file(readings, path, "cpu.stat");
	Tracedd__CgroupReading reading = TRACEDD__CGROUP_READING__INIT;
	reading.path = known->path;
	reading.id = id;
	reading.cpu_usage_ns = number_after(text, "usage_usec ") * NS_PER_US;
	reading.cpu_throttles = number_after(text, "nr_throttled ");
	reading.cpu_throttled_ns = number_after(text, "throttled_usec ") * NS_PER_US;

	uint64_t age = readings->round - known->read_round;
	uint64_t used_ns = reading.cpu_usage_ns - known->usage_ns;
	bool any_use_counts =
		readings->is_pressed || readings->visits_all || age >= QUIET_ROUNDS_MAX;
	bool is_active = !known->read_round || used_ns >= (any_use_counts ? 1 : BUSY_USAGE_NS) ||
			 (known->does_io && readings->is_pressed);
	if (!*text || !is_active)
		return readings->visits_all;

	readings->n_wanted++;
	if (readings->n_read == CGROUP_READINGS_MAX ||
	    (known->read_round && age < readings->stride))
		return true;
	/* What its totals rose from, in case the last reading of it is in no file by now. */
	if (age > readings->stride)
		put_reading(&readings->baselines, known);
	read_rest(readings, known, reading);
	readings->n_read++;
	/* If it has been removed meanwhile, its limits would seem to have been lifted. */
	if (*read_file(readings, path, "cgroup.type"))
		put_reading(&readings->current, known);
	return true;
}

/* A thread that is held up by memory or a disk hardly uses the CPU. Without PSI we cannot tell. */
static bool is_under_pressure(struct cgroup_readings *readings)
{
	static const char *const files[] = { "/proc/pressure/io", "/proc/pressure/memory" };
	uint64_t before_ns = readings->pressure_ns;
	readings->pressure_ns = 0;
	array_foreach(file, files) {
		if (file_read(AT_FDCWD, *file, KIB, &readings->text, NULL) < 0)
			return true;
		readings->pressure_ns +=
			number_after(buffer_text(&readings->text), "total=") * NS_PER_US;
	}
	return readings->pressure_ns >= before_ns + BUSY_PRESSURE_NS;
}

/* One that has gone is kept until the sweep after, for the incidents that it had. */
static void sweep(struct cgroup_readings *readings)
{
	struct id_map kept = { 0 };
	id_map_foreach(slot, &readings->known) {
		struct known_cgroup *known = slot->value;
		if (known->seen_round + SWEEP_ROUNDS < readings->round ||
		    !id_map_put(&kept, slot->id, known))
			known_free(known);
	}
	id_map_deinit(&readings->known);
	readings->known = kept;
}

static void put_packet(struct evidence_chunk *chunk, uint64_t ts_ns, struct buffer *fields)
{
	if (fields->size) {
		evidence_chunk_begin(chunk, ts_ns);
		buffer_put(&chunk->packets, fields->data, fields->size);
		evidence_chunk_end(chunk);
	}
	chunk->packets.failed |= fields->failed;
	buffer_clear(fields);
}

uint64_t cgroup_readings_put(struct cgroup_readings *readings, const struct disk_readings *disks,
			     uint64_t ts_ns, bool is_thorough, struct evidence_chunk *chunk)
{
	bool sweeps = ++readings->round % SWEEP_ROUNDS == 0;
	readings->disks = disks;
	readings->is_pressed = is_under_pressure(readings);
	readings->visits_all = is_thorough || sweeps;
	readings->stride = 1 + readings->n_wanted / (CGROUP_READINGS_MAX + 1);
	readings->n_wanted = readings->n_read = 0;
	cgroup_tree_walk(&readings->tree, "/", visit, readings);

	id_map_foreach(slot, &readings->known) {
		const struct known_cgroup *known = slot->value;
		if (is_thorough && known->has_limit && known->seen_round == readings->round &&
		    known->read_round != readings->round)
			put_reading(&readings->current, known);
	}
	if (sweeps)
		sweep(readings);
	put_packet(chunk, readings->previous_ns, &readings->baselines);
	put_packet(chunk, ts_ns, &readings->current);
	readings->previous_ns = ts_ns;
	return readings->n_wanted - readings->n_read;
}
