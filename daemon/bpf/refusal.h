/* Turns a failure of libbpf into a sentence that names the likely cause and its cure. */
#pragma once

#include "common/base/error.h"

/* Before the call that may fail, on the same thread. */
void bpf_refusal_listen(void);
/* Yields `code`. `doing` is such as "loading", and `name` is the object's. */
int bpf_refusal(int code, const char *doing, const char *name, struct error *err);
