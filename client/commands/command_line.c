#include "client/commands/command_line.h"

#include <limits.h>

#include "common/base/text.h"

const struct option_row common_options[] = {
	{ "json", 0, NULL, "Print the result as JSON" },
	{ "socket", 0, "PATH", "The daemon's socket (also TRACEDD_SOCKET)" },
	{ "host", 0, "HOST", "Run on HOST, through ssh" },
	{ "help", 'h', NULL, "Show this help" },
	{ "version", 'V', NULL, "Show the version" },
	{ 0 },
};

#define N_TABLES ARRAY_SIZE(((struct command *)NULL)->options)

/* An option as it was typed: --name, --name=value, -n or -nvalue. */
struct typed_option {
	char name[64];
	char letter;
	const char *value;
};

/* The nearest of the words offered, if any is near enough to be what was meant. */
struct guess {
	const char *typed, *nearest;
	unsigned distance;
};

static void guess_offer(struct guess *guess, const char *word)
{
	size_t length = strlen(guess->typed);
	bool abbreviates = length >= 2 && text_after(word, guess->typed);
	unsigned distance = abbreviates ? 1 : text_distance(guess->typed, word);
	if (distance <= (length >= 4 ? 2 : 1) && (!guess->nearest || distance < guess->distance))
		*guess = (struct guess){ guess->typed, word, distance };
}

static bool is_option(const char *word)
{
	return word[0] == '-' && word[1];
}

static struct typed_option split_option(const char *word)
{
	struct typed_option typed = { 0 };
	if (word[1] != '-') {
		typed.letter = word[1];
		typed.value = word[2] ? word + 2 : NULL;
		return typed;
	}

	size_t length = strcspn(word + 2, "=");
	text_copy(typed.name, MIN(sizeof(typed.name), length + 1), word + 2);
	typed.value = word[2 + length] ? word + 3 + length : NULL;
	return typed;
}

/* The command's own tables, then the common one. */
static const struct option_row *table_at(const struct command *command, size_t index)
{
	if (index == N_TABLES)
		return common_options;
	return command ? command->options[index] : NULL;
}

static const struct option_row *find_row(const struct command *command,
					 const struct typed_option *typed)
{
	for (size_t i = 0; i <= N_TABLES; i++)
		for (const struct option_row *row = table_at(command, i); row && row->name; row++)
			if (typed->letter ? row->letter == typed->letter
					  : text_equal(row->name, typed->name))
				return row;
	return NULL;
}

static bool next_word_is_value(const struct command *const *commands, const char *word)
{
	struct typed_option typed = split_option(word);
	for (; !typed.value && *commands; commands++) {
		const struct option_row *row = find_row(*commands, &typed);
		if (row)
			return row->value;
	}
	return false;
}

/* The index of the first word from `start` on that is no option or option's value, or 0. */
static int find_command_word(const struct command *const *commands, int start, int argc,
			     char **argv)
{
	for (int i = start; i < argc && !text_equal(argv[i], "--"); i++) {
		if (!is_option(argv[i]))
			return i;
		i += next_word_is_value(commands, argv[i]);
	}
	return 0;
}

static int find_command(const struct command *const *commands, const char *name,
			const struct command **ret, struct error *err)
{
	struct guess guess = { .typed = name };
	for (; *commands; commands++) {
		if (text_equal((*commands)->name, name)) {
			*ret = *commands;
			return 0;
		}
		guess_offer(&guess, (*commands)->name);
	}
	if (guess.nearest)
		return error_say(err, USAGE_ERROR, "there is no command '%s'; did you mean '%s'?",
				 name, guess.nearest);
	return error_say(err, USAGE_ERROR, "there is no command '%s'; see 'tracectl --help'", name);
}

static int refuse_option(const struct command *command, const char *word,
			 const struct typed_option *typed, struct error *err)
{
	struct guess guess = { .typed = typed->letter ? word + 1 : typed->name };
	for (size_t i = 0; i <= N_TABLES; i++)
		for (const struct option_row *row = table_at(command, i); row && row->name; row++)
			guess_offer(&guess, row->name);

	const char *name = command ? command->name : "tracectl";
	if (guess.nearest)
		return error_say(err, USAGE_ERROR, "%s has no option '%s'; did you mean '--%s'?",
				 name, word, guess.nearest);
	return error_say(err, USAGE_ERROR, "%s has no option '%s'; see 'tracectl %s%s--help'", name,
			 word, command ? name : "", command ? " " : "");
}

/* Returns how many words it used. */
static int take_option(struct invocation *call, char **words, struct error *err)
{
	struct typed_option typed = split_option(words[0]);
	const struct option_row *row = find_row(call->command, &typed);
	if (!row)
		return refuse_option(call->command, words[0], &typed, err);
	if (!row->value && typed.value && typed.letter)
		return refuse_option(call->command, words[0], &typed, err);
	if (!row->value && typed.value)
		return error_say(err, USAGE_ERROR, "--%s takes no value", row->name);

	bool uses_next = row->value && !typed.value;
	if (uses_next && (!words[1] || text_after(words[1], "--")))
		return error_say(err, USAGE_ERROR, "%s needs a value: %s %s", words[0], words[0],
				 row->value);

	const char *value = uses_next ? words[1] : typed.value ? typed.value : "";
	call->options[call->n_options++] = (struct given_option){ row, value };
	return 1 + uses_next;
}

static int check_operands(const struct invocation *call, struct error *err)
{
	const struct command *command = call->command;
	const char *operands = command->operands ? command->operands : "";
	if (call->program && !call->program[0])
		return error_say(err, USAGE_ERROR, "a command must follow '--'");
	if (call->n_operands < command->min_operands)
		return error_say(err, USAGE_ERROR, "something is missing; usage: tracectl %s %s",
				 command->name, operands);
	if (call->n_operands <= command->max_operands)
		return 0;

	const char *extra = call->operands[command->max_operands];
	if (command->takes_program && !call->program)
		return error_say(err, USAGE_ERROR,
				 "%s does not expect '%s'; to run a command, put '--' before it",
				 command->name, extra);
	return error_say(err, USAGE_ERROR, "%s does not expect '%s'; usage: tracectl %s %s",
			 command->name, extra, command->name, operands);
}

static int take_common_options(struct invocation *call, struct error *err)
{
	call->json = invocation_option(call, "json");
	call->host = invocation_option(call, "host");
	call->socket_path = invocation_option(call, "socket");
	if (call->socket_path && !*call->socket_path)
		return error_say(err, USAGE_ERROR, "the path given to --socket is empty");
	if (!call->socket_path && !text_is_empty(getenv("TRACEDD_SOCKET")))
		call->socket_path = getenv("TRACEDD_SOCKET");

	if (call->host && !call->command->takes_host)
		return error_say(err, USAGE_ERROR,
				 "%s does not work with --host; "
				 "stalls, why, report, diff, record, snapshot, status, list and "
				 "fetch do",
				 call->command->name);
	return 0;
}

static int take_words(struct invocation *call, int from, int command_at, int argc, char **argv,
		      struct error *err)
{
	bool options_ended = false;
	for (int i = from; i < argc && !call->program; i++) {
		if (i == command_at)
			continue;
		if (options_ended || !is_option(argv[i])) {
			call->operands[call->n_operands++] = argv[i];
		} else if (text_equal(argv[i], "--")) {
			options_ended = true;
			if (call->command && call->command->takes_program)
				call->program = argv + i + 1;
		} else {
			int n_words = take_option(call, argv + i, err);
			if (n_words < 0)
				return n_words;
			i += n_words - 1;
		}
	}
	return 0;
}

int invocation_parse(struct invocation *call, const struct command *const *commands, int argc,
		     char **argv, struct error *err)
{
	*call = (struct invocation){
		.options = calloc((size_t)argc + 1, sizeof(*call->options)),
		.operands = calloc((size_t)argc + 1, sizeof(*call->operands)),
	};
	if (!call->options || !call->operands)
		return error_no_memory(err);

	int from = 1;
	if (argc > 1 && text_equal(argv[1], "help")) {
		const struct option_row *help = find_row(NULL, &(struct typed_option){ "help" });
		call->options[call->n_options++] = (struct given_option){ help, "" };
		from++;
	}

	int command_at = find_command_word(commands, from, argc, argv);
	int r = command_at ? find_command(commands, argv[command_at], &call->command, err) : 0;
	if (r >= 0)
		r = take_words(call, from, command_at, argc, argv, err);
	if (r < 0 || invocation_option(call, "help") || invocation_option(call, "version"))
		return r;
	if (!call->command)
		return error_say(err, USAGE_ERROR, "no command was given; see 'tracectl --help'");

	r = check_operands(call, err);
	return r < 0 ? r : take_common_options(call, err);
}

void invocation_deinit(struct invocation *call)
{
	free(call->options);
	free(call->operands);
	*call = (struct invocation){ 0 };
}
