#include "daemon/triggers/event_record.h"

#include <inttypes.h>

#include "common/base/reader.h"

/* A cursor over the field's value, which has failed if that lies outside the record. */
static struct reader field_value(const struct format_field *field, const uint8_t *record,
				 size_t size)
{
	struct reader whole = reader_over(record, size);
	reader_bytes(&whole, field->offset);
	struct reader value = reader_slice(&whole, field->size);
	if (field->storage == FIELD_INLINE || reader_failed(&value))
		return value;

	uint32_t location = reader_u32(&value);
	uint64_t base = field->storage == FIELD_REL_LOC ? reader_offset(&whole) : 0;
	whole = reader_over(record, size);
	reader_bytes(&whole, base + (location & 0xffff));
	return reader_slice(&whole, location >> 16);
}

static void put_number(const struct format_field *field, uint64_t number, struct buffer *out)
{
	uint64_t sign = UINT64_C(1) << (8 * field->size - 1);
	if (field->is_signed)
		buffer_printf(out, "%" PRId64, (int64_t)((number ^ sign) - sign));
	else
		buffer_printf(out, "%" PRIu64, number);
}

void event_record_describe(const struct format *format, const uint8_t *record, size_t size,
			   struct firing *firing)
{
	_cleanup_buffer_ struct buffer out = { 0 };
	buffer_put_text(&out, format->name);
	char comm[TASK_COMM_BYTES] = "";
	int32_t tid = 0;

	for (size_t i = 0; i < format->n_fields; i++) {
		const struct format_field *field = &format->fields[i];
		struct reader value = field_value(field, record, size);
		bool is_scalar = !field->is_array && field->storage == FIELD_INLINE;
		/* Kernel addresses would reach the journal, and tell its reader nothing. */
		if (reader_failed(&value) || text_after(field->name, "common_") ||
		    strchr(field->type, '*'))
			continue;

		if (is_scalar && field->size >= 1 && field->size <= sizeof(uint64_t)) {
			uint64_t number = reader_uint(&value, field->size);
			buffer_printf(&out, " %s=", field->name);
			put_number(field, number, &out);
			if (text_equal(field->name, "pid"))
				tid = (int32_t)number;
		} else if (!is_scalar && text_equal(field->type, "char")) {
			size_t length = strnlen((const char *)value.at, reader_left(&value));
			buffer_printf(&out, " %s=", field->name);
			buffer_put(&out, value.at, length);
			if (text_equal(field->name, "comm"))
				memcpy(comm, value.at, MIN(length, sizeof(comm) - 1));
		}
	}

	text_copy(firing->detail, sizeof(firing->detail), buffer_text(&out));
	if (tid > 0) {
		firing->pid = tid == firing->tid ? firing->pid : 0;
		firing->tid = tid;
		memcpy(firing->comm, comm, sizeof(comm));
	}
}
