#include "daemon/core/budget.h"

#include "common/base/quantity.h"

struct budget {
	struct config *const *config;
	struct charge *charges; /* those that are not zero */
};

struct budget *budget_new(struct config *const *config)
{
	struct budget *budget = calloc(1, sizeof(*budget));
	if (budget)
		budget->config = config;
	return budget;
}

void budget_free(struct budget *budget)
{
	assert(!budget || !budget->charges);
	free(budget);
}

static uint64_t sum(const struct budget *budget, const uid_t *user)
{
	uint64_t bytes = 0;
	for (const struct charge *charge = budget->charges; charge; charge = charge->next)
		if (!user || charge->user == *user)
			bytes += charge->bytes;
	return bytes;
}

uint64_t budget_used_bytes(const struct budget *budget)
{
	return sum(budget, NULL);
}

static int check(uint64_t bytes, uint64_t used, uint64_t limit, const char *what, const char *key,
		 struct error *err)
{
	if (used <= limit && bytes <= limit - used)
		return 0;
	return error_say(err, -EDQUOT,
			 "%s would take %s, but %s of the memory budget of %s is in use; "
			 "ask for less, stop a session, or raise %s in tracedd.conf",
			 what, format_size(bytes).text, format_size(used).text,
			 format_size(limit).text, key);
}

uint64_t budget_members_share(uint64_t limit, uint64_t used_by_root)
{
	uint64_t left = limit - MIN(limit, used_by_root);
	return left - left / 4 - (left % 4 != 0);
}

static int check_members(const struct budget *budget, uint64_t bytes, const char *what,
			 struct error *err)
{
	uint64_t roots = sum(budget, &(uid_t){ 0 }), used = sum(budget, NULL) - roots;
	uint64_t limit = budget_members_share((*budget->config)->memory_budget_bytes, roots);
	if (used <= limit && bytes <= limit - used)
		return 0;
	return error_say(err, -EDQUOT,
			 "%s would take %s, but users other than root have %s of the %s that they "
			 "may take together; ask for less, stop a session, or have MemoryBudget= "
			 "raised in tracedd.conf",
			 what, format_size(bytes).text, format_size(used).text,
			 format_size(limit).text);
}

void charge_force(struct charge *charge, uint64_t bytes)
{
	if (charge->bytes == 0 && bytes > 0) {
		charge->next = charge->budget->charges;
		charge->budget->charges = charge;
	}
	charge->bytes += bytes;
}

int charge_add(struct charge *charge, uint64_t bytes, const char *what, struct error *err)
{
	struct budget *budget = charge->budget;
	const struct config *config = *budget->config;
	if (bytes == 0)
		return 0;

	int r = check(bytes, sum(budget, NULL), config->memory_budget_bytes, what,
		      "MemoryBudget=", err);
	if (r == 0 && charge->user != 0)
		r = check(bytes, sum(budget, &charge->user), config->user_memory_budget_bytes, what,
			  "UserMemoryBudget=", err);
	if (r == 0 && charge->user != 0)
		r = check_members(budget, bytes, what, err);
	if (r == 0)
		charge_force(charge, bytes);
	return r;
}

void charge_release(struct charge *charge)
{
	if (charge->bytes == 0)
		return;
	struct charge **link = &charge->budget->charges;
	while (*link != charge)
		link = &(*link)->next;
	*link = charge->next;
	charge->bytes = 0;
}
