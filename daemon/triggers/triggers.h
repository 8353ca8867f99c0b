/*
 * The source that saves a named session's history when a rule fires. Watchers report firings; those
 * that come before the save merge into it, and a cooldown and a daily cap suppress the rest.
 * For the control thread.
 */
#pragma once

#include "common/control/rule.h"
#include "daemon/source/source.h"

/* How a session's note about a rule that could not be started begins. */
#define TRIGGERS_UNSERVED_NOTE "Running without the trigger rule"

extern const struct source_type triggers_source;

/*
 * Returns 0 if a trace will be saved, and 1, with the reason in `err`, if it is suppressed. `state`
 * is the source's, or NULL where the session has none.
 */
_must_check_ int triggers_fire_manual(void *state, uid_t user, const char *reason,
				      struct error *err);
