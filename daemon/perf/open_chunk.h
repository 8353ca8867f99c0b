/*
 * The chunk of samples, or of waits, that is being filled. It interns frames for raw addresses, and
 * remembers what it can until the chunk is sealed. For the stack thread.
 */
#pragma once

#include "common/kernel/kernel_names.h"
#include "common/stacks/stack_writer.h"
#include "daemon/perf/binary_store.h"
#include "daemon/perf/processes.h"
#include "daemon/perf/seen_code.h"
#include "daemon/perf/vdso.h"

/* A process as it was when a stack was taken. */
struct process_view {
	struct address_space *space;
	int32_t pid;
	uint64_t alive_ns;
};

struct raw_stack {
	struct addresses kernel, user;
	bool has_return_addresses; /* in `user`, which are then stepped back into their calls */
	struct process_view process;
	bool is_kernel_cut, is_user_cut; /* outer frames may be missing */
};

/* Set the first fields, and the writer's; zero the rest. */
struct open_chunk {
	const struct kallsyms *kernel_symbols;
	const struct vdso *vdso;
	struct binary_store *store;
	struct seen_code *seen; /* without it, hidden code gets no address at all */
	bool is_preset_alone; /* see struct resolver_setup */
	struct stack_writer writer;

	uint64_t n_sealed;
	struct id_map kernel_frames; /* by address */
	struct id_map generators; /* the processes with generated code, by pid */
	struct id_map tids; /* used as a set */
};

void open_chunk_deinit(struct open_chunk *chunk);

/*
 * Its number in the chunk. A user stack ends at the first caller that is in no mapping. Where a
 * part was cut, it gets the frame that says so, and a `fault` of STACK_WHOLE becomes
 * STACK_TOO_DEEP.
 */
uint32_t open_chunk_add_stack(struct open_chunk *chunk, const struct raw_stack *raw,
			      enum stack_fault *fault);
void open_chunk_add_sample(struct open_chunk *chunk, const struct stack_sample *sample);

/* Puts it into the sink, or a gap if that fails, and starts the next. */
void open_chunk_seal(struct open_chunk *chunk, struct chunk_codec *codec,
		     Tracedd__Compression compression, struct chunk_sink *sink);
