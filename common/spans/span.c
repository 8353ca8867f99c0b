#include "common/spans/span.h"

#include <inttypes.h>

#include "common/base/text.h"

const char *span_kind_name(enum span_kind kind)
{
	static const char *const names[] = {
		[SPAN_THREAD] = "span",	    [SPAN_ASYNC] = "async",	[SPAN_INSTANT] = "instant",
		[SPAN_COUNTER] = "counter", [SPAN_DROPPED] = "dropped",
	};
	return (size_t)kind < ARRAY_SIZE(names) && names[kind] ? names[kind] : "unknown";
}

struct span_label span_label(const struct span *span)
{
	struct span_label label;
	if (*span->id)
		text_copy(label.text, sizeof(label.text), span->id);
	else
		snprintf(label.text, sizeof(label.text), "%" PRId32 "@%" PRIu64,
			 span->tid ? span->tid : span->pid, span->start_ns);
	return label;
}

struct span span_dropped(int32_t pid, uint64_t ts_ns, double n_messages)
{
	return (struct span){
		.kind = SPAN_DROPPED,
		.pid = pid,
		.start_ns = ts_ns,
		.end_ns = ts_ns,
		.value = n_messages,
		.name = "spans dropped",
		.id = "",
		.provider = "tracedd",
		.version = "",
	};
}
