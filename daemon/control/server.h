/* The control socket: who may connect, and how many. */
#pragma once

#include "daemon/core/daemon.h"

/* Listens on daemon->socket_path. */
_must_check_ int control_listen(struct daemon *daemon, struct error *err);
/* Serves one connected socket, which it takes, and ends the loop when that closes. */
_must_check_ int control_serve_one(struct daemon *daemon, int fd, struct error *err);

/* Tells a client, whatever it may ask, why it will not be served. */
void control_refuse_one(int fd, const struct error *err);

/* Takes no more connections or requests. Answers that are owed are still sent. */
void control_stop_accepting(struct control *control);
void control_free(struct control *control, enum teardown how);
