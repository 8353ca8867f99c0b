/* What the two halves of an explanation share: time on or waiting for a CPU, and blocked time. */
#pragma once

#include "client/explain/explanation.h"

/* A part of a stall is worth a sentence from this share up. */
#define NOTABLE_PERCENT 10

/* The explaining of one part of one link. */
struct step {
	struct explanation *why;
	const struct report_request *request;
	struct symbolizer *symbolizer;
	struct link *link;
	bool decides; /* this part is the largest all the way down the chain */
};

#define say(step, ...) sentences_add(&(step)->why->sentences, __VA_ARGS__)

static inline unsigned percent(uint64_t part, uint64_t whole)
{
	return whole ? (unsigned)(100.0 * (double)part / (double)whole + 0.5) : 0;
}

static inline void conclude(const struct step *step, enum cause cause, const struct thread *culprit,
			    uint64_t ts_ns)
{
	if (!step->decides)
		return;
	step->why->cause = cause;
	step->why->culprit = culprit;
	step->why->culprit_ns = ts_ns;
}

static inline const char *subject(const struct step *step)
{
	const struct activity *activity = &step->link->activity;
	return thread_name(activity->thread, activity->range.to_ns) ?: "the thread";
}

static inline void need(const struct step *step, const char *purpose, const char *options,
			const char *events)
{
	say(step, "To %s, record with %s (%s).", purpose, options, events);
	sentences_add(&step->why->needs, "%s", options);
}

_must_check_ int explain_waits(const struct step *step, struct error *err);
_must_check_ int explain_running(const struct step *step, struct error *err);
