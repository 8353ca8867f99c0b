/* The daemon's own health and its sessions', as metrics. */
#pragma once

#include "common/base/buffer.h"
#include "protos/control.pb-c.h"

/* Only named sessions get series of their own: recordings come and go with their clients. */
void health_put_status(const Tracedd__Status *status, struct buffer *out);

/* This process's CPU time, memory and age, under Prometheus's usual names. */
void health_put_process(uint64_t start_realtime_ns, struct buffer *out);
