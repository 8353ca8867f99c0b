/* Scope-based release of locals, and handing them on. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define _cleanup_(function) __attribute__((cleanup(function)))
#define _cleanup_free_ _cleanup_(freep)
#define _cleanup_close_ _cleanup_(closep)

/* Defines destructor##p, for use as _cleanup_(thing_freep). */
#define DEFINE_CLEANUP(type, destructor) \
	static inline void destructor##p(type *pointer) \
	{ \
		if (*pointer) \
			destructor(*pointer); \
	} \
	struct semicolon_follows

#define take_ptr(variable) \
	({ \
		__typeof__(variable) taken_ = (variable); \
		(variable) = NULL; \
		taken_; \
	})

#define take_fd(variable) \
	({ \
		int taken_ = (variable); \
		(variable) = -1; \
		taken_; \
	})

static inline void freep(void *pointer)
{
	free(*(void **)pointer);
}

/* Closes *fd if it is open and sets it to -1. Leaves errno alone. */
static inline void closep(int *fd)
{
	int saved = errno;
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

DEFINE_CLEANUP(FILE *, fclose);
DEFINE_CLEANUP(DIR *, closedir);
