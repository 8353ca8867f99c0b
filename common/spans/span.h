/* What an application says about itself: a stretch of work, a moment, or a counter's value. */
#pragma once

#include "common/base/macros.h"

/* In bytes, without the NUL. */
#define SPAN_NAME_MAX 200
#define SPAN_ID_MAX 64
#define SPAN_PROVIDER_MAX 64
#define SPAN_VERSION_MAX 32

/* The provider of a sender that names none. */
#define SPAN_NO_PROVIDER "unnamed"

/* The numbers are part of the file format. */
enum span_kind {
	SPAN_THREAD = 1, /* nests with the others of its thread */
	SPAN_ASYNC = 2, /* may overlap others, and end on another thread than `tid` */
	SPAN_INSTANT = 3,
	SPAN_COUNTER = 4,
	SPAN_DROPPED = 5, /* ours: `value` messages of this process were lost shortly before */
};

/* Its strings are UTF-8, never NULL, and belong to whoever gave it out. */
struct span {
	enum span_kind kind;
	bool unfinished; /* its end was never seen: `end_ns` is when we stopped waiting for it */
	int32_t pid, tid; /* the host's; `tid` is 0 for a thread that could not be identified */
	int32_t sender_tid; /* as the sender knows it; not read back from a file */
	uint64_t start_ns, end_ns;
	double value;
	const char *name, *id, *provider, *version;
};

static inline bool span_has_duration(const struct span *span)
{
	return span->kind == SPAN_THREAD || span->kind == SPAN_ASYNC;
}

/* "span", "async", "instant", "counter" or "dropped". */
const char *span_kind_name(enum span_kind kind);

struct span span_dropped(int32_t pid, uint64_t ts_ns, double n_messages);

struct span_label {
	char text[SPAN_ID_MAX + 1];
};

/* What `why --span` takes: the request id, or TID@START_NS for a span without one. */
struct span_label span_label(const struct span *span);

/* The endpoint lies beside the control socket. A sender's variable names another; @ is abstract. */
#define SPAN_SOCKET_NAME "spans.sock"
#define SPAN_SOCKET_VARIABLE "TRACEDD_SPANS_SOCKET"
