/* Every stall in a range, each explained once. */
#pragma once

#include "client/explain/explanation.h"
#include "client/explain/oom_kills.h"

/* In one survey. Past that, the slightest are visited with only what their own steps say. */
#define SURVEY_EXPLAINED_MAX 512

/*
 * Calls `visit` for each stall that touches the request's SCOPE and lasts `min_ns` (0 for the
 * default), the worst first. Threads of one process that stalled together are one stall, of the
 * thread that suffered most; `n_threads` counts them. A thread that merely computed or slept while
 * it kept another waiting is that one's culprit, and has no stall of its own.
 *
 * `why` has its stall, findings, verdict, confidence, summary and advice, but no links to show. It
 * lasts for the call. A negative result of `visit` ends the survey and is returned. Without a
 * symbolizer in the request, no binary is opened and functions of programs have no names.
 *
 * The kills for lack of memory come before all stalls, and go to `visit_kill`.
 */
_must_check_ int survey_stalls(const struct report_request *request, uint64_t min_ns,
			       int (*visit)(const struct explanation *why, size_t n_threads,
					    void *userdata),
			       oom_kill_visitor *visit_kill, void *userdata, struct error *err);
