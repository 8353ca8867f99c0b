/* tracectl symbolize, and what the daemon's confined tracectl does to find names. */
#include "client/commands/saved_trace.h"
#include "client/export/named_chunks.h"
#include "client/export/trace_copy.h"
#include "client/symbols/asker.h"
#include "common/base/file.h"
#include "common/base/text.h"

struct naming {
	const struct invocation *call;
	const struct trace_file *file; /* whose symbolizer it is */
	struct symbolizer *symbolizer;
};

static int name_chunk(void *userdata, const struct trace_file *file, const struct chunk_info *info,
		      struct reader packets, struct buffer *out, struct error *err)
{
	/* Each machine of a merged file has its own tasks. */
	struct naming *naming = userdata;
	if (file != naming->file) {
		symbolizer_free(take_ptr(naming->symbolizer));
		int r = symbolizer_new(naming->call, file, &naming->symbolizer, err);
		if (r < 0)
			return r;
		naming->file = file;
	}
	return chunk_put_named(naming->symbolizer, NAMES_ALL, info, packets, out, err);
}

static int print_chunk(const void *sealed, size_t size, void *userdata, struct error *err)
{
	int r = fd_write_all(STDOUT_FILENO, sealed, size);
	return r < 0 ? error_set(err, r, "writing a chunk") : 0;
}

/* For daemon/naming/named_copy.h. */
static int print_named_chunks(const struct invocation *call, struct error *err)
{
	_cleanup_(trace_file_freep) struct trace_file *file = NULL;
	_cleanup_(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	int r = trace_file_open_machine(call->operands[0], NULL, &file, err);
	if (r >= 0)
		r = symbolizer_new(call, file, &symbolizer, err);
	if (r >= 0)
		r = trace_visit_named_chunks(file, symbolizer, NAMES_ALL, print_chunk, NULL, err);
	symbolizer_leave_notes(symbolizer);
	return r;
}

/* Standard input is a socket, whose other end a client's asker has. */
static int answer_question(const struct invocation *call, struct error *err)
{
	_cleanup_(name_book_deinit) struct name_book question = { 0 }, answer = { 0 };
	_cleanup_(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	int r = name_book_receive(&question, STDIN_FILENO)
			? symbolizer_new(call, NULL, &symbolizer, err)
			: error_say(err, -EBADMSG, "the question cannot be read");
	if (r < 0)
		return r;
	symbolizer_answer(symbolizer, &question, &answer);

	_cleanup_buffer_ struct buffer out = { 0 };
	name_book_put(&answer, ASKED_MAX_BYTES, &out);
	r = out.failed ? -ENOMEM : fd_write_all(STDIN_FILENO, out.data, out.size);
	return r < 0 ? error_set(err, r, "answering") : 0;
}

static int run_symbolize(const struct invocation *call, struct error *err)
{
	const char *task = invocation_option(call, "for-daemon");
	if (task)
		return text_equal(task, "answer") ? answer_question(call, err)
						  : print_named_chunks(call, err);

	_cleanup_(trace_parts_deinit) struct trace_parts parts = { 0 };
	int r = trace_parts_add_file(&parts, call->operands[0], NULL, err);
	if (r < 0)
		return r;

	struct naming naming = { .call = call };
	struct copy_options options = {
		.compress = invocation_option(call, "compress"),
		.edit = name_chunk,
		.userdata = &naming,
	};
	r = trace_copy_to_output(&parts, &options, call, err);
	symbolizer_free(naming.symbolizer);
	return r;
}

static const struct option_row daemon_options[] = { { "for-daemon", 0, "TASK" }, { 0 } };

const struct command command_symbolize = {
	.name = "symbolize",
	.operands = "FILE",
	.help = "Write function names into a trace's stacks",
	.details =
		"The copy shows names, inlined functions and lines in Perfetto, and in reports on\n"
		"machines that lack the binaries. Frames whose binary is not found stay as they\n"
		"are, and a later run can name them. The daemon does this for the traces that it\n"
		"saves.\n\n"
		"  tracectl symbolize api.pftrace --symbols build/ -o named.pftrace",
	.min_operands = 1,
	.max_operands = 1,
	.options = { output_options, symbol_options, compress_options, daemon_options },
	.run = run_symbolize,
};
