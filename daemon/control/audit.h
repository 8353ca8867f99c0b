/*
 * The journal's record of who asked for what. The user database may be a server that is down, so a
 * job looks the user's name up, and the line goes out without the name if that takes long.
 */
#pragma once

#include "daemon/control/connection.h"

void audit(const struct connection *connection, const char *action, const struct session *session);
/* Writes the lines that still wait for a name. */
void audit_finish(struct control *control);
