/*
 * A bounded queue of stacks for the helper process to unwind. Nothing here waits for the helper:
 * a job that does not fit is refused, and the jobs of a helper that dies or hangs come back as
 * STACK_NOT_UNWOUND. It is then started again. For one thread, which must outlive the helper.
 */
#pragma once

#include "common/stacks/stack_set.h"
#include "daemon/unwind/helper_process.h"
#include "daemon/unwind/protocol.h"

/* What the queue and the helper's caches may come to. */
#define UNWINDER_BUDGET_BYTES (UNWIND_QUEUE_BYTES + 48 * MIB)

struct unwinder;

/* Gives a job's cookie back, exactly once. There may be no addresses. */
typedef void unwinder_done(void *userdata, void *cookie, const uint64_t *addresses,
			   size_t n_addresses, enum stack_fault fault);

_must_check_ int unwinder_new(const struct helper_program *program, unwinder_done *done,
			      void *userdata, struct unwinder **ret, struct error *err);
/* Abandon the jobs first. */
void unwinder_free(struct unwinder *unwinder);

/* Readable when there are answers; -1 while no helper runs. */
int unwinder_fd(const struct unwinder *unwinder);

/* Sends the submitted jobs, takes in the answers, and looks after the helper's health. */
void unwinder_run(struct unwinder *unwinder);

/* Changes with each helper, which voids the numbers of binaries. 0 while none runs. */
uint64_t unwinder_generation(const struct unwinder *unwinder);
uint64_t unwinder_n_crashes(const struct unwinder *unwinder);

/* A binary's number, which is 0 if it has crashed the helper before; or -ENOENT. */
int unwinder_find_binary(const struct unwinder *unwinder, const void *key, size_t key_bytes);
/* Hands a binary to the helper. Gives its number, or -EAGAIN. */
int unwinder_add_binary(struct unwinder *unwinder, const void *key, size_t key_bytes, int fd);

/* Room for a job, or NULL. Fill it in and submit it, or just leave it. */
struct unwind_job *unwinder_reserve(struct unwinder *unwinder, size_t n_regions,
				    size_t stack_bytes);
void unwinder_submit(struct unwinder *unwinder, void *cookie);

/* The cookie of the oldest job that is still wanted, or NULL. */
void *unwinder_oldest(const struct unwinder *unwinder);
/* Gives up on all jobs so far. */
void unwinder_abandon(struct unwinder *unwinder);
