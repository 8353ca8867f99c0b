/*
 * All that the detectors know by name: the kernel's functions and the threads of common runtimes.
 * Names move between kernels and get inlined, so a row lists every spelling, and `./dev accuracy`
 * tries them on real kernels.
 */
#pragma once

#include "client/explain/mechanism.h"
#include "client/model/evidence.h"
#include "common/base/search.h"

/* Whether a sleep is a stall, before the thread's habit is considered. */
enum nature {
	NATURE_AMBIGUOUS,
	NATURE_IDLE,
	NATURE_STALL,
};

/* Patterns are globs, separated by spaces. */
struct known_function {
	enum mechanism mechanism;
	enum nature nature;
	const char *frames; /* one frame of the kernel stack must match */
	const char *under; /* optional: so must a second */
	const char *object; /* optional: what is waited for there */
};

/* The first row that fits the stack of a sleep, of a sample, or of a waker; or NULL. */
const struct known_function *known_sleep(const struct evidence *evidence, uint32_t stack);
const struct known_function *known_sample(const struct evidence *evidence, uint32_t stack);
const struct known_function *known_waker(const struct evidence *evidence, uint32_t stack);

/* The innermost kernel function that says where a thread slept, rather than how; or NULL. */
const char *known_sleep_caller(const struct evidence *evidence, uint32_t stack);

/* Whether a waker was interrupting it with a signal other than SIGCHLD, or ending its process. */
bool known_as_signal(const struct evidence *evidence, uint32_t waker_stack);

/* Whether nearly every stack has this frame. */
bool known_as_routine(const char *function);

/* These take a thread's name, or NULL. */
bool known_as_collector(const char *name);
bool known_as_runtime_helper(const char *name);
bool known_as_interrupt_thread(const char *name);
