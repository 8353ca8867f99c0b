#include "daemon/output/history.h"

#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/spans/span_message.h"
#include "common/trace/trace_file.h"

void history_deinit(struct history *history)
{
	free(history->pieces);
	*history = (struct history){ 0 };
}

/* Leaves the range empty if the trace is unreadable or from another run. */
static void describe(const struct spool *spool, const ProtobufCBinaryData *run,
		     struct history_piece *piece)
{
	_cleanup_close_ int fd = spool_open(spool, piece->id, NULL);
	_cleanup_message_ Tracedd__Header *header = NULL;
	if (fd < 0 || trace_file_read_header(fd, &header, NULL) < 0 ||
	    header->session_id.len != run->len ||
	    memcmp(header->session_id.data, run->data, run->len) != 0)
		return;
	piece->range = (struct time_range){ header->start_ns, header->end_ns };
	piece->is_rotated = text_equal(header->reason, "rotation");
}

static int compare_starts(const void *a, const void *b)
{
	return COMPARE(((const struct history_piece *)a)->range.from_ns,
		       ((const struct history_piece *)b)->range.from_ns);
}

static void share_out(struct history *history, struct time_range range)
{
	if (history->n_pieces > 0)
		qsort(history->pieces, history->n_pieces, sizeof(*history->pieces), compare_starts);

	size_t n_kept = 0;
	for (size_t i = 0; i < history->n_pieces; i++) {
		struct history_piece piece = history->pieces[i];
		bool follows = n_kept > 0 && piece.is_rotated &&
			       piece.range.from_ns >= range.to_ns &&
			       piece.range.from_ns - range.to_ns <= SPAN_BEHIND_MAX_NS;
		piece.range.from_ns = MIN(MAX(piece.range.from_ns, range.from_ns), range.to_ns);
		piece.range.to_ns = MIN(piece.range.to_ns, range.to_ns);
		if (piece.range.from_ns < piece.range.to_ns || follows) {
			history->pieces[n_kept++] = piece;
			range.from_ns = piece.range.to_ns;
		}
	}
	history->n_pieces = n_kept;
}

int history_find(struct history *history, struct spool_reader *reader,
		 const Tracedd__Header *header, struct time_range range, uint64_t rotated_ns,
		 struct error *err)
{
	*history = (struct history){
		.reader = reader,
		.end_ns = range.to_ns,
		.late_from_ns = range.to_ns,
	};
	if (range.from_ns >= range.to_ns)
		return 0;

	_cleanup_(spool_listing_deinit) struct spool_listing listing = { 0 };
	spool_reader_step(reader);
	int r = spool_list(reader->spool, header->spec->name, &listing, err);
	spool_reader_rest(reader);
	if (r < 0)
		return r;
	if (!array_reserve(history->pieces, history->capacity, listing.n_files))
		return error_no_memory(err);

	for (size_t i = 0; i < listing.n_files; i++) {
		struct history_piece piece = { .size_bytes = listing.files[i].size_bytes };
		text_copy(piece.id, sizeof(piece.id), listing.files[i].id);
		spool_reader_step(reader);
		describe(reader->spool, &header->session_id, &piece);
		spool_reader_rest(reader);
		if (!piece.is_rotated || piece.range.to_ns <= rotated_ns)
			history->pieces[history->n_pieces++] = piece;
	}
	share_out(history, range);
	return 0;
}

int history_write_gap(struct trace_writer *writer, const struct gap *gap, struct error *err)
{
	_cleanup_(chunk_freep) struct chunk *chunk = NULL;
	int r = chunk_new_gap(CHUNK_FTRACE, CHUNK_NO_CPU, gap, &chunk, err);
	return r < 0 ? r : trace_writer_add(writer, &chunk->info, chunk->bytes, chunk->size, err);
}

static int write_hole(struct history *history, struct trace_writer *writer, uint64_t from_ns,
		      uint64_t to_ns, struct error *err)
{
	if (from_ns >= to_ns)
		return 0;
	history->has_holes = true;
	struct gap gap = { .reason = GAP_UNRECORDED, .from_ns = from_ns, .to_ns = to_ns - 1 };
	return history_write_gap(writer, &gap, err);
}

struct task_copy {
	struct time_range range;
	struct buffer packets;
};

static bool copy_task(struct task *task, void *userdata)
{
	struct task_copy *copy = userdata;
	if (task->start_ns < copy->range.to_ns)
		task_put_packets(task, copy->range.from_ns, &copy->packets);
	return true;
}

static bool is_wanted(const struct chunk_info *info, struct time_range range)
{
	return info->kind != CHUNK_META && time_range_touches(range, info->start_ns, info->end_ns);
}

static bool has_wanted(const struct trace_file *file, struct time_range range)
{
	for (size_t i = 0; i < file->n_chunks; i++)
		if (is_wanted(&file->chunks[i].info, range))
			return true;
	return false;
}

static int write_piece(struct spool_reader *reader, const struct trace_file *file,
		       struct time_range range, struct trace_writer *writer, struct error *err)
{
	if (!has_wanted(file, range))
		return 0;

	struct task_copy copy = { .range = range };
	task_table_visit(file->tasks, copy_task, &copy);
	_cleanup_buffer_ struct buffer bytes = copy.packets;
	int r = bytes.failed ? error_no_memory(err)
			     : trace_writer_add_meta(writer, bytes.data, bytes.size, err);

	for (size_t i = 0; r == 0 && i < file->n_chunks; i++) {
		const struct chunk_info *info = &file->chunks[i].info;
		if (!is_wanted(info, range))
			continue;
		spool_reader_step(reader);
		r = trace_file_read_sealed(file, i, &bytes, err);
		spool_reader_rest(reader);
		if (r == 0)
			r = trace_writer_add_range(writer, file->catalog, info, bytes.data,
						   bytes.size, range, err);
	}
	return r;
}

static struct trace_file *open_piece(struct spool_reader *reader, const char *id)
{
	struct trace_file *file = NULL;
	spool_reader_step(reader);
	_cleanup_close_ int fd = spool_open(reader->spool, id, NULL);
	if (fd >= 0 && trace_file_open_fd(fd, &file, NULL) < 0)
		file = NULL;
	spool_reader_rest(reader);
	return file;
}

int history_write(struct history *history, struct trace_writer *writer, const atomic_bool *aborted,
		  struct error *err)
{
	if (history->n_pieces == 0)
		return 0;

	uint64_t done_ns = history->late_from_ns = history->pieces[0].range.from_ns;
	for (size_t i = 0; i < history->n_pieces; i++) {
		if (atomic_load(aborted))
			return error_say(err, -ECANCELED, "writing was cancelled");

		struct time_range range = history->pieces[i].range;
		_cleanup_(trace_file_freep) struct trace_file *file =
			open_piece(history->reader, history->pieces[i].id);
		if (!file)
			continue; /* the quota has taken it meanwhile */

		int r = write_hole(history, writer, done_ns, range.from_ns, err);
		/* A rotated file also holds what came too late for those before it. */
		if (history->pieces[i].is_rotated)
			range.from_ns = history->late_from_ns;
		else
			history->late_from_ns = range.to_ns;
		if (r == 0)
			r = write_piece(history->reader, file, range, writer, err);
		if (r < 0)
			return r;
		done_ns = range.to_ns;
	}
	return write_hole(history, writer, done_ns, history->end_ns, err);
}
