/*
 * The task tracker's looks at /proc. An answer is put into the table before any event that came
 * after it. One that is too late for that is thrown away, and the question is asked again.
 */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "daemon/tasks/observer.h"
#include "daemon/tasks/tracker_internal.h"

#define ASKED_AGAIN_MAX 16384

void looks_deinit(struct looks *looks)
{
	while (looks->n_batches > 0)
		batch_free(looks->batches[--looks->n_batches]);
	batch_free(looks->scan);
	batch_free(looks->recheck);
	free(looks->asked.items);
	free(looks->again.items);
}

bool looks_are_behind(const struct looks *looks)
{
	return looks->scan || looks->n_batches > 0;
}

static bool add_question(struct task_tracker *tracker, struct questions *list,
			 struct question question)
{
	if (!array_reserve(list->items, list->capacity, list->n + 1))
		return false;
	const struct task *task = task_table_find(tracker->setup.table, question.tid, UINT64_MAX);
	const char *name = task ? task_history_at(&task->names, UINT64_MAX) : NULL;
	bool is_check = question.purpose == LOOK_MENTIONED || question.purpose == LOOK_AFTER_GAP;
	text_copy(question.known_name, sizeof(question.known_name), is_check && name ? name : "");
	question.known_start_ns = task ? task->start_ns : 0;
	question.with_cmdline =
		tracker->setup.cmdlines && task_tracker_covers(tracker, question.tid);
	list->items[list->n++] = question;
	return true;
}

bool looks_ask(struct task_tracker *tracker, struct question question)
{
	struct looks *looks = &tracker->looks;
	if (tracker->has_proc &&
	    (question.purpose == LOOK_COVERED || looks->n_asked++ < LOOKS_MAX) &&
	    add_question(tracker, &looks->asked, question))
		return true;
	if (question.purpose == LOOK_MENTIONED && looks_are_behind(looks))
		looks->unlooked = (struct time_range){ looks->unlooked.from_ns ?: question.from_ns,
						       question.to_ns };
	return false;
}

static void ask_again(struct task_tracker *tracker, struct question question)
{
	if (tracker->looks.again.n < ASKED_AGAIN_MAX)
		add_question(tracker, &tracker->looks.again, question);
}

static struct task *observe(struct task_tracker *tracker, int32_t tid, const struct sighting *seen,
			    struct observation how)
{
	struct task *task = observe_task(tracker->setup.table, tid, seen, &how);
	if (task && task->is_bystander == task_tracker_covers(tracker, tid)) {
		task->is_bystander = !task->is_bystander;
		task->changed = ~0U;
	}
	return task;
}

/* What it is called now, it has always been called, unless an event has said or hidden otherwise.
 */
static struct task *meet(struct task_tracker *tracker, const struct question *question,
			 const struct sighting *seen, const struct task *known)
{
	bool is_doubtful = (known && known->start_ns == 0) ||
			   (tracker->first_doubt_ns && tracker->first_doubt_ns < seen->read_ns &&
			    question->purpose == LOOK_FIRST);
	struct observation how = { question->to_ns, is_doubtful ? seen->read_ns : 0,
				   MAX(question->vouched_ns, tracker->settled_before_ns) };
	struct task *task = observe(tracker, question->tid, seen, how);
	struct time_range unlooked = tracker->looks.unlooked;
	if (task && unlooked.to_ns)
		tracker_stamp(task, unlooked.from_ns, unlooked.to_ns);
	return task;
}

static struct task *use_answer(struct task_tracker *tracker, const struct question *question,
			       const struct sighting *seen)
{
	struct task_table *table = tracker->setup.table;
	struct task *known = task_table_find(table, question->tid, UINT64_MAX), *task = NULL;
	struct observation how = { question->to_ns, question->since_ns, question->vouched_ns };
	switch (question->purpose) {
	case LOOK_FIRST:
		return known && known->start_ns ? NULL : meet(tracker, question, seen, known);
	case LOOK_COVERED:
		task = meet(tracker, question, seen, known);
		observe_details(table, task, seen);
		return task;
	case LOOK_DETAILS:
		task = task_table_find(table, question->tid, question->from_ns);
		observe_details(table, task, seen);
		return task;
	case LOOK_MENTIONED:
		task = observe(tracker, question->tid, seen, how);
		tracker_stamp_lives(tracker, task ?: known,
				    (struct time_range){ question->from_ns, question->to_ns });
		return task;
	case LOOK_LEADER:
		how = (struct observation){ question->since_ns, question->from_ns,
					    tracker->settled_before_ns };
		task = observe(tracker, question->tid, seen, how);
		if (task)
			tracker_stamp(task, question->from_ns, question->to_ns);
		return task;
	default:
		task = observe(tracker, question->tid, seen, how);
		if (!task && known && !known->end_ns) {
			known->end_ns = seen->read_ns;
			known->changed = ~0U;
		}
		return task;
	}
}

/* Whatever can be done without the answer. */
static void go_without(struct task_tracker *tracker, const struct question *question)
{
	struct task *task = task_table_find(tracker->setup.table, question->tid, UINT64_MAX);
	if (task && !task->end_ns && question->purpose == LOOK_AFTER_GAP)
		observe_no_name(tracker->setup.table, task, question->vouched_ns);
	if (question->purpose == LOOK_MENTIONED)
		tracker_stamp_lives(tracker, task,
				    (struct time_range){ question->from_ns, question->to_ns });
}

/* Uses the answers from between those times. Frees the batch after its last. */
static void take_answers(struct task_tracker *tracker, struct batch **batch, uint64_t from_ns,
			 uint64_t to_ns)
{
	struct sighting seen;
	for (const struct question *question; (question = batch_take(*batch, to_ns, &seen));) {
		if (!(seen.parts & (SEEN_STAT | SEEN_GONE)) || seen.began_ns < from_ns) {
			go_without(tracker, question);
			/* The next mention asks anyway. */
			if (question->purpose != LOOK_MENTIONED && question->purpose != LOOK_LEADER)
				ask_again(tracker, *question);
			continue;
		}
		const struct task *task = use_answer(tracker, question, &seen);
		if (task && (seen.parts & SEEN_STATUS) && !(seen.parts & SEEN_CGROUP))
			ask_again(tracker, (struct question){ task->tid, .purpose = LOOK_DETAILS,
							      .from_ns = task->start_ns });
	}
	if (batch_is_used_up(*batch))
		batch_free(take_ptr(*batch));
}

static void give_up(struct task_tracker *tracker, struct batch *batch)
{
	for (size_t i = 0; batch && batch_peek(batch, i); i++)
		go_without(tracker, batch_peek(batch, i));
	batch_free(batch);
}

static void keep(struct task_tracker *tracker, struct batch *batch)
{
	struct looks *looks = &tracker->looks;
	if (batch && looks->n_batches < BATCHES_MAX)
		looks->batches[looks->n_batches++] = batch;
	else
		give_up(tracker, batch);
}

void looks_finish(struct task_tracker *tracker, uint64_t until_ns)
{
	/* A thread's answer may raise the question of its process. */
	while (tracker->looks.asked.n > 0) {
		struct batch *batch = batch_new(tracker->setup.reader, &tracker->looks.asked);
		if (!batch) {
			tracker_doubt(tracker, tracker->settled_before_ns);
			return;
		}
		batch_wait(batch, until_ns);
		take_answers(tracker, &batch, 0, UINT64_MAX);
		keep(tracker, batch);
	}
}

static void catch_up_with(struct task_tracker *tracker, struct batch **batch, uint64_t applied_ns,
			  uint64_t until_ns)
{
	if (!*batch)
		return;
	batch_wait(*batch, until_ns);
	/* The events that may correct a later answer have not come yet; but a file cannot wait. */
	take_answers(tracker, batch, applied_ns, until_ns ? UINT64_MAX : tracker->settled_ns);
}

void looks_catch_up(struct task_tracker *tracker, uint64_t applied_ns, uint64_t until_ns)
{
	struct looks *looks = &tracker->looks;
	looks->n_asked = 0;
	size_t n_kept = 0;
	for (size_t i = 0; i < looks->n_batches; i++) {
		catch_up_with(tracker, &looks->batches[i], applied_ns, until_ns);
		if (looks->batches[i])
			looks->batches[n_kept++] = looks->batches[i];
	}
	looks->n_batches = n_kept;
	catch_up_with(tracker, &looks->scan, applied_ns, until_ns);
	catch_up_with(tracker, &looks->recheck, applied_ns, 0);

	if (!looks_are_behind(looks))
		looks->unlooked = (struct time_range){ 0 };
	if (looks->again.n > 0 && !proc_reader_waits_for_cgroups(tracker->setup.reader))
		keep(tracker, batch_new(tracker->setup.reader, &looks->again));
}

void looks_scan(struct task_tracker *tracker)
{
	struct question question = { .with_cmdline = tracker->setup.cmdlines,
				     .purpose = LOOK_FIRST,
				     .to_ns = clock_boot_ns() };
	tracker->looks.scan = batch_new_for_all(tracker->setup.reader, &question);
}

struct rechecking {
	struct task_tracker *tracker;
	struct questions questions;
	bool wants_mentioned, has_failed;
};

static bool is_mentioned_since(const struct task_tracker *tracker, const struct task *task,
			       uint64_t since_ns)
{
	return task->last_mention_ns >= since_ns ||
	       id_map_get(&tracker->mentioned, (uint64_t)task->tid);
}

static bool ask_if_living(struct task *task, void *userdata)
{
	struct rechecking *all = userdata;
	struct task_tracker *tracker = all->tracker;
	struct question question = { task->tid, .purpose = LOOK_AFTER_GAP,
				     .to_ns = tracker->settled_ns, .since_ns = tracker->doubt_ns,
				     .vouched_ns = tracker->doubt_ns };
	if (!task->end_ns &&
	    is_mentioned_since(tracker, task, tracker->doubt_ns) == all->wants_mentioned)
		all->has_failed |= !add_question(tracker, &all->questions, question);
	return true;
}

/* Who has exited unseen, and who has another name? Newcomers are met when they are mentioned. */
static void start_recheck(struct task_tracker *tracker)
{
	struct looks *looks = &tracker->looks;
	const struct question *unanswered = looks->recheck ? batch_peek(looks->recheck, 0) : NULL;
	if (unanswered)
		tracker_doubt(tracker, unanswered->vouched_ns);
	batch_free(looks->recheck);

	struct rechecking all = { tracker, .wants_mentioned = true };
	task_table_visit(tracker->setup.table, ask_if_living, &all);
	all.wants_mentioned = false;
	task_table_visit(tracker->setup.table, ask_if_living, &all);
	looks->recheck = batch_new(tracker->setup.reader, &all.questions);
	if (looks->recheck && !all.has_failed)
		tracker->doubt_ns = 0;
	tracker->rechecked_ns = clock_boot_ns();
}

void looks_recheck(struct task_tracker *tracker, uint64_t until_ns)
{
	struct batch **batch = &tracker->looks.recheck;
	/* For a file, one that is under way will not do: its answers precede the latest events. */
	if (until_ns ? tracker->doubt_ns || *batch : !*batch)
		start_recheck(tracker);
	if (!until_ns || !*batch)
		return;

	batch_wait(*batch, until_ns);
	take_answers(tracker, batch, 0, UINT64_MAX);
	const struct question *question;
	for (size_t i = 0; *batch && (question = batch_peek(*batch, i)); i++) {
		const struct task *task =
			task_table_find(tracker->setup.table, question->tid, UINT64_MAX);
		if (task && is_mentioned_since(tracker, task, question->vouched_ns))
			go_without(tracker, question);
	}
}
