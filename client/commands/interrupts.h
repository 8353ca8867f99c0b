/*
 * Turns Ctrl-C, SIGTERM, SIGHUP and a child's end into a descriptor to poll, for commands that
 * must finish their file first. Fork children before: the signals stay blocked from here on.
 */
#pragma once

#include "common/base/error.h"

/* Initialise with { .fd = -1 }. */
struct interrupts {
	int fd;
	uint64_t first_ns;
};

struct interrupt {
	int signal_number; /* 0 if it needs no action, SIGCHLD included */
	bool from_terminal; /* which sent it to our children too */
	bool insists; /* it is not the first: give up */
};

_must_check_ int interrupts_init(struct interrupts *interrupts, struct error *err);
void interrupts_deinit(struct interrupts *interrupts);

/* Call it when the descriptor is readable. */
struct interrupt interrupts_read(struct interrupts *interrupts);
