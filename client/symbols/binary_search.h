/*
 * Finds the files of a recorded module. Wherever a candidate comes from, it is used only if its
 * build id is the recorded one, and the size of its code does not contradict that; for a module
 * without an id, if its size and mtime are.
 * Zero-initialise to start.
 */
#pragma once

#include "client/symbols/binary.h"
#include "common/base/buffer.h"

struct binary_search {
	struct interner folders; /* --symbols */
	struct interner stores; /* the recorder's, for --keep-binaries */
	bool use_debuginfod;

	/* Every binary below the folders, listed when first needed. */
	struct listed_binary *listed;
	size_t n_listed, listed_capacity, n_visited;
	bool is_listed;

	struct debuginfod *debuginfod;
};

void binary_search_deinit(struct binary_search *search);

/* Adds what it finds to `binary`. Appends a sentence to `warning` if the user should know more. */
void binary_search_run(struct binary_search *search, const struct module *module,
		       struct binary *binary, struct buffer *warning);

/* A build id may be one that somebody chose, and that every build has. */
bool binary_code_agrees(const struct module *module, int fd);
