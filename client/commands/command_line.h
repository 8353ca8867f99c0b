/* Turns tracectl's arguments into an invocation, and the rows into --help. */
#pragma once

#include "client/base/command.h"

/* The options that every command takes. */
extern const struct option_row common_options[];

/*
 * `commands` ends with NULL. Options may stand anywhere before `--`. With --help or --version,
 * `call->command` may be NULL and the operands are not checked. Deinitialise after a failure too.
 */
_must_check_ int invocation_parse(struct invocation *call, const struct command *const *commands,
				  int argc, char **argv, struct error *err);
void invocation_deinit(struct invocation *call);

void help_put_overview(const struct command *const *commands, struct buffer *out);
void help_put_command(const struct command *command, struct buffer *out);
