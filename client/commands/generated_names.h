/* The names of generated code go away with its process, so a new trace gets them at once. */
#pragma once

#include "client/commands/connection.h"

/*
 * Replaces a file that was just committed by one with those names, and corrects its size in
 * `finished`. A failure is a warning, and leaves the file as it was. `connection` may be NULL.
 */
void generated_names_write(const struct invocation *call, struct connection *connection,
			   const struct output_file *file, Tracedd__Finished *finished);

/* An invocation's `request_names`. */
int daemon_request_names(const struct invocation *call);
