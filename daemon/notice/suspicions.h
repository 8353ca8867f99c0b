/*
 * Adds signs up to suspicions, which wait in a batch for the explainer. A comb of short waits
 * becomes one when its pieces come to a stall's length. A thread whose like suspicions have twice
 * come to nothing raises no more of them for a while. It reads no clock.
 */
#pragma once

#include "common/base/macros.h"
#include "daemon/bpf/stall_sign.h"

#define SUSPICIONS_MAX 1024
#define SUSPECT_THREADS 2048

struct suspicion_batch {
	/* The certain ones are kept, since they get rows even if nothing explains them. */
	struct stall_sign certain[SUSPICIONS_MAX];
	size_t n_certain;
	uint64_t n_overflowed;

	uint64_t n_raised; /* firm or certain ones */
	enum sign_grade grade; /* the highest */
	uint64_t from_ns; /* when the earliest began */
	uint64_t first_ns; /* when the first was raised; 0 in an empty batch */
	uint64_t first_certain_ns;
};

/* One thread's signs of one kind. */
struct suspect {
	int32_t tid;
	uint8_t kind, grade;
	uint16_t raised_once, raised_twice; /* a bit for each doubling of the least length */
	uint64_t raised_ns;
	uint64_t from_ns, to_ns, lost_ns; /* of the comb so far */
};

/* Zero it and set `min_ns`. */
struct suspicions {
	uint64_t min_ns;
	struct suspicion_batch batch;
	struct suspect suspects[SUSPECT_THREADS];
};

/* True if it raises one. */
bool suspicions_add(struct suspicions *suspicions, const struct stall_sign *sign);
/* The explainer found that this thread did stall. */
void suspicions_confirm(struct suspicions *suspicions, int32_t tid);

void suspicion_batch_clear(struct suspicion_batch *batch);
