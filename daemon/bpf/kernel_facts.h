/* Reads from the kernel's BTF what the scheduler programs must be told. */
#pragma once

#include <stdbool.h>

#include "common/base/macros.h"
#include "daemon/bpf/sched_control.h"

#if defined(__x86_64__) || defined(__s390x__)
#define KERNEL_ORDERS_STORES true
#else
#define KERNEL_ORDERS_STORES false
#endif

/* `ret_sees_context`: the programs can tell an interrupt from a task. Gives a negative errno. */
_must_check_ int kernel_facts_read(struct kernel_facts *ret, bool *ret_sees_context);
