/*
 * tracectl's end of a control connection. Calls block. Each response's warnings are printed as it
 * arrives, and a `failure` becomes an error.
 */
#pragma once

#include <sys/types.h>

#include "client/base/command.h"
#include "common/base/wire.h"
#include "protos/control.pb-c.h"

/* Initialise with { .fd = -1 }. `fd` may be polled for the next response. */
struct connection {
	int fd;
	pid_t private_pid; /* of the daemon that was started for this connection, or 0 */
};

enum connection_need {
	NEED_RUNNING_DAEMON,
	NEED_ANY_DAEMON, /* start a private one if none listens at the default path */
	NEED_PRIVATE_DAEMON,
};

_must_check_ int connection_open(struct connection *connection, const struct invocation *call,
				 enum connection_need need, struct error *err);
/* Also waits for a private daemon to clean up and exit. */
void connection_deinit(struct connection *connection);

/* Fills in the request's version. The caller keeps `fds`. */
_must_check_ int connection_send(struct connection *connection, Tracedd__Request *request,
				 const int *fds, size_t n_fds, struct error *err);

/*
 * The next response, for message_free(). `ret_fd` may be NULL; otherwise it gets the descriptor
 * that came with the response, or -1.
 */
_must_check_ int connection_receive(struct connection *connection, Tracedd__Response **ret,
				    int *ret_fd, struct error *err);

/* The next response, which must be of the `expected` kind. */
_must_check_ int connection_expect(struct connection *connection,
				   Tracedd__Response__ResultCase expected, Tracedd__Response **ret,
				   struct error *err);

/* Sends a request and expects its answer. */
_must_check_ int connection_call(struct connection *connection, Tracedd__Request *request,
				 const int *fds, size_t n_fds,
				 Tracedd__Response__ResultCase expected, Tracedd__Response **ret,
				 struct error *err);

/* Asks for the end of this connection's recording. `finished` follows, maybe after `progress`. */
_must_check_ int connection_send_finish(struct connection *connection, struct error *err);

/* One request to the running daemon, with `fd` attached unless it is -1. */
_must_check_ int daemon_ask(const struct invocation *call, Tracedd__Request *request, int fd,
			    Tracedd__Response__ResultCase expected, Tracedd__Response **ret,
			    struct error *err);

/* If a control socket is named, sends our spans and our children's to the endpoint beside it. */
void span_socket_export(const struct invocation *call);
