/*
 * tracectl symbolize. The names go into each chunk's own frames, rather than into a table at the
 * end of the file, so they survive `cut` and `merge`.
 */
#include "client/commands/saved_trace.h"
#include "client/export/trace_copy.h"
#include "client/symbols/symbolizer.h"
#include "common/stacks/stack_reader.h"
#include "common/stacks/stack_writer.h"

struct naming {
	const struct invocation *call;
	const struct trace_file *file; /* whose symbolizer it is */
	struct symbolizer *symbolizer;
};

struct named_frames {
	uint32_t n, ids[INLINE_DEPTH_MAX];
};

/* One chunk on its way from the recorded set to the writer's. */
struct rewrite {
	struct symbolizer *symbolizer;
	struct stack_set recorded;
	struct stack_reader reader;
	struct stack_writer writer;
	struct named_frames *frames; /* by the recorded numbers; zero until needed */
	uint32_t *stacks;
	size_t n_stacks;
};

static void rewrite_deinit(struct rewrite *rewrite)
{
	stack_set_deinit(&rewrite->recorded);
	stack_reader_deinit(&rewrite->reader);
	stack_writer_deinit(&rewrite->writer);
	free(rewrite->frames);
	free(rewrite->stacks);
}

static uint32_t name_stack(struct rewrite *rewrite, uint32_t id)
{
	if (id == 0 || rewrite->stacks[id])
		return rewrite->stacks[id];

	/* Backwards from the leaf, so that it is the outermost frames that go if there are too
	 * many. */
	uint32_t frames[STACK_DEPTH_MAX], *end = frames + STACK_DEPTH_MAX, *first = end;
	struct stack stack = stack_set_stack(&rewrite->recorded, id);
	for (size_t i = stack.n_frames; i-- > 0;) {
		if (first - frames <= INLINE_DEPTH_MAX) {
			*--first = stack_set_add_cut_frame(&rewrite->writer.set);
			break;
		}
		struct named_frames *named = &rewrite->frames[stack.frames[i]];
		if (named->n == 0)
			named->n = (uint32_t)symbolizer_expand(rewrite->symbolizer,
							       &rewrite->recorded, stack.frames[i],
							       &rewrite->writer.set, named->ids);
		first -= named->n;
		memcpy(first, named->ids, named->n * sizeof(*first));
	}
	rewrite->stacks[id] =
		stack_set_add_stack(&rewrite->writer.set, first, (size_t)(end - first));
	return rewrite->stacks[id];
}

static int name_sample(struct rewrite *rewrite, struct stack_sample *sample, struct error *err)
{
	if (!rewrite->stacks) {
		symbolizer_add_store(rewrite->symbolizer, rewrite->reader.source->binary_store);
		rewrite->n_stacks = rewrite->recorded.stacks.n_items;
		rewrite->stacks = calloc(rewrite->n_stacks + 1, sizeof(*rewrite->stacks));
		rewrite->frames =
			calloc(rewrite->recorded.frames.n_items + 1, sizeof(*rewrite->frames));
		if (!rewrite->stacks || !rewrite->frames)
			return error_no_memory(err);
	}
	if (MAX(sample->stack, sample->waker_stack) > rewrite->n_stacks)
		return error_say(err, -EBADMSG, "a chunk defines stacks after its first sample");

	sample->stack = name_stack(rewrite, sample->stack);
	sample->waker_stack = name_stack(rewrite, sample->waker_stack);
	sample->syscall = stack_set_add_text(&rewrite->writer.set,
					     stack_set_text(&rewrite->recorded, sample->syscall));
	sample->object =
		stack_set_copy_object(&rewrite->writer.set, &rewrite->recorded, sample->object);
	rewrite->writer.sequence = rewrite->reader.sequence;
	rewrite->writer.machine = rewrite->reader.machine;
	stack_writer_add(&rewrite->writer, sample);
	return 0;
}

static int name_chunk(void *userdata, const struct trace_file *file, const struct chunk_info *info,
		      struct reader packets, struct buffer *out, struct error *err)
{
	/* Each machine of a merged file has its own tasks. */
	struct naming *naming = userdata;
	if (file != naming->file) {
		symbolizer_free(take_ptr(naming->symbolizer));
		int r = symbolizer_new(naming->call, file, &naming->symbolizer, err);
		if (r < 0)
			return r;
		naming->file = file;
	}

	_cleanup_(rewrite_deinit) struct rewrite rewrite = {
		.symbolizer = naming->symbolizer,
		.writer = { .kind = info->kind },
	};
	stack_reader_start(&rewrite.reader, packets, &rewrite.recorded);
	struct stack_sample sample;
	int r;
	while ((r = stack_reader_next(&rewrite.reader, &sample, err)) > 0)
		if ((r = name_sample(&rewrite, &sample, err)) < 0)
			break;
	if (r < 0 || rewrite.writer.info.n_events == 0)
		return r;

	rewrite.writer.source = rewrite.reader.source;
	stack_writer_put(&rewrite.writer, out);
	return out->failed ? error_no_memory(err) : 1;
}

static int run_symbolize(const struct invocation *call, struct error *err)
{
	_cleanup_(trace_parts_deinit) struct trace_parts parts = { 0 };
	int r = trace_parts_add_file(&parts, call->operands[0], NULL, err);
	if (r < 0)
		return r;

	struct naming naming = { .call = call };
	struct copy_options options = {
		.compress = invocation_option(call, "compress"),
		.edit = name_chunk,
		.userdata = &naming,
	};
	r = trace_copy_to_output(&parts, &options, call, err);
	symbolizer_free(naming.symbolizer);
	return r;
}

const struct command command_symbolize = {
	.name = "symbolize",
	.operands = "FILE",
	.help = "Write function names into a trace's stacks",
	.details =
		"The copy shows names, inlined functions and lines in Perfetto, and in reports on\n"
		"machines that lack the binaries. Frames whose binary is not found stay as they\n"
		"are, and a later run can name them.\n\n"
		"  tracectl symbolize api.pftrace --symbols build/ -o named.pftrace",
	.min_operands = 1,
	.max_operands = 1,
	.options = { output_options, symbol_options, compress_options },
	.run = run_symbolize,
};
