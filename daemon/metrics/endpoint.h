/*
 * Serves GET /metrics, and /healthz and /readyz for probes, with libmicrohttpd, from the event
 * loop, on a socket that already listens. The library, which brings a TLS stack with it, is loaded
 * only when there is such a socket.
 */
#pragma once

#include <systemd/sd-event.h>

#include "common/base/buffer.h"
#include "common/base/error.h"

#define ENDPOINT_CONNECTIONS_MAX 32

struct endpoint;
typedef void endpoint_render(void *userdata, struct buffer *out);

/* Takes `listener`, also on failure. /readyz fails with the text at `fault` while there is one. */
_must_check_ int endpoint_new(sd_event *loop, int listener, endpoint_render *render, void *userdata,
			      const char *fault, struct endpoint **ret, struct error *err);
void endpoint_free(struct endpoint *endpoint);
DEFINE_CLEANUP(struct endpoint *, endpoint_free);
