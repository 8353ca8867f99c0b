/*
 * The wall clock of the daemon's host, for commands that have no trace to ask. Its moments are
 * counted by the clock as it is now, which unlike the boot clock also reaches before the boot.
 */
#pragma once

#include "client/base/command.h"
#include "client/base/moment.h"
#include "common/base/clock.h"
#include "common/trace/trace_file.h"
#include "protos/control.pb-c.h"

#define DEFAULT_SESSION "flight"

struct host_clock {
	struct moment_frame frame;
	struct clock_reading *readings; /* the frame's; NULL if the clock has not been set */
	struct clock_reading now;
};

_must_check_ int host_clock_init(struct host_clock *host, const Tracedd__Status *status,
				 struct error *err);
/* The same, with a status that it asks the daemon for. A session, if given, narrows the frame. */
_must_check_ int host_clock_ask(struct host_clock *host, const struct invocation *call,
				const char *session, struct error *err);
void host_clock_deinit(struct host_clock *host);

/* Refuses an --at, --from or --to that could mean nothing on any host, before one is asked. */
_must_check_ int host_clock_check_times(const struct invocation *call, struct error *err);

/* A moment as the daemon wants it. */
Tracedd__When host_clock_when(const struct host_clock *host, uint64_t moment_ns);

/* The moment of a trace's reading. False if the daemon never saw that clock: it is an older one. */
bool host_clock_place(const struct host_clock *host, struct clock_reading reading,
		      uint64_t *ret_ns);

/* An older daemon gives only its wall-clock times. */
static inline uint64_t saved_duration_ns(const Tracedd__Saved *saved)
{
	return saved->end_ns ? clock_minus(saved->end_ns, saved->start_ns)
			     : clock_minus(saved->end_realtime_ns, saved->start_realtime_ns);
}

/* Tells a trace of this boot how the clock has been set since its end. */
_must_check_ int host_clock_extend(const struct host_clock *host, struct trace_file *file,
				   struct error *err);
