/*
 * The collector stands between the senders and the sessions. A thread of its own reads the endpoint
 * into the tracker. What is finished goes into one log, which each subscriber reads at its own
 * pace. These functions are for the control thread, which that thread can delay only briefly.
 */
#pragma once

#include "daemon/spans/span_log.h"
#include "daemon/spans/spans.h"

#define SPAN_COLLECTOR_LOG_MAX_BYTES (16 * MIB)

struct span_collector;

struct subscriber {
	uint64_t position;
	struct subscriber *next;
};

/* From now on. */
void span_collector_subscribe(struct span_collector *collector, struct subscriber *subscriber);
/* Does nothing if it is not subscribed. */
void span_collector_unsubscribe(struct span_collector *collector, struct subscriber *subscriber);

/*
 * Brings into the log what has been sent so far, and returns the time up to which that holds. At
 * that same moment, it shows `visit_open` (unless NULL) what is open; that must not call the
 * collector.
 */
uint64_t span_collector_update(struct span_collector *collector,
			       void (*visit_open)(const struct span_record *record, void *userdata),
			       void *userdata);

/* What the subscriber has not read. It lasts until the next call of span_collector_update() or
 * _consume(). */
struct reader span_collector_unread(const struct span_collector *collector,
				    const struct subscriber *subscriber);
/* Marks all of that as read but its last `n_left` bytes. */
void span_collector_consume(struct span_collector *collector, struct subscriber *subscriber,
			    size_t n_left);

/* Before a restart: leaves further datagrams in the socket, for the next daemon. */
void span_collector_stop_reading(struct span_collector *collector);

/*
 * A narrowed session sees only its own processes, and a member's session only that member's. The
 * answer is final for a record that was heard before the session's `settled_ns`.
 */
bool span_is_visible(const struct source_context *context, const struct span_record *record);
