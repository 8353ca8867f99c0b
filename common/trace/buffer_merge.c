#include "common/trace/buffer_merge.h"

#include "common/base/cpu_set.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/ftrace/chunker.h"
#include "common/trace/converted_input.h"

/*
 * A tracepoint writes to each buffer in turn, and each reads the clock anew. Between two copies
 * there can be an interrupt's events, or a while in which the host ran another virtual CPU.
 */
#define COPY_WITHIN_EVENTS 256
#define COPY_WITHIN_NS (100 * NS_PER_MS)

/* What one buffer holds of one CPU. */
struct input {
	uint64_t buffer;
	struct trace_chunk *chunks; /* in the temporary file */
	size_t n_chunks, capacity, n_opened;

	struct buffer plain;
	struct event_cursor *cursor;
	const struct gap *gap; /* comes next, if set */
	const struct event *event; /* comes next otherwise; NULL at the end */
	bool has_recent[COPY_WITHIN_EVENTS]; /* it has given its copy of that recent event */
};

struct cpu_inputs {
	struct input *inputs;
	size_t n_inputs, capacity;
};

struct buffer_merge {
	int fd;
	uint64_t size_bytes;
	struct cpu_inputs cpus[CPUS_MAX];
};

/* The CPU that is being written. */
struct timeline {
	struct chunk_sink sink;
	int fd;
	struct input *inputs;
	size_t n_inputs;
	struct trace_writer *writer;
	struct chunker chunker;
	const struct catalog_entry *by_tag[TAG_EVENT_TYPED_LIMIT]; /* the latest of each */
	int32_t running_tid;

	struct {
		uint64_t hash, ts_ns;
	} recent[COPY_WITHIN_EVENTS];
	uint64_t n_kept;

	int result; /* of the sink */
	struct error *err;
};

struct buffer_merge *buffer_merge_new(void)
{
	struct buffer_merge *merge = calloc(1, sizeof(*merge));
	if (merge)
		merge->fd = -1;
	return merge;
}

static void cpu_inputs_deinit(struct cpu_inputs *cpu)
{
	for (size_t i = 0; i < cpu->n_inputs; i++) {
		free(cpu->inputs[i].chunks);
		buffer_deinit(&cpu->inputs[i].plain);
		event_cursor_free(cpu->inputs[i].cursor);
	}
	free(cpu->inputs);
	*cpu = (struct cpu_inputs){ 0 };
}

void buffer_merge_free(struct buffer_merge *merge)
{
	if (!merge)
		return;
	array_foreach(cpu, merge->cpus)
		cpu_inputs_deinit(cpu);
	closep(&merge->fd);
	free(merge);
}

int buffer_merge_add(struct buffer_merge *merge, uint64_t buffer, const struct chunk *chunk,
		     struct error *err)
{
	struct cpu_inputs *cpu = &merge->cpus[chunk->info.cpu];
	size_t at = 0;
	while (at < cpu->n_inputs && cpu->inputs[at].buffer != buffer)
		at++;
	if (at == MERGE_BUFFERS_PER_CPU_MAX)
		return error_say(err, -E2BIG, "CPU %d has events in more than %d buffers",
				 chunk->info.cpu, MERGE_BUFFERS_PER_CPU_MAX);
	if (!array_reserve(cpu->inputs, cpu->capacity, at + 1))
		return error_no_memory(err);
	if (at == cpu->n_inputs)
		cpu->inputs[cpu->n_inputs++] = (struct input){ .buffer = buffer };

	struct input *input = &cpu->inputs[at];
	if (!array_reserve(input->chunks, input->capacity, input->n_chunks + 1))
		return error_no_memory(err);
	if (merge->fd < 0)
		merge->fd = temporary_file_open(err);
	if (merge->fd < 0)
		return merge->fd;
	int r = fd_write_all(merge->fd, chunk->bytes, chunk->size);
	if (r < 0)
		return error_cure(err, error_set(err, r, "writing to a temporary file"),
				  "name another folder in TMPDIR");

	input->chunks[input->n_chunks++] =
		(struct trace_chunk){ chunk->info, merge->size_bytes, chunk->size };
	merge->size_bytes += chunk->size;
	return 0;
}

static int open_next_chunk(struct timeline *timeline, struct input *input)
{
	const struct trace_chunk *chunk = &input->chunks[input->n_opened++];
	_cleanup_free_ void *sealed = malloc(chunk->size);
	if (!sealed)
		return error_no_memory(timeline->err);
	int r = fd_read_at(timeline->fd, sealed, chunk->size, chunk->offset);
	if (r < 0)
		return error_set(timeline->err, r, "reading a temporary file");
	r = chunk_open(trace_writer_codec(timeline->writer), sealed, chunk->size, &input->plain,
		       timeline->err);
	if (r < 0)
		return r;

	event_cursor_start(input->cursor, reader_over(input->plain.data, input->plain.size));
	input->gap = chunk->info.gap.reason != GAP_NONE ? &chunk->info.gap : NULL;
	return 0;
}

/* Moves on to the input's next gap or event. */
static int advance(struct timeline *timeline, struct input *input)
{
	for (input->gap = NULL; !input->gap;) {
		int r = input->n_opened > 0
				? event_cursor_next(input->cursor, &input->event, timeline->err)
				: 0;
		if (r != 0)
			return MIN(r, 0);
		input->event = NULL;
		if (input->n_opened == input->n_chunks)
			return 0;
		r = open_next_chunk(timeline, input);
		if (r < 0)
			return r;
	}
	return 0;
}

static uint64_t next_ns(const struct input *input)
{
	return input->gap ? input->gap->from_ns : input->event->ts_ns;
}

static struct input *earliest_input(const struct timeline *timeline)
{
	struct input *earliest = NULL;
	for (size_t i = 0; i < timeline->n_inputs; i++) {
		struct input *input = &timeline->inputs[i];
		if ((input->gap || input->event) &&
		    (!earliest || next_ns(input) < next_ns(earliest)))
			earliest = input;
	}
	return earliest;
}

static uint64_t hash_with(uint64_t hash, uint64_t more)
{
	return text_hash((uint64_t[]){ hash, more }, 2 * sizeof(uint64_t));
}

static uint64_t hash_values(uint64_t hash, const struct value *values, size_t n_values)
{
	for (const struct value *value = values; value < values + n_values; value++) {
		if (value->kind == VALUE_INT || value->kind == VALUE_UINT)
			hash = hash_with(hash, value->u);
		else if (value->kind == VALUE_TEXTS)
			hash = hash_values(hash, value->data, value->n);
		else if (value->kind == VALUE_TEXT || value->kind == VALUE_BYTES)
			hash = hash_with(hash, text_hash(value->data, value->n));
		else
			hash = hash_with(hash, text_hash(value->data, value->n * sizeof(uint64_t)));
	}
	return hash;
}

/*
 * Whether another buffer has given the same event just before. Each event stands for at most one
 * of each buffer, so a run of equal events keeps its length.
 */
static bool is_copy(struct timeline *timeline, struct input *input, const struct event *event)
{
	/* A marker reaches only the buffer that it was written to. */
	if (text_equal(event->type->full_name, "ftrace/print"))
		return false;

	uint64_t hash = hash_values(hash_with(event->type->index, (uint32_t)event->tid),
				    event->values, event->type->n_fields);
	for (uint64_t back = 1; back <= MIN(timeline->n_kept, COPY_WITHIN_EVENTS); back++) {
		size_t at = (timeline->n_kept - back) % COPY_WITHIN_EVENTS;
		if (event->ts_ns > timeline->recent[at].ts_ns + COPY_WITHIN_NS)
			break;
		if (timeline->recent[at].hash == hash && !input->has_recent[at]) {
			input->has_recent[at] = true;
			return true;
		}
	}

	size_t at = timeline->n_kept++ % COPY_WITHIN_EVENTS;
	timeline->recent[at].hash = hash;
	timeline->recent[at].ts_ns = event->ts_ns;
	for (size_t i = 0; i < timeline->n_inputs; i++)
		timeline->inputs[i].has_recent[at] = &timeline->inputs[i] == input;
	return false;
}

static void take_event(struct timeline *timeline, struct input *input)
{
	struct event event = *input->event;
	if (event.tid == EVENT_TID_UNKNOWN)
		event.tid = timeline->running_tid;
	if (event.tid == EVENT_TID_UNKNOWN || is_copy(timeline, input, &event))
		return;

	/* Within a chunk, a typed tag can mean only one type. */
	struct chunk_codec *codec = trace_writer_codec(timeline->writer);
	const struct catalog_entry *entry = catalog_entry_of(event.type);
	const struct catalog_entry **meaning = &timeline->by_tag[entry->typed.tag];
	if (entry->typed.tag && *meaning && *meaning != entry)
		chunker_seal(&timeline->chunker, codec);
	*meaning = entry;
	chunker_add(&timeline->chunker, &event);
	chunker_seal_if_full(&timeline->chunker, codec);

	int next_tid = entry->typed.tag == TAG_EVENT_SWITCH
			       ? entry->typed.position_by_tag[SWITCH_NEXT_PID]
			       : -1;
	if (next_tid >= 0)
		timeline->running_tid = (int32_t)event.values[next_tid].i;
}

/* It gets a chunk to itself, since the other buffers may have events within it. */
static void take_gap(struct timeline *timeline, const struct gap *gap)
{
	struct chunk_codec *codec = trace_writer_codec(timeline->writer);
	chunker_add_gap(&timeline->chunker, codec, *gap);
	chunker_seal(&timeline->chunker, codec);
	timeline->running_tid = EVENT_TID_UNKNOWN;
}

static void write_chunk(struct chunk_sink *sink, struct chunk *chunk)
{
	struct timeline *timeline = container_of(sink, struct timeline, sink);
	if (timeline->result >= 0)
		timeline->result = trace_writer_add(timeline->writer, &chunk->info, chunk->bytes,
						    chunk->size, timeline->err);
	chunk_free(chunk);
}

static int write_timeline(struct timeline *timeline, const struct catalog *catalog)
{
	int r = 0;
	for (size_t i = 0; i < timeline->n_inputs && r >= 0; i++) {
		struct input *input = &timeline->inputs[i];
		input->cursor = event_cursor_new(catalog);
		r = input->cursor ? advance(timeline, input) : error_no_memory(timeline->err);
	}

	for (struct input *input; r >= 0 && (input = earliest_input(timeline));) {
		if (input->gap)
			take_gap(timeline, input->gap);
		else
			take_event(timeline, input);
		r = timeline->result < 0 ? timeline->result : advance(timeline, input);
	}
	if (r < 0)
		return r;
	chunker_seal(&timeline->chunker, trace_writer_codec(timeline->writer));
	return timeline->result;
}

int buffer_merge_write(struct buffer_merge *merge, const struct catalog *catalog,
		       Tracedd__Compression compression, struct trace_writer *writer,
		       struct error *err)
{
	int r = 0;
	for (uint32_t cpu = 0; cpu < CPUS_MAX && r >= 0; cpu++) {
		if (merge->cpus[cpu].n_inputs == 0)
			continue;
		struct timeline timeline = {
			.sink.put = write_chunk,
			.fd = merge->fd,
			.inputs = merge->cpus[cpu].inputs,
			.n_inputs = merge->cpus[cpu].n_inputs,
			.writer = writer,
			.running_tid = EVENT_TID_UNKNOWN,
			.err = err,
		};
		chunker_init(&timeline.chunker, cpu, PAST_NONE, compression, &timeline.sink, 0);
		r = write_timeline(&timeline, catalog);
		chunker_deinit(&timeline.chunker);
		cpu_inputs_deinit(&merge->cpus[cpu]);
	}
	return r;
}
