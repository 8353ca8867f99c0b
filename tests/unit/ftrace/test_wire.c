/* Typed payloads, as protobuf-c decodes them with the generated .proto file. */
#include <sys/sysmacros.h>

#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/ftrace/marker.h"
#include "tests/unit/ftrace/ftrace.pb-c.h"
#include "tests/unit/ftrace/rig.h"

struct trial {
	struct rig *rig;
	uint64_t seed;
	unsigned n_public, n_private;
};

static Tracedd__Ftrace__Packets *decode(struct rig *rig)
{
	_cleanup_buffer_ struct buffer plain = { 0 };
	rig_flush(rig);
	rig_open(rig, 0, &plain);
	rig_drop_chunks(rig);
	Tracedd__Ftrace__Packets *packets =
		tracedd__ftrace__packets__unpack(NULL, plain.size, plain.data);
	assert_non_null(packets);
	return packets;
}

static void check_number(const Tracedd__Ftrace__Packet *packet, const struct format_field *field,
			 const uint8_t *record, uint64_t found, unsigned found_bytes)
{
	uint64_t number = 0;
	memcpy(&number, record + field->offset, field->size);
	if (field->is_signed && field->size < 8 && number >> (8 * field->size - 1))
		number -= UINT64_C(1) << 8 * field->size;
	if (text_equal(field->type, "dev_t"))
		number = makedev(number >> 20, number & 0xfffff);
	if (found == (found_bytes == 4 ? (uint32_t)number : number) && field->size <= found_bytes)
		return;

	/* Otherwise it must be the iid of the address's text. */
	char text[32];
	snprintf(text, sizeof(text), "0x%jx", (uintmax_t)number);
	assert_non_null(packet->interned);
	assert_int_equal(packet->sequence_flags, 3);
	assert_in_range(found, 1, packet->interned->n_kernel_symbol);
	ProtobufCBinaryData symbol = packet->interned->kernel_symbol[found - 1]->text;
	assert_int_equal(symbol.len, strlen(text));
	assert_memory_equal(symbol.data, text, symbol.len);
}

static void check_text(const struct format_field *field, const uint8_t *record, const char *found)
{
	assert_true(text_is_utf8(found, strlen(found)));
	if (!field->is_array) {
		assert_non_null(strstr(found, "0x"));
		return;
	}

	uint16_t location[2] = { field->offset, field->size };
	if (field->storage == FIELD_DATA_LOC)
		memcpy(location, record + field->offset, sizeof(location));
	const char *text = (const char *)record + location[0];
	_cleanup_buffer_ struct buffer valid = { 0 };
	text_put_utf8(&valid, text, strnlen(text, location[1]));
	assert_string_equal(found, buffer_text(&valid));
}

/* Returns whether the field is under its public tag. */
static bool check_field(const Tracedd__Ftrace__Packet *packet, const ProtobufCMessage *payload,
			const struct format_field *field, const uint8_t *record)
{
	const ProtobufCFieldDescriptor *known =
		protobuf_c_message_descriptor_get_field_by_name(payload->descriptor, field->name);
	if (!known)
		return false;

	const void *member = (const char *)payload + known->offset;
	const void *quantifier = (const char *)payload + known->quantifier_offset;
	if (known->type == PROTOBUF_C_TYPE_STRING) {
		if (*(char *const *)member)
			check_text(field, record, *(char *const *)member);
		return *(char *const *)member;
	}
	if (known->label == PROTOBUF_C_LABEL_REPEATED) {
		assert_int_equal(*(const size_t *)quantifier * 8, field->size);
		assert_memory_equal(*(void *const *)member, record + field->offset, field->size);
		return true;
	}
	if (!*(const protobuf_c_boolean *)quantifier)
		return false;

	if (known->type == PROTOBUF_C_TYPE_INT32 || known->type == PROTOBUF_C_TYPE_UINT32)
		check_number(packet, field, record, *(const uint32_t *)member, 4);
	else if (known->type != PROTOBUF_C_TYPE_BYTES)
		check_number(packet, field, record, *(const uint64_t *)member, 8);
	return true;
}

static void try_format(const char *group, const char *text, void *userdata)
{
	struct trial *trial = userdata;
	_cleanup_(format_freep) struct format *format = NULL;
	assert_ok(format_parse(group, text, strlen(text), &format, &err));
	if (text_equal(format->name, "print") || rig_add_format(trial->rig, group, text)->fallback)
		return;

	_cleanup_buffer_ struct buffer record = { 0 };
	record_put_random(format, &trial->seed, &record);
	rig_record(trial->rig, 2000, record.data, record.size);
	_cleanup_message_ Tracedd__Ftrace__Packets *packets = decode(trial->rig);

	const Tracedd__Ftrace__Event *event = packets->packet[0]->bundle->event[0];
	const ProtobufCFieldDescriptor *member = protobuf_c_message_descriptor_get_field(
		event->base.descriptor, event->payload_case);
	assert_non_null(member);
	assert_string_equal(member->name, format->name);
	assert_int_equal(event->timestamp, 2000);
	assert_memory_equal(&event->pid, record.data + 4, 4);
	assert_int_equal(event->base.n_unknown_fields, 0);

	const ProtobufCMessage *payload = *(void *const *)((const char *)event + member->offset);
	for (size_t i = 4; i < format->n_fields; i++) {
		if (check_field(packets->packet[0], payload, &format->fields[i], record.data))
			trial->n_public++;
		else
			trial->n_private++;
	}
	for (size_t i = 0; i < payload->n_unknown_fields; i++)
		assert_in_range(payload->unknown_fields[i].tag, 1000, 1000 + format->n_fields - 5);
}

static void every_archived_event_decodes_as_its_message(void **state)
{
	const char *const kernels[] = { "debian-6.1-x86_64", "debian-6.12-x86_64" };
	array_foreach(kernel, kernels) {
		_cleanup_(rig_freep) struct rig *rig = rig_new((struct rig_options){ 0 });
		struct trial trial = { .rig = rig, .seed = 4 };
		archive_visit(*kernel, try_format, &trial);
		assert_in_range(trial.n_private, 1, trial.n_public / 10);
	}
}

static void a_rename_without_a_pid_gets_the_common_one(void **state)
{
	_cleanup_(rig_freep) struct rig *rig = rig_new((struct rig_options){ 0 });
	rig_add_format(rig, "task",
		       FORMAT("task_rename", 1, FIELD("char newcomm[16]", 8, 16, 0), "\"\""));
	rig_record(rig, 2000, raw_new(1, 7).bytes, 24);
	_cleanup_message_ Tracedd__Ftrace__Packets *packets = decode(rig);
	assert_int_equal(packets->packet[0]->bundle->event[0]->task_rename->pid, 7);
}

static void a_marker_is_typed_only_if_perfetto_parses_it(void **state)
{
	_cleanup_(rig_freep) struct rig *rig = rig_new((struct rig_options){ 0 });
	rig_add_format(rig, "ftrace",
		       FORMAT("print", 1,
			      FIELD("unsigned long ip", 8, 8, 0) FIELD("char buf[]", 16, 0, 0),
			      "\"%ps: %s\", (void *)REC->ip, REC->buf"));
	const char *const texts[] = { "B|7|work\n", "Exiting\n" };
	array_foreach(text, texts) {
		struct raw raw = raw_new(1, 7);
		raw_set(&raw, 8, 8, ADDRESS_ALPHA);
		raw_set_text(&raw, 16, *text);
		rig_record(rig, 2000, raw.bytes, 32);
	}
	assert_string_equal(rig_text(rig),
			    "2000 tid=7 flags=0/0 ftrace/print ip=\"alpha\" buf=\"B|7|work\\n\"\n"
			    "2000 tid=7 flags=0/0 ftrace/print ip=\"alpha\" buf=\"Exiting\\n\"\n");

	_cleanup_message_ Tracedd__Ftrace__Packets *packets = decode(rig);
	Tracedd__Ftrace__Event **events = packets->packet[0]->bundle->event;
	assert_string_equal(events[0]->print->buf, texts[0]);
	assert_int_equal(events[1]->base.unknown_fields[0].tag, 65536);
}

static void systrace_texts_are_told_from_others(void **state)
{
	const char *const parsed[] = { "B|1|a|b", "B|1",     "E",	"E|1\n",     "C|1|n|-5",
				       "I|1|x",	  "S|1|n|9", "F|1|n|9", "G|1|t|n|9", "H|1|t|9" };
	const char *const others[] = {
		"",	 "B",	      "B|x|a",	"B|-1|a", "Bye|1|a",
		"C|1|n", "C|1|n|1.5", "C|1||5", "I|1",	  "B|99999999999|a"
	};
	array_foreach(text, parsed)
		assert_true(marker_is_systrace(*text, strlen(*text)));
	array_foreach(text, others)
		assert_false(marker_is_systrace(*text, strlen(*text)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_archived_event_decodes_as_its_message),
		cmocka_unit_test(a_rename_without_a_pid_gets_the_common_one),
		cmocka_unit_test(a_marker_is_typed_only_if_perfetto_parses_it),
		cmocka_unit_test(systrace_texts_are_told_from_others),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
