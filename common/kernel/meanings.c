/* Pairs the conversions of `print fmt` with its arguments, to learn what each field means. */
#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/kernel/expression.h"
#include "common/kernel/value_names.h"

#define PRINT_FMT_MAX_BYTES (256 * KIB)
#define ARGUMENTS_MAX 256
#define TABLES_PER_ARGUMENT_MAX 16

struct finder {
	const struct format *format;
	struct kernel_names *kernel;
	struct field_meaning *meanings;
	struct buffer *programs; /* one for each field */
};

/* Whether the argument is just the field or one of its elements, under any casts. */
static const struct format_field *plain_field(struct c_tokens argument, const struct format *format)
{
	const struct format_field *field = expression_next_field(&argument, format);
	if (c_tokens_take(&argument, "[")) {
		c_tokens_next(&argument);
		c_tokens_take(&argument, "]");
	}
	while (c_tokens_take(&argument, ")"))
		;
	return argument.kind == C_END ? field : NULL;
}

static bool mentions(struct c_tokens argument, const struct format *format,
		     const struct format_field *field)
{
	while (argument.kind != C_END)
		if (expression_next_field(&argument, format) == field)
			return true;
	return false;
}

static void put_text(struct buffer *code, const char *text)
{
	buffer_printf(code, "%c%s%c%c", OP_TEXT, text, 0, OP_PUT);
}

/* The fields that the argument's tables look up, one for each table. */
static size_t list_tables(struct c_tokens argument, const struct format *format,
			  const struct format_field *fields[static TABLES_PER_ARGUMENT_MAX])
{
	size_t n = 0;
	for (size_t n_seen = 0; argument.kind != C_END && n_seen < TABLES_PER_ARGUMENT_MAX;
	     c_tokens_next(&argument)) {
		if (!expression_at_table(&argument))
			continue;
		n_seen++;
		fields[n] = expression_table_field(argument, format);
		n += fields[n] != NULL;
	}
	return n;
}

/*
 * Adds a %s argument to the readings of the fields that it looks up, and gives the last of them.
 * `touching` is what the previous argument gave, if no text stands between the two: the "+" of a
 * preempted task follows its state in that way.
 */
static const struct format_field *add_text_argument(struct finder *f, struct c_tokens argument,
						    const struct format_field *touching)
{
	const struct format_field *fields[TABLES_PER_ARGUMENT_MAX];
	size_t n_tables = list_tables(argument, f->format, fields);

	if (n_tables == 0) {
		if (touching && mentions(argument, f->format, touching) &&
		    expression_compile(argument, f->format, f->kernel,
				       &f->programs[touching - f->format->fields]))
			return touching;
		return NULL;
	}

	_cleanup_buffer_ struct buffer code = { 0 };
	bool resolved = expression_compile(argument, f->format, f->kernel, &code);

	for (size_t i = 0; i < n_tables; i++) {
		size_t index = (size_t)(fields[i] - f->format->fields), first = 0;
		struct buffer *program = &f->programs[index];
		f->meanings[index].n_tables++;
		f->meanings[index].n_resolved += resolved;
		program->failed |= code.failed;

		while (fields[first] != fields[i])
			first++;
		if (!resolved || first < i)
			continue;
		if (program->size > 0 && fields[i] != touching)
			put_text(program, " ");
		buffer_put(program, code.data, code.size);
	}
	return resolved ? fields[n_tables - 1] : NULL;
}

static int read_print_fmt(struct finder *f)
{
	const char *print_fmt = f->format->print_fmt;
	struct c_tokens tokens = c_tokens_over(print_fmt, strlen(print_fmt));
	if (tokens.kind != C_STRING || strlen(print_fmt) > PRINT_FMT_MAX_BYTES)
		return 0;

	_cleanup_buffer_ struct buffer text = { 0 };
	c_tokens_take_literal(&tokens, &text);
	c_tokens_take_argument(&tokens);

	const struct format_field *previous = NULL;
	const char *at = buffer_text(&text);
	struct conversion c;
	for (size_t n = 0; n < ARGUMENTS_MAX && conversion_next(at, &c); n++, at = c.end) {
		const struct format_field *touching = c.start == at ? previous : NULL;
		previous = NULL;
		if (c.letter == '%')
			continue;
		if (c.width == CONVERSION_STAR)
			c_tokens_take_argument(&tokens);
		if (c.precision == CONVERSION_STAR)
			c_tokens_take_argument(&tokens);
		struct c_tokens argument = c_tokens_take_argument(&tokens);

		if (c.letter == 's') {
			previous = add_text_argument(f, argument, touching);
		} else if (conversion_is_symbol(&c)) {
			const struct format_field *field = plain_field(argument, f->format);
			if (field)
				f->meanings[field - f->format->fields].is_code = true;
		}
	}
	return text.failed ? -ENOMEM : 0;
}

void syscall_put_names(const char *machine, enum syscall_abi abi, const char *field,
		       struct buffer *code)
{
	const struct syscall_name *syscalls;
	size_t n = syscall_table(machine, abi, &syscalls);
	if (n == 0)
		return;

	/* The table is searched from its start, and the busiest calls have low numbers. */
	_cleanup_buffer_ struct buffer pairs = { 0 };
	for (uint64_t lowest = 0;;) {
		const struct syscall_name *next = NULL;
		for (const struct syscall_name *call = syscalls; call < syscalls + n; call++)
			if (call->number >= lowest && (!next || call->number < next->number))
				next = call;
		if (!next)
			break;
		wire_put_varint(&pairs, next->number);
		buffer_put(&pairs, next->name, strlen(next->name) + 1);
		lowest = (uint64_t)next->number + 1;
	}

	buffer_printf(code, "%c%s%c", OP_FIELD, field, 0);
	expression_put_table(code, OP_SYMBOLIC, field, "", &pairs);
	buffer_printf(code, "%c", OP_PUT);
}

/* What `print fmt` does not say, because the kernel prints these with code of its own. */
static void add_known_meanings(struct finder *f, size_t index)
{
	const char *name = f->format->fields[index].name;

	if (text_equal(f->format->group, "raw_syscalls") && text_equal(name, "id") &&
	    f->programs[index].size == 0)
		syscall_put_names(kernel_names_machine(f->kernel), SYSCALL_ABI_NATIVE, name,
				  &f->programs[index]);
	if (text_equal(name, "__probe_ip") || text_equal(name, "__probe_func") ||
	    text_equal(name, "__probe_ret_ip"))
		f->meanings[index].is_code = true;
}

int format_find_meanings(const struct format *format, struct kernel_names *kernel,
			 struct field_meaning *meanings, struct error *err)
{
	_cleanup_free_ struct buffer *programs = calloc(format->n_fields + 1, sizeof(*programs));
	if (!programs)
		return error_no_memory(err);
	for (size_t i = 0; i < format->n_fields; i++)
		meanings[i] = (struct field_meaning){ 0 };

	struct finder f = { format, kernel, meanings, programs };
	bool failed = read_print_fmt(&f) < 0;

	for (size_t i = 0; i < format->n_fields; i++) {
		add_known_meanings(&f, i);
		if (programs[i].size > 0 && programs[i].size <= PRINT_FMT_MAX_BYTES) {
			meanings[i].names = value_names_new(format->fields[i].name,
							    programs[i].data, programs[i].size);
			failed |= !meanings[i].names;
		}
		failed |= programs[i].failed;
		buffer_deinit(&programs[i]);
	}
	if (!failed)
		return 0;

	for (size_t i = 0; i < format->n_fields; i++)
		value_names_free(take_ptr(meanings[i].names));
	return error_no_memory(err);
}
