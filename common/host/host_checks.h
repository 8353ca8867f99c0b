/* What this kernel lets this process do. The checks only read, and open what they close at once. */
#pragma once

#include "common/base/error.h"
#include "protos/control.pb-c.h"

struct host_trial {
	int result;
	struct error error;
};

/* What the daemon found by doing the real thing. */
struct host_trials {
	const char *drain_method;
	struct host_trial drain; /* an event was written, and read back */
	struct host_trial bpf; /* the scheduler's programs were verified and attached */
	struct host_trial incidents; /* the optional programs of the stalls preset were verified */
};

/*
 * `trials` is NULL where no daemon could run, and nothing that they decide then counts as working.
 * Free the result with message_free(). Only a lack of memory fails.
 */
_must_check_ int host_checks(const struct host_trials *trials, Tracedd__Checks **ret,
			     struct error *err);
