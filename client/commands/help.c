#include "client/commands/command_line.h"

#include "common/base/text.h"

#define LINE_COLUMNS 80
#define OPTION_COLUMNS 29
#define COMMAND_COLUMNS 13

/* Writes `left`, then `text` wrapped in a column that starts at `indent`. */
static void put_row(struct buffer *out, const char *left, int indent, const char *text)
{
	if (*left && strlen(left) + 2 > (size_t)indent)
		buffer_printf(out, "%s\n%*s", left, indent, "");
	else
		buffer_printf(out, "%-*s", indent, left);

	for (int column = indent; *text; text += strspn(text, " ")) {
		int length = (int)strcspn(text, " ");
		if (column > indent && column + 1 + length > LINE_COLUMNS) {
			buffer_printf(out, "\n%*s", indent, "");
			column = indent;
		}
		buffer_printf(out, "%s%.*s", column > indent ? " " : "", length, text);
		column += length + (column > indent);
		text += length;
	}
	buffer_put_text(out, "\n");
}

static void put_options(struct buffer *out, const struct option_row *row, bool with_host)
{
	for (; row && row->name; row++) {
		if (!row->help || (!with_host && text_equal(row->name, "host")))
			continue;

		char letter[] = { '-', row->letter, ',', '\0' }, left[128];
		snprintf(left, sizeof(left), "  %3s --%s%s%s", row->letter ? letter : "", row->name,
			 row->value ? " " : "", row->value ? row->value : "");
		put_row(out, left, OPTION_COLUMNS, row->help);
	}
}

static void put_commands(struct buffer *out, const struct command *const *commands, bool for_files)
{
	for (; *commands; commands++) {
		const char *operands = (*commands)->operands ? (*commands)->operands : "";
		if ((strstr(operands, "FILE") || strstr(operands, ".dat")) != for_files)
			continue;

		char left[64];
		snprintf(left, sizeof(left), "  %s", (*commands)->name);
		put_row(out, left, COMMAND_COLUMNS, (*commands)->help);
	}
}

void help_put_overview(const struct command *const *commands, struct buffer *out)
{
	buffer_put_text(out, "Usage: tracectl COMMAND [OPTION]...\n\n"
			     "Record what the kernel does, and explain it.\n\n"
			     "Recording:\n");
	put_commands(out, commands, false);
	buffer_put_text(out, "\nTrace files:\n");
	put_commands(out, commands, true);
	buffer_put_text(out, "\nOptions:\n");
	put_options(out, common_options, true);
	buffer_put_text(out, "\nStart with 'tracectl record -d 5s'. "
			     "'tracectl COMMAND --help' describes a command.\n");
}

void help_put_command(const struct command *command, struct buffer *out)
{
	buffer_printf(out, "Usage: tracectl %s [OPTION]...%s%s\n\n", command->name,
		      text_is_empty(command->operands) ? "" : " ",
		      command->operands ? command->operands : "");
	put_row(out, "", 0, command->help);
	if (command->details)
		buffer_printf(out, "\n%s\n", command->details);

	buffer_put_text(out, "\nOptions:\n");
	array_foreach(table, command->options)
		put_options(out, *table, false);
	put_options(out, common_options, command->takes_host);
}
