#include "daemon/reload.h"

#include "common/base/log.h"
#include "daemon/config/config.h"
#include "daemon/core/services.h"
#include "daemon/session/configured.h"

/* Whoever reloads expects the next request to see the result, so it is worth a short wait. */
#define READING_PATIENCE_NS (200 * NS_PER_MS)

struct reading {
	struct job job;
	struct daemon *daemon;
	const char *path;
	struct config *config; /* NULL if it failed */
	struct error error;
};

static void read_config(struct job *job)
{
	struct reading *reading = container_of(job, struct reading, job);
	if (config_load(reading->path, &reading->config, &reading->error) < 0)
		reading->config = NULL;
}

static void apply(struct job *job, int code)
{
	struct reading *reading = container_of(job, struct reading, job);
	struct daemon *daemon = reading->daemon;
	if (daemon->is_stopping)
		return;
	if (!reading->config) {
		log_error("not reloading, and the sessions stay as they are: %s",
			  reading->error.text);
		return;
	}

	turns_allow_setup(&daemon->turns);
	config_free(daemon->config);
	daemon->config = take_ptr(reading->config);
	configured_apply(daemon);
	services_reloaded(daemon);
	log_info("reloaded the configuration");
}

static void reading_free(struct job *job)
{
	struct reading *reading = container_of(job, struct reading, job);
	config_free(reading->config);
	free(reading);
}

void reload_config(struct daemon *daemon)
{
	if (daemon->is_private || daemon->is_stopping)
		return;
	struct reading *reading = malloc(sizeof(*reading));
	if (!reading) {
		log_error("not reloading: out of memory");
		return;
	}

	*reading = (struct reading){ { read_config, apply, reading_free, .key = LOOKUP_CONFIG },
				     daemon,
				     daemon->config_path };
	int r = job_run(daemon->lookups, &reading->job, READING_PATIENCE_NS);
	if (r == 0) {
		apply(&reading->job, 0);
		reading_free(&reading->job);
	} else if (r == -EINPROGRESS) {
		log_warning("%s is slow to read; it is applied once it has been read",
			    daemon->config_path);
	} else {
		log_error(
			"not reloading: an earlier read still waits; check the file system of %s, "
			"and reload again",
			daemon->config_path);
	}
}
