/* Reads the totals of whole disks, and knows their names. Zero-initialise to start. */
#pragma once

#include <sys/types.h>

#include "daemon/stalls/evidence_chunk.h"

/* With partitions. Further ones are not read. */
#define BLOCK_DEVICES_MAX 4096

struct disk_readings {
	struct id_map devices;
	struct buffer text;
};

void disk_readings_deinit(struct disk_readings *readings);

/* Into the open packet: each disk that has ever been used. */
void disk_readings_put(struct disk_readings *readings, struct buffer *out);

/* Or NULL. Valid until the next disk_readings_put(). */
const char *disk_readings_name(const struct disk_readings *readings, dev_t number);
