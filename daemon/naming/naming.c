#include "daemon/naming/naming.h"

#include <sys/socket.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/search.h"
#include "common/base/text.h"
#include "daemon/core/apart.h"
#include "daemon/core/exposition.h"
#include "daemon/core/services.h"
#include "daemon/naming/named_copy.h"
#include "daemon/perf/binary_store.h"

#define WAITING_MAX 256
#define RECENT_MAX 8
/* Of the latest traces, those that are looked at after a start. */
#define LEFT_OVER_MAX 16
#define QUESTIONS_MAX 16
#define SAVED_UP_NS (3600 * NS_PER_S)
#define QUESTION_PATIENCE_NS (30 * NS_PER_S)
/* A held file's end, and a budget that has run out, need no more than this. */
#define TIMER_ACCURACY_US 250000
#define RELEASE_AGAIN_NS NS_PER_S
#define LAST_JOBS_NS NS_PER_S

struct trace {
	char id[SPOOL_ID_BYTES];
	uint64_t saved_ns;
	bool is_again, is_announced;
};

struct naming {
	struct daemon *daemon;
	struct lender *lender;
	struct job_queue *queue;
	sd_event_source *timer, *watch;
	atomic_bool is_stopping;

	struct trace *waiting; /* the latest last, which goes first: its files are still there */
	size_t n_waiting, capacity;
	struct trace recent[RECENT_MAX], current; /* the latter has no id while none is named */
	size_t n_recent;

	/* When the CPU time that was used will have been earned: for saved traces, and members. */
	uint64_t spent_until_ns, members_spent_until_ns;
	size_t n_members_questions;
	uint64_t n_named, n_failed, cpu_ns;
	struct log_limit log_limit;
};

struct naming_job {
	struct job job;
	struct naming *naming; /* only for `done` */
	struct named_copy copy; /* all jobs use its first members, and its time */
	struct spool_listing listing;
	int socket_fd;
	uid_t user;
	int code;
	struct error error;
};

struct lender *naming_lender(const struct naming *naming)
{
	return naming ? naming->lender : NULL;
}

bool naming_saw_generated_code(const struct naming *naming, uint64_t since_ns)
{
	return naming && seen_code_generated_ns(lender_held(naming->lender)->seen) > since_ns;
}

static void naming_job_free(struct job *job)
{
	struct naming_job *ours = container_of(job, struct naming_job, job);
	spool_listing_deinit(&ours->listing);
	lender_unref(ours->copy.lender);
	closep(&ours->socket_fd);
	free(ours);
}

static struct naming_job *job_new(struct naming *naming, struct job hooks)
{
	struct naming_job *job = malloc(sizeof(*job));
	hooks.free = naming_job_free;
	if (job)
		*job = (struct naming_job){
			hooks,
			naming,
			{ naming->daemon->spool, lender_ref(naming->lender), &naming->is_stopping },
			.socket_fd = -1,
		};
	return job;
}

/* Takes the job, which may be NULL. */
static bool submit(struct naming *naming, struct naming_job *job)
{
	bool is_queued = job && job_queue_add(naming->queue, &job->job);
	if (job && !is_queued)
		naming_job_free(&job->job);
	return is_queued;
}

static void charge(struct naming *naming, uint64_t *spent_until_ns, uint64_t cpu_ns)
{
	naming->cpu_ns += cpu_ns;
	*spent_until_ns = MAX(*spent_until_ns, clock_boot_ns()) +
			  cpu_ns * 100 / MAX(naming->daemon->config->name_cpu_percent, 1);
}

/* OnSave= waits for the names, but not for the budget. */
static void announce(struct naming *naming, struct trace *trace)
{
	if (trace->id[0] && !trace->is_announced)
		services_finished(naming->daemon, trace->id);
	trace->is_announced = true;
}

static void set_timer(struct naming *naming)
{
	uint64_t due_ns = held_files_next_end_ns(lender_held(naming->lender)) ?: UINT64_MAX;
	if (naming->n_waiting && !naming->current.id[0])
		due_ns = MIN(due_ns, clock_minus(naming->spent_until_ns, SAVED_UP_NS));
	if (due_ns <= clock_boot_ns())
		due_ns = clock_boot_ns() + RELEASE_AGAIN_NS;
	if (due_ns != UINT64_MAX)
		sd_event_source_set_time(naming->timer, clock_timer_us(due_ns));
	sd_event_source_set_enabled(naming->timer,
				    due_ns == UINT64_MAX ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

static void run_copy(struct job *job)
{
	struct naming_job *ours = container_of(job, struct naming_job, job);
	ours->code = named_copy_run(&ours->copy, &ours->error);
}

static void on_copied(struct job *job, int code);

static void go_on(struct naming *naming)
{
	bool has_credit = naming->spent_until_ns <= clock_boot_ns() + SAVED_UP_NS;
	if (naming->n_waiting && !naming->current.id[0] && has_credit) {
		const struct trace *next = &naming->waiting[naming->n_waiting - 1];
		struct naming_job *job = job_new(naming, (struct job){ run_copy, on_copied });
		if (job) {
			text_copy(job->copy.id, sizeof(job->copy.id), next->id);
			job->copy.is_again = next->is_again;
		}
		if (submit(naming, job))
			naming->current = naming->waiting[--naming->n_waiting];
	}
	if (!naming->current.id[0])
		items_foreach(trace, naming->waiting, naming->n_waiting)
			announce(naming, trace);
	set_timer(naming);
}

static void on_copied(struct job *job, int code)
{
	const struct naming_job *ours = container_of(job, struct naming_job, job);
	struct naming *naming = ours->naming;
	charge(naming, &naming->spent_until_ns, ours->copy.cpu_ns);
	naming->n_named += ours->code > 0;
	naming->n_failed += ours->code < 0;
	if (ours->code < 0)
		log_limited(&naming->log_limit, "%s stays as it was saved, without names: %s",
			    ours->copy.id, ours->error.text);
	announce(naming, &naming->current);
	naming->current.id[0] = '\0';
	go_on(naming);
}

static void add_trace(struct naming *naming, struct trace trace)
{
	items_foreach(known, naming->waiting, naming->n_waiting) {
		if (text_equal(known->id, trace.id)) {
			known->is_announced &= trace.is_announced;
			return;
		}
	}
	if (naming->n_waiting == WAITING_MAX) {
		log_limited(&naming->log_limit,
			    "%s gets no names, as %d later traces wait for theirs; raise "
			    "NameCpuPercent=",
			    naming->waiting->id, WAITING_MAX);
		naming->n_failed++;
		announce(naming, naming->waiting);
		memmove(naming->waiting, naming->waiting + 1, --naming->n_waiting * sizeof(trace));
	}
	if (naming->daemon->config->name_cpu_percent == 0 || naming->daemon->is_stopping ||
	    !array_reserve(naming->waiting, naming->capacity, naming->n_waiting + 1))
		announce(naming, &trace);
	else
		naming->waiting[naming->n_waiting++] = trace;
}

static void naming_saved(void *state, const char *id, const char *path, const char *reason)
{
	struct naming *naming = state;
	struct trace trace = { .saved_ns = clock_boot_ns() };
	text_copy(trace.id, sizeof(trace.id), id);
	if (text_equal(reason, "trigger"))
		naming->recent[naming->n_recent++ % RECENT_MAX] = trace;
	add_trace(naming, trace);
	go_on(naming);
}

/* A JVM that has stalled lately has written its map. */
static void name_recent_again(void *userdata)
{
	struct naming *naming = userdata;
	array_foreach(recent, naming->recent) {
		struct trace trace = *recent;
		trace.is_again = trace.is_announced = true;
		if (trace.id[0] && clock_boot_ns() < trace.saved_ns + HOLD_STALLED_NS)
			add_trace(naming, trace);
	}
	go_on(naming);
}

static int on_written(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	struct naming *naming = userdata;
	int32_t pids[HELD_PROCESSES_MAX];
	size_t n_pids = held_files_take_written(lender_held(naming->lender), pids);
	for (size_t i = 0; i < n_pids; i++)
		lender_fill(naming->lender, pids[i], name_recent_again, naming);
	return 0;
}

static int on_timer(sd_event_source *source, uint64_t due_us, void *userdata)
{
	struct naming *naming = userdata;
	lender_release_ended(naming->lender);
	go_on(naming);
	return 0;
}

void naming_hold(struct naming *naming, int32_t pid, bool has_stalled)
{
	if (naming && pid > 0 && naming->daemon->config->name_cpu_percent &&
	    held_files_want(lender_held(naming->lender), pid, has_stalled)) {
		lender_fill(naming->lender, pid, NULL, NULL);
		set_timer(naming);
	}
}

void naming_acquit(struct naming *naming, uint64_t before_ns)
{
	if (!naming)
		return;
	held_files_acquit(lender_held(naming->lender), before_ns);
	set_timer(naming);
}

static void run_answer(struct job *job)
{
	static const char *const arguments[] = { "tracectl", "symbolize", "--for-daemon",
						 "answer",   "-",	  NULL };
	struct naming_job *ours = container_of(job, struct naming_job, job);
	_cleanup_buffer_ struct buffer nothing = { 0 };
	struct confined_run run = {
		.arguments = arguments,
		.input_fd = ours->socket_fd,
		.patience_ns = QUESTION_PATIENCE_NS,
		.is_cancelled = ours->copy.is_cancelled,
		.output = &nothing,
		.lender = ours->copy.lender,
		.terms = { .is_asked = true, .user = ours->user },
	};
	ours->code = confined_run(&run, &ours->error);
	ours->copy.cpu_ns = run.cpu_ns;
	closep(&ours->socket_fd);
}

static void on_answered(struct job *job, int code)
{
	const struct naming_job *ours = container_of(job, struct naming_job, job);
	uint64_t roots_ns = 0;
	ours->naming->n_members_questions -= ours->user != 0;
	charge(ours->naming, ours->user ? &ours->naming->members_spent_until_ns : &roots_ns,
	       ours->copy.cpu_ns);
}

int naming_answer(struct naming *naming, uid_t user, struct error *err)
{
	if (!naming || naming->daemon->config->name_cpu_percent == 0)
		return error_say(err, -EOPNOTSUPP, "this tracedd finds no names");
	if (user != 0 && naming->members_spent_until_ns > clock_boot_ns() + SAVED_UP_NS)
		return error_say(
			err, -EBUSY,
			"members' questions have used up NameCpuPercent=; try again later");

	if (user != 0 && naming->n_members_questions >= QUESTIONS_MAX / 2)
		return error_say(err, -EBUSY, "%d members' questions for names are waiting",
				 QUESTIONS_MAX / 2);

	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(err, -errno, "making a socket");
	_cleanup_close_ int fd = ends[0], their_fd = ends[1];

	/* Members take turns with each other, and never with root. */
	struct job hooks = { run_answer, on_answered, .key = user == 0 ? 1 : 2 };
	struct naming_job *job = job_new(naming, hooks);
	if (job) {
		job->socket_fd = take_fd(fd);
		job->user = user;
	}
	if (!submit(naming, job))
		return error_say(err, -EBUSY, "%d questions for names are waiting", QUESTIONS_MAX);
	naming->n_members_questions += user != 0;
	return take_fd(their_fd);
}

static int compare_ages(const void *left, const void *right)
{
	const struct spool_file *a = left, *b = right;
	return COMPARE(a->modified_realtime_ns, b->modified_realtime_ns);
}

static void run_listing(struct job *job)
{
	struct naming_job *ours = container_of(job, struct naming_job, job);
	struct spool_listing *listing = &ours->listing;
	if (spool_list(ours->copy.spool, NULL, listing, NULL) == 0 && listing->n_files)
		qsort(listing->files, listing->n_files, sizeof(*listing->files), compare_ages);
}

/* What the last daemon saved as it stopped, or had no time for. */
static void on_listed(struct job *job, int code)
{
	const struct naming_job *ours = container_of(job, struct naming_job, job);
	const struct spool_listing *listing = &ours->listing;
	for (size_t i = listing->n_files - MIN(listing->n_files, LEFT_OVER_MAX);
	     i < listing->n_files; i++) {
		struct trace trace = { .is_announced = true };
		text_copy(trace.id, sizeof(trace.id), listing->files[i].id);
		add_trace(ours->naming, trace);
	}
	go_on(ours->naming);
}

static void naming_metrics(void *state, struct buffer *out)
{
	const struct naming *naming = state;
	exposition_single(out, "tracedd_traces_named_total",
			  "Times that a saved trace had the names of its frames written in.",
			  (double)naming->n_named);
	exposition_single(out, "tracedd_traces_not_named_total",
			  "Saved traces for which that failed, or was given up.",
			  (double)naming->n_failed);
	exposition_single(out, "tracedd_naming_cpu_seconds_total",
			  "The CPU time of that, and of finding names for clients.",
			  (double)naming->cpu_ns / NS_PER_S);
}

static void naming_free(void *state, enum teardown how)
{
	struct naming *naming = state;
	naming->is_stopping = true;
	announce(naming, &naming->current);
	items_foreach(trace, naming->waiting, naming->n_waiting)
		announce(naming, trace);
	sd_event_source_disable_unref(naming->timer);
	sd_event_source_disable_unref(naming->watch);
	bool is_over = job_queue_finish(naming->queue, LAST_JOBS_NS);
	naming->daemon->is_naming_held = !is_over;
	lender_close(naming->lender);
	free(naming->waiting);
	if (is_over)
		free(naming);
}

static int start(struct naming *naming, struct error *err)
{
	static const struct job_queue_setup setup = { "tracedd-naming", QUESTIONS_MAX,
						      .max_threads = 3, .wrap = run_apart };
	struct daemon *daemon = naming->daemon;
	struct seen_code *seen = daemon_service_state(daemon, &seen_code_service);
	struct binary_store *store = daemon_service_state(daemon, &binary_store_service);
	if (!seen)
		return error_say(err, -ENOKEY, "there is no key for addresses");
	int r = lender_new(daemon->jobs, seen, store ? binary_store_path(store) : NULL,
			   &naming->lender, err);
	if (r >= 0)
		r = job_queue_new(daemon->jobs, &setup, &naming->queue, err);
	if (r < 0)
		return r;

	r = sd_event_add_time(daemon->loop, &naming->timer, CLOCK_BOOTTIME, UINT64_MAX,
			      TIMER_ACCURACY_US, on_timer, naming);
	int watch_fd = lender_held(naming->lender)->watch_fd;
	if (r >= 0 && watch_fd >= 0)
		r = sd_event_add_io(daemon->loop, &naming->watch, watch_fd, EPOLLIN, on_written,
				    naming);
	if (r < 0)
		return error_set(err, r, "setting up the event loop");
	if (!daemon->is_private)
		submit(naming, job_new(naming, (struct job){ run_listing, on_listed }));
	return 0;
}

static int naming_start(struct daemon *daemon, void **ret_state, struct error *err)
{
	struct naming *naming = calloc(1, sizeof(*naming));
	if (!naming)
		return error_no_memory(err);
	naming->daemon = daemon;
	int r = start(naming, err);
	if (r < 0)
		naming_free(naming, TEARDOWN_STOP);
	else
		*ret_state = naming;
	return r;
}

const struct daemon_service naming_service = {
	.name = "naming",
	.start = naming_start,
	.saved = naming_saved,
	.metrics = naming_metrics,
	.free = naming_free,
};
