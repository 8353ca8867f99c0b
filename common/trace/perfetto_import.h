/*
 * Turns a trace of Perfetto's own recorder into a file of ours: its ftrace events, tasks, clocks
 * and kernel version. Its other data, and further machines, are left out, and a note says so.
 */
#pragma once

#include "common/base/error.h"

/* -ENOMSG if it holds no ftrace events at all. */
_must_check_ int perfetto_import(int fd, uint64_t file_bytes, int output_fd, struct error *err);
