/*
 * A chunk is what one source produced in a stretch of time: framed TracePackets, compressed, behind
 * a private header. It decodes with only the file's META chunks, so rings evict chunks, `cut`
 * selects them and reports decode them in parallel. Chunks may overlap in time.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/base/reader.h"
#include "common/chunk/task_note.h"
#include "protos/session.pb-c.h"

#define CHUNK_PLAIN_MAX_BYTES (16 * MIB)
#define CHUNK_HEADER_MAX_BYTES 512
#define CHUNK_MAX_BYTES (CHUNK_PLAIN_MAX_BYTES + MIB)
#define CHUNK_NO_CPU (-1)

/* The numbers of these enums are part of the file format. */
enum chunk_kind {
	CHUNK_META = 0, /* event types, tasks, clocks, symbols */
	CHUNK_FTRACE = 1,
	CHUNK_SAMPLES = 2,
	CHUNK_OFF_CPU = 3,
	CHUNK_SPANS = 4,
	CHUNK_COUNTERS = 5,
	CHUNK_STALLS = 6, /* incidents, and readings of cgroups and disks */
	N_CHUNK_KINDS,
};

enum gap_reason {
	GAP_NONE = 0,
	GAP_OVERRUN = 1, /* the kernel's buffer was full */
	GAP_DAMAGED = 2, /* a page or record made no sense */
	GAP_RESTART = 3, /* the daemon was away */
	GAP_PAUSED = 4, /* --max-rate */
	GAP_OFFLINE = 5, /* the CPU was */
	GAP_JOINED = 6, /* a task entered the unit or cgroup before we noticed */
	GAP_THROTTLED = 7, /* by the kernel, or by a sender's rate limit */
	GAP_DROPPED = 8, /* by tracedd: a full queue, no memory, a full disk */
	GAP_UNRECORDED = 9, /* between two files that were merged */
	GAP_TRUNCATED = 10, /* the file was cut short before this arrived */
};

/* Data of the chunk's kind and CPU is missing between two times. */
struct gap {
	enum gap_reason reason;
	int32_t tid; /* the only task concerned, or 0 for all */
	uint64_t from_ns, to_ns;
	uint64_t n_lost; /* 0 if unknown */
};

struct chunk_info {
	enum chunk_kind kind;
	int32_t cpu;
	uint64_t start_ns, end_ns; /* enclose its events and its gap, inclusively */
	uint64_t n_events; /* or samples, or spans */
	struct gap gap; /* at most one, before the chunk's events */
	uint64_t settled_ns; /* in a live stream: no earlier ftrace event follows this chunk */
	uint32_t machine; /* 0, but for the further hosts of a merged file */
};

/* The gap that stands for a chunk that cannot be read. */
static inline struct gap chunk_info_as_damage(const struct chunk_info *info)
{
	return (struct gap){ .reason = GAP_DAMAGED,
			     .from_ns = info->start_ns,
			     .to_ns = info->end_ns,
			     .n_lost = info->n_events + info->gap.n_lost };
}

struct chunk {
	struct chunk_info info;
	uint8_t *bytes; /* as they stand in a file, header included */
	size_t size;

	/* For whoever keeps the task histories; heap arrays that the chunk owns. Not in `bytes`. */
	int32_t *tids; /* each thread that the chunk mentions */
	size_t n_tids;
	struct task_note *notes;
	size_t n_notes;

	struct chunk *next; /* for the queue that holds it */
};

void chunk_free(struct chunk *chunk);
DEFINE_CLEANUP(struct chunk *, chunk_free);

/* Lists the ids of a set as the threads that it mentions. False when memory is out. */
struct id_map;
_must_check_ bool chunk_set_tids(struct chunk *chunk, const struct id_map *tids);

/* Where a producer leaves its chunks. `put` takes ownership and never blocks. */
struct chunk_sink {
	void (*put)(struct chunk_sink *sink, struct chunk *chunk);
};

const char *chunk_kind_name(enum chunk_kind kind);
const char *gap_reason_name(enum gap_reason reason);

/* Compression state, made on first use and then kept. One for each thread. */
struct chunk_codec;
struct chunk_codec *chunk_codec_new(void);
void chunk_codec_free(struct chunk_codec *codec);
DEFINE_CLEANUP(struct chunk_codec *, chunk_codec_free);

/* `plain` is a run of whole framed packets, and may be empty. */
_must_check_ int chunk_seal(struct chunk_codec *codec, Tracedd__Compression compression,
			    const struct chunk_info *info, const void *plain, size_t plain_bytes,
			    struct chunk **ret, struct error *err);

/* A chunk that holds only a gap, marked so that Perfetto reports it too where it can. */
_must_check_ int chunk_new_gap(enum chunk_kind kind, int32_t cpu, const struct gap *gap,
			       struct chunk **ret, struct error *err);

/* Reads the header at the start of `bytes`. -ENODATA if the chunk is not all there yet. */
_must_check_ int chunk_parse(const void *bytes, size_t size, struct chunk_info *ret_info,
			     size_t *ret_chunk_bytes, struct error *err);

/* The same, but content with the header alone. */
_must_check_ int chunk_peek(const void *bytes, size_t size, struct chunk_info *ret_info,
			    size_t *ret_chunk_bytes, struct error *err);

/* Replaces the content of `plain` with the chunk's packets. Damage gives -EBADMSG. */
_must_check_ int chunk_open(struct chunk_codec *codec, const void *bytes, size_t size,
			    struct buffer *plain, struct error *err);

/* Checks a whole chunk for damage, without decompressing it. */
_must_check_ int chunk_verify(const void *bytes, size_t size, Tracedd__Compression *ret_compression,
			      struct error *err);

/* A chunk and its place in a file: an entry of the index. */
struct trace_chunk {
	struct chunk_info info;
	uint64_t offset, size;
};

void trace_chunk_put(const struct trace_chunk *entry, struct buffer *out);
_must_check_ bool trace_chunk_get(struct reader fields, struct trace_chunk *ret);
