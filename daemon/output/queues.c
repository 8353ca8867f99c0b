#include "daemon/output/queues.h"

#include <limits.h>

#include "common/base/log.h"
#include "common/base/reader.h"
#include "common/base/text.h"
#include "daemon/core/apart.h"
#include "daemon/core/services.h"
#include "daemon/store/spool.h"

#define LAST_JOBS_NS NS_PER_S
/* The memory budget and the limit on connections bound these long before. */
#define WAITING_MAX 4096

static const struct job_queue_setup setups[N_OUTPUT_QUEUES] = {
	[QUEUE_SAVES] = { "tracedd-save", WAITING_MAX, .max_threads = 64 },
	[QUEUE_ROOT] = { "tracedd-output", WAITING_MAX, .max_threads = 256 },
	[QUEUE_CLIENTS] = { "tracedd-client", WAITING_MAX, .max_threads = 256 },
	[QUEUE_SPOOL_READS] = { "tracedd-list", WAITING_MAX, .max_threads = 16 },
	[QUEUE_SPOOL_UPKEEP] = { "tracedd-tidy", .max_jobs = 256 },
};

int output_queues_start(struct daemon *daemon, struct error *err)
{
	daemon->output_queues = calloc(1, sizeof(*daemon->output_queues));
	int r = daemon->output_queues ? 0 : error_no_memory(err);
	for (size_t i = 0; i < N_OUTPUT_QUEUES && r == 0; i++)
		r = job_queue_new(daemon->jobs, &setups[i], &daemon->output_queues->of[i], err);
	return r;
}

bool output_queues_finish(struct daemon *daemon)
{
	bool have_ended = true;
	for (size_t i = 0; daemon->output_queues && i < N_OUTPUT_QUEUES; i++)
		have_ended &= job_queue_finish(daemon->output_queues->of[i], LAST_JOBS_NS);
	free(take_ptr(daemon->output_queues));
	return have_ended;
}

struct upkeep_job {
	struct job job;
	struct daemon *daemon; /* for `done` */
	struct spool *spool;
	char session[SPOOL_ID_BYTES];
	uint64_t keep_ns; /* 0 to tidy */
	struct buffer resumed, kept;
};

static void keep_up(void *argument)
{
	struct upkeep_job *upkeep = argument;
	if (upkeep->keep_ns)
		spool_expire(upkeep->spool, upkeep->session, upkeep->keep_ns);
	else
		spool_tidy(upkeep->spool, &upkeep->resumed, &upkeep->kept);
}

static void upkeep_run(struct job *job)
{
	run_apart(keep_up, container_of(job, struct upkeep_job, job));
}

static void upkeep_done(struct job *job, int code)
{
	const struct upkeep_job *upkeep = container_of(job, struct upkeep_job, job);
	struct reader kept = reader_over(upkeep->kept.data, upkeep->kept.size);
	while (!upkeep->kept.failed && reader_left(&kept) > 0) {
		const char *id = reader_string(&kept), *reason = reader_string(&kept);
		char path[PATH_MAX];
		spool_path(upkeep->spool, id, path, sizeof(path));
		log_warning("kept %s, which an earlier tracedd did not finish saving", path);
		services_saved(upkeep->daemon, id, path, reason);
	}
}

static void upkeep_free(struct job *job)
{
	struct upkeep_job *upkeep = container_of(job, struct upkeep_job, job);
	buffer_deinit(&upkeep->resumed);
	buffer_deinit(&upkeep->kept);
	free(upkeep);
}

static void add_upkeep(struct daemon *daemon, const char *session, uint64_t keep_ns,
		       struct buffer resumed)
{
	struct upkeep_job *upkeep = malloc(sizeof(*upkeep));
	if (!upkeep) {
		buffer_deinit(&resumed);
		return;
	}
	*upkeep = (struct upkeep_job){
		.job = { upkeep_run, upkeep_done, upkeep_free },
		.daemon = daemon,
		.spool = daemon->spool,
		.keep_ns = keep_ns,
		.resumed = resumed,
	};
	text_copy(upkeep->session, sizeof(upkeep->session), session);
	if (resumed.failed ||
	    !job_queue_add(daemon->output_queues->of[QUEUE_SPOOL_UPKEEP], &upkeep->job))
		upkeep_free(&upkeep->job);
}

void spool_tidy_soon(struct daemon *daemon, struct buffer *resumed)
{
	add_upkeep(daemon, "", 0, *resumed);
	*resumed = (struct buffer){ 0 };
}

void spool_expire_soon(struct daemon *daemon, const char *session, uint64_t keep_ns)
{
	add_upkeep(daemon, session, keep_ns, (struct buffer){ 0 });
}
