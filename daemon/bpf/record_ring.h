/*
 * A session's records of scheduler events, as records.bpf.h writes them and the daemon reads them.
 *
 * One mapped array of blocks holds them. Block N is the head of CPU N, and says which stretch of
 * the later blocks is that CPU's ring. The writer never waits and overwrites the oldest record; the
 * reader keeps its own place, so its death loses nothing. The array outlives a daemon, and an
 * upgrade too, so any change to this layout needs a new RECORD_RING_VERSION.
 */
#pragma once

#include <linux/types.h>

#define RECORD_RING_VERSION 1
#define RECORD_BLOCK_BYTES 4096
#define RECORDS_PER_BLOCK 64
/* At least a page, on any machine. */
#define RECORD_BELL_BYTES 65536

enum record_kind {
	RECORD_SWITCH,
	RECORD_WAKING,
	RECORD_WAKEUP_NEW,
	RECORD_KINDS,
};

struct record_task {
	__u64 comm[2];
	__s32 tid, prio;
};

/* One cache line. It holds the names themselves, so no rename, exec or reused id can falsify it. */
struct sched_record {
	__u64 ts_ns;
	__u8 kind;
	__u8 flags, preempt_depth; /* as in ftrace's common fields */
	__u8 is_preempted; /* of a switch */
	__u16 detail; /* of a switch, the raw state with the exit state; else the target CPU */
	__u16 check; /* see sched_record_check() */
	struct record_task current; /* of a wake-up, only the tid */
	struct record_task other; /* the next or the woken task */
};

struct record_head {
	/* The CPU's programs write these. */
	__u64 n_written;
	__u32 position; /* of the next record, in records from the start of the array */
	__u32 until_bell;
	__u32 writer; /* the generation of the programs that write here */

	__u32 wanted_writer;
	__u32 kinds; /* a mask of those to record now */
	__u32 first, end; /* the positions of the ring */
	__u32 bell_interval; /* in records */
	__u32 version;
};

/*
 * A program for Linux 5.10 has no barrier. Where a CPU may reorder stores, a reader could see
 * n_written before the record, so there the record carries this sum of its number and content.
 */
static inline __u16 sched_record_check(const struct sched_record *record, __u64 number)
{
	const struct record_task *current = &record->current, *other = &record->other;
	__u64 sum = number + record->ts_ns + record->kind + (record->flags << 8) +
		    (record->preempt_depth << 4) + (record->is_preempted << 2) + record->detail +
		    current->comm[0] + current->comm[1] + (__u32)current->tid +
		    (__u32)current->prio +
		    3 * (other->comm[0] + other->comm[1] + (__u32)other->tid + (__u32)other->prio);
	return (__u16)(sum * 0x9e3779b97f4a7c15ULL >> 48);
}
