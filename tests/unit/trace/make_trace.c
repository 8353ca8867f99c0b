/*
 * Writes a trace to stdout from a script on stdin, through the real transcoder and writer, so that
 * tests can have files with any content. tests/lib/synthetic.py writes the scripts. A line is a
 * verb and its arguments, each either a number or `x` and hex digits.
 */
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/ftrace/transcoder.h"
#include "common/spans/span_packets.h"
#include "common/trace/chunk_trim.h"
#include "common/trace/task_table.h"

#define ARGUMENTS_MAX 10
#define N_CPUS 8

struct argument {
	uint64_t number;
	char *bytes; /* with a NUL behind them */
	size_t size;
};

struct maker {
	struct chunk_sink sink;
	struct error err;
	uint64_t start_ns;
	Tracedd__Compression compression;
	struct trace_writer *writer;
	struct catalog *catalog;
	struct kernel_names *names;
	struct plan_set *plans;
	struct transcoder *cpus[N_CPUS];
	struct task_table *tasks;
	struct span_writer spans;
	struct buffer meta;
};

static void check(struct maker *maker, int result)
{
	if (result >= 0)
		return;
	log_error("%s", maker->err.text);
	exit(1);
}

/* Scripts give the lifetime events in time order. */
static void take_chunk(struct chunk_sink *sink, struct chunk *chunk)
{
	struct maker *maker = container_of(sink, struct maker, sink);
	for (size_t i = 0; i < chunk->n_notes; i++)
		check(maker, task_table_apply(maker->tasks, &chunk->notes[i]));
	check(maker, trace_writer_add(maker->writer, &chunk->info, chunk->bytes, chunk->size,
				      &maker->err));
	chunk_free(chunk);
}

static void write_meta(struct maker *maker)
{
	check(maker, trace_writer_add_meta(maker->writer, maker->meta.data, maker->meta.size,
					   &maker->err));
	buffer_clear(&maker->meta);
}

/* HEADER HEADER_PAGE */
static void do_open(struct maker *maker, const struct argument *a)
{
	_cleanup_message_ Tracedd__Header *header =
		tracedd__header__unpack(NULL, a[0].size, (uint8_t *)a[0].bytes);
	check(maker, trace_writer_new(STDOUT_FILENO, header, &maker->writer, &maker->err));
	maker->start_ns = header->start_ns;
	maker->compression = header->spec->compression;
	maker->catalog = catalog_new();
	maker->tasks = task_table_new();
	maker->names = kernel_names_new_recorded("x86_64", NULL, NULL);
	check(maker, plan_set_new(a[1].bytes, a[1].size, maker->catalog, maker->names,
				  &maker->plans, &maker->err));
}

/* GROUP TEXT */
static void do_format(struct maker *maker, const struct argument *a)
{
	_cleanup_(format_freep) struct format *format = NULL;
	check(maker, format_parse(a[0].bytes, a[1].bytes, a[1].size, &format, &maker->err));
	check(maker, plan_set_add(maker->plans, format, 0, &maker->err));
}

static void do_catalog(struct maker *maker, const struct argument *a)
{
	catalog_put_packets(maker->catalog, &maker->meta);
	write_meta(maker);
}

/* TID PID PPID NS_PID NAME CGROUP PACKED_CONTAINER */
static void do_task(struct maker *maker, const struct argument *a)
{
	struct task *task = task_table_add(maker->tasks, (int32_t)a[0].number, 0);
	task->pid = (int32_t)a[1].number;
	task->ppid = (int32_t)a[2].number;
	task->ns_pid = (int32_t)a[3].number;
	check(maker, task_table_set_name(maker->tasks, task, 0, a[4].bytes));
	struct task_label cgroup = { 0, a[5].bytes, *a[6].bytes ? a[6].bytes : NULL };
	check(maker,
	      task_table_set_label(maker->tasks, task, &task->cgroups, cgroup, TASK_LABELS_MAX));
}

/* CPU PAGE COUNT STEP_NS: the page COUNT times, each STEP_NS later; then the chunk ends. */
static void do_page(struct maker *maker, const struct argument *a)
{
	struct transcoder **transcoder = &maker->cpus[a[0].number % N_CPUS];
	if (!*transcoder)
		*transcoder = transcoder_new(&(struct transcoder_setup){
			.plans = maker->plans,
			.cpu = (uint32_t)a[0].number,
			.compression = maker->compression,
			.sink = &maker->sink,
			.since_ns = maker->start_ns,
		});

	struct chunk_codec *codec = trace_writer_codec(maker->writer);
	for (uint64_t i = 0, ts_ns; i < a[2].number; i++) {
		transcoder_feed(*transcoder, codec, (uint8_t *)a[1].bytes, a[1].size);
		memcpy(&ts_ns, a[1].bytes, sizeof(ts_ns));
		ts_ns += a[3].number;
		memcpy(a[1].bytes, &ts_ns, sizeof(ts_ns));
	}
	transcoder_flush(*transcoder, codec);
}

/* TID START_NS END_NS NAME PROVIDER */
static void do_span(struct maker *maker, const struct argument *a)
{
	struct span span = {
		.kind = SPAN_THREAD,
		.pid = (int32_t)a[0].number,
		.tid = (int32_t)a[0].number,
		.start_ns = a[1].number,
		.end_ns = a[2].number,
		.name = a[3].bytes,
		.id = "",
		.provider = a[4].bytes,
		.version = "1.2",
	};
	span_writer_add(&maker->spans, &span, (struct span_lives){ 0 });
}

/* BOOT_NS REALTIME_NS */
static void do_clock(struct maker *maker, const struct argument *a)
{
	struct clock_reading reading = { a[0].number, a[1].number };
	trace_put_readings((struct wall_clock){ &reading, 1 }, 0, &maker->meta);
	write_meta(maker);
}

static bool put_if_changed(struct task *task, void *userdata)
{
	struct maker *maker = userdata;
	if (task->changed)
		task_put_packets(task, maker->start_ns, &maker->meta);
	task->changed = 0;
	return true;
}

static void do_tasks(struct maker *maker, const struct argument *a)
{
	task_table_visit(maker->tasks, put_if_changed, maker);
	write_meta(maker);
}

/* END_NS */
static void do_close(struct maker *maker, const struct argument *a)
{
	if (maker->spans.packets.size) {
		struct chunk *chunk = NULL;
		check(maker, span_writer_seal(&maker->spans, trace_writer_codec(maker->writer),
					      maker->compression, &chunk, &maker->err));
		take_chunk(&maker->sink, chunk);
	}
	Tracedd__Closing closing = TRACEDD__CLOSING__INIT;
	closing.end_ns = a[0].number;
	check(maker, trace_writer_finish(maker->writer, &closing, &maker->err));
}

static const struct {
	const char *name;
	void (*run)(struct maker *maker, const struct argument *arguments);
} verbs[] = {
	{ "open", do_open },   { "format", do_format }, { "catalog", do_catalog },
	{ "task", do_task },   { "page", do_page },	{ "span", do_span },
	{ "tasks", do_tasks }, { "clock", do_clock },	{ "close", do_close },
};

/* Decodes in place. */
static struct argument parse_argument(char *word)
{
	if (*word != 'x')
		return (struct argument){ .number = strtoull(word, NULL, 10) };
	size_t size = strlen(word) / 2;
	for (size_t i = 0; i < size; i++)
		word[i] = (char)strtoul((char[]){ word[2 * i + 1], word[2 * i + 2], 0 }, NULL, 16);
	word[size] = '\0';
	return (struct argument){ .bytes = word, .size = size };
}

static void maker_deinit(struct maker *maker)
{
	array_foreach(transcoder, maker->cpus)
		transcoder_free(*transcoder);
	plan_set_free(maker->plans);
	kernel_names_free(maker->names);
	catalog_free(maker->catalog);
	task_table_free(maker->tasks);
	trace_writer_free(maker->writer);
	span_writer_deinit(&maker->spans);
	buffer_deinit(&maker->meta);
}

int main(void)
{
	log_init("make_trace");
	_cleanup_(maker_deinit) struct maker maker = { .sink.put = take_chunk };
	_cleanup_free_ char *line = NULL;
	for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
		char *rest = text_trim(line);
		const char *name = strsep(&rest, " ");
		struct argument arguments[ARGUMENTS_MAX] = { 0 };
		for (size_t i = 0; rest && i < ARGUMENTS_MAX; i++)
			arguments[i] = parse_argument(strsep(&rest, " "));
		array_foreach(verb, verbs)
			if (text_equal(verb->name, name))
				verb->run(&maker, arguments);
	}
	return 0;
}
