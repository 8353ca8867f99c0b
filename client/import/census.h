/*
 * Works out who the threads of a trace.dat were. The file lists only the last names of some of
 * them, so most is learnt from its events: the lifetime events if they were recorded, and otherwise
 * the names in the scheduler's.
 */
#pragma once

#include "common/ftrace/event_cursor.h"
#include "common/trace/chunk.h"

#define CENSUS_FACTS_MAX 4000000

struct census;
struct census *census_new(void);
void census_free(struct census *census);
DEFINE_CLEANUP(struct census *, census_free);

/* Call this before each CPU's stream; then give each chunk, and each event in it, in order. */
void census_start_stream(struct census *census);
void census_add_chunk(struct census *census, const struct chunk *chunk);
void census_add_event(struct census *census, const struct event *event);

/* Whether facts were left out, past the limit. */
bool census_overflowed(const struct census *census);

/* Appends framed packets for a META chunk. `saved_cmdlines` has a line "TID NAME" for each. */
_must_check_ int census_put_packets(struct census *census, const char *saved_cmdlines,
				    uint64_t start_ns, struct buffer *out, struct error *err);
