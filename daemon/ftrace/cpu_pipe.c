#include "daemon/ftrace/cpu_pipe.h"

#include <fcntl.h>

#include "common/base/clock.h"
#include "common/base/quantity.h"
#include "daemon/ftrace/instance.h"
#include "daemon/scheduler/scheduler.h"

/* The kernel counts the page being written, and the reader's, toward the watermark. */
#define WATERMARK_SLACK_PAGES 2

struct cpu_pipe {
	struct drain_source source;
	int instance_fd;
	struct transcoder *transcoder;
	struct chunk_sink *sink;
	struct ring_reader *merged; /* the scheduler source's records of this CPU, or NULL */
	struct syscall_abis *abis;

	/* The drain thread's. */
	uint64_t n_read_before, n_overrun;
	struct gap restart_gap; /* waits for the next page, which tells where it ends */

	/* Written only while the control thread flushes. */
	struct pipe_counts counts;
	int error;
};

static struct cpu_pipe *pipe_of(struct drain_source *source)
{
	return container_of(source, struct cpu_pipe, source);
}

static void put_gap(struct cpu_pipe *pipe, const struct gap *gap)
{
	struct chunk *chunk;
	if (chunk_new_gap(CHUNK_FTRACE, (int32_t)pipe->source.cpu, gap, &chunk, NULL) == 0)
		pipe->sink->put(pipe->sink, chunk);
}

static void end_restart_gap(struct cpu_pipe *pipe, uint64_t to_ns)
{
	if (pipe->restart_gap.reason == GAP_NONE)
		return;
	pipe->restart_gap.to_ns = MAX(to_ns, pipe->restart_gap.from_ns);
	put_gap(pipe, &pipe->restart_gap);
	pipe->restart_gap.reason = GAP_NONE;
}

/* A full page has no room for its count, so go by the kernel's total, which is always right. */
static uint64_t count_lost(void *userdata, uint64_t stored)
{
	struct cpu_pipe *pipe = userdata;
	struct cpu_stats stats;
	uint64_t n_lost = stored;
	if (instance_read_stats(pipe->instance_fd, pipe->source.cpu, &stats) == 0)
		n_lost = stats.n_overrun - MIN(pipe->n_overrun, stats.n_overrun);
	pipe->n_overrun += n_lost;
	return n_lost;
}

static uint64_t consume(struct drain_source *source, struct chunk_codec *codec,
			const uint8_t *pages, size_t size)
{
	struct cpu_pipe *pipe = pipe_of(source);
	struct reader page = reader_over(pages, size);
	end_restart_gap(pipe, reader_u64(&page));
	syscall_abis_catch_up(pipe->abis);
	transcoder_feed(pipe->transcoder, codec, pages, size);
	return transcoder_counts(pipe->transcoder)->last_ns;
}

static uint64_t feed_merged(void *userdata, struct chunk_codec *codec, uint64_t until_ns)
{
	struct cpu_pipe *pipe = userdata;
	return pipe->merged ? ring_reader_feed(pipe->merged, pipe->transcoder, codec, until_ns)
			    : UINT64_MAX;
}

static void caught_up(struct drain_source *source, struct chunk_codec *codec, uint64_t until_ns)
{
	feed_merged(pipe_of(source), codec, until_ns);
}

static void flush(struct drain_source *source, struct chunk_codec *codec)
{
	struct cpu_pipe *pipe = pipe_of(source);
	uint64_t now_ns = clock_boot_ns();
	end_restart_gap(pipe, now_ns);
	if (pipe->merged)
		ring_reader_flush(pipe->merged, pipe->transcoder, codec, now_ns);
	transcoder_flush(pipe->transcoder, codec);

	const struct transcoder_counts *counts = transcoder_counts(pipe->transcoder);
	pipe->counts.n_read = pipe->n_read_before + counts->n_records;
	pipe->counts.n_overrun = pipe->n_overrun;
	pipe->error = source->error;
	pipe->counts.last_ns = MAX(pipe->counts.last_ns, counts->last_ns);
}

static const struct drain_source_ops pipe_ops = { .consume = consume,
						  .caught_up = caught_up,
						  .flush = flush };

void cpu_pipe_free(struct cpu_pipe *pipe)
{
	if (!pipe)
		return;
	closep(&pipe->source.fd);
	transcoder_free(pipe->transcoder);
	free(pipe);
}
DEFINE_CLEANUP(struct cpu_pipe *, cpu_pipe_free);

/* What a killed daemon took from the kernel after its last flush died with it. */
static void find_restart_gap(struct cpu_pipe *pipe, uint64_t settled_ns)
{
	struct cpu_stats stats;
	if (instance_read_stats(pipe->instance_fd, pipe->source.cpu, &stats) < 0 ||
	    stats.n_read <= pipe->counts.n_read)
		return;

	pipe->restart_gap = (struct gap){
		.reason = GAP_RESTART,
		.from_ns = MAX(pipe->counts.last_ns, settled_ns),
		.n_lost = stats.n_read - pipe->counts.n_read,
	};
	pipe->n_read_before = stats.n_read;
}

int cpu_pipe_new(const struct cpu_pipe_setup *setup, struct cpu_pipe **ret, struct error *err)
{
	unsigned cpu = setup->transcoder.cpu;
	size_t page_bytes = plan_set_page_bytes(setup->transcoder.plans);
	if (page_bytes > DRAIN_BUFFER_BYTES)
		return error_say(err, -E2BIG, "the kernel's sub-buffers are larger than %s",
				 format_size(DRAIN_BUFFER_BYTES).text);

	_cleanup_(cpu_pipe_freep) struct cpu_pipe *pipe = malloc(sizeof(*pipe));
	if (!pipe)
		return error_no_memory(err);

	char path[48];
	snprintf(path, sizeof(path), "per_cpu/cpu%u/trace_pipe_raw", cpu);
	size_t n_pages = MAX(setup->watermark_bytes / page_bytes, WATERMARK_SLACK_PAGES + 1);
	*pipe = (struct cpu_pipe){
		.source = {
			.ops = &pipe_ops,
			.group = setup->group,
			.fd = openat(setup->instance_fd, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC),
			.cpu = cpu,
			.page_bytes = page_bytes,
			.watermark_pages = n_pages - WATERMARK_SLACK_PAGES,
		},
		.instance_fd = setup->instance_fd,
		.sink = setup->transcoder.sink,
		.abis = setup->abis,
		.n_read_before = setup->counts.n_read,
		.n_overrun = setup->counts.n_overrun,
		.counts = setup->counts,
	};
	if (pipe->source.fd < 0)
		return error_set(err, -errno, "opening %s", path);
	pipe->counts.cpu = cpu;
	if (setup->transcoder.resumed)
		find_restart_gap(pipe, setup->transcoder.since_ns);

	struct transcoder_setup transcoder = setup->transcoder;
	transcoder.count_lost = count_lost;
	transcoder.feed_merged = feed_merged;
	transcoder.userdata = pipe;
	pipe->transcoder = transcoder_new(&transcoder);
	if (!pipe->transcoder)
		return error_no_memory(err);
	*ret = take_ptr(pipe);
	return 0;
}

int cpu_pipe_merge(struct cpu_pipe *pipe, struct scheduler *scheduler,
		   struct drain_source **sources, struct error *err)
{
	return scheduler_open_cpu(scheduler, &pipe->source, sources, &pipe->merged, err);
}

struct drain_source *cpu_pipe_source(struct cpu_pipe *pipe)
{
	return &pipe->source;
}

const struct pipe_counts *cpu_pipe_counts(const struct cpu_pipe *pipe)
{
	return &pipe->counts;
}

int cpu_pipe_error(const struct cpu_pipe *pipe)
{
	return pipe->error;
}

/* Interrupts can fill the buffer in the middle of a write. The kernel does not say when. */
void cpu_pipe_mark_dropped(struct cpu_pipe *pipe, uint64_t at_ns)
{
	struct cpu_stats stats;
	if (instance_read_stats(pipe->instance_fd, pipe->source.cpu, &stats) < 0)
		return;
	uint32_t n_lost = (uint32_t)stats.n_dropped - pipe->counts.n_dropped;
	pipe->counts.n_dropped += n_lost;
	if (n_lost > 0)
		put_gap(pipe, &(struct gap){ GAP_OVERRUN, 0, at_ns, at_ns, n_lost });
}

void cpu_pipe_mark_unread(struct cpu_pipe *pipe, uint64_t start_ns)
{
	struct cpu_stats stats;
	if (instance_read_stats(pipe->instance_fd, pipe->source.cpu, &stats) < 0)
		return;

	uint64_t n_lost = stats.n_overrun - MIN(pipe->n_overrun, stats.n_overrun);
	uint64_t at_ns = MAX(pipe->counts.last_ns, start_ns);
	if (n_lost > 0)
		put_gap(pipe, &(struct gap){ GAP_OVERRUN, 0, at_ns, at_ns, n_lost });
	if (pipe->error < 0)
		put_gap(pipe,
			&(struct gap){ GAP_DROPPED, 0, at_ns, clock_boot_ns(), stats.n_unread });
}
