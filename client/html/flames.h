/* The stacks behind the page's flame graphs. */
#pragma once

#include "client/model/request.h"

/* The lighter ones count only towards a graph's total. */
#define FLAME_ROWS_MAX 50000

/* Writes "profile" and "offcpu" into the request's open object. */
_must_check_ int flames_put_json(const struct report_request *request, struct error *err);
