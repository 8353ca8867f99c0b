/* What events say about tasks: which threads they name, and when those begin, change and end. */
#pragma once

#include "common/chunk/task_note.h"
#include "common/ftrace/event_cursor.h"
#include "common/ftrace/form.h"

/* Sets the entry's note_kind and thread_fields. */
void lifetime_classify(struct catalog_entry *entry);

/* For an event whose type has a note_kind. False if this one changes nothing that we keep. */
_must_check_ bool lifetime_note(const struct event *event, struct task_note *ret);
