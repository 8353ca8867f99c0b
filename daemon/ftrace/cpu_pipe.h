/*
 * One CPU's trace_pipe_raw as a drain source, with its transcoder. It also counts, so that every
 * record that the kernel wrote ends up in a chunk or in a gap's count, across restarts too.
 */
#pragma once

#include "common/ftrace/transcoder.h"
#include "daemon/drain/drain.h"
#include "daemon/ftrace/syscall_abis.h"

/* As of the last flush. Stored state holds these as they are. */
struct pipe_counts {
	uint32_t cpu;
	uint32_t n_dropped; /* wraps */
	uint64_t n_read, n_overrun; /* the kernel's totals, as far as we have covered them */
	uint64_t last_ns; /* of the latest event */
};

struct cpu_pipe_setup {
	int instance_fd; /* borrowed */
	const void *group;
	uint64_t watermark_bytes;
	struct syscall_abis *abis;
	struct pipe_counts counts; /* an earlier daemon's, if `transcoder.resumed` */
	struct transcoder_setup transcoder;
};

struct cpu_pipe;
struct scheduler;

_must_check_ int cpu_pipe_new(const struct cpu_pipe_setup *setup, struct cpu_pipe **ret,
			      struct error *err);
void cpu_pipe_free(struct cpu_pipe *pipe);

/* Before it is drained: has it merge its CPU's BPF records. Puts what wakes it before *sources. */
_must_check_ int cpu_pipe_merge(struct cpu_pipe *pipe, struct scheduler *scheduler,
				struct drain_source **sources, struct error *err);

struct drain_source *cpu_pipe_source(struct cpu_pipe *pipe);
const struct pipe_counts *cpu_pipe_counts(const struct cpu_pipe *pipe);
/* 0, or the negative errno that kept the last flush from reading all there was. */
int cpu_pipe_error(const struct cpu_pipe *pipe);

/* After a flush: marks the records that the kernel could not write, of which no page tells. */
void cpu_pipe_mark_dropped(struct cpu_pipe *pipe, uint64_t at_ns);

/* Once it has left the drain and the kernel has stopped: marks what was never read. */
void cpu_pipe_mark_unread(struct cpu_pipe *pipe, uint64_t start_ns);
