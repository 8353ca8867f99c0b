/* The daemon's side of wait.bpf.h. */
#pragma once

enum wait_kind {
	WAIT_NONE, /* running, or asleep by choice */
	WAIT_RUNNABLE,
	WAIT_BLOCKED,
};

/* The size to give the map "waits". The kernel sets entries aside for each possible CPU. */
#define WAIT_TABLE_ENTRIES(n_cpus) (16384 + 256 * (n_cpus))
#define WAIT_TABLE_BYTES(n_cpus) (WAIT_TABLE_ENTRIES(n_cpus) * 112ULL)
