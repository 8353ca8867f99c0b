/*
 * The spool's traces that the store lacks, or that have been rewritten since, as
 * HOST/SESSION/NAME.pftrace. The newest go first.
 */
#pragma once

#include "client/upload/batch.h"

_must_check_ int saved_traces_fill(struct batch *batch, struct error *err);
