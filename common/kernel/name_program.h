/*
 * A name program turns a field's value into text. It is what remains of the field's part of
 * `print fmt` once the constants are folded: code for a stack machine, without jumps, so it runs in
 * time proportional to its size. Traces store it, so the numbers below are part of the file format.
 *
 * An instruction is an opcode byte and its operands. A TYPE is a byte, a NUMBER a varint, and a
 * STRING ends in NUL.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/reader.h"

#define NAME_PROGRAM_STACK_MAX 32

/* A C integer type: its size in bytes, plus this if it is signed. */
#define TYPE_SIGNED 0x10
#define TYPE_INT (4 | TYPE_SIGNED)
#define TYPE_BYTES(type) ((type)&0x0f)

enum name_op {
	OP_NUMBER = 1, /* NUMBER: pushes it */
	OP_TEXT = 2, /* STRING: pushes it */
	OP_FIELD = 3, /* STRING: pushes the value of that field */
	OP_CAST = 4, /* TYPE: converts the top */
	OP_SELECT = 5, /* pops c, a, b and pushes c ? a : b */
	OP_PUT = 6, /* pops text and appends it to the reading */

	/*
	 * STRING field, STRING delimiter, NUMBER size, and that many bytes of NUMBER and STRING
	 * pairs: replaces the top with its name, which only the reading of that field may use.
	 */
	OP_SYMBOLIC = 7,
	OP_FLAGS = 8,

	/* TYPE: pops two numbers, and pushes the result of C's operator in that type. */
	OP_ADD = 16,
	OP_SUBTRACT = 17,
	OP_MULTIPLY = 18,
	OP_DIVIDE = 19,
	OP_REMAINDER = 20,
	OP_SHIFT_LEFT = 21,
	OP_SHIFT_RIGHT = 22,
	OP_AND = 23,
	OP_OR = 24,
	OP_XOR = 25,
	OP_EQUAL = 26,
	OP_UNEQUAL = 27,
	OP_LESS = 28,
	OP_GREATER = 29,
	OP_AT_MOST = 30,
	OP_AT_LEAST = 31,
	OP_BOTH = 32,
	OP_EITHER = 33,
};

/* Cuts a value to the type, and extends it again to 64 bits by the type's sign. */
uint64_t name_program_cast(uint8_t type, uint64_t value);
/* False where C leaves the result undefined. */
bool name_program_apply(enum name_op op, uint8_t type, uint64_t a, uint64_t b, uint64_t *ret);

struct event;

struct name_input {
	const char *field;
	uint64_t value;
	const struct event *event; /* for the other fields; may be NULL */
};

/* Appends the reading. False, with nothing appended, if there is none or the code is damaged. */
bool name_program_run(struct reader code, const struct name_input *input, struct buffer *out);
