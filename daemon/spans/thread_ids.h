/* Translates a thread id out of its process's pid namespace, by reading /proc. */
#pragma once

#include "common/base/macros.h"

/*
 * The host's id for the thread that process `pid` knows as `own_tid`. It gives 0 if the process has
 * no such thread, so a sender can never name another's. Adds the work that it took to `*cost`,
 * counted in messages.
 */
int32_t thread_id_translate(int32_t pid, int32_t own_tid, uint64_t *cost);

/* True of a process's main thread until the whole process has been reaped. */
bool thread_is_alive(int32_t pid, int32_t tid);
