#include "daemon/core/services.h"

#include "common/base/log.h"

struct service_slot {
	const struct daemon_service *type;
	void *state; /* NULL if it is not running */
};

int services_start(struct daemon *daemon, const struct daemon_service *const *types, size_t n_types,
		   struct error *err)
{
	daemon->services = calloc(n_types, sizeof(*daemon->services));
	if (!daemon->services)
		return error_no_memory(err);

	daemon->n_services = n_types;
	for (size_t i = 0; i < n_types; i++) {
		struct error why;
		daemon->services[i].type = types[i];
		if (types[i]->start(daemon, &daemon->services[i].state, &why) < 0)
			log_warning("running without %s: %s", types[i]->name, why.text);
	}
	return 0;
}

void *daemon_service_state(const struct daemon *daemon, const struct daemon_service *service)
{
	for (size_t i = 0; i < daemon->n_services; i++)
		if (daemon->services[i].type == service)
			return daemon->services[i].state;
	return NULL;
}

void services_reloaded(struct daemon *daemon)
{
	for (size_t i = 0; i < daemon->n_services; i++) {
		const struct service_slot *slot = &daemon->services[i];
		if (slot->state && slot->type->reloaded)
			slot->type->reloaded(slot->state);
	}
}

void services_saved(struct daemon *daemon, const char *id, const char *path, const char *reason)
{
	for (size_t i = 0; i < daemon->n_services; i++) {
		const struct service_slot *slot = &daemon->services[i];
		if (slot->state && slot->type->saved) {
			slot->type->saved(slot->state, id, path, reason);
			return;
		}
	}
	services_finished(daemon, id);
}

void services_finished(struct daemon *daemon, const char *id)
{
	for (size_t i = 0; i < daemon->n_services; i++) {
		const struct service_slot *slot = &daemon->services[i];
		if (slot->state && slot->type->finished)
			slot->type->finished(slot->state, id);
	}
}

void services_metrics(struct daemon *daemon, struct buffer *out)
{
	for (size_t i = 0; i < daemon->n_services; i++) {
		const struct service_slot *slot = &daemon->services[i];
		if (slot->state && slot->type->metrics)
			slot->type->metrics(slot->state, out);
	}
}

void services_free(struct daemon *daemon, enum teardown how)
{
	while (daemon->n_services > 0) {
		const struct service_slot *slot = &daemon->services[--daemon->n_services];
		if (slot->state && slot->type->free)
			slot->type->free(slot->state, how);
	}
	free(take_ptr(daemon->services));
}
