#include "daemon/counters/counters.h"

#include <inttypes.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/chunk/packet.h"
#include "common/chunk/sys_stats.h"
#include "daemon/source/source.h"

#define INTERVAL_NS NS_PER_S
#define FILE_MAX_BYTES (1 * MIB)

struct keyed {
	const char *name;
	unsigned key;
};

static const struct keyed meminfo_rows[] = {
	{ "MemTotal:", MEMINFO_TOTAL },		  { "\nMemFree:", MEMINFO_FREE },
	{ "\nMemAvailable:", MEMINFO_AVAILABLE }, { "\nCached:", MEMINFO_CACHED },
	{ "\nSwapFree:", MEMINFO_SWAP_FREE },	  { "\nDirty:", MEMINFO_DIRTY },
	{ "\nWriteback:", MEMINFO_WRITEBACK },	  { "\nAnonPages:", MEMINFO_ANON_PAGES },
};

/* The key of each file's "some" line; its "full" line has the next. */
static const struct keyed pressure_files[] = {
	{ "/proc/pressure/cpu", 1 },
	{ "/proc/pressure/io", 3 },
	{ "/proc/pressure/memory", 5 },
};

struct counters {
	const struct source_context *context;
	struct chunk_codec *codec;
	struct buffer text, packet;
	uint64_t next_ns;
};

/* "" where the kernel lacks the file. */
static const char *read_text(struct counters *counters, const char *path)
{
	if (file_read(AT_FDCWD, path, FILE_MAX_BYTES, &counters->text, NULL) < 0)
		return "";
	return buffer_text(&counters->text);
}

static void put_pair(struct buffer *out, uint32_t tag, unsigned key, uint64_t value)
{
	size_t begun = wire_begin(out, tag);
	wire_put_uint(out, PAIR_KEY, key);
	wire_put_uint(out, PAIR_VALUE, value);
	wire_end(out, begun);
}

static void put_memory(struct buffer *out, const char *text)
{
	array_foreach(row, meminfo_rows) {
		const char *at = strstr(text, row->name);
		if (at)
			put_pair(out, STATS_MEMINFO, row->key,
				 strtoull(at + strlen(row->name), NULL, 10));
	}
}

static void put_pressure(struct buffer *out, const char *text, unsigned first_key)
{
	for (unsigned key = first_key; key < first_key + 2 && (text = strstr(text, "total="));
	     key++)
		put_pair(out, STATS_PSI, key,
			 strtoull(text + strlen("total="), (char **)&text, 10) * NS_PER_US);
}

static void put_cpus(struct buffer *out, const char *text)
{
	uint64_t tick_ns = NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);
	/* The first line, which sums them, has no newline before it. */
	while ((text = strstr(text, "\ncpu"))) {
		size_t begun = wire_begin(out, STATS_CPU);
		wire_put_uint(out, CPU_ID, strtoull(text + strlen("\ncpu"), (char **)&text, 10));
		for (uint32_t tag = CPU_USER; tag <= CPU_STEAL; tag++)
			wire_put_uint(out, tag, strtoull(text, (char **)&text, 10) * tick_ns);
		wire_end(out, begun);
	}
}

static void counters_flush(void *state)
{
	struct counters *counters = state;
	const struct source_context *context = counters->context;
	uint64_t now_ns = clock_boot_ns();
	if (now_ns < counters->next_ns)
		return;
	counters->next_ns = now_ns + INTERVAL_NS;

	struct buffer *out = &counters->packet;
	buffer_clear(out);
	struct open_packet packet = packet_begin(out, now_ns, PACKET_SYS_STATS);
	put_cpus(out, read_text(counters, "/proc/stat"));
	put_memory(out, read_text(counters, "/proc/meminfo"));
	array_foreach(file, pressure_files)
		put_pressure(out, read_text(counters, file->name), file->key);
	packet_end(out, packet);

	/*
	 * These are running totals and levels, so a reading that fails is made up for by the next.
	 */
	struct chunk_info info = { CHUNK_COUNTERS, CHUNK_NO_CPU, now_ns, now_ns };
	struct chunk *chunk;
	if (!out->failed && chunk_seal(counters->codec, context->spec->compression, &info,
				       out->data, out->size, &chunk, NULL) == 0)
		context->sink->put(context->sink, chunk);
}

static int counters_enable(void *state, struct error *err)
{
	counters_flush(state);
	return 0;
}

static void counters_free(void *state, enum teardown how)
{
	struct counters *counters = state;
	chunk_codec_free(counters->codec);
	buffer_deinit(&counters->text);
	buffer_deinit(&counters->packet);
	free(counters);
}

static int counters_start(const struct source_context *context, void **ret_state, struct error *err)
{
	_cleanup_free_ struct counters *counters = calloc(1, sizeof(*counters));
	if (!counters)
		return error_no_memory(err);
	counters->context = context;
	counters->codec = chunk_codec_new();
	if (!counters->codec)
		return error_no_memory(err);
	*ret_state = take_ptr(counters);
	return 0;
}

const struct source_type counters_source = {
	.name = "counters",
	.start = counters_start,
	.enable = counters_enable,
	.flush = counters_flush,
	.free = counters_free,
};
