#include "client/explain/known_functions.h"

#include <fnmatch.h>
#include <string.h>

#define OVER_HIGH "*mem_cgroup_handle_over_high reclaim_high"
#define CGROUP_RECLAIM "try_to_free_mem_cgroup_pages mem_cgroup_oom* mem_cgroup_out_of_memory"
#define HOST_RECLAIM \
	"try_to_free_pages try_to_compact_pages __alloc_pages_direct_compact node_reclaim " \
	"throttle_direct_reclaim"
#define KERNEL_LOCKS \
	"mutex_lock* __mutex_lock* down_read* down_write* rwsem_down_* rt_mutex_* rt_spin_lock " \
	"__percpu_down_read percpu_down_write percpu_rwsem_wait down down_killable " \
	"__vma_start_write __vma_enter_locked"

/* clang-format off */
/* The more particular come first: a sleep in reclaim may also be one for the disk. */
static const struct known_function sleeps[] = {
	{ MECHANISM_STOPPED, NATURE_STALL, "do_signal_stop", .object = "a signal" },
	{ MECHANISM_STOPPED, NATURE_STALL, "ptrace_stop", .object = "a debugger" },
	{ MECHANISM_STOPPED, NATURE_STALL, "do_freezer_trap __refrigerator",
	  .object = "the cgroup freezer" },
	{ MECHANISM_MEMORY_THROTTLED, NATURE_STALL, OVER_HIGH },
	{ MECHANISM_RECLAIM, NATURE_STALL, CGROUP_RECLAIM },
	{ MECHANISM_RECLAIM, NATURE_STALL, HOST_RECLAIM, .object = "the host" },
	{ MECHANISM_DIRTY_THROTTLED, NATURE_STALL, "balance_dirty_pages*" },
	{ MECHANISM_IO_THROTTLED, NATURE_STALL, "blkcg_maybe_throttle_current" },
	{ MECHANISM_LOCK, NATURE_STALL, "futex_lock_pi" },
	{ MECHANISM_FS_FROZEN, NATURE_STALL, "percpu_rwsem_wait __percpu_down_read",
	  "mnt_want_write* *sb_start_write vfs_write vfs_writev do_iter_write vfs_iter_write "
	  "vfs_fallocate *_page_mkwrite do_sys_ftruncate do_ftruncate do_splice aio_write "
	  "xfs_trans_alloc" },
	{ MECHANISM_KERNEL_LOCK, NATURE_STALL, KERNEL_LOCKS,
	  "lock_mm_and_find_vma vm_mmap_pgoff __vm_munmap do_mprotect_pkey *_sys_brk *_sys_mremap "
	  "do_madvise madvise_lock dup_mmap dup_mm __access_remote_vm __mm_populate "
	  "__vma_start_write do_mlock",
	  "the mmap lock of its process" },
	{ MECHANISM_KERNEL_LOCK, NATURE_STALL, KERNEL_LOCKS, "rtnl_lock* rtnetlink_rcv_msg",
	  "the lock on network configuration (RTNL)" },
	{ MECHANISM_KERNEL_LOCK, NATURE_STALL, KERNEL_LOCKS },
	{ MECHANISM_FUSE, NATURE_STALL,
	  "request_wait_answer *fuse_simple_request fuse_get_req fuse_wait_on_*" },
	{ MECHANISM_NFS, NATURE_STALL, "rpc_wait_bit_killable nfs_wait_* nfs4_wait_* __rpc_execute" },
	{ MECHANISM_FILE_LOCK, NATURE_STALL,
	  "locks_lock_inode_wait flock_lock_inode_wait fcntl_setlk* do_lock_file_wait *_sys_flock "
	  "__break_lease" },
	{ MECHANISM_PIPE, NATURE_STALL, "*pipe_write pipe_wait_writable unix_wait_for_peer" },
	{ MECHANISM_PIPE, NATURE_STALL, "sock_alloc_send_pskb", "unix_*" },
	{ MECHANISM_PAGE_IN, NATURE_STALL, "do_swap_page shmem_swapin_*", .object = "swap" },
	{ MECHANISM_PAGE_IN, NATURE_STALL, "filemap_fault" },
	{ MECHANISM_DISK, NATURE_STALL,
	  "jbd2_log_wait_commit wait_transaction_locked __jbd2_log_wait_for_space xlog_wait* "
	  "xlog_grant_head_wait xlog_cil_force_seq xfs_log_force* wait_current_trans "
	  "btrfs_commit_transaction btrfs_sync_log folio_wait_writeback wait_on_page_writeback "
	  "wb_wait_for_completion submit_bio_wait blk_io_schedule __wait_on_buffer "
	  "blk_mq_get_tag rq_qos_wait *_queue_enter" },
	{ MECHANISM_NETWORK, NATURE_STALL,
	  "inet_wait_for_connect __inet_stream_connect sk_stream_wait_connect" },
	{ MECHANISM_REPLY, NATURE_STALL, "sk_stream_wait_memory" },
	{ MECHANISM_CHILD, NATURE_AMBIGUOUS, "do_wait kernel_wait4 kernel_waitid" },
	{ MECHANISM_CHILD, NATURE_AMBIGUOUS, "wait_for_completion_*", "kernel_clone" },
	{ MECHANISM_TIMER, NATURE_AMBIGUOUS, "hrtimer_nanosleep* do_nanosleep" },
	{ MECHANISM_LOCK, NATURE_AMBIGUOUS, "*futex_wait* do_futex *do_semtimedop" },
	{ MECHANISM_UNKNOWN, NATURE_IDLE,
	  "inet_csk_accept unix_accept do_sigtimedwait sigsuspend *_sys_pause fuse_dev_do_read "
	  "n_tty_read inotify_read devkmsg_read do_msgrcv" },
	/* All three ways to be stopped are called from here, and may have been inlined. */
	{ MECHANISM_STOPPED, NATURE_STALL, "get_signal" },
};

#define SOFTIRQ "__do_softirq handle_softirqs"
static const struct known_function samples[] = {
	{ MECHANISM_INTERRUPTS, .frames = "handle_irq_event*", .object = "a device's handler" },
	{ MECHANISM_INTERRUPTS, .frames = "net_rx_action", .object = "the NET_RX softirq" },
	{ MECHANISM_INTERRUPTS, .frames = "net_tx_action", .object = "the NET_TX softirq" },
	{ MECHANISM_INTERRUPTS, .frames = "run_timer_softirq", .object = "the TIMER softirq" },
	{ MECHANISM_INTERRUPTS, .frames = "blk_done_softirq", .object = "the BLOCK softirq" },
	{ MECHANISM_INTERRUPTS, .frames = "tasklet_action*", .object = "the TASKLET softirq" },
	{ MECHANISM_INTERRUPTS, .frames = "rcu_core*", SOFTIRQ, "the RCU softirq" },
	{ MECHANISM_INTERRUPTS, .frames = SOFTIRQ, .object = "softirqs" },
	{ MECHANISM_MEMORY_THROTTLED, .frames = OVER_HIGH },
	{ MECHANISM_RECLAIM, .frames = CGROUP_RECLAIM },
	{ MECHANISM_RECLAIM, .frames = HOST_RECLAIM, .object = "the host" },
	{ MECHANISM_PAGE_IN, .frames = "do_swap_page shmem_swapin_*", .object = "swap" },
	{ MECHANISM_PAGE_IN, .frames = "filemap_fault" },
	{ MECHANISM_KERNEL_LOCK,
	  .frames = "*queued_spin_lock_slowpath osq_lock *_optimistic_spin *_spin_on_owner" },
};

/* What a wake-up says of a sleep that is ambiguous. */
static const struct known_function wakers[] = {
	{ MECHANISM_PIPE, NATURE_STALL, "*pipe_read" },
	{ MECHANISM_CHILD, NATURE_AMBIGUOUS, "do_notify_parent" },
	/* The end of a thread that it was joining. */
	{ MECHANISM_UNKNOWN, NATURE_IDLE, "mm_release" },
	/* A database's latch. */
	{ MECHANISM_LOCK, NATURE_AMBIGUOUS, "*_sys_kill kill_something_info" },
};
/* clang-format on */

/* The compiler adds suffixes such as ".isra.0" to functions. */
static bool matches(const char *patterns, const char *name, const char *name_ends)
{
	char bare[128], pattern[64];
	if (!name)
		return false;
	snprintf(bare, sizeof(bare), "%.*s", (int)strcspn(name, name_ends), name);
	for (size_t length; *patterns; patterns += length + (patterns[length] == ' ')) {
		length = strcspn(patterns, " ");
		snprintf(pattern, sizeof(pattern), "%.*s", (int)length, patterns);
		if (fnmatch(pattern, bare, 0) == 0)
			return true;
	}
	return false;
}

static bool stack_has(const struct evidence *evidence, uint32_t stack, const char *patterns)
{
	size_t n_frames = stack_set_stack(&evidence->set, stack).n_frames;
	for (size_t depth = 0; depth < n_frames; depth++)
		if (matches(patterns, evidence_kernel_frame(evidence, stack, depth), "."))
			return true;
	return false;
}

static const struct known_function *find_row(const struct known_function *rows, size_t n_rows,
					     const struct evidence *evidence, uint32_t stack)
{
	items_foreach(row, rows, n_rows)
		if (stack_has(evidence, stack, row->frames) &&
		    (!row->under || stack_has(evidence, stack, row->under)))
			return row;
	return NULL;
}

const struct known_function *known_sleep(const struct evidence *evidence, uint32_t stack)
{
	return find_row(sleeps, ARRAY_SIZE(sleeps), evidence, stack);
}

const struct known_function *known_sample(const struct evidence *evidence, uint32_t stack)
{
	return find_row(samples, ARRAY_SIZE(samples), evidence, stack);
}

const struct known_function *known_waker(const struct evidence *evidence, uint32_t stack)
{
	return find_row(wakers, ARRAY_SIZE(wakers), evidence, stack);
}

const char *known_sleep_caller(const struct evidence *evidence, uint32_t stack)
{
	const char *name;
	for (size_t depth = 0; (name = evidence_kernel_frame(evidence, stack, depth)); depth++)
		if (!known_as_routine(name) &&
		    !matches("*schedule* wait_woken wait_for_completion* " KERNEL_LOCKS, name, "."))
			break;
	return name;
}

bool known_as_signal(const struct evidence *evidence, uint32_t waker_stack)
{
	return stack_has(evidence, waker_stack,
			 "complete_signal signal_wake_up* zap_other_threads") &&
	       !stack_has(evidence, waker_stack, "do_notify_parent");
}

bool known_as_routine(const char *function)
{
	return matches("__schedule schedule try_to_wake_up do_syscall_64 entry_SYSCALL_64* "
		       "x64_sys_call bpf_* __bpf_trace_* __traceiter_*",
		       function, ".") ||
	       matches("runtime.goexit* runtime.main runtime.mstart* runtime.systemstack* "
		       "runtime.mcall*",
		       function, "");
}

bool known_as_collector(const char *name)
{
	return matches("VM?Thread GC?Thread#* GC?task?thread* ZDriver* Shenandoah?* .NET?Server?GC",
		       name, "");
}

bool known_as_runtime_helper(const char *name)
{
	return known_as_collector(name) ||
	       matches("C[12]?Compiler* G1?* VM?Periodic* ZWorker* ZDirector Service?Thread "
		       "Monitor?Deflati* Sweeper?thread Reference?Handl* Finalizer Common-Cleaner "
		       "DestroyJavaVM V8?* .NET?* jemalloc_bg_thd tracedd-*",
		       name, "");
}

bool known_as_interrupt_thread(const char *name)
{
	return matches("ksoftirqd/* irq/* napi/* ktimers/* backlog_napi/*", name, "");
}
