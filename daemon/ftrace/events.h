/* Puts a session's selection into effect: a plan for each event, and its filter and switch. */
#pragma once

#include "common/ftrace/transcoder.h"
#include "daemon/source/source.h"

/* In an adopted instance, which is already recording, it only makes the plans. */
_must_check_ int events_set_up(const struct source_context *context, int instance_fd,
			       struct abi_history *abis, struct plan_set **ret, struct error *err);
