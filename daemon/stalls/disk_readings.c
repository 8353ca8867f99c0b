#include "daemon/stalls/disk_readings.h"

#include <sys/sysmacros.h>

#include "common/base/file.h"
#include "common/base/text.h"

#define FILE_MAX_BYTES (4 * MIB)
#define NAME_BYTES 32
#define SECTOR_BYTES 512

/* The columns of /proc/diskstats behind the name. */
enum {
	READS,
	READS_MERGED,
	SECTORS_READ,
	READ_MS,
	WRITES,
	WRITES_MERGED,
	SECTORS_WRITTEN,
	WRITE_MS,
	IN_FLIGHT,
	BUSY_MS,
	COLUMNS,
};

struct block_device {
	char name[NAME_BYTES];
	bool is_partition;
};

void disk_readings_deinit(struct disk_readings *readings)
{
	id_map_foreach(slot, &readings->devices)
		free(slot->value);
	id_map_deinit(&readings->devices);
	buffer_deinit(&readings->text);
}

const char *disk_readings_name(const struct disk_readings *readings, dev_t number)
{
	const struct block_device *device = id_map_get(&readings->devices, number);
	return device ? device->name : NULL;
}

static const struct block_device *get_device(struct disk_readings *readings, dev_t number,
					     const char *name)
{
	struct block_device *device = id_map_get(&readings->devices, number);
	if (!device && readings->devices.n_used < BLOCK_DEVICES_MAX) {
		device = calloc(1, sizeof(*device));
		if (device && !id_map_put(&readings->devices, number, device))
			free(take_ptr(device));
	}
	/* A number may pass to another device. */
	if (device && !text_equal(device->name, name)) {
		char path[64];
		snprintf(path, sizeof(path), "/sys/dev/block/%u:%u/partition", major(number),
			 minor(number));
		device->is_partition = access(path, F_OK) == 0;
		text_copy(device->name, sizeof(device->name), name);
	}
	return device;
}

/* " 259       0 nvme0n1 5720 1511 ..." */
static void put_line(struct disk_readings *readings, char *line, struct buffer *out)
{
	unsigned major = (unsigned)strtoul(line, &line, 10);
	unsigned minor = (unsigned)strtoul(line, &line, 10);
	const char *name = strtok_r(line, " ", &line);
	const struct block_device *device =
		name ? get_device(readings, makedev(major, minor), name) : NULL;
	if (!device || device->is_partition)
		return;

	uint64_t columns[COLUMNS];
	array_foreach(column, columns)
		*column = strtoull(line, &line, 10);
	if (!columns[READS] && !columns[WRITES] && !columns[IN_FLIGHT])
		return;

	Tracedd__DiskReading reading = TRACEDD__DISK_READING__INIT;
	reading.name = (char *)device->name;
	reading.busy_ns = columns[BUSY_MS] * NS_PER_MS;
	reading.read_bytes = columns[SECTORS_READ] * SECTOR_BYTES;
	reading.written_bytes = columns[SECTORS_WRITTEN] * SECTOR_BYTES;
	reading.reads = columns[READS];
	reading.writes = columns[WRITES];
	reading.read_ns = columns[READ_MS] * NS_PER_MS;
	reading.write_ns = columns[WRITE_MS] * NS_PER_MS;
	reading.in_flight = columns[IN_FLIGHT];
	wire_put_message(out, EVIDENCE_DISK, &reading.base);
}

void disk_readings_put(struct disk_readings *readings, struct buffer *out)
{
	if (file_read(AT_FDCWD, "/proc/diskstats", FILE_MAX_BYTES, &readings->text, NULL) < 0 ||
	    !*buffer_text(&readings->text))
		return;
	for (char *rest = (char *)readings->text.data, *line; (line = strsep(&rest, "\n"));)
		put_line(readings, line, out);
}
