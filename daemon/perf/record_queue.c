#include "daemon/perf/record_queue.h"

void record_queue_compact(struct record_queue *queue)
{
	if (queue->done_bytes == 0)
		return;
	queue->records.size -= queue->done_bytes;
	memmove(queue->records.data, queue->records.data + queue->done_bytes, queue->records.size);
	queue->done_bytes = 0;
}

struct reader record_queue_rest(const struct record_queue *queue)
{
	struct reader rest = reader_over(queue->records.data, queue->records.size);
	reader_bytes(&rest, queue->done_bytes);
	return rest;
}

static void plan_queue(struct merge_round *round, struct record_queue *queue, uint64_t until_ns)
{
	struct reader rest = record_queue_rest(queue), record;
	while (perf_record_next(&rest, &record)) {
		struct reader header = record;
		uint32_t type = reader_u32(&header);
		bool is_loss = type == RECORD_RING_FULL || type == PERF_RECORD_LOST;
		/* Never backwards, so that the queue's own order stands. */
		uint64_t time_ns =
			MAX(is_loss ? 0 : perf_record_time_ns(record), queue->last_time_ns);
		if (time_ns > until_ns ||
		    !array_reserve(round->entries, round->capacity, round->n_entries + 1))
			return;

		queue->last_time_ns = time_ns;
		round->entries[round->n_entries] =
			(struct merge_entry){ time_ns, round->n_entries, queue,
					      reader_offset(&record), reader_left(&record) };
		round->n_entries++;
	}
	if (reader_failed(&rest)) {
		/* Nothing tells where the next record starts, until the ring delivers again. */
		queue->records.size = reader_offset(&rest);
		queue->is_damaged = true;
	}
}

static int compare_entries(const void *left, const void *right)
{
	const struct merge_entry *a = left, *b = right;
	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
					: COMPARE(a->serial, b->serial);
}

void merge_round_plan(struct merge_round *round, struct record_queue *queues, uint64_t until_ns)
{
	round->n_entries = 0;
	for (struct record_queue *queue = queues; queue; queue = queue->next)
		plan_queue(round, queue, until_ns);
	if (round->n_entries)
		qsort(round->entries, round->n_entries, sizeof(struct merge_entry),
		      compare_entries);
}

struct reader merge_round_take(const struct merge_round *round, size_t index)
{
	const struct merge_entry *entry = &round->entries[index];
	entry->queue->done_bytes = entry->offset + entry->size;
	return reader_over(entry->queue->records.data + entry->offset, entry->size);
}
