#include "daemon/metrics/unit_table.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "daemon/core/exposition.h"

#define WAIT_FAMILY "tracedd_runq_wait_seconds"
#define INFO_FAMILY "tracedd_unit_container_info"
#define BEHIND_FAMILY "tracedd_runq_behind_seconds_total"

void unit_table_init(struct unit_table *table, struct unit_counts *counts)
{
	table->counts = counts;
	text_copy(table->slots[SLOT_OTHER].name, UNIT_NAME_BYTES, "other");
	text_copy(table->slots[SLOT_IDLE].name, UNIT_NAME_BYTES, "idle");
	text_copy(table->slots[SLOT_KERNEL].name, UNIT_NAME_BYTES, "kernel");
}

/* Slices hold no threads of their own, and mounts and sockets only briefly. */
static bool name_of(const struct cgroup_names *names, char name[static UNIT_NAME_BYTES])
{
	const char *unit = names->unit ?: "", *id = names->container_id;
	if (text_ends_with(unit, ".service") || text_ends_with(unit, ".scope"))
		text_copy(name, UNIT_NAME_BYTES, unit);
	else if (id)
		snprintf(name, UNIT_NAME_BYTES, "container-%.*s",
			 container_id_is_hex(id) ? CONTAINER_SHORT_ID_DIGITS : CONTAINER_ID_BYTES,
			 id);
	else
		return false;
	return true;
}

static void clear_slot(struct unit_table *table, uint32_t slot)
{
	table->slots[slot].name[0] = table->slots[slot].container.text[0] = '\0';
	memset(&table->counts[slot], 0, sizeof(struct unit_counts));
	memset(table->earlier_ns[slot], 0, sizeof(table->earlier_ns[slot]));
	for (uint32_t waiter = 0; waiter < UNIT_SLOTS; waiter++)
		if (table->slots[waiter].name[0])
			table->counts[waiter].behind_ns[slot] = table->earlier_ns[waiter][slot] = 0;
}

uint32_t unit_table_slot(struct unit_table *table, const char *path, const char *container,
			 uint64_t now_ns)
{
	struct cgroup_names_storage storage;
	struct cgroup_names names = cgroup_names_of(path, container, &storage);
	char name[UNIT_NAME_BYTES];
	if (text_equal(path, "/"))
		return SLOT_KERNEL;
	if (!name_of(&names, name))
		return SLOT_OTHER;

	uint32_t found = SLOT_OTHER;
	for (uint32_t slot = SLOT_FIRST_UNIT; slot < UNIT_SLOTS; slot++) {
		if (text_equal(table->slots[slot].name, name)) {
			found = slot;
			break;
		}
		if (found == SLOT_OTHER && !table->slots[slot].name[0])
			found = slot;
	}
	if (found != SLOT_OTHER) {
		text_copy(table->slots[found].name, UNIT_NAME_BYTES, name);
		table->slots[found].seen_ns = now_ns;
		if (container && !names.outer) {
			struct packed_container *kept = &table->slots[found].container;
			text_copy(kept->text, sizeof(kept->text), container);
		}
	}
	return found;
}

static uint64_t lately_ns(const struct unit_table *table, uint32_t waiter, uint32_t holder)
{
	return clock_minus(table->counts[waiter].behind_ns[holder],
			   table->earlier_ns[waiter][holder]);
}

void unit_table_age(struct unit_table *table, uint64_t now_ns)
{
	for (uint32_t slot = 0; slot < UNIT_SLOTS; slot++) {
		if (!table->slots[slot].name[0])
			continue;
		if (slot >= SLOT_FIRST_UNIT &&
		    now_ns - table->slots[slot].seen_ns > UNIT_TABLE_KEEP_NS) {
			clear_slot(table, slot);
			continue;
		}
		for (uint32_t holder = 0; holder < UNIT_SLOTS; holder++)
			table->earlier_ns[slot][holder] += lately_ns(table, slot, holder) / 4;
	}
}

static void put_histogram(const char *unit, const struct unit_counts *waited, struct buffer *out)
{
	static const uint32_t bounds_us[] = { UNIT_BUCKET_BOUNDS_US };
	static_assert(ARRAY_SIZE(bounds_us) == UNIT_BUCKETS - 1, "the last bucket has no bound");

	uint64_t count = 0;
	for (size_t i = 0; i < UNIT_BUCKETS; i++) {
		char bound[16] = "+Inf";
		if (i < ARRAY_SIZE(bounds_us))
			snprintf(bound, sizeof(bound), "%g", bounds_us[i] / 1e6);
		count += waited->waits[i];
		exposition_sample(out, WAIT_FAMILY "_bucket", LABELS("unit", unit, "le", bound),
				  (double)count);
	}
	exposition_sample(out, WAIT_FAMILY "_sum", LABELS("unit", unit),
			  (double)waited->waited_ns / 1e9);
	exposition_sample(out, WAIT_FAMILY "_count", LABELS("unit", unit), (double)count);
}

static void put_holders(const struct unit_table *table, uint32_t waiter, struct buffer *out)
{
	uint64_t scores[UNIT_SLOTS];
	for (uint32_t holder = 0; holder < UNIT_SLOTS; holder++)
		scores[holder] =
			table->slots[holder].name[0] ? lately_ns(table, waiter, holder) : 0;

	for (unsigned n = 0; n < UNIT_TABLE_HOLDERS_SHOWN; n++) {
		uint32_t worst = 0;
		for (uint32_t holder = 1; holder < UNIT_SLOTS; holder++)
			worst = scores[holder] > scores[worst] ? holder : worst;
		if (scores[worst] == 0)
			return;
		scores[worst] = 0;
		exposition_sample(out, BEHIND_FAMILY,
				  LABELS("unit", table->slots[waiter].name, "holder",
					 table->slots[worst].name),
				  (double)table->counts[waiter].behind_ns[worst] / 1e9);
	}
}

static bool has_waited(const struct unit_table *table, uint32_t slot)
{
	return table->slots[slot].name[0] && table->counts[slot].waited_ns > 0;
}

static void put_container(const struct unit_table *table, uint32_t slot, struct buffer *out)
{
	struct container names;
	container_unpack(table->slots[slot].container.text, &names);
	exposition_sample(out, INFO_FAMILY,
			  LABELS("unit", table->slots[slot].name, "namespace", names.namespace,
				 "pod", names.pod, "container", names.name, "image", names.image),
			  1);
}

void unit_table_put(const struct unit_table *table, struct buffer *out)
{
	exposition_histogram(out, WAIT_FAMILY, "Waits of a unit's runnable threads for a CPU.");
	for (uint32_t slot = 0; slot < UNIT_SLOTS; slot++)
		if (has_waited(table, slot))
			put_histogram(table->slots[slot].name, &table->counts[slot], out);

	exposition_family(out, BEHIND_FAMILY,
			  "Time that a unit's threads waited for a CPU while the holder had it.");
	for (uint32_t slot = 0; slot < UNIT_SLOTS; slot++)
		if (has_waited(table, slot))
			put_holders(table, slot, out);

	exposition_family(out, INFO_FAMILY, "The container that a unit or a holder stands for.");
	for (uint32_t slot = 0; slot < UNIT_SLOTS; slot++)
		if (table->slots[slot].container.text[0])
			put_container(table, slot, out);
}
