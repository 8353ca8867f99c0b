/* Tells the journal and the services what became of a trace that was meant for the spool. */
#pragma once

#include "daemon/output/output.h"

void saved_announce(struct daemon *daemon, const Tracedd__Header *header,
		    const struct output_result *result);
