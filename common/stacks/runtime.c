#include "common/stacks/runtime.h"

#include <ctype.h>

#include "common/base/text.h"

static const struct {
	const char *name, *files[3], *advice;
} runtimes[N_RUNTIMES] = {
	[RUNTIME_NODE] = { "Node.js",
			   { "node", "nodejs", "libnode" },
			   "start it with --perf-basic-prof. For functions that are still "
			   "interpreted, add --interpreted-frames-native-stack" },
	[RUNTIME_JVM] = { "the JVM",
			  { "java", "libjvm" },
			  "run 'jcmd PID Compiler.perfmap' within 10 minutes of the time in "
			  "question, or start it with -XX:+UnlockDiagnosticVMOptions "
			  "-XX:+DumpPerfMapAtExit. For callers, add -XX:+PreserveFramePointer" },
	[RUNTIME_DOTNET] = { ".NET",
			     { "dotnet", "libcoreclr" },
			     "start it with DOTNET_PerfMapEnabled=1" },
	[RUNTIME_ERLANG] = { "Erlang", { "beam" }, "start it with +JPperf true" },
	[RUNTIME_RUBY] = { "Ruby", { "ruby", "libruby" }, "start it with --yjit-perf" },
	[RUNTIME_POSTGRES] = { "PostgreSQL",
			       { "llvmjit" },
			       "start it with jit_profiling_support=on" },
};

enum runtime runtime_of_file(const char *name)
{
	for (enum runtime runtime = RUNTIME_UNKNOWN + 1; runtime < N_RUNTIMES; runtime++) {
		array_foreach(file, runtimes[runtime].files) {
			/* "libnode.so.108", "ruby3.3", "libruby-3.3.so" */
			const char *rest = *file ? text_after(name, *file) : NULL;
			if (rest &&
			    (!*rest || *rest == '.' || isdigit((unsigned char)rest[*rest == '-'])))
				return runtime;
		}
	}
	return RUNTIME_UNKNOWN;
}

const char *runtime_name(enum runtime runtime)
{
	return runtimes[runtime].name;
}

const char *runtime_advice(enum runtime runtime)
{
	return runtimes[runtime].advice;
}
