/*
 * A pipe stands in for each CPU's trace_pipe_raw. The main thread fills them in turn, and its time
 * is not counted. The drain threads, the transcoders and the compression are the daemon's own.
 */
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "daemon/drain/drain.h"
#include "tests/bench/recording.h"

#define BATCH_BYTES (128 * KIB)
#define PIPE_BYTES (4 * BATCH_BYTES)
#define FLUSH_NS (700 * NS_PER_MS)

struct replayed_cpu {
	struct drain_source source;
	struct transcoder *transcoder;
	int feed_fd;
	size_t offset; /* of its next batch in the recording */
};

struct replay {
	const struct recording *recording;
	struct drain *drain;
	struct replayed_cpu *cpus;
	unsigned n_cpus;
	struct chunk_sink sink;
	atomic_uint_fast64_t n_events, size_bytes, n_gaps;
};

static void count_chunk(struct chunk_sink *sink, struct chunk *chunk)
{
	struct replay *replay = container_of(sink, struct replay, sink);
	replay->n_events += chunk->info.n_events;
	replay->size_bytes += chunk->size;
	replay->n_gaps += chunk->info.gap.reason != GAP_NONE;
	chunk_free(chunk);
}

static uint64_t consume(struct drain_source *source, struct chunk_codec *codec,
			const uint8_t *pages, size_t size)
{
	transcoder_feed(container_of(source, struct replayed_cpu, source)->transcoder, codec, pages,
			size);
	return 0;
}

static void flush(struct drain_source *source, struct chunk_codec *codec)
{
	transcoder_flush(container_of(source, struct replayed_cpu, source)->transcoder, codec);
}

static const struct drain_source_ops ops = { .consume = consume, .flush = flush };

static void replay_deinit(struct replay *replay)
{
	if (replay->drain)
		drain_remove(replay->drain, replay);
	drain_free(replay->drain);
	for (unsigned i = 0; i < replay->n_cpus; i++) {
		transcoder_free(replay->cpus[i].transcoder);
		closep(&replay->cpus[i].source.fd);
		closep(&replay->cpus[i].feed_fd);
	}
	free(replay->cpus);
}

static int add_cpu(struct replay *replay, unsigned n_cpus, struct error *err)
{
	int fds[2];
	if (pipe2(fds, O_CLOEXEC) < 0)
		return error_set(err, -errno, "making a pipe");

	const struct recording *recording = replay->recording;
	size_t page_bytes = plan_set_page_bytes(recording->plans);
	unsigned number = replay->n_cpus++;
	struct replayed_cpu *cpu = &replay->cpus[number];
	*cpu = (struct replayed_cpu){
		.source = { .ops = &ops,
			    .group = replay,
			    .fd = fds[0],
			    .cpu = number,
			    .page_bytes = page_bytes,
			    .watermark_pages = BATCH_BYTES / page_bytes },
		.transcoder = transcoder_new(&(struct transcoder_setup){
			.plans = recording->plans,
			.cpu = number,
			.compression = TRACEDD__COMPRESSION__COMPRESSION_ZSTD,
			.sink = &replay->sink,
			.chunk_bytes = transcoder_chunk_bytes(n_cpus),
		}),
		.feed_fd = fds[1],
		.offset = recording->pages.size / BATCH_BYTES * number / n_cpus * BATCH_BYTES,
	};
	if (!cpu->transcoder)
		return error_no_memory(err);
	if (fcntl(fds[0], F_SETFL, O_NONBLOCK) < 0 || fcntl(fds[0], F_SETPIPE_SZ, PIPE_BYTES) < 0)
		return error_set(err, -errno, "setting up a pipe");

	drain_add(replay->drain, &cpu->source);
	return 0;
}

/* Waits for room for the whole batch, so that the reader sees it all at once, as at a watermark. */
static int feed_batch(struct replayed_cpu *cpu, const struct buffer *pages, struct error *err)
{
	for (int n_bytes;
	     ioctl(cpu->feed_fd, FIONREAD, &n_bytes) == 0 && (size_t)n_bytes > PIPE_BYTES / 2;)
		usleep(200);

	if (cpu->offset + BATCH_BYTES > pages->size)
		cpu->offset = 0;

	/*
	 * By reference: the pages are then as cold for 2 CPUs as for 256, and cost nothing to free.
	 */
	struct iovec batch = { .iov_base = pages->data + cpu->offset, .iov_len = BATCH_BYTES };
	cpu->offset += BATCH_BYTES;
	if (vmsplice(cpu->feed_fd, &batch, 1, 0) != BATCH_BYTES)
		return error_set(err, -errno, "feeding a pipe");
	return 0;
}

static uint64_t others_cpu_ns(void)
{
	return clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

static uint64_t status_kib(const char *key)
{
	_cleanup_buffer_ struct buffer status = { 0 };
	if (file_read(AT_FDCWD, "/proc/self/status", MIB, &status, NULL) < 0)
		return 0;
	const char *line = strstr(buffer_text(&status), key);
	return line ? strtoull(line + strlen(key), NULL, 10) : 0;
}

static int feed_all(struct replay *replay, size_t total_bytes, uint64_t *ret_peak_kib,
		    struct error *err)
{
	uint64_t flush_ns = clock_boot_ns() + FLUSH_NS;
	for (size_t i = 0; i < total_bytes / BATCH_BYTES; i++) {
		int r = feed_batch(&replay->cpus[i % replay->n_cpus], &replay->recording->pages,
				   err);
		if (r < 0)
			return r;
		if (i % 64 == 0) {
			uint64_t used_kib = status_kib("RssAnon:");
			*ret_peak_kib = MAX(*ret_peak_kib, used_kib);
		}
		if (clock_boot_ns() >= flush_ns) {
			drain_flush(replay->drain, replay);
			flush_ns = clock_boot_ns() + FLUSH_NS;
		}
	}
	drain_finish(replay->drain, replay);
	return 0;
}

int replay_at_scale(const struct recording *recording, unsigned n_cpus, size_t total_bytes,
		    struct error *err)
{
	if (recording->pages.size < BATCH_BYTES)
		return error_say(err, -EINVAL, "the recording is too short");

	uint64_t before_kib = status_kib("RssAnon:"), peak_kib = before_kib;
	_cleanup_(replay_deinit) struct replay replay = {
		.recording = recording,
		.cpus = calloc(n_cpus, sizeof(struct replayed_cpu)),
		.sink.put = count_chunk,
	};
	struct drain_setup setup = { .use_io_uring = true };
	for (unsigned cpu = 0; cpu < n_cpus; cpu++)
		cpu_set_add(&setup.cpus, cpu);

	int r = replay.cpus ? drain_new(&setup, &replay.drain, err) : error_no_memory(err);
	while (r >= 0 && replay.n_cpus < n_cpus)
		r = add_cpu(&replay, n_cpus, err);
	uint64_t began_ns = others_cpu_ns();
	if (r >= 0)
		r = feed_all(&replay, total_bytes, &peak_kib, err);
	if (r < 0)
		return r;
	if (replay.n_gaps || !replay.n_events)
		return error_say(err, -EIO, "the replay lost events");

	double n = (double)replay.n_events;
	printf("{\"events\":%.0f, \"threads\":%u, \"method\":\"%s\", \"cpu_ns\":%.1f, "
	       "\"bytes\":%.3f, \"peak_mb\":%.1f}\n",
	       n, drain_n_threads(replay.drain), drain_method(replay.drain),
	       (others_cpu_ns() - began_ns) / n, replay.size_bytes / n,
	       (peak_kib - before_kib) * KIB / 1e6);
	return 0;
}
