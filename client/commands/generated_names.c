#include "client/commands/generated_names.h"

#include <sys/socket.h>

#include "client/export/named_chunks.h"
#include "client/symbols/asker.h"
#include "common/base/log.h"
#include "common/trace/stack_swap.h"

/* A report must not wait long for a daemon that it can do without. */
#define PATIENCE_S 3

int daemon_request_names(const struct invocation *call)
{
	_cleanup_(connection_deinit) struct connection own = { .fd = -1 };
	struct error err;
	if (!call->connection && connection_open(&own, call, NEED_RUNNING_DAEMON, &err) < 0)
		return -1;
	struct timeval patience = { .tv_sec = PATIENCE_S };
	if (own.fd >= 0)
		setsockopt(own.fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));

	Tracedd__Request request = TRACEDD__REQUEST__INIT;
	request.command_case = TRACEDD__REQUEST__COMMAND_NAMES;
	request.names = &(Tracedd__Empty)TRACEDD__EMPTY__INIT;
	struct connection *connection = call->connection ?: &own;
	_cleanup_message_ Tracedd__Response *response = NULL;
	int fd = -1, r = connection_send(connection, &request, NULL, 0, &err);
	if (r >= 0)
		r = connection_receive(connection, &response, &fd, &err);
	if (r == -EBUSY)
		log_warning("some frames may lack names: %s", err.text);
	return fd;
}

static bool has_names_to_write(const struct trace_file *trace, struct symbolizer *symbolizer)
{
	_cleanup_(stack_set_deinit) struct stack_set set = { 0 };
	trace_gather_frames(trace, &set);
	bool is_listed = false;
	for (uint32_t id = 1; id <= set.frames.n_items && !is_listed; id++) {
		const struct frame *frame = stack_set_frame(&set, id);
		const struct module *module = stack_set_module(&set, frame->module);
		if (module->kind == MODULE_JIT && !frame->name)
			symbolizer_find_generated(symbolizer, module, frame, trace->end_ns,
						  &is_listed);
	}
	return is_listed;
}

static int put_chunk(const void *sealed, size_t size, void *swap, struct error *err)
{
	return stack_swap_put(swap, sealed, size, err);
}

static int rewrite(const struct invocation *call, const char *path, uint64_t *size_bytes,
		   struct error *err)
{
	_cleanup_(trace_file_freep) struct trace_file *trace = NULL;
	_cleanup_(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	int r = trace_file_open_machine(path, NULL, &trace, err);
	if (r >= 0)
		r = symbolizer_new(call, trace, &symbolizer, err);
	if (r < 0 || !has_names_to_write(trace, symbolizer))
		return r;

	_cleanup_(output_file_deinit) struct output_file named = { .fd = -1 };
	_cleanup_(stack_swap_deinit) struct stack_swap swap = { 0 };
	r = output_file_open(&named, path, err);
	if (r >= 0)
		r = stack_swap_begin(&swap, trace, named.fd, err);
	if (r >= 0)
		r = trace_visit_named_chunks(trace, symbolizer, NAMES_GENERATED, put_chunk, &swap,
					     err);
	if (r >= 0)
		r = stack_swap_finish(&swap, err);
	/* It takes the place of the only copy. */
	if (r >= 0 && fsync(named.fd) < 0)
		r = error_set(err, -errno, "writing a copy");
	if (r >= 0)
		r = output_file_commit(&named, err);
	if (r >= 0)
		*size_bytes = trace_writer_totals(swap.writer)->size_bytes;
	return r;
}

void generated_names_write(const struct invocation *call, struct connection *connection,
			   const struct output_file *file, Tracedd__Finished *finished)
{
	if (!finished->has_generated_code || !finished->totals || !finished->totals->samples ||
	    !file->is_replaceable)
		return;
	struct invocation asking = *call;
	asking.connection = connection;

	/* Whoever reads the trace is told of names that are missing. */
	struct error err;
	log_hide_below(LOG_ERR);
	int r = rewrite(&asking, file->path, &finished->totals->bytes, &err);
	log_hide_below(LOG_INFO);
	if (r < 0)
		log_warning("the names of generated code were not written into %s: %s", file->path,
			    err.text);
}
