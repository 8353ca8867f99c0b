/* Any bytes, as the packets of a chunk of spans. */
#include "common/base/text.h"
#include "common/spans/span_packets.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct span_cursor cursor = { reader_over(bytes, size) };
	for (struct span span; span_cursor_next(&cursor, &span);)
		if (span.end_ns < span.start_ns || !text_is_utf8(span.name, strlen(span.name)))
			abort();
	return 0;
}
