/* A command of tracectl is a row: parsing, validation and --help all read the same one. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"

enum exit_status {
	EXIT_OK = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_LOST = 3,
	EXIT_OURS_WITH_COMMAND = 125,
};

struct option_row {
	const char *name; /* without the dashes; NULL ends a table */
	char letter;
	const char *value; /* the value's name in --help; NULL for a switch */
	const char *help;
};

struct given_option {
	const struct option_row *row;
	const char *value;
};

/* A parsed command line. */
struct invocation {
	const struct command *command;
	struct given_option *options; /* in the order given */
	size_t n_options;
	char **operands;
	size_t n_operands;
	char **program; /* what follows --, NULL-terminated; or NULL */
	bool json;
	const char *socket_path; /* NULL unless named, by --socket or TRACEDD_SOCKET */
	const char *host;
};

struct command {
	const char *name;
	const char *operands; /* for --help */
	const char *help;
	size_t min_operands, max_operands;
	bool takes_program;
	const struct option_row *options[4]; /* tables; --json and --help are always there */
	/*
	 * Returns an exit status, or a negative errno with `err` set, which main prints.
	 * USAGE_ERROR then gives status 2, and any other errno 1.
	 */
	int (*run)(const struct invocation *call, struct error *err);
};

#define USAGE_ERROR (-EBADRQC)

/* The value given last for this option ("" for a switch), or NULL. */
const char *invocation_option(const struct invocation *call, const char *name);

/* Writes the buffer to stdout and empties it. A closed pipe gives -EPIPE, which main keeps quiet.
 */
_must_check_ int command_print(struct buffer *out, struct error *err);

/*
 * A file named by -o, or stdout for "-". It is written under a temporary name, mode 0600, so that a
 * failure leaves an existing file alone.
 */
struct output_file {
	int fd;
	char *path, *temporary_path;
};

/* A NULL path gives trace-YYYYMMDD-HHMMSS.pftrace. Initialise with { .fd = -1 }. */
_must_check_ int output_file_open(struct output_file *file, const char *path, struct error *err);
_must_check_ int output_file_commit(struct output_file *file, struct error *err);
/* Removes the file unless it was committed. */
void output_file_deinit(struct output_file *file);
