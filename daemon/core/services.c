#include "daemon/core/services.h"

#include "common/base/log.h"
#include "daemon/metrics/metrics.h"
#include "daemon/perf/binary_store.h"
#include "daemon/spans/spans.h"
#include "daemon/triggers/on_save.h"

static const struct daemon_service *const services[] = {
	&binary_store_service, &spans_service, &on_save_service, &metrics_service, NULL,
};

int services_start(struct daemon *daemon, struct error *err)
{
	daemon->services = calloc(ARRAY_SIZE(services), sizeof(*daemon->services));
	if (!daemon->services)
		return error_no_memory(err);

	for (size_t i = 0; services[i]; i++) {
		struct error why;
		if (services[i]->start(daemon, &daemon->services[i], &why) < 0)
			log_warning("running without %s: %s", services[i]->name, why.text);
	}
	return 0;
}

void *daemon_service_state(const struct daemon *daemon, const struct daemon_service *service)
{
	for (size_t i = 0; services[i]; i++)
		if (services[i] == service)
			return daemon->services[i];
	return NULL;
}

void services_reloaded(struct daemon *daemon)
{
	for (size_t i = 0; services[i]; i++)
		if (daemon->services[i] && services[i]->reloaded)
			services[i]->reloaded(daemon->services[i]);
}

void services_saved(struct daemon *daemon, const char *id, const char *path, const char *reason)
{
	for (size_t i = 0; services[i]; i++)
		if (daemon->services[i] && services[i]->saved)
			services[i]->saved(daemon->services[i], id, path, reason);
}

void services_metrics(struct daemon *daemon, struct buffer *out)
{
	for (size_t i = 0; services[i]; i++)
		if (daemon->services[i] && services[i]->metrics)
			services[i]->metrics(daemon->services[i], out);
}

void services_free(struct daemon *daemon, enum teardown how)
{
	for (size_t i = ARRAY_SIZE(services) - 1; daemon->services && i-- > 0;)
		if (daemon->services[i] && services[i]->free)
			services[i]->free(take_ptr(daemon->services[i]), how);
	free(take_ptr(daemon->services));
}
