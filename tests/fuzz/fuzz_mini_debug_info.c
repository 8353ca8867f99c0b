/* A binary with a .gnu_debugdata section, for the symbols in that. */
#include <sys/mman.h>

#include "client/symbols/mini_debug_info.h"
#include "common/base/file.h"
#include "common/elf/symbol_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_close_ int fd = memfd_create("binary", MFD_CLOEXEC);
	if (fd < 0 || fd_write_all(fd, bytes, size) < 0)
		abort();
	Elf *elf = elf_file_map(fd);
	_cleanup_(mini_debug_info_deinit) struct mini_debug_info info;
	mini_debug_info_init(&info, elf);
	elf_end(elf);
	assert(info.bytes.size <= MINI_DEBUG_INFO_MAX_BYTES);

	_cleanup_(symbol_table_deinit) struct symbol_table symbols = { 0 };
	if (info.elf && symbol_table_add_elf(&symbols, info.elf))
		symbol_table_sort(&symbols);
	return 0;
}
