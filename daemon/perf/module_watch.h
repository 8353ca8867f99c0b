/*
 * Keeps the names of kernel functions current in a session that outlives the loading of a module,
 * as the shipped one does for NFS and FUSE. For the stack thread. Zero-initialise to start.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/kernel/kallsyms.h"

struct module_watch {
	struct kallsyms *symbols; /* NULL until the modules have changed */
	struct buffer text;
	uint64_t modules_hash, due_ns;
};

void module_watch_deinit(struct module_watch *watch);

/*
 * Looks once a second at most. True if `symbols` is new, and the table before it is gone. The first
 * call only notes which modules there are.
 */
bool module_watch_refresh(struct module_watch *watch);
