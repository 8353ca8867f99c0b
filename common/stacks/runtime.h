/* The runtimes that generate code, and what makes each of them list that code's names. */
#pragma once

#include "common/base/macros.h"

/* The numbers are part of the file format. */
enum runtime {
	RUNTIME_UNKNOWN = 0,
	RUNTIME_NODE = 1,
	RUNTIME_JVM = 2,
	RUNTIME_DOTNET = 3,
	RUNTIME_ERLANG = 4,
	RUNTIME_RUBY = 5,
	RUNTIME_POSTGRES = 6,
	N_RUNTIMES,
};

/* The runtime of a process that has a program or library of this name, without its folder. */
enum runtime runtime_of_file(const char *name);

/* Of a known runtime: its name, and what to do to get names, as the end of a sentence. */
const char *runtime_name(enum runtime runtime);
const char *runtime_advice(enum runtime runtime);
