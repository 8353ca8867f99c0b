#include "daemon/session/state.h"

#include "common/base/macros.h"

static const struct {
	enum session_state from, to;
} transitions[] = {
	{ SESSION_STARTING, SESSION_RECORDING },
	/* It was adopted after it had stopped, or its sources did not survive the restart. */
	{ SESSION_STARTING, SESSION_HALTED },
	/* `stop`, the end of its duration, a change of the configuration, or the daemon's exit. */
	{ SESSION_RECORDING, SESSION_STOPPING },
	/* The daemon restarts. */
	{ SESSION_RECORDING, SESSION_HANDED_OVER },
	{ SESSION_STOPPING, SESSION_WRITING },
	/* The file could not be written, or its reader went away. */
	{ SESSION_WRITING, SESSION_HALTED },
	/* Another try. */
	{ SESSION_HALTED, SESSION_WRITING },
};

bool session_state_can_change(enum session_state from, enum session_state to)
{
	array_foreach(transition, transitions)
		if (transition->from == from && transition->to == to)
			return true;
	return false;
}

void session_state_change(enum session_state *state, enum session_state to)
{
	assert(session_state_can_change(*state, to));
	*state = to;
}

bool session_state_has_sources(enum session_state state)
{
	return state == SESSION_RECORDING || state == SESSION_STOPPING;
}

bool session_state_is_ending(enum session_state state)
{
	return state == SESSION_STOPPING || state == SESSION_WRITING;
}
