/* Reaches the field of a SessionSpec that an option's row names, through protobuf-c's tables. */
#pragma once

#include "common/base/text.h"
#include "common/control/session_options.h"

struct spec_field {
	const ProtobufCFieldDescriptor *descriptor;
	void *value; /* of a list: the pointer to its array */
	size_t *count; /* NULL unless it is a list */
};

static inline struct spec_field spec_field_of(const Tracedd__SessionSpec *spec,
					      const struct option_row *row)
{
	const ProtobufCFieldDescriptor *descriptor =
		protobuf_c_message_descriptor_get_field_by_name(spec->base.descriptor, row->field);
	assert(descriptor);

	bool is_list = descriptor->label == PROTOBUF_C_LABEL_REPEATED;
	return (struct spec_field){
		.descriptor = descriptor,
		.value = (char *)spec + descriptor->offset,
		.count = is_list ? (size_t *)((char *)spec + descriptor->quantifier_offset) : NULL,
	};
}

/* Of a field that is neither a list nor text. */
static inline uint64_t spec_field_number(struct spec_field field)
{
	if (field.descriptor->type == PROTOBUF_C_TYPE_UINT64)
		return *(const uint64_t *)field.value;
	return *(const uint32_t *)field.value;
}

static inline bool option_value_is(const struct option_row *row, const char *name)
{
	return row->value && text_equal(row->value, name);
}

/* How an option spells a value of an enum: "ZSTD" for COMPRESSION_ZSTD, in any letter case. */
static inline const char *enum_value_word(const ProtobufCEnumValue *value)
{
	return strchr(value->name, '_') + 1;
}

_must_check_ int session_preset_check(const char *name, struct error *err);
