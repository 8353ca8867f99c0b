/* The datagram socket that any local user may write to. */
#pragma once

#include <sys/un.h>

#include "daemon/core/daemon.h"
#include "daemon/spans/tracker.h"

#define ENDPOINT_BATCH 32

struct endpoint {
	int fd;
	bool is_deep; /* a few flooding sockets cannot fill its queue */
	char path[sizeof(((struct sockaddr_un *)NULL)->sun_path)]; /* @ first if it is abstract */
	uint8_t *room; /* for one batch */
};

/* Its bytes last until the next batch. */
struct datagram {
	struct span_sender sender; /* a pid of 0 is outside our pid namespace */
	const uint8_t *bytes;
	size_t size;
	bool is_whole;
};

/* Adopts the socket that systemd kept, or else makes it. Close it after a failure too. */
_must_check_ int endpoint_open(struct endpoint *endpoint, struct daemon *daemon, struct error *err);
void endpoint_close(struct endpoint *endpoint, enum teardown how);

/*
 * Takes what is waiting, up to a batch. A sender can make this block, by attaching a descriptor
 * that is slow to close, so never call it on the control thread or under a lock.
 */
size_t endpoint_receive(struct endpoint *endpoint, struct datagram ret[static ENDPOINT_BATCH]);
