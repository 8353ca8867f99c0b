/* A sleep as the BPF programs report it. It holds raw addresses, and never reaches a file. */
#pragma once

#include <linux/types.h>

#define SLEEP_KERNEL_DEPTH 48
#define SLEEP_USER_DEPTH 80
#define SLEEP_SHARED_USER_DEPTH 32 /* callers of a sleeper that its waker can follow */
#define SLEEP_PATH_MAX_BYTES 768
#define SLEEP_NAME_BYTES 32

/* With --preset stalls, a sleep this long is recorded, and shorter ones are sampled. */
#define SLEEP_LONG_NS 100000000ULL
#define SLEEP_SAMPLE_SHIFT 27
#define SLEEP_SAMPLE_NS (1ULL << SLEEP_SAMPLE_SHIFT)

/* Each has a budget of its own. A sleep is suspect unless it may well be idleness. */
enum sleep_class {
	SLEEP_LONG_SUSPECT,
	SLEEP_LONG_ORDINARY,
	SLEEP_SHORT_SUSPECT,
	SLEEP_SHORT_ORDINARY,
	SLEEP_CLASSES,
};

enum sleep_flag {
	SLEEP_PENDING = 1, /* nobody has woken it */
	SLEEP_IN_IOWAIT = 2,
	SLEEP_WOKEN_IN_HARDIRQ = 4,
	SLEEP_WOKEN_IN_SOFTIRQ = 8,
	SLEEP_LACKS_SCHEDULER = 16, /* its kernel stack leaves out the scheduler's functions */
	/* The daemon sets these. */
	SLEEP_WAKER_IS_RECORDED = 32,
	SLEEP_CONTEXT_IS_UNKNOWN = 64, /* the programs cannot tell an interrupt on this kernel */
};

/* The ends of an IP socket. An IPv4 address takes the first four bytes. */
struct socket_ends {
	__u16 family;
	__u16 local_port, peer_port; /* in network order */
	__u16 protocol;
	__u8 local[16], peer[16];
};

enum raw_object_flag {
	RAW_OBJECT_PATH_IS_CUT = 1, /* its outer folders did not fit */
	RAW_OBJECT_HAS_NO_PATH = 2, /* it has a name, but is in no folder */
};

struct raw_object {
	__u64 id; /* an inode number, or a futex's address */
	__u64 peer_id;
	__s32 other_pid; /* of a futex: the process that it is private to */
	__u8 kind, flags; /* enum object_kind, enum object_flag */
	__u8 raw_flags;
	__u8 n_names_in_mount; /* of the path's names, those below its mount point */
	struct socket_ends ends;
	char file_system[SLEEP_NAME_BYTES], disk[SLEEP_NAME_BYTES];
};

enum sleep_stack {
	SLEEPER_KERNEL,
	SLEEPER_USER,
	WAKER_KERNEL,
	WAKER_USER,
	SLEEP_STACKS,
};

/*
 * It begins like a perf sample. The frames of the four stacks follow, each leaf first, and then the
 * object's path: its names from the last to the first, each with a NUL.
 */
struct sleep_record {
	__s32 pid, tid;
	__u64 end_ns; /* CLOCK_BOOTTIME from the kernel, CLOCK_MONOTONIC in a perf record */
	__u64 duration_ns;
	__u64 callee; /* what the innermost kernel frame called, or 0 */
	__s32 waker_pid, waker_tid;
	__u32 waker_slots; /* the sessions that record the waker */
	__u32 cpu;
	__u32 state; /* the kernel's */
	__s32 syscall; /* or -1 */
	__u16 flags, path_bytes;
	__u8 n_frames[SLEEP_STACKS];
	struct raw_object object;
};
