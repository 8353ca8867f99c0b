/* kallsyms, printk_formats, bprint, and enum constants. */
#include "tests/unit/unit.h"

#include <bpf/btf.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "common/base/file.h"
#include "common/kernel/enum_constants.h"
#include "common/kernel/kernel_names.h"

static const char symbols_text[] = "0000000000000000 A fixed_percpu_data\n"
				   "0000000000001000 D cpu_debug_store\n"
				   "ffffffff81000000 T startup\n"
				   "ffffffff81000000 T _stext\n"
				   "ffffffff81000100 T schedule\n"
				   "this line is broken\n"
				   "ffffffff8100020 \n"
				   "\n"
				   "ffffffff81002ff0 T __pfx_last\n"
				   "ffffffff81003000 t last\n"
				   "ffffffff81003040 T _etext\n"
				   "ffffffff82000000 D jiffies\n"
				   "ffffffffc0009000 t other_init\t[other]\n"
				   "ffffffffc0001100 t mod_last\t[mod]\n"
				   "ffffffffc0001000 t mod_first\t[mod]\n"
				   "ffffffffc0005000 d mod_data\t[mod]\n";

static void assert_symbol(const struct kallsyms *symbols, uint64_t address, const char *expected)
{
	char found[128] = "";
	uint64_t offset;
	const char *name = kallsyms_find(symbols, address, &offset);
	if (name)
		snprintf(found, sizeof(found), "%s+%" PRIx64, name, offset);
	assert_string_equal(found, expected);
}

static void broken_lines_cost_no_other_symbol(void **state)
{
	_cleanup_(kallsyms_freep) struct kallsyms *symbols = NULL;
	assert_ok(kallsyms_parse(symbols_text, strlen(symbols_text), &symbols, &err));
	assert_symbol(symbols, 0xffffffff81000000, "startup+0");
	assert_symbol(symbols, 0xffffffff81002fef, "schedule+2eef");
	assert_symbol(symbols, 0xffffffff8100303f, "last+3f");
	assert_symbol(symbols, 0xffffffffc00010ff, "mod_first+ff");
	assert_symbol(symbols, 0xffffffffc0001fff, "mod_last+eff");
	assert_symbol(symbols, 0xffffffffc0009001, "other_init+1");
}

static void no_name_is_given_past_an_end(void **state)
{
	static const uint64_t nowhere[] = {
		0,
		0x1000,
		0x7fffdeadbeef,
		0xffffffff80ffffff,
		0xffffffff81002ff0,
		0xffffffff81003040,
		0xffffffff90000000,
		0xffffffffc0002000,
		0xffffffffc0006000,
		0xffffffffc000a000,
		UINT64_MAX,
	};
	_cleanup_(kallsyms_freep) struct kallsyms *symbols = NULL;
	assert_ok(kallsyms_parse(symbols_text, strlen(symbols_text), &symbols, &err));
	array_foreach(address, nowhere)
		assert_symbol(symbols, *address, "");
}

static void zeros_give_no_names_and_a_note(void **state)
{
	_cleanup_(kernel_names_freep) struct kernel_names *names = kernel_names_new_recorded(
		"x86_64", "0000000000000000 T _stext\n0000000000000000 T schedule\n", NULL);
	assert_null(kernel_names_symbols(names, true));
	assert_non_null(strstr(kernel_names_note(names), "no names"));
}

static void a_long_file_loads_across_reads(void **state)
{
	_cleanup_buffer_ struct buffer text = { 0 };
	for (unsigned i = 0; i < 20000; i++) {
		buffer_printf(&text, "%08x t f%u\n", 0xc0000000 + 16 * i, i);
		if (i == 7000)
			buffer_printf(&text, "c0000008 t %0200000d\n", 1);
	}
	_cleanup_close_ int fd = memfd_create("kallsyms", MFD_CLOEXEC);
	assert_int_equal(fd_write_all(fd, text.data, text.size), 0);

	char path[64], expected[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	_cleanup_(kallsyms_freep) struct kallsyms *symbols = NULL;
	assert_ok(kallsyms_load(path, &symbols, &err));
	for (unsigned i = 0; i < 20000; i++) {
		snprintf(expected, sizeof(expected), "f%u+f", i);
		assert_symbol(symbols, 0xc000000f + 16 * i, expected);
	}
}

static void constant_strings_are_unescaped(void **state)
{
	_cleanup_(printk_formats_freep) struct printk_formats *strings =
		printk_formats_parse("0x10 : \"a\\tb \\\"c\\\" d\\e\\n\"\n0x20 : \"\nnonsense\n"
				     "0x30 : \"\"\n");
	assert_string_equal(printk_formats_find(strings, 0x10), "a\tb \"c\" d\\e\n");
	assert_null(printk_formats_find(strings, 0x20));
	assert_string_equal(printk_formats_find(strings, 0x30), "");
	assert_null(printk_formats_find(strings, 0x11));
}

static void bprint_agrees_with_printf(void **state)
{
#define FORMAT "%c %-5s|%hhd %hu %+06d %#llx %*d %.3s %.4u 100%%"
	static const struct __attribute__((packed)) {
		char c, s[3];
		int8_t hh, padding;
		uint16_t h;
		int32_t d;
		uint64_t ll;
		int32_t width, starred;
		char cut[8];
		uint32_t u;
	} packed = { 'x', "ab", -3, 0, 65535, 42, UINT64_MAX, -4, INT32_MIN, "abcdefg", 7 };

	char expected[200];
	snprintf(expected, sizeof(expected), FORMAT, 'x', "ab", (signed char)-3,
		 (unsigned short)65535, 42, ~0ULL, -4, INT32_MIN, "abcdefg", 7);
	_cleanup_buffer_ struct buffer out = { 0 };
	bprint_render(FORMAT, &packed, sizeof(packed), 8, NULL, &out);
	assert_string_equal(buffer_text(&out), expected);
}

static void bprint_names_code_and_stops_at_the_end(void **state)
{
	static const char text[] = "c0100000 T schedule\n";
	static const struct {
		uint32_t code, pointer;
		char rendered[8];
	} packed = { 0xc0100010, 0xabc, "1.2.3.4" };

	_cleanup_(kallsyms_freep) struct kallsyms *symbols = NULL;
	assert_ok(kallsyms_parse(text, strlen(text), &symbols, &err));
	_cleanup_buffer_ struct buffer out = { 0 };
	bprint_render("%pS %p %pI4 %ld %s", &packed, sizeof(packed), 4, symbols, &out);
	assert_string_equal(buffer_text(&out), "schedule+0x10 00000abc 1.2.3.4 %ld %s");
}

static void put_file(int dir_fd, const char *name, const void *bytes, size_t size)
{
	_cleanup_close_ int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	assert_int_equal(fd_write_all(fd, bytes, size), 0);
}

static void put_btf(int dir_fd, const char *name, const struct btf *btf)
{
	uint32_t size;
	const void *bytes = btf__raw_data(btf, &size);
	put_file(dir_fd, name, bytes, size);
}

static void add_enum(struct btf *btf, const char *name, int64_t value)
{
	assert_true(btf__add_enum(btf, NULL, 4) > 0);
	assert_int_equal(btf__add_enum_value(btf, name, value), 0);
}

static void constants_come_from_eval_map_and_btf(void **state)
{
	char folder[] = "/tmp/tracedd-btf-XXXXXX";
	assert_non_null(mkdtemp(folder));
	_cleanup_close_ int dir_fd = open(folder, O_DIRECTORY | O_CLOEXEC);

	struct btf *kernel = btf__new_empty();
	add_enum(kernel, "NEGATIVE", -2);
	add_enum(kernel, "SHARED", 1);
	add_enum(kernel, "TWICE", 1);
	add_enum(kernel, "TWICE", 2);
	struct btf *module = btf__new_empty_split(kernel);
	add_enum(module, "SHARED", 5);
	add_enum(module, "HIGH_BIT", 0x80000000);
	put_btf(dir_fd, "vmlinux", kernel);
	put_btf(dir_fd, "nvme_core", module);
	put_file(dir_fd, "eval_map", "MAPPED 9 (irq)\nbroken\n", 22);
	btf__free(module);
	btf__free(kernel);

	static const struct {
		const char *group, *name;
		int64_t value; /* 0 if it is not to be found */
	} cases[] = {
		{ "irq", "MAPPED", 9 },	 { "irq", "NEGATIVE", -2 },	    { "irq", "SHARED", 1 },
		{ "nvme", "SHARED", 5 }, { "irq", "HIGH_BIT", 0x80000000 }, { "irq", "TWICE", 0 },
		{ "irq", "broken", 0 },
	};
	struct enum_constants *constants = enum_constants_new(dir_fd, folder);
	array_foreach(row, cases) {
		int64_t value = 0;
		assert_int_equal(enum_constants_find(constants, row->group, row->name, &value),
				 row->value != 0);
		assert_int_equal(value, row->value);
	}
	enum_constants_free(constants);

	unlinkat(dir_fd, "vmlinux", 0);
	unlinkat(dir_fd, "nvme_core", 0);
	unlinkat(dir_fd, "eval_map", 0);
	assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(broken_lines_cost_no_other_symbol),
		cmocka_unit_test(no_name_is_given_past_an_end),
		cmocka_unit_test(zeros_give_no_names_and_a_note),
		cmocka_unit_test(a_long_file_loads_across_reads),
		cmocka_unit_test(constant_strings_are_unescaped),
		cmocka_unit_test(bprint_agrees_with_printf),
		cmocka_unit_test(bprint_names_code_and_stops_at_the_end),
		cmocka_unit_test(constants_come_from_eval_map_and_btf),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
