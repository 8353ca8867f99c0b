/* Random records of real and of mutated formats read back as libtraceevent reads them. */
#include <event-parse.h>
#include <zstd.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "tests/unit/ftrace/rig.h"

#define N_RECORDS 4
#define N_MUTANTS 8

struct trial {
	struct rig *rig;
	struct tep_handle *tep;
	struct buffer records[N_RECORDS];
	uint64_t seed;
	unsigned n_formats, n_fallbacks;
};

static void trial_start(struct trial *trial, unsigned long_bytes)
{
	trial->rig =
		rig_new((struct rig_options){ .page_bytes = 16 * KIB, .long_bytes = long_bytes });
	trial->tep = tep_alloc();
	tep_set_long_size(trial->tep, (int)long_bytes);
	tep_set_file_bigendian(trial->tep, TEP_LITTLE_ENDIAN);
}

static void trial_stop(struct trial *trial)
{
	rig_free(trial->rig);
	tep_free(trial->tep);
	array_foreach(record, trial->records)
		buffer_deinit(record);
}

static uint64_t extend(uint64_t number, size_t size, bool is_signed)
{
	unsigned shift = 64 - 8 * (unsigned)size;
	return is_signed ? (uint64_t)((int64_t)(number << shift) >> shift) : number;
}

/* Random addresses have no names, so their texts are hexadecimal numbers. */
static bool shows_address(const struct value *value, uint64_t address)
{
	char text[64] = "";
	memcpy(text, value->data, MIN(value->n, sizeof(text) - 1));
	const char *digits = text_after(text, "0x") ?: text_after(text, "<unresolved 0x");
	return digits && strtoull(digits, NULL, 16) == address;
}

static bool elements_agree(struct tep_format_field *field, const uint8_t *bytes, size_t size,
			   const struct value *value)
{
	if (value->n == 0)
		return size == 0;

	/* A stack's record may end with half an address. */
	size_t each =
		value->kind == VALUE_TEXTS ? field->elementsize : (size + value->n - 1) / value->n;
	if (!(field->flags & TEP_FIELD_IS_DYNAMIC) && field->arraylen > 0 && field->size > 0 &&
	    value->kind != VALUE_TEXTS && field->size % field->arraylen == 0 &&
	    value->n != field->arraylen)
		return false;

	for (size_t i = 0; i < value->n; i++) {
		uint64_t number = tep_read_number(field->event->tep, bytes + i * each, (int)each);
		if (value->kind == VALUE_TEXTS
			    ? !shows_address((const struct value *)value->data + i, number)
			    : ((const uint64_t *)value->data)[i] !=
				      extend(number, each, field->flags & TEP_FIELD_IS_SIGNED))
			return false;
	}
	return true;
}

static bool value_agrees(struct tep_format_field *field, struct tep_record *record,
			 const struct value *value)
{
	unsigned long long number;
	bool is_number = !(field->flags & (TEP_FIELD_IS_ARRAY | TEP_FIELD_IS_DYNAMIC)) &&
			 tep_read_number_field(field, record->data, &number) == 0;
	if (is_number && value->kind == VALUE_TEXT)
		return shows_address(value, number);
	if (is_number) {
		bool is_signed = field->flags & TEP_FIELD_IS_SIGNED;
		return value->kind == (is_signed ? VALUE_INT : VALUE_UINT) &&
		       value->u == extend(number, (size_t)field->size, is_signed);
	}

	int length;
	const uint8_t *bytes =
		tep_get_field_raw(NULL, field->event, field->name, record, &length, 0);
	size_t size = field->size ? (size_t)length : (size_t)(record->size - field->offset);
	if (value->kind == VALUE_TEXT)
		size = strnlen((const char *)bytes, size);
	if (value->kind == VALUE_TEXT || value->kind == VALUE_BYTES)
		return value->n == size && memcmp(value->data, bytes, size) == 0;
	return value->kind > VALUE_UINT && elements_agree(field, bytes, size, value);
}

static bool is_repeated_name(const struct event_type *type, size_t position)
{
	return event_type_field(type, type->fields[position].name) != (int)position;
}

static void check_event(struct tep_event *judge, const struct buffer *bytes,
			const struct event *event)
{
	struct tep_record record = { .data = bytes->data, .size = (int)bytes->size };
	unsigned long long number;
	assert_int_equal(tep_get_common_field_val(NULL, judge, "common_pid", &record, &number, 0),
			 0);
	assert_int_equal(event->tid, (int32_t)number);
	assert_int_equal(tep_get_common_field_val(NULL, judge, "common_flags", &record, &number, 0),
			 0);
	assert_int_equal(event->flags, number);
	assert_int_equal(event->preempt_count, bytes->data[3]);

	size_t at = 0;
	for (struct tep_format_field *field = judge->format.fields; field;
	     field = field->next, at++) {
		assert_true(at < event->type->n_fields);
		assert_string_equal(event->type->fields[at].name, field->name);

		/* The judge finds arrays by name, and knows nothing of these two records' tails. */
		if ((is_repeated_name(event->type, at) && (field->flags & TEP_FIELD_IS_ARRAY)) ||
		    (text_equal(judge->name, "bprint") && text_equal(field->name, "buf")) ||
		    (text_equal(judge->name, "kernel_stack") && text_equal(field->name, "caller")))
			continue;
		if (!value_agrees(field, &record, &event->values[at])) {
			struct buffer line = { 0 };
			event_put_line(event, &line);
			fail_msg("%s is wrong in %s", field->name, buffer_text(&line));
		}
	}
	assert_int_equal(at, event->type->n_fields);
}

/* It gets the fields alone: it is slow on print formats, and chokes on some. */
static struct tep_event *parse_for_judge(struct trial *trial, const char *group, const char *text)
{
	_cleanup_buffer_ struct buffer fields = { 0 };
	buffer_put(&fields, text, (size_t)(strstr(text, "print fmt:") - text));
	buffer_put_text(&fields, "print fmt: \"\"\n");

	struct tep_event *judge = NULL;
	tep_parse_format(trial->tep, &judge, buffer_text(&fields), fields.size, group);
	if (!judge)
		fail_msg("libtraceevent refuses %s", text);
	return judge;
}

static void try_format(const char *group, const char *text, void *userdata)
{
	struct trial *trial = userdata;
	struct rig *rig = trial->rig;
	_cleanup_(format_freep) struct format *format = NULL;
	assert_ok(format_parse(group, text, strlen(text), &format, &err));
	assert_ok(plan_set_add(rig->plans, format, 0, &err));
	struct tep_event *judge = parse_for_judge(trial, group, text);

	for (size_t i = 0; i < N_RECORDS; i++) {
		record_put_random(format, &trial->seed, &trial->records[i]);
		rig_record(rig, 2000 + i, trial->records[i].data, trial->records[i].size);
	}
	rig_flush(rig);
	assert_int_equal(rig->n_chunks, 1);

	_cleanup_buffer_ struct buffer plain = { 0 };
	_cleanup_(event_cursor_freep) struct event_cursor *cursor = event_cursor_new(rig->catalog);
	rig_open(rig, 0, &plain);
	event_cursor_start(cursor, reader_over(plain.data, plain.size));
	const struct event *event;
	for (size_t i = 0; i < N_RECORDS; i++) {
		assert_int_equal(event_cursor_next(cursor, &event, NULL), 1);
		assert_int_equal(event->ts_ns, 2000 + i);
		check_event(judge, &trial->records[i], event);
	}

	trial->n_formats++;
	trial->n_fallbacks += event->type->fallback != NULL;
	rig_drop_chunks(rig);
}

static void the_archive_agrees_with_libtraceevent(void **state)
{
	const char *const kernels[] = { "debian-6.1-x86_64", "debian-6.12-x86_64" };
	array_foreach(kernel, kernels) {
		struct trial trial = { .seed = 1 };
		trial_start(&trial, 8);
		archive_visit(*kernel, try_format, &trial);
		trial_stop(&trial);
		assert_true(trial.n_formats >= 229);
		/* The schemas of kvm_entry and kvm_exit are those of arm64. */
		assert_int_equal(trial.n_fallbacks, 2);
	}
}

static void put_field(struct buffer *out, const struct format_field *field, uint32_t *offset)
{
	static const char *const prefixes[] = { "", "__data_loc ", "__rel_loc " };
	bool is_inline = field->storage == FIELD_INLINE;

	buffer_printf(out, "\tfield:%s%s%s %s", prefixes[field->storage], field->type,
		      is_inline ? "" : "[]", field->name);
	if (is_inline && field->is_array && field->size)
		buffer_printf(out, "[%u]", field->n_elements);
	else if (is_inline && field->is_array)
		buffer_put_text(out, "[]");
	buffer_printf(out, ";\toffset:%u;\tsize:%u;\tsigned:%d;\n", *offset, field->size,
		      field->is_signed);
	*offset += field->size;
}

static void retype(struct format_field *field, uint64_t *seed)
{
	static const struct format_field kinds[] = {
		{ .type = "u8", .size = 1 },
		{ .type = "short", .size = 2, .is_signed = true },
		{ .type = "int", .size = 4, .is_signed = true },
		{ .type = "u32", .size = 4 },
		{ .type = "dev_t", .size = 4 },
		{ .type = "long", .size = 8, .is_signed = true },
		{ .type = "u64", .size = 8 },
		{ .type = "const char *", .size = 8 },
		{ .type = "struct new", .size = 12 },
		{ .type = "char", .size = 16, .is_array = true, .n_elements = 16 },
		{ .type = "char", .size = 40, .is_array = true, .n_elements = 40 },
		{ .type = "int", .size = 12, .is_array = true, .n_elements = 3, .is_signed = true },
		{ .type = "char", .size = 4, .storage = FIELD_DATA_LOC },
		{ .type = "char", .size = 4, .storage = FIELD_REL_LOC },
		{ .type = "u16", .size = 4, .storage = FIELD_DATA_LOC },
	};
	char *name = field->name;
	*field = kinds[random_next(seed) % ARRAY_SIZE(kinds)];
	field->name = name;
}

/* Moves, widens, removes, adds and retypes fields. */
static void put_mutant(const struct format *format, uint64_t *seed, struct buffer *out)
{
	buffer_printf(out, "name: %s\nID: %u\nformat:\n" COMMON_FIELDS "\n", format->name,
		      format->id);
	size_t n = format->n_fields - 4, first = random_next(seed) % 2 ? random_next(seed) : 0;
	uint32_t offset = 8;
	for (size_t i = 0; i < n; i++) {
		struct format_field field = format->fields[4 + (first % n + i) % n];
		char name[32];
		switch (random_next(seed) % (4 * n + 4)) {
		case 0:
			continue;
		case 1:
			offset += 1 + random_next(seed) % 9;
			break;
		case 2:
			field.size = field.is_array ? field.size : 8;
			break;
		case 3:
			put_field(out, &field, &offset);
			snprintf(name, sizeof(name), "added%zu", i);
			field.name = name;
			retype(&field, seed);
			break;
		case 4:
		case 5:
			retype(&field, seed);
			break;
		default:
			break;
		}
		put_field(out, &field, &offset);
	}
	buffer_printf(out, "\nprint fmt: %s\n", format->print_fmt);
}

static void try_mutants(const char *group, const char *text, void *userdata)
{
	struct trial *trial = userdata;
	_cleanup_(format_freep) struct format *format = NULL;
	assert_ok(format_parse(group, text, strlen(text), &format, &err));

	/* These have the most ways to be encoded. */
	bool is_compact = text_equal(format->name, "sched_switch") ||
			  text_equal(format->name, "sched_waking");
	for (unsigned i = 0; i < N_MUTANTS * (is_compact ? 40 : 1); i++) {
		_cleanup_buffer_ struct buffer mutant = { 0 };
		put_mutant(format, &trial->seed, &mutant);
		try_format(group, buffer_text(&mutant), trial);
	}
}

static void a_mutated_format_never_gives_a_wrong_value(void **state)
{
	struct trial trial = { .seed = 2 };
	trial_start(&trial, 8);
	archive_visit("debian-6.12-x86_64", try_mutants, &trial);
	trial_stop(&trial);
	assert_in_range(trial.n_fallbacks, 1, trial.n_formats / 2);
}

/* Each member of the archive that is called `format`. */
static void visit_tar(const struct buffer *tar, struct trial *trial)
{
	struct reader r = reader_over(tar->data, tar->size);
	for (const uint8_t *header; (header = reader_bytes(&r, 512)) && *header;) {
		char path[101] = "";
		memcpy(path, header, 100);
		size_t size = strtoul((const char *)header + 124, NULL, 8);
		const uint8_t *content = reader_bytes(&r, (size + 511) / 512 * 512);
		assert_non_null(content);
		if (!text_ends_with(path, "/format"))
			continue;

		char *group = strstr(path, "events/") + strlen("events/");
		*strchr(group, '/') = '\0';
		_cleanup_free_ char *text = strndup((const char *)content, size);
		try_format(group, text, trial);
	}
}

static void decompress(const struct buffer *packed, struct buffer *out)
{
	ZSTD_DCtx *context = ZSTD_createDCtx();
	ZSTD_inBuffer in = { .src = packed->data, .size = packed->size };
	for (size_t hint = 1; hint;) {
		ZSTD_outBuffer to = { .dst = buffer_reserve(out, MIB), .size = MIB };
		hint = ZSTD_decompressStream(context, &to, &in);
		assert_false(ZSTD_isError(hint));
		out->size += to.pos;
	}
	ZSTD_freeDCtx(context);
}

static void the_formats_of_five_kernels_agree_with_libtraceevent(void **state)
{
	static const char *const kernels[] = {
		"android-3.4-arm32", "android-4.4-arm64",  "android-5.10-arm64",
		"debian-6.1-x86_64", "debian-6.12-x86_64",
	};

	struct trial trial = { .seed = 3 };
	array_foreach(kernel, kernels) {
		_cleanup_buffer_ struct buffer path = { 0 }, packed = { 0 }, tar = { 0 };
		buffer_printf(&path, "%s/formats/%s.tar.zst", getenv("TRACEDD_SHARED") ?: ".",
			      *kernel);
		if (file_read(AT_FDCWD, buffer_text(&path), 64 * MIB, &packed, NULL) < 0) {
			print_message("no formats of other kernels under TRACEDD_SHARED\n");
			buffer_deinit(&path);
			skip();
		}
		decompress(&packed, &tar);
		trial_start(&trial, strstr(*kernel, "arm32") ? 4 : 8);
		visit_tar(&tar, &trial);
		trial_stop(&trial);
	}
	assert_int_equal(trial.n_formats, 7509);
}

int main(void)
{
	tep_set_loglevel(TEP_LOG_NONE);
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_archive_agrees_with_libtraceevent),
		cmocka_unit_test(a_mutated_format_never_gives_a_wrong_value),
		cmocka_unit_test(the_formats_of_five_kernels_agree_with_libtraceevent),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
