#include "client/model/gaps.h"

#include "common/base/clock.h"
#include "common/base/search.h"

/* A span's key is a CPU's number, or one of these. */
#define KEY_EVERY_CPU (INT64_C(1) << 32)
#define KEY_SOME_CPU (INT64_C(2) << 32)
#define KEY_THREAD(tid) ((INT64_C(4) << 32) + (tid))

struct gap_span {
	int64_t key;
	uint64_t from_ns, to_ns;
};

static int compare_spans(const void *left, const void *right)
{
	const struct gap_span *a = left, *b = right;
	return COMPARE(a->key, b->key) ?: COMPARE(a->from_ns, b->from_ns);
}

static void add_span(struct gaps *gaps, int64_t key, const struct gap *gap)
{
	gaps->spans[gaps->n_spans++] =
		(struct gap_span){ key, gap->from_ns, MAX(gap->to_ns, gap->from_ns + 1) };
}

static void merge_spans(struct gaps *gaps)
{
	size_t n_kept = 0;
	for (size_t i = 0; i < gaps->n_spans; i++) {
		struct gap_span *last = n_kept ? &gaps->spans[n_kept - 1] : NULL;
		if (last && last->key == gaps->spans[i].key &&
		    gaps->spans[i].from_ns <= last->to_ns)
			last->to_ns = MAX(last->to_ns, gaps->spans[i].to_ns);
		else
			gaps->spans[n_kept++] = gaps->spans[i];
	}
	gaps->n_spans = n_kept;
}

int gaps_init(struct gaps *gaps, const struct trace_file *file, struct error *err)
{
	size_t n_gaps = 0;
	trace_file_foreach_gap(info, file)
		n_gaps++;
	*gaps = (struct gaps){ .spans = calloc(2 * n_gaps + 1, sizeof(*gaps->spans)) };
	if (!gaps->spans)
		return error_no_memory(err);

	trace_file_foreach_gap(info, file) {
		if (info->kind != CHUNK_FTRACE)
			continue;
		if (info->gap.tid != 0) {
			add_span(gaps, KEY_THREAD(info->gap.tid), &info->gap);
			continue;
		}
		add_span(gaps, info->cpu < 0 ? KEY_EVERY_CPU : info->cpu, &info->gap);
		/* No thread can have run on a CPU that was offline. */
		if (info->gap.reason != GAP_OFFLINE)
			add_span(gaps, KEY_SOME_CPU, &info->gap);
	}
	qsort(gaps->spans, gaps->n_spans, sizeof(*gaps->spans), compare_spans);
	merge_spans(gaps);
	return 0;
}

void gaps_deinit(struct gaps *gaps)
{
	free(gaps->spans);
	*gaps = (struct gaps){ 0 };
}

/* The first span of this key that ends after `ts_ns`, or else the first of a later key. */
static size_t first_after(const struct gaps *gaps, int64_t key, uint64_t ts_ns)
{
	const struct gap_span *spans = gaps->spans;
	return count_leading(i, gaps->n_spans,
			     spans[i].key < key ||
				     (spans[i].key == key && spans[i].to_ns <= ts_ns));
}

static bool span_reaches(const struct gaps *gaps, size_t i, int64_t key, uint64_t to_ns)
{
	return i < gaps->n_spans && gaps->spans[i].key == key && gaps->spans[i].from_ns < to_ns;
}

static bool find_hull(const struct gaps *gaps, const int64_t keys[static 2], uint64_t from_ns,
		      uint64_t to_ns, struct time_range *ret)
{
	struct time_range hull = { UINT64_MAX, 0 };
	for (size_t k = 0; k < 2; k++) {
		size_t first = first_after(gaps, keys[k], from_ns);
		if (!span_reaches(gaps, first, keys[k], to_ns))
			continue;
		size_t last = first_after(gaps, keys[k], to_ns);
		if (!span_reaches(gaps, last, keys[k], to_ns))
			last--;
		hull.from_ns = MIN(hull.from_ns, MAX(gaps->spans[first].from_ns, from_ns));
		hull.to_ns = MAX(hull.to_ns, MIN(gaps->spans[last].to_ns, to_ns));
	}
	if (hull.from_ns == UINT64_MAX)
		return false;
	if (ret)
		*ret = hull;
	return true;
}

bool gaps_on_cpu(const struct gaps *gaps, uint32_t cpu, uint64_t from_ns, uint64_t to_ns,
		 struct time_range *ret)
{
	return gaps->n_spans && from_ns <= to_ns &&
	       find_hull(gaps, (const int64_t[]){ cpu, KEY_EVERY_CPU }, from_ns, to_ns, ret);
}

bool gaps_hide_thread(const struct gaps *gaps, int32_t tid, uint64_t from_ns, uint64_t to_ns,
		      struct time_range *ret)
{
	return gaps->n_spans && from_ns <= to_ns &&
	       find_hull(gaps, (const int64_t[]){ KEY_SOME_CPU, KEY_THREAD(tid) }, from_ns, to_ns,
			 ret);
}

uint64_t gaps_total_ns(const struct gaps *gaps, struct time_range range)
{
	uint64_t total_ns = 0;
	for (size_t i = first_after(gaps, KEY_SOME_CPU, range.from_ns);
	     span_reaches(gaps, i, KEY_SOME_CPU, range.to_ns); i++)
		total_ns += clock_minus(MIN(gaps->spans[i].to_ns, range.to_ns),
					MAX(gaps->spans[i].from_ns, range.from_ns));
	return total_ns;
}
