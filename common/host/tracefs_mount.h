/* Finds tracefs, on hosts that have mounted it and on those that have not. */
#pragma once

#include "common/base/error.h"

/*
 * Returns a descriptor of the top folder of a writable tracefs, for use with openat(). Where none
 * is mounted it makes a mount that is attached nowhere, and goes away with its last descriptor.
 * A failure says the cause and the cure.
 */
_must_check_ int tracefs_open(struct error *err);

/* Whether kernel lockdown is at "confidentiality", which forbids all tracing. */
bool lockdown_forbids_tracing(void);
