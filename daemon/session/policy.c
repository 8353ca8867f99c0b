#include "daemon/session/policy.h"

#include <inttypes.h>

#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/trace/trace_file.h"
#include "daemon/session/internal.h"
#include "daemon/tasks/proc.h"

const char *sensitive_kind_name(unsigned bit_number)
{
	static const char *const names[SENSITIVE_KINDS] = { "system calls", "arguments",
							    "stacks",	    "user memory",
							    "probes",	    "stall evidence" };
	return names[bit_number];
}

unsigned policy_find_sensitive(const Tracedd__SessionSpec *spec, const struct event_set *selection)
{
	unsigned kinds = 0;
	if (spec->cmdlines)
		kinds |= SENSITIVE_ARGUMENTS;
	if (spec->sample_hz || spec->off_cpu_ns)
		kinds |= SENSITIVE_STACKS;
	if (spec_has_preset(spec, "stalls"))
		kinds |= SENSITIVE_STALLS;
	if (spec->n_kprobes || spec->n_uprobes || spec->n_function_graphs)
		kinds |= SENSITIVE_PROBES;

	for (size_t i = 0; i < selection->n_events; i++) {
		const struct kernel_event *event = &selection->events[i];
		if (event->selected && text_ends_with(event->group, "syscalls"))
			kinds |= SENSITIVE_SYSCALLS;
		/* Somebody else's, under the kernel's and perf's default groups. */
		if (event->selected &&
		    kernel_event_matches(event, "kprobes/,uprobes/,eprobes/,fprobes/,"
						"probe/,probe_*/,user_events/"))
			kinds |= SENSITIVE_PROBES;
	}

	for (size_t i = 0; i < spec->n_events; i++)
		if (strstr(spec->events[i]->filter, ".ustring"))
			kinds |= SENSITIVE_USER_MEMORY;
	for (size_t i = 0; i < spec->n_triggers; i++)
		if (strstr(spec->triggers[i], ".ustring"))
			kinds |= SENSITIVE_USER_MEMORY;
	return kinds;
}

int policy_check_denied(const struct source_context *context, struct error *err)
{
	const struct config *config = context->daemon->config;
	for (size_t i = 0; i < context->startup->selection->n_events; i++) {
		const struct kernel_event *event = &context->startup->selection->events[i];
		for (size_t j = 0; event->selected && j < config->n_deny_events; j++)
			if (!event->is_lifetime &&
			    kernel_event_matches(event, config->deny_events[j]))
				return error_say(err, -EPERM,
						 "only root may record %s/%s here (DenyEvents= in "
						 "tracedd.conf)",
						 event->group, event->name);
	}
	return 0;
}

static bool records_only_own_processes(const struct source_context *context)
{
	const Tracedd__SessionSpec *spec = context->spec;
	for (size_t i = 0; i < spec->n_pids; i++)
		if (!proc_is_owned_by(spec->pids[i], context->owner))
			return false;
	return spec->n_pids > 0 && spec_count_scopes(spec) == 0;
}

int policy_check_content(const struct source_context *context, unsigned sensitive,
			 struct error *err)
{
	if (context->owner == 0)
		return 0;
	if (sensitive & SENSITIVE_PROBES)
		return error_say(err, -EPERM, "probes and function graphs need root; use sudo");
	if (context->spec->keep_binaries)
		return error_say(err, -EPERM, "--keep-binaries needs root; use sudo");
	if (sensitive && !records_only_own_processes(context))
		return error_say(err, -EPERM,
				 "recording other users' %s needs root; use sudo, or narrow it to "
				 "your own processes with --only or --pid",
				 sensitive_kind_name((unsigned)__builtin_ctz(sensitive)));

	/* The kernel's filter would follow into a set-user-ID program, and read its memory. */
	for (size_t i = 0; (sensitive & SENSITIVE_USER_MEMORY) && i < context->spec->n_pids; i++)
		if (!proc_gains_no_privileges(context->spec->pids[i]))
			return error_say(
				err, -EPERM,
				"a filter on user memory needs root, or a process that cannot gain "
				"privileges; run it under `setpriv --no-new-privs`");
	return policy_check_denied(context, err);
}

bool policy_may_read(const Tracedd__Header *header, uid_t user)
{
	return user == 0 || header->configured || header->owner_uid == user;
}

int policy_check_spool_folder(const struct spool *spool, const char *name, uid_t user,
			      struct error *err)
{
	_cleanup_(spool_listing_deinit) struct spool_listing listing = { 0 };
	int r = spool_list(spool, name, &listing, err);
	uid_t owner;
	if (r < 0 || listing.n_files == 0 ||
	    (spool_find_owner(spool, listing.files[0].id, &owner) && owner == user))
		return r;
	return error_say(err, -EEXIST,
			 "another user has traces saved under the name '%s'; choose another", name);
}

static int check_name(const struct daemon *daemon, const char *name, uid_t user, struct error *err)
{
	if (session_find(daemon, name))
		return error_say(err, -EEXIST,
				 "there is already a session '%s'; stop it, or choose another name",
				 name);
	if (user == 0)
		return 0;

	for (size_t i = 0; i < daemon->config->n_sessions; i++)
		if (text_equal(daemon->config->sessions[i]->name, name))
			return error_say(err, -EEXIST,
					 "'%s' is the name of a configured session; choose another",
					 name);
	return 0;
}

int policy_check_admission(const struct daemon *daemon, const struct session_request *request,
			   struct error *err)
{
	uint64_t n_all = 0, n_own = 0, n_roots = 0;
	for (const struct session *session = daemon->sessions; session; session = session->next) {
		n_all++;
		n_roots += session->owner == 0;
		n_own += session->owner == request->owner;
	}

	const struct config *config = daemon->config;
	if (n_all >= config->max_sessions)
		return error_say(err, -EDQUOT,
				 "%" PRIu64 " sessions are running, and the limit is %" PRIu64
				 "; stop one, or raise MaxSessions= in tracedd.conf",
				 n_all, config->max_sessions);
	if (request->owner != 0 && n_own >= config->max_user_sessions)
		return error_say(err, -EDQUOT,
				 "you have %" PRIu64 " sessions, and the limit is %" PRIu64
				 "; stop one, or have MaxUserSessions= raised in tracedd.conf",
				 n_own, config->max_user_sessions);
	uint64_t n_shared = budget_members_share(config->max_sessions, n_roots);
	if (request->owner != 0 && n_all - n_roots >= n_shared)
		return error_say(err, -EDQUOT,
				 "users other than root have %" PRIu64
				 " sessions, and the rest are "
				 "kept for root; stop one, or have MaxSessions= raised in "
				 "tracedd.conf",
				 n_all - n_roots);

	const char *name = request->spec->name;
	return name[0] && request->client_pid ? check_name(daemon, name, request->owner, err) : 0;
}
