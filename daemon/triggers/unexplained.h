/* Rows for stalls that are certain, but that the explainer did not get to. */
#pragma once

#include "common/trace/task_table.h"
#include "common/trace/wall_clock.h"
#include "daemon/bpf/stall_sign.h"
#include "daemon/stall_log/row.h"

/* In one call. The last row stands for all further units. */
#define UNEXPLAINED_ROWS_MAX 16

/* One row for each unit, which names its longest stall. It reorders the signs. */
size_t unexplained_rows(const struct task_table *tasks, struct wall_clock clock,
			struct stall_sign *signs, size_t n_signs, const char *why,
			struct json_object *rows[static UNEXPLAINED_ROWS_MAX]);
