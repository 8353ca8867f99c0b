/*
 * Works out who the threads of a trace.dat were. The file lists only the last names of some of
 * them, so most is learnt from its events: the lifetime events if they were recorded, and otherwise
 * the names in the scheduler's.
 */
#pragma once

#include "common/chunk/chunk.h"
#include "common/ftrace/event_cursor.h"

#define DISCOVERY_FACTS_MAX 4000000

struct task_discovery;
struct task_discovery *task_discovery_new(void);
void task_discovery_free(struct task_discovery *discovery);
DEFINE_CLEANUP(struct task_discovery *, task_discovery_free);

/* Call this before each CPU's stream; then give each chunk, and each event in it, in order. */
void task_discovery_start_stream(struct task_discovery *discovery);
void task_discovery_add_chunk(struct task_discovery *discovery, const struct chunk *chunk);
void task_discovery_add_event(struct task_discovery *discovery, const struct event *event);

/* Whether facts were left out, past the limit. */
bool task_discovery_overflowed(const struct task_discovery *discovery);

/* Appends framed packets for a META chunk. `saved_cmdlines` has a line "TID NAME" for each. */
_must_check_ int task_discovery_put_packets(struct task_discovery *discovery,
					    const char *saved_cmdlines, uint64_t start_ns,
					    struct buffer *out, struct error *err);
