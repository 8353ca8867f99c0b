/* What a thread was asleep on: a file, a socket, a futex. It is interned in a stack set. */
#pragma once

#include "common/base/buffer.h"
#include "common/stacks/object_kind.h"

/* The indexes of an object's texts. */
enum object_text {
	OBJECT_PATH, /* as its process sees it; of a UNIX socket, with @ if abstract */
	OBJECT_MOUNT,
	OBJECT_FILE_SYSTEM, /* "ext4", "fuse", "nfs4" */
	OBJECT_DISK, /* the whole disk: "nvme0n1", "dm-0" */
	OBJECT_PROTOCOL, /* "tcp", "udp", "unix", "netlink" */
	OBJECT_LOCAL, /* "10.0.0.1:80" or "[::1]:80" */
	OBJECT_PEER,
	OBJECT_TEXTS,
};

/* Interned as plain memory, so it has no padding. What is unknown is 0. */
struct wait_object {
	uint64_t id; /* an inode number; of a futex, a number that tells nothing of its address */
	uint64_t peer_id; /* the inode number of a UNIX socket's other end */
	/* The process at a UNIX socket's other end, or the one that still holds a file's lock. */
	int32_t other_pid;
	uint32_t kind, flags;
	uint32_t texts[OBJECT_TEXTS];
};

static_assert(sizeof(struct wait_object) == 56, "padding");

struct stack_set;

/* "file", "socket" and so on. */
const char *object_kind_name(enum object_kind kind);

/* Appends what people call it: "/var/lib/db.lock", "tcp 10.0.0.2:5432", "pipe 8812". */
void wait_object_describe(const struct stack_set *set, const struct wait_object *object,
			  struct buffer *out);
