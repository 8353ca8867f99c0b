/* Which numbering a system call has, when a witness tells of the changes. */
#include "common/ftrace/abi_history.h"
#include "tests/unit/unit.h"

#define TID 100
#define GETPID_32 20

static enum syscall_abi abi_at(struct abi_history *history, int32_t tid, uint64_t ms)
{
	return abi_history_classify(
		history,
		&(struct syscall_record){ ms * NS_PER_MS, tid, GETPID_32, .is_entry = true });
}

static void tell(struct abi_history *history, uint64_t ms, enum syscall_abi abi)
{
	abi_history_tell(history, TID, ms * NS_PER_MS, GETPID_32, abi);
}

static void a_change_holds_for_its_thread_until_the_next(void **state)
{
	_cleanup_(abi_history_freep) struct abi_history *history = abi_history_new("aarch64", KIB);
	abi_history_set_witness(history, 0, false);
	tell(history, 10, SYSCALL_ABI_COMPAT);
	tell(history, 30, SYSCALL_ABI_NATIVE);
	assert_int_equal(abi_at(history, TID, 9), SYSCALL_ABI_NATIVE);
	assert_int_equal(abi_at(history, TID + 64, 20), SYSCALL_ABI_NATIVE);

	abi_history_forget(history, 20 * NS_PER_MS);
	assert_int_equal(abi_at(history, TID, 20), SYSCALL_ABI_COMPAT);
	abi_history_forget(history, 40 * NS_PER_MS);
	assert_int_equal(abi_at(history, TID, 40), SYSCALL_ABI_NATIVE);
}

static void a_late_witness_leaves_the_call_just_before_a_change_unknown(void **state)
{
	_cleanup_(abi_history_freep) struct abi_history *history = abi_history_new("x86_64", KIB);
	abi_history_set_witness(history, 5 * NS_PER_MS, true);
	tell(history, 100, SYSCALL_ABI_COMPAT);
	assert_int_equal(abi_at(history, TID, 4), SYSCALL_ABI_UNKNOWN);
	assert_int_equal(abi_at(history, TID, 50), SYSCALL_ABI_NATIVE);
	assert_int_equal(abi_at(history, TID, 99), SYSCALL_ABI_UNKNOWN);
	assert_int_equal(abi_at(history, TID, 101), SYSCALL_ABI_COMPAT);
}

static void past_its_limit_calls_are_unknown_but_never_wrong(void **state)
{
	_cleanup_(abi_history_freep) struct abi_history *history = abi_history_new("x86_64", KIB);
	abi_history_set_witness(history, 0, false);
	for (uint64_t n = 1; n <= 99; n++)
		tell(history, 10 * n, n % 2);

	for (uint64_t n = 1; n < 99; n++) {
		enum syscall_abi abi = abi_at(history, TID, 10 * n + 5);
		assert_true(abi == n % 2 || (n > 10 && abi == SYSCALL_ABI_UNKNOWN));
	}
	assert_int_equal(abi_at(history, TID, 995), SYSCALL_ABI_COMPAT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_change_holds_for_its_thread_until_the_next),
		cmocka_unit_test(a_late_witness_leaves_the_call_just_before_a_change_unknown),
		cmocka_unit_test(past_its_limit_calls_are_unknown_but_never_wrong),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
