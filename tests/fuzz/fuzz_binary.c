/* A file that names frames: as ELF, for its build id and symbols, and as a JIT's map. */
#include <sys/mman.h>

#include "client/symbols/binary.h"
#include "client/symbols/jit_map.h"
#include "common/base/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_close_ int fd = memfd_create("binary", MFD_CLOEXEC);
	if (fd < 0 || fd_write_all(fd, bytes, size) < 0)
		abort();
	struct module module = { .id = build_id_read(fd), .map_bytes = 4 * KIB };

	_cleanup_(binary_deinit) struct binary binary = { 0 };
	binary_add_file(&binary, fd);
	binary_debug_link(&binary);
	for (uint64_t offset = 0; offset < MIN(size, 4 * KIB); offset += 7) {
		struct places places;
		binary_find(&binary, &module, offset, 4 * KIB, &places);
		assert(places.n_items == 0 || places.items[0].function);
	}

	_cleanup_(jit_map_deinit) struct jit_map map = { 0 };
	buffer_put(&map.text, bytes, size);
	if (jit_map_parse(&map))
		for (size_t i = 0; i < map.symbols.n_symbols; i++)
			assert(jit_map_find(&map, map.symbols.symbols[i].start) ==
			       map.symbols.symbols[i].name);
	return 0;
}
