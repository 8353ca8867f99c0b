/*
 * dump_model FILE SLICE_EVENTS THREADS: prints each interval and pair, in no particular order.
 * With 0 events a slice, time is cut at every chunk, so nearly everything is stitched.
 */
#include <inttypes.h>

#include "client/model/query.h"

static bool print_interval(void *userdata, void *worker, const struct interval *interval)
{
	static const char *const kinds[N_INTERVAL_KINDS] = { "run", "wait", "block" };
	return printf("%s%s %d %" PRIu64 " %" PRIu64 "\n", kinds[interval->kind],
		      interval_is_whole(interval) ? "" : "-open", interval->thread->tid,
		      interval->from_ns, interval->to_ns) > 0;
}

static bool print_pair(void *userdata, void *worker, const struct pair *pair)
{
	return printf("pair %d %" PRIu64 " %" PRIu64 "\n", pair->thread->tid,
		      pair->queued_ns ?: pair->begin.ts_ns, pair->end.ts_ns) > 0;
}

static bool finish(void *userdata, void *worker)
{
	return true;
}

static int dump(char **argv, struct error *err)
{
	_cleanup_(trace_file_freep) struct trace_file *file = NULL;
	_cleanup_(model_freep) struct model *model = NULL;
	int r = trace_file_open(argv[1], &file, err);
	if (r >= 0)
		r = model_new(file, (unsigned)strtoul(argv[3], NULL, 10), &model, err);
	if (r < 0)
		return r;

	model->slice_events = strtoull(argv[2], NULL, 10);
	struct interval_observer intervals = { .see = print_interval, .finish = finish };
	struct pair_observer pairs = { .see = print_pair, .finish = finish };
	r = schedule_scan(model, model_whole_range(model), &intervals, err);
	return r < 0 ? r
		     : pairs_scan(model, model_whole_range(model),
				  FACTS_IRQ | FACTS_IO | FACTS_SYSCALL, &pairs, err);
}

int main(int argc, char **argv)
{
	struct error err = { .text = "usage: dump_model FILE SLICE_EVENTS THREADS" };
	if (argc == 4 && dump(argv, &err) >= 0)
		return 0;
	fprintf(stderr, "%s\n", err.text);
	return 1;
}
