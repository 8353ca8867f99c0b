/* What a task-lifetime event says, noted by the transcoder for whoever keeps the task histories. */
#pragma once

#include "common/base/macros.h"

#define TASK_COMM_BYTES 16
#define TASK_NOTE_TEXT_BYTES 216
#define TASK_NOTE_OLD_NAME_AT 128

enum task_note_kind {
	TASK_NOTE_NEW = 1, /* task_newtask: other_tid is the creator, text the name */
	TASK_NOTE_RENAME = 2, /* task_rename: text is the new name; see task_note_is_unsure() */
	TASK_NOTE_EXEC = 3, /* sched_process_exec: other_tid is old_pid */
	TASK_NOTE_EXIT = 4, /* sched_process_exit: text is the name */
	TASK_NOTE_FREE = 5, /* sched_process_free */
	TASK_NOTE_CGROUP =
		6, /* cgroup_attach_task, of v1 only into a container: text is the path */
};

/* The daemon's stored state holds these as they are. */
struct task_note {
	uint64_t ts_ns;
	uint64_t clone_flags;
	uint32_t kind;
	int32_t tid, other_tid;
	uint32_t text_is_cut;
	char text[TASK_NOTE_TEXT_BYTES]; /* NUL-terminated */
};

/* A rename by `tid` of itself or another thread of its process: the kernel did not say which. */
static inline bool task_note_is_unsure(const struct task_note *note)
{
	return note->kind == TASK_NOTE_RENAME && note->other_tid == note->tid;
}

/* Of an unsure note. It is kept further on in the text. */
static inline const char *task_note_old_name(const struct task_note *note)
{
	return note->text + TASK_NOTE_OLD_NAME_AT;
}
