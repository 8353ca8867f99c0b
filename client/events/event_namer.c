#include "client/events/event_namer.h"

#include "common/base/text.h"

#define NAME_BYTES 64

/* Who a CPU last switched to. */
struct running {
	int32_t tid;
	uint64_t since_ns;
	char comm[NAME_BYTES];
};

struct event_namer {
	const struct task_table *tasks;
	char comm[NAME_BYTES];
	uint32_t n_cpus;
	struct running running[CPUS_MAX];

	const struct event_type *switch_type;
	int prev_comm, next_comm, next_pid;
};

struct event_namer *event_namer_new(const struct task_table *tasks)
{
	struct event_namer *namer = calloc(1, sizeof(*namer));
	if (namer)
		namer->tasks = tasks;
	return namer;
}

void event_namer_free(struct event_namer *namer)
{
	free(namer);
}

/* Sets the field numbers if this is a sched_switch that has them all. */
static bool is_switch(struct event_namer *namer, const struct event_type *type)
{
	if (type == namer->switch_type)
		return true;
	if (!text_equal(type->name, "sched_switch"))
		return false;
	namer->prev_comm = event_type_field(type, "prev_comm");
	namer->next_comm = event_type_field(type, "next_comm");
	namer->next_pid = event_type_field(type, "next_pid");
	bool complete = namer->prev_comm >= 0 && namer->next_comm >= 0 && namer->next_pid >= 0;
	namer->switch_type = complete ? type : NULL;
	return complete;
}

static const char *copy_name(char *to, const struct value *value)
{
	size_t size = value->kind == VALUE_TEXT ? MIN(value->n, NAME_BYTES - 1) : 0;
	if (size)
		memcpy(to, value->data, size);
	to[size] = '\0';
	return size ? to : NULL;
}

static void forget_running(struct event_namer *namer)
{
	for (uint32_t cpu = 0; cpu < namer->n_cpus; cpu++)
		namer->running[cpu].tid = 0;
}

static const char *find_name(struct event_namer *namer, const struct event *event,
			     const struct task *task)
{
	if (event->tid == 0) {
		snprintf(namer->comm, sizeof(namer->comm), "swapper/%u", event->cpu);
		return namer->comm;
	}

	size_t n = task ? task_history_count_until(&task->names, event->ts_ns) : 0;
	const struct task_label *label = n ? &task->names.labels[n - 1] : NULL;
	const struct running *running = &namer->running[event->cpu % CPUS_MAX];
	if (running->tid == event->tid && running->comm[0] &&
	    (!label || label->since_ns <= running->since_ns))
		return running->comm;
	return label && label->text[0] ? label->text : NULL;
}

struct event_owner event_namer_next(struct event_namer *namer, const struct stream_item *item)
{
	const struct event *event = item->event;
	if (!event) {
		if (item->chunk->kind == CHUNK_FTRACE)
			forget_running(namer);
		return (struct event_owner){ 0 };
	}

	const struct task *task =
		event->tid > 0 ? task_table_find(namer->tasks, event->tid, event->ts_ns) : NULL;
	if (!is_switch(namer, event->type)) {
		if (text_equal(event->type->name, "task_rename"))
			forget_running(namer);
		return (struct event_owner){ task, find_name(namer, event, task) };
	}

	struct running *running = &namer->running[event->cpu % CPUS_MAX];
	namer->n_cpus = MAX(namer->n_cpus, event->cpu % CPUS_MAX + 1);
	running->tid = (int32_t)event->values[namer->next_pid].i;
	running->since_ns = event->ts_ns;
	copy_name(running->comm, &event->values[namer->next_comm]);
	const char *comm = copy_name(namer->comm, &event->values[namer->prev_comm]);
	return (struct event_owner){ task, comm ? comm : find_name(namer, event, task) };
}
