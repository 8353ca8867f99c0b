/*
 * The running kernel's enum constants by name, for the names that it leaves in `print fmt`. They
 * come from tracefs's eval_map and from BTF, each read only when a look-up gets that far.
 */
#pragma once

#include "common/base/macros.h"

struct enum_constants;

/* `tracefs_fd` is borrowed, and may be -1. `btf_dir` must outlive the object. */
struct enum_constants *enum_constants_new(int tracefs_fd, const char *btf_dir);
void enum_constants_free(struct enum_constants *constants);

/*
 * `group` is that of the event, and often the name of its module. False if the name is unknown,
 * or if it stands for several values.
 */
bool enum_constants_find(struct enum_constants *constants, const char *group, const char *name,
			 int64_t *ret);
