#include "client/symbols/asker.h"

#include <sys/socket.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/stacks/stack_reader.h"
#include "common/trace/stack_swap.h"

/* For all the questions of one command. */
#define PATIENCE_S 30
#define READ_BYTES (64 * KIB)

void asker_deinit(struct asker *asker)
{
	stack_set_deinit(&asker->frames);
}

void trace_gather_frames(const struct trace_file *file, struct stack_set *set)
{
	_cleanup_(chunk_codec_freep) struct chunk_codec *codec = chunk_codec_new();
	_cleanup_(stack_reader_deinit) struct stack_reader reader = { 0 };
	_cleanup_buffer_ struct buffer plain = { 0 };
	for (size_t i = 0; codec && i < file->n_chunks; i++) {
		if (!chunk_has_stacks(&file->chunks[i].info) ||
		    trace_file_read_plain(file, i, codec, &plain, NULL) < 0)
			continue;
		stack_reader_start(&reader, reader_over(plain.data, plain.size), set);
		if (stack_reader_next(&reader, &(struct stack_sample){ 0 }, NULL) == -ENOMEM)
			return;
	}
}

bool name_book_receive(struct name_book *book, int fd)
{
	_cleanup_buffer_ struct buffer bytes = { 0 };
	for (ssize_t size = 1; size > 0; bytes.size += (size_t)size) {
		uint8_t *room = buffer_reserve(&bytes, READ_BYTES);
		size = room ? read(fd, room, READ_BYTES) : -1;
		if (size < 0 || bytes.size > 2 * ASKED_MAX_BYTES)
			return false;
	}
	name_book_load(book, reader_over(bytes.data, bytes.size));
	return true;
}

static bool is_same_code(const struct module *a, const struct module *b)
{
	struct module first = module_identity(a), second = module_identity(b);
	return memcmp(&first, &second, sizeof(first)) == 0 &&
	       text_equal(module_path(a), module_path(b));
}

static void put_question(struct asker *asker, const struct module *module, struct buffer *out)
{
	struct stack_set *set = &asker->frames;
	if (!asker->has_frames)
		trace_gather_frames(asker->file, set);
	asker->has_frames = true;

	_cleanup_free_ bool *is_wanted = calloc(set->modules.n_items + 1, sizeof(bool));
	for (uint32_t id = 1; is_wanted && id <= set->modules.n_items; id++)
		is_wanted[id] = is_same_code(stack_set_module(set, id), module);

	_cleanup_(name_book_deinit) struct name_book question = { 0 };
	struct time_range range = { asker->file->start_ns, asker->file->end_ns + 1 };
	for (uint32_t id = 1; is_wanted && id <= set->frames.n_items; id++) {
		const struct frame *frame = stack_set_frame(set, id);
		if (is_wanted[frame->module] && !frame->name)
			name_book_add(&question, stack_set_module(set, frame->module),
				      frame->offset, range, &(struct places){ 0 });
	}
	name_book_put(&question, ASKED_MAX_BYTES, out);
}

static bool converse(struct asker *asker, const struct module *module, struct name_book *book)
{
	_cleanup_close_ int fd = asker->call->request_names(asker->call);
	if (fd < 0)
		return false;
	struct timeval patience = { .tv_sec = PATIENCE_S };
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));

	_cleanup_buffer_ struct buffer question = { 0 };
	put_question(asker, module, &question);
	return !question.failed && fd_write_all(fd, question.data, question.size) == 0 &&
	       shutdown(fd, SHUT_WR) == 0 && name_book_receive(book, fd);
}

void asker_ask(struct asker *asker, const struct module *module, struct name_book *book)
{
	if (asker->has_given_up || !asker->call->request_names)
		return;
	uint64_t began_ns = clock_monotonic_ns();
	bool is_answered = converse(asker, module, book);
	asker->spent_ns += clock_monotonic_ns() - began_ns;
	asker->has_given_up = !is_answered || asker->spent_ns > PATIENCE_S * NS_PER_S;
}
