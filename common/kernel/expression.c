#include "common/kernel/expression.h"

#include "common/base/text.h"
#include "common/base/wire.h"

#define WORD_MAX_BYTES 128
#define TYPE_TEXT 0
/* Of a cast that leaves the value as it is. */
#define TYPE_UNCHANGED 0xff

struct compiler {
	struct c_tokens tokens;
	const struct format *format;
	struct kernel_names *kernel;
	struct buffer *code;
	uint8_t long_bytes;
	unsigned nesting;
	bool failed;
};

/* A compiled subexpression. Its code runs from `start` to the end, so folding can replace it. */
struct operand {
	size_t start;
	uint8_t type;
	bool is_constant;
	uint64_t value;
};

static const struct binary_operator {
	const char *symbol;
	int precedence;
	enum name_op op;
} binary_operators[] = {
	{ "||", 1, OP_EITHER },	     { "&&", 2, OP_BOTH },     { "|", 3, OP_OR },
	{ "^", 4, OP_XOR },	     { "&", 5, OP_AND },       { "==", 6, OP_EQUAL },
	{ "!=", 6, OP_UNEQUAL },     { "<", 7, OP_LESS },      { ">", 7, OP_GREATER },
	{ "<=", 7, OP_AT_MOST },     { ">=", 7, OP_AT_LEAST }, { "<<", 8, OP_SHIFT_LEFT },
	{ ">>", 8, OP_SHIFT_RIGHT }, { "+", 9, OP_ADD },       { "-", 9, OP_SUBTRACT },
	{ "*", 10, OP_MULTIPLY },    { "/", 10, OP_DIVIDE },   { "%", 10, OP_REMAINDER },
};

static struct operand parse_expression(struct compiler *c);
static struct operand parse_unary(struct compiler *c);

/* Ends the tokens, so that every loop stops. */
static struct operand fail(struct compiler *c)
{
	c->failed = true;
	c->tokens = c_tokens_over(c->tokens.end, 0);
	return (struct operand){ .start = c->code->size, .type = TYPE_INT };
}

static void expect(struct compiler *c, const char *text)
{
	if (!c_tokens_take(&c->tokens, text))
		fail(c);
}

static void put_byte(struct buffer *code, uint8_t byte)
{
	buffer_put(code, &byte, 1);
}

static void put_string(struct buffer *code, const char *text)
{
	buffer_put(code, text, strlen(text) + 1);
}

static const char *token_word(const struct c_tokens *tokens, char word[static WORD_MAX_BYTES])
{
	size_t size = tokens->size < WORD_MAX_BYTES ? tokens->size : 0;
	memcpy(word, tokens->text, size);
	word[size] = 0;
	return word;
}

/* Replaces the code from `start` on with a constant. */
static struct operand constant_at(struct compiler *c, size_t start, uint8_t type, uint64_t value)
{
	value = name_program_cast(type, value);
	c->code->size = MIN(start, c->code->size);
	put_byte(c->code, OP_NUMBER);
	wire_put_varint(c->code, value);
	return (struct operand){
		.start = start, .type = type, .is_constant = true, .value = value
	};
}

static struct operand constant(struct compiler *c, uint8_t type, uint64_t value)
{
	return constant_at(c, c->code->size, type, value);
}

static uint8_t promoted(uint8_t type)
{
	return TYPE_BYTES(type) < 4 ? TYPE_INT : type;
}

/* C's usual arithmetic conversions. */
static uint8_t common_type(uint8_t a, uint8_t b)
{
	a = promoted(a);
	b = promoted(b);
	if (TYPE_BYTES(a) != TYPE_BYTES(b))
		return TYPE_BYTES(a) > TYPE_BYTES(b) ? a : b;
	return a & b;
}

static struct operand cast(struct compiler *c, struct operand x, uint8_t type)
{
	if (x.type == TYPE_TEXT || type == TYPE_UNCHANGED)
		return x;
	if (x.is_constant)
		return constant_at(c, x.start, type, x.value);
	put_byte(c->code, OP_CAST);
	put_byte(c->code, type);
	return (struct operand){ .start = x.start, .type = type };
}

static struct operand combine(struct compiler *c, enum name_op op, struct operand a,
			      struct operand b)
{
	if (a.type == TYPE_TEXT || b.type == TYPE_TEXT)
		return fail(c);

	bool is_shift = op == OP_SHIFT_LEFT || op == OP_SHIFT_RIGHT;
	uint8_t type = is_shift ? promoted(a.type) : common_type(a.type, b.type);
	uint8_t result_type = op >= OP_EQUAL ? TYPE_INT : type;

	uint64_t value;
	if (a.is_constant && b.is_constant)
		return name_program_apply(op, type, a.value, b.value, &value)
			       ? constant_at(c, a.start, result_type, value)
			       : fail(c);
	put_byte(c->code, op);
	put_byte(c->code, type);
	return (struct operand){ .start = a.start, .type = result_type };
}

static struct operand parse_number(struct compiler *c)
{
	char word[WORD_MAX_BYTES], *suffix;
	token_word(&c->tokens, word);
	c_tokens_next(&c->tokens);

	bool is_binary = word[0] == '0' && (word[1] | 0x20) == 'b';
	errno = 0;
	uint64_t value = strtoull(is_binary ? word + 2 : word, &suffix, is_binary ? 2 : 0);
	size_t n_letters = strspn(suffix, "uUlL");
	if (errno || suffix == word || suffix[n_letters])
		return fail(c);

	bool is_unsigned = strpbrk(suffix, "uU");
	size_t n_longs = n_letters - is_unsigned;
	uint8_t bytes = n_longs == 0 ? 4 : n_longs == 1 ? c->long_bytes : 8;
	/* A decimal without U takes a wider type rather than an unsigned one. */
	if (value > (is_unsigned || word[0] == '0' ? UINT32_MAX : INT32_MAX))
		bytes = 8;
	is_unsigned |= value >> (8 * bytes - 1);
	return constant(c, bytes | (is_unsigned ? 0 : TYPE_SIGNED), value);
}

static struct operand parse_literal(struct compiler *c)
{
	size_t start = c->code->size;
	bool is_string = c->tokens.kind == C_STRING;

	put_byte(c->code, OP_TEXT);
	c_tokens_take_literal(&c->tokens, c->code);
	put_byte(c->code, 0);
	if (is_string)
		return (struct operand){ .start = start, .type = TYPE_TEXT };
	if (c->code->failed || c->code->size > start + 3)
		return fail(c);
	return constant_at(c, start, TYPE_INT, c->code->data[start + 1]);
}

/* Moves past `REC->name` or `(REC)->name`, if that is next, and gives the name. */
static bool take_field_name(struct c_tokens *tokens, char name[static WORD_MAX_BYTES])
{
	struct c_tokens ahead = *tokens;
	bool bracketed = c_tokens_take(&ahead, "(");
	if (!c_tokens_take(&ahead, "REC") || (bracketed && !c_tokens_take(&ahead, ")")) ||
	    !c_tokens_take(&ahead, "->"))
		return false;
	token_word(&ahead, name);
	c_tokens_next(&ahead);
	*tokens = ahead;
	return true;
}

const struct format_field *expression_next_field(struct c_tokens *tokens,
						 const struct format *format)
{
	char name[WORD_MAX_BYTES];
	for (; tokens->kind != C_END; c_tokens_next(tokens))
		if (take_field_name(tokens, name))
			return format_find(format, name);
	return NULL;
}

static struct operand load_field(struct compiler *c, const char *name)
{
	const struct format_field *field = format_find(c->format, name);
	if (!field || field->is_array || field->storage != FIELD_INLINE || field->size > 8 ||
	    __builtin_popcount(field->size) != 1)
		return fail(c);

	struct operand x = { .start = c->code->size,
			     .type = (uint8_t)(field->size |
					       (field->is_signed ? TYPE_SIGNED : 0)) };
	put_byte(c->code, OP_FIELD);
	put_string(c->code, field->name);
	return x;
}

static struct operand parse_enum_constant(struct compiler *c)
{
	char name[WORD_MAX_BYTES];
	token_word(&c->tokens, name);
	c_tokens_next(&c->tokens);

	int64_t value = text_equal(name, "true");
	bool is_builtin = value || text_equal(name, "false") || text_equal(name, "NULL");
	if (!is_builtin && (c_tokens_is(&c->tokens, "(") ||
			    !kernel_names_constant(c->kernel, c->format->group, name, &value)))
		return fail(c);

	uint8_t type = value == (int32_t)value	  ? TYPE_INT
		       : value == (uint32_t)value ? 4
						  : 8 | TYPE_SIGNED;
	return constant(c, type, (uint64_t)value);
}

bool expression_at_table(const struct c_tokens *tokens)
{
	return c_tokens_is(tokens, "__print_symbolic") || c_tokens_is(tokens, "__print_flags") ||
	       c_tokens_is(tokens, "__print_symbolic_u64") ||
	       c_tokens_is(tokens, "__print_flags_u64");
}

const struct format_field *expression_table_field(struct c_tokens tokens,
						  const struct format *format)
{
	c_tokens_next(&tokens);
	if (!c_tokens_take(&tokens, "("))
		return NULL;
	struct c_tokens selector = c_tokens_take_argument(&tokens), ahead = selector;

	/* In `REC->valid ? REC->flags : 0`, the flags are what is looked up. */
	while (ahead.kind != C_END && !c_tokens_take(&ahead, "?"))
		c_tokens_next(&ahead);
	return expression_next_field(&ahead, format) ?: expression_next_field(&selector, format);
}

void expression_put_table(struct buffer *code, enum name_op op, const char *field,
			  const char *delimiter, const struct buffer *pairs)
{
	put_byte(code, op);
	put_string(code, field);
	put_string(code, delimiter);
	wire_put_varint(code, pairs->size);
	buffer_put(code, pairs->data, pairs->size);
	code->failed |= pairs->failed;
}

/* `{ VALUE, "NAME" }`. False for an entry without a name, which ends the kernel's search. */
static bool parse_pair(struct compiler *c, uint8_t type, struct buffer *pairs)
{
	expect(c, "{");
	if (c_tokens_take(&c->tokens, "}"))
		return false;

	struct operand key = cast(c, parse_expression(c), type);
	expect(c, ",");
	struct operand name = parse_expression(c);
	c_tokens_take(&c->tokens, ",");
	expect(c, "}");

	const struct buffer *code = c->code;
	bool is_null = name.is_constant && name.value == 0;
	if (c->failed || code->failed || !key.is_constant) {
		fail(c);
	} else if (!is_null) {
		/* Only a lone string will do: its opcode, its text and the first NUL. */
		const char *text = (const char *)code->data + name.start + 1;
		size_t room = code->size - name.start - 1;
		if (code->data[name.start] != OP_TEXT || strnlen(text, room) + 1 != room)
			fail(c);
		wire_put_varint(pairs, key.value);
		buffer_put(pairs, text, room);
	}
	c->code->size = MIN(key.start, code->size);
	return !is_null;
}

static struct operand parse_table(struct compiler *c)
{
	char word[WORD_MAX_BYTES];
	token_word(&c->tokens, word);
	bool is_flags = text_after(word, "__print_flags");
	uint8_t type = text_ends_with(word, "_u64") ? 8 : c->long_bytes;
	const struct format_field *field = expression_table_field(c->tokens, c->format);

	c_tokens_next(&c->tokens);
	expect(c, "(");
	struct operand selector = cast(c, parse_expression(c), type);

	_cleanup_buffer_ struct buffer delimiter = { 0 }, pairs = { 0 };
	if (is_flags) {
		expect(c, ",");
		if (c->tokens.kind != C_STRING)
			return fail(c);
		c_tokens_take_literal(&c->tokens, &delimiter);
	}

	size_t end = SIZE_MAX;
	while (c_tokens_take(&c->tokens, ",") && !c_tokens_is(&c->tokens, ")"))
		if (!parse_pair(c, type, &pairs))
			end = MIN(end, pairs.size);
	pairs.size = MIN(end, pairs.size);
	expect(c, ")");
	if (selector.type == TYPE_TEXT)
		return fail(c);

	expression_put_table(c->code, is_flags ? OP_FLAGS : OP_SYMBOLIC, field ? field->name : "",
			     buffer_text(&delimiter), &pairs);
	return (struct operand){ .start = selector.start, .type = TYPE_TEXT };
}

/* u32, __s8, uint16_t and their like, or 0. */
static uint8_t sized_type(const char *word)
{
	word = text_after(word, "__") ?: word;
	const char *bits = text_after(word, "uint") ?: text_after(word, "int");
	if (!bits && (word[0] == 'u' || word[0] == 's'))
		bits = word + 1;

	static const char *const widths[] = { "8", "16", "32", "64" };
	for (unsigned i = 0; bits && i < ARRAY_SIZE(widths); i++) {
		const char *rest = text_after(bits, widths[i]);
		if (rest && (!*rest || text_equal(rest, "_t")))
			return (uint8_t)(1 << i | (word[0] == 'u' ? 0 : TYPE_SIGNED));
	}
	return 0;
}

/* The type that a word of a cast gives, after the words that gave `type`; 0 if it names none. */
static uint8_t add_type_word(const struct compiler *c, uint8_t type, const char *word)
{
	uint8_t sign = type & TYPE_SIGNED;

	if (text_equal(word, "unsigned"))
		return TYPE_BYTES(type);
	if (text_equal(word, "int") || text_equal(word, "signed") || text_equal(word, "const"))
		return type;
	if (text_equal(word, "char"))
		return sign | 1;
	if (text_equal(word, "short"))
		return sign | 2;
	if (text_equal(word, "long"))
		return sign | c->long_bytes;
	if (text_equal(word, "*") || text_equal(word, "void") || text_equal(word, "size_t"))
		return c->long_bytes;
	/* The kernel's other typedefs, such as gfp_t, are cast to for its checker's sake. */
	return sized_type(word) ?: text_ends_with(word, "_t") ? TYPE_UNCHANGED : 0;
}

/* Moves past `(TYPE)`, if that is next, and gives the type; else 0. */
static uint8_t take_cast(struct compiler *c)
{
	struct c_tokens ahead = c->tokens;
	if (!c_tokens_take(&ahead, "(") || ahead.kind != C_NAME)
		return 0;

	uint8_t type = TYPE_INT;
	unsigned n_longs = 0;
	for (char word[WORD_MAX_BYTES]; !c_tokens_take(&ahead, ")"); c_tokens_next(&ahead)) {
		if (c_tokens_take(&ahead, "enum") || c_tokens_take(&ahead, "struct"))
			type = TYPE_UNCHANGED;
		else if (c_tokens_is(&ahead, "long") && ++n_longs == 2)
			type = (type & TYPE_SIGNED) | 8;
		else
			type = add_type_word(c, type, token_word(&ahead, word));
		if (type == 0)
			return 0;
	}
	c->tokens = ahead;
	return type;
}

static struct operand parse_primary(struct compiler *c)
{
	char name[WORD_MAX_BYTES];
	if (take_field_name(&c->tokens, name))
		return load_field(c, name);

	if (c_tokens_take(&c->tokens, "(")) {
		struct operand x = parse_expression(c);
		expect(c, ")");
		return x;
	}
	if (c->tokens.kind == C_NUMBER)
		return parse_number(c);
	if (c->tokens.kind == C_STRING || c->tokens.kind == C_CHARACTER)
		return parse_literal(c);
	if (expression_at_table(&c->tokens))
		return parse_table(c);
	return c->tokens.kind == C_NAME ? parse_enum_constant(c) : fail(c);
}

/* Each unary operator is a binary one with a constant: -x is x * -1. */
static struct operand parse_prefixed(struct compiler *c)
{
	static const struct {
		const char *symbol;
		enum name_op op;
		int with;
	} operators[] = {
		{ "-", OP_MULTIPLY, -1 },
		{ "+", OP_ADD, 0 },
		{ "~", OP_XOR, -1 },
		{ "!", OP_EQUAL, 0 },
	};

	array_foreach(row, operators)
		if (c_tokens_take(&c->tokens, row->symbol)) {
			struct operand x = parse_unary(c);
			return combine(c, row->op, x, constant(c, TYPE_INT, (uint64_t)row->with));
		}

	uint8_t type = take_cast(c);
	return type ? cast(c, parse_unary(c), type) : parse_primary(c);
}

static struct operand parse_nested(struct compiler *c, struct operand (*parse)(struct compiler *))
{
	if (c->nesting >= EXPRESSION_NESTING_MAX)
		return fail(c);
	c->nesting++;
	struct operand x = parse(c);
	c->nesting--;
	return x;
}

static struct operand parse_unary(struct compiler *c)
{
	return parse_nested(c, parse_prefixed);
}

static struct operand parse_binary(struct compiler *c, int lowest_precedence)
{
	for (struct operand left = parse_unary(c);;) {
		const struct binary_operator *found = NULL;
		array_foreach(row, binary_operators)
			if (c_tokens_is(&c->tokens, row->symbol))
				found = row;
		if (!found || found->precedence < lowest_precedence)
			return left;
		c_tokens_next(&c->tokens);
		left = combine(c, found->op, left, parse_binary(c, found->precedence + 1));
	}
}

static struct operand parse_expression(struct compiler *c)
{
	struct operand condition = parse_binary(c, 1);
	if (!c_tokens_take(&c->tokens, "?"))
		return condition;

	struct operand a = parse_nested(c, parse_expression);
	expect(c, ":");
	struct operand b = parse_nested(c, parse_expression);
	if (condition.type == TYPE_TEXT || (a.type == TYPE_TEXT) != (b.type == TYPE_TEXT))
		return fail(c);

	uint8_t type = a.type == TYPE_TEXT ? TYPE_TEXT : common_type(a.type, b.type);
	if (condition.is_constant && a.is_constant && b.is_constant)
		return constant_at(c, condition.start, type, condition.value ? a.value : b.value);
	put_byte(c->code, OP_SELECT);
	return cast(c, (struct operand){ .start = condition.start, .type = type }, type);
}

bool expression_compile(struct c_tokens argument, const struct format *format,
			struct kernel_names *kernel, struct buffer *code)
{
	struct compiler c = {
		.tokens = argument,
		.format = format,
		.kernel = kernel,
		.code = code,
		.long_bytes = (uint8_t)kernel_names_long_bytes(kernel),
	};
	size_t size_before = code->size;

	struct operand x = parse_expression(&c);
	if (c.failed || c.tokens.kind != C_END || x.type != TYPE_TEXT) {
		code->size = size_before;
		return false;
	}
	put_byte(code, OP_PUT);
	return true;
}
