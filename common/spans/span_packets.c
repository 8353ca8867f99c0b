#include "common/spans/span_packets.h"

#include "common/base/text.h"
#include "common/chunk/packet.h"
#include "common/trace/task_table.h"

/* Private: what a track event leaves to its track, or cannot say. */
#define PACKET_SPAN 20040
enum {
	SPAN_FIELD_KIND = 1,
	SPAN_FIELD_PID = 2,
	SPAN_FIELD_TID = 3
};

/* Perfetto's fields. */
enum {
	EVENT_ANNOTATION = 4,
	EVENT_TYPE = 9,
	EVENT_TRACK = 11,
	EVENT_CATEGORY = 22,
	EVENT_NAME = 23,
	EVENT_DOUBLE_VALUE = 44,
};
enum {
	TYPE_BEGIN = 1,
	TYPE_END = 2,
	TYPE_INSTANT = 3,
	TYPE_COUNTER = 4
};
enum {
	ANNOTATION_BOOL = 2,
	ANNOTATION_UINT = 3,
	ANNOTATION_STRING = 6,
	ANNOTATION_NAME = 10
};
enum {
	TRACK_UUID = 1,
	TRACK_NAME = 2,
	TRACK_PROCESS = 3,
	TRACK_THREAD = 4,
	TRACK_PARENT = 5,
	TRACK_COUNTER = 8,
	TRACK_NOT_THE_SYSTEM_TRACK = 9,
};
enum {
	DESCRIPTOR_PID = 1,
	DESCRIPTOR_TID = 2
};

/* Below 2^63, where the tracks of processes begin, and never 0. */
static uint64_t track_uuid(const struct span *span, uint64_t which, uint64_t when_ns,
			   const char *text)
{
	uint64_t key[] = { (uint64_t)span->pid, which, when_ns, text_hash(text, strlen(text)) };
	return text_hash(key, sizeof(key)) >> 1 | 1;
}

static bool is_new_in_chunk(struct span_writer *writer, uint64_t key)
{
	if (id_map_get(&writer->described, key))
		return false;
	if (!id_map_put(&writer->described, key, writer))
		writer->packets.failed = true;
	return true;
}

/* Under an even key, which no track has below 2^63. */
static void mention(struct span_writer *writer, int32_t tid)
{
	if (tid > 0 && is_new_in_chunk(writer, (uint64_t)tid << 1))
		buffer_put(&writer->tids, &tid, sizeof(tid));
}

static void put_task_track(struct span_writer *writer, const struct span *span, uint64_t uuid,
			   uint32_t tag)
{
	if (!is_new_in_chunk(writer, uuid))
		return;

	struct buffer *out = &writer->packets;
	struct open_packet open = packet_begin(out, span->start_ns, PACKET_TRACK_DESCRIPTOR);
	wire_put_uint(out, TRACK_UUID, uuid);
	size_t task = wire_begin(out, tag);
	wire_put_int(out, DESCRIPTOR_PID, span->pid);
	if (tag == TRACK_THREAD)
		wire_put_int(out, DESCRIPTOR_TID, span->tid);
	wire_end(out, task);

	/* Slices of system calls would otherwise have to nest with the spans. */
	if (tag == TRACK_THREAD)
		wire_put_uint(out, TRACK_NOT_THE_SYSTEM_TRACK, 1);
	packet_end(out, open);
}

static uint64_t put_child_track(struct span_writer *writer, const struct span *span,
				struct span_lives lives, uint64_t uuid, const char *name)
{
	uint64_t parent = task_track_uuid(span->pid, lives.process_ns);
	put_task_track(writer, span, parent, TRACK_PROCESS);
	if (span->kind != SPAN_ASYNC && !is_new_in_chunk(writer, uuid))
		return uuid;

	struct buffer *out = &writer->packets;
	struct open_packet open = packet_begin(out, span->start_ns, PACKET_TRACK_DESCRIPTOR);
	wire_put_uint(out, TRACK_UUID, uuid);
	wire_put_uint(out, TRACK_PARENT, parent);
	wire_put_string(out, TRACK_NAME, name);
	if (span->kind == SPAN_COUNTER)
		wire_put_bytes(out, TRACK_COUNTER, "", 0);
	packet_end(out, open);
	return uuid;
}

/* Each asynchronous span has a track to itself; Perfetto packs those of one name together. */
static uint64_t put_track(struct span_writer *writer, const struct span *span,
			  struct span_lives lives)
{
	uint64_t kind = (uint64_t)span->kind << 32;
	if (span->kind == SPAN_ASYNC) {
		uint64_t which = text_hash(span->id, strlen(span->id)) ^ lives.process_ns;
		return put_child_track(writer, span, lives,
				       track_uuid(span, which, span->start_ns, span->name),
				       span->name);
	}
	if (span->kind == SPAN_COUNTER || span->kind == SPAN_DROPPED)
		return put_child_track(writer, span, lives,
				       track_uuid(span, kind, lives.process_ns, span->name),
				       span->name);
	if (span->tid == 0) {
		char name[32];
		snprintf(name, sizeof(name), "thread %d", span->sender_tid);
		return put_child_track(writer, span, lives,
				       track_uuid(span, 0, lives.process_ns, name), name);
	}

	uint64_t uuid = track_uuid(span, (uint64_t)span->tid, lives.thread_ns, "");
	put_task_track(writer, span, uuid, TRACK_THREAD);
	return uuid;
}

/* With a NULL `text`, its value is `number` under `tag`. */
static void put_annotation(struct buffer *out, const char *name, const char *text, uint32_t tag,
			   uint64_t number)
{
	size_t annotation = wire_begin(out, EVENT_ANNOTATION);
	wire_put_bytes(out, ANNOTATION_NAME, name, strlen(name));
	if (text)
		wire_put_string(out, ANNOTATION_STRING, text);
	else
		wire_put_uint(out, tag, number);
	wire_end(out, annotation);
}

static void put_event(struct buffer *out, const struct span *span, uint64_t track)
{
	bool is_counter = span->kind == SPAN_COUNTER;
	wire_put_uint(out, EVENT_TYPE,
		      span_has_duration(span) ? TYPE_BEGIN
		      : is_counter	      ? TYPE_COUNTER
					      : TYPE_INSTANT);
	wire_put_uint(out, EVENT_TRACK, track);
	wire_put_string(out, EVENT_CATEGORY, span->provider);
	wire_put_string(out, EVENT_NAME, span->name);

	if (*span->version)
		put_annotation(out, "version", span->version, 0, 0);
	if (*span->id)
		put_annotation(out, "id", span->id, 0, 0);
	if (span->unfinished)
		put_annotation(out, "unfinished", NULL, ANNOTATION_BOOL, 1);
	if (span->kind == SPAN_DROPPED)
		put_annotation(out, "count", NULL, ANNOTATION_UINT, (uint64_t)span->value);
	if (is_counter) {
		uint64_t bits;
		memcpy(&bits, &span->value, sizeof(bits));
		wire_put_fixed64(out, EVENT_DOUBLE_VALUE, bits);
	}
}

void span_writer_add(struct span_writer *writer, const struct span *span, struct span_lives lives)
{
	struct buffer *out = &writer->packets;
	uint64_t track = put_track(writer, span, lives);
	mention(writer, span->pid);
	mention(writer, span->tid);

	struct open_packet open = packet_begin(out, span->start_ns, PACKET_TRACK_EVENT);
	put_event(out, span, track);
	wire_end(out, open.payload);
	open.payload = wire_begin(out, PACKET_SPAN);
	wire_put_uint(out, SPAN_FIELD_KIND, span->kind);
	wire_put_int(out, SPAN_FIELD_PID, span->pid);
	wire_put_int(out, SPAN_FIELD_TID, span->tid);
	packet_end(out, open);

	if (span_has_duration(span)) {
		open = packet_begin(out, span->end_ns, PACKET_TRACK_EVENT);
		wire_put_uint(out, EVENT_TYPE, TYPE_END);
		wire_put_uint(out, EVENT_TRACK, track);
		packet_end(out, open);
	}

	struct chunk_info *info = &writer->info;
	info->start_ns = info->n_events ? MIN(info->start_ns, span->end_ns) : span->end_ns;
	info->end_ns = MAX(info->end_ns, span->end_ns);
	info->n_events++;
}

int span_writer_seal(struct span_writer *writer, struct chunk_codec *codec,
		     Tracedd__Compression compression, struct chunk **ret, struct error *err)
{
	_cleanup_(span_writer_deinit) struct span_writer full = *writer;
	*writer = (struct span_writer){ 0 };
	if (full.packets.failed || full.tids.failed)
		return error_no_memory(err);

	full.info.kind = CHUNK_SPANS;
	full.info.cpu = CHUNK_NO_CPU;
	int r = chunk_seal(codec, compression, &full.info, full.packets.data, full.packets.size,
			   ret, err);
	if (r < 0)
		return r;
	(*ret)->n_tids = full.tids.size / sizeof(int32_t);
	(*ret)->tids = (void *)take_ptr(full.tids.data);
	return 0;
}

void span_writer_deinit(struct span_writer *writer)
{
	buffer_deinit(&writer->packets);
	buffer_deinit(&writer->tids);
	id_map_deinit(&writer->described);
}

/* A file may hold anything: text is cut before the first byte that is not UTF-8, or too much. */
static void take_text(char *to, size_t to_bytes, struct reader from)
{
	size_t size = MIN(reader_left(&from), to_bytes - 1), used = 0;
	for (size_t length; (length = text_utf8_length(from.at + used, size - used)) > 0;)
		used += length;
	memcpy(to, from.at, used);
	to[used] = '\0';
}

static void take_annotation(struct span_cursor *cursor, struct reader annotation, struct span *span)
{
	char name[16] = "";
	struct wire_field field, value = { .bytes = reader_over(NULL, 0) };
	while (wire_next(&annotation, &field)) {
		if (field.tag == ANNOTATION_NAME)
			take_text(name, sizeof(name), field.bytes);
		else
			value = field;
	}

	if (text_equal(name, "version"))
		take_text(cursor->version, sizeof(cursor->version), value.bytes);
	else if (text_equal(name, "id"))
		take_text(cursor->id, sizeof(cursor->id), value.bytes);
	else if (text_equal(name, "unfinished"))
		span->unfinished = value.value;
	else if (text_equal(name, "count"))
		span->value = (double)value.value;
}

static void take_event(struct span_cursor *cursor, struct reader event, struct span *span)
{
	for (struct wire_field field; wire_next(&event, &field);) {
		if (field.tag == EVENT_NAME)
			take_text(cursor->name, sizeof(cursor->name), field.bytes);
		else if (field.tag == EVENT_CATEGORY)
			take_text(cursor->provider, sizeof(cursor->provider), field.bytes);
		else if (field.tag == EVENT_ANNOTATION)
			take_annotation(cursor, field.bytes, span);
		else if (field.tag == EVENT_DOUBLE_VALUE)
			memcpy(&span->value, &field.value, sizeof(span->value));
	}
}

static void take_private(struct reader message, struct span *span)
{
	for (struct wire_field field; wire_next(&message, &field);) {
		if (field.tag == SPAN_FIELD_KIND && field.value <= SPAN_DROPPED)
			span->kind = (enum span_kind)field.value;
		else if (field.tag == SPAN_FIELD_PID)
			span->pid = (int32_t)field.value;
		else if (field.tag == SPAN_FIELD_TID)
			span->tid = (int32_t)field.value;
	}
}

/* Leaves the kind at 0 for any other packet, and for a kind that a later version adds. */
static void take_packet(struct span_cursor *cursor, struct reader packet, struct span *span)
{
	*cursor->name = *cursor->id = *cursor->provider = *cursor->version = '\0';
	*span = (struct span){
		.name = cursor->name,
		.id = cursor->id,
		.provider = cursor->provider,
		.version = cursor->version,
	};
	for (struct wire_field field; wire_next(&packet, &field);) {
		if (field.tag == PACKET_TIMESTAMP)
			span->start_ns = span->end_ns = field.value;
		else if (field.tag == PACKET_TRACK_EVENT)
			take_event(cursor, field.bytes, span);
		else if (field.tag == PACKET_SPAN)
			take_private(field.bytes, span);
	}
	if (reader_failed(&packet))
		reader_fail(&cursor->packets);
}

bool span_cursor_next(struct span_cursor *cursor, struct span *ret)
{
	struct reader packet;
	do {
		if (!packet_next(&cursor->packets, &packet))
			return false;
		take_packet(cursor, packet, ret);
	} while (!ret->kind);

	struct wire_field end = { .value = ret->start_ns };
	if (span_has_duration(ret) &&
	    (!packet_next(&cursor->packets, &packet) ||
	     !packet_find(packet, PACKET_TIMESTAMP, &end) || end.value < ret->start_ns))
		reader_fail(&cursor->packets);
	ret->end_ns = end.value;
	return !reader_failed(&cursor->packets);
}
