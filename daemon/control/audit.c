#include "daemon/control/audit.h"

#include <pwd.h>

#include "common/base/text.h"
#include "common/control/session_options.h"

#define NAME_PATIENCE_NS NS_PER_S
#define NO_NAME "an unnamed user"

struct audit_entry {
	struct job job;
	struct control *control;
	struct audit_entry *next;
	const char *action;
	uid_t user;
	int32_t pid;
	char session[64];
	struct buffer selection;
	char user_name[256]; /* the job's */
};

static void write_entry(struct audit_entry *entry, const char *user_name)
{
	_cleanup_buffer_ struct buffer field = { 0 };
	buffer_put_text(&field, "TRACEDD_SELECTION=");
	text_put_escaped(&field, entry->selection.data, entry->selection.size);

	char uid[32], what[48], name[96];
	snprintf(uid, sizeof(uid), "TRACEDD_UID=%u", entry->user);
	snprintf(what, sizeof(what), "TRACEDD_ACTION=%s", entry->action);
	snprintf(name, sizeof(name), "TRACEDD_SESSION=%s", entry->session);
	log_structured(LOG_INFO, (const char *[]){ uid, what, name, buffer_text(&field), NULL },
		       "%s%s%s by %s (uid %u, pid %d): %s", entry->action,
		       entry->session[0] ? " " : "", entry->session, user_name, entry->user,
		       entry->pid, buffer_text(&entry->selection));
	buffer_deinit(&entry->selection);
}

static void look_up(struct job *job)
{
	struct audit_entry *entry = container_of(job, struct audit_entry, job);
	char scratch[4096];
	struct passwd user, *found = NULL;
	getpwuid_r(entry->user, &user, scratch, sizeof(scratch), &found);
	text_copy(entry->user_name, sizeof(entry->user_name), found ? found->pw_name : NO_NAME);
}

static void on_looked_up(struct job *job, int code)
{
	struct audit_entry *entry = container_of(job, struct audit_entry, job);
	struct audit_entry **link = &entry->control->unaudited;
	while (*link != entry)
		link = &(*link)->next;
	*link = entry->next;
	write_entry(entry, code == 0 ? entry->user_name : NO_NAME);
}

void audit(const struct connection *connection, const char *action, const struct session *session)
{
	struct control *control = connection->control;
	if (connection->daemon->is_private)
		return; /* it logs only warnings */
	struct audit_entry entry = {
		.job = { look_up, on_looked_up, job_free, NAME_PATIENCE_NS, LOOKUP_USERS },
		.control = control,
		.next = control->unaudited,
		.action = action,
		.user = connection->user,
		.pid = connection->pid,
	};
	text_copy(entry.session, sizeof(entry.session), session_name(session));
	session_spec_describe(session_spec(session), &entry.selection);

	struct audit_entry *queued = entry.user != 0 ? malloc(sizeof(entry)) : NULL;
	if (queued)
		*queued = entry;
	if (queued && job_queue_add(control->daemon->lookups, &queued->job)) {
		control->unaudited = queued;
		return;
	}
	free(queued);
	write_entry(&entry, entry.user == 0 ? "root" : NO_NAME);
}

void audit_finish(struct control *control)
{
	while (control->unaudited) {
		struct job *job = &control->unaudited->job;
		on_looked_up(job, -ETIMEDOUT);
		job_cancel(job);
	}
}
