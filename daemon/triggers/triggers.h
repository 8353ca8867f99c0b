/*
 * The part that saves a named session's history when a rule fires. Watchers report firings; those
 * that come before the save merge into it, and a cooldown and a daily cap suppress the rest.
 * For the control thread.
 */
#pragma once

#include "common/control/rule.h"
#include "daemon/session/session.h"

extern const struct source_type triggers_source;

/* Returns 0 if a trace will be saved, and 1, with the reason in `err`, if it is suppressed. */
_must_check_ int triggers_fire_manual(struct session *session, const char *reason,
				      struct error *err);
