/* The preset `spans`: turns the collector's log into one session's chunks. */
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/control/rule.h"
#include "common/spans/span_packets.h"
#include "daemon/spans/senders.h"
#include "daemon/spans/span_collector.h"

#define CHUNK_FULL_BYTES (256 * KIB)
#define RECENT_MAX_BYTES MIB
/* A sender may have held back what it did just before the session began. That is no loss. */
#define HELD_BACK_NS NS_PER_S

/*
 * Whatever enters a ring pushes the kernel's events out. So one user's compressed spans may take
 * only a sixteenth of it at once, and an eighth of it a minute.
 */
#define SHARE_AT_ONCE 16
#define SHARE_EACH_SECOND (8 * 60)
#define SHARED_MIN_BYTES (16 * MIB)
#define RING_DEFAULT_BYTES (64 * MIB)

struct user_share {
	uid_t uid;
	double credit_bytes;
	struct span_writer writer;
	struct span dropped; /* its value counts what is yet to be reported */
};

struct spans {
	const struct source_context *context;
	struct span_collector *collector;
	struct subscriber subscriber;
	struct chunk_codec *codec;
	struct id_map shares;
	double shared_bytes; /* 0 where there is no ring to protect */
	uint64_t credited_ns;

	bool is_enabled, has_noted_drops;
	struct buffer
		recent; /* filed on the last tick, maybe past the end of a file that follows */
	struct buffer last; /* what was unread or open when recording stopped */
	uint64_t n_spans, n_dropped;
	struct log_limit failures;
};

/* The end of a thread that sent its last message just before may be known only to the kernel. */
static int32_t recall_thread(const struct source_context *context, const struct span *span)
{
	const struct task *task = task_table_find(context->tasks, span->sender_tid, span->end_ns);
	const struct task *process = task_table_find(context->tasks, span->pid, span->end_ns);
	return task && task->pid == span->pid && process && !process->ns_pid ? task->tid : 0;
}

static uint64_t life_of(const struct source_context *context, int32_t tid, uint64_t ts_ns)
{
	const struct task *task = tid ? task_table_find(context->tasks, tid, ts_ns) : NULL;
	return task ? task->start_ns : 0;
}

static void write_span(const struct spans *spans, struct span_writer *writer, struct span span)
{
	if (span.tid == 0 && span.sender_tid != 0)
		span.tid = recall_thread(spans->context, &span);
	struct span_lives lives = { life_of(spans->context, span.pid, span.end_ns),
				    life_of(spans->context, span.tid, span.end_ns) };
	span_writer_add(writer, &span, lives);
}

/* Returns the chunk's size. */
static size_t seal(struct spans *spans, struct span_writer *writer, struct chunk_sink *sink)
{
	uint64_t n_spans = writer->info.n_events;
	struct chunk *chunk;
	struct error err;
	if (n_spans == 0)
		return 0;
	if (span_writer_seal(writer, spans->codec, spans->context->spec->compression, &chunk,
			     &err) < 0) {
		log_limited(&spans->failures, "spans were lost: %s", err.text);
		spans->n_dropped += n_spans;
		return 0;
	}

	size_t size = chunk->size;
	sink->put(sink, chunk);
	return size;
}

static struct user_share *find_share(struct spans *spans, uid_t uid)
{
	struct user_share *known = id_map_get(&spans->shares, uid);
	if (known)
		return known;

	_cleanup_free_ struct user_share *share = malloc(sizeof(*share));
	if (!share || !id_map_put(&spans->shares, uid, share))
		return NULL;
	*share = (struct user_share){ .uid = uid,
				      .credit_bytes = spans->shared_bytes / SHARE_AT_ONCE };
	return take_ptr(share);
}

static void file_record(struct spans *spans, const struct span_record *record)
{
	const struct span *span = &record->span;
	bool is_drop = span->kind == SPAN_DROPPED;
	double n_lost = is_drop ? span->value : 1;
	struct user_share *share = find_share(spans, record->uid);
	bool is_too_old = span->end_ns + HELD_BACK_NS < spans->context->clock->start_ns;
	bool fits = share && !is_too_old && (spans->shared_bytes == 0 || share->credit_bytes > 0);
	if (is_drop || !fits)
		spans->n_dropped += (uint64_t)n_lost;
	if (!share)
		return;
	if (!fits) {
		share->dropped =
			span_dropped(span->pid, is_too_old ? record->heard_ns : span->end_ns,
				     share->dropped.value + n_lost);
		return;
	}

	write_span(spans, &share->writer, *span);
	spans->n_spans += !is_drop;
	if (span_has_duration(span) && spans->recent.size < RECENT_MAX_BYTES)
		span_log_put(&spans->recent, record);
	if (share->writer.packets.size >= CHUNK_FULL_BYTES)
		share->credit_bytes -= (double)seal(spans, &share->writer, spans->context->sink);
}

/* Seals each user's chunk, renews the credits, and forgets those whose credit is whole again. */
static void settle_shares(struct spans *spans, uint64_t now_ns)
{
	double seconds = (double)clock_minus(now_ns, spans->credited_ns) / NS_PER_S;
	spans->credited_ns = now_ns;

	_cleanup_free_ void **shares = id_map_values(&spans->shares);
	for (void **at = shares; at && *at; at++) {
		struct user_share *share = *at;
		if (share->dropped.value > 0)
			write_span(spans, &share->writer, share->dropped);
		share->dropped.value = 0;
		share->credit_bytes -= (double)seal(spans, &share->writer, spans->context->sink);
		share->credit_bytes += seconds * spans->shared_bytes / SHARE_EACH_SECOND;
		if (spans->shared_bytes == 0 ||
		    share->credit_bytes >= spans->shared_bytes / SHARE_AT_ONCE)
			free(id_map_remove(&spans->shares, share->uid));
	}
}

/* Stops at the first record that is too new for the session's tasks. Returns the bytes left. */
static size_t file_records(struct spans *spans, struct reader log, uint64_t before_ns)
{
	size_t n_left = reader_left(&log);
	for (struct span_record record; span_log_next(&log, &record); n_left = reader_left(&log)) {
		if (record.heard_ns >= before_ns)
			break;
		if (span_is_visible(spans->context, &record))
			file_record(spans, &record);
	}
	return n_left;
}

static void spans_tick(void *state)
{
	struct spans *spans = state;
	buffer_deinit(&spans->recent);
	if (spans->is_enabled) {
		span_collector_update(spans->collector, NULL, NULL);
		size_t n_left = file_records(
			spans, span_collector_unread(spans->collector, &spans->subscriber),
			spans->context->clock->settled_ns);
		span_collector_consume(spans->collector, &spans->subscriber, n_left);
	} else {
		file_records(spans, reader_over(spans->last.data, spans->last.size), UINT64_MAX);
		buffer_deinit(&spans->last);
	}
	settle_shares(spans, clock_boot_ns());

	if (spans->n_dropped > 0 && !spans->has_noted_drops) {
		spans->has_noted_drops = true;
		source_note(spans->context, "some applications' spans were dropped, as malformed, "
					    "as dated before the session, or "
					    "past a limit; 'tracectl info' counts them");
	}
}

static void copy_record(const struct span_record *record, void *log)
{
	span_log_put(log, record);
}

/* Copies all that the session has not filed: what is unread, then what is open. */
static void copy_unfiled(struct spans *spans, struct buffer *out)
{
	_cleanup_buffer_ struct buffer open = { 0 };
	span_collector_update(spans->collector, copy_record, &open);
	struct reader unread = span_collector_unread(spans->collector, &spans->subscriber);
	buffer_put(out, unread.at, reader_left(&unread));
	buffer_put(out, open.data, open.size);
}

static void spans_unfinished(void *state, struct time_range range, struct chunk_sink *sink)
{
	struct spans *spans = state;
	if (!spans->is_enabled || range.to_ns <= range.from_ns)
		return;

	_cleanup_buffer_ struct buffer unfiled = { 0 };
	_cleanup_(span_writer_deinit) struct span_writer writer = { 0 };
	struct reader recent = reader_over(spans->recent.data, spans->recent.size);
	for (struct span_record record; span_log_next(&recent, &record);)
		if (record.span.end_ns >= range.to_ns)
			span_log_put(&unfiled, &record);
	copy_unfiled(spans, &unfiled);

	struct reader log = reader_over(unfiled.data, unfiled.size);
	for (struct span_record record; span_log_next(&log, &record);) {
		struct span *span = &record.span;
		if (span->start_ns >= range.to_ns || span->end_ns < range.from_ns ||
		    !span_is_visible(spans->context, &record))
			continue;
		span->unfinished |= span->end_ns >= range.to_ns;
		span->end_ns = MIN(span->end_ns, range.to_ns - 1);
		write_span(spans, &writer, *span);
		if (writer.packets.size >= CHUNK_FULL_BYTES)
			seal(spans, &writer, sink);
	}
	seal(spans, &writer, sink);
}

static int spans_enable(void *state, struct error *err)
{
	struct spans *spans = state;
	span_collector_subscribe(spans->collector, &spans->subscriber);
	spans->is_enabled = true;
	return 0;
}

static void spans_disable(void *state)
{
	struct spans *spans = state;
	if (!spans->is_enabled)
		return;
	copy_unfiled(spans, &spans->last);
	span_collector_unsubscribe(spans->collector, &spans->subscriber);
	spans->is_enabled = false;
}

static void spans_hand_over(void *state)
{
	const struct spans *spans = state;
	span_collector_stop_reading(spans->collector);
}

static void spans_status(void *state, struct status_notes *notes)
{
	const struct spans *spans = state;
	status_count(notes, "spans", spans->n_spans);
	status_count(notes, "spans_dropped", spans->n_dropped);
}

static void spans_free(void *state, enum teardown how)
{
	struct spans *spans = state;
	span_collector_unsubscribe(spans->collector, &spans->subscriber);
	id_map_foreach(slot, &spans->shares) {
		struct user_share *share = slot->value;
		span_writer_deinit(&share->writer);
		free(share);
	}
	id_map_deinit(&spans->shares);
	buffer_deinit(&spans->recent);
	buffer_deinit(&spans->last);
	chunk_codec_free(spans->codec);
	free(spans);
}

/* A trace that a span: rule saves must hold the span. */
static bool wants_spans(const struct source_context *context)
{
	struct rule rule;
	for (size_t i = 0; i < context->spec->n_triggers; i++)
		if (rule_parse(context->spec->triggers[i], &rule, NULL) >= 0 &&
		    rule.kind == RULE_SPAN)
			return true;
	return spec_has_preset(context->spec, "spans");
}

static int spans_start(const struct source_context *context, void **ret_state, struct error *err)
{
	struct span_collector *collector = daemon_service_state(context->daemon, &spans_service);
	if (!wants_spans(context))
		return 0;
	if (!collector) {
		source_note(context, "spans are not recorded: their socket is not open, and the "
				     "daemon's log says why");
		return 0;
	}

	_cleanup_free_ struct spans *spans = malloc(sizeof(*spans));
	_cleanup_(chunk_codec_freep) struct chunk_codec *codec = chunk_codec_new();
	if (!spans || !codec)
		return error_no_memory(err);

	const Tracedd__SessionSpec *spec = context->spec;
	uint64_t ring_bytes = spec->ring_bytes ? spec->ring_bytes : RING_DEFAULT_BYTES;
	*spans = (struct spans){
		.context = context,
		.collector = collector,
		.codec = take_ptr(codec),
		.shared_bytes = *spec->name ? (double)MAX(ring_bytes, SHARED_MIN_BYTES) : 0,
		.credited_ns = clock_boot_ns(),
	};
	*ret_state = take_ptr(spans);
	return 0;
}

const struct source_type spans_source = {
	.name = "spans",
	.start = spans_start,
	.enable = spans_enable,
	.tick = spans_tick,
	.unfinished = spans_unfinished,
	.disable = spans_disable,
	.hand_over = spans_hand_over,
	.status = spans_status,
	.free = spans_free,
};
