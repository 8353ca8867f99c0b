/*
 * Decides which firings become saved traces. The first opens a pending trace, which is due `after`
 * later; those that come meanwhile merge into it without putting it off. From its end, the cooldown
 * suppresses firings of the kinds that it held. A daily cap suppresses all, and no kind or rule may
 * take the whole of it. A trace that turns out to be lost gives both back. It reads no clock.
 *
 * `tracectl trigger` has a kind for each user. Guests, who are neither root nor the session's
 * owner, have one share between them.
 */
#pragma once

#include <sys/types.h>

#include "common/base/buffer.h"
#include "common/base/reader.h"
#include "daemon/triggers/firing.h"

/* A trace lists the first and the worst firings of each rule, and the rest are only counted. */
#define SAVE_FIRINGS_PER_RULE 8
#define SAVE_FIRINGS_MAX (SAVE_FIRINGS_PER_RULE * (RULES_MAX + 1))
/* This hour and the 24 before it, so that no stretch of a day exceeds the cap. */
#define SAVE_LIMITER_HOURS 25

#define RECENT_SAVES_MAX 128
/* The `kind` of such a firing is its user. */
#define MANUAL_RULE "manual"

/* A kind of firing that a recent trace held. */
struct recent_save {
	uint64_t rule, kind; /* hashes; the kind's takes in the rule */
	uint64_t to_ns;
	bool is_counted; /* against the day's share: it opened the trace */
};

/* Zero it and set the first six. */
struct save_limiter {
	uint64_t before_ns, after_ns, cooldown_ns;
	uint32_t saves_per_day;
	const char *sole_rule; /* which has none to share the cap with; or NULL */
	uid_t owner;

	struct firing *firings; /* of the pending trace, if there is one */
	size_t n_firings, capacity;
	uint64_t from_ns, to_ns;

	struct recent_save recent[RECENT_SAVES_MAX]; /* the oldest first */
	size_t n_recent;
	uint64_t quiet_until_ns; /* for every kind; only version 1 of the stored state sets it */
	uint64_t hour; /* the latest, counted from boot */
	uint32_t saves_in_hour[SAVE_LIMITER_HOURS];

	uint64_t n_fired, n_merged, n_suppressed, n_saved, n_failed;
};

void save_limiter_deinit(struct save_limiter *limiter);

enum verdict save_limiter_offer(struct save_limiter *limiter, const struct firing *firing);
/* When the cooldown of that firing's kind ends. */
uint64_t save_limiter_quiet_until(const struct save_limiter *limiter, const struct firing *firing);
/* Counts firings of which nothing else is known, since a watcher's queue was full. */
void save_limiter_count_unseen(struct save_limiter *limiter, uint64_t n);

/* Whether there is a pending trace, and it goes by a manual firing. */
bool save_limiter_is_manual(const struct save_limiter *limiter);
/* Whether nobody but guests has asked for the pending trace. */
bool save_limiter_is_guests(const struct save_limiter *limiter);
/* Ends the pending trace, which is known by its `to_ns` until it is settled. */
void save_limiter_close(struct save_limiter *limiter);
void save_limiter_settle(struct save_limiter *limiter, uint64_t to_ns, bool is_written);

void save_limiter_store(const struct save_limiter *limiter, struct buffer *out);
/* False for damaged bytes, which leave the limiter as it was. */
_must_check_ bool save_limiter_load(struct save_limiter *limiter, struct reader stored);
