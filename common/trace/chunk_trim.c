#include "common/trace/chunk_trim.h"

#include "common/base/log.h"
#include "common/ftrace/rewrite.h"
#include "common/trace/packet_filter.h"

struct gap gap_clip(struct gap gap, struct time_range range)
{
	if (gap.reason == GAP_NONE || !time_range_touches(range, gap.from_ns, gap.to_ns))
		return (struct gap){ .reason = GAP_NONE };
	if (!time_range_has(range, gap.to_ns))
		gap.n_lost = 0;
	gap.from_ns = MAX(gap.from_ns, range.from_ns);
	gap.to_ns = MIN(gap.to_ns, range.to_ns - 1);
	return gap;
}

int trace_writer_add_gap(struct trace_writer *writer, enum chunk_kind kind, int32_t cpu,
			 const struct gap *gap, struct error *err)
{
	if (gap->reason == GAP_NONE)
		return 0;
	_cleanup_(chunk_freep) struct chunk *chunk = NULL;
	int r = chunk_new_gap(kind, cpu, gap, &chunk, err);
	if (r < 0)
		return r;
	return trace_writer_add_copy(writer, &chunk->info, chunk->bytes, chunk->size, err);
}

static int rewrite(const struct chunk_change *change, struct reader packets,
		   struct chunk_info *info, struct buffer *out, struct error *err)
{
	if (info->kind != CHUNK_FTRACE)
		return packets_filter(packets, change, info, out, err);

	struct ftrace_rewrite how = {
		.catalog = change->catalog,
		.from_ns = change->range.from_ns,
		.to_ns = change->range.to_ns,
		.new_catalog = change->new_catalog,
		.new_indexes = change->new_indexes,
		.has_gap = info->gap.reason != GAP_NONE,
		.resumed = change->resumed,
		.keep = change->keep_event,
		.userdata = change->userdata,
	};
	return ftrace_rewrite(&how, packets, info, out, err);
}

static int add_part(struct trace_writer *writer, const struct chunk_change *change,
		    struct chunk_info info, const void *bytes, size_t size, struct error *err)
{
	_cleanup_buffer_ struct buffer plain = { 0 };
	_cleanup_buffer_ struct buffer part = { 0 };
	info.gap = gap_clip(info.gap, change->range);
	int r = chunk_open(trace_writer_codec(writer), bytes, size, &plain, err);
	if (r >= 0)
		r = rewrite(change, reader_over(plain.data, plain.size), &info, &part, err);
	if (r < 0)
		return r;

	if (part.size == 0 || (info.n_events == 0 && info.kind < CHUNK_COUNTERS))
		return trace_writer_add_gap(writer, info.kind, info.cpu, &info.gap, err);
	if (info.gap.reason != GAP_NONE) {
		info.start_ns = MIN(info.start_ns, info.gap.from_ns);
		info.end_ns = MAX(info.end_ns, info.gap.to_ns);
	}
	return trace_writer_add_plain(writer, &info, reader_over(part.data, part.size), err);
}

int trace_writer_add_changed(struct trace_writer *writer, const struct chunk_change *change,
			     const struct chunk_info *info, const void *bytes, size_t size,
			     struct error *err)
{
	struct time_range range = change->range;
	if (!time_range_touches(range, info->start_ns, info->end_ns))
		return 0;

	bool whole = time_range_has(range, info->start_ns) && time_range_has(range, info->end_ns);
	bool reencode = change->keep_event ||
			(info->kind == CHUNK_FTRACE && (change->new_catalog || change->resumed));
	struct error cause = { 0 };
	int r = whole && !reencode ? trace_writer_add_copy(writer, info, bytes, size, &cause)
				   : add_part(writer, change, *info, bytes, size, &cause);
	if (r != -EBADMSG)
		return r < 0 ? error_say(err, r, "%s", cause.text) : 0;

	log_warning("%s; a gap takes its place", cause.text);
	struct gap gap = gap_clip(chunk_info_as_damage(info), range);
	return trace_writer_add_gap(writer, info->kind, info->cpu, &gap, err);
}

int trace_writer_add_range(struct trace_writer *writer, const struct catalog *catalog,
			   const struct chunk_info *info, const void *bytes, size_t size,
			   struct time_range range, struct error *err)
{
	struct chunk_change change = { .catalog = catalog, .range = range };
	return trace_writer_add_changed(writer, &change, info, bytes, size, err);
}
