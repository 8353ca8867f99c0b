#include "client/export/named_chunks.h"

#include "client/symbols/stack_namer.h"
#include "common/stacks/stack_reader.h"
#include "common/stacks/stack_writer.h"
#include "common/trace/stack_swap.h"

struct named_frames {
	uint32_t n, ids[INLINE_DEPTH_MAX];
};

/* One chunk on its way from the recorded set to the writer's. */
struct rewrite {
	struct symbolizer *symbolizer;
	enum names_wanted wanted;
	struct stack_set recorded;
	struct stack_reader reader;
	struct stack_namer namer;
	struct stack_writer writer;
	struct named_frames *frames; /* by the recorded numbers; zero until needed */
	uint32_t *stacks;
	size_t n_frames, n_stacks;
};

static void rewrite_deinit(struct rewrite *rewrite)
{
	stack_set_deinit(&rewrite->recorded);
	stack_reader_deinit(&rewrite->reader);
	stack_namer_deinit(&rewrite->namer);
	stack_writer_deinit(&rewrite->writer);
	free(rewrite->frames);
	free(rewrite->stacks);
}

static const struct named_frames *name_frame(struct rewrite *rewrite, uint32_t id)
{
	struct named_frames *named = &rewrite->frames[id];
	struct stack_set *set = &rewrite->writer.set;
	if (named->n == 0 && rewrite->wanted == NAMES_GENERATED)
		named->ids[named->n++] = stack_set_copy_frame(set, &rewrite->recorded, id);
	if (named->n == 0)
		named->n = (uint32_t)symbolizer_expand(rewrite->symbolizer, &rewrite->recorded, id,
						       set, named->ids);
	return named;
}

static uint32_t name_stack(struct rewrite *rewrite, uint32_t id)
{
	if (id == 0 || rewrite->stacks[id])
		return rewrite->stacks[id];

	/* Backwards from the leaf, so that the outermost frames go if there are too many. */
	uint32_t frames[STACK_DEPTH_MAX], *end = frames + STACK_DEPTH_MAX, *first = end;
	struct stack stack = stack_set_stack(&rewrite->recorded, id);
	for (size_t i = stack.n_frames; i-- > 0;) {
		if (first - frames <= INLINE_DEPTH_MAX) {
			*--first = stack_set_add_cut_frame(&rewrite->writer.set);
			break;
		}
		const struct named_frames *named = name_frame(rewrite, stack.frames[i]);
		first -= named->n;
		memcpy(first, named->ids, named->n * sizeof(*first));
	}
	rewrite->stacks[id] =
		stack_set_add_stack(&rewrite->writer.set, first, (size_t)(end - first));
	return rewrite->stacks[id];
}

static int name_sample(struct rewrite *rewrite, struct stack_sample *sample, struct error *err)
{
	struct stack_set *recorded = &rewrite->recorded;
	if (!rewrite->stacks)
		symbolizer_add_store(rewrite->symbolizer, rewrite->reader.source->binary_store);
	stack_namer_name(&rewrite->namer, rewrite->symbolizer, recorded, sample);
	if (!array_grow_zeroed(rewrite->stacks, rewrite->n_stacks, recorded->stacks.n_items) ||
	    !array_grow_zeroed(rewrite->frames, rewrite->n_frames, recorded->frames.n_items))
		return error_no_memory(err);

	sample->stack = name_stack(rewrite, sample->stack);
	sample->waker_stack = name_stack(rewrite, sample->waker_stack);
	sample->syscall =
		stack_set_add_text(&rewrite->writer.set, stack_set_text(recorded, sample->syscall));
	sample->object = stack_set_copy_object(&rewrite->writer.set, recorded, sample->object);
	rewrite->writer.sequence = rewrite->reader.sequence;
	rewrite->writer.machine = rewrite->reader.machine;
	stack_writer_add(&rewrite->writer, sample);
	return 0;
}

int chunk_put_named(struct symbolizer *symbolizer, enum names_wanted wanted,
		    const struct chunk_info *info, struct reader packets, struct buffer *out,
		    struct error *err)
{
	_cleanup_(rewrite_deinit) struct rewrite rewrite = {
		.symbolizer = symbolizer,
		.wanted = wanted,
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

int trace_visit_named_chunks(const struct trace_file *file, struct symbolizer *symbolizer,
			     enum names_wanted wanted, named_chunk_visitor *visit, void *userdata,
			     struct error *err)
{
	_cleanup_(chunk_codec_freep) struct chunk_codec *codec = chunk_codec_new();
	_cleanup_buffer_ struct buffer plain = { 0 }, named = { 0 };
	int r = codec ? 0 : error_no_memory(err);
	for (size_t i = 0; r >= 0 && i < file->n_chunks; i++) {
		const struct chunk_info *info = &file->chunks[i].info;
		if (!chunk_has_stacks(info))
			continue;
		buffer_clear(&named);
		r = trace_file_read_plain(file, i, codec, &plain, err);
		if (r >= 0)
			r = chunk_put_named(symbolizer, wanted, info,
					    reader_over(plain.data, plain.size), &named, err);

		const struct buffer *chosen =
			r > 0 && named.size <= CHUNK_PLAIN_MAX_BYTES ? &named : &plain;
		_cleanup_(chunk_freep) struct chunk *chunk = NULL;
		if (r >= 0)
			r = chunk_seal(codec, file->header->spec->compression, info, chosen->data,
				       chosen->size, &chunk, err);
		if (r >= 0)
			r = visit(chunk->bytes, chunk->size, userdata, err);
	}
	return MIN(r, 0);
}
