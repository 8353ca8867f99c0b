#include "daemon/ftrace/syscall_abis.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/kernel/kernel_names.h"
#include "daemon/bpf/abi_witness.h"
#include "daemon/source/bpf_follower.h"

#define CHANGES_MAX (512 * 1024)

struct syscall_abis {
	struct abi_history *history;
	struct bpf_follower *follower; /* of a narrowed session */
	struct abi_witness *witness;
};

static bool records_raw_syscalls(const struct event_set *selection)
{
	for (size_t i = 0; i < selection->n_events; i++)
		if (selection->events[i].selected &&
		    text_equal(selection->events[i].group, "raw_syscalls"))
			return true;
	return false;
}

static int start_witness(struct syscall_abis *abis, const struct source_context *context,
			 struct error *err)
{
	int r = source_charge(context, ABI_WITNESS_BYTES, "telling 32-bit calls apart", err);
	if (r == 0 && context->filter->is_narrowed)
		r = bpf_follower_start(context, SCHED_USE_NARROWING, -1, &abis->follower, err);
	if (r < 0)
		return r;
	int members_fd = abis->follower ? bpf_task_set_fd(bpf_follower_set(abis->follower)) : -1;
	r = abi_witness_new(abis->history, members_fd, &abis->witness, err);
	if (r < 0)
		return r;

	/* After a restart the events have been on all along, and so come first at the tracepoint.
	 */
	abi_history_set_witness(abis->history, context->adopted ? clock_boot_ns() : 0,
				context->adopted);
	return 0;
}

int syscall_abis_new(const struct source_context *context, struct syscall_abis **ret,
		     struct error *err)
{
	const char *machine = kernel_names_machine(context->kernel);
	*ret = NULL;
	if (!abi_history_is_needed(machine) || !records_raw_syscalls(context->startup->selection))
		return 0;

	_cleanup_(syscall_abis_freep) struct syscall_abis *abis = calloc(1, sizeof(*abis));
	if (abis)
		abis->history = abi_history_new(machine, CHANGES_MAX);
	if (!abis || !abis->history)
		return error_no_memory(err);

	struct error why;
	if (start_witness(abis, context, &why) < 0) {
		bpf_follower_free(take_ptr(abis->follower));
		source_note(
			context,
			"a system call has a name only once its thread's arguments show a 64-bit "
			"program, and a 32-bit call may get a wrong one: %s",
			why.text);
	}
	*ret = take_ptr(abis);
	return 0;
}

void syscall_abis_free(struct syscall_abis *abis)
{
	if (!abis)
		return;
	abi_witness_free(abis->witness);
	bpf_follower_free(abis->follower);
	abi_history_free(abis->history);
	free(abis);
}

struct abi_history *syscall_abis_history(const struct syscall_abis *abis)
{
	return abis ? abis->history : NULL;
}

void syscall_abis_catch_up(struct syscall_abis *abis)
{
	if (abis && abis->witness)
		abi_witness_catch_up(abis->witness);
}

void syscall_abis_forget(struct syscall_abis *abis, uint64_t before_ns)
{
	if (abis)
		abi_history_forget(abis->history, before_ns);
}
