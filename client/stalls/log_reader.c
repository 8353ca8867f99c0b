#include "client/stalls/log_reader.h"

#include "client/base/pool.h"
#include "client/stalls/row_parser.h"
#include "common/base/log.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

#define HEAD_BYTES 4096
#define BLOCK_BYTES (128 * KIB)
#define BATCH_BLOCKS 32

enum log_kind log_kind_of(int fd)
{
	char head[HEAD_BYTES + 1] = "";
	ssize_t size = pread(fd, head, HEAD_BYTES, 0);
	if (size < 0)
		return LOG_NONE;
	/* A frame, or one that is to be skipped, as pzstd writes first. */
	if (text_after(head, "\x28\xb5\x2f\xfd") ||
	    ((head[0] & 0xf0) == 0x50 && text_after(head + 1, "\x2a\x4d\x18")))
		return LOG_COMPRESSED;

	const char *at = head, *end = head + size;
	while (at < end && strchr(" \t\r\n\xef\xbb\xbf", *at))
		at++;
	if (at == end)
		return LOG_EMPTY;
	/* A trace opens with the byte of a newline too, but its first packet has no such key. */
	if (memmem(head, (size_t)size, "\"mechanism\"", strlen("\"mechanism\"")) ||
	    text_after(at, "{\"version\"") || text_after("{\"version\"", at))
		return LOG_PLAIN;
	return LOG_NONE;
}

int log_reader_init(struct log_reader *reader, int fd, const char *name, struct error *err)
{
	*reader = (struct log_reader){ fd, strdup(name) };
	if (log_kind_of(fd) == LOG_COMPRESSED && !(reader->zstd = ZSTD_createDStream()))
		return error_no_memory(err);
	return reader->name ? 0 : error_no_memory(err);
}

void log_reader_deinit(struct log_reader *reader)
{
	closep(&reader->fd);
	free(reader->name);
	ZSTD_freeDStream(reader->zstd);
	buffer_deinit(&reader->packed);
	buffer_deinit(&reader->rest);
	*reader = (struct log_reader){ .fd = -1 };
}

/* These three append to `out`, and give how much, or 0 at the end. */

static int read_stored(struct log_reader *reader, struct buffer *out, struct error *err)
{
	uint8_t *room = buffer_reserve(out, BLOCK_BYTES);
	if (!room)
		return error_no_memory(err);
	ssize_t n = TEMP_FAILURE_RETRY(pread(reader->fd, room, BLOCK_BYTES, (off_t)reader->offset));
	if (n < 0)
		return error_set(err, -errno, "reading %s", reader->name);
	reader->offset += (uint64_t)n;
	out->size += (size_t)n;
	return (int)n;
}

static int read_compressed(struct log_reader *reader, struct buffer *out, struct error *err)
{
	ZSTD_outBuffer plain = { buffer_reserve(out, BLOCK_BYTES), BLOCK_BYTES };
	if (!plain.dst)
		return error_no_memory(err);
	for (bool is_last = false; plain.pos == 0 && !is_last;) {
		if (reader->packed_at == reader->packed.size) {
			buffer_clear(&reader->packed);
			reader->packed_at = 0;
			int r = read_stored(reader, &reader->packed, err);
			if (r < 0 || (r == 0 && !reader->is_in_frame))
				return r;
			is_last = r == 0;
		}
		ZSTD_inBuffer in = { reader->packed.data, reader->packed.size, reader->packed_at };
		size_t result = ZSTD_decompressStream(reader->zstd, &plain, &in);
		if (ZSTD_isError(result) || (is_last && plain.pos == 0 && result)) {
			log_warning("%s is damaged or cut short; the rows after that are missing",
				    reader->name);
			reader->offset = INT64_MAX - BLOCK_BYTES;
			reader->packed_at = reader->packed.size;
			reader->is_in_frame = false;
			return 0;
		}
		reader->packed_at = in.pos;
		reader->is_in_frame = result;
	}
	out->size += plain.pos;
	return (int)plain.pos;
}

static int read_plain(struct log_reader *reader, struct buffer *out, struct error *err)
{
	return (reader->zstd ? read_compressed : read_stored)(reader, out, err);
}

/* Replaces `block` with whole lines. Gives 0 if there are no more. */
static int read_lines(struct log_reader *reader, struct buffer *block, struct error *err)
{
	struct buffer *rest = &reader->rest;
	for (;;) {
		int n = read_plain(reader, rest, err);
		if (n <= 0)
			return n;
		const uint8_t *fresh = rest->data + rest->size - n;
		const uint8_t *last = memrchr(fresh, '\n', (size_t)n);
		if (!last && rest->size > LOG_LINE_MAX_BYTES) {
			reader->n_bad += !reader->skips_line;
			reader->skips_line = true;
			buffer_clear(rest);
		}
		if (!last)
			continue;

		const uint8_t *first = reader->skips_line ? rawmemchr(fresh, '\n') : rest->data;
		reader->skips_line = false;
		buffer_clear(block);
		buffer_put(block, first, (size_t)(last + 1 - first));
		rest->size -= (size_t)(last + 1 - rest->data);
		memmove(rest->data, last + 1, rest->size);
		return block->failed ? error_no_memory(err) : 1;
	}
}

struct batch {
	struct log_reader *reader;
	const struct row_filter *filter;
	stall_row_visitor *visit;
	void *userdata;
	struct buffer blocks[BATCH_BLOCKS];
};

struct worker {
	struct row_parser parser;
	struct buffer rows; /* packed */
	uint64_t n_rows, n_bad, n_newer;
};

static void batch_deinit(struct batch *batch)
{
	array_foreach(block, batch->blocks)
		buffer_deinit(block);
}

static void worker_deinit(void *state)
{
	struct worker *worker = state;
	row_parser_deinit(&worker->parser);
	buffer_deinit(&worker->rows);
}

static int parse_block(void *userdata, void *state, size_t job, struct error *err)
{
	const struct batch *batch = userdata;
	struct worker *worker = state;
	const char *line = (const char *)batch->blocks[job].data;
	for (const char *end = line + batch->blocks[job].size, *stop; line < end; line = stop + 1) {
		stop = rawmemchr(line, '\n');
		struct stall_row row;
		int r = row_parse(&worker->parser, line, (size_t)(stop - line), &row);
		if (r == -ENOMEM)
			return error_no_memory(err);
		worker->n_rows += r > 0;
		worker->n_bad += r == -EBADMSG;
		worker->n_newer += r == -EPROTO;
		if (r > 0 && row_filter_has(batch->filter, &row))
			stall_row_pack(&row, &worker->rows);
	}
	return worker->rows.failed ? error_no_memory(err) : 0;
}

static int visit_block(void *userdata, void *state, size_t job, struct error *err)
{
	const struct batch *batch = userdata;
	struct worker *worker = state;
	int r = 0;
	for (size_t at = 0; at < worker->rows.size && r >= 0;) {
		struct stall_row row;
		at += stall_row_unpack(worker->rows.data + at, &row);
		r = batch->visit(&row, batch->userdata, err);
	}
	buffer_clear(&worker->rows);
	return r;
}

static int add_counts(void *userdata, void *state, struct error *err)
{
	struct log_reader *reader = ((struct batch *)userdata)->reader;
	const struct worker *worker = state;
	reader->n_rows += worker->n_rows;
	reader->n_bad += worker->n_bad;
	reader->n_newer += worker->n_newer;
	return 0;
}

/* A last line without its newline counts if it is whole. Otherwise it may yet be finished. */
static int visit_last_line(struct batch *batch, struct error *err)
{
	struct log_reader *reader = batch->reader;
	_cleanup_(row_parser_deinit) struct row_parser parser = { 0 };
	struct stall_row row;
	if (reader->rest.size == 0 ||
	    row_parse(&parser, (const char *)reader->rest.data, reader->rest.size, &row) <= 0)
		return 0;
	buffer_clear(&reader->rest);
	reader->n_rows++;
	return row_filter_has(batch->filter, &row) ? batch->visit(&row, batch->userdata, err) : 0;
}

static int tell_of_skipped(struct log_reader *reader, struct error *err)
{
	if (reader->n_bad && !reader->n_rows && !reader->n_newer)
		return error_say(err, -EBADMSG,
				 "%s is not a stall log: none of its lines is a row%s",
				 reader->name,
				 reader->zstd ? "; if it is a trace, unpack it with unzstd" : "");
	if (reader->n_bad)
		log_warning("%s: skipped %s %s", reader->name, format_count(reader->n_bad).text,
			    reader->n_bad == 1 ? "line that is no row" : "lines that are no rows");
	if (reader->n_newer)
		log_warning("%s: skipped %s of a later format; read it with a newer tracectl",
			    reader->name, reader->n_newer == 1 ? "a row" : "rows");
	reader->n_bad = reader->n_newer = 0;
	return 0;
}

int log_reader_visit(struct log_reader *reader, const struct row_filter *filter,
		     stall_row_visitor *visit, void *userdata, struct error *err)
{
	_cleanup_(batch_deinit) struct batch batch = { reader, filter, visit, userdata };
	const struct pool_work work = {
		.userdata = &batch,
		.worker_bytes = sizeof(struct worker),
		.run = parse_block,
		.commit = visit_block,
		.finish = add_counts,
		.deinit = worker_deinit,
	};
	for (int more = 1; more;) {
		size_t n = 0;
		while (n < BATCH_BLOCKS && (more = read_lines(reader, &batch.blocks[n], err)) > 0)
			n++;
		int r = more < 0 ? more : n ? pool_run(&work, n, err) : 0;
		if (r < 0)
			return r;
	}
	int r = visit_last_line(&batch, err);
	return r < 0 ? r : tell_of_skipped(reader, err);
}
