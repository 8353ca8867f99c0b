/* One firing of a rule, as a plain value. */
#pragma once

#include "common/base/text.h"
#include "common/chunk/task_note.h"
#include "common/control/cgroup_scope.h"
#include "common/control/rule.h"
#include "common/spans/span.h"

#define FIRING_DETAIL_BYTES 512

struct firing {
	uint64_t ts_ns;
	uint64_t value_ns; /* the length of what ended at ts_ns, or 0 */
	uint64_t kind; /* tells apart the incidents of one rule that each deserve a trace; or 0 */
	int32_t tid, pid; /* of the victim; 0 if there is none, or it is unknown */
	char rule[RULE_TEXT_BYTES];
	char detail[FIRING_DETAIL_BYTES];
	char comm[TASK_COMM_BYTES];
	char unit[UNIT_NAME_BYTES];
	char container[CGROUP_LABEL_BYTES], pod[CGROUP_LABEL_BYTES]; /* as --container and --pod */
	char span_id[SPAN_ID_MAX + 1];
};

/* What became of a firing. */
enum verdict {
	VERDICT_OPENED,
	VERDICT_MERGED,
	VERDICT_COOLDOWN,
	VERDICT_CAPPED,
	VERDICT_NO_MEMORY,
	VERDICT_TOO_LATE, /* the session has ended */
};

static inline struct firing firing_of(const struct rule *rule, uint64_t ts_ns)
{
	struct firing firing = { .ts_ns = ts_ns };
	text_copy(firing.rule, sizeof(firing.rule), rule->text);
	return firing;
}
