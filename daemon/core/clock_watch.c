#include "daemon/core/clock_watch.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/wire.h"

#define READING_SPREAD_NS NS_PER_US
#define READING_TRIES 8
#define STEP_NOTED_NS NS_PER_MS
/* Of the time since the last tick: more than its interval and its usual delays. */
#define HELD_UP_NS (2 * NS_PER_S)

/* The thread may be interrupted between the two, so this takes the closest of a few tries. */
static struct clock_reading read_both(void)
{
	struct clock_reading best = { 0 };
	uint64_t least_ns = UINT64_MAX;
	for (int i = 0; i < READING_TRIES && least_ns > READING_SPREAD_NS; i++) {
		uint64_t before_ns = clock_boot_ns();
		uint64_t realtime_ns = clock_read_ns(CLOCK_REALTIME);
		uint64_t spread_ns = clock_boot_ns() - before_ns;
		if (spread_ns < least_ns) {
			least_ns = spread_ns;
			best = (struct clock_reading){ before_ns + spread_ns / 2, realtime_ns };
		}
	}
	return best;
}

static void add_step(struct clock_watch *watch, uint64_t before_ns, struct clock_reading after)
{
	if (watch->n_readings == CLOCK_WATCH_READINGS_MAX) {
		watch->n_readings -= 2;
		memmove(watch->readings, watch->readings + 2,
			watch->n_readings * sizeof(*watch->readings));
	}
	struct clock_reading before = { before_ns, wall_clock_realtime_ns(clock_watch_clock(watch),
									  before_ns) };
	watch->readings[watch->n_readings++] = before;
	watch->readings[watch->n_readings++] = after;
	watch->n_changes++;
	if (!clock_readings_agree(before, after, CLOCK_STEP_MIN_NS))
		log_info("%s", clock_step_describe(&(struct clock_step){ 0, before, after }).text);
}

static void compare_clocks(struct clock_watch *watch)
{
	struct clock_reading now = read_both();
	if (watch->n_readings == 0) {
		watch->readings[watch->n_readings++] = now;
		watch->n_changes++;
	}

	bool was_away =
		watch->seen_ns == watch->adopted_ns || now.boot_ns - watch->seen_ns > HELD_UP_NS;
	if (!clock_readings_agree(watch->readings[watch->n_readings - 1], now, STEP_NOTED_NS))
		add_step(watch, was_away ? watch->seen_ns : now.boot_ns - 1, now);
	watch->seen_ns = now.boot_ns;
}

void clock_watch_tick(struct clock_watch *watch)
{
	watch->seen_ns = clock_boot_ns();
}

/* A timer that never expires, but that setting the clock cancels. */
static int arm(int fd)
{
	const struct itimerspec never = { .it_value.tv_sec = INT64_MAX / NS_PER_S };
	return timerfd_settime(fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, NULL);
}

static int on_clock_set(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	uint64_t n_expiries;
	if (read(fd, &n_expiries, sizeof(n_expiries)) < 0 && errno == ECANCELED)
		arm(fd);
	compare_clocks(userdata);
	return 0;
}

int clock_watch_start(struct clock_watch *watch, sd_event *loop)
{
	_cleanup_close_ int fd = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK);
	if (fd < 0 || arm(fd) < 0)
		return -errno;
	_cleanup_(sd_event_source_unrefp) sd_event_source *source = NULL;
	int r = sd_event_add_io(loop, &source, fd, EPOLLIN, on_clock_set, watch);
	/* Whatever else the loop runs can then count on the readings. */
	if (r >= 0)
		r = sd_event_source_set_priority(source, SD_EVENT_PRIORITY_IMPORTANT - 1);
	if (r >= 0)
		r = sd_event_source_set_io_fd_own(source, true);
	if (r < 0)
		return r;
	fd = -1;
	tzset(); /* now, so that telling of a step never waits for a disk */
	compare_clocks(watch);
	return sd_event_source_set_floating(source, true);
}

Tracedd__Clocks clock_watch_clocks_now(void)
{
	struct clock_reading now = read_both();
	Tracedd__Clocks clocks = TRACEDD__CLOCKS__INIT;
	clocks.boot_ns = now.boot_ns;
	clocks.realtime_ns = now.realtime_ns;
	clocks.monotonic_ns = clock_monotonic_ns();
	clocks.monotonic_raw_ns =
		clock_read_ns(CLOCK_MONOTONIC_RAW) - clock_own_offsets.monotonic_ns;
	return clocks;
}

Tracedd__Clocks clock_watch_clocks_at(const struct clock_watch *watch, uint64_t ts_ns)
{
	Tracedd__Clocks clocks = clock_watch_clocks_now();
	uint64_t ago_ns = clock_minus(clocks.boot_ns, ts_ns);
	clocks.boot_ns = ts_ns;
	clocks.monotonic_ns = clock_minus(clocks.monotonic_ns, ago_ns);
	clocks.monotonic_raw_ns = clock_minus(clocks.monotonic_raw_ns, ago_ns);
	clocks.realtime_ns = wall_clock_realtime_ns(clock_watch_clock(watch), ts_ns);
	return clocks;
}

void clock_watch_store(const struct clock_watch *watch, uint32_t tag, struct buffer *out)
{
	for (size_t i = 0; i < watch->n_readings; i++) {
		Tracedd__Clocks clocks = TRACEDD__CLOCKS__INIT;
		clocks.boot_ns = watch->readings[i].boot_ns;
		clocks.realtime_ns = watch->readings[i].realtime_ns;
		wire_put_message(out, tag, &clocks.base);
	}
}

void clock_watch_load(struct clock_watch *ret, Tracedd__Clocks *const *stored, size_t n_stored)
{
	ret->n_readings = 0;
	if (n_stored > CLOCK_WATCH_READINGS_MAX || n_stored % 2 == 0)
		return;
	for (size_t i = 0; i < n_stored; i++) {
		if (stored[i]->boot_ns >
		    (i + 1 < n_stored ? stored[i + 1]->boot_ns : clock_boot_ns()))
			return;
		ret->readings[i] =
			(struct clock_reading){ stored[i]->boot_ns, stored[i]->realtime_ns };
	}
	ret->n_readings = n_stored;
}

void clock_watch_adopt(struct clock_watch *watch, const struct clock_watch *earlier,
		       uint64_t seen_ns)
{
	if (earlier->n_readings == 0 || seen_ns > clock_boot_ns())
		return;
	seen_ns = MAX(seen_ns, earlier->readings[earlier->n_readings - 1].boot_ns);
	if (seen_ns <= watch->adopted_ns)
		return;
	memcpy(watch->readings, earlier->readings, sizeof(watch->readings));
	watch->n_readings = earlier->n_readings;
	watch->seen_ns = watch->adopted_ns = seen_ns;
	watch->n_changes++;
	compare_clocks(watch);
}
