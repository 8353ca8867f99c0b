#include "daemon/run.h"

#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/host/pid_namespace.h"
#include "daemon/bpf/sched_object.h"
#include "daemon/config/config.h"
#include "daemon/containers/containers.h"
#include "daemon/control/server.h"
#include "daemon/core/apart.h"
#include "daemon/core/budget.h"
#include "daemon/core/closer.h"
#include "daemon/core/fd_store.h"
#include "daemon/core/hotplug.h"
#include "daemon/core/locked_memory.h"
#include "daemon/core/outbox.h"
#include "daemon/core/services.h"
#include "daemon/core/spawn.h"
#include "daemon/drain/drain.h"
#include "daemon/ftrace/tracefs.h"
#include "daemon/metrics/metrics.h"
#include "daemon/naming/naming.h"
#include "daemon/notice/notice.h"
#include "daemon/output/queues.h"
#include "daemon/perf/binary_store.h"
#include "daemon/perf/process_files.h"
#include "daemon/perf/seen_code.h"
#include "daemon/reload.h"
#include "daemon/scheduler/scheduler.h"
#include "daemon/session/configured.h"
#include "daemon/session/session.h"
#include "daemon/spans/spans.h"
#include "daemon/stall_log/stall_log.h"
#include "daemon/tasks/sightings.h"
#include "daemon/triggers/on_save.h"
#include "daemon/usage/usage_log.h"

/* Above the workload, or a busy machine is the one that loses events. */
#define NICE (-10)
#define HEAP_KEPT_BYTES (8 * MIB)
#define TRIM_INTERVAL_NS (30 * NS_PER_S)
#define TICK_ACCURACY_US 1000
#define LAST_LOOKUPS_NS (200 * NS_PER_MS)

/* They start in this order, before any session, and are freed in the opposite one. */
static const struct daemon_service *const services[] = {
	&containers_service, &process_files_service, &binary_store_service, &seen_code_service,
	&spans_service,	     &on_save_service,	     &naming_service,	    &stall_log_service,
	&notice_service,     &usage_log_service,     &metrics_service,
};

static Tracedd__Status *read_status(struct daemon *daemon)
{
	return sessions_status(daemon, "", 0);
}

/* Writing a file or starting a session takes megabytes for a moment. */
static void trim_heap(struct daemon *daemon)
{
	if (clock_boot_ns() < daemon->trimmed_ns + TRIM_INTERVAL_NS)
		return;
	memory_trim(daemon->locks_memory);
	daemon->trimmed_ns = clock_boot_ns();
}

static int on_tick(sd_event_source *source, uint64_t due_us, void *userdata)
{
	struct daemon *daemon = userdata;
	clock_watch_tick(&daemon->clock_watch);
	outbox_feed_watchdog();
	if (hotplug_poll(daemon)) {
		turns_allow_setup(&daemon->turns);
		sessions_cpus_changed(daemon);
	}
	uint64_t interval_ns = sessions_tick(daemon);
	outputs_tick(daemon);
	if (tracefs_tick(daemon->tracefs))
		turns_allow_setup(&daemon->turns);
	trim_heap(daemon);

	/* Keep the beat, but leave clients some time after a tick that took long. */
	uint64_t interval_us = interval_ns / NS_PER_US;
	uint64_t earliest_us = clock_read_ns(CLOCK_MONOTONIC) / NS_PER_US + interval_us / 4;
	sd_event_source_set_time(source, MAX(due_us + interval_us, earliest_us));
	sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
	return 0;
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata)
{
	if (info->ssi_signo == SIGHUP)
		reload_config(userdata);
	else if (info->ssi_signo == SIGCONT)
		return 0; /* turns.c has seen it */
	else if (info->ssi_signo == SIGUSR2 && fd_store_exists())
		daemon_stop(userdata, TEARDOWN_HAND_OVER);
	else
		daemon_stop(userdata, TEARDOWN_STOP);
	return 0;
}

/* Before any thread starts, so that all inherit the mask and the priority. */
static int start_loop(struct daemon *daemon, struct error *err)
{
	static const int signals[] = { SIGTERM, SIGINT, SIGHUP, SIGUSR2, SIGCONT };
	sigset_t mask;
	sigemptyset(&mask);
	array_foreach(number, signals)
		sigaddset(&mask, *number);
	pthread_sigmask(SIG_BLOCK, &mask, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (getpriority(PRIO_PROCESS, 0) > NICE)
		setpriority(PRIO_PROCESS, 0, NICE);

	/* Chunks' buffers come and go on each tick: reuse them, rather than fault them in anew. */
	mallopt(M_MMAP_THRESHOLD, HEAP_KEPT_BYTES / 2);
	mallopt(M_TRIM_THRESHOLD, HEAP_KEPT_BYTES);
	/* malloc_trim() shortens only the first arena, so each other would keep its peak for good.
	 */
	mallopt(M_ARENA_MAX, 1);

	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	spawn_prepare();

	int r = sd_event_new(&daemon->loop);
	array_foreach(number, signals)
		if (r >= 0)
			r = sd_event_add_signal(daemon->loop, NULL, *number, on_signal, daemon);
	if (r >= 0)
		r = sd_event_add_time_relative(daemon->loop, &daemon->tick, CLOCK_MONOTONIC,
					       DAEMON_FIRST_TICK_US, TICK_ACCURACY_US, on_tick,
					       daemon);
	if (r >= 0)
		r = clock_watch_start(&daemon->clock_watch, daemon->loop);
	/* However many clients knock, the tick comes first. */
	if (r >= 0)
		r = sd_event_source_set_priority(daemon->tick, SD_EVENT_PRIORITY_IMPORTANT);
	return r < 0 ? error_set(err, r, "setting up the event loop") : 0;
}

/* Returns 1 if the defaults stand in: a bad file must not cost running sessions their history. */
static int load_config(struct daemon *daemon, struct error *err)
{
	int r = config_load(daemon->config_path, &daemon->config, err);
	if (r == 0 || !fd_store_exists() || !fd_store_find(daemon->store, "state."))
		return r;

	log_error("%s; the sessions go on as they were, and only root may start more", err->text);
	r = config_load(NULL, &daemon->config, err);
	if (r < 0)
		return r;

	/*
	 * The real limits are unknown: grant nothing and delete nothing on the strength of these.
	 */
	daemon->config->max_user_sessions = 0;
	daemon->config->spool_bytes = UINT64_MAX;
	daemon->config->spool_free_bytes = 0;
	daemon->config->stall_log_bytes = daemon->config->stall_log_ns = UINT64_MAX;
	return 1;
}

static int start_jobs(struct daemon *daemon, struct error *err)
{
	static const struct job_queue_setup lookups = { "tracedd-lookup", .max_jobs = 1024,
							.max_threads = 4, .wrap = run_apart };
	int r = jobs_new(daemon->loop, &daemon->jobs, err);
	if (r == 0)
		r = outbox_start(daemon->jobs, err);
	if (r == 0)
		r = job_queue_new(daemon->jobs, &lookups, &daemon->lookups, err);
	if (r == 0)
		r = closer_new(daemon->jobs, &daemon->closer, err);
	return r < 0 ? r : proc_reader_new(daemon->jobs, &daemon->proc_reader, err);
}

static void finish_jobs(struct daemon *daemon)
{
	proc_reader_free(take_ptr(daemon->proc_reader));
	closer_free(take_ptr(daemon->closer));
	job_queue_finish(take_ptr(daemon->lookups), LAST_LOOKUPS_NS);
	outbox_stop();
}

static int start_machinery(struct daemon *daemon, int private_fd, struct error *err)
{
	int r = cpu_set_load(&daemon->possible_cpus, "possible", err);
	if (r == 0)
		r = cpu_set_load(&daemon->online_cpus, "online", err);
	if (r == 0)
		r = start_loop(daemon, err);
	if (r == 0)
		r = start_jobs(daemon, err);
	if (r == 0)
		r = daemon->is_private ? control_serve_one(daemon, private_fd, err)
				       : control_listen(daemon, err);
	if (r < 0)
		return r;

	hotplug_poll(daemon);
	daemon->budget = budget_new(&daemon->config);
	daemon->spool = spool_new(daemon->state_dir);
	daemon->sched = sched_object_new();
	if (!daemon->budget || !daemon->spool || !daemon->sched)
		return error_no_memory(err);
	scheduler_prepare(daemon);

	struct drain_setup drain = { daemon->online_cpus, daemon->config->use_io_uring };
	r = drain_new(&drain, &daemon->drain, err);
	if (r == 0)
		r = output_queues_start(daemon, err);
	daemon->read_status = read_status;
	return r < 0 ? r : services_start(daemon, services, ARRAY_SIZE(services), err);
}

static void lock_memory(struct daemon *daemon)
{
	struct error why;
	if (daemon->is_private)
		return;
	daemon->locks_memory = memory_lock(&why) == 0;
	if (!daemon->locks_memory)
		log_warning("a host that is short of memory may page tracedd out: %s", why.text);
}

/* Returns an exit status. */
static int start(struct daemon *daemon, int private_fd, struct error *err)
{
	if (fd_store_new(daemon->ring_dir, &daemon->store, err) < 0)
		return EXIT_FAILURE;
	int use_defaults = load_config(daemon, err);
	if (use_defaults < 0 || tracefs_new(&daemon->tracefs, err) < 0)
		return EXIT_DO_NOT_RESTART;
	if (start_machinery(daemon, private_fd, err) < 0)
		return EXIT_FAILURE;

	if (proc_shows_host_pids() && !proc_shows_host_cgroups())
		log_warning("tracedd runs in a cgroup namespace, so units, containers and pods may "
			    "be misnamed; start it with --host-cgroups");
	sessions_adopt(daemon);
	tracefs_reclaim(daemon->tracefs);
	if (!use_defaults)
		configured_apply(daemon);
	else
		outbox_notify(-1,
			      "STATUS=Degraded: the configuration is not valid, and is ignored.");

	lock_memory(daemon);
	log_info("tracedd " TRACEDD_VERSION " is ready, and drains with %s",
		 drain_method(daemon->drain));
	outbox_notify(-1, "READY=1");
	return EXIT_SUCCESS;
}

/* Sessions that are handed over go on draining while slow readers are waited for. */
static void end_sessions(struct daemon *daemon)
{
	control_stop_accepting(daemon->control);
	sessions_shut_down(daemon);
	outputs_finish(daemon);
	if (daemon->teardown == TEARDOWN_STOP)
		return;

	sessions_hand_over(daemon);
	outputs_finish(daemon);
}

static void free_all(struct daemon *daemon, enum teardown how)
{
	control_free(take_ptr(daemon->control), how);
	while (daemon->sessions)
		session_free(daemon->sessions, how);
	services_free(daemon, how);
	drain_free(daemon->drain);
	/* A job that the kernel holds in a write still uses these. */
	if (output_queues_finish(daemon) && !daemon->outputs && !daemon->is_naming_held) {
		spool_free(daemon->spool);
		budget_free(daemon->budget);
	}
	sched_object_free(daemon->sched);
	tracefs_free(daemon->tracefs);
	finish_jobs(daemon);
	turns_deinit(&daemon->turns);
	jobs_free(daemon->jobs);
	sd_event_source_disable_unref(daemon->tick);
	sd_event_unref(daemon->loop);
	config_free(daemon->config);
	fd_store_free(daemon->store);
}

int daemon_run(struct daemon *daemon, int private_fd)
{
	struct error err;
	turns_init(&daemon->turns);
	int status = start(daemon, private_fd, &err);
	if (status != EXIT_SUCCESS) {
		if (daemon->is_private && !daemon->control)
			control_refuse_one(private_fd, &err);
		else
			log_error("%s", err.text);
		free_all(daemon, fd_store_exists() ? TEARDOWN_HAND_OVER : TEARDOWN_STOP);
		return status;
	}

	while (!daemon->is_stopping) {
		int r = turns_run(&daemon->turns, daemon->loop, UINT64_MAX);
		if (r < 0) {
			log_error("the event loop failed: %s", strerror(-r));
			daemon_stop(daemon, fd_store_exists() ? TEARDOWN_HAND_OVER : TEARDOWN_STOP);
			status = EXIT_FAILURE;
		}
	}

	end_sessions(daemon);
	log_info("%s", daemon->teardown == TEARDOWN_STOP ? "stopped" : "handed the sessions over");
	free_all(daemon, daemon->teardown);
	return status;
}
