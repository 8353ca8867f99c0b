/*
 * Runs the event loop, and watches its turns: the handling of one event each, during which nobody
 * else is served. A turn has stalled if the control thread slept for seconds of it. Time on a CPU
 * or waiting for one does not count, so a busy or slow machine causes no alarm.
 */
#pragma once

#include <systemd/sd-event.h>

#include "common/base/buffer.h"

struct turns {
	int schedstat_fd;
	bool sets_up; /* of the present turn */
	uint64_t longest_ns, n_stalls;
};

/* On the control thread. SIGCONT must be blocked, and read by the loop. */
void turns_init(struct turns *turns);
void turns_deinit(struct turns *turns);

/* As sd_event_run(). */
int turns_run(struct turns *turns, sd_event *loop, uint64_t timeout_us);

/* This turn has the kernel start or stop tracing, which sleeps through many grace periods. */
static inline void turns_allow_setup(struct turns *turns)
{
	turns->sets_up = true;
}

void turns_put_metrics(const struct turns *turns, struct buffer *out);
