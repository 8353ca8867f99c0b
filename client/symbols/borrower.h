/* The confined tracectl's end of common/stacks/loan.h. Zero-initialise to start. */
#pragma once

#include "client/symbols/binary.h"
#include "client/symbols/jit_names.h"
#include "client/symbols/name_book.h"
#include "common/stacks/loan.h"

struct borrower {
	uint32_t n_requests, n_unanswered;
};

/* Whether the daemon has started this process so that it may borrow. */
bool borrower_is_wanted(void);

void borrow_binary(struct borrower *borrower, const struct module *module, struct binary *binary);
/* `ret_key` is set if there are names. */
void borrow_jit_names(struct borrower *borrower, const struct module *module,
		      struct jit_names *names, struct address_key *ret_key);
void borrow_notes(struct borrower *borrower, struct name_book *book);

/* Once, at the end. */
void borrower_leave_notes(const struct name_book *book);
