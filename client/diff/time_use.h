/* How the threads of one range spent their time, in terms that another trace can share. */
#pragma once

#include "client/explain/mechanism.h"
#include "client/model/query.h"
#include "client/model/request.h"

/* For a wait or a sleep that was too short to be looked into. */
#define MECHANISM_TOO_SHORT N_MECHANISMS

/* How finely a trace can be read. Two are compared at the coarser of their own. */
struct detail {
	uint64_t shortest_ns; /* of the steps that get a mechanism */
	bool has_evidence; /* without it, every sleep's mechanism is unknown */
};

struct time_use {
	const char *label, *name; /* either may be NULL */
	enum spent spent;
	unsigned mechanism;
	uint64_t ns;
};

/* False when memory is out. */
typedef bool time_use_visitor(const struct time_use *use, void *userdata);

/*
 * Groups by the request's `by`; one group may be visited in several parts. Sleep for want of work,
 * and all time in which any CPU has a gap, are left out. Coarsens `detail` where this trace must.
 */
_must_check_ int time_use_visit(const struct report_request *request, struct detail *detail,
				time_use_visitor *visit, void *userdata, struct error *err);
