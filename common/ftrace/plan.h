/* A plan says how the records of one format become events of one catalog type. */
#pragma once

#include "common/ftrace/form.h"
#include "common/ftrace/source.h"
#include "common/ftrace/transcoder.h"

/* Every record can be read into values and encoded from those. The other paths are short cuts. */
enum plan_path {
	PATH_VALUES,
	PATH_STEPS,
	PATH_SWITCH,
	PATH_WAKING,
};

enum step_action {
	STEP_INTEGER,
	STEP_THREAD, /* an integer that is a tid */
	STEP_DEVICE,
	STEP_REPEATED, /* of a fixed number of 8-byte integers */
	STEP_SYMBOL,
	STEP_CONSTANT,
	STEP_STRING,
	STEP_RAW,
};

/* Copies one field from a record to a payload. */
struct step {
	enum step_action action;
	uint16_t key;
	uint8_t key_bytes;

	/* An integer is the top of the 8 bytes that end where it ends, so all widths load alike. */
	uint8_t shift;
	uint32_t word_offset;
	uint32_t n_elements;
	uint64_t mask;

	const struct source *source;
};

/* The short cuts take the common fields from where every kernel so far has had them. */
#define USUAL_CONTEXT_OFFSET 2
#define USUAL_TID_OFFSET 4

struct plan {
	enum plan_path path;
	uint32_t min_record_bytes;
	uint32_t tid_offset, flags_offset, preempt_offset;
	uint16_t context_mask; /* leaves out what the format lacks */
	const struct catalog_entry *entry;

	/*
	 * PATH_SWITCH and PATH_WAKING: where the first task is, the next, and the one other field
	 */
	uint32_t task_offset, next_offset, other_offset;

	/* PATH_STEPS */
	struct step *steps, *steps_end;
	uint64_t key; /* the snippet of the payload's */
	uint32_t typed_tag;
	uint32_t n_texts; /* each takes at most the record's size, or CONSTANT_MAX_BYTES */
	uint32_t fixed_max_bytes;

	/* For raw_syscalls, if the plan set has a history of ABIs: a type for each. */
	const struct catalog_entry *by_abi[N_SYSCALL_ABIS];
	uint32_t number_offset, arguments_offset; /* the second is 0 for an exit */

	struct source *sources; /* one for each of the entry's fields */
};

#define SYSCALL_ARGUMENTS 6

/* A longer constant string takes PATH_VALUES. */
#define CONSTANT_MAX_BYTES 256

struct plan_set {
	struct page_layout page;
	struct plan **by_id;
	size_t n_ids, capacity;
	size_t n_fields_max;
	struct catalog *catalog;
	struct kernel_names *names;
	struct abi_history *abis; /* or NULL */
};

/* Picks the fastest path that is right for a plan that has its entry and its sources. */
_must_check_ int plan_choose_path(struct plan *plan, struct error *err);
