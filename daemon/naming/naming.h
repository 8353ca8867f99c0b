/*
 * Gets frames their names while their files are still there: it has saved traces rewritten, answers
 * clients' questions, and holds the files of processes that stall. The work is a confined
 * tracectl's, within NameCpuPercent=. For the control thread.
 */
#pragma once

#include "daemon/core/daemon.h"

/* Its state is a struct naming. The functions below accept NULL for one that did not start. */
extern const struct daemon_service naming_service;

struct naming;

struct lender *naming_lender(const struct naming *naming);

/* Whether a stack has led into generated code since then. */
bool naming_saw_generated_code(const struct naming *naming, uint64_t since_ns);

/* The process is suspected of a stall, or has had one. */
void naming_hold(struct naming *naming, int32_t pid, bool has_stalled);
/* Suspicions from before that time have been looked into. */
void naming_acquit(struct naming *naming, uint64_t before_ns);

/* Gives a socket, over which a confined tracectl will answer one question of that user. */
_must_check_ int naming_answer(struct naming *naming, uid_t user, struct error *err);
