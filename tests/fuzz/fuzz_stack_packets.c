/* The packets of a chunk of samples or waits. Whatever is read can be written and read again. */
#include "common/stacks/stack_reader.h"
#include "common/stacks/stack_writer.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(stack_writer_deinit) struct stack_writer writer = { .kind = CHUNK_SAMPLES };
	_cleanup_(stack_reader_deinit) struct stack_reader reader = { 0 };
	struct stack_sample sample;
	stack_reader_start(&reader, reader_over(bytes, size), &writer.set);
	while (stack_reader_next(&reader, &sample, NULL) > 0)
		stack_writer_add(&writer, &sample);
	if (!reader.source)
		return 0;

	_cleanup_buffer_ struct buffer packets = { 0 };
	writer.source = reader.source;
	stack_writer_put(&writer, &packets);

	_cleanup_(stack_set_deinit) struct stack_set set = { 0 };
	uint64_t n_samples = 0;
	stack_reader_start(&reader, reader_over(packets.data, packets.size), &set);
	while (stack_reader_next(&reader, &sample, NULL) > 0)
		n_samples++;
	assert(n_samples == writer.info.n_events);
	return 0;
}
