/* jitdump files, hidden addresses, and the books in which names travel. */
#include <sys/mman.h>

#include "client/symbols/jit_names.h"
#include "client/symbols/name_book.h"
#include "common/base/file.h"
#include "common/stacks/address_cipher.h"
#include "tests/unit/unit.h"

#define PID 7

static void put_header(struct buffer *file, uint32_t pid, uint32_t flags)
{
	uint32_t header[10] = { 0x4a695444, 1, sizeof(header), [5] = pid, [8] = flags };
	buffer_put(file, header, sizeof(header));
}

/* 16 bytes of code, whose index is its time. */
static void put_load(struct buffer *file, uint64_t second, uint64_t address, const char *name)
{
	static const uint8_t code[16];
	uint64_t record[7] = { (sizeof(record) + strlen(name) + 1 + sizeof(code)) << 32,
			       second * NS_PER_S,
			       [3] = address,
			       address,
			       sizeof(code),
			       second };
	buffer_put(file, record, sizeof(record));
	buffer_put(file, name, strlen(name) + 1);
	buffer_put(file, code, sizeof(code));
}

static void put_move(struct buffer *file, uint64_t second, uint64_t from, uint64_t to,
		     uint64_t index)
{
	uint64_t record[8] = {
		sizeof(record) << 32 | 1, second * NS_PER_S, [3] = to, from, to, 16, index
	};
	buffer_put(file, record, sizeof(record));
}

static const char *read_dump(struct jit_dump *dump, const struct buffer *file)
{
	_cleanup_close_ int fd = memfd_create("dump", MFD_CLOEXEC);
	assert_int_equal(fd_write_all(fd, file->data, file->size), 0);
	return jit_dump_read(dump, fd, &(struct jit_process){ PID, PID }) ?: "";
}

static const char *name_at(const struct jit_dump *dump, uint64_t address, uint64_t ms)
{
	struct timed_name found;
	jit_dump_find(dump, address, ms * NS_PER_MS, &found);
	assert_true(time_range_has(found.valid, ms * NS_PER_MS));
	return found.name ?: "";
}

static void an_address_has_the_name_of_its_time(void **state)
{
	_cleanup_buffer_ struct buffer file = { 0 };
	put_header(&file, PID, 0);
	put_load(&file, 1, 0x100, "old");
	put_load(&file, 2, 0x108, "new");
	put_move(&file, 3, 0x108, 0x200, 2);
	_cleanup_(jit_dump_deinit) struct jit_dump dump = { 0 };
	assert_string_equal(read_dump(&dump, &file), "");

	assert_string_equal(name_at(&dump, 0x10f, 500), "");
	assert_string_equal(name_at(&dump, 0x10f, 1500), "old");
	assert_string_equal(name_at(&dump, 0x10f, 1999), "");
	assert_string_equal(name_at(&dump, 0x10f, 2000), "new");
	assert_string_equal(name_at(&dump, 0x10f, 3000), "");
	assert_string_equal(name_at(&dump, 0x200, 2500), "");
	assert_string_equal(name_at(&dump, 0x20f, 3000), "new");
	assert_string_equal(name_at(&dump, 0x210, 3000), "");
}

static void on_another_clock_only_an_address_that_was_used_once_has_a_name(void **state)
{
	_cleanup_buffer_ struct buffer file = { 0 };
	put_header(&file, PID, 1);
	put_load(&file, 1, 0x100, "old");
	put_load(&file, 2, 0x108, "new");
	_cleanup_(jit_dump_deinit) struct jit_dump dump = { 0 };
	assert_string_equal(read_dump(&dump, &file), "");
	assert_string_equal(name_at(&dump, 0x100, 0), "old");
	assert_string_equal(name_at(&dump, 0x108, 1500), "");
}

static void a_dump_that_is_damaged_or_another_s_gives_no_name(void **state)
{
	_cleanup_buffer_ struct buffer file = { 0 };
	_cleanup_(jit_dump_deinit) struct jit_dump dump = { 0 };
	put_header(&file, PID + 1, 0);
	assert_string_equal(read_dump(&dump, &file), "is of another process");

	buffer_clear(&file);
	put_header(&file, PID, 0);
	put_load(&file, 1, 0x100, "old");
	buffer_put(&file, (uint8_t[16]){ 0 }, 16);
	assert_string_equal(read_dump(&dump, &file), "is damaged");
	assert_string_equal(name_at(&dump, 0x100, 1500), "");
}

static void a_hidden_frame_s_name_has_no_address_and_no_data(void **state)
{
	static const char *const cases[][2] = {
		{ "JS:*render /srv/app.js:3:9", "JS:*render /srv/app.js:3:9" },
		{ "RegExp.> src: 'swordfish' flags: ''", "RegExp" },
		{ "JS:~f data:text/javascript,swordfish", "JS:~f" },
		{ "void A$$Lambda$1/0x00007f3a5c000a08.run()", "void A$$Lambda$1/0x.run()" },
	};
	array_foreach(names, cases) {
		_cleanup_buffer_ struct buffer out = { 0 };
		jit_name_put_censored((*names)[0], &out);
		assert_string_equal(buffer_text(&out), (*names)[1]);
	}
}

static void addresses_are_hidden_by_siphash_and_for_each_process(void **state)
{
	/* From the reference's test vectors: key and message are both the bytes 0 to 15. */
	struct address_key key = { { 0x0706050403020100, 0x0f0e0d0c0b0a0908 } };
	assert_int_equal(address_key_hash(&key, key.words[0], key.words[1]), 0x3f2acc7f57c29bdb);

	struct address_key one = address_key_for_process(&key, 1, 5);
	struct address_key other = address_key_for_process(&key, 2, 5);
	for (uint64_t address = 0x1234; address >> 56 == 0; address = address * 3 + 1) {
		uint64_t hidden = address_encrypt(&one, address);
		assert_int_equal(address_decrypt(&one, hidden), address);
		assert_int_not_equal(hidden >> 12, address_encrypt(&one, address + 1) >> 12);
		assert_int_not_equal(hidden, address_encrypt(&other, address));
	}
}

static void a_book_keeps_each_name_to_its_time(void **state)
{
	_cleanup_(stack_set_deinit) struct stack_set set = { 0 };
	const struct module *module = stack_set_module(
		&set, stack_set_add_module(&set, &(struct module){ .kind = MODULE_JIT }, "[jit]"));
	_cleanup_(name_book_deinit) struct name_book sent = { 0 }, book = { 0 };
	name_book_add(&sent, module, 8, (struct time_range){ 10, 20 },
		      &(struct places){ { { "old" } }, 1 });
	name_book_add(&sent, module, 8, (struct time_range){ 30, UINT64_MAX },
		      &(struct places){ { { "new" } }, 1 });
	_cleanup_buffer_ struct buffer bytes = { 0 };
	name_book_put(&sent, MIB, &bytes);
	name_book_load(&book, reader_over(bytes.data, bytes.size));

	struct places places;
	struct time_range valid;
	assert_true(name_book_find(&book, module, 8, 19, &places, &valid));
	assert_string_equal(places.items[0].function, "old");
	assert_false(name_book_find(&book, module, 8, 20, &places, &valid));
	assert_true(valid.from_ns == 20 && valid.to_ns == 30);
	assert_true(name_book_find(&book, module, 8, 30, &places, &valid));
	assert_string_equal(places.items[0].function, "new");
	assert_false(name_book_find(&book, module, 9, 30, &places, &valid));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_address_has_the_name_of_its_time),
		cmocka_unit_test(on_another_clock_only_an_address_that_was_used_once_has_a_name),
		cmocka_unit_test(a_dump_that_is_damaged_or_another_s_gives_no_name),
		cmocka_unit_test(a_hidden_frame_s_name_has_no_address_and_no_data),
		cmocka_unit_test(addresses_are_hidden_by_siphash_and_for_each_process),
		cmocka_unit_test(a_book_keeps_each_name_to_its_time),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
