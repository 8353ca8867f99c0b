/*
 * Tells the ordinary life of batch work from a stall. A build has jobs of any length, which queue
 * behind each other and keep their parents waiting, and none of that is anybody's incident.
 */
#pragma once

#include "client/explain/explanation.h"

/* Of an explanation that has its verdict. */
bool routine_explains(const struct explanation *why);
