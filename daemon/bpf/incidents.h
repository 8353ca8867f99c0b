/* What the daemon and incidents.bpf.c share. */
#pragma once

#include "common/perf/sleep_record.h"

#define INCIDENT_RING_BYTES (512 << 10)
#define INCIDENT_PATH_BYTES 256
#define DISK_USERS_MAX 4096

/* The budget of each CPU, in incidents a second of each kind, and how far ahead it may be spent. */
#define INCIDENT_THROTTLE_RATE 200
#define INCIDENT_OTHER_RATE 20
#define INCIDENT_BURST_NS 2000000000ULL

/* The numbers of IncidentKind in protos/stalls.proto. */
enum raw_incident_kind {
	RAW_CPU_THROTTLED = 1,
	RAW_RETRANSMIT,
	RAW_SYN_RETRANSMIT,
	RAW_LISTEN_OVERFLOW,
	RAW_STOPPED,
	RAW_CONTINUED,
	RAW_FROZEN,
	RAW_THAWED,
	RAW_OOM_KILL,
	RAW_INCIDENT_KINDS,
};

struct raw_incident {
	__u64 ts_ns, duration_ns;
	__u64 id; /* of a cgroup or a socket */
	__u32 kind, cpu;
	__s32 tid, actor_tid;
	__u32 signal, backlog;
	__u64 limit_pages, victim_pages, limit_depth;
	struct socket_ends ends;
	char path[INCIDENT_PATH_BYTES]; /* left out, but for a freeze or a thaw */
};

struct disk_user_key {
	__u64 disk; /* where the kernel has its name */
	__u64 pid;
};

enum disk_use {
	DISK_READ,
	DISK_WRITTEN,
	DISK_DIRTIED,
	DISK_USES,
};

struct disk_user {
	__u64 bytes[DISK_USES];
	char disk[SLEEP_NAME_BYTES];
};
