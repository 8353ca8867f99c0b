#include "common/stacks/stack_writer.h"

#include "common/base/wire.h"
#include "common/stacks/tags.h"

/* Holds a sample's fields, or a frame's, each at its longest. */
#define MESSAGE_MAX_BYTES 256

void stack_writer_deinit(struct stack_writer *writer)
{
	stack_set_deinit(&writer->set);
	buffer_deinit(&writer->samples);
	writer->info = (struct chunk_info){ 0 };
}

static uint8_t *store_field(uint8_t *at, uint32_t tag, uint64_t value)
{
	return wire_store_varint(wire_store_varint(at, WIRE_KEY(tag, WIRE_VARINT)), value);
}

static uint8_t *store_unless_zero(uint8_t *at, uint32_t tag, uint64_t value)
{
	return value ? store_field(at, tag, value) : at;
}

static uint8_t *store_origin(uint8_t *at, const struct stack_writer *writer, unsigned flags)
{
	at = store_field(at, PACKET_SEQUENCE_ID,
			 writer->sequence ? writer->sequence : SEQUENCE_OF_KIND(writer->kind));
	at = store_unless_zero(at, PACKET_MACHINE_ID, writer->machine);
	return store_field(at, PACKET_SEQUENCE_FLAGS, flags);
}

void stack_writer_add(struct stack_writer *writer, const struct stack_sample *sample)
{
	uint8_t body[MESSAGE_MAX_BYTES], *at = body;
	at = store_field(at, SAMPLE_CPU, sample->cpu);
	at = store_field(at, SAMPLE_PID, (uint32_t)sample->pid);
	at = store_field(at, SAMPLE_TID, (uint32_t)sample->tid);
	at = store_field(at, SAMPLE_MODE, sample->in_kernel ? MODE_KERNEL : MODE_USER);
	at = store_unless_zero(at, SAMPLE_FAULT, sample->fault);
	at = store_unless_zero(at, SAMPLE_WEIGHT, sample->weight);
	at = store_unless_zero(at, SAMPLE_WAKER, sample->waker);
	at = store_unless_zero(at, SAMPLE_WAKER_TID, (uint32_t)sample->waker_tid);
	at = store_unless_zero(at, SAMPLE_WAKER_PID, (uint32_t)sample->waker_pid);
	at = store_unless_zero(at, SAMPLE_WAKER_STACK, sample->waker_stack);
	at = store_unless_zero(at, SAMPLE_WAKER_CONTEXT, sample->waker_context);
	at = store_unless_zero(at, SAMPLE_STATE, sample->state);
	at = store_unless_zero(at, SAMPLE_IOWAIT, sample->in_iowait);
	at = store_unless_zero(at, SAMPLE_SYSCALL, sample->syscall);
	at = store_unless_zero(at, SAMPLE_OBJECT, sample->object);
	at = store_unless_zero(at, SAMPLE_STANDS_FOR, sample->stands_for_ns);
	at = store_unless_zero(at, SAMPLE_STACK, sample->stack);
	at = store_unless_zero(at, SAMPLE_TOTAL, sample->cpu_total);
	size_t body_bytes = (size_t)(at - body);

	uint8_t packet[2 * MESSAGE_MAX_BYTES];
	at = store_field(packet, PACKET_TIMESTAMP, sample->ts_ns);
	at = store_origin(at, writer, SEQUENCE_NEEDS_STATE);
	at = wire_store_varint(at, WIRE_KEY(PACKET_PERF_SAMPLE, WIRE_BYTES));
	at = mempcpy(wire_store_varint(at, body_bytes), body, body_bytes);
	wire_put_bytes(&writer->samples, TRACE_PACKET, packet, (size_t)(at - packet));

	struct chunk_info *info = &writer->info;
	info->start_ns = info->n_events ? MIN(info->start_ns, sample->ts_ns) : sample->ts_ns;
	info->end_ns = MAX(info->end_ns, sample->ts_ns);
	info->n_events++;
}

size_t stack_writer_size_bytes(const struct stack_writer *writer)
{
	return writer->samples.size + stack_set_size_bytes(&writer->set);
}

static void put_string(struct buffer *out, uint32_t table, uint32_t iid, const char *text)
{
	size_t item = wire_begin(out, table);
	wire_put_uint(out, ITEM_IID, iid);
	wire_put_string(out, STRING_BYTES, text);
	wire_end(out, item);
}

/* A module's path and build id have its own number, in tables of their own. */
static void put_module(struct buffer *out, uint32_t iid, const struct module *module)
{
	/* Not as UTF-8: the file has to be found again. */
	size_t path = wire_begin(out, INTERNED_PATH);
	wire_put_uint(out, ITEM_IID, iid);
	wire_put_bytes(out, STRING_BYTES, module_path(module), strlen(module_path(module)));
	wire_end(out, path);

	if (module->id.size) {
		size_t id = wire_begin(out, INTERNED_BUILD_ID);
		wire_put_uint(out, ITEM_IID, iid);
		wire_put_bytes(out, STRING_BYTES, module->id.bytes, module->id.size);
		wire_end(out, id);
	}

	uint8_t body[MESSAGE_MAX_BYTES], *at = store_field(body, ITEM_IID, iid);
	at = store_unless_zero(at, MAPPING_BUILD_ID, module->id.size ? iid : 0);
	at = store_field(at, MAPPING_PATH, iid);
	at = store_unless_zero(at, MAPPING_OFFSET, module->map_offset);
	at = store_unless_zero(at, MAPPING_KIND, module->kind);
	at = store_unless_zero(at, MAPPING_BYTES, module->map_bytes);
	at = store_unless_zero(at, MAPPING_FILE_BYTES, module->file_bytes);
	at = store_unless_zero(at, MAPPING_FILE_MTIME, module->file_mtime_ns);
	at = store_unless_zero(at, MAPPING_CODE_BYTES, module->code_bytes);
	at = store_unless_zero(at, MAPPING_PID, (uint32_t)module->pid);
	at = store_unless_zero(at, MAPPING_ALIVE, module->alive_ns);
	at = store_unless_zero(at, MAPPING_RUNTIME, module->runtime);
	at = store_unless_zero(at, MAPPING_HIDDEN, module->is_hidden);
	wire_put_bytes(out, INTERNED_MAPPING, body, (size_t)(at - body));
}

static void put_frame(struct buffer *out, uint32_t iid, const struct frame *frame)
{
	uint8_t body[MESSAGE_MAX_BYTES], *at = store_field(body, ITEM_IID, iid);
	at = store_unless_zero(at, FRAME_NAME, frame->name);
	at = store_field(at, FRAME_MAPPING, frame->module);
	at = store_field(at, FRAME_OFFSET, frame->offset);
	at = store_unless_zero(at, FRAME_SOURCE, frame->source);
	at = store_unless_zero(at, FRAME_LINE, frame->line);
	at = store_unless_zero(at, FRAME_INLINED, frame->inlined);
	at = store_unless_zero(at, FRAME_LACKS_SYMBOL, frame->lacks_symbol);
	wire_put_bytes(out, INTERNED_FRAME, body, (size_t)(at - body));
}

static void put_stack(struct buffer *out, uint32_t iid, struct stack stack)
{
	uint8_t body[(STACK_DEPTH_MAX + 1) * 6], *at = store_field(body, ITEM_IID, iid);
	for (size_t i = 0; i < stack.n_frames; i++)
		at = store_field(at, STACK_FRAME, stack.frames[i]);
	wire_put_bytes(out, INTERNED_STACK, body, (size_t)(at - body));
}

static void put_object(struct buffer *out, uint32_t iid, const struct wait_object *object)
{
	uint8_t body[MESSAGE_MAX_BYTES], *at = store_field(body, ITEM_IID, iid);
	at = store_field(at, OBJECT_FIELD_KIND, object->kind);
	at = store_unless_zero(at, OBJECT_FIELD_ID, object->id);
	at = store_unless_zero(at, OBJECT_FIELD_PEER_ID, object->peer_id);
	at = store_unless_zero(at, OBJECT_FIELD_OTHER_PID, (uint32_t)object->other_pid);
	at = store_unless_zero(at, OBJECT_FIELD_FLAGS, object->flags);
	for (uint32_t i = 0; i < OBJECT_TEXTS; i++)
		at = store_unless_zero(at, OBJECT_FIELD_TEXTS + i, object->texts[i]);
	wire_put_bytes(out, INTERNED_OBJECT, body, (size_t)(at - body));
}

/* The set has one table of texts, where Perfetto has one for names and one for source files. */
static void put_texts(struct buffer *out, const struct stack_set *set)
{
	_cleanup_free_ struct {
		bool as_name, as_source;
	} *used = calloc(set->texts.n_items + 1, sizeof(*used));
	if (!used) {
		out->failed = true;
		return;
	}
	for (uint32_t id = 1; id <= set->frames.n_items; id++) {
		used[stack_set_frame(set, id)->name].as_name = true;
		used[stack_set_frame(set, id)->source].as_source = true;
	}
	for (uint32_t id = 1; id <= set->texts.n_items; id++) {
		if (used[id].as_name || !used[id].as_source)
			put_string(out, INTERNED_NAME, id, stack_set_text(set, id));
		if (used[id].as_source)
			put_string(out, INTERNED_SOURCE, id, stack_set_text(set, id));
	}
}

static void put_defaults(struct buffer *out, const Tracedd__StackSource *source)
{
	size_t defaults = wire_begin(out, PACKET_DEFAULTS);
	size_t sample_defaults = wire_begin(out, DEFAULTS_SAMPLE);
	size_t timebase = wire_begin(out, SAMPLE_DEFAULTS_TIMEBASE);
	if (source->hz)
		wire_put_uint(out, TIMEBASE_FREQUENCY, source->hz);
	else
		wire_put_uint(out, TIMEBASE_PERIOD, 1);
	wire_put_string(out, TIMEBASE_NAME, source->event);
	wire_end(out, timebase);
	wire_end(out, sample_defaults);
	wire_end(out, defaults);
}

static void put_opening(struct buffer *out, const struct stack_writer *writer)
{
	const struct stack_set *set = &writer->set;
	size_t packet = wire_begin(out, TRACE_PACKET);
	uint8_t origin[MESSAGE_MAX_BYTES];
	buffer_put(out, origin, (size_t)(store_origin(origin, writer, SEQUENCE_CLEARED) - origin));
	put_defaults(out, writer->source);
	wire_put_message(out, PACKET_SOURCE, &writer->source->base);

	size_t interned = wire_begin(out, PACKET_INTERNED_DATA);
	put_texts(out, set);
	for (uint32_t id = 1; id <= set->modules.n_items; id++)
		put_module(out, id, stack_set_module(set, id));
	for (uint32_t id = 1; id <= set->frames.n_items; id++)
		put_frame(out, id, stack_set_frame(set, id));
	for (uint32_t id = 1; id <= set->stacks.n_items; id++)
		put_stack(out, id, stack_set_stack(set, id));
	for (uint32_t id = 1; id <= set->objects.n_items; id++)
		put_object(out, id, stack_set_object(set, id));
	wire_end(out, interned);
	wire_end(out, packet);
}

void stack_writer_put(const struct stack_writer *writer, struct buffer *out)
{
	out->failed |= writer->set.failed || writer->samples.failed;
	if (out->failed)
		return;
	put_opening(out, writer);
	buffer_put(out, writer->samples.data, writer->samples.size);
}

int stack_writer_seal(struct stack_writer *writer, struct chunk_codec *codec,
		      Tracedd__Compression compression, struct chunk **ret, struct error *err)
{
	struct chunk_info info = writer->info;
	info.kind = writer->kind;
	info.cpu = CHUNK_NO_CPU;

	_cleanup_buffer_ struct buffer plain = { 0 };
	stack_writer_put(writer, &plain);
	stack_writer_deinit(writer);
	if (plain.failed)
		return error_no_memory(err);
	return chunk_seal(codec, compression, &info, plain.data, plain.size, ret, err);
}
