/* Tables of names, and the encoding of stacks. */
#include "client/symbols/jit_map.h"
#include "common/stacks/stack_reader.h"
#include "common/stacks/stack_writer.h"
#include "tests/unit/unit.h"

static const char *name_at(const struct symbol_table *table, uint64_t address)
{
	const struct symbol *symbol = symbol_table_find(table, address);
	return symbol ? symbol->name : "";
}

static void an_address_between_symbols_has_no_name(void **state)
{
	static const struct symbol symbols[] = {
		{ 0x300, 0x10, "last" },
		{ 0x100, 0x100, "__alias" },
		{ 0x100, 0x100, "outer", 1 },
		{ 0x140, 0x10, "inner" },
	};
	_cleanup_(symbol_table_deinit) struct symbol_table table = { 0 };
	array_foreach(symbol, symbols)
		assert_true(symbol_table_add(&table, *symbol));
	symbol_table_sort(&table);

	assert_string_equal(name_at(&table, 0xff), "");
	assert_string_equal(name_at(&table, 0x100), "outer");
	assert_string_equal(name_at(&table, 0x14f), "inner");
	assert_string_equal(name_at(&table, 0x150), "outer");
	assert_string_equal(name_at(&table, 0x200), "");
	assert_string_equal(name_at(&table, 0x310), "");
}

static void a_jit_address_that_was_reused_has_no_name(void **state)
{
	_cleanup_(jit_map_deinit) struct jit_map map = { 0 };
	buffer_put_text(&map.text, "1000 100 first\n"
				   "nonsense\n"
				   "0x1080 0x100 second one\n"
				   "2000 10 same\n"
				   "2000 20 same\n"
				   "3000 10 unfinis");
	assert_true(jit_map_parse(&map));
	assert_string_equal(name_at(&map.symbols, 0x107f), "first");
	assert_string_equal(name_at(&map.symbols, 0x1080), "");
	assert_string_equal(name_at(&map.symbols, 0x1100), "second one");
	assert_string_equal(name_at(&map.symbols, 0x201f), "same");
	assert_null(jit_map_find(&map, 0x3000));
}

static uint32_t random_stack(struct stack_set *set, uint64_t seed)
{
	static const char *const texts[] = { NULL, "main", "main.c", "\xc3\xa9" };
	uint32_t frames[8];
	size_t n_frames = 1 + random_next(&seed) % ARRAY_SIZE(frames);
	for (size_t i = 0; i < n_frames; i++) {
		uint64_t bits = random_next(&seed) % 64;
		struct module module = { .map_offset = bits << 12,
					 .file_mtime_ns = ~bits,
					 .code_bytes = bits * 3,
					 .pid = -(int32_t)bits,
					 .kind = bits % 5,
					 .id = build_id_from(&bits, bits % 9) };
		struct frame frame = {
			.offset = random_next(&seed),
			.module = stack_set_add_module(set, &module, bits % 2 ? "/a\xff" : "/b"),
			.name = stack_set_add_text(set, texts[bits % 4]),
			.source = stack_set_add_text(set, texts[bits / 4 % 4]),
			.line = bits,
			.inlined = bits % 2,
		};
		frames[i] = stack_set_add_frame(set, &frame);
	}
	return stack_set_add_stack(set, frames, n_frames);
}

static void stacks_survive_writing_and_reading(void **state)
{
	enum {
		N_SAMPLES = 200
	};
	Tracedd__StackSource source = TRACEDD__STACK_SOURCE__INIT;
	source.event = "off-cpu";
	_cleanup_(stack_writer_deinit) struct stack_writer writer = { CHUNK_OFF_CPU, &source };
	for (uint64_t i = 0; i < N_SAMPLES; i++)
		stack_writer_add(&writer, &(struct stack_sample){
						  .ts_ns = i,
						  .weight = UINT64_MAX - i,
						  .tid = (int32_t)i,
						  .stack = random_stack(&writer.set, i % 50),
						  .waker = WAKER_TASK,
						  .waker_stack = random_stack(&writer.set, i),
					  });
	_cleanup_buffer_ struct buffer packets = { 0 };
	stack_writer_put(&writer, &packets);

	_cleanup_(stack_set_deinit) struct stack_set set = { 0 };
	_cleanup_(stack_reader_deinit) struct stack_reader reader = { 0 };
	stack_reader_start(&reader, reader_over(packets.data, packets.size), &set);
	struct stack_sample sample;
	for (uint64_t i = 0; i < N_SAMPLES; i++) {
		assert_int_equal(stack_reader_next(&reader, &sample, NULL), 1);
		assert_true(sample.ts_ns == i && sample.weight == UINT64_MAX - i);
		assert_true(sample.tid == (int32_t)i && sample.waker == WAKER_TASK);
		assert_int_equal(sample.stack, random_stack(&set, i % 50));
		assert_int_equal(sample.waker_stack, random_stack(&set, i));
	}
	assert_int_equal(stack_reader_next(&reader, &sample, NULL), 0);

	stack_reader_start(&reader, reader_over(packets.data, 100), &set);
	assert_refused(stack_reader_next(&reader, &sample, &err), "damaged");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_address_between_symbols_has_no_name),
		cmocka_unit_test(a_jit_address_that_was_reused_has_no_name),
		cmocka_unit_test(stacks_survive_writing_and_reading),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
