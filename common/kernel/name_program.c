#include "common/kernel/name_program.h"

#include <inttypes.h>

#include "common/base/text.h"
#include "common/kernel/event.h"

#define DELIMITER_MAX_BYTES 16

enum item_kind {
	ITEM_UNKNOWN,
	ITEM_NUMBER,
	ITEM_TEXT,
	ITEM_SYMBOLIC,
	ITEM_FLAGS
};

/* A table is searched only when it is put, since OP_SELECT may yet discard it. */
struct item {
	enum item_kind kind;
	uint64_t number;
	const char *text; /* or a table's delimiter */
	const uint8_t *table;
	size_t table_bytes;
};

struct machine {
	struct reader code;
	struct item stack[NAME_PROGRAM_STACK_MAX];
	size_t depth;
};

uint64_t name_program_cast(uint8_t type, uint64_t value)
{
	unsigned bits = 8 * TYPE_BYTES(type);
	if (bits == 0 || bits >= 64)
		return value;
	uint64_t sign = type & TYPE_SIGNED ? UINT64_C(1) << (bits - 1) : 0;
	return ((value & ((UINT64_C(1) << bits) - 1)) ^ sign) - sign;
}

static bool divide(enum name_op op, bool is_signed, uint64_t a, uint64_t b, uint64_t *ret)
{
	if (b == 0 || (is_signed && (int64_t)a == INT64_MIN && (int64_t)b == -1))
		return false;
	uint64_t quotient = is_signed ? (uint64_t)((int64_t)a / (int64_t)b) : a / b;
	*ret = op == OP_DIVIDE ? quotient : a - quotient * b;
	return true;
}

static bool shift(enum name_op op, uint8_t type, uint64_t a, uint64_t b, uint64_t *ret)
{
	if (b >= 64 || b >= 8U * TYPE_BYTES(type))
		return false;
	if (op == OP_SHIFT_LEFT)
		*ret = name_program_cast(type, a << b);
	else
		*ret = type & TYPE_SIGNED ? (uint64_t)((int64_t)a >> b) : a >> b;
	return true;
}

bool name_program_apply(enum name_op op, uint8_t type, uint64_t a, uint64_t b, uint64_t *ret)
{
	a = name_program_cast(type, a);
	if (op == OP_SHIFT_LEFT || op == OP_SHIFT_RIGHT)
		return shift(op, type, a, b, ret);
	b = name_program_cast(type, b);
	if (op == OP_DIVIDE || op == OP_REMAINDER)
		return divide(op, type & TYPE_SIGNED, a, b, ret);

	int order = type & TYPE_SIGNED ? COMPARE((int64_t)a, (int64_t)b) : COMPARE(a, b);
	const uint64_t results[] = {
		[OP_ADD] = a + b,	    [OP_SUBTRACT] = a - b,     [OP_MULTIPLY] = a * b,
		[OP_AND] = a & b,	    [OP_OR] = a | b,	       [OP_XOR] = a ^ b,
		[OP_EQUAL] = order == 0,    [OP_UNEQUAL] = order != 0, [OP_LESS] = (order < 0),
		[OP_GREATER] = (order > 0), [OP_AT_MOST] = order <= 0, [OP_AT_LEAST] = order >= 0,
		[OP_BOTH] = a && b,	    [OP_EITHER] = a || b,
	};
	if (op < OP_ADD || op >= ARRAY_SIZE(results))
		return false;
	*ret = name_program_cast(type, results[op]);
	return true;
}

static void push(struct machine *m, struct item item)
{
	if (m->depth < NAME_PROGRAM_STACK_MAX)
		m->stack[m->depth++] = item;
	else
		reader_fail(&m->code);
}

static struct item pop(struct machine *m)
{
	if (m->depth > 0)
		return m->stack[--m->depth];
	reader_fail(&m->code);
	return (struct item){ .kind = ITEM_UNKNOWN };
}

static struct item field_item(const struct name_input *input, const char *name)
{
	if (text_equal(name, input->field))
		return (struct item){ .kind = ITEM_NUMBER, .number = input->value };

	const struct event *event = input->event;
	for (size_t i = 0; event && i < event->type->n_fields; i++) {
		const struct value *value = &event->values[i];
		if ((value->kind == VALUE_INT || value->kind == VALUE_UINT) &&
		    text_equal(name, event->type->fields[i].name))
			return (struct item){ .kind = ITEM_NUMBER, .number = value->u };
	}
	return (struct item){ .kind = ITEM_UNKNOWN };
}

static struct item table_item(struct machine *m, enum name_op op, const struct name_input *input)
{
	struct item item = pop(m);
	bool is_ours = text_equal(reader_string(&m->code), input->field);
	item.text = reader_string(&m->code);
	item.table_bytes = reader_varint(&m->code);
	item.table = reader_bytes(&m->code, item.table_bytes);
	if (is_ours && item.kind == ITEM_NUMBER)
		item.kind = op == OP_FLAGS ? ITEM_FLAGS : ITEM_SYMBOLIC;
	else
		item.kind = ITEM_UNKNOWN;
	return item;
}

static struct item evaluate(struct machine *m, enum name_op op, const struct name_input *input)
{
	if (op == OP_NUMBER)
		return (struct item){ .kind = ITEM_NUMBER, .number = reader_varint(&m->code) };
	if (op == OP_TEXT)
		return (struct item){ .kind = ITEM_TEXT, .text = reader_string(&m->code) };
	if (op == OP_FIELD)
		return field_item(input, reader_string(&m->code));
	if (op == OP_SYMBOLIC || op == OP_FLAGS)
		return table_item(m, op, input);

	struct item b = pop(m);
	if (op == OP_CAST) {
		b.number = name_program_cast(reader_u8(&m->code), b.number);
		return b;
	}

	struct item a = pop(m);
	if (op == OP_SELECT) {
		struct item condition = pop(m);
		if (condition.kind == ITEM_NUMBER)
			return condition.number ? a : b;
		return (struct item){ .kind = ITEM_UNKNOWN };
	}

	uint8_t type = reader_u8(&m->code);
	if (a.kind != ITEM_NUMBER || b.kind != ITEM_NUMBER ||
	    !name_program_apply(op, type, a.number, b.number, &a.number))
		a.kind = ITEM_UNKNOWN;
	return a;
}

static bool put_symbolic(const struct item *item, struct buffer *out)
{
	for (struct reader r = reader_over(item->table, item->table_bytes); reader_left(&r);) {
		uint64_t value = reader_varint(&r);
		const char *name = reader_string(&r);
		if (value == item->number && !reader_failed(&r)) {
			buffer_put_text(out, name);
			return true;
		}
	}
	return false;
}

/* As the kernel does it: in the table's order, each mask using up its bits, the rest in hex. */
static void put_flags(const struct item *item, struct buffer *out)
{
	struct reader r = reader_over(item->table, item->table_bytes);
	const char *delimiter = "";
	uint64_t left = item->number;

	while (left && reader_left(&r)) {
		uint64_t mask = reader_varint(&r);
		const char *name = reader_string(&r);
		if ((left & mask) != mask || reader_failed(&r))
			continue;
		left &= ~mask;
		buffer_put(out, delimiter, strnlen(delimiter, DELIMITER_MAX_BYTES));
		buffer_put_text(out, name);
		delimiter = item->text;
	}
	if (left)
		buffer_printf(out, "%.*s0x%" PRIx64, DELIMITER_MAX_BYTES, delimiter, left);
}

static bool put_item(struct item item, struct buffer *out)
{
	if (item.kind == ITEM_SYMBOLIC)
		return put_symbolic(&item, out);
	if (item.kind == ITEM_FLAGS)
		put_flags(&item, out);
	if (item.kind == ITEM_TEXT)
		buffer_put_text(out, item.text);
	return item.kind == ITEM_FLAGS || item.kind == ITEM_TEXT;
}

bool name_program_run(struct reader code, const struct name_input *input, struct buffer *out)
{
	struct machine m;
	m.code = code;
	m.depth = 0;
	size_t size_before = out->size;

	while (reader_left(&m.code)) {
		enum name_op op = reader_u8(&m.code);
		if (op != OP_PUT)
			push(&m, evaluate(&m, op, input));
		else if (!put_item(pop(&m), out))
			reader_fail(&m.code);
	}
	if (reader_failed(&m.code))
		out->size = size_before;
	return out->size > size_before;
}
