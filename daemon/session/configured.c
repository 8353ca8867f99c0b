#include "daemon/session/configured.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/control/session_options.h"
#include "daemon/session/internal.h"

static bool same_spec(const Tracedd__SessionSpec *a, const Tracedd__SessionSpec *b)
{
	_cleanup_buffer_ struct buffer x = { 0 }, y = { 0 };
	wire_put_fields(&x, &a->base);
	wire_put_fields(&y, &b->base);
	return x.failed || y.failed || (x.size == y.size && memcmp(x.data, y.data, x.size) == 0);
}

static bool is_configured(const struct config *config, const char *name)
{
	for (size_t i = 0; i < config->n_sessions; i++)
		if (text_equal(config->sessions[i]->name, name))
			return true;
	return false;
}

static void apply_one(struct daemon *daemon, const Tracedd__SessionSpec *spec)
{
	struct session *old = session_find(daemon, spec->name), *started;
	if (old && !old->configured) {
		log_error("session %s is not started: a user's session has that name", spec->name);
		return;
	}
	if (old && same_spec(old->spec, spec))
		return;

	struct error err;
	struct session_request request = { .spec = spec, .output_fd = -1 };
	if (session_start(daemon, &request, NULL, &started, &err) < 0) {
		log_error("session %s %s: %s", spec->name,
			  old ? "goes on as it was" : "could not be started", err.text);
		return;
	}

	_cleanup_buffer_ struct buffer selection = { 0 };
	session_spec_describe(spec, &selection);
	log_info("start %s from the configuration: %s", spec->name, buffer_text(&selection));
	if (old)
		session_retire(old, TO_SPOOL);
}

void configured_apply(struct daemon *daemon)
{
	for (struct session *session = daemon->sessions, *next; session; session = next) {
		next = session->next;
		if (session->configured && !is_configured(daemon->config, session->name)) {
			log_info("stop %s, which is no longer configured", session->name);
			session_retire(session, TO_SPOOL);
		}
	}
	for (size_t i = 0; i < daemon->config->n_sessions; i++)
		apply_one(daemon, daemon->config->sessions[i]);
}
