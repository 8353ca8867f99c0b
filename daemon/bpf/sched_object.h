/*
 * The daemon's one BPF object, sched.bpf.c. It is loaded while anything uses it, and only the
 * programs that those uses need are attached. For the control thread.
 */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/error.h"
#include "daemon/bpf/sched_control.h"

struct sched_object;
struct sched_bpf;

/* Loads nothing yet. NULL when memory is out. */
struct sched_object *sched_object_new(void);
/* Every use has been released. */
void sched_object_free(struct sched_object *object);
DEFINE_CLEANUP(struct sched_object *, sched_object_free);

/* Uses are counted. A refusal names the likely cause and its cure. */
_must_check_ int sched_object_acquire(struct sched_object *object, enum sched_use use,
				      struct error *err);
void sched_object_release(struct sched_object *object, enum sched_use use);

/* Valid while the caller holds a use. daemon/bpf/sched_skeleton.h defines it. */
struct sched_bpf *sched_object_skeleton(const struct sched_object *object);

/* Whether interrupt_context() works on this kernel. Valid while the caller holds a use. */
bool sched_object_sees_context(const struct sched_object *object);

/* Runs an attached iterator, which prints nothing, over all its objects. */
struct bpf_link;
void bpf_iterate(struct bpf_link *link);

/* For `doctor`: has the kernel verify and attach every program, and lets them go again. */
_must_check_ int sched_object_check(struct error *err);

/* What long_waits.c keeps for all its rules. */
struct long_waits **sched_object_long_waits(struct sched_object *object);
