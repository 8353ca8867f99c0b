#include "daemon/unwind/helper/cfi.h"

#include <string.h>

#include "common/base/cleanup.h"
#include "common/elf/elf_file.h"

#define OPERATIONS_MAX 255

/* In the cache, for an offset that has no step. */
static const struct cfi_step no_step;

struct step_draft {
	struct cfi_operation operations[OPERATIONS_MAX];
	size_t n_operations;
};

void cfi_drop_cache(struct cfi *cfi)
{
	id_map_foreach(slot, &cfi->steps)
		if (slot->value != &no_step)
			free(slot->value);
	id_map_deinit(&cfi->steps);
	cfi->cached_bytes = 0;
}

void cfi_deinit(struct cfi *cfi)
{
	cfi_drop_cache(cfi);
	dwarf_cfi_end(cfi->eh_frame);
	dwarf_end(cfi->dwarf);
	elf_end(cfi->elf);
	*cfi = (struct cfi){ 0 };
}

static Dwarf_Frame *find_frame(struct cfi *cfi, uint64_t address)
{
	Dwarf_Frame *frame;
	if (!cfi->tried_eh_frame)
		cfi->eh_frame = dwarf_getcfi_elf(cfi->elf);
	cfi->tried_eh_frame = true;
	if (cfi->eh_frame && dwarf_cfi_addrframe(cfi->eh_frame, address, &frame) == 0)
		return frame;

	if (!cfi->tried_debug_frame && (elf_file_section(cfi->elf, ".debug_frame") ||
					elf_file_section(cfi->elf, ".zdebug_frame")))
		cfi->dwarf = dwarf_begin_elf(cfi->elf, DWARF_C_READ, NULL);
	cfi->tried_debug_frame = true;
	Dwarf_CFI *debug_frame = cfi->dwarf ? dwarf_getcfi(cfi->dwarf) : NULL;
	return debug_frame && dwarf_cfi_addrframe(debug_frame, address, &frame) == 0 ? frame : NULL;
}

static bool add_rule(struct step_draft *draft, struct cfi_rule *rule, const Dwarf_Op *operations,
		     size_t n)
{
	if (n == 0 || n > OPERATIONS_MAX - draft->n_operations)
		return false;
	rule->start = (uint8_t)draft->n_operations;
	rule->n_operations = (uint8_t)n;
	for (const Dwarf_Op *op = operations; op < operations + n; op++)
		draft->operations[draft->n_operations++] =
			(struct cfi_operation){ op->atom, op->number, op->number2 };
	return true;
}

static bool describe(Dwarf_Frame *frame, struct cfi_step *step, struct step_draft *draft)
{
	Dwarf_Op room[3], *operations;
	size_t n;
	int return_register = dwarf_frame_info(frame, NULL, NULL, &step->is_signal_frame);
	if (return_register < 0 || return_register >= UNWIND_REGISTERS ||
	    dwarf_frame_cfa(frame, &operations, &n) < 0 ||
	    !add_rule(draft, &step->cfa, operations, n))
		return false;
	step->return_register = (uint8_t)return_register;

	for (int target = 0; target < UNWIND_REGISTERS; target++) {
		if (dwarf_frame_register(frame, target, room, &operations, &n) < 0)
			return false;
		/*
		 * libdw calls some preserved registers undefined, so that counts only for this one.
		 */
		if (n == 0 && operations == room && target == return_register)
			step->is_outermost = true;
		if (add_rule(draft, &step->rules[step->n_rules], operations, n))
			step->rules[step->n_rules++].target = (uint8_t)target;
	}
	return true;
}

static struct cfi_step *read_step(struct cfi *cfi, uint64_t offset)
{
	uint64_t address;
	if (!cfi->elf || !elf_file_address(cfi->elf, offset, &address))
		return NULL;

	_cleanup_free_ Dwarf_Frame *frame = find_frame(cfi, address);
	struct cfi_step head = { 0 };
	struct step_draft draft;
	draft.n_operations = 0;
	if (!frame || !describe(frame, &head, &draft))
		return NULL;

	size_t operations_bytes = draft.n_operations * sizeof(struct cfi_operation);
	struct cfi_step *step = malloc(sizeof(*step) + operations_bytes);
	if (step) {
		*step = head;
		memcpy(step->operations, draft.operations, operations_bytes);
		cfi->cached_bytes += sizeof(*step) + operations_bytes;
	}
	return step;
}

const struct cfi_step *cfi_find(struct cfi *cfi, uint64_t offset)
{
	const struct cfi_step *known = id_map_get(&cfi->steps, offset);
	if (known)
		return known == &no_step ? NULL : known;

	struct cfi_step *step = read_step(cfi, offset);
	cfi->cached_bytes += 4 * sizeof(struct id_map_slot);
	if (id_map_put(&cfi->steps, offset, step ? step : (void *)&no_step))
		return step;
	free(step);
	return NULL;
}
