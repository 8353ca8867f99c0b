/*
 * Decides when the explainer may run. Each account earns a share of a CPU, can save up hours of
 * that, and may be overdrawn by one run. So a bad quarter of an hour on a slow machine still has
 * each incident explained. A storm may draw on little of those savings. It reads no clock.
 */
#pragma once

#include "common/base/macros.h"
#include "daemon/bpf/stall_sign.h"

enum explain_account {
	ACCOUNT_STALLS, /* certain suspicions, and others that proved right */
	ACCOUNT_DOUBTS,
	ACCOUNT_KILLS, /* when the stalls that led up to an OOM kill have used up theirs */
	ACCOUNT_MEMBERS, /* sessions of users other than root, who must not use up the rest */
	EXPLAIN_ACCOUNTS,
};

/* Zero it. */
struct explain_budget {
	uint64_t percent; /* of one CPU, for all accounts */
	uint64_t spent_until_ns[EXPLAIN_ACCOUNTS];
	uint64_t storm_spent_until_ns;
	uint64_t ended_ns, pause_ns; /* the last run, and the pause after it */
};

struct explain_run {
	enum sign_grade grade;
	bool is_member;
	uint64_t n_suspicions, began_ns;
	/* These are known when it has ended. */
	bool has_found;
	uint64_t ended_ns, cpu_ns;
};

bool explain_budget_allows(const struct explain_budget *budget, const struct explain_run *run);
void explain_budget_charge(struct explain_budget *budget, const struct explain_run *run);
