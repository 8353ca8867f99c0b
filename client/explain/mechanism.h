/* The mechanisms by which a thread stalls, and the words for each. docs/why.md describes them. */
#pragma once

#include "common/base/macros.h"

enum mechanism {
	MECHANISM_UNKNOWN,
	MECHANISM_CPU,
	MECHANISM_THROTTLED,
	MECHANISM_INTERRUPTS,
	MECHANISM_STEAL,
	MECHANISM_RUNNING,
	MECHANISM_RECLAIM,
	MECHANISM_MEMORY_THROTTLED,
	MECHANISM_PAGE_IN,
	MECHANISM_DISK,
	MECHANISM_IO_THROTTLED,
	MECHANISM_DIRTY_THROTTLED,
	MECHANISM_LOCK,
	MECHANISM_KERNEL_LOCK,
	MECHANISM_FILE_LOCK,
	MECHANISM_FS_FROZEN,
	MECHANISM_FUSE,
	MECHANISM_NFS,
	MECHANISM_PIPE,
	MECHANISM_REPLY,
	MECHANISM_NETWORK,
	MECHANISM_RUNTIME_PAUSE,
	MECHANISM_STOPPED,
	MECHANISM_CHILD,
	MECHANISM_TIMER,
	N_MECHANISMS,
};

/* The weaker come first. */
enum confidence {
	CONFIDENCE_POSSIBLE,
	CONFIDENCE_LIKELY, /* inferred */
	CONFIDENCE_CERTAIN, /* the kernel said so */
};

extern const char *const confidence_names[CONFIDENCE_CERTAIN + 1];

extern const struct mechanism_row {
	const char *name;
	const char *cause; /* its coarse class */
	/* These finish "it stalled for 3 s, ...". The second is followed by the object. */
	const char *phrase, *before_object;
	/* It may use {victim}, {culprit} and {object}. */
	const char *advice;
	/* Only of a wait for another task: what that task did, to follow its name. */
	const char *role;
	bool is_held; /* that task is to blame even while it has nothing to do */
	bool is_limit; /* somebody configured it, so it is a stall however usual */
} mechanisms[N_MECHANISMS];
