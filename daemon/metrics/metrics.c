#include "daemon/metrics/metrics.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/wire.h"
#include "daemon/core/exposition.h"
#include "daemon/core/fd_store.h"
#include "daemon/core/services.h"
#include "daemon/metrics/endpoint.h"
#include "daemon/metrics/health.h"
#include "daemon/metrics/unit_waits.h"

struct metrics {
	struct daemon *daemon;
	uint64_t start_realtime_ns;
	struct endpoint *endpoint;
	struct unit_waits *unit_waits;
};

static void metrics_put(void *state, struct buffer *out)
{
	struct metrics *metrics = state;
	Tracedd__Status *status = metrics->daemon->read_status(metrics->daemon);
	if (!status) {
		out->failed = true;
		return;
	}
	health_put_status(status, out);
	message_free(status);
	health_put_threads(metrics->daemon, out);
	health_put_process(metrics->start_realtime_ns, out);

	exposition_single(out, "tracedd_unit_metrics_enabled",
			  "1 if run-queue waits are measured for each unit; see UnitMetrics=.",
			  metrics->unit_waits != NULL);
	if (metrics->unit_waits)
		unit_waits_put(metrics->unit_waits, out);
}

static void render_page(void *userdata, struct buffer *out)
{
	services_metrics(((struct metrics *)userdata)->daemon, out);
}

static void metrics_reloaded(void *state)
{
	struct metrics *metrics = state;
	struct daemon *daemon = metrics->daemon;
	struct error err;
	if (daemon->is_private || !(daemon->config->unit_metrics || metrics->endpoint))
		unit_waits_free(take_ptr(metrics->unit_waits));
	else if (!metrics->unit_waits && unit_waits_new(daemon, &metrics->unit_waits, &err) < 0)
		log_warning("Running without run-queue metrics: %s", err.text);
}

static int metrics_start(struct daemon *daemon, void **ret_state, struct error *err)
{
	struct metrics *metrics = calloc(1, sizeof(*metrics));
	if (!metrics)
		return error_no_memory(err);
	metrics->daemon = daemon;
	metrics->start_realtime_ns = clock_read_ns(CLOCK_REALTIME);

	int listener = daemon->metrics_fd >= 0 ? take_fd(daemon->metrics_fd)
					       : fd_store_take(daemon->store, "metrics");
	if (listener >= 0 && endpoint_new(daemon->loop, listener, render_page, metrics,
					  daemon->degraded, &metrics->endpoint, err) < 0)
		log_warning("Running without the metrics endpoint: %s", err->text);
	metrics_reloaded(metrics);
	*ret_state = metrics;
	return 0;
}

static void metrics_free(void *state, enum teardown how)
{
	struct metrics *metrics = state;
	endpoint_free(metrics->endpoint);
	unit_waits_free(metrics->unit_waits);
	free(metrics);
}

const struct daemon_service metrics_service = {
	.name = "metrics",
	.start = metrics_start,
	.reloaded = metrics_reloaded,
	.metrics = metrics_put,
	.free = metrics_free,
};
