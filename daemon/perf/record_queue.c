#include "daemon/perf/record_queue.h"

void lane_compact(struct lane *lane)
{
	if (lane->done_bytes == 0)
		return;
	lane->records.size -= lane->done_bytes;
	memmove(lane->records.data, lane->records.data + lane->done_bytes, lane->records.size);
	lane->done_bytes = 0;
}

struct reader lane_rest(const struct lane *lane)
{
	struct reader rest = reader_over(lane->records.data, lane->records.size);
	reader_bytes(&rest, lane->done_bytes);
	return rest;
}

static void plan_lane(struct lane_round *round, struct lane *lane, uint64_t until_ns)
{
	struct reader rest = lane_rest(lane), record;
	while (perf_record_next(&rest, &record)) {
		struct reader header = record;
		uint32_t type = reader_u32(&header);
		bool is_loss = type == RECORD_RING_FULL || type == PERF_RECORD_LOST;
		/* Never backwards, so that the lane's own order stands. */
		uint64_t time_ns =
			MAX(is_loss ? 0 : perf_record_time_ns(record), lane->last_time_ns);
		if (time_ns > until_ns ||
		    !array_reserve(round->entries, round->capacity, round->n_entries + 1))
			return;

		lane->last_time_ns = time_ns;
		round->entries[round->n_entries] =
			(struct lane_entry){ time_ns, round->n_entries, lane,
					     reader_offset(&record), reader_left(&record) };
		round->n_entries++;
	}
	if (reader_failed(&rest)) {
		/* Nothing tells where the next record starts, until the ring delivers again. */
		lane->records.size = reader_offset(&rest);
		lane->is_damaged = true;
	}
}

static int compare_entries(const void *left, const void *right)
{
	const struct lane_entry *a = left, *b = right;
	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
					: COMPARE(a->serial, b->serial);
}

void lane_round_plan(struct lane_round *round, struct lane *lanes, uint64_t until_ns)
{
	round->n_entries = 0;
	for (struct lane *lane = lanes; lane; lane = lane->next)
		plan_lane(round, lane, until_ns);
	if (round->n_entries)
		qsort(round->entries, round->n_entries, sizeof(struct lane_entry), compare_entries);
}

struct reader lane_round_take(const struct lane_round *round, size_t index)
{
	const struct lane_entry *entry = &round->entries[index];
	entry->lane->done_bytes = entry->offset + entry->size;
	return reader_over(entry->lane->records.data + entry->offset, entry->size);
}
