/* A command of tracectl is a row: parsing, validation and --help all read the same one. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/control/option_row.h"

enum exit_status {
	EXIT_OK = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_LOST = 3,
	EXIT_OURS_WITH_COMMAND = 125,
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

	/* Gives a socket for a question to the daemon (client/symbols/asker.h), or -1. May be NULL.
	 */
	int (*request_names)(const struct invocation *call);
	struct connection *connection; /* for that, if one is open already */
};

struct command {
	const char *name;
	const char *operands; /* for --help */
	const char *help;
	const char *details; /* more for --help, already broken into lines; may be NULL */
	size_t min_operands, max_operands;
	bool takes_program;
	bool takes_host;
	const struct option_row *options[6]; /* tables; --json and --help are always there */
	/*
	 * Returns an exit status, or a negative errno with `err` set, which main prints.
	 * USAGE_ERROR then gives status 2, and any other errno 1.
	 */
	int (*run)(const struct invocation *call, struct error *err);
};

#define USAGE_ERROR (-EBADRQC)

/* The value given last for this option ("" for a switch), or NULL. */
const char *invocation_option(const struct invocation *call, const char *name);

/*
 * Writes the buffer to stdout and empties it. A closed pipe gives -EPIPE, which main keeps quiet.
 */
_must_check_ int command_print(struct buffer *out, struct error *err);

/*
 * A file named by -o, or stdout for "-". It gets its name only when it is committed, so a failure
 * leaves an existing file alone. Its mode is 0600. Devices and pipes are written in place.
 */
struct output_file {
	int fd;
	char *path; /* for people; a default name may still change until the file is published */
	char *target_path; /* the name that it is yet to get, or NULL */
	char *temporary_path; /* NULL where the file system lets it go without a name meanwhile */
	bool has_default_name;
	bool is_replaceable; /* a regular file, which is not written in place */
};

/* A NULL path gives trace-YYYYMMDD-HHMMSS.pftrace. Initialise with { .fd = -1 }. */
_must_check_ int output_file_open(struct output_file *file, const char *path, struct error *err);
/* Gives the file its name and leaves it open: from here on it is kept, whatever happens. */
_must_check_ int output_file_publish(struct output_file *file, struct error *err);
/* Publishes and closes. */
_must_check_ int output_file_commit(struct output_file *file, struct error *err);
/* Removes the file unless it was published. */
void output_file_deinit(struct output_file *file);
bool output_file_is_stdout(const struct output_file *file);
