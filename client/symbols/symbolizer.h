/*
 * Gives frames their names, and only from binaries that match what was recorded. It looks for each
 * binary once, and warns once about each that it cannot use. Make one for a whole command.
 */
#pragma once

#include "client/base/command.h"
#include "client/symbols/name_book.h"
#include "common/trace/trace_file.h"

/* Its options, as rows for another table and as a table of their own. */
/* clang-format off */
#define SYMBOL_OPTION_ROWS \
	{ .name = "symbols", .value = "DIR", \
	  .help = "Also look for binaries, debug files and JITs' files in DIR; repeatable" }, \
	{ .name = "debuginfod", .help = "Fetch missing debug files from $DEBUGINFOD_URLS" }
/* clang-format on */
extern const struct option_row symbol_options[];

struct symbolizer;

/* This reads no binary yet. `call` and `file` must outlive it. */
_must_check_ int symbolizer_new(const struct invocation *call, const struct trace_file *file,
				struct symbolizer **ret, struct error *err);
void symbolizer_free(struct symbolizer *symbolizer);
DEFINE_CLEANUP(struct symbolizer *, symbolizer_free);

/* Also look in the folder where the recorder kept binaries. Accepts "". */
void symbolizer_add_store(struct symbolizer *symbolizer, const char *folder);

/* Optional, for speed: finds the binaries of these modules, and indexes them in parallel. */
_must_check_ int symbolizer_prepare(struct symbolizer *symbolizer, const struct stack_set *set,
				    const bool *wanted_by_module, unsigned n_threads,
				    struct error *err);

/*
 * Adds to `to` what a frame of `from` stands for, outermost first: its function and those inlined
 * there, or else the frame as it is. Returns how many, at least one. The sets may be the same.
 * Generated code is left to a stack_namer.
 */
size_t symbolizer_expand(struct symbolizer *symbolizer, const struct stack_set *from,
			 uint32_t frame, struct stack_set *to, uint32_t ret[INLINE_DEPTH_MAX]);

/*
 * Appends what to call a frame that has no name: "libfoo.so+0x1f00" if the binary was found, and
 * with the build id for the name if it was not.
 */
void symbolizer_put_label(struct symbolizer *symbolizer, const struct stack_set *set,
			  const struct frame *frame, struct buffer *out);

/*
 * For a stack_namer, on any thread while nothing else here is called. `ret_is_listed` says whether
 * the process's list of names was at hand.
 */
struct timed_name symbolizer_find_generated(struct symbolizer *symbolizer,
					    const struct module *module, const struct frame *frame,
					    uint64_t ts_ns, bool *ret_is_listed);

/* For the daemon's confined tracectl, which needs no `file` for this. */
void symbolizer_answer(struct symbolizer *symbolizer, const struct name_book *question,
		       struct name_book *answer);
/* There too, once: leaves the names that it has found with the daemon. Accepts NULL. */
void symbolizer_leave_notes(const struct symbolizer *symbolizer);

/* The warnings that it has printed, in no particular order. */
const struct interner *symbolizer_warnings(const struct symbolizer *symbolizer);
