/* The input is a `print fmt`, and also the stored form of a field's names. */
#include "common/kernel/value_names.h"

static void render_some(struct value_names *names)
{
	static const uint64_t values[] = { 0, 1, 0x103, INT32_MAX, INT64_MIN, UINT64_MAX };
	_cleanup_buffer_ struct buffer out = { 0 };
	array_foreach(value, values)
		value_names_render(names, *value, &out);
	value_names_free(names);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct value_names *names;
	if (value_names_load(reader_over(data, size), &names, NULL) >= 0)
		render_some(names);

	struct format_field fields[] = {
		{ .name = "a", .type = "long", .size = 8, .is_signed = true },
		{ .name = "b", .type = "u8", .size = 1 },
		{ .name = "c", .type = "void *", .size = 16, .is_array = true },
	};
	_cleanup_free_ char *text = strndup(size ? (const char *)data : "", size);
	struct format format = { .group = "fuzz",
				 .name = "fuzz",
				 .fields = fields,
				 .n_fields = ARRAY_SIZE(fields),
				 .print_fmt = text };

	_cleanup_(kernel_names_freep) struct kernel_names *kernel =
		kernel_names_new_recorded(size % 2 ? "x86_64" : "i686", NULL, NULL);
	struct field_meaning meanings[ARRAY_SIZE(fields)];
	if (text && kernel && format_find_meanings(&format, kernel, meanings, NULL) >= 0)
		array_foreach(meaning, meanings)
			render_some(meaning->names);
	return 0;
}
