/*
 * Asks this host's daemon for names that only it can find: those of hidden addresses, and of files
 * that are in a container or gone. A question and its answer are name books. Set the first two
 * fields, and zero the rest.
 */
#pragma once

#include "client/base/command.h"
#include "client/symbols/name_book.h"
#include "common/trace/trace_file.h"

/* Of a question, and of an answer. */
#define ASKED_MAX_BYTES (64 * MIB)

struct asker {
	const struct invocation *call;
	const struct trace_file *file;

	struct stack_set frames; /* all of the file's, once they are needed */
	bool has_frames, has_given_up;
	uint64_t spent_ns;
};

void asker_deinit(struct asker *asker);

/* Adds to `book` what the daemon knows of the file's frames in that module. Failures are quiet. */
void asker_ask(struct asker *asker, const struct module *module, struct name_book *book);

/* Adds every frame of a trace to the set. */
void trace_gather_frames(const struct trace_file *file, struct stack_set *set);

/* Reads a question or an answer, up to the end of the stream. False if that fails. */
bool name_book_receive(struct name_book *book, int fd);
