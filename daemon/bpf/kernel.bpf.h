/*
 * What a BPF program includes: libbpf's helpers, and the few members of the kernel's structs that
 * we read. libbpf finds their real offsets by name when it loads the program, so order and
 * omissions do not matter here.
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define TASK_RUNNING 0x0
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400 /* with TASK_UNINTERRUPTIBLE: a kernel thread with nothing to do */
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

struct task_struct {
	unsigned int __state;
	unsigned int flags;
	int on_cpu, wake_cpu;
	unsigned int policy;
	struct mm_struct *mm;
	int pid, tgid;
	char comm[16];
	struct css_set *cgroups;
};

/* Before Linux 5.14. */
struct task_struct___old {
	long state;
};

#pragma clang attribute pop

/* The kernel lets only programs under a compatible licence read its structs. */
char program_licence[] SEC("license") = "GPL";

/* Declares `settings`, which bpf_module_open() fills in and the verifier takes for constants. */
#define BPF_SETTINGS(type) const volatile type settings SEC(".rodata.settings")

static __always_inline unsigned int task_state(struct task_struct *task)
{
	if (bpf_core_field_exists(task->__state))
		return task->__state;
	return ((struct task_struct___old *)task)->state;
}

/* The inode number of its cgroup's folder in the unified hierarchy. */
static __always_inline __u64 task_cgroup_id(struct task_struct *task)
{
	return task->cgroups->dfl_cgrp->kn->id;
}
