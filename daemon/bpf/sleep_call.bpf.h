/* The system call in which a sleeping thread is, from the registers that it entered with. */
#pragma once

#include <asm/unistd.h>

#include "daemon/bpf/kernel_files.bpf.h"

#define PF_IO_WORKER 0x10
#define X86_TS_COMPAT 0x2
#define ARM64_MODE_32_BIT 0x10
#define ENOSYS 38
#define KERNEL_STACK_BYTES 16384

#define FUTEX_PRIVATE 128
#define FUTEX_COMMAND 127
#define FUTEX_WAIT 0
#define FUTEX_LOCK_PI 6
#define FUTEX_LOCK_PI2 13
#define MUTEX_CONTENDED 2
/* A word this near above the stack pointer belongs to the waiting function itself. */
#define OWN_FRAME_BYTES 512

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs___x86 {
	unsigned long di, si, dx, ax, orig_ax, ip, bp, sp;
};

struct pt_regs___arm64 {
	__u64 regs[31], sp, pc, pstate, orig_x0;
	int syscallno;
};

struct thread_info___x86 {
	__u32 status;
};

struct mm_struct___call {
	unsigned long start_code, end_code;
};

struct task_struct___call {
	struct mm_struct___call *mm;
	struct thread_info___x86 thread_info;
	void *stack;
};

#pragma clang attribute pop

enum bpf_func_id___call {
	BPF_FUNC_task_pt_regs___call
};

/* What a call's first argument is. */
enum call_subject {
	CALL_ON_NOTHING,
	CALL_ON_DESCRIPTOR,
	CALL_ON_FUTEX,
	CALL_ON_POLL, /* or select */
	CALL_ON_EPOLL,
};

struct sleep_call {
	void *registers; /* NULL for a kernel thread */
	__u64 ip, sp, frame, arguments[3];
	int number; /* -1 outside a call, and in one of a 32-bit program */
	__u8 subject;
	bool may_idle; /* threads that have no work sleep in it */
};

#define KERNEL_IS_X86 bpf_core_field_exists(((struct pt_regs___x86 *)0)->orig_ax)
#define KERNEL_IS_ARM64 bpf_core_field_exists(((struct pt_regs___arm64 *)0)->orig_x0)

static __always_inline void *user_registers(struct task_struct *task)
{
	if (task->flags & (PF_KTHREAD | PF_IO_WORKER))
		return NULL;
	if (bpf_core_enum_value_exists(enum bpf_func_id___call, BPF_FUNC_task_pt_regs___call))
		return (void *)bpf_task_pt_regs(task);

	/* Before Linux 5.15. */
	char *top = BPF_CORE_READ((struct task_struct___call *)task, stack) + KERNEL_STACK_BYTES;
	if (KERNEL_IS_X86)
		return top - bpf_core_type_size(struct pt_regs___x86);
	return KERNEL_IS_ARM64 ? top - bpf_core_type_size(struct pt_regs___arm64) : NULL;
}

static __always_inline void classify_call(struct sleep_call *call)
{
	call->subject = CALL_ON_NOTHING;
	call->may_idle = false;
	switch (call->number) {
	case __NR_read:
	case __NR_readv:
	case __NR_recvfrom:
	case __NR_recvmsg:
	case __NR_recvmmsg:
	case __NR_accept:
	case __NR_accept4:
	case __NR_ioctl:
		call->may_idle = true;
		/* fall through */
	case __NR_write:
	case __NR_writev:
	case __NR_pread64:
	case __NR_pwrite64:
	case __NR_preadv:
	case __NR_pwritev:
	case __NR_preadv2:
	case __NR_pwritev2:
	case __NR_sendto:
	case __NR_sendmsg:
	case __NR_sendmmsg:
	case __NR_connect:
	case __NR_flock:
	case __NR_fcntl:
	case __NR_fsync:
	case __NR_fdatasync:
	case __NR_syncfs:
	case __NR_sync_file_range:
	case __NR_ftruncate:
	case __NR_fallocate:
	case __NR_getdents64:
	case __NR_fstat:
	case __NR_fchmod:
	case __NR_fchown:
		call->subject = CALL_ON_DESCRIPTOR;
		return;
	case __NR_futex:
		call->subject = CALL_ON_FUTEX;
		break;
#ifdef __NR_poll
	case __NR_poll:
	case __NR_select:
#endif
	case __NR_ppoll:
	case __NR_pselect6:
		call->subject = CALL_ON_POLL;
		break;
#ifdef __NR_epoll_wait
	case __NR_epoll_wait:
#endif
	case __NR_epoll_pwait:
	case __NR_epoll_pwait2:
		call->subject = CALL_ON_EPOLL;
		break;
	}
	call->may_idle = true;
}

/*
 * A thread can also sleep on its way back from a call, when it is stopped or over memory.high. By
 * then the result has replaced what its register held, and the call is no longer the reason.
 */
static __always_inline void read_call(struct task_struct *task, struct sleep_call *call)
{
	*call = (struct sleep_call){ .registers = user_registers(task), .number = -1 };
	bool is_32_bit = false;
	if (call->registers && KERNEL_IS_X86) {
		struct pt_regs___x86 *registers = call->registers;
		call->ip = BPF_CORE_READ(registers, ip);
		call->sp = BPF_CORE_READ(registers, sp);
		call->frame = BPF_CORE_READ(registers, bp);
		call->arguments[0] = BPF_CORE_READ(registers, di);
		call->arguments[1] = BPF_CORE_READ(registers, si);
		call->arguments[2] = BPF_CORE_READ(registers, dx);
		is_32_bit = BPF_CORE_READ((struct task_struct___call *)task, thread_info.status) &
			    X86_TS_COMPAT;
		if (BPF_CORE_READ(registers, ax) == -ENOSYS && !is_32_bit)
			call->number = (int)BPF_CORE_READ(registers, orig_ax);
	} else if (call->registers && KERNEL_IS_ARM64) {
		struct pt_regs___arm64 *registers = call->registers;
		call->ip = BPF_CORE_READ(registers, pc);
		call->sp = BPF_CORE_READ(registers, sp);
		call->frame = BPF_CORE_READ(registers, regs[29]);
		bpf_probe_read_kernel(call->arguments, sizeof(call->arguments), registers);
		is_32_bit = BPF_CORE_READ(registers, pstate) & ARM64_MODE_32_BIT;
		if (BPF_CORE_READ(registers, orig_x0) == call->arguments[0] && !is_32_bit)
			call->number = BPF_CORE_READ(registers, syscallno);
	}
	classify_call(call);
	/* No thread chooses to sleep outside a call. */
	if (call->registers && call->number < 0)
		call->may_idle = is_32_bit;
}

/*
 * glibc and Go wait for a mutex with FUTEX_WAIT on 2. So does musl for a condition variable, but on
 * a word in its own frame. FUTEX_WAIT_BITSET tells nothing: the condition variables of Rust and of
 * glibc 2.41 use it on a counter, which passes the values that their locks have.
 */
static __always_inline bool is_mutex_wait(const struct sleep_call *call)
{
	__u32 command = call->arguments[1] & FUTEX_COMMAND, value = call->arguments[2];
	if (call->subject != CALL_ON_FUTEX)
		return false;
	if (command == FUTEX_WAIT)
		return value == MUTEX_CONTENDED && call->arguments[0] - call->sp >= OWN_FRAME_BYTES;
	return command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2;
}

/*
 * Go parks a thread that has nothing to run with FUTEX_WAIT on 0, and makes the call itself. Locks
 * that wait on 0, such as Abseil's, go through the C library.
 */
static __always_inline bool is_parked(struct task_struct *task, const struct sleep_call *call)
{
	if (call->subject != CALL_ON_FUTEX || (__u32)call->arguments[2] != 0 ||
	    (__u32)call->arguments[1] != (FUTEX_WAIT | FUTEX_PRIVATE))
		return false;
	struct mm_struct___call *mm = BPF_CORE_READ((struct task_struct___call *)task, mm);
	return call->ip >= BPF_CORE_READ(mm, start_code) && call->ip < BPF_CORE_READ(mm, end_code);
}

/*
 * The function that was called just before a return address. The kernel leaves the scheduler's
 * functions out of another thread's stack, and mutex_lock() and io_schedule() are among them.
 */
static __always_inline __u64 callee_before(__u64 return_address)
{
	__u64 code = read_word((void *)(return_address - sizeof(code)));
	__s64 last = (__s32)(code >> 32);
	if (KERNEL_IS_X86 && (__u8)(code >> 24) == 0xe8) /* call rel32 */
		return return_address + last;
	if (KERNEL_IS_ARM64 && code >> 58 == 0x25) /* bl imm26 */
		return return_address - 4 + ((__s64)((__u64)last << 38) >> 36);
	return 0;
}
