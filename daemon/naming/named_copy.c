#include "daemon/naming/named_copy.h"

#include "common/base/clock.h"
#include "common/base/search.h"
#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/trace/stack_swap.h"

#define PATIENCE_NS (120 * NS_PER_S)
#define ATTEMPTS_MAX 3

struct attempt {
	struct confined_run run;
	struct stack_swap swap;
	struct buffer output;
};

static void attempt_deinit(struct attempt *attempt)
{
	stack_swap_deinit(&attempt->swap);
	buffer_deinit(&attempt->output);
}

static int take_chunks(struct confined_run *run, struct error *err)
{
	struct attempt *attempt = container_of(run, struct attempt, run);
	struct buffer *output = run->output;
	size_t used = 0, size;
	struct chunk_info info;
	int r;
	while ((r = chunk_parse(output->data + used, output->size - used, &info, &size, err)) >=
		       0 &&
	       (r = stack_swap_put(&attempt->swap, output->data + used, size, err)) >= 0)
		used += size;
	output->size -= used;
	memmove(output->data, output->data + used, output->size);
	return r == -ENODATA ? 0 : r;
}

/* -EAGAIN if another attempt may fare better. */
static int write_copy(struct named_copy *copy, const struct trace_file *file, int fd,
		      struct error *err)
{
	static const char *const arguments[] = { "tracectl", "symbolize", "--for-daemon",
						 "chunks",   "-",	  NULL };
	_cleanup_(attempt_deinit) struct attempt attempt = { 0 };
	attempt.run = (struct confined_run){
		.arguments = arguments,
		.input_fd = file->fd,
		.patience_ns = PATIENCE_NS,
		.is_cancelled = copy->is_cancelled,
		.output = &attempt.output,
		.output_max_bytes = CHUNK_MAX_BYTES,
		.take_output = take_chunks,
		.lender = copy->lender,
		.terms = { file->header->owner_uid,
			   .is_other_boot = !trace_file_is_of_this_boot(file) },
		/* Those would crowd out the names of stalls. */
		.keeps_notes = file->header->owner_uid == 0 &&
			       !text_equal(file->header->reason, "rotation"),
	};
	int r = stack_swap_begin(&attempt.swap, file, fd, err);
	if (r >= 0)
		r = confined_run(&attempt.run, err);
	copy->cpu_ns += attempt.run.cpu_ns;
	if (attempt.run.has_banned)
		return -EAGAIN;
	return r < 0 ? r : stack_swap_finish(&attempt.swap, err);
}

static int replace(struct named_copy *copy, const struct trace_file *file, struct error *err)
{
	_cleanup_close_ int fd = spool_begin_replacement(copy->spool, copy->id, err);
	if (fd < 0)
		return fd;
	int r = write_copy(copy, file, fd, err);
	if (r >= 0)
		r = spool_replace(copy->spool, copy->id, fd, err);
	if (r < 0)
		spool_abort_replacement(copy->spool, copy->id);
	return r;
}

static bool has_stacks(const struct trace_file *file)
{
	items_foreach(chunk, file->chunks, file->n_chunks)
		if (chunk_has_stacks(&chunk->info))
			return true;
	return false;
}

static int name_trace(struct named_copy *copy, struct error *err)
{
	_cleanup_close_ int fd = spool_open(copy->spool, copy->id, err);
	_cleanup_message_ Tracedd__Header *header = NULL;
	int r = fd < 0 ? fd : trace_file_read_header(fd, &header, err);
	if (r < 0 || !(header->awaits_names || copy->is_again))
		return r;

	_cleanup_(trace_file_freep) struct trace_file *file = NULL;
	r = trace_file_open_fd(fd, &file, err);
	if (r < 0 || !has_stacks(file))
		return r;
	r = -EAGAIN;
	for (unsigned i = 0; i < ATTEMPTS_MAX && r == -EAGAIN; i++)
		r = replace(copy, file, err);
	return r < 0 ? r : 1;
}

int named_copy_run(struct named_copy *copy, struct error *err)
{
	uint64_t before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	int r = name_trace(copy, err);
	copy->cpu_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
	return r == -ENOENT ? 0 : r;
}
