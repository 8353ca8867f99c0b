/*
 * Writes a trace's events and spans as CTF 1.8: a directory with the metadata and a stream a CPU.
 */
#pragma once

#include "client/base/scope.h"

/* `path` must not exist, or be an empty directory. It appears whole or not at all. */
_must_check_ int ctf_export(const struct invocation *call, const struct trace_file *file,
			    const struct scope *scope, const char *path, struct error *err);
