/*
 * Whom a task_rename without a `pid` was about. Linux 6.14 dropped the field for a while, though a
 * thread may rename any other of its process, as pthread_setname_np() does. The event then tells
 * only the writer and the two names, and a new thread has the same name as its creator. So the
 * names that the threads turn out to have afterwards decide.
 */
#pragma once

#include "common/trace/task_table.h"

/* The first name that the thread is known to have had after the note, or NULL. */
typedef const char *later_name_fn(int32_t tid, const struct task_note *note, void *userdata);

/*
 * For a note of which task_note_is_unsure() holds, and a table that is complete up to it: sets its
 * `tid` to the thread that was renamed. Returns false if that cannot be told.
 */
bool renames_resolve(struct task_table *table, struct task_note *note, later_name_fn *later_name,
		     void *userdata);

/* Makes the name of each thread that it may have been unknown, and the note one about nobody. */
_must_check_ int renames_give_up(struct task_table *table, struct task_note *note,
				 later_name_fn *later_name, void *userdata);
