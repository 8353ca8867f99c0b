/*
 * Decides which firings become saved traces. The first opens a pending trace, which is due `after`
 * later; those that come meanwhile merge into it without putting it off. From its end, the cooldown
 * suppresses firings, as the daily cap does. It reads no clock.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/reader.h"
#include "daemon/triggers/firing.h"

/* A trace lists the first and the worst firings of each rule, and the rest are only counted. */
#define SAVE_FIRINGS_PER_RULE 8
#define SAVE_FIRINGS_MAX (SAVE_FIRINGS_PER_RULE * (RULES_MAX + 1))
/* This hour and the 24 before it, so that no stretch of a day exceeds the cap. */
#define SAVE_LIMITER_HOURS 25

enum verdict {
	VERDICT_OPENED,
	VERDICT_MERGED,
	VERDICT_COOLDOWN,
	VERDICT_CAPPED,
	VERDICT_NO_MEMORY,
};

/* Zero it and set the first four. */
struct save_limiter {
	uint64_t before_ns, after_ns, cooldown_ns;
	uint32_t saves_per_day;

	struct firing *firings; /* of the pending trace, if there is one */
	size_t n_firings, capacity;
	uint64_t from_ns, to_ns;

	uint64_t quiet_until_ns;
	uint64_t hour; /* the latest, counted from boot */
	uint32_t saves_in_hour[SAVE_LIMITER_HOURS];

	uint64_t n_fired, n_merged, n_suppressed, n_saved, n_failed;
};

void save_limiter_deinit(struct save_limiter *limiter);

enum verdict save_limiter_offer(struct save_limiter *limiter, const struct firing *firing);
/* Counts firings of which nothing else is known, since a watcher's queue was full. */
void save_limiter_count_unseen(struct save_limiter *limiter, uint64_t n);

/* Ends the pending trace. One that could not be saved starts the cooldown all the same. */
void save_limiter_close(struct save_limiter *limiter, bool saved);

void save_limiter_store(const struct save_limiter *limiter, struct buffer *out);
/* False for damaged bytes, which leave the limiter as it was. */
_must_check_ bool save_limiter_load(struct save_limiter *limiter, struct reader stored);
