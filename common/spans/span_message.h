/*
 * What applications send: a datagram of lines, each `VERB[,KEY=VALUE]... [TEXT]`. docs/spans.md is
 * the specification. Reading allocates nothing, and a bad line costs only itself.
 */
#pragma once

#include "common/base/reader.h"
#include "common/spans/span.h"

#define SPAN_DATAGRAM_MAX_BYTES (32 * KIB)
/* A time outside these was read from another clock, or in another unit. */
#define SPAN_AHEAD_MAX_NS (10 * NS_PER_MS)
#define SPAN_BEHIND_MAX_NS (3600 * NS_PER_S)

enum span_verb {
	VERB_BEGIN,
	VERB_END,
	VERB_START,
	VERB_FINISH,
	VERB_INSTANT,
	VERB_COUNTER,
	VERB_DROPPED,
	VERB_MALFORMED,
};

/* Its strings are printable UTF-8, and last until the next message is read. */
struct span_message {
	enum span_verb verb;
	uint64_t ts_ns; /* the sender's if it is credible, else that of the datagram */
	bool bad_time;
	int32_t tid; /* in the sender's pid namespace; 0 for its main thread */
	double value;
	const char *name, *id, *provider, *version;
};

/* What relates a sender's times to the trace's. */
struct span_clock {
	uint64_t sent_ns; /* when the kernel took the datagram from its sender */
	uint64_t booted_realtime_ns; /* the wall-clock time at which the trace's clock was 0 */
	uint64_t offset_ns; /* what the sender's time namespace adds; a negative one wraps */
	bool knows_offset; /* otherwise it follows from the key `booted`, if that is there */
};

struct span_datagram {
	struct reader lines;
	struct span_clock clock;
	uint64_t previous_ns; /* as the sender wrote it */
	int32_t tid;
	char name[SPAN_NAME_MAX + 1], id[SPAN_ID_MAX + 1];
	char provider[SPAN_PROVIDER_MAX + 1], version[SPAN_VERSION_MAX + 1];
};

void span_datagram_init(struct span_datagram *datagram, const void *bytes, size_t size,
			struct span_clock clock);
bool span_datagram_next(struct span_datagram *datagram, struct span_message *ret);

/* How many lines would be messages, without reading them. */
size_t span_datagram_count(const void *bytes, size_t size);
