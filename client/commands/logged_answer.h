/* What `why` can still say when no trace has the time asked for: the row of the stall log. */
#pragma once

#include "client/commands/history.h"

/* Prints it. Without one, the error says how far back the ring, the spool and the log reach. */
_must_check_ int logged_answer_print(struct history *history, struct error *err);
