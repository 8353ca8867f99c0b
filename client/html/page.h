/*
 * One HTML file that needs no network: the findings, the explanation of a stall, a timeline, a heat
 * map and flame graphs. Traced text reaches it only as JSON, which its script shows as text.
 */
#pragma once

#include "client/explain/explanation.h"

_must_check_ int page_make(const struct report_request *request, const struct explanation *why,
			   struct buffer *page, struct error *err);
