/*
 * The threads that one session covers, for the scheduler programs: a slot, and for a narrowed
 * session a set of thread ids that the programs extend to children. For the control thread.
 */
#pragma once

#include "daemon/bpf/sched_object.h"

/* What a narrowed set takes in the kernel. */
#define BPF_TASK_SET_BYTES ((uint64_t)SCHED_TIDS_MAX)

struct bpf_task_set;

/*
 * The caller holds a use of the object for as long as the set lives. `members_fd` is what an
 * earlier daemon's bpf_task_set_fd() gave, or -1; it is borrowed.
 */
_must_check_ int bpf_task_set_new(struct sched_object *object, bool is_narrowed, int members_fd,
				  struct bpf_task_set **ret, struct error *err);
void bpf_task_set_free(struct bpf_task_set *set);
DEFINE_CLEANUP(struct bpf_task_set *, bpf_task_set_free);

/* Its bit in the masks of sessions_of(). */
unsigned bpf_task_set_slot(const struct bpf_task_set *set);
/* -1 unless it is narrowed. */
int bpf_task_set_fd(const struct bpf_task_set *set);

/* These do nothing, and find nothing, unless it is narrowed. */
void bpf_task_set_add(struct bpf_task_set *set, const int32_t *tids, size_t n_tids);
void bpf_task_set_clear(struct bpf_task_set *set);
/* The first member above `tid`, or 0. */
int32_t bpf_task_set_next(const struct bpf_task_set *set, int32_t tid);
