/* Finds a trace for a command that was given no file: in the daemon's rings, or in its spool. */
#pragma once

#include "client/base/scope.h"
#include "client/commands/host_clock.h"

#define HISTORY_TIMES 3 /* --at, --from and --to */

struct history {
	/* The command line to go on with: in it, "-10min" has become the moment that it meant. */
	struct invocation call;
	struct wall_text times[HISTORY_TIMES];
	struct host_clock host;
	struct time_range wanted; /* of the host's moments */
	int64_t shift_ns; /* from the likeliest meaning of those times to the wanted one */
	struct buffer reach; /* how far back the ring and the spool go */

	/* If not empty: this trace has some of that time, from before the session began. */
	struct buffer earlier_id;
	bool wants_earlier; /* set it to open that trace in place of the ring */
};

void history_deinit(struct history *history);

/* Zero-initialise `history`. -ERANGE means that no trace has that time; `reach` is then set. */
_must_check_ int history_open(struct history *history, const struct invocation *call,
			      struct trace_file **ret, struct error *err);

/* Readies it for another history_open(), if the time could mean a second moment. */
bool history_try_other_clock(struct history *history, const struct invocation *call);

/* Opens a file, or else the saved trace with that id; the machine is --machine's, or the first. */
_must_check_ int history_open_named(const struct invocation *call, const char *name,
				    struct trace_file **ret, struct error *err);
