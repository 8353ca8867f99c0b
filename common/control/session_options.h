/* The options of a session, as rows that the command line and the configuration files share. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/control/option_row.h"
#include "protos/session.pb-c.h"

/* What is recorded (SELECT), and what a named session keeps. */
extern const struct option_row select_options[], keep_options[];

#define SESSION_EVENTS_MAX 1024
#define SESSION_PIDS_MAX 4096
#define SESSION_UPROBES_MAX 31 /* each one's binary travels as a descriptor, beside the output */
#define SESSION_LIST_MAX 64 /* for each of the other repeatable options */
#define SESSION_TEXT_MAX_BYTES 4096

/* An empty spec on the heap, to be freed with message_free(). */
Tracedd__SessionSpec *session_spec_new(void);

/* Applies one option, whose row has a `field`. A switch takes yes or no, and "" means yes. */
_must_check_ int session_spec_set(Tracedd__SessionSpec *spec, const struct option_row *row,
				  const char *value, struct error *err);
/* Puts the option back to its default, which empties a list. */
void session_spec_reset(Tracedd__SessionSpec *spec, const struct option_row *row);

/* Values that options of other kinds share. Letter case does not matter. */
_must_check_ int option_parse_bool(const char *text, bool *ret, struct error *err);
_must_check_ int option_parse_count(const char *text, uint64_t max, uint64_t *ret,
				    struct error *err);

/*
 * Checks what needs no kernel: the name, counts, lengths, ranges and combinations. The daemon runs
 * it on every request, since a client need not be tracectl.
 */
_must_check_ int session_spec_check(const Tracedd__SessionSpec *spec, struct error *err);

/* Whether the spec asks for this preset, by name or by default. */
bool spec_has_preset(const Tracedd__SessionSpec *spec, const char *preset);

/* Letters, digits, '_', '-' and '.', starting with a letter or digit: safe as a folder's name. */
#define SESSION_NAME_MAX 48
bool session_name_is_valid(const char *name);

/* Appends the spec as the options that would give it, for people and for the journal. */
void session_spec_describe(const Tracedd__SessionSpec *spec, struct buffer *out);

/* Appends a word so that a POSIX shell reads it back unchanged, quoted only if it must be. */
void shell_put_word(struct buffer *out, const char *word);

/* Its units, cgroups, containers and pods. */
size_t spec_count_scopes(const Tracedd__SessionSpec *spec);
