/* Perfetto's field numbers in a SysStats packet, which holds the readings of CPUs and memory. */
#pragma once

enum {
	STATS_MEMINFO = 1,
	STATS_CPU = 3,
	STATS_PSI = 14,
};

/* In a reading of memory or of pressure. */
enum {
	PAIR_KEY = 1,
	PAIR_VALUE = 2,
};

enum {
	MEMINFO_TOTAL = 1,
	MEMINFO_FREE = 2,
	MEMINFO_AVAILABLE = 3,
	MEMINFO_CACHED = 5,
	MEMINFO_SWAP_FREE = 16,
	MEMINFO_DIRTY = 17,
	MEMINFO_WRITEBACK = 18,
	MEMINFO_ANON_PAGES = 19,
};

/* After the id come the columns of /proc/stat in their order, in nanoseconds. */
enum {
	CPU_ID = 1,
	CPU_USER,
	CPU_NICE,
	CPU_SYSTEM,
	CPU_IDLE,
	CPU_IOWAIT,
	CPU_IRQ,
	CPU_SOFTIRQ,
	CPU_STEAL,
	CPU_FIELDS,
};
