#include "client/stalls/sorter.h"

#include "common/base/file.h"
#include "common/trace/converted_input.h"

#define WINDOW_ENTRIES 128

/* A stored run, read through a window. */
struct run {
	uint64_t next, end; /* in entries, within the file */
	struct sorter_entry window[WINDOW_ENTRIES];
};

void sorter_deinit(struct sorter *sorter)
{
	closep(&sorter->fd);
	free(sorter->entries);
	*sorter = (struct sorter){ .fd = -1 };
}

static int compare_entries(const void *left, const void *right)
{
	const struct sorter_entry *a = left, *b = right;
	size_t i = 0;
	while (i + 1 < ARRAY_SIZE(a->words) && a->words[i] == b->words[i])
		i++;
	return COMPARE(a->words[i], b->words[i]);
}

static void sort_entries(struct sorter *sorter)
{
	if (sorter->n_entries)
		qsort(sorter->entries, sorter->n_entries, sizeof(struct sorter_entry),
		      compare_entries);
}

static int store_run(struct sorter *sorter, struct error *err)
{
	sort_entries(sorter);
	int r = temporary_file_append(&sorter->fd, sorter->entries,
				      sorter->n_entries * sizeof(struct sorter_entry), err);
	sorter->n_stored += sorter->n_entries;
	sorter->n_entries = 0;
	return r;
}

int sorter_add(struct sorter *sorter, struct sorter_entry entry, struct error *err)
{
	int r = sorter->n_entries == SORTER_RUN_ENTRIES ? store_run(sorter, err) : 0;
	if (r < 0)
		return r;
	if (!array_reserve(sorter->entries, sorter->capacity, sorter->n_entries + 1))
		return error_no_memory(err);
	sorter->entries[sorter->n_entries++] = entry;
	return 0;
}

static const struct sorter_entry *run_head(const struct run *run)
{
	return &run->window[run->next % WINDOW_ENTRIES];
}

static int run_fill(struct run *run, int fd, struct error *err)
{
	if (run->next % WINDOW_ENTRIES)
		return 0;
	size_t n = MIN(WINDOW_ENTRIES, run->end - run->next);
	int r = fd_read_at(fd, run->window, n * sizeof(struct sorter_entry),
			   run->next * sizeof(struct sorter_entry));
	return r < 0 ? error_set(err, r, "reading a temporary file") : 0;
}

/* Restores a heap, whose least run is the first, below `at`. */
static void sift_down(struct run **heap, size_t n, size_t at)
{
	for (size_t child; (child = 2 * at + 1) < n; at = child) {
		child += child + 1 < n &&
			 compare_entries(run_head(heap[child + 1]), run_head(heap[child])) < 0;
		if (compare_entries(run_head(heap[at]), run_head(heap[child])) <= 0)
			return;
		struct run *larger = heap[at];
		heap[at] = heap[child];
		heap[child] = larger;
	}
}

static int merge_runs(const struct sorter *sorter, sorter_visitor *visit, void *userdata,
		      struct error *err)
{
	size_t n = (sorter->n_stored + SORTER_RUN_ENTRIES - 1) / SORTER_RUN_ENTRIES;
	_cleanup_free_ struct run *runs = calloc(n, sizeof(struct run));
	_cleanup_free_ struct run **heap = calloc(n, sizeof(struct run *));
	if (!runs || !heap)
		return error_no_memory(err);

	int r = 0;
	for (size_t i = n; i-- > 0 && r >= 0;) {
		runs[i].next = i * SORTER_RUN_ENTRIES;
		runs[i].end = MIN(runs[i].next + SORTER_RUN_ENTRIES, sorter->n_stored);
		heap[i] = &runs[i];
		r = run_fill(&runs[i], sorter->fd, err);
		sift_down(heap, n, i);
	}
	while (n > 0 && r >= 0) {
		struct run *least = heap[0];
		r = visit(run_head(least), userdata, err);
		if (++least->next == least->end)
			heap[0] = heap[--n];
		else if (r >= 0)
			r = run_fill(least, sorter->fd, err);
		sift_down(heap, n, 0);
	}
	return r;
}

int sorter_visit(struct sorter *sorter, sorter_visitor *visit, void *userdata, struct error *err)
{
	int r = 0;
	if (sorter->n_stored) {
		r = store_run(sorter, err);
		return r < 0 ? r : merge_runs(sorter, visit, userdata, err);
	}
	sort_entries(sorter);
	for (size_t i = 0; i < sorter->n_entries && r >= 0; i++)
		r = visit(&sorter->entries[i], userdata, err);
	return r;
}
