/* Each format of Go's tables, from tests/fuzz/go_seed.s. tests/e2e has real programs. */
#include <limits.h>

#include "client/symbols/go_table.h"
#include "common/base/file.h"
#include "common/elf/elf_file.h"
#include "tests/unit/unit.h"

static void assert_places(const struct go_table *table, uint64_t address, const char *expected)
{
	struct places places;
	go_table_find(table, address, &places);
	_cleanup_buffer_ struct buffer text = { 0 };
	for (size_t i = 0; i < places.n_items; i++)
		buffer_printf(&text, "%s %s:%u;", places.items[i].function, places.items[i].source,
			      places.items[i].line);
	assert_string_equal(buffer_text(&text), expected);
}

static void every_format_gives_functions_lines_and_inlined_calls(void **state)
{
	static const char *const versions[] = { "1.18", "1.20", "1.26" };
	array_foreach(version, versions) {
		char path[PATH_MAX];
		snprintf(path, sizeof(path), "%s/tests/fuzz/corpus/go_table/go-%s",
			 getenv("TRACEDD_SOURCE"), *version);
		struct stat status;
		_cleanup_close_ int fd = elf_file_open(path, &status);
		Elf *elf = elf_file_map(fd);
		_cleanup_free_ struct go_table *table = go_table_new(elf);
		assert_non_null(table);

		assert_places(table, 0xfff, "");
		assert_places(table, 0x1003, "main.outer main.go:10;");
		assert_places(table, 0x1004, "main.outer main.go:11;main.inner main.go:20;");
		assert_places(table, 0x100c, "");
		assert_places(table, 0x1014, "main.next main.go:20;");
		assert_places(table, 0x1020, "");
		elf_end(elf);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_format_gives_functions_lines_and_inlined_calls),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
