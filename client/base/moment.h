/*
 * Ties WHEN to a moment; every command does that here. A clock may show one time twice, or never,
 * when it is set or daylight saving begins or ends. So this weighs every moment that the text could
 * mean: one in the frame before one outside, and a time that the clock showed before one that it
 * would have shown had it been set earlier or later. Of equals it takes the latest.
 */
#pragma once

#include "client/base/when.h"
#include "common/trace/wall_clock.h"

/* A trace, or the time up to now. */
struct moment_frame {
	struct wall_clock clock;
	uint64_t start_ns, end_ns;
	bool is_host; /* it ends now, and nothing counts from its start */
	bool lacks_clock;
	bool is_preliminary; /* a trace will read the text again, and say how */
};

/* Up to now, by a clock that has never been set. */
struct moment_frame moment_frame_of_now(void);

/* when_parse(), which also refuses a form that the frame has no use for. Gives USAGE_ERROR. */
_must_check_ int moment_parse(const struct moment_frame *frame, const char *text, struct when *ret,
			      struct error *err);

/* The result may lie outside the frame. Warns where the text is ambiguous. Gives USAGE_ERROR. */
_must_check_ int moment_find(const struct moment_frame *frame, const char *text, uint64_t *ret_ns,
			     struct error *err);

/* How far from that moment the next best one in the frame lies, on the same day; or else 0. */
int64_t moment_find_other(const struct moment_frame *frame, const char *text, uint64_t found_ns);

/* moment_find() for --from and --to, either of which may be NULL. Each settles the other's doubts.
 */
_must_check_ int moment_find_range(const struct moment_frame *frame, const char *from,
				   const char *to, struct time_range *ret, struct error *err);
