#include "daemon/spans/span_log.h"

#include "common/base/text.h"

/* The name, id, provider and version follow, each with its NUL. */
struct __attribute__((packed)) entry {
	uint64_t start_ns, end_ns, heard_ns;
	double value;
	int32_t pid, tid, sender_tid;
	uint32_t uid;
	uint8_t kind, unfinished;
};

bool span_log_put(struct buffer *log, const struct span_record *record)
{
	const struct span *span = &record->span;
	const char *const strings[] = { span->name, span->id, span->provider, span->version };
	struct entry entry = {
		.start_ns = span->start_ns,
		.end_ns = span->end_ns,
		.heard_ns = record->heard_ns,
		.value = span->value,
		.pid = span->pid,
		.tid = span->tid,
		.sender_tid = span->sender_tid,
		.uid = record->uid,
		.kind = (uint8_t)span->kind,
		.unfinished = span->unfinished,
	};

	size_t size_before = log->size;
	buffer_put(log, &entry, sizeof(entry));
	array_foreach(text, strings)
		buffer_put(log, *text, strlen(*text) + 1);
	if (!log->failed)
		return true;
	log->size = size_before;
	log->failed = false;
	return false;
}

static const char *take_string(struct reader *log, size_t max)
{
	const char *text = reader_string(log);
	if (strlen(text) > max)
		reader_fail(log);
	return text;
}

bool span_log_next(struct reader *log, struct span_record *ret)
{
	const struct entry *entry =
		reader_left(log) > 0 ? (const void *)reader_bytes(log, sizeof(*entry)) : NULL;
	if (!entry)
		return false;

	*ret = (struct span_record){
		.span = { .kind = (enum span_kind)entry->kind,
			  .unfinished = entry->unfinished,
			  .pid = entry->pid,
			  .tid = entry->tid,
			  .sender_tid = entry->sender_tid,
			  .start_ns = entry->start_ns,
			  .end_ns = entry->end_ns,
			  .value = entry->value },
		.uid = entry->uid,
		.heard_ns = entry->heard_ns,
	};
	ret->span.name = take_string(log, SPAN_NAME_MAX);
	ret->span.id = take_string(log, SPAN_ID_MAX);
	ret->span.provider = take_string(log, SPAN_PROVIDER_MAX);
	ret->span.version = take_string(log, SPAN_VERSION_MAX);
	return !reader_failed(log);
}
