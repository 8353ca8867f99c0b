/*
 * A worker pairs what begins and ends within its slice. An end whose beginning may lie in an
 * earlier slice is put aside for the stitch, which also takes over the beginnings that are left.
 */
#include "client/model/query.h"

#include <string.h>

#include "client/model/fact_stream.h"

/* A slice's first requests may have been queued in an earlier one; so many wait for the stitch. */
#define CONTINUED_MAX 4096

struct entry {
	struct pair pair;
	bool is_open;
	bool may_continue; /* a request that was issued, and perhaps queued in an earlier slice */
};

struct scan {
	struct model *model;
	const struct pair_observer *observer;
	struct time_range range;
	struct id_map still_open; /* of struct entry */
};

struct worker {
	const struct scan *scan;
	struct thread_cache cache;
	struct id_map entries;
	struct fact *late; /* ends that wait for the stitch */
	size_t n_late, late_capacity;
	struct pair *continued;
	size_t n_continued, continued_capacity;
	max_align_t inner[];
};

int pair_compare_length(const void *left, const void *right)
{
	const struct pair *a = left, *b = right;
	bool is_io = a->end.kind == FACT_IO_DONE && b->end.kind == FACT_IO_DONE;
	return COMPARE(pair_ns(b), pair_ns(a))		?:
	       COMPARE(a->end.ts_ns, b->end.ts_ns)	?:
	       COMPARE(a->end.cpu, b->end.cpu)		?:
	       COMPARE(a->end.kind, b->end.kind)	?:
	       thread_compare(a->thread, b->thread)	?:
	       is_io ? COMPARE(a->end.io.sector, b->end.io.sector)
		     : 0;
}

static bool is_end(const struct fact *fact)
{
	return FACT_BIT(fact->kind) &
	       (FACT_BIT(FACT_IRQ_EXIT) | FACT_BIT(FACT_SOFTIRQ_EXIT) | FACT_BIT(FACT_IO_DONE) |
		FACT_BIT(FACT_SYSCALL_EXIT) | FACT_BIT(FACT_RECLAIM_END));
}

/* What a beginning and its end have in common. */
static uint64_t key_of(const struct fact *fact)
{
	uint64_t bit = FACT_BIT(fact->kind);
	if (bit & FACTS_IO) {
		/* The events carry no request id. is_match() sees through a collision. */
		uint64_t device = (uint64_t)fact->io.major << 20 | fact->io.minor;
		uint64_t mixed = (device << 8 | (uint8_t)fact->io.operation) * 0x9e3779b97f4a7c15;
		return (fact->io.sector + mixed) | UINT64_C(1) << 63;
	}
	if (bit & FACTS_SYSCALL)
		return (uint32_t)fact->tid;
	if (bit & FACTS_RECLAIM)
		return (uint64_t)(1 + fact->reclaim.who) << 32 | (uint32_t)fact->tid;
	uint64_t level = fact->kind == FACT_IRQ_ENTER || fact->kind == FACT_IRQ_EXIT ? 1 : 2;
	return level << 60 | (uint64_t)fact->cpu << 32 | fact->irq.number;
}

static bool is_match(const struct model *model, const struct pair *pair)
{
	const struct fact *begin = &pair->begin, *end = &pair->end;
	if (FACT_BIT(end->kind) & FACTS_IRQ)
		return !gaps_on_cpu(&model->gaps, end->cpu, begin->ts_ns, end->ts_ns, NULL);
	if (gaps_hide_thread(&model->gaps, begin->tid, pair->queued_ns ?: begin->ts_ns, end->ts_ns,
			     NULL))
		return false;
	if (end->kind == FACT_IO_DONE)
		return begin->kind == FACT_IO_ISSUE && begin->io.sector == end->io.sector;
	/* rt_sigreturn leaves as -1. The tid may also have passed to another thread. */
	if (end->kind == FACT_SYSCALL_EXIT &&
	    syscall_number_of(end->syscall.number) != syscall_number_of(begin->syscall.number) &&
	    end->syscall.number != -1)
		return false;
	return end->ts_ns < pair->thread->until_ns;
}

static bool emit(struct worker *worker, const struct pair *pair)
{
	const struct scan *scan = worker->scan;
	if (pair->end.ts_ns < scan->range.from_ns || !is_match(scan->model, pair))
		return true;
	return scan->observer->see(scan->observer->userdata, worker->inner, pair);
}

/* A request belongs to whoever queued it: a kernel worker may issue it later. */
static void continue_request(struct pair *issued, const struct entry *earlier)
{
	if (earlier && earlier->is_open && earlier->pair.begin.kind == FACT_IO_QUEUE) {
		issued->queued_ns = earlier->pair.begin.ts_ns;
		issued->thread = earlier->pair.thread;
	}
}

static bool see_beginning(struct worker *worker, const struct fact *fact)
{
	const struct thread *thread = thread_cache_find(
		&worker->cache, &worker->scan->model->threads, fact->tid, fact->ts_ns);
	if (!thread)
		return false;

	uint64_t key = key_of(fact);
	struct entry *entry = id_map_get(&worker->entries, key);
	/* kswapd announces each round of one bout of work. */
	if (entry && entry->is_open && fact->kind == FACT_RECLAIM_BEGIN &&
	    fact->reclaim.who == RECLAIM_KSWAPD)
		return true;

	struct entry begun = { .pair = { .thread = thread, .begin = *fact }, .is_open = true };
	if (fact->kind == FACT_IO_ISSUE) {
		continue_request(&begun.pair, entry);
		begun.may_continue = !entry;
	} else if (fact->kind == FACT_IRQ_ENTER) {
		memcpy(begun.pair.name, fact->irq.name.bytes,
		       MIN(fact->irq.name.size, PAIR_NAME_BYTES - 1));
	}

	if (!entry) {
		if (worker->entries.n_used >= PAIRS_OPEN_MAX)
			return true;
		entry = malloc(sizeof(*entry));
		if (!entry || !id_map_put(&worker->entries, key, entry)) {
			free(entry);
			return false;
		}
	}
	*entry = begun;
	return true;
}

static bool put_aside(struct worker *worker, const struct fact *end)
{
	if (worker->n_late >= PAIRS_OPEN_MAX)
		return true;
	if (!array_reserve(worker->late, worker->late_capacity, worker->n_late + 1))
		return false;
	worker->late[worker->n_late++] = *end;
	return true;
}

static bool hold_back(struct worker *worker, const struct pair *pair)
{
	if (!array_reserve(worker->continued, worker->continued_capacity, worker->n_continued + 1))
		return false;
	worker->continued[worker->n_continued++] = *pair;
	return true;
}

static bool see_end(struct worker *worker, const struct fact *fact)
{
	uint64_t key = key_of(fact);
	struct entry *entry = id_map_get(&worker->entries, key);
	if (!entry)
		return put_aside(worker, fact);
	if (!entry->is_open)
		return true;

	entry->is_open = false;
	entry->pair.end = *fact;
	bool ok = entry->may_continue && worker->n_continued < CONTINUED_MAX
			  ? hold_back(worker, &entry->pair)
			  : emit(worker, &entry->pair);
	/* Threads and interrupts come back, and keep their entries. Sectors are too many. */
	if (fact->kind == FACT_IO_DONE)
		free(id_map_remove(&worker->entries, key));
	return ok;
}

static int run_slice(void *userdata, void *state, struct fact_stream *stream, struct error *err)
{
	struct worker *worker = state;
	worker->scan = userdata;

	const struct fact *fact;
	int r;
	while ((r = fact_stream_next(stream, &fact, err)) > 0)
		if (is_end(fact) ? !see_end(worker, fact) : !see_beginning(worker, fact))
			return error_no_memory(err);
	return r;
}

static void free_entries(struct id_map *entries)
{
	id_map_foreach(slot, entries)
		free(slot->value);
	id_map_deinit(entries);
}

/* Takes over an entry that a slice left behind. */
static bool keep_open(struct scan *scan, uint64_t key, struct entry *entry)
{
	_cleanup_free_ struct entry *earlier = id_map_remove(&scan->still_open, key);
	if (entry->may_continue)
		continue_request(&entry->pair, earlier);
	bool wanted = entry->is_open && scan->still_open.n_used < PAIRS_OPEN_MAX;
	if (wanted && id_map_put(&scan->still_open, key, entry))
		return true;
	free(entry);
	return !wanted;
}

static int stitch_slice(void *userdata, void *state, bool is_last, struct error *err)
{
	struct scan *scan = userdata;
	struct worker *worker = state;
	bool ok = true;

	for (size_t i = 0; i < worker->n_late; i++) {
		const struct fact *end = &worker->late[i];
		_cleanup_free_ struct entry *entry = id_map_remove(&scan->still_open, key_of(end));
		if (entry) {
			entry->pair.end = *end;
			ok &= emit(worker, &entry->pair);
		}
	}
	for (size_t i = 0; i < worker->n_continued; i++) {
		struct pair *pair = &worker->continued[i];
		_cleanup_free_ struct entry *entry =
			id_map_remove(&scan->still_open, key_of(&pair->end));
		continue_request(pair, entry);
		ok &= emit(worker, pair);
	}
	worker->n_late = worker->n_continued = 0;

	id_map_foreach(slot, &worker->entries)
		ok &= keep_open(scan, slot->id, slot->value);
	id_map_deinit(&worker->entries);
	return ok ? 0 : error_no_memory(err);
}

static int finish_worker(void *userdata, void *state, struct error *err)
{
	const struct pair_observer *observer = ((struct scan *)userdata)->observer;
	struct worker *worker = state;
	return observer->finish(observer->userdata, worker->inner) ? 0 : error_no_memory(err);
}

static void deinit_worker(void *state)
{
	struct worker *worker = state;
	if (worker->scan && worker->scan->observer->deinit)
		worker->scan->observer->deinit(worker->inner);
	free_entries(&worker->entries);
	free(worker->late);
	free(worker->continued);
}

int pairs_scan(struct model *model, struct time_range range, uint32_t kinds,
	       const struct pair_observer *observer, struct error *err)
{
	if (!model_knows(model, kinds))
		return 0;

	struct scan scan = { .model = model, .observer = observer, .range = range };
	struct slice_work work = {
		.kinds = kinds,
		.userdata = &scan,
		.worker_bytes = sizeof(struct worker) + observer->worker_bytes,
		.run = run_slice,
		.commit = stitch_slice,
		.finish = finish_worker,
		.deinit = deinit_worker,
	};
	struct time_range needed = { model_context(model, range).from_ns, range.to_ns };
	int r = model_run_slices(model, needed, &work, err);
	free_entries(&scan.still_open);
	return r;
}
