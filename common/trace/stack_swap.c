#include "common/trace/stack_swap.h"

void stack_swap_deinit(struct stack_swap *swap)
{
	trace_writer_free(swap->writer);
	buffer_deinit(&swap->chunk);
}

int stack_swap_begin(struct stack_swap *swap, const struct trace_file *file, int fd,
		     struct error *err)
{
	if (file->truncated || file->n_damaged || file->n_machines > 1 || !file->closing)
		return error_say(err, -EBADMSG, "the trace is not whole");
	swap->file = file;
	Tracedd__Header header = *file->header;
	header.awaits_names = false;
	return trace_writer_new(fd, &header, &swap->writer, err);
}

/* Gives the next chunk with stacks, or NULL at the end. */
static int copy_others(struct stack_swap *swap, const struct chunk_info **ret, struct error *err)
{
	for (*ret = NULL; swap->n_copied < swap->file->n_chunks; swap->n_copied++) {
		const struct chunk_info *info = &swap->file->chunks[swap->n_copied].info;
		if (chunk_has_stacks(info)) {
			*ret = info;
			return 0;
		}
		int r = trace_file_read_sealed(swap->file, swap->n_copied, &swap->chunk, err);
		if (r >= 0)
			r = trace_writer_add(swap->writer, info, swap->chunk.data, swap->chunk.size,
					     err);
		if (r < 0)
			return r;
	}
	return 0;
}

static bool covers_the_same(const struct chunk_info *a, const struct chunk_info *b)
{
	return a->kind == b->kind && a->cpu == b->cpu && a->start_ns == b->start_ns &&
	       a->end_ns == b->end_ns && a->n_events == b->n_events && a->machine == b->machine &&
	       a->gap.reason == b->gap.reason && a->gap.n_lost == b->gap.n_lost;
}

int stack_swap_put(struct stack_swap *swap, const void *bytes, size_t size, struct error *err)
{
	const struct chunk_info *old;
	struct chunk_info info;
	size_t chunk_bytes;
	Tracedd__Compression compression;
	int r = copy_others(swap, &old, err);
	if (r >= 0)
		r = chunk_parse(bytes, size, &info, &chunk_bytes, err);
	if (r >= 0)
		r = chunk_verify(bytes, chunk_bytes, &compression, err);
	if (r < 0)
		return r;
	if (!old || !covers_the_same(old, &info))
		return error_say(err, -EBADMSG, "a chunk with names does not match the trace");
	swap->n_copied++;
	return trace_writer_add(swap->writer, old, bytes, chunk_bytes, err);
}

int stack_swap_finish(struct stack_swap *swap, struct error *err)
{
	const struct chunk_info *left;
	int r = copy_others(swap, &left, err);
	if (r >= 0 && left)
		return error_say(err, -ENODATA, "some chunks with names are missing");
	return r < 0 ? r : trace_writer_finish(swap->writer, swap->file->closing, err);
}
