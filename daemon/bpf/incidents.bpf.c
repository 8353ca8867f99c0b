/*
 * The rare events of --preset stalls, and who uses each disk. These are apart from the scheduler's
 * programs because a kernel may lack any of them. Raw tracepoints are looked for only when they are
 * attached, so one that is missing does not keep the others from loading.
 */
#include "daemon/bpf/incidents.h"
#include "daemon/bpf/kernel_files.bpf.h"

#define NS_PER_S 1000000000ULL
#define PID_LIMIT (1 << 22)
#define SIGCONT 18
#define SIGTTOU 22
#define SIGNAL_DELIVERED 0
#define REQUEST_OPERATION 0xff
#define REQUEST_WRITE 1
#define PAGE_MIN_BYTES 4096
#define FOLIO_MAX_BYTES (2 << 20)
#define DIRTY_BATCH_BYTES (128 << 10)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rq___throttle {
	__u64 clock;
	int cpu;
};

struct cgroup_root {
	int hierarchy_id;
};

struct cgroup___throttle {
	struct cgroup_root *root;
};

struct task_group {
	struct cgroup_subsys_state css;
};

struct cfs_rq___throttle {
	struct rq___throttle *rq;
	struct task_group *tg;
	__u64 throttled_clock;
	int throttled;
};

struct bvec_iter {
	unsigned int bi_size;
};

struct bio {
	struct block_device *bi_bdev;
	struct gendisk *bi_disk; /* before Linux 5.12 */
	unsigned int bi_opf;
	struct bvec_iter bi_iter;
};

struct super_block___named {
	char s_id[SLEEP_NAME_BYTES];
};

struct task_io_accounting {
	__u64 write_bytes;
};

struct task_struct___io {
	struct task_io_accounting ioac;
};

struct cgroup___nested {
	int level;
};

struct mem_cgroup {
	struct cgroup_subsys_state css;
};

struct signal_struct {
	short oom_score_adj;
};

struct task_struct___scored {
	struct signal_struct *signal;
};

struct oom_control {
	struct mem_cgroup *memcg;
	unsigned long totalpages;
	struct task_struct *chosen;
	long chosen_points;
};

#pragma clang attribute pop

__u64 n_lost, n_skipped, n_disk_requests_skipped;
/* The OOM killer's arguments, and the thread that has them. It runs under a global lock. */
__u64 oom_control, oom_thread;

struct cpu_state {
	__u64 spent_ns[RAW_INCIDENT_KINDS];
	__u64 throttled_ns;
	/* Of the thread that last dirtied a page here. */
	__u64 dirtier, dirtier_total_bytes, dirtied_bytes;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_state);
} cpu_states SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, INCIDENT_RING_BYTES);
} incidents SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, DISK_USERS_MAX);
	__type(key, struct disk_user_key);
	__type(value, struct disk_user);
} disk_users SEC(".maps");

static __always_inline struct cpu_state *cpu_state(void)
{
	return bpf_map_lookup_elem(&cpu_states, &(__u32){ 0 });
}

/* NULL past the budget. Otherwise fill it in and call submit(). */
static __always_inline struct raw_incident *begin(enum raw_incident_kind kind)
{
	struct cpu_state *state = cpu_state();
	__u64 now_ns = bpf_ktime_get_boot_ns();
	if (!state || state->spent_ns[kind] > now_ns + INCIDENT_BURST_NS) {
		__sync_fetch_and_add(&n_skipped, 1);
		return NULL;
	}
	state->spent_ns[kind] = (state->spent_ns[kind] > now_ns ? state->spent_ns[kind] : now_ns) +
				NS_PER_S / (kind == RAW_CPU_THROTTLED ? INCIDENT_THROTTLE_RATE
								      : INCIDENT_OTHER_RATE);

	__u64 fixed_bytes = __builtin_offsetof(struct raw_incident, path);
	struct raw_incident *incident = bpf_ringbuf_reserve(
		&incidents,
		kind == RAW_FROZEN || kind == RAW_THAWED ? sizeof(*incident) : fixed_bytes, 0);
	if (!incident) {
		__sync_fetch_and_add(&n_lost, 1);
		return NULL;
	}
	__builtin_memset(incident, 0, __builtin_offsetof(struct raw_incident, path));
	incident->ts_ns = now_ns;
	incident->kind = kind;
	incident->cpu = bpf_get_smp_processor_id();
	return incident;
}

static __always_inline int submit(struct raw_incident *incident)
{
	bpf_ringbuf_submit(incident, BPF_RB_NO_WAKEUP);
	return 0;
}

/* The run queue's clock is current only at the exit, when the start has been erased. */
SEC("fentry/unthrottle_cfs_rq")
int before_unthrottle(__u64 *arguments)
{
	struct cfs_rq___throttle *queue = (void *)arguments[0];
	struct cpu_state *state = cpu_state();
	if (state)
		state->throttled_ns = KERNEL_INT_PROBED(queue, throttled)
					      ? BPF_CORE_READ(queue, throttled_clock)
					      : 0;
	return 0;
}

SEC("fexit/unthrottle_cfs_rq")
int after_unthrottle(__u64 *arguments)
{
	struct cfs_rq___throttle *queue = (void *)arguments[0];
	struct cpu_state *state = cpu_state();
	__u64 since_ns = state ? state->throttled_ns : 0;
	if (!state || !since_ns)
		return 0;
	state->throttled_ns = 0;

	/* An id in a version 1 hierarchy would be taken for another cgroup's. */
	struct cgroup *cgroup = BPF_CORE_READ(queue, tg, css.cgroup);
	__u64 now_ns = BPF_CORE_READ(queue, rq, clock);
	if (KERNEL_INT_PROBED(queue, throttled) || now_ns <= since_ns ||
	    BPF_CORE_READ((struct cgroup___throttle *)cgroup, root, hierarchy_id) != 0)
		return 0;
	struct raw_incident *incident = begin(RAW_CPU_THROTTLED);
	if (!incident)
		return 0;
	incident->duration_ns = now_ns - since_ns;
	incident->cpu = BPF_CORE_READ(queue, rq, cpu);
	incident->id = BPF_CORE_READ(cgroup, kn, id);
	return submit(incident);
}

static __always_inline int report_socket(enum raw_incident_kind kind, struct sock *sock)
{
	struct raw_incident *incident = begin(kind);
	if (!incident)
		return 0;
	incident->id = socket_id(sock);
	read_socket_ends(sock, &incident->ends);
	if (kind == RAW_LISTEN_OVERFLOW)
		incident->backlog = BPF_CORE_READ(sock, sk_max_ack_backlog);
	return submit(incident);
}

SEC("raw_tp/tcp_retransmit_skb")
int on_retransmit(__u64 *arguments)
{
	struct sock *sock = (void *)arguments[0];
	if (BPF_CORE_READ(sock, __sk_common.skc_state) == TCP_SYN_SENT)
		return report_socket(RAW_SYN_RETRANSMIT, sock);
	return report_socket(RAW_RETRANSMIT, sock);
}

SEC("fentry/tcp_conn_request")
int on_connection_request(__u64 *arguments)
{
	struct sock *sock = (void *)arguments[2];
	if (sock->sk_ack_backlog <= sock->sk_max_ack_backlog)
		return 0;
	return report_socket(RAW_LISTEN_OVERFLOW, sock);
}

static __always_inline int report_task(enum raw_incident_kind kind, __s32 tid, __u32 signal)
{
	struct raw_incident *incident = begin(kind);
	if (!incident)
		return 0;
	incident->tid = tid;
	incident->signal = signal;
	incident->actor_tid = (__s32)bpf_get_current_pid_tgid();
	return submit(incident);
}

/* SIGSTOP, SIGTSTP, SIGTTIN and SIGTTOU follow SIGCONT, which acts even where it is ignored. */
SEC("raw_tp/signal_generate")
int on_signal(__u64 *arguments)
{
	__u32 signal = arguments[0];
	if (signal < SIGCONT || signal > SIGTTOU)
		return 0;
	__s32 tid = BPF_CORE_READ((struct task_struct *)arguments[2], pid);
	if (signal == SIGCONT)
		return report_task(RAW_CONTINUED, tid, signal);
	return (__u32)arguments[4] == SIGNAL_DELIVERED ? report_task(RAW_STOPPED, tid, signal) : 0;
}

SEC("fentry/out_of_memory")
int on_out_of_memory(__u64 *arguments)
{
	oom_control = arguments[0];
	oom_thread = bpf_get_current_pid_tgid();
	return 0;
}

/* A score is the process's pages, plus its adjustment in thousandths of the limit. */
static __always_inline void describe_shortage(struct oom_control *control,
					      struct raw_incident *incident)
{
	struct task_struct *chosen = BPF_CORE_READ(control, chosen);
	struct cgroup___nested *limited = (void *)BPF_CORE_READ(control, memcg, css.cgroup);
	incident->limit_pages = BPF_CORE_READ(control, totalpages);
	incident->limit_depth = limited ? BPF_CORE_READ(limited, level) : 0;

	__s64 points = BPF_CORE_READ(control, chosen_points);
	__s64 pages = points -
		      BPF_CORE_READ((struct task_struct___scored *)chosen, signal, oom_score_adj) *
			      (__s64)(incident->limit_pages / 1000);
	if (BPF_CORE_READ(chosen, tgid) == incident->tid && points && pages > 0 &&
	    pages <= 2 * incident->limit_pages)
		incident->victim_pages = pages;
}

/* Older kernels pass the victim's id, and newer ones the task. */
SEC("raw_tp/mark_victim")
int on_oom_kill(__u64 *arguments)
{
	__u64 victim = arguments[0];
	struct oom_control *control =
		oom_thread == bpf_get_current_pid_tgid() ? (void *)oom_control : NULL;
	/* Then it kills nobody, but hastens a thread that is dying already. */
	if (control && !BPF_CORE_READ(control, chosen))
		return 0;

	struct raw_incident *incident = begin(RAW_OOM_KILL);
	if (!incident)
		return 0;
	incident->tid =
		victim < PID_LIMIT ? victim : BPF_CORE_READ((struct task_struct *)victim, pid);
	incident->actor_tid = (__s32)bpf_get_current_pid_tgid();
	if (control)
		describe_shortage(control, incident);
	return submit(incident);
}

static __always_inline int report_cgroup(enum raw_incident_kind kind, const char *path)
{
	struct raw_incident *incident = begin(kind);
	if (!incident)
		return 0;
	incident->actor_tid = (__s32)bpf_get_current_pid_tgid();
	bpf_probe_read_kernel_str(incident->path, sizeof(incident->path), path);
	return submit(incident);
}

SEC("raw_tp/cgroup_freeze")
int on_freeze(__u64 *arguments)
{
	return report_cgroup(RAW_FROZEN, (void *)arguments[1]);
}

SEC("raw_tp/cgroup_unfreeze")
int on_thaw(__u64 *arguments)
{
	return report_cgroup(RAW_THAWED, (void *)arguments[1]);
}

static __always_inline void charge_disk(const char *name, enum disk_use use, __u64 bytes)
{
	struct disk_user_key key = { (__u64)name, bpf_get_current_pid_tgid() >> 32 };
	struct disk_user *user = bpf_map_lookup_elem(&disk_users, &key);
	if (!user) {
		struct disk_user fresh = { 0 };
		bpf_probe_read_kernel_str(fresh.disk, sizeof(fresh.disk), name);
		bpf_map_update_elem(&disk_users, &key, &fresh, BPF_NOEXIST);
		user = bpf_map_lookup_elem(&disk_users, &key);
	}
	if (user)
		__sync_fetch_and_add(&user->bytes[use], bytes);
	else
		__sync_fetch_and_add(&n_disk_requests_skipped, 1);
}

/* Linux 5.10 passes the queue first. */
SEC("raw_tp/block_bio_queue")
int on_block_request(__u64 *arguments)
{
	struct bio *bio = NULL;
	struct gendisk *disk;
	if (bpf_core_field_exists(bio->bi_disk)) {
		bio = (void *)READ_ONCE(arguments[1]);
		disk = BPF_CORE_READ(bio, bi_disk);
	} else {
		bio = (void *)READ_ONCE(arguments[0]);
		disk = BPF_CORE_READ(bio, bi_bdev, bd_disk);
	}
	__u32 operation = BPF_CORE_READ(bio, bi_opf) & REQUEST_OPERATION;
	__u32 bytes = BPF_CORE_READ(bio, bi_iter.bi_size);
	const char *name = (char *)disk + OFFSET_OF(struct gendisk, disk_name);
	if (disk && bytes && operation == REQUEST_WRITE)
		charge_disk(name, DISK_WRITTEN, bytes);
	else if (disk && bytes && operation < REQUEST_WRITE)
		charge_disk(name, DISK_READ, bytes);
	return 0;
}

/*
 * This runs for each page, so it charges in batches. The thread's own total, which the kernel adds
 * to afterwards, tells how large the folio before was.
 */
static __always_inline int note_dirtied(struct address_space *mapping)
{
	struct cpu_state *state = cpu_state();
	struct task_struct___io *task = (void *)bpf_get_current_task();
	if (!state)
		return 0;
	__u64 total_bytes = bpf_core_field_exists(task->ioac.write_bytes)
				    ? BPF_CORE_READ(task, ioac.write_bytes)
				    : state->dirtier_total_bytes + PAGE_MIN_BYTES;
	__u64 bytes = total_bytes - state->dirtier_total_bytes;
	bool is_same = state->dirtier == (__u64)task;
	state->dirtier = (__u64)task;
	state->dirtier_total_bytes = total_bytes;
	state->dirtied_bytes = (is_same ? state->dirtied_bytes : 0) +
			       (is_same && bytes <= FOLIO_MAX_BYTES ? bytes : PAGE_MIN_BYTES);
	if (is_same && state->dirtied_bytes < DIRTY_BATCH_BYTES)
		return 0;

	struct super_block *super = BPF_CORE_READ(mapping, host, i_sb);
	struct gendisk *disk = BPF_CORE_READ(super, s_bdev, bd_disk);
	charge_disk(disk ? (char *)disk + OFFSET_OF(struct gendisk, disk_name)
			 : (char *)super + OFFSET_OF(struct super_block___named, s_id),
		    DISK_DIRTIED, state->dirtied_bytes);
	state->dirtied_bytes = 0;
	return 0;
}

SEC("raw_tp/writeback_dirty_folio")
int on_dirty_folio(__u64 *arguments)
{
	return note_dirtied((void *)arguments[1]);
}

/* Before Linux 5.16. */
SEC("raw_tp/writeback_dirty_page")
int on_dirty_page(__u64 *arguments)
{
	return note_dirtied((void *)arguments[1]);
}
