/* A format's text, then a NUL, then a record. Whatever is accepted must also decode. */
#include "tests/fuzz/transcode.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t text_bytes = strnlen((const char *)data, size);
	_cleanup_(format_freep) struct format *format = NULL;
	if (format_parse(size % 2 ? "sched" : "ftrace", (const char *)data, text_bytes, &format,
			 NULL) < 0)
		return 0;

	/* A page with the record in it twice, since the first of a kind takes another path. */
	size_t record_bytes = MIN(size - text_bytes, 1024) & ~(size_t)3;
	uint32_t page[1024] = { 1000, 0, (uint32_t)(2 * (8 + 4 + record_bytes)) };
	for (uint32_t *at = page + 4, i = 0; i < 2; i++, at += 3 + record_bytes / 4) {
		at[0] = 1 << 5;
		at[1] = (uint32_t)record_bytes + 8;
		at[2] = format->id;
		memcpy(at + 3, data + text_bytes, record_bytes);
	}
	transcode_and_read(&format, 1, page, sizeof(page), sizeof(page));
	return 0;
}
