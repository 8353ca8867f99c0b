#include "daemon/core/turns.h"

#include <fcntl.h>
#include <signal.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "daemon/core/exposition.h"

#define STALL_NS (3 * NS_PER_S)
#define SETUP_STALL_NS (30 * NS_PER_S)

void turns_init(struct turns *turns)
{
	*turns = (struct turns){ open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC) };
}

void turns_deinit(struct turns *turns)
{
	closep(&turns->schedstat_fd);
}

/* The thread's time on a CPU and waiting for one; 0 if the kernel does not say. */
static uint64_t read_awake_ns(const struct turns *turns)
{
	char text[80] = "", *rest;
	if (pread(turns->schedstat_fd, text, sizeof(text) - 1, 0) <= 0)
		return 0;
	uint64_t running_ns = strtoull(text, &rest, 10);
	return running_ns + strtoull(rest, NULL, 10);
}

static bool was_stopped(void)
{
	sigset_t pending;
	return sigpending(&pending) == 0 && sigismember(&pending, SIGCONT);
}

static void judge(struct turns *turns, uint64_t turn_ns, uint64_t awake_before_ns)
{
	turns->longest_ns = MAX(turns->longest_ns, turn_ns);
	uint64_t limit_ns = turns->sets_up ? SETUP_STALL_NS : STALL_NS;
	uint64_t awake_ns = turn_ns >= limit_ns && awake_before_ns ? read_awake_ns(turns) : 0;
	uint64_t asleep_ns = awake_ns ? clock_minus(turn_ns, awake_ns - awake_before_ns) : 0;
	if (asleep_ns < limit_ns || was_stopped())
		return;
	turns->n_stalls++;
	log_warning("the control thread was blocked for %.1f s%s, and served nobody meanwhile",
		    (double)asleep_ns / NS_PER_S,
		    turns->sets_up ? " while the kernel started or stopped tracing" : "");
}

int turns_run(struct turns *turns, sd_event *loop, uint64_t timeout_us)
{
	int r = sd_event_prepare(loop);
	if (r == 0)
		r = sd_event_wait(loop, timeout_us);
	if (r <= 0)
		return r;

	turns->sets_up = false;
	uint64_t awake_ns = read_awake_ns(turns), began_ns = clock_read_ns(CLOCK_MONOTONIC);
	r = sd_event_dispatch(loop);
	judge(turns, clock_read_ns(CLOCK_MONOTONIC) - began_ns, awake_ns);
	return r;
}

void turns_put_metrics(const struct turns *turns, struct buffer *out)
{
	exposition_single(out, "tracedd_control_longest_turn_seconds",
			  "The longest that the control thread has spent on one thing.",
			  (double)turns->longest_ns / NS_PER_S);
	exposition_single(out, "tracedd_control_stalls_total",
			  "Times that the control thread was blocked for seconds.",
			  (double)turns->n_stalls);
}
