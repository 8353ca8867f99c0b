/*
 * tracectl tail: the daemon streams a trace into a pipe, and says now and then up to what time it
 * is complete. Events wait in a queue until then, which puts the CPUs in order.
 */
#include <fcntl.h>
#include <poll.h>

#include "client/commands/interrupts.h"
#include "client/commands/selection.h"
#include "client/events/event_printer.h"
#include "common/base/clock.h"
#include "common/control/event_pattern.h"
#include "common/ftrace/form.h"
#include "common/trace/trace_layout.h"

#define READ_BYTES (256 * KIB)
#define PRINT_BYTES (64 * KIB)
/* How long the tasks that exited, and old names, are remembered. */
#define REMEMBER_NS (10 * NS_PER_S)

struct tail {
	struct selection selection;
	struct connection connection;
	struct interrupts interrupts;
	int pipe_fd;
	bool asked_to_finish, finished;

	struct buffer input; /* what has come of the next packet or chunk */
	struct trace_file *file; /* once the header has come */
	struct chunk_codec *codec;
	struct event_queue *queue;
	struct event_namer *namer;
	struct event_printer printer;
	uint64_t forgotten_ns;
};

static void tail_deinit(struct tail *tail)
{
	closep(&tail->pipe_fd);
	connection_deinit(&tail->connection);
	interrupts_deinit(&tail->interrupts);
	selection_deinit(&tail->selection);
	buffer_deinit(&tail->input);
	event_printer_deinit(&tail->printer);
	event_namer_free(tail->namer);
	event_queue_free(tail->queue);
	chunk_codec_free(tail->codec);
	trace_file_free(tail->file);
}

/* The task-lifetime events always come, for the names. Whoever lists events wants only those. */
static bool is_wanted(const Tracedd__SessionSpec *spec, const struct event *event)
{
	if (!event || !catalog_entry_of(event->type)->note_kind || spec->n_presets ||
	    !spec->n_events)
		return true;
	for (size_t i = 0; i < spec->n_events; i++)
		if (event_pattern_matches(spec->events[i]->pattern, event->type->group,
					  event->type->name))
			return true;
	return false;
}

static int print_until(struct tail *tail, uint64_t before_ns, struct error *err)
{
	struct stream_item item;
	int r;
	while ((r = event_queue_next(tail->queue, before_ns, &item, err)) > 0) {
		struct event_owner owner = event_namer_next(tail->namer, &item);
		if (is_wanted(tail->selection.spec, item.event))
			event_printer_put(&tail->printer, &item, owner);
		if (tail->printer.out.size >= PRINT_BYTES)
			r = command_print(&tail->printer.out, err);
		if (r < 0)
			return r;
	}
	return r < 0 ? r : command_print(&tail->printer.out, err);
}

static bool is_recent(struct task *task, void *userdata)
{
	return !task->end_ns || task->end_ns >= *(const uint64_t *)userdata;
}

static void forget_the_past(struct tail *tail, uint64_t settled_ns)
{
	uint64_t before_ns = clock_minus(settled_ns, REMEMBER_NS);
	if (before_ns < tail->forgotten_ns + REMEMBER_NS)
		return;
	tail->forgotten_ns = before_ns;
	task_table_visit(tail->file->tasks, is_recent, &before_ns);
	task_table_forget(tail->file->tasks, before_ns);
}

static int take_chunk(struct tail *tail, const struct chunk_info *info, const void *bytes,
		      size_t size, struct error *err)
{
	_cleanup_buffer_ struct buffer packets = { 0 };
	int r = 0;
	if (info->kind == CHUNK_META || info->kind == CHUNK_FTRACE)
		r = chunk_open(tail->codec, bytes, size, &packets, err);
	if (r >= 0 && info->kind == CHUNK_META)
		r = trace_file_load_meta(tail->file, reader_over(packets.data, packets.size), err);
	if (r >= 0 && info->kind == CHUNK_FTRACE)
		r = event_queue_add(tail->queue, info, &packets, err);
	if (r < 0 || !info->settled_ns)
		return r;

	r = print_until(tail, info->settled_ns, err);
	forget_the_past(tail, info->settled_ns);
	return r;
}

static int take_header(struct tail *tail, struct reader packet, struct error *err)
{
	Tracedd__Header *header;
	int r = trace_get_header(&packet, &header, err);
	if (r < 0)
		return r == -ENOMSG ? 0 : r;

	tail->printer.file = tail->file = trace_file_new(header);
	if (!tail->file)
		return error_no_memory(err);
	tail->codec = chunk_codec_new();
	tail->queue = event_queue_new(tail->file->catalog);
	tail->namer = event_namer_new(tail->file->tasks);
	return tail->codec && tail->queue && tail->namer ? 0 : error_no_memory(err);
}

/* Takes the chunk or packet at the start of `input`. 1 if it was all there. */
static int take_next(struct tail *tail, struct reader *input, struct error *err)
{
	struct reader rest = *input, packet;
	struct wire_field field;
	if (!packet_next(&rest, &packet))
		return 0;

	size_t size = (size_t)(rest.at - input->at);
	int r = 0;
	if (!tail->file) {
		r = take_header(tail, reader_over(input->at, size), err);
	} else if (packet_find(packet, PACKET_CHUNK, &field)) {
		struct chunk_info info;
		r = chunk_parse(input->at, reader_left(input), &info, &size, err);
		if (r == -ENODATA)
			return 0;
		if (r >= 0)
			r = take_chunk(tail, &info, input->at, size, err);
	}
	reader_bytes(input, size);
	return r < 0 ? r : 1;
}

static int read_stream(struct tail *tail, struct error *err)
{
	struct buffer *input = &tail->input;
	if (input->size > CHUNK_MAX_BYTES)
		return error_say(err, -EBADMSG, "the daemon's stream is damaged");
	uint8_t *at = buffer_reserve(input, READ_BYTES);
	if (!at)
		return error_no_memory(err);
	ssize_t size = TEMP_FAILURE_RETRY(read(tail->pipe_fd, at, READ_BYTES));
	if (size < 0)
		return error_set(err, -errno, "reading from the daemon");
	if (size == 0)
		closep(&tail->pipe_fd);
	input->size += (size_t)size;

	struct reader rest = reader_over(input->data, input->size);
	int r;
	while ((r = take_next(tail, &rest, err)) > 0)
		continue;
	input->size = reader_left(&rest);
	memmove(input->data, rest.at, input->size);
	return r;
}

static int take_response(struct tail *tail, struct error *err)
{
	_cleanup_message_ Tracedd__Response *response = NULL;
	int r = connection_receive(&tail->connection, &response, NULL, err);
	if (r >= 0 && response->result_case == TRACEDD__RESPONSE__RESULT_FINISHED)
		tail->finished = true;
	return r;
}

static int take_interrupt(struct tail *tail, struct error *err)
{
	struct interrupt interrupt = interrupts_read(&tail->interrupts);
	if (interrupt.insists)
		return error_say(err, -EINTR, "interrupted");
	if (!interrupt.signal_number || tail->asked_to_finish || tail->finished)
		return 0;
	tail->asked_to_finish = true;
	return connection_send_finish(&tail->connection, err);
}

/* 1 while there is more to do. Once the daemon has finished, the rest is already in the pipe. */
static int step(struct tail *tail, struct error *err)
{
	struct pollfd watched[] = {
		{ .fd = tail->interrupts.fd, .events = POLLIN },
		{ .fd = tail->pipe_fd, .events = POLLIN },
		{ .fd = tail->finished ? -1 : tail->connection.fd, .events = POLLIN },
		{ .fd = STDOUT_FILENO }, /* for its reader's leaving */
	};
	int r = TEMP_FAILURE_RETRY(poll(watched, ARRAY_SIZE(watched), tail->finished ? 0 : -1));
	if (r <= 0)
		return r < 0 ? error_set(err, -errno, "waiting for the daemon") : 0;
	if (watched[3].revents)
		return error_set(err, -EPIPE, "writing the events");

	r = watched[0].revents ? take_interrupt(tail, err) : 0;
	if (r >= 0 && watched[1].revents)
		r = read_stream(tail, err);
	if (r >= 0 && watched[2].revents)
		r = take_response(tail, err);
	return r < 0 ? r : 1;
}

static int start(struct tail *tail, const struct invocation *call, struct error *err)
{
	int r = selection_init(&tail->selection, call, NULL, err);
	if (r >= 0)
		r = connection_open(&tail->connection, call, NEED_ANY_DAEMON, err);
	if (r >= 0)
		r = interrupts_init(&tail->interrupts, err);
	if (r < 0)
		return r;

	int fds[2];
	if (pipe2(fds, O_CLOEXEC) < 0)
		return error_set(err, -errno, "making a pipe");
	tail->pipe_fd = fds[0];
	_cleanup_close_ int write_fd = fds[1];
	_cleanup_message_ Tracedd__Response *started = NULL;
	return selection_record(&tail->selection, &tail->connection, write_fd, true, &started, err);
}

static int run_tail(const struct invocation *call, struct error *err)
{
	_cleanup_(tail_deinit) struct tail tail = {
		.connection.fd = -1,
		.interrupts.fd = -1,
		.pipe_fd = -1,
		.printer.json = call->json,
	};
	int r = start(&tail, call, err);
	if (r < 0)
		return r;
	while ((r = step(&tail, err)) > 0)
		continue;

	/* What has arrived is worth printing, even if the daemon went away. */
	int printed =
		tail.queue && r != -EPIPE ? print_until(&tail, UINT64_MAX, r ? NULL : err) : 0;
	return r < 0 ? r : printed;
}

const struct command command_tail = {
	.name = "tail",
	.help = "Print events as they happen, in time order",
	.details =
		"It runs until Ctrl-C or -d. If no daemon runs, a private one is started, which\n"
		"needs root.\n\n"
		"  tracectl tail -e sched/sched_process_exec",
	.options = { select_options },
	.run = run_tail,
};
