/*
 * Raw ring-buffer pages in, chunks out. A plan set joins each of a kernel's formats with the
 * compiled-in schema, once; it is then immutable, and shared by the transcoders of all CPUs.
 */
#pragma once

#include "common/chunk/chunk.h"
#include "common/ftrace/abi_history.h"
#include "common/ftrace/catalog.h"
#include "common/ftrace/threads.h"
#include "common/kernel/format.h"
#include "common/kernel/kernel_names.h"

struct plan_set;

/*
 * `header_page` is the text of events/header_page. The catalog and the names must outlive the set.
 */
_must_check_ int plan_set_new(const char *header_page, size_t size, struct catalog *catalog,
			      struct kernel_names *names, struct plan_set **ret, struct error *err);
void plan_set_free(struct plan_set *plans);
DEFINE_CLEANUP(struct plan_set *, plan_set_free);

/* The size of a sub-buffer, by header_page. */
size_t plan_set_page_bytes(const struct plan_set *plans);

/*
 * Call this before adding formats, or every system call counts as native. The history may be NULL,
 * and must outlive the set.
 */
void plan_set_use_abis(struct plan_set *plans, struct abi_history *abis);

enum plan_flags {
	/* Not asked for, but may turn up: use the kernel's names only if they are loaded anyway. */
	PLAN_INCIDENTAL = 1 << 0,
};

/* Compiles a format, and finds or adds its type in the catalog. A failure harms no other plan. */
_must_check_ int plan_set_add(struct plan_set *plans, const struct format *format,
			      enum plan_flags flags, struct error *err);

struct transcoder_setup {
	const struct plan_set *plans;
	uint32_t cpu;
	Tracedd__Compression compression;
	struct chunk_sink *sink;
	size_t chunk_bytes; /* seal at about this many plain bytes; 0 for the default */
	size_t page_bytes; /* 0 for the size that header_page gives */
	uint64_t since_ns; /* where a gap before the first event begins */
	bool resumed; /* this CPU has earlier chunks that another transcoder wrote */
	bool lifetimes_only; /* this CPU is outside --cpus: keep only the task-lifetime events */

	/*
	 * Optional. Asked at a page that is flagged for missed events, with the count that the page
	 * stores or 0; gives the count to report.
	 */
	uint64_t (*count_lost)(void *userdata, uint64_t stored);
	/* Optional, and slower. Turns the ring buffer's times into nanoseconds. */
	uint64_t (*convert_time)(void *userdata, uint64_t raw);
	/*
	 * Optional. Called before a page's record or gap: gives transcoder_feed_timed() the records
	 * from elsewhere up to that time, and returns the time of its next one, or UINT64_MAX.
	 */
	uint64_t (*feed_merged)(void *userdata, struct chunk_codec *codec, uint64_t until_ns);
	void *userdata;
};

/* The chunk_bytes that keeps the open chunks of so many CPUs to a few megabytes in all. */
size_t transcoder_chunk_bytes(unsigned n_cpus);

struct transcoder_counts {
	uint64_t n_records; /* data records taken from pages, kept or not */
	uint64_t last_ns; /* the time of the latest */
	uint64_t n_bad_pages;
};

/* One CPU's stream. One thread at a time may call; `codec` is that thread's. */
struct transcoder;
struct transcoder *transcoder_new(const struct transcoder_setup *setup);
void transcoder_free(struct transcoder *transcoder);
DEFINE_CLEANUP(struct transcoder *, transcoder_free);

/*
 * Takes whole pages. It cannot fail: damage and a lack of memory become gaps. Chunks go to the sink
 * as they fill, with the tids that they mention and their task notes.
 */
void transcoder_feed(struct transcoder *transcoder, struct chunk_codec *codec, const uint8_t *pages,
		     size_t size);

#define TIMED_RECORD_BYTES 72

/* A record in the kernel's format that did not come in a page. */
struct timed_record {
	uint64_t ts_ns;
	uint8_t bytes[TIMED_RECORD_BYTES];
};

/*
 * The last digits of a time are noise, and most of what a scheduler event takes in a file. So such
 * records' times are rounded down to this, though never past the record before.
 */
#define TIMED_RECORD_GRAIN_NS 128

/* Such records are not among the transcoder's counts. */
void transcoder_feed_timed(struct transcoder *transcoder, struct chunk_codec *codec,
			   const struct timed_record *record);

/* A switch or a wake-up, which a short cut can take without its record. */
struct sched_event {
	uint64_t ts_ns;
	uint8_t kind; /* 0 for sched_switch, 1 for sched_waking; no other is taken */
	uint8_t flags, preempt_count, unused_byte;
	uint16_t detail; /* prev_state, or target_cpu */
	uint16_t unused;
	struct sched_task current, other;
} __attribute__((may_alias));

/*
 * Takes events from the front for as long as they can be compact, and says how many. The next one
 * needs transcoder_feed_timed(). `ids` are those of the two kinds' formats.
 */
size_t transcoder_feed_sched(struct transcoder *transcoder, struct chunk_codec *codec,
			     const uint16_t ids[static 2], const struct sched_event *events,
			     size_t n_events);
/* Marks a loss among such records. */
void transcoder_add_gap(struct transcoder *transcoder, struct chunk_codec *codec, struct gap gap);

/* Seals what is open. Costs next to nothing when nothing is. */
void transcoder_flush(struct transcoder *transcoder, struct chunk_codec *codec);

const struct transcoder_counts *transcoder_counts(const struct transcoder *transcoder);
