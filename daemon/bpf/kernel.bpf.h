/*
 * What a BPF program includes: libbpf's helpers, and the few members of the kernel's structs that
 * we read. libbpf finds their real offsets by name when it loads the program, so order and
 * omissions do not matter here. Nor do the widths of integers, which are read with KERNEL_INT().
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/*
 * An integer member, at whatever width and sign the running kernel gives it. A plain load would
 * not do: libbpf refuses to resize a signed one, and task_struct.on_cpu shrank to a byte in Linux
 * 7.2. The verifier keeps only the branch for the real width, which is a single load if it is ours.
 */
#define KERNEL_INT(pointer, member) \
	(bpf_core_field_size((pointer)->member) == sizeof((pointer)->member) \
		 ? (__u64)(pointer)->member \
		 : BPF_CORE_READ_BITFIELD(pointer, member))
/* The same through a pointer whose type the verifier does not know. It costs a helper call. */
#define KERNEL_INT_PROBED(pointer, member) BPF_CORE_READ_BITFIELD_PROBED(pointer, member)

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define READ_ONCE(x) (*(volatile __typeof__(x) *)&(x))
#define WRITE_ONCE(x, value) (*(volatile __typeof__(x) *)&(x) = (value))

#define TASK_RUNNING 0x0
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_DEAD 0x80
#define TASK_WAKING 0x200
#define TASK_NOLOAD 0x400 /* with TASK_UNINTERRUPTIBLE: a kernel thread with nothing to do */
#define TASK_RTLOCK_WAIT 0x1000 /* under PREEMPT_RT: waiting for a spinlock that sleeps */
#define PF_KTHREAD 0x00200000
#define SCHED_IDLE 5

#define CGROUP_DEPTH_MAX 16

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node {
	__u64 id;
};

struct cgroup_subsys_state {
	struct cgroup_subsys_state *parent;
	struct cgroup *cgroup;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct rq {
	int cpu;
};

struct cfs_rq {
	struct rq *rq;
};

struct sched_entity {
	struct cfs_rq *cfs_rq;
};

struct thread_info {
	__u64 preempt_count; /* not on x86 */
	__u32 cpu;
};

struct task_struct {
	struct thread_info thread_info;
	unsigned int __state;
	unsigned int flags;
	int on_cpu, prio;
	struct sched_entity se;
	unsigned int policy;
	struct mm_struct *mm;
	int exit_state;
	int pid, tgid;
	char comm[16];
	struct css_set *cgroups;
	int softirq_disable_cnt; /* only under PREEMPT_RT */
};

struct task_struct___old {
	long state; /* before Linux 5.14 */
	unsigned int cpu; /* before Linux 5.16 */
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

#pragma clang attribute pop

/* The kernel lets only programs under a compatible licence read its structs. */
char program_licence[] SEC("license") = "GPL";

static __always_inline unsigned int task_state(struct task_struct *task)
{
	if (bpf_core_field_exists(task->__state))
		return KERNEL_INT(task, __state);
	struct task_struct___old *old = (void *)task;
	return KERNEL_INT(old, state);
}

/* Linux 5.10 lacks this helper. Newer kernels inline it, and read through it with no call. */
#define HAS_TYPED_CURRENT_TASK \
	bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_get_current_task_btf)

static __always_inline __u32 current_tid(void)
{
	if (!HAS_TYPED_CURRENT_TASK)
		return bpf_get_current_pid_tgid();
	struct task_struct *task = bpf_get_current_task_btf();
	return KERNEL_INT(task, pid);
}

/* The CPU on whose run queue it is, or last was. */
static __always_inline __u32 task_cpu(struct task_struct *task)
{
	struct task_struct___old *old = (void *)task;
	if (bpf_core_field_exists(old->cpu))
		return KERNEL_INT(old, cpu);
	return bpf_core_field_exists(task->thread_info.cpu) ? KERNEL_INT(task, thread_info.cpu) : 0;
}

/* The inode number of its cgroup's folder in the unified hierarchy. */
static __always_inline __u64 task_cgroup_id(struct task_struct *task)
{
	struct kernfs_node *node = task->cgroups->dfl_cgrp->kn;
	return KERNEL_INT(node, id);
}
