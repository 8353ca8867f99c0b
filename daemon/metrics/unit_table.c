#include "daemon/metrics/unit_table.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/trace/task_table.h"
#include "daemon/core/exposition.h"

#define WAIT_FAMILY "tracedd_runq_wait_seconds"
#define BEHIND_FAMILY "tracedd_runq_behind_seconds_total"

void unit_ledger_init(struct unit_ledger *ledger, struct unit_tally *tallies)
{
	ledger->tallies = tallies;
	text_copy(ledger->slots[SLOT_OTHER].name, UNIT_NAME_BYTES, "other");
	text_copy(ledger->slots[SLOT_IDLE].name, UNIT_NAME_BYTES, "idle");
	text_copy(ledger->slots[SLOT_KERNEL].name, UNIT_NAME_BYTES, "kernel");
}

/* Slices hold no threads of their own, and mounts and sockets only briefly. */
static bool name_of(const char *path, char name[static UNIT_NAME_BYTES])
{
	if (cgroup_path_unit(path, name, UNIT_NAME_BYTES) &&
	    (text_ends_with(name, ".service") || text_ends_with(name, ".scope")))
		return true;
	char container[UNIT_NAME_BYTES];
	if (!cgroup_path_container(path, container, sizeof(container)))
		return false;
	snprintf(name, UNIT_NAME_BYTES, "container-%.12s", container);
	return true;
}

static void clear_slot(struct unit_ledger *ledger, uint32_t slot)
{
	ledger->slots[slot].name[0] = '\0';
	memset(&ledger->tallies[slot], 0, sizeof(struct unit_tally));
	memset(ledger->earlier_ns[slot], 0, sizeof(ledger->earlier_ns[slot]));
	for (uint32_t waiter = 0; waiter < UNIT_SLOTS; waiter++)
		if (ledger->slots[waiter].name[0])
			ledger->tallies[waiter].behind_ns[slot] = ledger->earlier_ns[waiter][slot] =
				0;
}

uint32_t unit_ledger_slot(struct unit_ledger *ledger, const char *path, uint64_t now_ns)
{
	char name[UNIT_NAME_BYTES];
	if (text_equal(path, "/"))
		return SLOT_KERNEL;
	if (!name_of(path, name))
		return SLOT_OTHER;

	uint32_t found = SLOT_OTHER;
	for (uint32_t slot = SLOT_FIRST_UNIT; slot < UNIT_SLOTS; slot++) {
		if (text_equal(ledger->slots[slot].name, name)) {
			found = slot;
			break;
		}
		if (found == SLOT_OTHER && !ledger->slots[slot].name[0])
			found = slot;
	}
	if (found != SLOT_OTHER) {
		text_copy(ledger->slots[found].name, UNIT_NAME_BYTES, name);
		ledger->slots[found].seen_ns = now_ns;
	}
	return found;
}

static uint64_t lately_ns(const struct unit_ledger *ledger, uint32_t waiter, uint32_t holder)
{
	return clock_minus(ledger->tallies[waiter].behind_ns[holder],
			   ledger->earlier_ns[waiter][holder]);
}

void unit_ledger_age(struct unit_ledger *ledger, uint64_t now_ns)
{
	for (uint32_t slot = 0; slot < UNIT_SLOTS; slot++) {
		if (!ledger->slots[slot].name[0])
			continue;
		if (slot >= SLOT_FIRST_UNIT &&
		    now_ns - ledger->slots[slot].seen_ns > LEDGER_KEEP_NS) {
			clear_slot(ledger, slot);
			continue;
		}
		for (uint32_t holder = 0; holder < UNIT_SLOTS; holder++)
			ledger->earlier_ns[slot][holder] += lately_ns(ledger, slot, holder) / 4;
	}
}

static void put_histogram(const char *unit, const struct unit_tally *tally, struct buffer *out)
{
	static const uint32_t bounds_us[] = { UNIT_BUCKET_BOUNDS_US };
	static_assert(ARRAY_SIZE(bounds_us) == UNIT_BUCKETS - 1, "the last bucket has no bound");

	uint64_t count = 0;
	for (size_t i = 0; i < UNIT_BUCKETS; i++) {
		char bound[16] = "+Inf";
		if (i < ARRAY_SIZE(bounds_us))
			snprintf(bound, sizeof(bound), "%g", bounds_us[i] / 1e6);
		count += tally->waits[i];
		exposition_sample(out, WAIT_FAMILY "_bucket", LABELS("unit", unit, "le", bound),
				  (double)count);
	}
	exposition_sample(out, WAIT_FAMILY "_sum", LABELS("unit", unit),
			  (double)tally->waited_ns / 1e9);
	exposition_sample(out, WAIT_FAMILY "_count", LABELS("unit", unit), (double)count);
}

static void put_holders(const struct unit_ledger *ledger, uint32_t waiter, struct buffer *out)
{
	uint64_t scores[UNIT_SLOTS];
	for (uint32_t holder = 0; holder < UNIT_SLOTS; holder++)
		scores[holder] =
			ledger->slots[holder].name[0] ? lately_ns(ledger, waiter, holder) : 0;

	for (unsigned n = 0; n < LEDGER_HOLDERS_SHOWN; n++) {
		uint32_t worst = 0;
		for (uint32_t holder = 1; holder < UNIT_SLOTS; holder++)
			worst = scores[holder] > scores[worst] ? holder : worst;
		if (scores[worst] == 0)
			return;
		scores[worst] = 0;
		exposition_sample(out, BEHIND_FAMILY,
				  LABELS("unit", ledger->slots[waiter].name, "holder",
					 ledger->slots[worst].name),
				  (double)ledger->tallies[waiter].behind_ns[worst] / 1e9);
	}
}

static bool has_waited(const struct unit_ledger *ledger, uint32_t slot)
{
	return ledger->slots[slot].name[0] && ledger->tallies[slot].waited_ns > 0;
}

void unit_ledger_put(const struct unit_ledger *ledger, struct buffer *out)
{
	exposition_histogram(out, WAIT_FAMILY, "Waits of a unit's runnable threads for a CPU.");
	for (uint32_t slot = 0; slot < UNIT_SLOTS; slot++)
		if (has_waited(ledger, slot))
			put_histogram(ledger->slots[slot].name, &ledger->tallies[slot], out);

	exposition_family(out, BEHIND_FAMILY,
			  "Time that a unit's threads waited for a CPU while the holder had it.");
	for (uint32_t slot = 0; slot < UNIT_SLOTS; slot++)
		if (has_waited(ledger, slot))
			put_holders(ledger, slot, out);
}
