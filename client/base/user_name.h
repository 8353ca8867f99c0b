/* Users' names, on a host whose user database may hang. For one thread only. */
#pragma once

#include <sys/types.h>

/* Valid until the next call. NULL if there is none, or once a lookup has taken over a second. */
const char *user_name(uid_t uid);
