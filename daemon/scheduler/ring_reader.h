/*
 * Reads one CPU's ring into that CPU's transcoder, between ftrace's records, on the drain thread
 * that owns the CPU. Every record that the programs wrote ends up in a chunk or in a gap's count.
 */
#pragma once

#include "daemon/scheduler/event_layout.h"

#define RING_BATCH_RECORDS 128

/* Stored state holds these as they are. */
struct ring_place {
	uint64_t
		n_flushed; /* so many records are in the chunks of the last flush, or in its gaps */
	uint64_t n_taken; /* so many may be in a chunk by now */
	uint64_t last_ns; /* of the last of those flushed */
};

struct ring_reader_setup {
	const struct record_head *head;
	const struct sched_record *records; /* the whole array */
	const struct event_layout *layouts;
	bool has_checks;
	struct ring_place place;
};

struct ring_reader {
	const struct record_head *head;
	const struct sched_record *records; /* the ring */
	uint32_t capacity;
	const struct event_layout *layouts;
	bool has_checks;

	uint64_t n_copied; /* out of the ring, or lost */
	uint64_t last_ns;
	struct gap gap; /* waits for the next record, which tells where it ends */
	struct sched_event *batch;
	size_t batch_at, batch_end;

	_Atomic uint64_t n_taken;
	struct ring_place flushed; /* written only while the control thread flushes */
};

/* False when memory is out. */
_must_check_ bool ring_reader_init(struct ring_reader *reader,
				   const struct ring_reader_setup *setup);
void ring_reader_deinit(struct ring_reader *reader);

/* Feeds the records up to that time. Gives the time of the next, or UINT64_MAX if there is none. */
uint64_t ring_reader_feed(struct ring_reader *reader, struct transcoder *transcoder,
			  struct chunk_codec *codec, uint64_t until_ns);
/* Just before the transcoder is flushed. */
void ring_reader_flush(struct ring_reader *reader, struct transcoder *transcoder,
		       struct chunk_codec *codec, uint64_t now_ns);

/* For the control thread, once it has taken the chunks that it stores. */
struct ring_place ring_reader_place(const struct ring_reader *reader);
