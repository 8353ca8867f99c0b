/*
 * Decides when the explainer may run. Each account earns a share of a CPU, can save up a few
 * minutes of that, and may be overdrawn by one run. It reads no clock.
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
	uint64_t ended_ns,
		pause_ns; /* the last run, and the pause after it, which a storm doubles */
};

bool explain_budget_allows(const struct explain_budget *budget, enum sign_grade grade,
			   bool is_member, uint64_t now_ns);

struct explain_run {
	enum sign_grade grade;
	bool is_member, has_found;
	uint64_t began_ns, ended_ns, cpu_ns;
};
void explain_budget_charge(struct explain_budget *budget, const struct explain_run *run);
