/* What a perf ring delivers, all the way to sealed chunks. The first word says if it has stacks. */
#include "daemon/perf/record_queue.h"
#include "daemon/perf/resolver.h"

/* Above any real pid, so that no process of this machine is read. */
#define NO_SUCH_PID (1 << 23)

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void drop_chunk(struct chunk_sink *sink, struct chunk *chunk)
{
	chunk_free(chunk);
}

static void look_ahead(void *owner, record_visitor *visit, void *userdata)
{
}

static void handle(struct resolver *resolver, struct processes *processes,
		   struct perf_record *record)
{
	struct sleep_record wait;
	record->pid |= NO_SUCH_PID;
	record->tid |= NO_SUCH_PID;
	if (record->type == PERF_RECORD_FORK)
		record->parent_pid |= NO_SUCH_PID;
	/* Nor any of its files. */
	if (record->type == PERF_RECORD_MMAP2 && record->mmap.id.size == 0 &&
	    record->mmap.path[0] == '/')
		record->mmap.path = "/nonexistent";

	if (record->type == PERF_RECORD_SAMPLE) {
		resolver_add_sample(resolver, record, &(struct stack_sample){ record->time_ns });
	} else if (record->type == RECORD_WAIT) {
		wait = *record->wait.fixed;
		wait.pid = wait.tid = wait.waker_pid = record->pid;
		wait.waker_tid |= wait.waker_tid ? NO_SUCH_PID : 0;
		record->wait.fixed = &wait;
		resolver_add_wait(resolver, record, record->time_ns);
	} else {
		processes_apply(processes, record);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct reader input = reader_over(bytes, size);
	bool with_dwarf = reader_u64(&input) & 1;
	struct record_queue queue = { .kind = QUEUE_SAMPLES };
	buffer_put(&queue.records, input.at, reader_left(&input));

	Tracedd__StackSource source = TRACEDD__STACK_SOURCE__INIT;
	struct chunk_sink sink = { drop_chunk };
	struct resolver_setup setup = { &sink, TRACEDD__COMPRESSION__COMPRESSION_NONE, &source,
					&source };
	struct processes processes = { .look_ahead = look_ahead };
	struct resolver *resolver;
	if (resolver_new(&setup, &processes, &resolver, NULL) < 0)
		abort();

	struct merge_round round = { 0 };
	merge_round_plan(&round, &queue, UINT64_MAX);
	for (size_t i = 0; i < round.n_entries; i++) {
		struct perf_record record;
		if (perf_record_parse(merge_round_take(&round, i), with_dwarf, &record))
			handle(resolver, &processes, &record);
	}
	resolver_seal(resolver);

	resolver_free(resolver);
	processes_deinit(&processes);
	free(round.entries);
	buffer_deinit(&queue.records);
	return 0;
}
