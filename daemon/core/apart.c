#include "daemon/core/apart.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/macros.h"

#define STACK_BYTES (2 * MIB)
#define GUARD_BYTES (64 * KIB)

/* ThreadSanitizer takes every clone() for a fork(). */
#ifdef __SANITIZE_THREAD__
#define CAN_CLONE false
#else
#define CAN_CLONE true
#endif

struct call {
	void (*work)(void *argument);
	void *argument;
	sigset_t mask;
	pid_t daemon_pid;
};

static int child_main(void *userdata)
{
	const struct call *call = userdata;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != call->daemon_pid)
		return 0;
	pthread_sigmask(SIG_SETMASK, &call->mask, NULL);
	call->work(call->argument);
	return 0;
}

/*
 * The child uses this thread's errno and malloc cache, so nothing here may touch them until it has
 * ended: hence the bare system call, and no signal. CLONE_VFORK would wait in state D, which counts
 * as load and shows as a stall.
 */
static bool run_in_child(struct call *call, char *stack_top)
{
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &call->mask);
	int status = 0;
	pid_t pid = clone(child_main, stack_top, CLONE_VM | CLONE_FS | CLONE_FILES, call);
	while (pid > 0 && syscall(SYS_wait4, pid, &status, __WALL, NULL) < 0 && errno == EINTR)
		continue;
	pthread_sigmask(SIG_SETMASK, &call->mask, NULL);

	/* It may have held any lock of ours, so its death is the daemon's, as a thread's would be.
	 */
	if (WIFSIGNALED(status))
		kill(call->daemon_pid, SIGKILL);
	else if (status != 0)
		_exit(WEXITSTATUS(status));
	return pid > 0;
}

void run_apart(void (*work)(void *argument), void *argument)
{
	struct call call = { work, argument, .daemon_pid = getpid() };
	char *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	bool has_run = CAN_CLONE && stack != MAP_FAILED &&
		       mprotect(stack, GUARD_BYTES, PROT_NONE) == 0 &&
		       run_in_child(&call, stack + STACK_BYTES);
	if (stack != MAP_FAILED)
		munmap(stack, STACK_BYTES);
	if (!has_run)
		work(argument);
}
