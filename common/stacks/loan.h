/*
 * How the confined tracectl gets at the files that name frames. It can open none, so it asks the
 * daemon, which lends it a descriptor. Both are of one build, and messages are plain memory.
 */
#pragma once

#include "common/stacks/address_cipher.h"
#include "common/stacks/jit_files.h"
#include "common/stacks/stack_set.h"

/* Set for a process that has the next two descriptors. */
#define LOAN_VARIABLE "TRACECTL_BORROWS"
/* SOCK_SEQPACKET. Reading times out, since the daemon may be held up by a file system. */
#define LOAN_SOCKET_FD 3
/* A file that cannot grow, for a name book of what it has found. The daemon keeps that unread. */
#define LOAN_NOTES_FD 4
#define LOAN_NOTES_MAX_BYTES MIB

enum loan_kind {
	LOAN_JIT_MAP = JIT_MAP,
	LOAN_JIT_DUMP = JIT_DUMP,
	LOAN_BINARY,
	LOAN_DEBUG_FILE,
	LOAN_NOTES, /* what earlier runs have found; it takes no module */
	LOAN_KINDS,
};

struct loan_request {
	uint32_t serial, kind;
	struct module module;
	char path[MODULE_PATH_MAX_BYTES];
};

/* With the descriptor, if there is such a file. Only then, and for a JIT's, is the rest set. */
struct loan {
	uint64_t serial;
	struct jit_process process;
	struct address_key key;
};
