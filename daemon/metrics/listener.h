/* The endpoint's socket, where no socket unit provides it. */
#pragma once

#include "common/base/error.h"

/*
 * Listens on "127.0.0.1:9654", "[::1]:9654", or ":9654" for every address, and gives the
 * descriptor. -EINVAL is a malformed address. Names are refused, since looking one up may wait.
 */
_must_check_ int listener_open(const char *address, struct error *err);
