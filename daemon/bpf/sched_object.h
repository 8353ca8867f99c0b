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

/* Before any use: the size of the arrays of record rings that the programs write fastest. */
void sched_object_set_usual_ring(struct sched_object *object, uint32_t n_blocks);
uint32_t sched_object_usual_ring(const struct sched_object *object);

/* Uses are counted. A refusal names the likely cause and its cure. */
_must_check_ int sched_object_acquire(struct sched_object *object, enum sched_use use,
				      struct error *err);
void sched_object_release(struct sched_object *object, enum sched_use use);

/* Valid while the caller holds a use. daemon/bpf/sched_skeleton.h defines it. */
struct sched_bpf *sched_object_skeleton(const struct sched_object *object);

/* Whether interrupt_context() works on this kernel. Valid while the caller holds a use. */
bool sched_object_sees_context(const struct sched_object *object);

/* Begins the name of all that is in systemd's descriptor store for the programs. */
#define SCHED_STORE_PREFIX "sched."

/* While any holder of a use asks, systemd keeps the links that recording needs. It is counted. */
void sched_object_keep(struct sched_object *object, bool keep);
/* Whether the store has those links of an earlier daemon's programs, which then still record. */
struct fd_store;
bool sched_object_was_kept(const struct fd_store *store, uint32_t generation, bool is_narrowed);
/* Leaves the programs recording for the next daemon: nothing is taken from them after this. */
void sched_object_hand_over(struct sched_object *object);
bool sched_object_is_handed_over(const struct sched_object *object);

/* Runs an attached iterator, which prints nothing, over all its objects. */
struct bpf_link;
void bpf_iterate(struct bpf_link *link);

/* For `doctor`: has the kernel verify and attach every program, and lets them go again. */
_must_check_ int sched_object_check(struct error *err);

/* What long_waits.c keeps for all its rules. */
struct long_waits **sched_object_long_waits(struct sched_object *object);
