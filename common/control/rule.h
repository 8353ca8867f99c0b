/* A trigger rule's text, parsed. Whether this machine can serve it is for its watcher to say. */
#pragma once

#include "common/base/error.h"

#define RULE_TEXT_BYTES 512
#define RULES_MAX 16 /* in one session */

enum rule_kind {
	RULE_RUNQ, /* runq:TIME[:SCOPE] */
	RULE_BLOCKED, /* blocked:TIME[:SCOPE] */
	RULE_PSI, /* psi:RESOURCE:PERCENT%[:SCOPE] */
	RULE_EVENT, /* event:GROUP/NAME[ if FILTER] */
	RULE_UNIT_FAILED, /* unit-failed:UNIT */
	RULE_SPAN, /* span:NAME:TIME */
	RULE_STALL, /* stall:TIME[:SCOPE] */
};

struct rule {
	enum rule_kind kind;
	char text[RULE_TEXT_BYTES]; /* as it was written */
	/* The resource, the event as group/name, the unit's pattern or the span's name. */
	char subject[RULE_TEXT_BYTES];
	char filter[RULE_TEXT_BYTES]; /* of an event; or empty */
	char scope[RULE_TEXT_BYTES]; /* as in cgroup_scope.h; or empty */
	uint64_t threshold_ns;
	double percent;
};

_must_check_ int rule_parse(const char *text, struct rule *ret, struct error *err);
