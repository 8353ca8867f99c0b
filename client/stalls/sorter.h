/*
 * Sorts any number of small entries in bounded memory. Past SORTER_RUN_ENTRIES, sorted runs go to a
 * temporary file, and are merged as they are read.
 */
#pragma once

#include "common/base/error.h"

#define SORTER_RUN_ENTRIES (32 * (size_t)1024)

/* They are ordered by their words, the first being the most significant. */
struct sorter_entry {
	uint64_t words[4];
};

/* Initialise with { .fd = -1 }. */
struct sorter {
	int fd;
	uint64_t n_stored;
	struct sorter_entry *entries;
	size_t n_entries, capacity;
};

void sorter_deinit(struct sorter *sorter);
_must_check_ int sorter_add(struct sorter *sorter, struct sorter_entry entry, struct error *err);

/* A negative result ends the visits, and is passed on. */
typedef int sorter_visitor(const struct sorter_entry *entry, void *userdata, struct error *err);

/* In order, once. */
_must_check_ int sorter_visit(struct sorter *sorter, sorter_visitor *visit, void *userdata,
			      struct error *err);
