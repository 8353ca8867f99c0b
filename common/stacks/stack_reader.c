#include "common/stacks/stack_reader.h"

#include "common/base/text.h"
#include "common/stacks/runtime.h"
#include "common/stacks/tags.h"

#define TEXT_MAX_BYTES (16 * KIB)

/* The path and the build id that the next mapping refers to. */
struct module_parts {
	struct reader path;
	struct build_id id;
};

void stack_reader_deinit(struct stack_reader *reader)
{
	message_free(reader->source);
	free(reader->texts.ids);
	free(reader->modules.ids);
	free(reader->frames.ids);
	free(reader->stacks.ids);
	free(reader->objects.ids);
	*reader = (struct stack_reader){ 0 };
}

static void forget_iids(struct stack_reader *reader)
{
	reader->texts.n_ids = reader->modules.n_ids = 0;
	reader->frames.n_ids = reader->stacks.n_ids = reader->objects.n_ids = 0;
}

void stack_reader_start(struct stack_reader *reader, struct reader packets, struct stack_set *set)
{
	message_free(take_ptr(reader->source));
	reader->set = set;
	reader->packets = packets;
	forget_iids(reader);
}

/* 0 stays 0. An iid that was never defined fails `within`. */
static uint32_t look_up(const struct iid_table *table, uint64_t iid, struct reader *within)
{
	if (likely(iid - 1 < table->n_ids))
		return table->ids[iid - 1];
	if (iid)
		reader_fail(within);
	return 0;
}

static bool define(struct stack_reader *reader, struct iid_table *table, uint64_t iid, uint32_t id)
{
	if (!array_reserve(table->ids, table->capacity, table->n_ids + 1))
		reader->set->failed = true;
	if (reader->set->failed || iid != table->n_ids + 1)
		return false;
	table->ids[table->n_ids++] = id;
	return true;
}

static bool read_string(struct reader item, uint64_t *ret_iid, struct reader *ret_bytes)
{
	*ret_iid = 0;
	*ret_bytes = reader_over(NULL, 0);
	for (struct wire_field field; wire_next(&item, &field);) {
		if (field.tag == ITEM_IID)
			*ret_iid = field.value;
		else if (field.tag == STRING_BYTES)
			*ret_bytes = field.bytes;
	}
	return !reader_failed(&item);
}

static const char *terminate(char *to, size_t to_bytes, struct reader from)
{
	size_t size = MIN(reader_left(&from), to_bytes - 1);
	if (size)
		memcpy(to, from.at, size);
	to[size] = '\0';
	return to;
}

static bool read_text(struct stack_reader *reader, struct reader item)
{
	uint64_t iid;
	struct reader bytes;
	if (!read_string(item, &iid, &bytes))
		return false;
	if (iid == reader->texts.n_ids) /* both a name and a source file */
		return true;

	char text[TEXT_MAX_BYTES];
	return define(reader, &reader->texts, iid,
		      stack_set_add_text(reader->set, terminate(text, sizeof(text), bytes)));
}

static bool read_module(struct stack_reader *reader, struct reader item,
			const struct module_parts *parts)
{
	struct module module = { .id = parts->id };
	uint64_t iid = 0;
	for (struct wire_field field; wire_next(&item, &field);) {
		if (field.tag == ITEM_IID)
			iid = field.value;
		else if (field.tag == MAPPING_OFFSET)
			module.map_offset = field.value;
		else if (field.tag == MAPPING_BYTES)
			module.map_bytes = field.value;
		else if (field.tag == MAPPING_KIND)
			module.kind = (uint16_t)MIN(field.value, MODULE_UNKNOWN);
		else if (field.tag == MAPPING_FILE_BYTES)
			module.file_bytes = field.value;
		else if (field.tag == MAPPING_FILE_MTIME)
			module.file_mtime_ns = field.value;
		else if (field.tag == MAPPING_CODE_BYTES)
			module.code_bytes = field.value;
		else if (field.tag == MAPPING_PID)
			module.pid = (int32_t)field.value;
		else if (field.tag == MAPPING_ALIVE)
			module.alive_ns = field.value;
		else if (field.tag == MAPPING_RUNTIME)
			module.runtime = field.value < N_RUNTIMES ? field.value : RUNTIME_UNKNOWN;
		else if (field.tag == MAPPING_HIDDEN)
			module.is_hidden = field.value != 0;
	}
	char path[MODULE_PATH_MAX_BYTES + 1];
	terminate(path, sizeof(path), parts->path);
	return !reader_failed(&item) && define(reader, &reader->modules, iid,
					       stack_set_add_module(reader->set, &module, path));
}

static bool read_frame(struct stack_reader *reader, struct reader item)
{
	struct frame frame = { 0 };
	uint64_t iid = 0;
	for (struct wire_field field; wire_next(&item, &field);) {
		if (field.tag == ITEM_IID)
			iid = field.value;
		else if (field.tag == FRAME_MAPPING)
			frame.module = look_up(&reader->modules, field.value, &item);
		else if (field.tag == FRAME_OFFSET)
			frame.offset = field.value;
		else if (field.tag == FRAME_NAME)
			frame.name = look_up(&reader->texts, field.value, &item);
		else if (field.tag == FRAME_SOURCE)
			frame.source = look_up(&reader->texts, field.value, &item);
		else if (field.tag == FRAME_LINE)
			frame.line = field.value & FRAME_LINE_MAX;
		else if (field.tag == FRAME_INLINED)
			frame.inlined = field.value != 0;
		else if (field.tag == FRAME_LACKS_SYMBOL)
			frame.lacks_symbol = field.value != 0;
	}
	return !reader_failed(&item) && frame.module &&
	       define(reader, &reader->frames, iid, stack_set_add_frame(reader->set, &frame));
}

static bool read_stack(struct stack_reader *reader, struct reader item)
{
	uint32_t frames[STACK_DEPTH_MAX];
	size_t n_frames = 0;
	uint64_t iid = 0;
	for (struct wire_field field; wire_next(&item, &field);) {
		if (field.tag == STACK_FRAME) {
			if (n_frames == STACK_DEPTH_MAX || field.value == 0)
				return false;
			frames[n_frames++] = look_up(&reader->frames, field.value, &item);
		} else if (field.tag == ITEM_IID) {
			iid = field.value;
		}
	}
	return !reader_failed(&item) && define(reader, &reader->stacks, iid,
					       stack_set_add_stack(reader->set, frames, n_frames));
}

static bool read_object(struct stack_reader *reader, struct reader item)
{
	struct wait_object object = { 0 };
	uint64_t iid = 0;
	for (struct wire_field field; wire_next(&item, &field);) {
		if (field.tag == ITEM_IID)
			iid = field.value;
		else if (field.tag == OBJECT_FIELD_KIND)
			object.kind = (uint32_t)MIN(field.value, OBJECT_OTHER);
		else if (field.tag == OBJECT_FIELD_ID)
			object.id = field.value;
		else if (field.tag == OBJECT_FIELD_PEER_ID)
			object.peer_id = field.value;
		else if (field.tag == OBJECT_FIELD_OTHER_PID)
			object.other_pid = (int32_t)field.value;
		else if (field.tag == OBJECT_FIELD_FLAGS)
			object.flags = (uint32_t)field.value;
		else if (field.tag - OBJECT_FIELD_TEXTS < OBJECT_TEXTS)
			object.texts[field.tag - OBJECT_FIELD_TEXTS] =
				look_up(&reader->texts, field.value, &item);
	}
	return !reader_failed(&item) &&
	       define(reader, &reader->objects, iid, stack_set_add_object(reader->set, &object));
}

static bool read_interned(struct stack_reader *reader, struct reader interned)
{
	struct module_parts parts = { 0 };
	bool good = true;
	for (struct wire_field field; good && wire_next(&interned, &field);) {
		uint64_t iid;
		struct reader bytes;
		switch (field.tag) {
		case INTERNED_NAME:
		case INTERNED_SOURCE:
			good = read_text(reader, field.bytes);
			break;
		case INTERNED_PATH:
			good = read_string(field.bytes, &iid, &parts.path);
			break;
		case INTERNED_BUILD_ID:
			good = read_string(field.bytes, &iid, &bytes);
			parts.id = build_id_from(bytes.at, reader_left(&bytes));
			break;
		case INTERNED_MAPPING:
			good = read_module(reader, field.bytes, &parts);
			parts = (struct module_parts){ 0 };
			break;
		case INTERNED_FRAME:
			good = read_frame(reader, field.bytes);
			break;
		case INTERNED_STACK:
			good = read_stack(reader, field.bytes);
			break;
		case INTERNED_OBJECT:
			good = read_object(reader, field.bytes);
			break;
		}
	}
	return good && !reader_failed(&interned);
}

static bool read_sample(const struct stack_reader *reader, struct reader r,
			struct stack_sample *sample)
{
	for (struct wire_field field; wire_next(&r, &field);) {
		switch (field.tag) {
		case SAMPLE_CPU:
			sample->cpu = (uint32_t)field.value;
			break;
		case SAMPLE_PID:
			sample->pid = (int32_t)field.value;
			break;
		case SAMPLE_TID:
			sample->tid = (int32_t)field.value;
			break;
		case SAMPLE_STACK:
			sample->stack = look_up(&reader->stacks, field.value, &r);
			break;
		case SAMPLE_MODE:
			sample->in_kernel = field.value == MODE_KERNEL;
			break;
		case SAMPLE_TOTAL:
			sample->cpu_total = field.value;
			break;
		case SAMPLE_FAULT:
			sample->fault = (enum stack_fault)(field.value & UINT8_MAX);
			break;
		case SAMPLE_WEIGHT:
			sample->weight = field.value;
			break;
		case SAMPLE_WAKER:
			sample->waker = field.value <= WAKER_UNKNOWN ? field.value : WAKER_NONE;
			break;
		case SAMPLE_WAKER_TID:
			sample->waker_tid = (int32_t)field.value;
			break;
		case SAMPLE_WAKER_PID:
			sample->waker_pid = (int32_t)field.value;
			break;
		case SAMPLE_WAKER_STACK:
			sample->waker_stack = look_up(&reader->stacks, field.value, &r);
			break;
		case SAMPLE_WAKER_CONTEXT:
			sample->waker_context = field.value <= WAKER_IN_HARDIRQ ? field.value : 0;
			break;
		case SAMPLE_STATE:
			sample->state = field.value <= SLEEP_IDLE ? field.value : SLEEP_UNKNOWN;
			break;
		case SAMPLE_IOWAIT:
			sample->in_iowait = field.value != 0;
			break;
		case SAMPLE_SYSCALL:
			sample->syscall = look_up(&reader->texts, field.value, &r);
			break;
		case SAMPLE_OBJECT:
			sample->object = look_up(&reader->objects, field.value, &r);
			break;
		case SAMPLE_STANDS_FOR:
			sample->stands_for_ns = field.value;
			break;
		}
	}
	return !reader_failed(&r);
}

static bool read_packet(struct stack_reader *reader, struct reader packet,
			struct stack_sample *sample)
{
	bool good = true;
	for (struct wire_field field; good && wire_next(&packet, &field);) {
		switch (field.tag) {
		case PACKET_TIMESTAMP:
			sample->ts_ns = field.value;
			break;
		case PACKET_SEQUENCE_ID:
			reader->sequence = (uint32_t)field.value;
			break;
		case PACKET_MACHINE_ID:
			reader->machine = (uint32_t)field.value;
			break;
		case PACKET_SOURCE:
			message_free(reader->source);
			reader->source = tracedd__stack_source__unpack(
				NULL, reader_left(&field.bytes), field.bytes.at);
			good = reader->source != NULL;
			break;
		case PACKET_INTERNED_DATA:
			forget_iids(reader);
			good = read_interned(reader, field.bytes);
			break;
		case PACKET_PERF_SAMPLE:
			good = read_sample(reader, field.bytes, sample);
			break;
		}
	}
	return good && !reader_failed(&packet);
}

int stack_reader_next(struct stack_reader *reader, struct stack_sample *ret, struct error *err)
{
	for (struct wire_field field; wire_next(&reader->packets, &field);) {
		*ret = (struct stack_sample){ 0 };
		if (field.tag == TRACE_PACKET && !read_packet(reader, field.bytes, ret))
			reader_fail(&reader->packets);
		else if (ret->stack && reader->source) /* A packet that marks a loss has none. */
			return 1;
	}
	if (reader->set->failed)
		return error_no_memory(err);
	if (reader_failed(&reader->packets))
		return error_say(err, -EBADMSG, "a chunk of stacks is damaged before byte %zu",
				 reader_offset(&reader->packets));
	return 0;
}
