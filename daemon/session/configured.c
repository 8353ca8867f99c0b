#include "daemon/session/configured.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/control/session_options.h"
#include "daemon/core/outbox.h"
#include "daemon/session/internal.h"
#include "daemon/triggers/triggers.h"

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

static int apply_one(struct daemon *daemon, const Tracedd__SessionSpec *spec, struct error *err)
{
	struct session *old = session_find(daemon, spec->name), *started;
	if (old && !old->configured)
		return error_say(err, -EEXIST,
				 "session %s is not started: a user's session has that name",
				 spec->name);
	if (old && same_spec(old->spec, spec))
		return 0;

	struct session_request request = { .spec = spec, .output_fd = -1 };
	int r = session_start(daemon, &request, NULL, &started, err);
	if (r < 0)
		return error_prefix(err, r, "session %s %s", spec->name,
				    old ? "goes on as it was" : "could not be started");

	_cleanup_buffer_ struct buffer selection = { 0 };
	session_spec_describe(spec, &selection);
	log_info("start %s from the configuration: %s", spec->name, buffer_text(&selection));
	if (old)
		session_retire(old, TO_SPOOL);
	return 0;
}

static void put_unserved_rules(const Tracedd__SessionStatus *session, struct buffer *out)
{
	/* Notes outlive a restart, which may have mended things; the counter does not. */
	bool any = false;
	for (size_t i = 0; i < session->n_counters; i++)
		any |= text_equal(session->counters[i]->name, "rules_unserved") &&
		       session->counters[i]->value > 0;
	for (size_t i = 0; any && i < session->n_notes; i++)
		if (text_after(session->notes[i], TRIGGERS_UNSERVED_NOTE))
			buffer_printf(out, "session %s: %s ", session->name, session->notes[i]);
}

/* The line that `systemctl status` shows, and the answer to a readiness probe. */
static void publish_outcome(struct daemon *daemon, struct buffer *faults)
{
	_cleanup_message_ Tracedd__Status *status = sessions_status(daemon, "", 0);
	for (size_t i = 0; status && i < status->n_sessions; i++)
		put_unserved_rules(status->sessions[i], faults);

	*daemon->degraded = '\0';
	if (faults->size > 0)
		outbox_notify(-1, "STATUS=Degraded: %s",
			      text_escape_into(daemon->degraded, sizeof(daemon->degraded),
					       faults->data, faults->size - 1));
	else if (daemon->config->n_sessions == 0)
		outbox_notify(-1, "STATUS=No session is configured.");
	else
		outbox_notify(-1,
			      "STATUS=Every configured session has started, with all its rules.");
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

	_cleanup_buffer_ struct buffer faults = { 0 };
	for (size_t i = 0; i < daemon->config->n_sessions; i++) {
		struct error err;
		if (apply_one(daemon, daemon->config->sessions[i], &err) < 0) {
			log_error("%s", err.text);
			buffer_printf(&faults, "%s. ", err.text);
		}
	}
	publish_outcome(daemon, &faults);
}
