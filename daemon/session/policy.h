/* Who may record what. docs/security.md gives the reasons. */
#pragma once

#include "daemon/session/session.h"
#include "daemon/source/context.h"

/* Stored state holds these bits. */
enum sensitive_kind {
	SENSITIVE_SYSCALLS = 1 << 0,
	SENSITIVE_ARGUMENTS = 1 << 1,
	SENSITIVE_STACKS = 1 << 2,
	SENSITIVE_USER_MEMORY = 1 << 3,
	SENSITIVE_PROBES = 1 << 4,
	SENSITIVE_STALLS = 1 << 5,
	SENSITIVE_DENIED =
		1 << 30, /* has DenyEvents=, which is this host's affair and not the file's */
};
#define SENSITIVE_KINDS 6

const char *sensitive_kind_name(unsigned bit_number);

unsigned policy_find_sensitive(const Tracedd__SessionSpec *spec, const struct event_set *selection);

/* Fails if the selection has an event that DenyEvents= keeps to root. */
_must_check_ int policy_check_denied(const struct source_context *context, struct error *err);

/* Refuses a member what needs root. */
_must_check_ int policy_check_content(const struct source_context *context, unsigned sensitive,
				      struct error *err);

/* Refuses a session past the limits on their number, or whose name is taken. */
_must_check_ int policy_check_admission(const struct daemon *daemon,
					const struct session_request *request, struct error *err);

/* Whether a user may list and fetch the saved trace with this header. */
bool policy_may_read(const Tracedd__Header *header, uid_t user);

/* A session's quota removes the older traces under its name. This reads the spool. */
_must_check_ int policy_check_spool_folder(const struct spool *spool, const char *name, uid_t user,
					   struct error *err);
