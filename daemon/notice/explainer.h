/* One run of `tracectl stalls` on a trace, in a process that confines itself before it reads. */
#pragma once

#include <stdatomic.h>

#include "common/base/buffer.h"
#include "common/control/rule.h"
#include "daemon/naming/lender.h"

struct explanation {
	struct job job;

	int trace_fd; /* the job closes it */
	uint64_t min_ns, after_start_ns; /* stalls that are this long, and end after then */
	char scope[RULE_TEXT_BYTES + 16]; /* of their threads, as "--unit=UNIT"; or empty */
	bool is_of_usage; /* it gives the rows of the usage log instead */
	bool is_doubtful; /* there may well be no stall */
	struct lender *lender; /* NULL if its rows are to name no function of a program */
	uid_t user; /* whose session it is */
	atomic_bool is_cancelled;

	atomic_bool is_done; /* from then on, the rest may be read and the whole reused */
	int code;
	struct error error;
	struct buffer rows; /* JSON Lines */
	uint64_t cpu_ns;
};

/* The `run` of its job. */
void explanation_run(struct job *job);
