/*
 * A host that is short of memory is when a trace is wanted, so the daemon must not then wait for
 * its own pages to come back from swap or from its program's file. For the control thread.
 */
#pragma once

#include "common/base/error.h"

/*
 * From now on, a page stays in memory once it has been touched. The code that saves a trace is read
 * in at once, since it may not run until then. Call it when the start's work is done.
 */
_must_check_ int memory_lock(struct error *err);

/* Gives the heap's free pages back to the kernel. */
void memory_trim(bool is_locked);
