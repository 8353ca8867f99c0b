/* A fact is what an event means, whichever kernel and tracer wrote it. Reports see only these. */
#pragma once

#include "common/base/buffer.h"
#include "common/kernel/syscalls.h"

enum fact_kind {
	FACT_NONE,
	FACT_SWITCH, /* `change` */
	FACT_WAKE, /* `wake` */
	FACT_BIRTH, /* `wake`: a new thread, runnable from now on */
	FACT_THROTTLE, /* the scheduler took a cgroup off this CPU */
	FACT_IRQ_ENTER, /* `irq` */
	FACT_IRQ_EXIT,
	FACT_SOFTIRQ_ENTER,
	FACT_SOFTIRQ_EXIT,
	FACT_TIMER, /* `irq`: a timer expires, and `name` is its function */
	FACT_IO_QUEUE, /* `io` */
	FACT_IO_ISSUE,
	FACT_IO_DONE,
	FACT_SYSCALL_ENTER, /* `syscall` */
	FACT_SYSCALL_EXIT,
	FACT_RSS, /* `rss` */
	FACT_RECLAIM_BEGIN, /* `reclaim` */
	FACT_RECLAIM_END,
	FACT_OOM_KILL, /* `victim_tid` */
};

/* Sets of kinds are masks. */
#define FACT_BIT(kind) (UINT32_C(1) << (kind))
#define FACTS_FROM_TO(first, last) (FACT_BIT((last) + 1) - FACT_BIT(first))
#define FACTS_SCHEDULE FACTS_FROM_TO(FACT_SWITCH, FACT_BIRTH)
#define FACTS_IRQ FACTS_FROM_TO(FACT_IRQ_ENTER, FACT_SOFTIRQ_EXIT)
#define FACTS_IO FACTS_FROM_TO(FACT_IO_QUEUE, FACT_IO_DONE)
#define FACTS_SYSCALL FACTS_FROM_TO(FACT_SYSCALL_ENTER, FACT_SYSCALL_EXIT)
#define FACTS_RECLAIM FACTS_FROM_TO(FACT_RECLAIM_BEGIN, FACT_RECLAIM_END)

/* The parts of a fact's system call. */
static inline int32_t syscall_number_of(int64_t call)
{
	return (int32_t)call;
}

static inline enum syscall_abi syscall_abi_of(int64_t call)
{
	return call < 0 ? SYSCALL_ABI_NATIVE : (enum syscall_abi)(call >> 32);
}

enum thread_state {
	STATE_UNKNOWN,
	STATE_RUNNING,
	STATE_RUNNABLE,
	STATE_SLEEPING, /* interruptible, or an idle kernel thread */
	STATE_UNINTERRUPTIBLE,
	STATE_STOPPED,
	STATE_DEAD,
};

enum priority {
	PRIORITY_NORMAL,
	PRIORITY_REALTIME,
	PRIORITY_LOW, /* a positive nice value */
};

enum context {
	CONTEXT_TASK,
	CONTEXT_SOFTIRQ,
	CONTEXT_HARDIRQ,
	CONTEXT_UNKNOWN, /* of a wake-up: the event does not tell who asked for it */
};

enum rss_member {
	RSS_FILE,
	RSS_ANON,
	RSS_SWAP,
	RSS_SHMEM,
	N_RSS_MEMBERS,
};

enum reclaimer {
	RECLAIM_DIRECT,
	RECLAIM_CGROUP,
	RECLAIM_KSWAPD,
	N_RECLAIMERS,
};

/* Not NUL-terminated, and valid only until the next fact. */
struct fact_text {
	const char *bytes;
	size_t size;
};

/* Architecture vectors, such as the local timer, are numbered from here. */
#define IRQ_VECTOR_BASE 0x1000000

struct fact {
	uint64_t ts_ns;
	enum fact_kind kind;
	uint32_t cpu;
	int32_t tid; /* who was running; 0 is the idle task */
	enum context context;
	union {
		struct {
			int32_t prev_tid, next_tid;
			enum thread_state prev_state;
			enum priority prev_priority, next_priority;
			struct fact_text prev_name, next_name;
		} change;
		struct {
			int32_t tid, cpu; /* the CPU is where it last ran, or -1 */
			struct fact_text name;
		} wake;
		struct {
			uint32_t number;
			struct fact_text name;
		} irq;
		struct {
			uint32_t major, minor;
			uint64_t sector, size_bytes;
			char operation; /* R, W, D (discard), F (flush) or N */
			bool failed;
		} io;
		struct {
			int64_t number; /* with its ABI, unless negative: see syscall_abi_of() */
			int64_t result;
		} syscall;
		struct {
			uint32_t space; /* an address space */
			bool is_own; /* it is that of the running thread */
			enum rss_member member;
			uint64_t size_bytes;
		} rss;
		struct {
			enum reclaimer who;
			uint64_t n_pages; /* at the end */
		} reclaim;
		int32_t victim_tid;
	};
};

const char *fact_operation_name(char operation);
/* Appends "read of 4 KiB on disk 259:0". */
void fact_describe_request(const struct fact *fact, struct buffer *out);
