#include "daemon/perf/process_files.h"

#include "common/base/file.h"
#include "daemon/core/apart.h"

#define MAPS_MAX_BYTES (64 * MIB)
#define LAST_READS_NS (200 * NS_PER_MS)

struct maps_read {
	struct job job;
	int32_t tid;
	bool is_read;
	struct buffer text;
};

static void read_maps(struct job *job)
{
	struct maps_read *maps = container_of(job, struct maps_read, job);
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/maps", maps->tid);
	maps->is_read = file_read(AT_FDCWD, path, MAPS_MAX_BYTES, &maps->text, NULL) == 0;
}

static void maps_read_free(struct job *job)
{
	struct maps_read *maps = container_of(job, struct maps_read, job);
	buffer_deinit(&maps->text);
	free(maps);
}

bool process_files_read_maps(struct job_queue *queue, int32_t pid, int32_t tid, struct buffer *out)
{
	struct maps_read *maps = malloc(sizeof(*maps));
	if (!maps)
		return false;
	*maps = (struct maps_read){ { read_maps, .free = maps_read_free, .key = (uint64_t)pid,
				      .is_killable = true },
				    tid };
	if (job_run(queue, &maps->job, PROCESS_FILES_PATIENCE_NS) < 0)
		return false;
	bool is_read = maps->is_read;
	*out = maps->text;
	free(maps);
	return is_read;
}

static int service_start(struct daemon *daemon, void **ret_state, struct error *err)
{
	static const struct job_queue_setup setup = { "tracedd-files", .max_jobs = 256,
						      .max_threads = 64, .wrap = run_apart };
	return job_queue_new(daemon->jobs, &setup, (struct job_queue **)ret_state, err);
}

static void service_free(void *state, enum teardown how)
{
	job_queue_finish(state, LAST_READS_NS);
}

const struct daemon_service process_files_service = {
	.name = "the readers of binaries",
	.start = service_start,
	.free = service_free,
};
