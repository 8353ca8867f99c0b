/* The names of one process's generated code, from its jitdump and its perf map. Zero to start. */
#pragma once

#include "client/symbols/jit_dump.h"
#include "client/symbols/jit_map.h"
#include "common/stacks/stack_set.h"
#include "common/trace/trace_file.h"

/* A JVM's map shows one moment. Further from that, too much of its code may have been replaced. */
#define JVM_MAP_REACH_NS (600 * NS_PER_S)

struct jit_names {
	struct jit_dump dump;
	struct jit_map map;
	struct time_range map_reach;
};

void jit_names_deinit(struct jit_names *names);

/* Says in `warning` why the file cannot be used, if so. */
void jit_names_read(struct jit_names *names, enum jit_file_kind kind, int fd,
		    const struct jit_process *process, struct buffer *warning);

/* Looks in the --symbols folders, and with `is_this_boot` where the process left its files. */
void jit_names_search(struct jit_names *names, const struct trace_file *file,
		      const struct module *module, const struct interner *folders,
		      bool is_this_boot, struct buffer *warning);

/* Whether it has names for that time at all. */
bool jit_names_cover(const struct jit_names *names, uint64_t ts_ns);

struct timed_name jit_names_find(const struct jit_names *names, uint64_t address, uint64_t ts_ns);

/* Appends a name without the addresses and the data that runtimes put into some. */
void jit_name_put_censored(const char *name, struct buffer *out);
