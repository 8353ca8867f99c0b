#include "client/explain/detector.h"
#include "client/explain/habit.h"
#include "common/base/clock.h"

/* A waker is followed from this share of the stall up. */
#define FOLLOWED_PERCENT 2

void chain_deinit(struct chain *chain)
{
	for (size_t i = 0; i < chain->n_links; i++)
		sentences_deinit(&chain->links[i].tie.evidence);
	free(chain->links);
	findings_deinit(&chain->findings);
	sentences_deinit(&chain->needs);
	sentences_deinit(&chain->need_sentences);
}

void chain_need(struct chain *chain, const char *purpose, const char *options)
{
	size_t n_before = chain->needs.n_items;
	sentences_add(&chain->needs, "%s", options);
	if (chain->needs.n_items > n_before)
		sentences_add(&chain->need_sentences, "To %s, record with %s.", purpose, options);
}

/* Only the task that ends a wait for a task matters; the disk's waker is an accident. */
static int32_t waker_key(const struct step *step)
{
	bool is_for_task = mechanisms[step->mechanism].role || step->mechanism == MECHANISM_STOPPED;
	return step->waker && is_for_task ? step->waker->tid : 0;
}

static int compare_kinds(const struct step *a, const struct step *b)
{
	return COMPARE(a->spent, b->spent)		?:
	       COMPARE(a->mechanism, b->mechanism)	?:
	       COMPARE(!a->hindrance, !b->hindrance)	?:
							  COMPARE(waker_key(a), waker_key(b));
}

static int compare_steps(const void *left, const void *right)
{
	const struct step *a = left, *b = right;
	return compare_kinds(a, b) ?: COMPARE(a->interval.from_ns, b->interval.from_ns);
}

static int compare_parts(const void *left, const void *right)
{
	const struct part *a = left, *b = right;
	return COMPARE(b->ns, a->ns) ?: compare_steps(a->steps, b->steps);
}

struct steps {
	struct step *items;
	size_t n, capacity;
};

static void steps_deinit(struct steps *steps)
{
	free(steps->items);
}

/* The track's steps during the steps of another thread. */
static bool clip_steps(const struct track *track, const struct step *during, size_t n_during,
		       struct steps *ret)
{
	for (const struct step *outer = during; track && outer < during + n_during; outer++) {
		for (size_t i = track_find(track, outer->interval.from_ns);
		     i < track->n_steps && track->steps[i].interval.from_ns < outer->interval.to_ns;
		     i++) {
			if (!array_reserve(ret->items, ret->capacity, ret->n + 1))
				return false;
			struct step *step = &ret->items[ret->n++];
			*step = track->steps[i];
			step->interval.from_ns =
				MAX(step->interval.from_ns, outer->interval.from_ns);
			step->interval.to_ns = MIN(step->interval.to_ns, outer->interval.to_ns);
		}
	}
	return true;
}

static uint64_t worth_of(const struct step *step)
{
	return step_ns(step) * (!step->sleep ? 1 : step->is_borrowed ? 2 : 4);
}

/* The part that begins at `first`, in steps that are sorted by kind. */
static struct part make_part(struct chain *chain, struct link *link, const struct step *first,
			     const struct step *end)
{
	struct part part = { chain, chain->timeline, link, link->thread, first, .longest = first };
	for (const struct step *step = first; step < end && compare_kinds(first, step) == 0;
	     step++) {
		part.n_steps++;
		part.ns += step_ns(step);
		part.range = (struct time_range){ first->interval.from_ns, step->interval.to_ns };
		if (worth_of(step) > worth_of(part.longest))
			part.longest = step;
	}
	part.left_ns = part.ns;
	return part;
}

/*
 * A thread that computes for long shares its CPU with others, as all do. That is no cause of its
 * own unless it waited far longer than it ran.
 */
static void count_fair_waits_as_running(struct part *parts, size_t n_parts)
{
	struct part *running = NULL, *waiting = NULL;
	items_foreach(part, parts, n_parts) {
		if (part->steps->spent == SPENT_RUNNING)
			running = part;
		else if (part->steps->mechanism == MECHANISM_CPU && part->steps->hindrance)
			waiting = part;
	}
	if (running && waiting && waiting->ns > running->ns && waiting->ns < running->ns / 5 * 8) {
		running->left_ns += waiting->ns - running->ns + 1;
		waiting->left_ns = running->ns - 1;
	}
}

static int explain_link(struct chain *chain, struct link *link, const struct step *during,
			size_t n_during, uint64_t *ret_known_ns, struct error *err)
{
	_cleanup_(steps_deinit) struct steps steps = { 0 };
	if (!clip_steps(habit_track(chain->timeline, link->thread), during, n_during, &steps))
		return error_no_memory(err);
	*ret_known_ns = 0;
	if (steps.n == 0)
		return 0;
	qsort(steps.items, steps.n, sizeof(struct step), compare_steps);

	_cleanup_free_ struct part *parts = calloc(steps.n, sizeof(*parts));
	if (!parts)
		return error_no_memory(err);
	size_t n_parts = 0;
	for (size_t i = 0; i < steps.n; i += parts[n_parts++].n_steps)
		parts[n_parts] = make_part(chain, link, &steps.items[i], steps.items + steps.n);
	count_fair_waits_as_running(parts, n_parts);
	qsort(parts, n_parts, sizeof(*parts), compare_parts);

	items_foreach(part, parts, n_parts) {
		*ret_known_ns += part->ns;
		link->sleep = link->sleep ?: part_is_notable(part) ? part->longest->sleep : NULL;
		int r = detectors_run(part, err);
		if (r < 0)
			return r;
	}
	return 0;
}

static bool may_follow(const struct part *part, const struct thread *next)
{
	for (const struct link *link = part->link; link; link = link->parent)
		if (link->thread == next)
			return false;
	return !part->chain->is_shallow && next->traced &&
	       part->link->depth + 1 < CHAIN_LINKS_MAX && part->chain->n_links < CHAIN_TREE_MAX &&
	       percent(part->ns, part->chain->stall_ns) >= FOLLOWED_PERCENT;
}

int chain_follow_part(struct part *part, const struct thread *next, struct finding *tie,
		      struct error *err)
{
	struct chain *chain = part->chain;
	struct link unfollowed, *link = &unfollowed;
	if (may_follow(part, next))
		link = &chain->links[chain->n_links++];
	*link = (struct link){ part->link, next,	   part->range,	 part->link->depth + 1,
			       *tie,	   *part->longest, part->n_steps };

	uint64_t known_ns = 0;
	int r = link == &unfollowed
			? 0
			: explain_link(chain, link, part->steps, part->n_steps, &known_ns, err);
	part->left_ns = clock_minus(part->left_ns, known_ns);

	struct finding rest = finding_copy(tie);
	rest.culprit = tie->culprit ?: next;
	rest.cause = "task";
	struct thread_text who = thread_describe(rest.culprit, part->range.to_ns);
	finding_set_blame(&rest, "%s %s.", who.text, mechanisms[tie->mechanism].role);
	if (!next->traced) {
		finding_cite(&rest, "%s was not traced: record the whole machine to follow it.",
			     who.text);
	} else if (next->since_ns > part->range.from_ns + part->ns / 2) {
		finding_cite(&rest, "For most of that time %s did not exist yet.", who.text);
		rest.confidence = MIN(rest.confidence, CONFIDENCE_LIKELY);
	}
	part_claim(part, &rest);
	if (link == &unfollowed)
		sentences_deinit(&link->tie.evidence);
	return r;
}

int chain_follow(struct chain *chain, const struct thread *thread, struct time_range range,
		 struct error *err)
{
	chain->links = calloc(CHAIN_TREE_MAX, sizeof(struct link));
	if (!chain->links)
		return error_no_memory(err);
	chain->stall_ns = range_ns(range);
	struct link *first = &chain->links[chain->n_links++];
	*first = (struct link){ .thread = thread, .range = range };

	uint64_t known_ns;
	struct step whole = { .interval = { thread, range.from_ns, range.to_ns } };
	int r = explain_link(chain, first, &whole, 1, &known_ns, err);
	if (r < 0)
		return r;

	struct finding unseen = { .ns = clock_minus(chain->stall_ns, known_ns), .link = first };
	unseen.longest = (struct subject){ thread->tid, range.from_ns, range.to_ns };
	finding_cite(&unseen, "The trace does not show what it did for that time.");
	findings_add(&chain->findings, &unseen);
	findings_rank(&chain->findings);
	return chain->findings.failed || chain->timeline->failed ? error_no_memory(err) : 0;
}
