/* The daemon's own health and its sessions', as metrics. */
#pragma once

#include "common/base/buffer.h"
#include "daemon/core/daemon.h"

/* Only named sessions get series of their own: recordings come and go with their clients. */
void health_put_status(const Tracedd__Status *status, struct buffer *out);

/* What the control thread and the jobs have had to wait for. */
void health_put_threads(const struct daemon *daemon, struct buffer *out);

/* This process's CPU time, memory and age, under Prometheus's usual names. */
void health_put_process(uint64_t start_realtime_ns, struct buffer *out);
