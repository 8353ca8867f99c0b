/*
 * The one memory budget: rings, the kernel's buffers and caches. Each user but root has a share of
 * it. The limits are read from the configuration at each charge, so a reload applies at once.
 */
#pragma once

#include <sys/types.h>

#include "daemon/core/settings.h"

struct budget;

/* What one holder has been granted. Start it with `budget` and `user` set. */
struct charge {
	struct budget *budget;
	uid_t user;
	uint64_t bytes;
	struct charge *next;
};

struct budget *budget_new(struct config *const *config);
void budget_free(struct budget *budget);
uint64_t budget_used_bytes(const struct budget *budget);

/* How much of a limit all other users together may take: three quarters of what root leaves. */
uint64_t budget_members_share(uint64_t limit, uint64_t used_by_root);

/* Grows a charge, or refuses with the numbers. `what` names the use, as in "the ring". */
_must_check_ int charge_add(struct charge *charge, uint64_t bytes, const char *what,
			    struct error *err);
/* For memory that is in use already. */
void charge_force(struct charge *charge, uint64_t bytes);
/* Gives all of it back. */
void charge_release(struct charge *charge);
