#include "daemon/spans/tracker.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/spans/span_message.h"
#include "daemon/spans/senders.h"

/* A user may save up this much of a second's rate. */
#define BURST_SECONDS 0.5
/* Long lines count as several messages, since they fill the same queues and rings. */
#define BYTES_FOR_ONE_MESSAGE 64
#define THREADS_FOR_ONE_MESSAGE 8
/* A hypervisor's pause looks like our CPU time, and must not ruin a modest sender. */
#define TIME_COST_MAX_FACTOR 25
/* A thread or process with nothing open is forgotten after this long. */
#define IDLE_NS (30 * NS_PER_S)

struct tracker {
	struct tracker_hooks hooks;
	struct senders senders;
	struct tracker_counts counts;
	double rate;
	uint64_t now_ns, last_cost;
};

static double burst(const struct tracker *tracker)
{
	return MAX(tracker->rate * BURST_SECONDS, 1);
}

static void drop(const struct tracker *tracker, struct sender_process *process, uint64_t *count,
		 uint64_t n)
{
	*count += n;
	process->n_dropped += n;
	process->dropped_ns = tracker->now_ns;
}

static void emit(struct tracker *tracker, struct sender_process *process,
		 const struct span_record *record)
{
	bool is_heavy = process->user->credit < burst(tracker) / 2;
	if (!tracker->hooks.emit(record, is_heavy, tracker->hooks.userdata))
		drop(tracker, process, &tracker->counts.n_over_limit, 1);
}

static struct span_record ended(const struct open_span *open, uint64_t end_ns, bool unfinished)
{
	struct span_record record = open->record;
	record.span.end_ns = MAX(end_ns, record.span.start_ns);
	record.span.unfinished = unfinished;
	return record;
}

static void close_span(struct tracker *tracker, struct sender_thread *thread,
		       struct open_span *open, uint64_t end_ns, bool unfinished)
{
	struct span_record record = ended(open, end_ns, unfinished);
	if (open->only_ended)
		tracker->counts.n_unmatched++;
	else
		emit(tracker, open->process, &record);
	senders_remove_span(&tracker->senders, thread, open);
}

/* Readers nest a thread's spans by their times alone, so no two may be equal or go back. */
static uint64_t advance(struct sender_thread *thread, uint64_t ts_ns)
{
	thread->last_ns = MAX(ts_ns, thread->last_ns + 1);
	return thread->last_ns;
}

static void abandon_thread(struct tracker *tracker, struct sender_thread *thread, uint64_t end_ns)
{
	while (thread->innermost)
		close_span(tracker, thread, thread->innermost, advance(thread, end_ns), true);
	thread->n_refused = 0;
}

static void abandon_async(struct tracker *tracker, struct sender_process *process, uint64_t end_ns)
{
	while (process->async.n_used > 0) {
		_cleanup_free_ void **all = id_map_values(&process->async);
		void *one[] = { id_map_next(&process->async, NULL)->value, NULL };
		for (void **at = all ? all : one; *at; at++)
			close_span(tracker, NULL, *at, end_ns, true);
	}
}

/* Any of the process's open spans may have ended in what was lost. */
static void lose_messages(struct tracker *tracker, struct sender_process *process, uint64_t *count,
			  uint64_t n)
{
	drop(tracker, process, count, n);
	if (process->is_abandoned)
		return;
	process->is_abandoned = true;
	process->user->credit -= (double)process->threads.n_used / THREADS_FOR_ONE_MESSAGE;
	id_map_foreach(slot, &process->threads)
		abandon_thread(tracker, slot->value, 0);
	abandon_async(tracker, process, process->heard_ns);
}

static void report_drops(struct tracker *tracker, struct sender_process *process)
{
	struct span_record record = {
		.span = span_dropped(process->pid, process->dropped_ns, (double)process->n_dropped),
		.heard_ns = process->dropped_ns,
		.uid = process->user->uid,
	};
	if (process->n_dropped && tracker->hooks.emit(&record, false, tracker->hooks.userdata))
		process->n_dropped = 0;
}

static void remove_process(struct tracker *tracker, struct sender_process *process, uint64_t end_ns)
{
	id_map_foreach(slot, &process->threads)
		abandon_thread(tracker, slot->value, end_ns);
	abandon_async(tracker, process, end_ns);
	report_drops(tracker, process);
	senders_remove_process(&tracker->senders, process);
}

/* Spans that never end make way for new ones, the oldest first. */
static void make_room(struct tracker *tracker, struct sender_user *user)
{
	while (user && user->oldest && !senders_have_room(&tracker->senders, user))
		close_span(tracker, NULL, user->oldest, tracker->now_ns, true);
}

static struct sender_process *find_process(struct tracker *tracker, int32_t pid, uid_t uid)
{
	struct sender_process *process = id_map_get(&tracker->senders.processes, (uint64_t)pid);
	if (process && process->user->uid == uid)
		return process;
	if (process)
		remove_process(tracker, process, tracker->now_ns);

	make_room(tracker, id_map_get(&tracker->senders.users, uid));
	return senders_add_process(&tracker->senders, pid, uid);
}

static struct sender_thread *find_thread(struct tracker *tracker, struct sender_process *process,
					 int32_t own_tid)
{
	struct sender_thread *thread = id_map_get(&process->threads, (uint64_t)own_tid);
	if (!thread) {
		make_room(tracker, process->user);
		thread = senders_add_thread(&tracker->senders, process, own_tid);
		if (!thread)
			return NULL;

		uint64_t cost = 0;
		if (own_tid != 0 && process->user->credit > -burst(tracker))
			thread->tid = tracker->hooks.translate(process->pid, own_tid, &cost);
		if (own_tid == 0 || (thread->tid == 0 && own_tid == process->pid))
			thread->tid = process->pid;
		process->user->credit -= (double)cost;
	}
	thread->heard_ns = tracker->now_ns;
	return thread;
}

/* The main thread has two names, 0 and its id, but must have one stack. */
static struct sender_thread *find_stack(struct tracker *tracker, struct sender_process *process,
					int32_t own_tid)
{
	struct sender_thread *thread = find_thread(tracker, process, own_tid);
	if (thread && own_tid != 0 && thread->tid == process->pid)
		return find_thread(tracker, process, 0);
	return thread;
}

static void begin_span(struct tracker *tracker, struct sender_process *process,
		       struct sender_thread *thread, struct span_record *record)
{
	make_room(tracker, process->user);
	record->span.start_ns = advance(thread, record->span.start_ns);
	if (thread->n_refused == 0 && thread->depth < TRACKER_DEPTH_MAX &&
	    senders_add_span(&tracker->senders, process, thread, record))
		return;
	thread->n_refused++;
	drop(tracker, process, &tracker->counts.n_over_limit, 1);
}

/* An end that names its span also ends, as unfinished, those that were left open inside it. */
static void end_span(struct tracker *tracker, struct sender_thread *thread, const struct span *end)
{
	const struct open_span *meant = thread->innermost;
	while (meant && *end->name && !text_equal(meant->record.span.name, end->name))
		meant = meant->earlier;

	if (thread->n_refused > 0) {
		thread->n_refused--;
		return;
	}
	tracker->counts.n_unmatched += !meant;
	for (bool done = !meant; !done;) {
		done = thread->innermost == meant;
		close_span(tracker, thread, thread->innermost, advance(thread, end->end_ns), !done);
	}
}

/* Two threads' batches may arrive in either order, so either half waits for the other. */
static void pair_async(struct tracker *tracker, struct sender_process *process,
		       struct span_record *record, bool is_finish)
{
	struct open_span *open = sender_find_async(process, &record->span);
	if (open && is_finish && !open->only_ended) {
		close_span(tracker, NULL, open, record->span.end_ns, false);
		return;
	}
	if (open && !is_finish && open->only_ended &&
	    open->record.span.end_ns >= record->span.start_ns) {
		record->span.end_ns = open->record.span.end_ns;
		emit(tracker, process, record);
		senders_remove_span(&tracker->senders, NULL, open);
		return;
	}
	if (open)
		close_span(tracker, NULL, open, record->span.start_ns, true);

	make_room(tracker, process->user);
	open = senders_add_span(&tracker->senders, process, NULL, record);
	if (open)
		open->only_ended = is_finish;
	else
		drop(tracker, process, &tracker->counts.n_over_limit, 1);
}

static struct span_record record_of(const struct tracker *tracker,
				    const struct sender_process *process,
				    const struct sender_thread *thread,
				    const struct span_message *message)
{
	static const enum span_kind kinds[] = {
		[VERB_BEGIN] = SPAN_THREAD,    [VERB_END] = SPAN_THREAD,
		[VERB_START] = SPAN_ASYNC,     [VERB_FINISH] = SPAN_ASYNC,
		[VERB_INSTANT] = SPAN_INSTANT, [VERB_COUNTER] = SPAN_COUNTER,
	};
	return (struct span_record){
		.span = { .kind = kinds[message->verb],
			  .pid = process->pid,
			  .tid = thread->tid,
			  .sender_tid = thread->own_tid,
			  .start_ns = message->ts_ns,
			  .end_ns = message->ts_ns,
			  .value = message->value,
			  .name = message->name,
			  .id = message->id,
			  .provider = message->provider,
			  .version = message->version },
		.uid = process->user->uid,
		.heard_ns = tracker->now_ns,
	};
}

static void take_message(struct tracker *tracker, struct sender_process *process,
			 const struct span_message *message)
{
	tracker->counts.n_received++;
	tracker->counts.n_bad_times += message->bad_time;
	if (message->verb == VERB_MALFORMED) {
		drop(tracker, process, &tracker->counts.n_malformed, 1);
		return;
	}
	if (message->verb == VERB_DROPPED) {
		lose_messages(tracker, process, &tracker->counts.n_by_sender,
			      (uint64_t)MIN(MAX(message->value, 1), UINT32_MAX));
		return;
	}

	struct sender_thread *thread = find_stack(tracker, process, message->tid);
	if (!thread) {
		drop(tracker, process, &tracker->counts.n_over_limit, 1);
		return;
	}

	process->is_abandoned = false;
	struct span_record record = record_of(tracker, process, thread, message);
	if (message->verb == VERB_BEGIN)
		begin_span(tracker, process, thread, &record);
	else if (message->verb == VERB_END)
		end_span(tracker, thread, &record.span);
	else if (record.span.kind == SPAN_ASYNC)
		pair_async(tracker, process, &record, message->verb == VERB_FINISH);
	else
		emit(tracker, process, &record);
}

/* By the time of sending, so that a backlog of ours is not held against the sender. */
static bool spend(const struct tracker *tracker, struct sender_user *user, uint64_t sent_ns,
		  size_t cost)
{
	double seconds = (double)clock_minus(sent_ns, user->credited_ns) / NS_PER_S;
	user->credit = user->credited_ns ? user->credit + seconds * tracker->rate : burst(tracker);
	user->credit = MIN(user->credit, burst(tracker));
	user->credited_ns = MAX(user->credited_ns, sent_ns);
	if (user->credit <= 0)
		return false;
	user->credit -= (double)cost;
	return true;
}

/* An exec can take a process to another time namespace, so it is looked up now and then. */
static struct span_clock find_clock(const struct tracker *tracker, struct sender_process *process,
				    const struct span_sender *sender)
{
	struct clock_offsets offsets;
	bool is_due = !process->clock_checked_ns ||
		      tracker->now_ns > process->clock_checked_ns + NS_PER_S;
	if (is_due && tracker->hooks.read_offsets &&
	    tracker->hooks.read_offsets(process->pid, &offsets)) {
		process->clock_offset_ns = offsets.boot_ns;
		process->clock_checked_ns = tracker->now_ns;
	}
	return (struct span_clock){ sender->sent_ns, sender->booted_realtime_ns,
				    process->clock_offset_ns, process->clock_checked_ns != 0 };
}

bool tracker_take(struct tracker *tracker, const struct span_sender *sender, const void *bytes,
		  size_t size, bool is_whole, uint64_t now_ns)
{
	tracker->now_ns = now_ns;
	size_t n_messages = span_datagram_count(bytes, size);
	struct sender_process *process = find_process(tracker, sender->pid, sender->uid);
	if (!process) {
		tracker->counts.n_over_limit += n_messages;
		return false;
	}

	tracker->last_cost = MAX(n_messages, 1 + size / BYTES_FOR_ONE_MESSAGE);
	if (!spend(tracker, process->user, sender->sent_ns, tracker->last_cost)) {
		lose_messages(tracker, process, &tracker->counts.n_over_rate, n_messages);
		return false;
	}

	process->heard_ns = now_ns;
	if (!is_whole) {
		lose_messages(tracker, process, &tracker->counts.n_over_limit, MAX(n_messages, 1));
		return true;
	}

	struct span_datagram datagram;
	span_datagram_init(&datagram, bytes, size, find_clock(tracker, process, sender));
	for (struct span_message message; span_datagram_next(&datagram, &message);)
		take_message(tracker, process, &message);
	return true;
}

void tracker_bill_time(struct tracker *tracker, const struct span_sender *sender, uint64_t cpu_ns)
{
	struct sender_user *user = id_map_get(&tracker->senders.users, sender->uid);
	uint64_t cost = MIN(cpu_ns / NS_PER_US, tracker->last_cost * TIME_COST_MAX_FACTOR);
	if (user)
		user->credit -= (double)clock_minus(cost, tracker->last_cost);
}

void tracker_report_drops(struct tracker *tracker)
{
	id_map_foreach(slot, &tracker->senders.processes)
		report_drops(tracker, slot->value);
}

/* True from the second sweep after a death: the last messages have been read by then. */
static bool is_gone(struct tracker *tracker, int32_t pid, int32_t tid, uint64_t heard_ns,
		    uint64_t *dead_ns)
{
	if (*dead_ns && heard_ns < *dead_ns)
		return true;
	*dead_ns = tracker->hooks.is_alive(pid, tid) ? 0 : tracker->now_ns;
	return false;
}

static void sweep_threads(struct tracker *tracker, struct sender_process *process)
{
	_cleanup_free_ void **threads = id_map_values(&process->threads);
	for (void **at = threads; at && *at; at++) {
		struct sender_thread *thread = *at;
		bool is_idle = thread->heard_ns + IDLE_NS < tracker->now_ns;
		bool is_over = thread->tid ? is_gone(tracker, process->pid, thread->tid,
						     thread->heard_ns, &thread->dead_ns)
					   : is_idle;
		if (is_over)
			abandon_thread(tracker, thread, thread->dead_ns);
		if (is_over || (is_idle && !thread->innermost))
			senders_remove_thread(&tracker->senders, process, thread);
	}
}

void tracker_sweep(struct tracker *tracker, uint64_t now_ns)
{
	tracker->now_ns = now_ns;
	_cleanup_free_ void **processes = id_map_values(&tracker->senders.processes);
	for (void **at = processes; at && *at; at++) {
		struct sender_process *process = *at;
		if (is_gone(tracker, process->pid, process->pid, process->heard_ns,
			    &process->dead_ns)) {
			remove_process(tracker, process, process->dead_ns);
			continue;
		}
		sweep_threads(tracker, process);
		if (process->threads.n_used == 0 && process->async.n_used == 0)
			remove_process(tracker, process, now_ns);
	}
	senders_forget_users(&tracker->senders, clock_minus(now_ns, IDLE_NS));
}

void tracker_visit_open(const struct tracker *tracker, uint64_t now_ns,
			void (*visit)(const struct span_record *record, void *userdata),
			void *userdata)
{
	id_map_foreach(entry, &tracker->senders.processes) {
		const struct sender_process *process = entry->value;
		id_map_foreach(slot, &process->threads) {
			const struct sender_thread *thread = slot->value;
			uint64_t end_ns =
				MAX(thread->dead_ns ? thread->dead_ns : now_ns, thread->last_ns);
			for (const struct open_span *open = thread->innermost; open;
			     open = open->earlier) {
				struct span_record record = ended(open, end_ns, true);
				visit(&record, userdata);
			}
		}
		id_map_foreach(slot, &process->async) {
			const struct open_span *open = slot->value;
			struct span_record record =
				ended(open, process->dead_ns ? process->dead_ns : now_ns, true);
			if (!open->only_ended)
				visit(&record, userdata);
		}
	}
}

void tracker_reopen(struct tracker *tracker, const struct span_record *record, uint64_t now_ns)
{
	tracker->now_ns = now_ns;
	struct sender_process *process = find_process(tracker, record->span.pid, record->uid);
	struct sender_thread *thread =
		process ? find_stack(tracker, process, record->span.sender_tid) : NULL;
	if (!thread)
		return;

	struct span_record copy = *record;
	process->heard_ns = now_ns;
	if (thread->tid == 0)
		thread->tid = record->span.tid;
	if (copy.span.kind == SPAN_THREAD)
		begin_span(tracker, process, thread, &copy);
	else if (copy.span.kind == SPAN_ASYNC)
		pair_async(tracker, process, &copy, false);
}

struct tracker *tracker_new(struct tracker_hooks hooks, uint64_t rate_per_second)
{
	struct tracker *tracker = malloc(sizeof(*tracker));
	if (tracker)
		*tracker = (struct tracker){ .hooks = hooks, .rate = (double)rate_per_second };
	return tracker;
}

static bool discard(const struct span_record *record, bool is_heavy, void *userdata)
{
	return true;
}

void tracker_free(struct tracker *tracker)
{
	if (!tracker)
		return;

	struct senders *senders = &tracker->senders;
	tracker->hooks.emit = discard;
	while (senders->processes.n_used > 0)
		remove_process(tracker, id_map_next(&senders->processes, NULL)->value, 0);
	senders_forget_users(senders, UINT64_MAX);
	id_map_deinit(&senders->processes);
	id_map_deinit(&senders->users);
	free(tracker);
}

void tracker_set_rate(struct tracker *tracker, uint64_t rate_per_second)
{
	tracker->rate = (double)rate_per_second;
}

const struct tracker_counts *tracker_counts(const struct tracker *tracker)
{
	return &tracker->counts;
}

size_t tracker_size_bytes(const struct tracker *tracker)
{
	return tracker->senders.size_bytes;
}
