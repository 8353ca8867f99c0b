/* A Go program, for its tables of functions, lines and inlined calls. */
#include "client/symbols/go_module.h"
#include "client/symbols/go_table.h"
#include "common/base/cleanup.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	/* On the heap, where the sanitizer sees a read past the end. */
	_cleanup_free_ char *image = malloc(size + !size);
	if (!image)
		abort();
	elf_version(EV_CURRENT);
	Elf *elf = elf_memory(memcpy(image, bytes, size), size);
	_cleanup_free_ struct go_table *table = go_table_new(elf);
	struct go_module module;
	for (uint64_t offset = 0; table && go_module_find(elf, &module) && offset < 64; offset++) {
		struct places places;
		go_table_find(table, module.text_address + offset, &places);
		for (size_t i = 0; i < places.n_items; i++)
			assert(strlen(places.items[i].function) < size &&
			       (!places.items[i].source || strlen(places.items[i].source) < size));
	}
	elf_end(elf);
	return 0;
}
