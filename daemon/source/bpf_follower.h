/* A source's hold on the scheduler programs: a use, and a slot that follows the task filter. */
#pragma once

#include "daemon/bpf/task_set.h"
#include "daemon/source/context.h"

struct bpf_follower;

/* `members_fd` is as for bpf_task_set_new(). A narrowed session is charged for its set. */
_must_check_ int bpf_follower_start(const struct source_context *context, enum sched_use use,
				    int members_fd, struct bpf_follower **ret, struct error *err);
void bpf_follower_free(struct bpf_follower *follower);
DEFINE_CLEANUP(struct bpf_follower *, bpf_follower_free);

/* Its bit in the masks of sessions_of(). */
unsigned bpf_follower_slot(const struct bpf_follower *follower);
struct bpf_task_set *bpf_follower_set(const struct bpf_follower *follower);
