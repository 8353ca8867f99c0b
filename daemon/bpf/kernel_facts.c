#include "daemon/bpf/kernel_facts.h"

#include <bpf/btf.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"

DEFINE_CLEANUP(struct btf *, btf__free);

static const struct btf_type *find_type(const struct btf *btf, const char *name, unsigned kind)
{
	int id = btf__find_by_name_kind(btf, name, kind);
	return id > 0 ? btf__type_by_id(btf, (unsigned)id) : NULL;
}

static const struct btf_var_secinfo *find_per_cpu(const struct btf *btf, const char *name)
{
	const struct btf_type *section = find_type(btf, ".data..percpu", BTF_KIND_DATASEC);
	for (unsigned i = 0; section && i < btf_vlen(section); i++) {
		const struct btf_var_secinfo *variable = btf_var_secinfos(section) + i;
		if (text_equal(btf__name_by_offset(btf,
						   btf__type_by_id(btf, variable->type)->name_off),
			       name))
			return variable;
	}
	return NULL;
}

/* In bytes, or -1. It looks into anonymous members too. */
static long member_offset(const struct btf *btf, const struct btf_type *type, const char *name)
{
	for (unsigned i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
		const struct btf_member *member = btf_members(type) + i;
		long offset = btf_member_bit_offset(type, i) / 8;
		if (text_equal(btf__name_by_offset(btf, member->name_off), name))
			return offset;
		long inner = member->name_off
				     ? -1
				     : member_offset(btf, btf__type_by_id(btf, member->type), name);
		if (inner >= 0)
			return offset + inner;
	}
	return -1;
}

static bool has_member(const struct btf *btf, const char *type, const char *name)
{
	return member_offset(btf, find_type(btf, type, BTF_KIND_STRUCT), name) >= 0;
}

/*
 * Debian's Linux 5.10 has no variables in its BTF. But kallsyms, unless it hides addresses, begins
 * with the per-CPU ones. Gives 0 if it does not tell.
 */
static int64_t distance_by_kallsyms(void)
{
	_cleanup_(fclosep) FILE *list = fopen("/proc/kallsyms", "re");
	uint64_t count_at = 0, queue_at = 0;
	char line[256];
	while (list && fgets(line, sizeof(line), list) && !text_after(line, "ffff")) {
		if (text_ends_with(line, " __preempt_count\n"))
			count_at = strtoull(line, NULL, 16);
		if (text_ends_with(line, " runqueues\n"))
			queue_at = strtoull(line, NULL, 16);
	}
	return count_at && queue_at ? (int64_t)(count_at - queue_at) : 0;
}

/* x86 keeps it in a per-CPU variable: its own, or from Linux 6.2 to 6.14 a part of pcpu_hot. */
static void find_preempt_count(const struct btf *btf, struct kernel_facts *facts)
{
	const struct btf_var_secinfo *queue = find_per_cpu(btf, "runqueues");
	const struct btf_var_secinfo *own = find_per_cpu(btf, "__preempt_count");
	const struct btf_var_secinfo *hot = find_per_cpu(btf, "pcpu_hot");
	long in_hot =
		member_offset(btf, find_type(btf, "pcpu_hot", BTF_KIND_STRUCT), "preempt_count");
	if (!has_member(btf, "cfs_rq", "rq"))
		return;
	if (queue && own)
		facts->preempt_count_distance = (int64_t)own->offset - queue->offset;
	else if (queue && hot && in_hot >= 0)
		facts->preempt_count_distance = hot->offset + in_hot - queue->offset;
	else
		facts->preempt_count_distance = distance_by_kallsyms();
	if (facts->preempt_count_distance)
		facts->preempt_count_bytes = queue && own ? own->size : sizeof(int);
}

/* A tracepoint's function takes a pointer of its own before the event's arguments. */
static unsigned count_arguments(const struct btf *btf, const char *typedef_name)
{
	const struct btf_type *type = find_type(btf, typedef_name, BTF_KIND_TYPEDEF);
	while (type && !btf_is_func_proto(type) && type->type)
		type = btf__type_by_id(btf, type->type);
	return type ? btf_vlen(type) - 1U : 0;
}

int kernel_facts_read(struct kernel_facts *ret, bool *ret_sees_context)
{
	_cleanup_(btf__freep) struct btf *btf = btf__load_vmlinux_btf();
	if (!btf)
		return -errno;

	/* A kernel that counts the nesting of local_interrupt_disable() does so in bits 16 to 23.
	 */
	bool counts_disabling = find_per_cpu(btf, "local_interrupt_disable_state") ||
				find_type(btf, "_local_interrupt_enable", BTF_KIND_FUNC);
	*ret = (struct kernel_facts){
		.hardirq_shift = counts_disabling ? 24 : 16,
		.orders_stores = KERNEL_ORDERS_STORES,
		.switch_gives_state = count_arguments(btf, "btf_trace_sched_switch") >= 4,
	};
	bool is_in_thread = has_member(btf, "thread_info", "preempt_count");
	if (!is_in_thread)
		find_preempt_count(btf, ret);
	ret->can_cast =
		ret->preempt_count_bytes && find_type(btf, "bpf_rdonly_cast", BTF_KIND_FUNC);
	*ret_sees_context = is_in_thread || ret->preempt_count_bytes > 0;
	return 0;
}
