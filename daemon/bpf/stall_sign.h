/* What stall_signs.bpf.h and the daemon share. */
#pragma once

#include <linux/types.h>

#define SIGN_RING_BYTES (512 * 1024)
#define SIGN_THREADS_MAX 16384

enum sign_kind {
	SIGN_CPU_WAIT,
	SIGN_SLEEP,
	SIGN_RUN,
};

enum sign_grade {
	SIGN_DOUBTFUL, /* healthy threads do this too, now and then */
	SIGN_FIRM, /* it cannot be idleness, but may be the thread's habit */
	SIGN_CERTAIN, /* one wait that is a stall by its nature and its length */
	SIGN_KILLED, /* for lack of memory; the daemon makes these itself */
};

/* Time that a thread may have lost: all of a stall, or a piece of one. */
struct stall_sign {
	__u64 from_ns, to_ns;
	__u64 lost_ns;
	__s32 tid, pid;
	__u8 kind, grade;
	__u8 goes_on;
};

/* The daemon writes all but the last. */
struct sign_control {
	__u64 min_ns; /* the shortest stall of interest; 0 turns the programs off */
	__u64 scan_ns, previous_scan_ns;
	__u64 n_lost;
};
