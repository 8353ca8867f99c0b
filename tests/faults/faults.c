/*
 * Linked into tracedd-faults with --wrap, so that any allocation or system call of ours can fail.
 *
 * TRACEDD_FAULTS names a file that the test maps too. When the test sets `armed`, the next call
 * from a call stack that has not failed before fails, and `armed` is cleared. Repeating an
 * operation until `armed` stays set thus fails each distinct call in it once. While `armed` is
 * LEARNING, calls count as having failed but do not, so that a test can leave those out. When it
 * is STALLING, the control thread's next call sleeps for as many seconds as the next byte says.
 */
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "common/base/text.h"

#define STACK_DEPTH 6
#define STACKS_MAX 65536
#define LEARNING 2
#define STALLING 3

struct board {
	atomic_int armed;
	char failed_call[28];
};

static struct board *board;
static uint64_t failed_stacks[STACKS_MAX];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((constructor)) static void map_board(void)
{
	const char *path = getenv("TRACEDD_FAULTS");
	int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
	if (fd < 0)
		return;
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	void *frame;
	backtrace(&frame, 1); /* loads the unwinder */
}

static bool is_new_stack(void)
{
	void *frames[STACK_DEPTH] = { 0 };
	backtrace(frames, STACK_DEPTH);
	uint64_t hash = text_hash(frames, sizeof(frames)) | 1;
	size_t slot = hash % STACKS_MAX;
	while (failed_stacks[slot] && failed_stacks[slot] != hash)
		slot = (slot + 1) % STACKS_MAX;
	bool is_new = failed_stacks[slot] == 0;
	failed_stacks[slot] = hash;
	return is_new;
}

static bool should_fail(const char *call, int code)
{
	if (!board || !atomic_load(&board->armed))
		return false;
	if (atomic_load(&board->armed) == STALLING) {
		/* Each turn makes this call just before its time begins. */
		if (gettid() == getpid() && !text_equal(call, "pread64")) {
			atomic_store(&board->armed, 0);
			sleep((unsigned)board->failed_call[0]);
		}
		return false;
	}

	pthread_mutex_lock(&lock);
	int armed = atomic_load(&board->armed);
	bool fails = armed && is_new_stack() && armed != LEARNING;
	if (fails) {
		text_copy(board->failed_call, sizeof(board->failed_call), call);
		atomic_store(&board->armed, 0);
		errno = code;
	}
	pthread_mutex_unlock(&lock);
	return fails;
}

/* Every argument of these travels in an integer register, so one signature serves them all. */
#define WRAP(name, failure, code) \
	long __real_##name(long a, long b, long c, long d, long e, long f, long g); \
	long __wrap_##name(long a, long b, long c, long d, long e, long f, long g); \
	long __wrap_##name(long a, long b, long c, long d, long e, long f, long g) \
	{ \
		return should_fail(#name, code) ? (failure) : __real_##name(a, b, c, d, e, f, g); \
	}
#define ALLOCATION(name) WRAP(name, 0, ENOMEM)
#define SYSTEM_CALL(name, code) WRAP(name, -1, code)
#define SYSTEMD_CALL(name) WRAP(name, -ENOMEM, ENOMEM)

#include "tests/faults/calls.inc"
