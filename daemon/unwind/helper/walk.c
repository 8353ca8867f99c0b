#include "daemon/unwind/helper/walk.h"

#include <dwarf.h>

#include "common/base/search.h"
#include "common/elf/elf_file.h"

#define CACHE_MAX_BYTES (32 * MIB)
#define OPERANDS_MAX 16

struct cursor {
	const struct unwind_job *job;
	uint64_t registers[UNWIND_REGISTERS];
	uint64_t cfa;
	bool pc_is_exact; /* not a return address */
};

/* The state of one DWARF expression. */
struct machine {
	uint64_t operands[OPERANDS_MAX];
	size_t depth;
	bool failed;
	bool is_value; /* the result is the register's value, not where it is */
};

void walker_add_binary(struct walker *walker, uint32_t number, int fd)
{
	if (number == 0 || number > UNWIND_BINARIES_MAX)
		return;
	walker->reading = (sig_atomic_t)number;
	cfi_deinit(&walker->binaries[number]);
	walker->binaries[number].elf = elf_file_map(fd);
	walker->reading = 0;
}

static bool read_stack(const struct unwind_job *job, uint64_t address, uint64_t *ret)
{
	uint64_t offset = address - job->registers[UNWIND_SP];
	if (job->stack_bytes < sizeof(*ret) || offset > job->stack_bytes - sizeof(*ret))
		return false;
	memcpy(ret, unwind_job_stack(job) + offset, sizeof(*ret));
	return true;
}

static void push(struct machine *machine, uint64_t value)
{
	machine->failed |= machine->depth == OPERANDS_MAX;
	if (!machine->failed)
		machine->operands[machine->depth++] = value;
}

static uint64_t pop(struct machine *machine)
{
	machine->failed |= machine->depth == 0;
	return machine->failed ? 0 : machine->operands[--machine->depth];
}

static void push_register(struct machine *machine, const struct cursor *cursor, uint64_t number,
			  uint64_t offset)
{
	machine->failed |= number >= UNWIND_REGISTERS;
	if (!machine->failed)
		push(machine, cursor->registers[number] + offset);
}

static bool combine(uint8_t atom, uint64_t a, uint64_t b, uint64_t *ret)
{
	switch (atom) {
	case DW_OP_plus:
		*ret = a + b;
		return true;
	case DW_OP_minus:
		*ret = a - b;
		return true;
	case DW_OP_mul:
		*ret = a * b;
		return true;
	case DW_OP_and:
		*ret = a & b;
		return true;
	case DW_OP_or:
		*ret = a | b;
		return true;
	case DW_OP_shl:
		*ret = b < 64 ? a << b : 0;
		return true;
	case DW_OP_ge:
		*ret = (int64_t)a >= (int64_t)b;
		return true;
	default:
		return false;
	}
}

/* What compilers, linkers and hand-written assembly put in call frame information; no jumps. */
static void execute(struct machine *machine, const struct cursor *cursor,
		    const struct cfi_operation *operation)
{
	uint8_t atom = operation->atom;
	uint64_t value = 0;
	if (atom == DW_OP_call_frame_cfa) {
		push(machine, cursor->cfa);
	} else if (atom == DW_OP_plus_uconst) {
		push(machine, pop(machine) + operation->first);
	} else if (atom == DW_OP_bregx) {
		push_register(machine, cursor, operation->first, operation->second);
	} else if (atom == DW_OP_stack_value) {
		machine->is_value = true;
	} else if (atom == DW_OP_regx) {
		push_register(machine, cursor, operation->first, 0);
		machine->is_value = true;
	} else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
		push_register(machine, cursor, atom - DW_OP_breg0, operation->first);
	} else if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
		push(machine, atom - DW_OP_lit0);
	} else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
		push(machine, operation->first);
	} else if (atom == DW_OP_deref) {
		machine->failed |= !read_stack(cursor->job, pop(machine), &value);
		push(machine, value);
	} else if (atom == DW_OP_drop) {
		pop(machine);
	} else {
		uint64_t b = pop(machine), a = pop(machine);
		machine->failed |= !combine(atom, a, b, &value);
		push(machine, value);
	}
}

static bool evaluate(const struct cursor *cursor, const struct cfi_step *step, struct cfi_rule rule,
		     uint64_t *ret, bool *ret_is_value)
{
	struct machine machine;
	machine.depth = 0;
	machine.failed = machine.is_value = false;
	for (size_t i = 0; i < rule.n_operations; i++)
		execute(&machine, cursor, &step->operations[rule.start + i]);
	*ret = pop(&machine);
	*ret_is_value = machine.is_value;
	return !machine.failed;
}

static enum stack_fault step_by_cfi(struct cursor *cursor, const struct cfi_step *step)
{
	bool is_value;
	if (!evaluate(cursor, step, step->cfa, &cursor->cfa, &is_value))
		return STACK_NO_UNWIND_INFO;

	uint64_t caller[UNWIND_REGISTERS];
	memcpy(caller, cursor->registers, sizeof(caller));
	caller[UNWIND_SP] = cursor->cfa;
	for (const struct cfi_rule *rule = step->rules; rule < step->rules + step->n_rules;
	     rule++) {
		uint64_t result;
		bool known = evaluate(cursor, step, *rule, &result, &is_value);
		if (known && is_value)
			caller[rule->target] = result;
		else if (known)
			known = read_stack(cursor->job, result, &caller[rule->target]);
		/* Another register's slot is out of reach in an epilogue that has popped it. */
		if (!known && rule->target == step->return_register)
			return STACK_COPY_EXHAUSTED;
	}
	caller[UNWIND_PC] = caller[step->return_register] & UNWIND_ADDRESS_MASK;

	bool stuck = caller[UNWIND_SP] == cursor->registers[UNWIND_SP] &&
		     caller[UNWIND_PC] == cursor->registers[UNWIND_PC];
	memcpy(cursor->registers, caller, sizeof(caller));
	cursor->pc_is_exact = step->is_signal_frame;
	return stuck ? STACK_NO_UNWIND_INFO : STACK_WHOLE;
}

static enum stack_fault step_by_frame_pointer(struct cursor *cursor)
{
	uint64_t *registers = cursor->registers, record = registers[UNWIND_FP];
	if (record < registers[UNWIND_SP] || record % sizeof(uint64_t) != 0)
		return STACK_NO_UNWIND_INFO;
	if (!read_stack(cursor->job, record, &registers[UNWIND_FP]) ||
	    !read_stack(cursor->job, record + sizeof(uint64_t), &registers[UNWIND_PC]))
		return STACK_COPY_EXHAUSTED;
	registers[UNWIND_PC] &= UNWIND_ADDRESS_MASK;
	registers[UNWIND_SP] = record + 2 * sizeof(uint64_t);
	cursor->pc_is_exact = false;
	return STACK_WHOLE;
}

static const struct unwind_region *find_region(const struct unwind_job *job, uint64_t address)
{
	size_t n = count_leading(i, job->n_regions, job->regions[i].start <= address);
	return n > 0 && address < job->regions[n - 1].end ? &job->regions[n - 1] : NULL;
}

static const struct cfi_step *find_step(struct walker *walker, const struct unwind_region *region,
					uint64_t address)
{
	if (region->binary == 0 || region->binary > UNWIND_BINARIES_MAX)
		return NULL;
	if (walker->cached_bytes > CACHE_MAX_BYTES) {
		array_foreach(binary, walker->binaries)
			cfi_drop_cache(binary);
		walker->cached_bytes = 0;
	}

	struct cfi *cfi = &walker->binaries[region->binary];
	size_t bytes_before = cfi->cached_bytes;
	walker->reading = (sig_atomic_t)region->binary;
	const struct cfi_step *step = cfi_find(cfi, address - region->start + region->offset);
	walker->reading = 0;
	walker->cached_bytes += cfi->cached_bytes - bytes_before;
	return step;
}

size_t walker_unwind(struct walker *walker, const struct unwind_job *job,
		     uint64_t ret_addresses[UNWIND_DEPTH_MAX], enum stack_fault *ret_fault)
{
	struct cursor cursor = { .job = job, .pc_is_exact = true };
	memcpy(cursor.registers, job->registers, sizeof(cursor.registers));
	size_t n = 0;
	*ret_fault = STACK_WHOLE;
	while (*ret_fault == STACK_WHOLE && (n == 0 || cursor.registers[UNWIND_PC] != 0)) {
		uint64_t address = cursor.registers[UNWIND_PC] - !cursor.pc_is_exact;
		const struct unwind_region *region = find_region(job, address);
		if (n == UNWIND_DEPTH_MAX || (!region && n > 0)) {
			*ret_fault = region ? STACK_TOO_DEEP : STACK_UNMAPPED;
			break;
		}
		ret_addresses[n++] = address;

		const struct cfi_step *step = region ? find_step(walker, region, address) : NULL;
		if (step && step->is_outermost)
			break;
		if (step)
			*ret_fault = step_by_cfi(&cursor, step);
		else
			*ret_fault = region ? step_by_frame_pointer(&cursor) : STACK_UNMAPPED;
	}
	return n;
}
