#include "common/kernel/syscalls.h"

#include "common/base/text.h"
#include "common/kernel/syscall_list.h"

/* Each ends with an empty row, since a list may have no other. */
static const struct syscall_name native_calls[] = { SYSCALL_LIST_NATIVE{ 0 } };
static const struct syscall_name compat_calls[] = { SYSCALL_LIST_COMPAT{ 0 } };

/* uname's word for the machine, as the build system spells it. */
static const char *cpu_family(const char *machine)
{
	if (machine[0] == 'i' && text_ends_with(machine, "86"))
		return "x86";
	if (text_after(machine, "armv"))
		return "arm";
	return text_equal(machine, "ppc64le") ? "ppc64" : machine;
}

size_t syscall_table(const char *machine, enum syscall_abi abi, const struct syscall_name **ret)
{
	bool is_native = abi == SYSCALL_ABI_NATIVE;
	*ret = is_native ? native_calls : compat_calls;
	if (abi == SYSCALL_ABI_UNKNOWN || !text_equal(cpu_family(machine), SYSCALL_CPU_FAMILY))
		return 0;
	return (is_native ? ARRAY_SIZE(native_calls) : ARRAY_SIZE(compat_calls)) - 1;
}

const char *syscall_name(const char *machine, enum syscall_abi abi, int64_t number)
{
	const struct syscall_name *calls;
	size_t n_calls = syscall_table(machine, abi, &calls);
	for (size_t i = 0; i < n_calls; i++)
		if (calls[i].number == number)
			return calls[i].name;
	return NULL;
}
