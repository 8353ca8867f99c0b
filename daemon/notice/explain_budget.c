#include "daemon/notice/explain_budget.h"

#define SAVED_UP_NS (3600 * NS_PER_S)
/* Their share is small, and half of it is kept for the firm ones. */
#define DOUBTS_SAVED_UP_NS (4 * SAVED_UP_NS)
#define STORM_SAVED_UP_NS (300 * NS_PER_S)
/* That one run serves. */
#define STORM_SUSPICIONS 25
#define PAUSE_MIN_NS (2 * NS_PER_S)
#define PAUSE_MAX_NS (20 * NS_PER_S)
/* A run that begins this soon after the pause was kept waiting by it. */
#define KEPT_WAITING_NS (2 * NS_PER_S)

/* In percent of the budget. The rest is for writing the rows. */
static const unsigned shares[EXPLAIN_ACCOUNTS] = {
	[ACCOUNT_STALLS] = 55,
	[ACCOUNT_DOUBTS] = 20,
	[ACCOUNT_KILLS] = 5,
	[ACCOUNT_MEMBERS] = 10,
};

static bool has_credit(const struct explain_budget *budget, enum explain_account account,
		       uint64_t now_ns, uint64_t saved_up_ns)
{
	return budget->spent_until_ns[account] < now_ns + saved_up_ns;
}

static bool is_storm(const struct explain_run *run)
{
	return run->n_suspicions >= STORM_SUSPICIONS;
}

bool explain_budget_allows(const struct explain_budget *budget, const struct explain_run *run)
{
	uint64_t now_ns = run->began_ns;
	uint64_t pause_ns = run->grade == SIGN_DOUBTFUL ? PAUSE_MAX_NS : budget->pause_ns;
	if (budget->percent == 0 || (budget->ended_ns && now_ns < budget->ended_ns + pause_ns))
		return false;
	if (run->grade == SIGN_KILLED && !run->is_member &&
	    has_credit(budget, ACCOUNT_KILLS, now_ns, SAVED_UP_NS))
		return true;
	if (run->is_member)
		return has_credit(budget, ACCOUNT_MEMBERS, now_ns, SAVED_UP_NS);
	if (is_storm(run) && budget->storm_spent_until_ns >= now_ns + STORM_SAVED_UP_NS)
		return false;
	if (run->grade >= SIGN_CERTAIN)
		return has_credit(budget, ACCOUNT_STALLS, now_ns, SAVED_UP_NS);
	return has_credit(budget, ACCOUNT_DOUBTS, now_ns,
			  DOUBTS_SAVED_UP_NS / (run->grade == SIGN_FIRM ? 1 : 2));
}

static void spend(const struct explain_budget *budget, uint64_t *spent_until_ns, unsigned share,
		  const struct explain_run *run)
{
	*spent_until_ns = MAX(*spent_until_ns, run->began_ns) +
			  run->cpu_ns * 100 * 100 / (MAX(budget->percent, 1) * share);
}

void explain_budget_charge(struct explain_budget *budget, const struct explain_run *run)
{
	bool is_stall = run->grade >= SIGN_CERTAIN ||
			(run->has_found &&
			 has_credit(budget, ACCOUNT_STALLS, run->ended_ns, SAVED_UP_NS / 2));
	bool is_reserve = run->grade == SIGN_KILLED &&
			  !has_credit(budget, ACCOUNT_STALLS, run->began_ns, 0) &&
			  has_credit(budget, ACCOUNT_KILLS, run->began_ns, SAVED_UP_NS);
	enum explain_account account = run->is_member ? ACCOUNT_MEMBERS
				       : is_reserve   ? ACCOUNT_KILLS
				       : is_stall     ? ACCOUNT_STALLS
						      : ACCOUNT_DOUBTS;
	spend(budget, &budget->spent_until_ns[account], shares[account], run);
	if (is_storm(run) && !run->is_member)
		spend(budget, &budget->storm_spent_until_ns, shares[ACCOUNT_STALLS], run);

	bool was_kept_waiting =
		budget->ended_ns &&
		run->began_ns < budget->ended_ns + budget->pause_ns + KEPT_WAITING_NS;
	budget->pause_ns =
		was_kept_waiting ? MIN(2 * budget->pause_ns, PAUSE_MAX_NS) : PAUSE_MIN_NS;
	budget->ended_ns = run->ended_ns;
}
