#include "common/ftrace/abi_history.h"

#include <pthread.h>
#include <stdatomic.h>

#include "common/base/id_map.h"
#include "common/base/search.h"
#include "common/base/text.h"

/* Threads are spread over this many locks. */
#define N_SHARDS 64
/* A late witness stamps a call up to this long after its event. */
#define WITNESS_LAG_NS (10 * NS_PER_MS)

/* execve and execveat, in each numbering. */
static const struct exec_numbers {
	const char *machine;
	int64_t native[2], compat[2];
} exec_numbers[] = {
	{ "x86_64", { 59, 322 }, { 11, 358 } },
	{ "aarch64", { 221, 281 }, { 11, 387 } },
};

struct change {
	uint64_t ts_ns;
	int32_t number; /* of the call that showed it */
	uint8_t abi;
	bool is_native_exec; /* the ABI is unknown from here on, but was native up to here */
};

struct thread {
	struct change *changes; /* in time order */
	size_t n_changes, capacity;
};

struct shard {
	pthread_mutex_t lock;
	struct id_map threads[2]; /* what is inferred, and what is told */
	atomic_size_t n_changes[2];
};

struct abi_history {
	const struct exec_numbers *exec;
	size_t max_changes; /* in one map of a shard */
	uint64_t witness_since_ns;
	bool witness_is_late;
	_Atomic uint64_t lost_from_ns, lost_to_ns;
	struct shard shards[N_SHARDS];
};

static const struct exec_numbers *find_machine(const char *machine)
{
	array_foreach(row, exec_numbers)
		if (text_equal(row->machine, machine))
			return row;
	return NULL;
}

bool abi_history_is_needed(const char *machine)
{
	return find_machine(machine);
}

struct abi_history *abi_history_new(const char *machine, size_t max_changes)
{
	struct abi_history *history = calloc(1, sizeof(*history));
	if (!history)
		return NULL;
	history->exec = find_machine(machine);
	history->max_changes = max_changes / N_SHARDS;
	history->witness_since_ns = UINT64_MAX;
	history->lost_from_ns = UINT64_MAX;
	array_foreach(shard, history->shards)
		pthread_mutex_init(&shard->lock, NULL);
	return history;
}

static void thread_free(struct thread *thread)
{
	if (thread)
		free(thread->changes);
	free(thread);
}

static void shard_clear(struct shard *shard, bool told)
{
	id_map_foreach(slot, &shard->threads[told])
		thread_free(slot->value);
	id_map_deinit(&shard->threads[told]);
	shard->n_changes[told] = 0;
}

void abi_history_free(struct abi_history *history)
{
	if (!history)
		return;
	array_foreach(shard, history->shards) {
		shard_clear(shard, false);
		shard_clear(shard, true);
		pthread_mutex_destroy(&shard->lock);
	}
	free(history);
}

static struct shard *shard_of(struct abi_history *history, int32_t tid)
{
	return &history->shards[(uint32_t)tid % N_SHARDS];
}

static size_t count_until(const struct thread *thread, uint64_t ts_ns)
{
	return count_leading(i, thread->n_changes, thread->changes[i].ts_ns <= ts_ns);
}

static bool add_change(struct abi_history *history, bool told, int32_t tid, struct change change)
{
	struct shard *shard = shard_of(history, tid);
	if (shard->n_changes[told] >= history->max_changes)
		return false;
	struct thread *thread = id_map_get(&shard->threads[told], (uint32_t)tid);
	if (!thread) {
		thread = calloc(1, sizeof(*thread));
		if (!thread || !id_map_put(&shard->threads[told], (uint32_t)tid, thread)) {
			free(thread);
			return false;
		}
	}
	if (!array_reserve(thread->changes, thread->capacity, thread->n_changes + 1))
		return false;

	size_t at = count_until(thread, change.ts_ns);
	memmove(thread->changes + at + 1, thread->changes + at,
		(thread->n_changes++ - at) * sizeof(change));
	thread->changes[at] = change;
	shard->n_changes[told]++;
	return true;
}

/* The thread's last change up to a call, and its first one after it. Either may be NULL. */
struct neighbours {
	const struct change *before, *after;
};

static struct neighbours find_neighbours(const struct id_map *threads,
					 const struct syscall_record *call)
{
	const struct thread *thread = id_map_get(threads, (uint32_t)call->tid);
	if (!thread)
		return (struct neighbours){ 0 };
	size_t n = count_until(thread, call->ts_ns);
	return (struct neighbours){ n > 0 ? &thread->changes[n - 1] : NULL,
				    n < thread->n_changes ? &thread->changes[n] : NULL };
}

static bool is_among(int64_t number, const int64_t numbers[static 2])
{
	return number == numbers[0] || number == numbers[1];
}

static enum syscall_abi infer(struct abi_history *history, struct shard *shard,
			      const struct syscall_record *call)
{
	struct neighbours near = find_neighbours(&shard->threads[false], call);
	bool is_exec_number = is_among(call->number, history->exec->native);
	bool was_native = near.before && near.before->abi == SYSCALL_ABI_NATIVE;
	bool is_native = call->has_wide_argument || was_native ||
			 (near.before && near.before->is_native_exec && is_exec_number &&
			  (!call->is_entry || near.before->ts_ns == call->ts_ns));

	/* A 32-bit program's exec, or what may be one, hides the changes after it from those
	 * before. */
	struct change change = { call->ts_ns, 0, SYSCALL_ABI_UNKNOWN };
	bool may_exec =
		call->is_entry &&
		(is_exec_number || (!is_native && is_among(call->number, history->exec->compat)));
	if (may_exec)
		change.is_native_exec = is_native;
	else if (call->has_wide_argument)
		change.abi = SYSCALL_ABI_NATIVE;
	else
		is_native |= near.after &&
			     (near.after->abi == SYSCALL_ABI_NATIVE || near.after->is_native_exec);

	bool is_news = may_exec ? !near.before || near.before->ts_ns != call->ts_ns
				: call->has_wide_argument && !was_native;
	if (is_news && !add_change(history, false, call->tid, change))
		shard_clear(shard, false);
	return is_native ? SYSCALL_ABI_NATIVE : SYSCALL_ABI_UNKNOWN;
}

static enum syscall_abi recall(const struct abi_history *history, const struct shard *shard,
			       const struct syscall_record *call)
{
	struct neighbours near = find_neighbours(&shard->threads[true], call);
	if (history->witness_is_late && near.after && near.after->number == call->number &&
	    near.after->ts_ns - call->ts_ns < WITNESS_LAG_NS)
		return SYSCALL_ABI_UNKNOWN;
	return near.before ? near.before->abi : SYSCALL_ABI_NATIVE;
}

enum syscall_abi abi_history_classify(struct abi_history *history,
				      const struct syscall_record *call)
{
	struct shard *shard = shard_of(history, call->tid);
	bool told = call->ts_ns >= history->witness_since_ns;
	if (told && call->ts_ns >= history->lost_from_ns && call->ts_ns <= history->lost_to_ns)
		return SYSCALL_ABI_UNKNOWN;
	if (told && shard->n_changes[true] == 0)
		return SYSCALL_ABI_NATIVE;

	pthread_mutex_lock(&shard->lock);
	enum syscall_abi abi = told ? recall(history, shard, call) : infer(history, shard, call);
	pthread_mutex_unlock(&shard->lock);
	return abi;
}

uint64_t abi_history_all_native_since(const struct abi_history *history)
{
	array_foreach(shard, history->shards)
		if (shard->n_changes[true] > 0)
			return UINT64_MAX;
	return history->lost_from_ns == UINT64_MAX ? history->witness_since_ns : UINT64_MAX;
}

void abi_history_set_witness(struct abi_history *history, uint64_t since_ns, bool is_late)
{
	history->witness_since_ns = since_ns;
	history->witness_is_late = is_late;
}

void abi_history_tell(struct abi_history *history, int32_t tid, uint64_t ts_ns, int64_t number,
		      enum syscall_abi abi)
{
	struct shard *shard = shard_of(history, tid);
	struct change change = { ts_ns, (int32_t)number, (uint8_t)abi };
	pthread_mutex_lock(&shard->lock);
	bool is_kept = add_change(history, true, tid, change);

	/* With no room, the thread's latest change takes this one's ABI, which keeps it right
	 * later. */
	struct thread *thread = is_kept ? NULL : id_map_get(&shard->threads[true], (uint32_t)tid);
	if (thread && thread->n_changes > 0) {
		struct change *latest = &thread->changes[thread->n_changes - 1];
		latest->abi = change.abi;
		abi_history_tell_loss(history, latest->ts_ns, ts_ns);
	} else if (!is_kept) {
		abi_history_tell_loss(history, ts_ns, UINT64_MAX);
	}
	pthread_mutex_unlock(&shard->lock);
}

void abi_history_tell_loss(struct abi_history *history, uint64_t from_ns, uint64_t to_ns)
{
	history->lost_to_ns = MAX(history->lost_to_ns, to_ns);
	history->lost_from_ns = MIN(history->lost_from_ns, from_ns);
}

static void shard_forget(struct shard *shard, bool told, uint64_t before_ns)
{
	uint64_t native_tids[256];
	size_t n_native = 0;
	id_map_foreach(slot, &shard->threads[told]) {
		struct thread *thread = slot->value;
		size_t n_old = MAX(count_until(thread, before_ns), 1) - 1;
		if (told && thread->n_changes == n_old + 1 && n_native < ARRAY_SIZE(native_tids) &&
		    thread->changes[n_old].ts_ns <= before_ns &&
		    thread->changes[n_old].abi == SYSCALL_ABI_NATIVE) {
			native_tids[n_native++] = slot->id;
			n_old++;
		}
		thread->n_changes -= n_old;
		shard->n_changes[told] -= n_old;
		if (n_old > 0)
			memmove(thread->changes, thread->changes + n_old,
				thread->n_changes * sizeof(*thread->changes));
	}
	for (size_t i = 0; i < n_native; i++)
		thread_free(id_map_remove(&shard->threads[told], native_tids[i]));
}

void abi_history_forget(struct abi_history *history, uint64_t before_ns)
{
	array_foreach(shard, history->shards) {
		pthread_mutex_lock(&shard->lock);
		if (before_ns >= history->witness_since_ns)
			shard_clear(shard, false);
		shard_forget(shard, false, before_ns);
		shard_forget(shard, true, before_ns);
		pthread_mutex_unlock(&shard->lock);
	}
	if (history->lost_to_ns < before_ns)
		history->lost_from_ns = UINT64_MAX;
}
