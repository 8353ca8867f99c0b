/*
 * What the stall: rules of all sessions share: the signs, the one explainer and its budget. For the
 * control thread.
 */
#pragma once

#include "daemon/core/daemon.h"
#include "daemon/naming/naming.h"
#include "daemon/notice/explain_budget.h"
#include "daemon/notice/explainer.h"
#include "daemon/notice/signs.h"

struct notice {
	struct signs signs;
	struct explain_budget budget;
	struct job_queue *queue;
	struct naming *naming; /* may be NULL */
	struct lender *lender; /* the same; a run may outlive the naming */

	const void *user; /* whose turn it is with the explainer, or NULL */
	struct explanation explanation; /* the thread's, unless it is done */
	uint64_t n_runs, n_failed, cpu_ns;
};

/* Its state is a struct notice. */
extern const struct daemon_service notice_service;

/* Takes the explainer's turn, if it is free and the budget allows. */
bool notice_take_turn(struct notice *notice, const struct config *config, const void *user,
		      const struct explain_run *run);
/* Starts notice->explanation, which the user has filled in. */
void notice_explain(struct notice *notice);
/* A run that has not ended is cancelled. */
void notice_end_turn(struct notice *notice, const struct explain_run *run);
