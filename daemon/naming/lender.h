/*
 * The daemon's end of common/stacks/loan.h. It opens the files that name frames, checks whose they
 * are, and reads no more of one than a build id. Files are opened in jobs, so one that hangs costs
 * the borrower a wait and nobody else anything. Any thread may call, unless a function says not.
 */
#pragma once

#include "common/stacks/loan.h"
#include "daemon/jobs/jobs.h"
#include "daemon/naming/held_files.h"

#define LENDER_NOTES_MAX_BYTES (2 * MIB)

/* Whom the names are for. A request may be forged, but these may not. */
struct loan_terms {
	uid_t user; /* a member gets only binaries that are public or their own */
	bool is_asked; /* the frames come from a client, rather than from a trace of ours */
	bool is_other_boot; /* its pids mean nothing */
	bool is_local_only; /* nothing on a file system that needs a server */
};

struct lender;

/* For the control thread, which gives it up with lender_close(). `store` may be NULL. */
_must_check_ int lender_new(struct jobs *jobs, struct seen_code *seen, const char *store,
			    struct lender **ret, struct error *err);
void lender_close(struct lender *lender);

/* For a job that may outlive that. Both accept NULL. */
struct lender *lender_ref(struct lender *lender);
void lender_unref(struct lender *lender);

/* Takes a request from the socket, and answers it in a job. Gives what it was for, or 0. */
uint64_t lender_serve(struct lender *lender, int socket_fd, struct loan_terms terms);
/* A borrower has died of that. It is not lent again for an hour. */
void lender_ban(struct lender *lender, uint64_t loan);

/* Keeps what a borrower has written to its LOAN_NOTES_FD, in place of the oldest notes. */
void lender_keep_notes(struct lender *lender, int fd);

struct held_files *lender_held(struct lender *lender);

/* For the control thread: held_files_fill() in a job, and then `then` if it has found a map. */
void lender_fill(struct lender *lender, int32_t pid, void (*then)(void *userdata), void *userdata);
void lender_release_ended(struct lender *lender);
