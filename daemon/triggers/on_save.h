/* The service that asks systemd to start an instance of the OnSave= unit for each saved trace. */
#pragma once

#include "daemon/core/daemon.h"

extern const struct daemon_service on_save_service;

/* Appends the instance of `template` for a trace's id, escaped so that %I gives the id back. */
_must_check_ int on_save_unit_name(const char *template, const char *id, struct buffer *out,
				   struct error *err);
