/*
 * Names that were found once, for frames whose files may be gone or out of reach. It is how the
 * confined tracectl leaves its findings with the daemon, and how a user's tracectl asks it for
 * names and is answered. Zero-initialise to start.
 *
 * As bytes it is a run of stack packets. Each sample is an entry: its stack is what one frame
 * stands for, and its length and end are the time for which that holds.
 */
#pragma once

#include "client/symbols/place.h"
#include "common/base/buffer.h"
#include "common/base/reader.h"
#include "common/stacks/stack_set.h"

struct book_entry {
	uint32_t frame; /* without a name */
	uint32_t stack;
	struct time_range valid;
	size_t earlier; /* the number, from 1, of the frame's previous entry */
};

struct name_book {
	struct stack_set set;
	struct book_entry *entries;
	size_t n_entries, capacity;
	size_t *latest, n_latest; /* entries' numbers, by frame */
};

void name_book_deinit(struct name_book *book);

/* No places say that the frame has no name; in a question, that it is wanted. */
void name_book_add(struct name_book *book, const struct module *module, uint64_t offset,
		   struct time_range valid, const struct places *places);

/* False if it has no entry. `ret_valid` is then the time for which it has none. */
bool name_book_find(struct name_book *book, const struct module *module, uint64_t offset,
		    uint64_t ts_ns, struct places *ret, struct time_range *ret_valid);

/* Adds the entries in untrusted bytes, up to any damage. */
void name_book_load(struct name_book *book, struct reader bytes);

/* Appends as many entries as fit in about that many bytes. */
void name_book_put(const struct name_book *book, size_t max_bytes, struct buffer *out);
