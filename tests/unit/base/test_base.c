#include "tests/unit/unit.h"

#include "common/base/cpu_set.h"
#include "common/base/interner.h"
#include "common/base/json.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/base/wire.h"

static void reader_stays_failed_after_an_overrun(void **state)
{
	struct reader r = reader_over("\1\2\3", 3);
	assert_int_equal(reader_u16(&r), 0x0201);
	assert_int_equal(reader_u32(&r), 0);
	assert_int_equal(reader_u8(&r), 0);
	assert_true(reader_failed(&r));
	assert_int_equal(reader_offset(&r), 2);
}

static void wire_fields_round_trip(void **state)
{
	uint64_t seed = 1;
	for (int i = 0; i < 1000; i++) {
		uint64_t value = random_next(&seed) >> (i % 64);
		_cleanup_buffer_ struct buffer out = { 0 };
		size_t begun = wire_begin(&out, 20000);
		wire_put_uint(&out, 7, value);
		wire_end(&out, begun);

		struct reader r = reader_over(out.data, out.size);
		struct wire_field outer = { 0 }, inner = { 0 };
		assert_true(wire_next(&r, &outer) && wire_next(&outer.bytes, &inner));
		assert_int_equal(outer.tag, 20000);
		assert_int_equal(inner.value, value);

		r = reader_over(out.data, out.size - 1);
		assert_false(wire_next(&r, &outer));
		assert_true(reader_failed(&r));
	}
}

static void id_map_agrees_with_an_array(void **state)
{
	static char cells[512];
	void *model[ARRAY_SIZE(cells)] = { 0 };
	_cleanup_(id_map_deinit) struct id_map map = { 0 };
	uint64_t seed = 2;
	for (int i = 0; i < 100000; i++) {
		uint64_t id = random_next(&seed) % ARRAY_SIZE(cells);
		assert_ptr_equal(id_map_get(&map, id), model[id]);
		if (random_next(&seed) % 2) {
			assert_true(id_map_put(&map, id, model[id] = &cells[id]));
		} else {
			assert_ptr_equal(id_map_remove(&map, id), model[id]);
			model[id] = NULL;
		}
	}
}

static void interner_numbers_distinct_texts(void **state)
{
	_cleanup_(interner_deinit) struct interner interner = { 0 };
	const char *first = interner_text(&interner, "a");
	assert_string_equal(interner_text(&interner, ""), "");
	assert_ptr_equal(interner_text(&interner, "a"), first);
	assert_int_equal(interner.n_items, 2);
	assert_null(interner_find(&interner, "b", 1));
}

static void quantities_parse_or_say_why_not(void **state)
{
	uint64_t value = 0;
	assert_ok(quantity_parse_size("64 mib", &value, &err));
	assert_int_equal(value, 64 * MIB);
	assert_ok(quantity_parse_time("1min 1.5s", &value, &err));
	assert_int_equal(value, 61500 * NS_PER_MS);
	assert_refused(quantity_parse_time("5m", &value, &err), "ambiguous");
	assert_refused(quantity_parse_time("-1s", &value, &err), "not a time");
	assert_refused(quantity_parse_size("99999999999T", &value, &err), "too large");
	assert_refused(quantity_parse_size("1,5M", &value, &err), "not a size");
	assert_string_equal(format_time(1500 * NS_PER_US).text, "1.50 ms");
	assert_string_equal(format_count(1234567).text, "1,234,567");
}

static void cpu_lists_with_holes_round_trip(void **state)
{
	struct cpu_set set = { 0 };
	_cleanup_buffer_ struct buffer out = { 0 };
	assert_ok(cpu_set_parse(&set, "0,2-3,63-127\n", &err));
	assert_int_equal(cpu_set_count(&set), 68);
	cpu_set_format(&set, &out);
	assert_string_equal(buffer_text(&out), "0,2-3,63-127");
	assert_refused(cpu_set_parse(&set, "3-1", &err), "not a list of CPUs");
}

static void hostile_text_becomes_inert(void **state)
{
	const char name[] = "a\t\"\x1b[2J\xc2\x9b<\xc3\xa9\xe2\x82";
	char line[64];
	assert_string_equal(text_escape_into(line, sizeof(line), name, strlen(name)),
			    "a\\t\"\\x1b[2J\\xc2\\x9b<\xc3\xa9\\xe2\\x82");

	_cleanup_buffer_ struct buffer out = { 0 };
	json_string(&(struct json){ .out = &out }, NULL, name);
	assert_string_equal(buffer_text(&out),
			    "\"a\\u0009\\\"\\u001b[2J\\u009b\\u003c\xc3\xa9\\ufffd\\ufffd\"");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reader_stays_failed_after_an_overrun),
		cmocka_unit_test(wire_fields_round_trip),
		cmocka_unit_test(id_map_agrees_with_an_array),
		cmocka_unit_test(interner_numbers_distinct_texts),
		cmocka_unit_test(quantities_parse_or_say_why_not),
		cmocka_unit_test(cpu_lists_with_holes_round_trip),
		cmocka_unit_test(hostile_text_becomes_inert),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
