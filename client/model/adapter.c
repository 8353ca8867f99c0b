#include "client/model/adapter.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "common/base/text.h"
#include "common/ftrace/bytes.h"
#include "common/kernel/value_names.h"
#include "common/trace/chunk_walk.h"

#define KERNEL(major, minor) ((major) << 8 | (minor))
#define FIELDS_MAX 7
#define SECTOR_BYTES 512
#define FIRST_NORMAL_PRIO 100
#define DEFAULT_PRIO 120
/* How far to look for a sched_waking before settling for sched_wakeup. */
#define PROBE_CHUNKS_MAX 16

enum variant {
	PLAIN,
	WAKE_ON_ARRIVAL, /* sched_wakeup */
	IRQ_VECTOR,
};

struct meaning {
	const char *pattern;
	enum fact_kind kind;
	int variant; /* for reclaim, who does it */
	/* A leading $ marks text, and a leading ? a number that may be absent. */
	const char *fields[FIELDS_MAX];
};

#define IO_FIELDS "dev", "sector", "nr_sector", "$rwbs"

static const struct meaning meanings[] = {
	{ "sched/sched_switch",
	  FACT_SWITCH,
	  PLAIN,
	  { "prev_pid", "next_pid", "prev_state", "next_prio", "$prev_comm", "$next_comm",
	    "prev_prio" } },
	{ "sched/sched_waking", FACT_WAKE, PLAIN, { "pid", "?target_cpu", "$comm" } },
	{ "sched/sched_wakeup_new", FACT_WAKE, PLAIN, { "pid", "?target_cpu", "$comm" } },
	{ "sched/sched_wakeup", FACT_WAKE, WAKE_ON_ARRIVAL, { "pid", "?target_cpu", "$comm" } },
	{ "task/task_newtask", FACT_BIRTH, PLAIN, { "pid", "?target_cpu", "$comm" } },
	{ "*[/_]throttle_cfs_rq*", FACT_THROTTLE },
	{ "irq/irq_handler_entry", FACT_IRQ_ENTER, PLAIN, { "irq", "$name" } },
	{ "irq/irq_handler_exit", FACT_IRQ_EXIT, PLAIN, { "irq" } },
	{ "irq_vectors/*_entry", FACT_IRQ_ENTER, IRQ_VECTOR, { "vector" } },
	{ "irq_vectors/*_exit", FACT_IRQ_EXIT, IRQ_VECTOR, { "vector" } },
	{ "irq/softirq_entry", FACT_SOFTIRQ_ENTER, PLAIN, { "vec" } },
	{ "irq/softirq_exit", FACT_SOFTIRQ_EXIT, PLAIN, { "vec" } },
	{ "timer/hrtimer_expire_entry", FACT_TIMER, PLAIN, { "$function" } },
	{ "block/block_rq_insert", FACT_IO_QUEUE, PLAIN, { IO_FIELDS } },
	{ "block/block_rq_issue", FACT_IO_ISSUE, PLAIN, { IO_FIELDS } },
	{ "block/block_rq_complete", FACT_IO_DONE, PLAIN, { IO_FIELDS, "?error", "?errors" } },
	{ "raw_syscalls/sys_enter", FACT_SYSCALL_ENTER, PLAIN, { "id" } },
	{ "raw_syscalls/sys_exit", FACT_SYSCALL_EXIT, PLAIN, { "id", "ret" } },
	{ "kmem/rss_stat", FACT_RSS, PLAIN, { "mm_id", "curr", "member", "size" } },
	{ "vmscan/mm_vmscan_direct_reclaim_begin", FACT_RECLAIM_BEGIN, RECLAIM_DIRECT },
	{ "vmscan/mm_vmscan_direct_reclaim_end",
	  FACT_RECLAIM_END,
	  RECLAIM_DIRECT,
	  { "?nr_reclaimed" } },
	{ "vmscan/mm_vmscan_memcg_reclaim_begin", FACT_RECLAIM_BEGIN, RECLAIM_CGROUP },
	{ "vmscan/mm_vmscan_memcg_reclaim_end",
	  FACT_RECLAIM_END,
	  RECLAIM_CGROUP,
	  { "?nr_reclaimed" } },
	{ "vmscan/mm_vmscan_kswapd_wake", FACT_RECLAIM_BEGIN, RECLAIM_KSWAPD },
	{ "vmscan/mm_vmscan_kswapd_sleep", FACT_RECLAIM_END, RECLAIM_KSWAPD },
	{ "oom/mark_victim", FACT_OOM_KILL, PLAIN, { "pid" } },
};

/* A meaning, joined with one event type. */
struct binding {
	enum fact_kind kind;
	int variant;
	int fields[FIELDS_MAX]; /* -1 where absent */
};

struct adapter {
	unsigned version;
	uint32_t kinds;
	const struct value_names *syscall_names[N_SYSCALL_ABIS], *softirq_names, *state_names;
	size_t n_bindings;
	struct binding bindings[]; /* by the type's index */
};

/* 0 if it makes no sense. */
static unsigned kernel_release_version(const char *release)
{
	char *rest;
	unsigned long major = strtoul(release, &rest, 10);
	if (*rest != '.' || major > 255)
		return 0;
	unsigned long minor = strtoul(rest + 1, NULL, 10);
	return KERNEL(major, MIN(minor, 255));
}

static _hot_inline_ enum thread_state task_state(unsigned version, uint64_t raw)
{
	if (raw & 0x1)
		return STATE_SLEEPING;
	if (likely(version >= KERNEL(4, 14))) {
		/* One bit for each state that /proc shows; 0x100 marks preemption. */
		if (!(raw & 0xff))
			return STATE_RUNNABLE;
		if (raw & 0x2)
			return STATE_UNINTERRUPTIBLE;
		return raw & 0x30 ? STATE_DEAD : raw & 0x0c ? STATE_STOPPED : STATE_SLEEPING;
	}

	/* The task's own bits, with the first unused one marking preemption. */
	bool no_load = version >= KERNEL(4, 2) && (raw & 0x400);
	bool parked = version >= KERNEL(3, 9) && (raw & 0x200);
	if (raw & 0x2)
		return no_load ? STATE_SLEEPING : STATE_UNINTERRUPTIBLE;
	if (raw & 0x70)
		return STATE_DEAD;
	return raw & 0x0c ? STATE_STOPPED : parked ? STATE_SLEEPING : STATE_RUNNABLE;
}

/* An imported file may not name its kernel, whose own letters for the states then tell its age. */
static unsigned find_version(const struct adapter *adapter, const struct trace_file *file)
{
	const Tracedd__Host *host = file->header->host;
	unsigned version = host ? kernel_release_version(host->kernel_release) : 0;
	if (version)
		return version;

	_cleanup_buffer_ struct buffer letter = { 0 };
	if (!adapter->state_names || !value_names_render(adapter->state_names, 0x80, &letter) ||
	    !text_equal(buffer_text(&letter), "K"))
		return KERNEL(4, 14);
	buffer_clear(&letter);
	value_names_render(adapter->state_names, 0x400, &letter);
	return text_equal(buffer_text(&letter), "N") ? KERNEL(4, 2) : KERNEL(3, 9);
}

static bool bind_type(const struct meaning *meaning, const struct event_type *type,
		      struct binding *ret)
{
	struct binding binding = { .kind = meaning->kind, .variant = meaning->variant };
	for (size_t i = 0; i < FIELDS_MAX; i++) {
		const char *name = meaning->fields[i] ?: "?";
		bool is_text = *name == '$', is_optional = is_text || *name == '?';
		int field = event_type_field(type, name + is_optional);
		if (field >= 0) {
			enum value_kind kind = type->fields[field].kind;
			if (is_text ? kind != VALUE_TEXT : kind != VALUE_INT && kind != VALUE_UINT)
				field = -1;
		}
		if (field < 0 && !is_optional)
			return false;
		binding.fields[i] = field;
	}
	*ret = binding;
	return true;
}

static void add_type(struct adapter *adapter, const struct event_type *type)
{
	struct binding *binding = &adapter->bindings[type->index];
	array_foreach(meaning, meanings)
		if (fnmatch(meaning->pattern, type->full_name, 0) == 0 &&
		    bind_type(meaning, type, binding))
			break;

	if (binding->kind == FACT_SWITCH)
		adapter->state_names = type->fields[binding->fields[2]].names;
	else if (binding->kind == FACT_SYSCALL_ENTER)
		adapter->syscall_names[type->syscall_abi] = type->fields[binding->fields[0]].names;
	else if (binding->kind == FACT_SOFTIRQ_ENTER)
		adapter->softirq_names = type->fields[binding->fields[0]].names;
	if (binding->kind != FACT_NONE)
		adapter->kinds |= FACT_BIT(binding->kind);
}

/* From Linux 7.2, throttle_cfs_rq() is called at each refill, whether or not it throttles. */
static void ignore_throttle_probes(struct adapter *adapter)
{
	for (size_t i = 0; i < adapter->n_bindings; i++)
		if (adapter->bindings[i].kind == FACT_THROTTLE)
			adapter->bindings[i].kind = FACT_NONE;
	adapter->kinds &= ~FACT_BIT(FACT_THROTTLE);
}

/* Which of the two events the first chunks hold. A file may describe types that it did not record.
 */
static int probe_for_wakes(const struct trace_file *file, bool *has_waking, bool *has_wakeup,
			   struct error *err)
{
	_cleanup_(chunk_walk_deinit) struct chunk_walk walk = { file, CHUNK_FTRACE,
								TIME_RANGE_ALL };
	_cleanup_(event_cursor_freep) struct event_cursor *cursor = event_cursor_new(file->catalog);
	int r = cursor ? 1 : error_no_memory(err);
	*has_waking = *has_wakeup = false;
	for (size_t n = 0; r > 0 && !*has_waking && n < PROBE_CHUNKS_MAX;
	     n += *has_wakeup || walk.next > PROBE_CHUNKS_MAX * PROBE_CHUNKS_MAX) {
		r = chunk_walk_next(&walk, err);
		event_cursor_start(cursor, walk.packets);
		for (const struct event *event;
		     r > 0 && !*has_waking && event_cursor_next(cursor, &event, NULL) > 0;) {
			*has_waking = text_equal(event->type->name, "sched_waking");
			*has_wakeup |= text_equal(event->type->name, "sched_wakeup");
		}
	}
	return MIN(r, 0);
}

/* sched_waking is written by the waker itself, so sched_wakeup serves only in its absence. */
static int choose_wake_event(struct adapter *adapter, const struct trace_file *file,
			     struct error *err)
{
	bool has_waking = false, has_wakeup = false;
	for (size_t i = 0; i < adapter->n_bindings; i++) {
		has_waking |= text_equal(catalog_type(file->catalog, i)->name, "sched_waking");
		has_wakeup |= text_equal(catalog_type(file->catalog, i)->name, "sched_wakeup");
	}
	bool is_imported = !*file->header->host->boot_id;
	bool in_doubt = is_imported ? has_waking || has_wakeup : has_waking && has_wakeup;
	int r = in_doubt ? probe_for_wakes(file, &has_waking, &has_wakeup, err) : 0;

	for (size_t i = 0; has_waking && i < adapter->n_bindings; i++)
		if (text_equal(catalog_type(file->catalog, i)->name, "sched_wakeup"))
			adapter->bindings[i].kind = FACT_NONE;
	/* sched_wakeup_new alone tells of no sleep's end. */
	if (!has_waking && !has_wakeup && (is_imported || !in_doubt))
		adapter->kinds &= ~FACT_BIT(FACT_WAKE);
	return r;
}

int adapter_new(const struct trace_file *file, struct adapter **ret, struct error *err)
{
	size_t n_types = catalog_count(file->catalog);
	_cleanup_(adapter_freep) struct adapter *adapter =
		calloc(1, sizeof(*adapter) + n_types * sizeof(struct binding));
	if (!adapter)
		return error_no_memory(err);

	adapter->n_bindings = n_types;
	for (size_t i = 0; i < n_types; i++)
		add_type(adapter, catalog_type(file->catalog, i));
	adapter->version = find_version(adapter, file);
	if (adapter->version >= KERNEL(7, 2))
		ignore_throttle_probes(adapter);
	int r = choose_wake_event(adapter, file, err);
	if (r < 0)
		return r;

	*ret = take_ptr(adapter);
	return 0;
}

void adapter_free(struct adapter *adapter)
{
	free(adapter);
}

uint32_t adapter_kinds(const struct adapter *adapter)
{
	return adapter->kinds;
}

enum fact_kind adapter_kind_of(const struct adapter *adapter, size_t type_index)
{
	return adapter->bindings[type_index].kind;
}

static inline enum priority priority_of(int64_t prio)
{
	return prio < FIRST_NORMAL_PRIO ? PRIORITY_REALTIME
	       : prio > DEFAULT_PRIO	? PRIORITY_LOW
					: PRIORITY_NORMAL;
}

static inline int64_t number_at(const struct binding *binding, const struct event *event, int i)
{
	return binding->fields[i] < 0 ? 0 : event->values[binding->fields[i]].i;
}

static inline struct fact_text text_at(const struct binding *binding, const struct event *event,
				       int i)
{
	if (binding->fields[i] < 0)
		return (struct fact_text){ "", 0 };
	const struct value *value = &event->values[binding->fields[i]];
	return (struct fact_text){ value->data ?: "", value->n };
}

static inline void read_wake(const struct binding *binding, const struct event *event,
			     struct fact *fact)
{
	fact->wake.tid = (int32_t)number_at(binding, event, 0);
	fact->wake.cpu = binding->fields[1] < 0 ? -1 : (int32_t)number_at(binding, event, 1);
	fact->wake.name = text_at(binding, event, 2);

	/* A waker may hand the work to the target CPU, which then writes sched_wakeup in an IPI. */
	if (binding->variant == WAKE_ON_ARRIVAL && fact->context == CONTEXT_HARDIRQ &&
	    fact->wake.cpu == (int32_t)fact->cpu)
		fact->context = CONTEXT_UNKNOWN;
}

static void read_irq(const struct binding *binding, const struct event *event, struct fact *fact)
{
	fact->irq.number = (uint32_t)number_at(binding, event, 0);
	fact->irq.name = text_at(binding, event, 1);
	if (binding->variant == IRQ_VECTOR) {
		const char *name = event->type->name;
		fact->irq.number += IRQ_VECTOR_BASE;
		fact->irq.name = (struct fact_text){ name, (size_t)(strrchr(name, '_') - name) };
	}
}

static void read_io(const struct binding *binding, const struct event *event, struct fact *fact)
{
	uint64_t device = (uint64_t)number_at(binding, event, 0);
	fact->io.major = (uint32_t)(device >> 20);
	fact->io.minor = device & 0xfffff;
	fact->io.size_bytes = (uint64_t)number_at(binding, event, 2) * SECTOR_BYTES;
	/* A request without data has sector 0 in one event and -1 in the next. */
	fact->io.sector = fact->io.size_bytes ? (uint64_t)number_at(binding, event, 1) : 0;
	fact->io.failed = number_at(binding, event, 4) || number_at(binding, event, 5);

	/* An F before the operation's letter asks for a flush first. */
	struct fact_text flags = text_at(binding, event, 3);
	size_t at = flags.size > 1 && flags.bytes[0] == 'F' && strchr("RWD", flags.bytes[1]);
	fact->io.operation = flags.size ? flags.bytes[at] : 'N';
}

/* Out of line, so that the scheduler's events need no stack frame. */
static __attribute__((noinline)) bool read_rare(const struct binding *binding,
						const struct event *event, struct fact *fact)
{
	uint32_t bit = FACT_BIT(fact->kind);
	if (bit & FACTS_IRQ) {
		read_irq(binding, event, fact);
	} else if (bit & FACTS_IO) {
		read_io(binding, event, fact);
	} else if (bit & FACTS_SYSCALL) {
		int32_t number = (int32_t)number_at(binding, event, 0);
		fact->syscall.number =
			number < 0 ? number : (int64_t)event->type->syscall_abi << 32 | number;
		fact->syscall.result = number_at(binding, event, 1);
	} else if (bit & FACTS_RECLAIM) {
		fact->reclaim.who = (enum reclaimer)binding->variant;
		fact->reclaim.n_pages = (uint64_t)number_at(binding, event, 0);
	} else if (fact->kind == FACT_RSS) {
		if ((uint64_t)number_at(binding, event, 2) >= N_RSS_MEMBERS)
			return false;
		fact->rss.space = (uint32_t)number_at(binding, event, 0);
		fact->rss.is_own = number_at(binding, event, 1);
		fact->rss.member = (enum rss_member)number_at(binding, event, 2);
		fact->rss.size_bytes = (uint64_t)MAX(number_at(binding, event, 3), 0);
	} else if (fact->kind == FACT_TIMER) {
		fact->irq.name = text_at(binding, event, 0);
	} else if (fact->kind == FACT_OOM_KILL) {
		fact->victim_tid = (int32_t)number_at(binding, event, 0);
	}
	return true;
}

bool adapter_read(const struct adapter *adapter, const struct event *event, uint32_t kinds,
		  struct fact *fact)
{
	const struct binding *binding = &adapter->bindings[event->type->index];
	if (!(kinds & FACT_BIT(binding->kind)))
		return false;

	fact->ts_ns = event->ts_ns;
	fact->kind = binding->kind;
	fact->cpu = event->cpu;
	fact->tid = event->tid;
	/* Only an interrupt makes the idle task do anything, also where no flags were kept. */
	fact->context = event->flags & EVENT_IN_HARDIRQ	  ? CONTEXT_HARDIRQ
			: event->flags & EVENT_IN_SOFTIRQ ? CONTEXT_SOFTIRQ
			: event->tid == 0		  ? CONTEXT_HARDIRQ
							  : CONTEXT_TASK;

	if (binding->kind == FACT_SWITCH) {
		const struct value *values = event->values;
		fact->change.prev_tid = (int32_t)values[binding->fields[0]].i;
		fact->change.next_tid = (int32_t)values[binding->fields[1]].i;
		fact->change.prev_state =
			task_state(adapter->version, values[binding->fields[2]].u);
		fact->change.prev_priority = priority_of(values[binding->fields[6]].i);
		fact->change.next_priority = priority_of(values[binding->fields[3]].i);
		fact->change.prev_name = text_at(binding, event, 4);
		fact->change.next_name = text_at(binding, event, 5);
		return true;
	}
	if (binding->kind == FACT_WAKE || binding->kind == FACT_BIRTH) {
		read_wake(binding, event, fact);
		return true;
	}
	return read_rare(binding, event, fact);
}

void adapter_name_syscall(const struct adapter *adapter, int64_t call, struct buffer *out)
{
	int32_t number = syscall_number_of(call);
	if (!value_names_render(adapter->syscall_names[syscall_abi_of(call)], (uint64_t)number,
				out))
		buffer_printf(out, "syscall %" PRId32, number);
}

void adapter_name_softirq(const struct adapter *adapter, uint32_t number, struct buffer *out)
{
	/*
	 * The order has not changed since Linux 2.6.32; old formats name them by unresolved enums.
	 */
	static const char *const usual[] = { "HI",	 "TIMER",   "NET_TX", "NET_RX",	 "BLOCK",
					     "IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU" };
	if (adapter->softirq_names && value_names_render(adapter->softirq_names, number, out))
		return;
	if (number < ARRAY_SIZE(usual))
		buffer_put_text(out, usual[number]);
	else
		buffer_printf(out, "%" PRIu32, number);
}
