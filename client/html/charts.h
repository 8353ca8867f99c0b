/* The numbers behind the page's timeline and heat map, of a bounded size whatever the trace's. */
#pragma once

#include "client/explain/stall.h"

/* Writes members of the request's open JSON object. Their times count from the range's start. */
_must_check_ int charts_put_json(const struct report_request *request, const struct stall *stall,
				 struct error *err);
