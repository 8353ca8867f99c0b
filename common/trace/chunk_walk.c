#include "common/trace/chunk_walk.h"

void chunk_walk_deinit(struct chunk_walk *walk)
{
	chunk_codec_freep(&walk->codec);
	buffer_deinit(&walk->plain);
}

int chunk_walk_next(struct chunk_walk *walk, struct error *err)
{
	if (walk->next > 0 && reader_failed(&walk->packets))
		trace_file_mark_damaged(walk->file, walk->next - 1);
	if (!walk->codec && !(walk->codec = chunk_codec_new()))
		return error_no_memory(err);

	int r = 0;
	while (r == 0 && walk->next < walk->file->n_chunks) {
		const struct chunk_info *info = &walk->file->chunks[walk->next++].info;
		if (info->kind == walk->kind &&
		    time_range_touches(walk->range, info->start_ns, info->end_ns))
			r = trace_file_read(walk->file, walk->next - 1, walk->codec, &walk->plain,
					    err);
	}
	walk->packets = reader_over(walk->plain.data, walk->plain.size);
	return r;
}
