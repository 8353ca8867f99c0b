/*
 * The life of a session.
 *
 *   STARTING --> RECORDING --> STOPPING --> WRITING --> (freed)
 *      |             |                       |   ^
 *      |             v                       v   |
 *      |        HANDED_OVER                 HALTED
 *      +--------------------------------------^
 *
 * A session may be freed in any state: when it cannot start, when the reader of its stream goes,
 * and when the daemon exits.
 */
#pragma once

#include <stdbool.h>

enum session_state {
	SESSION_STARTING, /* it is being made or adopted, and is not among the daemon's sessions */
	SESSION_RECORDING,
	SESSION_STOPPING, /* its sources are disabled, and the last flush is under way */
	SESSION_WRITING, /* its history is on its way to where it was asked to go */
	SESSION_HALTED, /* that failed or was given up: the history waits for another `stop` */
	SESSION_HANDED_OVER, /* it is stored for the next daemon, and this one must not touch it */
};

bool session_state_can_change(enum session_state from, enum session_state to);
/* The only way in which a session's state changes. A change that is not in the diagram is a bug. */
void session_state_change(enum session_state *state, enum session_state to);

/* Whether the sources may still give chunks. */
bool session_state_has_sources(enum session_state state);
/* Whether a `stop`, or its like, is being carried out. */
bool session_state_is_ending(enum session_state state);
