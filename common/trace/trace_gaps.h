/* The part of opening a file that turns what is missing into gaps. Only trace_file.c uses it. */
#pragma once

#include "common/trace/chunk_list.h"
#include "common/trace/trace_file.h"

/* Whether the walk skipped something just before this chunk, or with `n_chunks` after the last. */
bool chunk_list_has_hole(const struct chunk_list *list, size_t index);

/* Adds the gaps for what a cut or a skipped stretch may have held. `list` has every machine. */
_must_check_ int trace_gaps_infer(struct trace_file *file, const struct chunk_list *list,
				  struct error *err);

/*
 * Records of tasks may have been lost just before this chunk. Call trace_gaps_forget_names() once
 * all are loaded: a task that no later record vouched for has no known name or cgroup from then on.
 */
struct time_range trace_gaps_doubt_names(struct trace_file *file, size_t index);
_must_check_ int trace_gaps_forget_names(struct trace_file *file, struct error *err);

_must_check_ bool trace_gaps_add(struct trace_file *file, enum chunk_kind kind, int32_t cpu,
				 enum gap_reason reason, uint64_t from_ns, uint64_t to_ns);

/* trace_file_apply_damage() without the warning. Returns how many chunks. */
size_t trace_gaps_replace_marked(struct trace_file *file);
