#include "daemon/containers/cgroup_feed.h"

#include "common/base/text.h"
#include "daemon/containers/cpu_allowance.h"
#include "daemon/jobs/jobs.h"

/* While cgroups come and go without pause, their events are read in batches. */
#define PAUSE_MIN_NS (5 * NS_PER_MS)
#define PAUSE_ACCURACY_US 1000
#define LAST_JOB_NS (200 * NS_PER_MS)

struct cgroup_feed {
	struct cgroup_feed_hooks hooks;
	struct job_queue *queue;
	sd_event_source *readable, *pause; /* neither is on while there is a job */

	/* The job's. */
	struct cgroup_watch *watch;
	struct cpu_allowance allowance;
	struct buffer changes;
};

struct reading {
	struct job job;
	struct cgroup_feed *feed;
};

static void read_changes(struct job *job)
{
	struct cgroup_feed *feed = container_of(job, struct reading, job)->feed;
	cpu_allowance_begin(&feed->allowance);
	cgroup_watch_read(feed->watch, &feed->changes);
	cpu_allowance_end(&feed->allowance);
}

static void begin_pause(struct cgroup_feed *feed)
{
	uint64_t pause_ns = PAUSE_MIN_NS + cpu_allowance_wait_ns(&feed->allowance);
	sd_event_source_set_time_relative(feed->pause, pause_ns / NS_PER_US);
	sd_event_source_set_enabled(feed->pause, SD_EVENT_ONESHOT);
}

static void take_changes(struct job *job, int code)
{
	struct cgroup_feed *feed = container_of(job, struct reading, job)->feed;
	for (size_t at = 0; at < feed->changes.size && !feed->changes.failed;) {
		const char *change = (const char *)feed->changes.data + at;
		feed->hooks.change((enum cgroup_change)change[0], change + 1, feed->hooks.userdata);
		at += strlen(change) + 1;
	}
	buffer_deinit(&feed->changes);
	begin_pause(feed);
	feed->hooks.batch_ended(feed->hooks.userdata);
}

static int on_readable(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	struct cgroup_feed *feed = userdata;
	sd_event_source_set_enabled(feed->readable, SD_EVENT_OFF);
	struct reading *reading = malloc(sizeof(*reading));
	if (reading)
		*reading = (struct reading){ { read_changes, take_changes, job_free }, feed };
	if (!reading || !job_queue_add(feed->queue, &reading->job)) {
		free(reading);
		begin_pause(feed);
	}
	return 0;
}

static int on_pause_over(sd_event_source *source, uint64_t now_us, void *userdata)
{
	struct cgroup_feed *feed = userdata;
	return sd_event_source_set_enabled(feed->readable, SD_EVENT_ON);
}

static int add_sources(struct cgroup_feed *feed, sd_event *loop, struct error *err)
{
	int r = sd_event_add_io(loop, &feed->readable, cgroup_watch_fd(feed->watch), EPOLLIN,
				on_readable, feed);
	if (r >= 0)
		r = sd_event_add_time(loop, &feed->pause, CLOCK_MONOTONIC, UINT64_MAX,
				      PAUSE_ACCURACY_US, on_pause_over, feed);
	return r < 0 ? error_set(err, r, "watching the cgroups") : 0;
}

int cgroup_feed_new(struct daemon *daemon, const struct cgroup_feed_hooks *hooks,
		    struct cgroup_feed **ret, struct error *err)
{
	static const struct job_queue_setup setup = { "tracedd-cgroups", .max_jobs = 1 };
	struct cgroup_feed *feed = calloc(1, sizeof(*feed));
	if (!feed)
		return error_no_memory(err);
	feed->hooks = *hooks;
	int r = cgroup_watch_new(&feed->watch, err);
	if (r >= 0)
		r = job_queue_new(daemon->jobs, &setup, &feed->queue, err);
	if (r >= 0)
		r = add_sources(feed, daemon->loop, err);
	if (r < 0) {
		cgroup_feed_free(feed);
		return r;
	}
	*ret = feed;
	return on_readable(feed->readable, -1, 0, feed);
}

void cgroup_feed_free(struct cgroup_feed *feed)
{
	if (!feed)
		return;
	sd_event_source_disable_unref(feed->readable);
	sd_event_source_disable_unref(feed->pause);
	if (!job_queue_finish(feed->queue, LAST_JOB_NS))
		return;
	cgroup_watch_free(feed->watch);
	buffer_deinit(&feed->changes);
	free(feed);
}
