#include "daemon/scheduler/ring_reader.h"

#include <stdatomic.h>

/* A store reaches other CPUs within microseconds, so a record that fails for this long is bad. */
#define CHECK_ATTEMPTS_MAX 100000

static uint64_t count_written(const struct ring_reader *reader)
{
	return __atomic_load_n(&reader->head->n_written, __ATOMIC_ACQUIRE);
}

static void lose(struct ring_reader *reader, enum gap_reason reason, uint64_t n)
{
	if (reader->gap.reason == GAP_NONE)
		reader->gap = (struct gap){ .reason = reason, .from_ns = reader->last_ns };
	reader->gap.n_lost += n;
	reader->n_copied += n;
}

bool ring_reader_init(struct ring_reader *reader, const struct ring_reader_setup *setup)
{
	*reader = (struct ring_reader){
		.head = setup->head,
		.records = setup->records + setup->head->first,
		.capacity = setup->head->end - setup->head->first,
		.layouts = setup->layouts,
		.has_checks = setup->has_checks,
		.last_ns = setup->place.last_ns,
		.batch = calloc(RING_BATCH_RECORDS, sizeof(struct sched_event)),
	};
	uint64_t n_written = count_written(reader);
	reader->n_copied = MIN(setup->place.n_flushed, n_written);
	reader->flushed =
		(struct ring_place){ reader->n_copied, reader->n_copied, reader->last_ns };

	/* Some of these may be in the session's last chunk, and to read them again would double
	 * them.
	 */
	uint64_t n_taken = MIN(setup->place.n_taken, n_written);
	if (n_taken > reader->n_copied)
		lose(reader, GAP_RESTART, n_taken - reader->n_copied);
	atomic_init(&reader->n_taken, reader->n_copied);
	return reader->batch != NULL;
}

void ring_reader_deinit(struct ring_reader *reader)
{
	free(take_ptr(reader->batch));
}

/* How many of the next `n` records have arrived whole. */
static size_t count_checked(const struct ring_reader *reader, const struct sched_record *records,
			    size_t n)
{
	size_t n_whole = 0;
	while (n_whole < n &&
	       records[n_whole].check ==
		       sched_record_check(&records[n_whole], reader->n_copied + n_whole))
		n_whole++;
	atomic_thread_fence(memory_order_acquire);
	return n_whole;
}

/* The writer may overtake us at any moment, so a batch counts only if it has not done so after. */
static bool copy_batch(struct ring_reader *reader)
{
	for (unsigned n_attempts = 1;; n_attempts++) {
		uint64_t n_unread = count_written(reader) - reader->n_copied;
		if (n_unread == 0)
			return false;
		if (n_unread >= reader->capacity) {
			/* With a head start, or a fast writer would overtake us again at once. */
			lose(reader, GAP_OVERRUN, n_unread - reader->capacity / 8 * 7);
			continue;
		}

		size_t at = reader->n_copied % reader->capacity;
		size_t n = MIN(MIN(n_unread, RING_BATCH_RECORDS), reader->capacity - at);
		if (reader->has_checks)
			n = count_checked(reader, reader->records + at, n);
		if (n == 0 && n_attempts > CHECK_ATTEMPTS_MAX)
			lose(reader, GAP_DAMAGED, 1);
		sched_events_from_records(reader->records + at, n, reader->batch);
		atomic_thread_fence(memory_order_acquire);
		if (n > 0 && count_written(reader) - reader->n_copied < reader->capacity) {
			reader->n_copied += n;
			reader->batch_at = 0;
			reader->batch_end = n;
			return true;
		}
	}
}

static void end_gap(struct ring_reader *reader, struct transcoder *transcoder,
		    struct chunk_codec *codec, uint64_t to_ns)
{
	if (reader->gap.reason == GAP_NONE)
		return;
	reader->gap.to_ns = reader->last_ns = MAX(to_ns, reader->gap.from_ns);
	transcoder_add_gap(transcoder, codec, reader->gap);
	reader->gap.reason = GAP_NONE;
}

static void feed_events(const struct event_layout *layouts, struct transcoder *transcoder,
			struct chunk_codec *codec, const struct sched_event *events, size_t n)
{
	const uint16_t ids[] = { layouts[RECORD_SWITCH].id, layouts[RECORD_WAKING].id };
	for (size_t i = 0; i < n; i++) {
		i += transcoder_feed_sched(transcoder, codec, ids, events + i, n - i);
		if (i == n)
			break;
		struct timed_record record;
		event_layouts_apply(layouts, &events[i], &record);
		transcoder_feed_timed(transcoder, codec, &record);
	}
}

uint64_t ring_reader_feed(struct ring_reader *reader, struct transcoder *transcoder,
			  struct chunk_codec *codec, uint64_t until_ns)
{
	while (reader->batch_at < reader->batch_end || copy_batch(reader)) {
		const struct sched_event *first = &reader->batch[reader->batch_at];
		if (first->ts_ns > until_ns)
			return first->ts_ns;
		size_t n = reader->batch_end - reader->batch_at;
		while (first[n - 1].ts_ns > until_ns)
			n--;

		reader->batch_at += n;
		atomic_store(&reader->n_taken,
			     reader->n_copied - (reader->batch_end - reader->batch_at));
		end_gap(reader, transcoder, codec, first->ts_ns);
		feed_events(reader->layouts, transcoder, codec, first, n);
		reader->last_ns = first[n - 1].ts_ns;
	}
	return UINT64_MAX;
}

void ring_reader_flush(struct ring_reader *reader, struct transcoder *transcoder,
		       struct chunk_codec *codec, uint64_t now_ns)
{
	size_t n_waiting = reader->batch_end - reader->batch_at;
	end_gap(reader, transcoder, codec,
		n_waiting ? reader->batch[reader->batch_at].ts_ns : now_ns);
	reader->flushed.n_flushed = reader->n_copied - n_waiting;
	reader->flushed.last_ns = reader->last_ns;
	atomic_store(&reader->n_taken, reader->flushed.n_flushed);
}

struct ring_place ring_reader_place(const struct ring_reader *reader)
{
	struct ring_place place = reader->flushed;
	place.n_taken = atomic_load(&reader->n_taken);
	return place;
}
