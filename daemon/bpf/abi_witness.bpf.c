/*
 * Reports each time that a thread goes from 64-bit system calls to 32-bit ones, or back. It looks
 * at the call and not at the program, since a 64-bit one can make 32-bit calls with int 0x80.
 */
#include "daemon/bpf/abi_change.h"
#include "daemon/bpf/kernel.bpf.h"
#include "daemon/bpf/sched_control.h"

#define X86_TS_COMPAT 0x2
#define ARM64_TIF_32BIT (1 << 22)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct thread_info___abi {
	unsigned long flags;
	__u32 status; /* only on x86 */
};

struct pt_regs___abi {
	unsigned long orig_ax; /* x86 */
	__u64 regs[31]; /* arm64, as is the next */
	__s32 syscallno;
};

#pragma clang attribute pop

const volatile bool is_narrowed;
struct abi_loss loss;

/* A bit for each thread id, set while the last report of it says 32-bit. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, SCHED_TIDS_MAX / 64);
	__type(key, __u32);
	__type(value, __u64);
} reported SEC(".maps");

/* A narrowed session's set of threads: see task_set.bpf.h. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, MEMBERS_PAGE_TIDS);
} members SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, ABI_WITNESS_RING_BYTES);
} changes SEC(".maps");

static __always_inline bool is_covered(__u32 tid)
{
	__u32 index = tid / MEMBERS_PAGE_TIDS;
	__u8 *page = is_narrowed ? bpf_map_lookup_elem(&members, &index) : 0;
	return !is_narrowed || (page && page[tid % MEMBERS_PAGE_TIDS]);
}

/* A task begins with its thread_info. */
static __always_inline bool in_compat_call(void)
{
	struct thread_info___abi *info = 0;
	bool is_x86 = bpf_core_field_exists(info->status);
	if (HAS_TYPED_CURRENT_TASK) {
		info = (void *)bpf_get_current_task_btf();
		return is_x86 ? KERNEL_INT(info, status) & X86_TS_COMPAT
			      : KERNEL_INT(info, flags) & ARM64_TIF_32BIT;
	}
	info = (void *)bpf_get_current_task();
	return is_x86 ? KERNEL_INT_PROBED(info, status) & X86_TS_COMPAT
		      : KERNEL_INT_PROBED(info, flags) & ARM64_TIF_32BIT;
}

static __always_inline void witness(__u32 tid, __s32 number, bool is_compat)
{
	__u32 index = tid / 64;
	__u64 bit = 1ULL << tid % 64, *word = bpf_map_lookup_elem(&reported, &index);
	if (!word || (bool)(*word & bit) == is_compat)
		return;

	struct abi_change *change = bpf_ringbuf_reserve(&changes, sizeof(*change), 0);
	__u64 now_ns = bpf_ktime_get_boot_ns();
	if (!change) {
		loss.to_ns = now_ns;
		loss.from_ns = loss.from_ns ?: now_ns;
		return;
	}
	*change = (struct abi_change){ now_ns, tid, number, is_compat };
	bpf_ringbuf_submit(change, BPF_RB_NO_WAKEUP);
	/* Only the thread itself changes its bit, and Linux 5.10 has no other atomic operation. */
	__sync_fetch_and_add(word, is_compat ? bit : -bit);
}

SEC("tp_btf/sys_enter")
int on_enter(__u64 *arguments)
{
	__u32 tid = current_tid();
	if (is_covered(tid))
		witness(tid, arguments[1], in_compat_call());
	return 0;
}

/* A child's first event is an exit, and so is that of a thread that slept as recording began. */
SEC("tp_btf/sys_exit")
int on_exit_from_call(__u64 *arguments)
{
	struct pt_regs___abi *registers = (void *)arguments[0];
	__u32 tid = current_tid();
	if (!is_covered(tid))
		return 0;

	/*
	 * On x86 an exec returns with the number that the new program would use. On arm64 it keeps
	 * the old one, and is known by having cleared both registers that can hold a call's number.
	 */
	if (bpf_core_field_exists(registers->orig_ax))
		witness(tid, KERNEL_INT(registers, orig_ax), in_compat_call());
	else if (registers->regs[7] || registers->regs[8])
		witness(tid, KERNEL_INT(registers, syscallno), in_compat_call());
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_thread_end(__u64 *arguments)
{
	witness(current_tid(), -1, false);
	return 0;
}
