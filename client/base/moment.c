#include "client/base/moment.h"

#include <string.h>

#include "client/base/command.h"
#include "common/base/clock.h"
#include "common/base/log.h"

#define HOUR_NS ((int64_t)(3600 * NS_PER_S))
#define HALF_DAY_NS (12 * HOUR_NS)
/* Times are signed here, and this small, so that no sum of two overflows. */
#define FAR_NS (INT64_MAX / 2)
/* For how long after a step anybody still goes by the old clock. */
#define OLD_CLOCK_LASTS_NS HOUR_NS
/* A time of day that is so little ahead of now means today's. */
#define START_AHEAD_NS (HOUR_NS / 60)
#define END_AHEAD_NS HOUR_NS

/* From the best to the worst. */
enum reading {
	READ_AS_SHOWN,
	READ_BY_LATER_CLOCK,
	READ_BY_EARLIER_CLOCK,
	READ_AS_SKIPPED, /* the moment at which the clock jumped over it */
	READ_NOT,
};

struct candidate {
	int64_t ns, wall_ns;
	enum reading reading;
};

struct choice {
	const struct moment_frame *frame;
	const struct when *when;
	int64_t after_ns, before_ns; /* both excluded */
	bool wants_first;
	struct candidate best;
};

static int64_t bounded(uint64_t ns)
{
	return (int64_t)MIN(ns, (uint64_t)FAR_NS);
}

static int64_t within_bounds(int64_t ns)
{
	return MAX(-FAR_NS, MIN(ns, FAR_NS));
}

static int64_t distance_from_frame(const struct choice *choice, int64_t ns)
{
	int64_t start_ns = bounded(choice->frame->start_ns),
		end_ns = bounded(choice->frame->end_ns);
	if (ns > end_ns)
		return ns - end_ns;
	return ns + bounded(choice->when->width_ns) > start_ns ? 0 : start_ns - ns;
}

static bool is_inside(const struct choice *choice, struct candidate candidate)
{
	return candidate.reading != READ_NOT && distance_from_frame(choice, candidate.ns) == 0;
}

static bool are_of_different_days(const struct choice *choice, struct candidate a,
				  struct candidate b)
{
	return choice->when->kind == WHEN_TIME_OF_DAY && llabs(a.ns - b.ns) > HALF_DAY_NS &&
	       llabs(a.wall_ns - b.wall_ns) > HALF_DAY_NS;
}

static bool is_better(const struct choice *choice, struct candidate a, struct candidate b)
{
	int64_t a_off_ns = distance_from_frame(choice, a.ns);
	int64_t b_off_ns = distance_from_frame(choice, b.ns);
	if (a_off_ns != b_off_ns)
		return a_off_ns < b_off_ns;
	if (a.reading != b.reading && !are_of_different_days(choice, a, b))
		return a.reading < b.reading;
	return choice->wants_first ? a.ns < b.ns : a.ns > b.ns;
}

static void weigh(struct choice *choice, struct candidate candidate)
{
	bool is_guess = candidate.reading == READ_BY_LATER_CLOCK ||
			candidate.reading == READ_BY_EARLIER_CLOCK;
	if (candidate.ns > choice->after_ns && candidate.ns < choice->before_ns &&
	    (!is_guess || is_inside(choice, candidate)) &&
	    (choice->best.reading == READ_NOT || is_better(choice, candidate, choice->best)))
		choice->best = candidate;
}

static int64_t offset_of(const struct clock_stretch *stretch)
{
	return bounded(stretch->reading.realtime_ns) - bounded(stretch->reading.boot_ns);
}

/* `before` is the stretch before this one, or NULL. */
static void weigh_time(struct choice *choice, const struct clock_stretch *stretch,
		       const struct clock_stretch *before, int64_t wall_ns, enum reading reading)
{
	int64_t ns = within_bounds(wall_ns - offset_of(stretch));
	int64_t from_ns = before ? bounded(stretch->range.from_ns) : -FAR_NS;
	int64_t to_ns = bounded(stretch->range.to_ns), width_ns = bounded(choice->when->width_ns);
	int64_t by_earlier_ns = before ? wall_ns - offset_of(before) : FAR_NS;
	if (ns >= to_ns && to_ns < FAR_NS) {
		if (ns - to_ns < OLD_CLOCK_LASTS_NS)
			weigh(choice, (struct candidate){ ns, wall_ns, READ_BY_EARLIER_CLOCK });
	} else if (ns + width_ns > from_ns) {
		/* A minute or a second that goes on across a step began before it. */
		bool goes_on = ns < from_ns && by_earlier_ns < from_ns &&
			       by_earlier_ns + width_ns > from_ns;
		if (!goes_on)
			weigh(choice, (struct candidate){ MAX(ns, from_ns), wall_ns, reading });
	} else {
		weigh(choice, (struct candidate){ ns, wall_ns, READ_BY_LATER_CLOCK });
		if (before && by_earlier_ns >= from_ns)
			weigh(choice, (struct candidate){ from_ns, wall_ns, READ_AS_SKIPPED });
	}
}

static void weigh_stretch(struct choice *choice, const struct clock_stretch *stretch,
			  const struct clock_stretch *before)
{
	int64_t near_ns =
		MIN(bounded(MIN(choice->frame->end_ns, stretch->range.to_ns)), choice->before_ns);
	if (choice->wants_first)
		near_ns = choice->after_ns;
	near_ns = within_bounds(near_ns + offset_of(stretch));

	int n_days = choice->when->kind == WHEN_TIME_OF_DAY;
	for (int day = -n_days; day <= n_days; day++) {
		struct when_instants instants =
			when_instants(choice->when, (uint64_t)MAX(near_ns, 0), day);
		for (size_t i = 0; i < instants.n_items; i++)
			weigh_time(choice, stretch, before, bounded(instants.items[i]),
				   instants.is_skipped ? READ_AS_SKIPPED : READ_AS_SHOWN);
	}
}

/* The best moment between two others: the latest of equals, or after a given one the first. */
static struct choice choose(const struct moment_frame *frame, const struct when *when,
			    int64_t after_ns, int64_t before_ns)
{
	struct choice choice = {
		frame, when, after_ns, before_ns, after_ns > INT64_MIN, { .reading = READ_NOT },
	};
	if (when->kind == WHEN_AFTER_START || when->kind == WHEN_BEFORE_END) {
		int64_t ns = when->kind == WHEN_AFTER_START
				     ? bounded(frame->start_ns) + bounded(when->ns)
				     : bounded(frame->end_ns) - bounded(when->ns);
		weigh(&choice, (struct candidate){ within_bounds(ns), 0, READ_AS_SHOWN });
		return choice;
	}

	struct clock_stretch stretch, before;
	for (size_t at = 0, n = 0; wall_clock_next_stretch(frame->clock, &at, &stretch); n++) {
		weigh_stretch(&choice, &stretch, n > 0 ? &before : NULL);
		before = stretch;
	}
	return choice;
}

static struct choice choose_freely(const struct moment_frame *frame, const struct when *when,
				   int64_t ahead_ns)
{
	struct choice past = choose(frame, when, INT64_MIN, INT64_MAX);
	int64_t now_ns = bounded(frame->end_ns);
	if (!frame->is_host || now_ns - past.best.ns < HALF_DAY_NS)
		return past;
	struct choice ahead = choose(frame, when, now_ns, now_ns + ahead_ns);
	return ahead.best.reading == READ_NOT ? past : ahead;
}

/* The same reading of the clock, on that same day, at an earlier moment in the frame. */
static struct choice choose_earlier(const struct choice *later, int64_t before_ns)
{
	struct choice earlier = choose(later->frame, later->when, INT64_MIN, before_ns);
	if (!is_inside(&earlier, earlier.best) || earlier.best.reading != READ_AS_SHOWN ||
	    are_of_different_days(later, earlier.best, later->best))
		earlier.best.reading = READ_NOT;
	return earlier;
}

static struct moment_text describe(const struct moment_frame *frame, int64_t ns)
{
	return format_moment(wall_clock_realtime_ns(frame->clock, (uint64_t)MAX(ns, 0)));
}

static void tell_doubts(const struct choice *choice, const char *text, bool may_be_earlier)
{
	const struct moment_frame *frame = choice->frame;
	struct candidate best = choice->best;
	if (!is_inside(choice, best))
		return;
	if (best.reading == READ_AS_SKIPPED && !frame->is_preliminary)
		log_warning("the clock never showed %s; taking the moment at which it jumped to %s",
			    text, describe(frame, best.ns).text);
	else if (best.reading != READ_AS_SHOWN && !frame->is_preliminary)
		log_warning("taking %s by the clock as it was %s it was set; at that moment it "
			    "showed %s",
			    text, best.reading == READ_BY_LATER_CLOCK ? "after" : "before",
			    describe(frame, best.ns).text);
	if (!may_be_earlier || best.reading != READ_AS_SHOWN)
		return;

	int64_t apart_ns = bounded(MAX(choice->when->width_ns, CLOCK_STEP_MIN_NS));
	struct candidate earlier = choose_earlier(choice, best.ns - apart_ns).best;
	if (earlier.reading == READ_NOT)
		return;
	if (earlier.wall_ns != best.wall_ns)
		log_warning("%s came twice, because daylight saving ended; taking the second time. "
			    "For the first, write %s",
			    text, format_rfc3339((uint64_t)earlier.wall_ns).text);
	else
		log_warning("%s came twice, because the clock was set back; taking the second "
			    "time. For the first, write -%.3fs",
			    text, (double)(bounded(frame->end_ns) - earlier.ns) / NS_PER_S);
}

struct moment_frame moment_frame_of_now(void)
{
	return (struct moment_frame){ .end_ns = clock_read_ns(CLOCK_REALTIME), .is_host = true };
}

int moment_parse(const struct moment_frame *frame, const char *text, struct when *ret,
		 struct error *err)
{
	if (when_parse(text, ret, err) < 0)
		return USAGE_ERROR;
	if (frame->is_host && ret->kind == WHEN_AFTER_START)
		return error_say(
			err, USAGE_ERROR,
			"'%s' counts from the start of one trace; here, write -10min (ago), "
			"03:02:10 or 2030-01-31T03:02:10Z",
			text);
	if (frame->lacks_clock && ret->kind != WHEN_AFTER_START && ret->kind != WHEN_BEFORE_END)
		return error_say(err, USAGE_ERROR,
				 "this trace does not know the wall-clock time; "
				 "count from its start (+1.5s) or its end (-1.5s)");
	return 0;
}

int moment_find(const struct moment_frame *frame, const char *text, uint64_t *ret_ns,
		struct error *err)
{
	struct when when;
	int r = moment_parse(frame, text, &when, err);
	if (r < 0)
		return r;
	struct choice choice = choose_freely(frame, &when, START_AHEAD_NS);
	tell_doubts(&choice, text, true);
	*ret_ns = (uint64_t)MAX(choice.best.ns, 0);
	return 0;
}

int64_t moment_find_other(const struct moment_frame *frame, const char *text, uint64_t found_ns)
{
	struct when when;
	if (moment_parse(frame, text, &when, NULL) < 0)
		return 0;
	struct candidate found = choose_freely(frame, &when, START_AHEAD_NS).best;
	int64_t ns = bounded(found_ns), apart_ns = bounded(MAX(when.width_ns, CLOCK_STEP_MIN_NS));
	const struct choice sides[] = { choose(frame, &when, ns + apart_ns, INT64_MAX),
					choose(frame, &when, INT64_MIN, ns - apart_ns) };
	struct candidate other = { .reading = READ_AS_SKIPPED };
	array_foreach(side, sides)
		if (side->best.reading < other.reading && is_inside(side, side->best) &&
		    !are_of_different_days(side, side->best, found))
			other = side->best;
	return other.reading == READ_AS_SKIPPED ? 0 : other.ns - ns;
}

/* Whether the end of a range may lie so far past the frame: soon after its start, or that day. */
static bool is_plausible_end(const struct choice *start, const struct choice *end)
{
	struct moment_text day = describe(end->frame, end->best.ns);
	return end->best.reading != READ_NOT &&
	       (is_inside(end, end->best) || end->best.ns - start->best.ns <= HALF_DAY_NS ||
		strncmp(day.text, describe(end->frame, bounded(end->frame->end_ns)).text,
			strcspn(day.text, " ")) == 0);
}

/* The end is the first after the start; failing that, the start is an earlier one of two. */
static void put_in_order(struct choice *start, struct choice *end)
{
	struct choice next = choose(end->frame, end->when, start->best.ns, INT64_MAX);
	struct choice earlier = choose_earlier(start, end->best.ns);
	bool is_sound = end->best.ns > start->best.ns && is_inside(end, end->best);
	if (!is_inside(&next, next.best) && end->best.ns <= start->best.ns &&
	    earlier.best.reading != READ_NOT)
		*start = earlier;
	else if (is_plausible_end(start, &next) && (!is_sound || is_inside(&next, next.best)))
		*end = next;
}

int moment_find_range(const struct moment_frame *frame, const char *from, const char *to,
		      struct time_range *ret, struct error *err)
{
	struct when from_when, to_when;
	if (from && moment_parse(frame, from, &from_when, err) < 0)
		return error_prefix(err, USAGE_ERROR, "--from");
	if (to && moment_parse(frame, to, &to_when, err) < 0)
		return error_prefix(err, USAGE_ERROR, "--to");

	struct choice start = { 0 }, end = { 0 };
	if (from)
		start = choose_freely(frame, &from_when, START_AHEAD_NS);
	if (to)
		end = choose_freely(frame, &to_when, END_AHEAD_NS);
	if (from && to)
		put_in_order(&start, &end);
	if (from && to && start.best.ns >= end.best.ns && start.best.ns > 0)
		return error_say(err, USAGE_ERROR, "--from %s is not before --to %s", from, to);

	if (from)
		tell_doubts(&start, from, true);
	if (to)
		tell_doubts(&end, to, !from);
	*ret = (struct time_range){ (uint64_t)MAX(start.best.ns, 0),
				    to ? (uint64_t)MAX(end.best.ns, 0) : UINT64_MAX };
	return 0;
}
