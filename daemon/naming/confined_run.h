/* One run of a tracectl that confines itself before it reads. It blocks, so it is for a job. */
#pragma once

#include <stdatomic.h>

#include "common/base/buffer.h"
#include "daemon/naming/lender.h"

struct confined_run {
	const char *const *arguments; /* from "tracectl" on, up to a NULL */
	int input_fd; /* is rewound */
	uint64_t patience_ns;
	bool is_idle; /* it gets only CPU time that nobody else wants */
	const atomic_bool *is_cancelled;

	struct buffer *output;
	size_t output_max_bytes;
	/* Optional. Called as `output` grows, and removes from it what it has used. */
	int (*take_output)(struct confined_run *run, struct error *err);

	struct lender *lender; /* NULL if it is to get no names */
	struct loan_terms terms;
	uint64_t borrowing_patience_ns; /* from its first loan on; 0 adds no limit */
	bool keeps_notes;

	uint64_t cpu_ns; /* is added to */
	bool has_borrowed;
	bool has_banned; /* it died, and the next run will do without the last file that it got */
};

_must_check_ int confined_run(struct confined_run *run, struct error *err);
