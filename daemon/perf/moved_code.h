/*
 * Some programs copy their code onto huge pages, in its own place. The kernel then shows anonymous
 * memory there. It counts as a file's code if the file's segments put code at that address, and the
 * bytes agree. For the stack thread.
 */
#pragma once

#include "daemon/perf/mapping.h"

/* Whether a mapping with this path, as the kernel gives it, may hold such a copy. */
bool moved_code_may_be_at(const char *path);

/* Notes a mapping of the file that `copy` may be of: one that it replaced, or one beside it. */
void moved_code_suspect(struct mapping *copy, struct mapping *other);

/*
 * The mapping that names the code at `address`: a file's, which `mapping` owns, or else `mapping`
 * itself. The first call decides, and needs `pid` to be alive.
 */
struct mapping *moved_code_origin(struct mapping *mapping, int32_t pid, uint64_t address);
