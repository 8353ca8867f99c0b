/* The options of a session, as rows that the command line and the configuration files share. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "protos/session.pb-c.h"

/* An empty spec on the heap, to be freed with message_free(). */
Tracedd__SessionSpec *session_spec_new(void);

/*
 * Checks what needs no kernel: the name, counts, lengths, ranges and combinations. The daemon runs
 * it on every request, since a client need not be tracectl.
 */
_must_check_ int session_spec_check(const Tracedd__SessionSpec *spec, struct error *err);

/* Letters, digits, '_', '-' and '.', starting with a letter or digit: safe as a folder's name. */
#define SESSION_NAME_MAX 48
bool session_name_is_valid(const char *name);

/* Appends the spec as the options that would give it, for people and for the journal. */
void session_spec_describe(const Tracedd__SessionSpec *spec, struct buffer *out);
