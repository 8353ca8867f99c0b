/* Hands what the BPF programs take for signs of stalls to each listener. For the control thread. */
#pragma once

#include "daemon/bpf/sched_object.h"
#include "daemon/bpf/stall_sign.h"

struct sign_listener {
	uint64_t min_ns; /* the shortest stall that it cares about */
	void (*take)(struct sign_listener *listener, const struct stall_sign *sign);
	struct sign_listener *next;
};

/* Zero it and set `object`. The programs run while there is a listener. */
struct signs {
	struct sched_object *object;
	struct sign_listener *listeners;
	struct ring_buffer *ring;
	struct bpf_link *scan, *exit;
	uint64_t next_scan_ns;
};

_must_check_ int signs_listen(struct signs *signs, struct sign_listener *listener,
			      struct error *err);
void signs_leave(struct signs *signs, struct sign_listener *listener);

/* These need a listener. */
void signs_collect(struct signs *signs);
/* Since the programs were loaded, for lack of room in their ring. */
uint64_t signs_count_lost(const struct signs *signs);
