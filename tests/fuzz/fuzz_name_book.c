/* A client's question for names, the answer, and the notes that a confined tracectl leaves. */
#include "client/symbols/name_book.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(name_book_deinit) struct name_book book = { 0 }, again = { 0 };
	name_book_load(&book, reader_over(bytes, size));
	for (size_t i = 0; i < book.n_entries; i++) {
		const struct frame *frame = stack_set_frame(&book.set, book.entries[i].frame);
		uint64_t ts_ns = book.entries[i].valid.from_ns;
		struct places places;
		struct time_range valid;
		name_book_find(&book, stack_set_module(&book.set, frame->module), frame->offset,
			       ts_ns, &places, &valid);
		assert(time_range_has(valid, ts_ns));
	}

	_cleanup_buffer_ struct buffer packets = { 0 };
	name_book_put(&book, SIZE_MAX, &packets);
	name_book_load(&again, reader_over(packets.data, packets.size));
	assert(again.n_entries <= book.n_entries && !again.n_entries == !book.n_entries);
	return 0;
}
