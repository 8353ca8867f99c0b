#include "common/chunk/chunk.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "common/base/cpu_set.h"
#include "common/base/id_map.h"
#include "common/chunk/packet.h"

#define ZSTD_LEVEL 1
/* A compact scheduler event takes 8 to 10 bytes, and any other at least 16. */
#define COLUMNS_MAX_BYTES_AN_EVENT 12
#define DEFLATE_LEVEL 1
/* Times are signed in Perfetto, and sums of them must not wrap here. */
#define TIME_MAX_NS ((uint64_t)INT64_MAX)

#define BUNDLE_CPU 1
#define BUNDLE_LOST_EVENTS 3
#define SAMPLE_CPU 1
#define SAMPLE_RECORDS_LOST 17

/* ChunkHeader in protos/file.proto. Its fields are all numbers, held in an array by their tags. */
enum header_field {
	HEADER_KIND = 1,
	HEADER_CPU_PLUS_ONE,
	HEADER_START,
	HEADER_DURATION,
	HEADER_N_EVENTS,
	HEADER_GAP_REASON,
	HEADER_GAP_TID,
	HEADER_GAP_FROM,
	HEADER_GAP_TO,
	HEADER_GAP_LOST,
	HEADER_SETTLED,
	HEADER_MACHINE,
	HEADER_COMPRESSION,
	HEADER_BODY_BYTES,
	HEADER_PLAIN_BYTES,
	HEADER_BODY_CHECK,
	HEADER_OFFSET,
	HEADER_SIZE,
	HEADER_FIELDS,
};

struct header {
	uint64_t fields[HEADER_FIELDS];
};

struct chunk_codec {
	ZSTD_CCtx *zstd_out;
	ZSTD_DCtx *zstd_in;
	z_stream deflater;
	bool has_deflater;
	struct buffer body, fields, head;
};

void chunk_free(struct chunk *chunk)
{
	if (!chunk)
		return;
	free(chunk->bytes);
	free(chunk->tids);
	free(chunk->notes);
	free(chunk);
}

bool chunk_set_tids(struct chunk *chunk, const struct id_map *tids)
{
	chunk->tids = calloc(tids->n_used + 1, sizeof(*chunk->tids));
	if (chunk->tids)
		id_map_foreach(slot, tids)
			chunk->tids[chunk->n_tids++] = (int32_t)slot->id;
	return chunk->tids != NULL;
}

const char *chunk_kind_name(enum chunk_kind kind)
{
	static const char *const names[] = {
		[CHUNK_META] = "meta",	     [CHUNK_FTRACE] = "ftrace",
		[CHUNK_SAMPLES] = "samples", [CHUNK_OFF_CPU] = "off-cpu",
		[CHUNK_SPANS] = "spans",     [CHUNK_COUNTERS] = "counters",
		[CHUNK_STALLS] = "stalls",
	};
	return (size_t)kind < ARRAY_SIZE(names) ? names[kind] : "unknown";
}

const char *gap_reason_name(enum gap_reason reason)
{
	static const char *const names[] = {
		[GAP_NONE] = "none",	       [GAP_OVERRUN] = "overrun",
		[GAP_DAMAGED] = "damaged",     [GAP_RESTART] = "restart",
		[GAP_PAUSED] = "paused",       [GAP_OFFLINE] = "offline",
		[GAP_JOINED] = "joined",       [GAP_THROTTLED] = "throttled",
		[GAP_DROPPED] = "dropped",     [GAP_UNRECORDED] = "unrecorded",
		[GAP_TRUNCATED] = "truncated",
	};
	return (size_t)reason < ARRAY_SIZE(names) ? names[reason] : "unknown";
}

static struct header header_from_info(const struct chunk_info *info)
{
	return (struct header){ {
		[HEADER_KIND] = info->kind,
		[HEADER_CPU_PLUS_ONE] = (uint32_t)(info->cpu + 1),
		[HEADER_START] = info->start_ns,
		[HEADER_DURATION] = MAX(info->end_ns, info->start_ns) - info->start_ns,
		[HEADER_N_EVENTS] = info->n_events,
		[HEADER_GAP_REASON] = info->gap.reason,
		[HEADER_GAP_TID] = (uint32_t)info->gap.tid,
		[HEADER_GAP_FROM] = MIN(info->gap.from_ns, info->gap.to_ns),
		[HEADER_GAP_TO] = info->gap.to_ns,
		[HEADER_GAP_LOST] = info->gap.n_lost,
		[HEADER_SETTLED] = info->settled_ns,
		[HEADER_MACHINE] = info->machine,
	} };
}

static bool header_to_info(const struct header *header, struct chunk_info *ret)
{
	const uint64_t *f = header->fields;
	if (f[HEADER_KIND] > UINT8_MAX || f[HEADER_GAP_REASON] > UINT8_MAX ||
	    f[HEADER_CPU_PLUS_ONE] > CPUS_MAX || f[HEADER_MACHINE] > UINT16_MAX ||
	    f[HEADER_START] > TIME_MAX_NS || f[HEADER_DURATION] > TIME_MAX_NS - f[HEADER_START] ||
	    f[HEADER_GAP_FROM] > f[HEADER_GAP_TO] || f[HEADER_GAP_TO] > TIME_MAX_NS ||
	    f[HEADER_N_EVENTS] > CHUNK_PLAIN_MAX_BYTES)
		return false;

	*ret = (struct chunk_info){
		.kind = (enum chunk_kind)f[HEADER_KIND],
		.cpu = (int32_t)f[HEADER_CPU_PLUS_ONE] - 1,
		.start_ns = f[HEADER_START],
		.end_ns = f[HEADER_START] + f[HEADER_DURATION],
		.n_events = f[HEADER_N_EVENTS],
		.gap.reason = (enum gap_reason)f[HEADER_GAP_REASON],
		.gap.tid = (int32_t)f[HEADER_GAP_TID],
		.gap.from_ns = f[HEADER_GAP_FROM],
		.gap.to_ns = f[HEADER_GAP_TO],
		.gap.n_lost = f[HEADER_GAP_LOST],
		.settled_ns = f[HEADER_SETTLED],
		.machine = (uint32_t)f[HEADER_MACHINE],
	};
	return true;
}

static void header_put(const struct header *header, struct buffer *out)
{
	for (uint32_t tag = 1; tag < HEADER_FIELDS; tag++) {
		if (!header->fields[tag])
			continue;
		if (tag == HEADER_BODY_CHECK)
			packet_put_fixed32(out, tag, (uint32_t)header->fields[tag]);
		else
			wire_put_uint(out, tag, header->fields[tag]);
	}
}

static bool header_get(struct reader fields, struct header *ret)
{
	*ret = (struct header){ 0 };
	for (struct wire_field field; wire_next(&fields, &field);)
		if (field.tag < HEADER_FIELDS)
			ret->fields[field.tag] = field.value;
	return !reader_failed(&fields);
}

void trace_chunk_put(const struct trace_chunk *entry, struct buffer *out)
{
	struct header header = header_from_info(&entry->info);
	header.fields[HEADER_OFFSET] = entry->offset;
	header.fields[HEADER_SIZE] = entry->size;
	header_put(&header, out);
}

bool trace_chunk_get(struct reader fields, struct trace_chunk *ret)
{
	struct header header;
	if (!header_get(fields, &header) || !header_to_info(&header, &ret->info))
		return false;
	ret->offset = header.fields[HEADER_OFFSET];
	ret->size = header.fields[HEADER_SIZE];
	return ret->size <= CHUNK_MAX_BYTES;
}

struct chunk_codec *chunk_codec_new(void)
{
	return calloc(1, sizeof(struct chunk_codec));
}

static void codec_deinit(struct chunk_codec *codec)
{
	ZSTD_freeCCtx(codec->zstd_out);
	ZSTD_freeDCtx(codec->zstd_in);
	if (codec->has_deflater)
		deflateEnd(&codec->deflater);
	buffer_deinit(&codec->body);
	buffer_deinit(&codec->fields);
	buffer_deinit(&codec->head);
}

void chunk_codec_free(struct chunk_codec *codec)
{
	if (codec)
		codec_deinit(codec);
	free(codec);
}

/* 0 leaves a parameter as the level has it. */
struct zstd_tuning {
	int hash_log, min_match;
};

/*
 * In the columns of scheduler events, zstd's usual table mostly finds chance matches among the time
 * deltas: a tiny one took a third less time for 4% more bytes. Other events repeat the last few of
 * their kind, in runs that the level's own shortest match passes over. A small table and shorter
 * matches saved 7% of a compile's bytes, and cost a mixed server's trace 2% more.
 */
static struct zstd_tuning choose_tuning(const struct chunk_info *info, size_t plain_bytes)
{
	if (info->kind != CHUNK_FTRACE)
		return (struct zstd_tuning){ 0 };
	if (plain_bytes < info->n_events * COLUMNS_MAX_BYTES_AN_EVENT)
		return (struct zstd_tuning){ .hash_log = 8 };
	return (struct zstd_tuning){ .hash_log = 10, .min_match = 4 };
}

static bool put_zstd(struct chunk_codec *codec, struct zstd_tuning tuning, const void *plain,
		     size_t size)
{
	if (!codec->zstd_out)
		codec->zstd_out = ZSTD_createCCtx();
	size_t room = ZSTD_compressBound(size);
	uint8_t *at = buffer_reserve(&codec->body, room);
	if (!at || !codec->zstd_out)
		return false;

	ZSTD_CCtx_reset(codec->zstd_out, ZSTD_reset_session_only);
	ZSTD_CCtx_setParameter(codec->zstd_out, ZSTD_c_compressionLevel, ZSTD_LEVEL);
	ZSTD_CCtx_setParameter(codec->zstd_out, ZSTD_c_hashLog, tuning.hash_log);
	ZSTD_CCtx_setParameter(codec->zstd_out, ZSTD_c_minMatch, tuning.min_match);
	size_t written = ZSTD_compress2(codec->zstd_out, at, room, plain, size);
	if (ZSTD_isError(written))
		return false;
	codec->body.size += written;
	return true;
}

static bool put_deflate(struct chunk_codec *codec, const void *plain, size_t size)
{
	z_stream *stream = &codec->deflater;
	if (!codec->has_deflater)
		codec->has_deflater = deflateInit(stream, DEFLATE_LEVEL) == Z_OK;
	if (!codec->has_deflater || deflateReset(stream) != Z_OK)
		return false;

	stream->next_in = plain;
	stream->avail_in = (uInt)size;
	stream->avail_out = (uInt)deflateBound(stream, size);
	stream->next_out = buffer_reserve(&codec->body, stream->avail_out);
	if (!stream->next_out || deflate(stream, Z_FINISH) != Z_STREAM_END)
		return false;
	codec->body.size += stream->total_out;
	return true;
}

/* Leaves the one packet that wraps `plain` in codec->body. */
static bool compress_body(struct chunk_codec *codec, const struct chunk_info *info, bool zstd,
			  const void *plain, size_t size)
{
	buffer_clear(&codec->body);
	size_t packet = wire_begin(&codec->body, TRACE_PACKET);
	size_t field = wire_begin(&codec->body, zstd ? PACKET_ZSTD : PACKET_DEFLATED);
	bool done = zstd ? put_zstd(codec, choose_tuning(info, size), plain, size)
			 : put_deflate(codec, plain, size);
	wire_end(&codec->body, field);
	wire_end(&codec->body, packet);
	return done && !codec->body.failed;
}

int chunk_seal(struct chunk_codec *codec, Tracedd__Compression compression,
	       const struct chunk_info *info, const void *plain, size_t plain_bytes,
	       struct chunk **ret, struct error *err)
{
	if (plain_bytes > CHUNK_PLAIN_MAX_BYTES)
		return error_say(err, -EFBIG, "a chunk of %zu bytes is past the limit of 16 MiB",
				 plain_bytes);
	if (plain_bytes == 0)
		compression = TRACEDD__COMPRESSION__COMPRESSION_NONE;

	const void *body = plain;
	size_t body_bytes = plain_bytes;
	if (compression != TRACEDD__COMPRESSION__COMPRESSION_NONE) {
		bool zstd = compression == TRACEDD__COMPRESSION__COMPRESSION_ZSTD;
		if (!compress_body(codec, info, zstd, plain, plain_bytes))
			return error_no_memory(err);
		body = codec->body.data;
		body_bytes = codec->body.size;
	}

	struct header header = header_from_info(info);
	header.fields[HEADER_COMPRESSION] = compression;
	header.fields[HEADER_BODY_BYTES] = body_bytes;
	header.fields[HEADER_PLAIN_BYTES] = plain_bytes;
	header.fields[HEADER_BODY_CHECK] = packet_checksum(0, body, body_bytes);
	buffer_clear(&codec->fields);
	buffer_clear(&codec->head);
	header_put(&header, &codec->fields);
	packet_put_checked(&codec->head, PACKET_CHUNK, codec->fields.data, codec->fields.size);

	_cleanup_(chunk_freep) struct chunk *chunk = calloc(1, sizeof(*chunk));
	if (!chunk || codec->fields.failed || codec->head.failed)
		return error_no_memory(err);
	if (!header_to_info(&header, &chunk->info))
		return error_say(err, -ERANGE, "a chunk's CPU or time is out of range");
	chunk->size = codec->head.size + body_bytes;
	chunk->bytes = malloc(chunk->size);
	if (!chunk->bytes)
		return error_no_memory(err);
	memcpy(chunk->bytes, codec->head.data, codec->head.size);
	if (body_bytes)
		memcpy(chunk->bytes + codec->head.size, body, body_bytes);

	*ret = take_ptr(chunk);
	return 0;
}

static void put_loss_marker(enum chunk_kind kind, uint32_t cpu, const struct gap *gap,
			    struct buffer *out)
{
	/* Perfetto's marker says that a whole CPU's events were lost. */
	bool in_ftrace = kind == CHUNK_FTRACE && gap->tid == 0 && gap->reason != GAP_OFFLINE &&
			 gap->reason != GAP_UNRECORDED;
	bool in_samples = (kind == CHUNK_SAMPLES || kind == CHUNK_OFF_CPU) && gap->n_lost > 0;
	if (!in_ftrace && !in_samples)
		return;

	size_t packet = wire_begin(out, TRACE_PACKET);
	wire_put_uint(out, PACKET_SEQUENCE_ID, SEQUENCE_STATELESS);
	if (in_ftrace) {
		size_t bundle = wire_begin(out, PACKET_FTRACE_EVENTS);
		wire_put_uint(out, BUNDLE_CPU, cpu);
		wire_put_uint(out, BUNDLE_LOST_EVENTS, 1);
		wire_end(out, bundle);
	} else {
		wire_put_uint(out, PACKET_TIMESTAMP, gap->to_ns);
		size_t sample = wire_begin(out, PACKET_PERF_SAMPLE);
		wire_put_uint(out, SAMPLE_CPU, cpu);
		wire_put_uint(out, SAMPLE_RECORDS_LOST, gap->n_lost);
		wire_end(out, sample);
	}
	wire_end(out, packet);
}

int chunk_new_gap(enum chunk_kind kind, int32_t cpu, const struct gap *gap, struct chunk **ret,
		  struct error *err)
{
	_cleanup_buffer_ struct buffer plain = { 0 };
	put_loss_marker(kind, (uint32_t)MAX(cpu, 0), gap, &plain);
	if (plain.failed)
		return error_no_memory(err);

	struct chunk_info info = {
		.kind = kind,
		.cpu = cpu,
		.start_ns = MIN(gap->from_ns, gap->to_ns),
		.end_ns = gap->to_ns,
		.gap = *gap,
	};
	_cleanup_(codec_deinit) struct chunk_codec codec = { 0 };
	return chunk_seal(&codec, TRACEDD__COMPRESSION__COMPRESSION_NONE, &info, plain.data,
			  plain.size, ret, err);
}

/* Moves `r` past the header's packet. */
static int parse_header(struct reader *r, struct header *header, struct chunk_info *info,
			struct error *err)
{
	size_t size = reader_left(r);
	bool framed = size == 0 || *r->at == WIRE_KEY(TRACE_PACKET, WIRE_BYTES);
	struct reader packet, fields;
	bool whole = framed && packet_next(r, &packet);
	if (framed && !whole && size < CHUNK_HEADER_MAX_BYTES)
		return error_say(err, -ENODATA, "the chunk is cut short");

	if (!whole || reader_offset(r) > CHUNK_HEADER_MAX_BYTES ||
	    !packet_get_checked(packet, PACKET_CHUNK, &fields) || !header_get(fields, header) ||
	    !header_to_info(header, info) ||
	    header->fields[HEADER_PLAIN_BYTES] > CHUNK_PLAIN_MAX_BYTES ||
	    header->fields[HEADER_BODY_BYTES] > CHUNK_MAX_BYTES - CHUNK_HEADER_MAX_BYTES)
		return error_say(err, -EBADMSG, "the chunk's header is damaged");
	return 0;
}

int chunk_peek(const void *bytes, size_t size, struct chunk_info *ret_info, size_t *ret_chunk_bytes,
	       struct error *err)
{
	struct reader r = reader_over(bytes, size);
	struct header header;
	struct chunk_info info;
	int result = parse_header(&r, &header, &info, err);
	if (result < 0)
		return result;
	*ret_info = info;
	*ret_chunk_bytes = reader_offset(&r) + header.fields[HEADER_BODY_BYTES];
	return 0;
}

int chunk_parse(const void *bytes, size_t size, struct chunk_info *ret_info,
		size_t *ret_chunk_bytes, struct error *err)
{
	int r = chunk_peek(bytes, size, ret_info, ret_chunk_bytes, err);
	if (r >= 0 && *ret_chunk_bytes > size)
		return error_say(err, -ENODATA, "the chunk is cut short");
	return r;
}

static int find_body(const void *bytes, size_t size, struct header *header, struct reader *ret,
		     struct error *err)
{
	struct reader chunk = reader_over(bytes, size);
	struct chunk_info info;
	int r = parse_header(&chunk, header, &info, err);
	if (r < 0)
		return -EBADMSG;

	struct reader body = reader_slice(&chunk, header->fields[HEADER_BODY_BYTES]);
	if (reader_failed(&body))
		return error_say(err, -EBADMSG, "the chunk is cut short");
	if (packet_checksum(0, body.at, reader_left(&body)) != header->fields[HEADER_BODY_CHECK])
		return error_say(err, -EBADMSG, "the chunk is damaged: its checksum is wrong");
	if (header->fields[HEADER_COMPRESSION] > TRACEDD__COMPRESSION__COMPRESSION_NONE)
		return error_say(err, -EBADMSG,
				 "the chunk's compression is unknown; use a newer tracectl");
	*ret = body;
	return 0;
}

int chunk_verify(const void *bytes, size_t size, Tracedd__Compression *ret_compression,
		 struct error *err)
{
	struct header header;
	struct reader body;
	int r = find_body(bytes, size, &header, &body, err);
	if (r >= 0)
		*ret_compression = (Tracedd__Compression)header.fields[HEADER_COMPRESSION];
	return r;
}

/* True if the body gives exactly `size` bytes. */
static bool expand_body(struct chunk_codec *codec, uint64_t compression, struct reader body,
			uint8_t *to, size_t size)
{
	if (compression == TRACEDD__COMPRESSION__COMPRESSION_NONE) {
		memcpy(to, body.at, MIN(size, reader_left(&body)));
		return size == reader_left(&body);
	}

	bool zstd = compression == TRACEDD__COMPRESSION__COMPRESSION_ZSTD;
	struct reader packet;
	struct wire_field field;
	if (!packet_next(&body, &packet) ||
	    !packet_find(packet, zstd ? PACKET_ZSTD : PACKET_DEFLATED, &field))
		return false;
	if (zstd)
		return ZSTD_decompressDCtx(codec->zstd_in, to, size, field.bytes.at,
					   reader_left(&field.bytes)) == size;
	uLongf written = size;
	return uncompress(to, &written, field.bytes.at, reader_left(&field.bytes)) == Z_OK &&
	       written == size;
}

int chunk_open(struct chunk_codec *codec, const void *bytes, size_t size, struct buffer *plain,
	       struct error *err)
{
	buffer_clear(plain);
	struct header header;
	struct reader body;
	int r = find_body(bytes, size, &header, &body, err);
	if (r < 0)
		return r;

	if (!codec->zstd_in)
		codec->zstd_in = ZSTD_createDCtx();
	size_t plain_bytes = header.fields[HEADER_PLAIN_BYTES];
	uint8_t *to = buffer_reserve(plain, plain_bytes);
	if (!to || !codec->zstd_in)
		return error_no_memory(err);
	if (!expand_body(codec, header.fields[HEADER_COMPRESSION], body, to, plain_bytes))
		return error_say(err, -EBADMSG, "the chunk is damaged: it does not decompress");
	plain->size = plain_bytes;
	return 0;
}
