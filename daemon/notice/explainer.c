#include "daemon/notice/explainer.h"

#include <inttypes.h>

#include "daemon/naming/confined_run.h"

#define PATIENCE_NS (25 * NS_PER_S)
#define NAMES_PATIENCE_NS (10 * NS_PER_S)
#define OUTPUT_MAX_BYTES (2 * MIB)

void explanation_run(struct job *job)
{
	struct explanation *own = container_of(job, struct explanation, job);
	char min[32], from[32];
	snprintf(min, sizeof(min), "%" PRIu64 "us", own->min_ns / NS_PER_US);
	snprintf(from, sizeof(from), "+%" PRIu64 "us", own->after_start_ns / NS_PER_US);
	const char *scope = own->scope[0] ? own->scope : NULL;
	const char *kind_flag = own->is_of_usage ? "--usage-rows" : "--json";
	const char *arguments[] = { "tracectl", "stalls", "--for-daemon", kind_flag, "--min",
				    min,	"--from", from,		  "-",	     scope,
				    NULL };
	struct confined_run run = {
		.arguments = arguments,
		.input_fd = own->trace_fd,
		.patience_ns = PATIENCE_NS,
		/* A server that has merely become busy must not have to share its CPU with us. */
		.is_idle = own->is_doubtful,
		.is_cancelled = &own->is_cancelled,
		.output = &own->rows,
		.output_max_bytes = OUTPUT_MAX_BYTES,
		.lender = own->lender,
		/* The file server may be the very thing that stalls. */
		.terms = { own->user, .is_local_only = true },
		.borrowing_patience_ns = NAMES_PATIENCE_NS,
		.keeps_notes = own->user == 0,
	};
	own->code = confined_run(&run, &own->error);

	/* A binary that is damaged or huge must cost no row. */
	if (own->code < 0 && run.has_borrowed && !own->is_cancelled) {
		run.lender = NULL;
		own->code = confined_run(&run, &own->error);
	}
	own->cpu_ns = run.cpu_ns;
	closep(&own->trace_fd);
	own->is_done = true;
}
