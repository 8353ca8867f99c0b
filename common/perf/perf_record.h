/* The records in our perf rings. This is the one place that knows their layout. */
#pragma once

#include <linux/perf_event.h>

#include "common/elf/build_id.h"
#include "common/perf/registers.h"
#include "common/perf/sleep_record.h"

#define PERF_SAMPLE_FIELDS \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN)
#define PERF_DWARF_FIELDS (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)
/* With sample_id_all, every other record ends in these. */
#define PERF_TRAILER_FIELDS (PERF_SAMPLE_TID | PERF_SAMPLE_TIME)

/* Types of our own, which travel among the kernel's. */
#define RECORD_RING_FULL 0x10000 /* records may be missing between the one before and this one */
#define RECORD_WAIT 0x10001 /* a struct sleep_record follows the header */

struct ring_full_record {
	struct perf_event_header header;
	uint64_t no_task, time_ns;
};

/* Leaf first, and aligned. */
struct addresses {
	const uint64_t *items;
	size_t n;
};

/* Its pointers lead into the record's bytes. */
struct perf_record {
	uint32_t type;
	int32_t pid, tid;
	uint64_t time_ns; /* CLOCK_MONOTONIC */
	union {
		struct {
			uint64_t period;
			bool in_kernel, is_native;
			struct addresses kernel, user;
			const uint64_t *registers; /* in the kernel's order; or NULL */
			struct reader stack;
		} sample;
		struct {
			uint64_t start, size, offset;
			uint64_t inode; /* 0 where there is an id */
			struct build_id id;
			const char *path;
		} mmap;
		bool is_exec; /* of PERF_RECORD_COMM */
		int32_t parent_pid; /* of PERF_RECORD_FORK */
		uint64_t n_lost;
		struct {
			const struct sleep_record *fixed;
			struct addresses stacks[SLEEP_STACKS];
			struct reader path;
		} wait;
	};
};

/*
 * Takes the next whole record off an 8-aligned run, without parsing it. False at the end, and on a
 * header that makes no sense, which fails the reader.
 */
bool perf_record_next(struct reader *records, struct reader *ret);

/* Quick, for ordering. 0 for a record that is too short to have one. */
uint64_t perf_record_time_ns(struct reader bytes);

/* False if it is damaged. A record of an unknown type has only its type and time. */
_must_check_ bool perf_record_parse(struct reader bytes, bool with_dwarf, struct perf_record *ret);

/* The user registers of a sample that has them, by their DWARF numbers. */
void perf_record_registers(const struct perf_record *record, uint64_t ret[UNWIND_REGISTERS]);
