/*
 * An open trace file. Opening reads the index, or scans when there is none, and loads the META
 * chunks. Any number of threads may then read its chunks.
 *
 * There is one policy for what cannot be read: it is a gap, like those that the recorder wrote.
 * What a cut or a lost chunk header may hide is a gap from the start. Damage within a chunk shows
 * when the chunk is read: reading marks it, and trace_file_apply_damage() makes it a gap.
 */
#pragma once

#include "common/ftrace/catalog.h"
#include "common/trace/task_table.h"
#include "common/trace/trace_writer.h"
#include "common/trace/wall_clock.h"

#define TRACE_MACHINES_MAX 256

enum chunk_state {
	CHUNK_SOUND, /* as far as is known */
	CHUNK_MARKED,
	CHUNK_REPLACED, /* by a gap */
};

/* Of a merged file with several machines, it shows one. */
struct trace_file {
	Tracedd__Header *header; /* its host, clocks and spec are never NULL */
	Tracedd__Closing *closing; /* NULL if it has none */
	uint64_t start_ns, end_ns; /* inclusive; only a span or a wait may begin earlier */
	bool truncated;
	uint64_t n_damaged, first_damaged_offset; /* chunks and stretches that became gaps */
	struct trace_totals totals;
	struct trace_chunk *chunks; /* in file order, META included */
	size_t n_chunks;
	_Atomic uint8_t *chunk_states; /* an enum chunk_state for each */
	struct chunk_info *unlisted; /* the gaps that stand for no chunk of the list */
	size_t n_unlisted, unlisted_capacity;
	struct catalog *catalog;
	struct task_table *tasks;
	int fd;

	struct clock_reading *clocks; /* in time order; none if the wall-clock time is unknown */
	size_t n_clocks, clocks_capacity;
	Tracedd__Header *machines[TRACE_MACHINES_MAX];
	size_t n_machines;
	uint32_t machine; /* the one that is shown */
};

/* "-" is stdin. Logs a warning if the file is cut short, damaged, or has further machines. */
_must_check_ int trace_file_open(const char *path, struct trace_file **ret, struct error *err);
/* Quietly, and one machine: by its host name or number, or the first for NULL. */
_must_check_ int trace_file_open_machine(const char *path, const char *machine,
					 struct trace_file **ret, struct error *err);
/* Another machine of a file that is open. */
_must_check_ int trace_file_open_sibling(const struct trace_file *file, uint32_t machine,
					 struct trace_file **ret, struct error *err);
void trace_file_warn(const struct trace_file *file, const char *path);
/* Quietly, through a duplicate of `fd`. */
_must_check_ int trace_file_open_fd(int fd, struct trace_file **ret, struct error *err);
void trace_file_free(struct trace_file *file);
DEFINE_CLEANUP(struct trace_file *, trace_file_free);

/* For a live stream: a file without chunks, which takes `header`, and is told each META chunk. */
struct trace_file *trace_file_new(Tracedd__Header *header);
_must_check_ int trace_file_load_meta(struct trace_file *file, struct reader packets,
				      struct error *err);

/* Only the header, from the first packets; free it with message_free(). */
_must_check_ int trace_file_read_header(int fd, Tracedd__Header **ret, struct error *err);

/* Replaces the content of `out` with the chunk's packets. 1, or 0 with none if it is damaged. */
_must_check_ int trace_file_read(const struct trace_file *file, size_t index,
				 struct chunk_codec *codec, struct buffer *out, struct error *err);
/* For a chunk whose packets make no sense. Any thread may call it. */
void trace_file_mark_damaged(const struct trace_file *file, size_t index);
/* Marks the chunks whose checksum is wrong, of those within the range that hold no events. */
_must_check_ int trace_file_check_others(const struct trace_file *file, struct time_range range,
					 struct error *err);
/*
 * Replaces the marked chunks by gaps, with a warning; nobody may be reading. True if there were
 * any: what was worked out without knowing those gaps must be worked out again.
 */
bool trace_file_apply_damage(struct trace_file *file);

/* Every gap, as the `gap`, `kind` and `cpu` of a chunk_info. Start with *at = 0. */
const struct chunk_info *trace_file_next_gap(const struct trace_file *file, size_t *at);
#define trace_file_foreach_gap(info, file) \
	for (size_t at_ = 0, once_ = 1; once_; once_ = 0) \
		for (const struct chunk_info *info; (info = trace_file_next_gap(file, &at_));)

/* For copying and testing: the chunk as it is stored, or its packets. Damage gives -EBADMSG. */
_must_check_ int trace_file_read_sealed(const struct trace_file *file, size_t index,
					struct buffer *out, struct error *err);
_must_check_ int trace_file_read_plain(const struct trace_file *file, size_t index,
				       struct chunk_codec *codec, struct buffer *out,
				       struct error *err);

static inline struct wall_clock trace_file_clock(const struct trace_file *file)
{
	return (struct wall_clock){ file->clocks, file->n_clocks };
}

/* Whether it is from this machine's present boot, so that its pids mean something. */
bool trace_file_is_of_this_boot(const struct trace_file *file);

/* What the wall clock showed at a trace time, and back. */
uint64_t trace_file_realtime_ns(const struct trace_file *file, uint64_t ts_ns);
uint64_t trace_file_boot_ns(const struct trace_file *file, uint64_t realtime_ns);
