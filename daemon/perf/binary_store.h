/*
 * --keep-binaries: copies of sampled binaries under the state directory, each named by its build
 * id. One background thread copies them, for all sessions, so a session stops without waiting for
 * it. Past the size limit, those that were sampled longest ago are deleted. Any thread may call.
 */
#pragma once

#include "common/elf/build_id.h"
#include "daemon/core/daemon.h"

#define BINARY_STORE_FOLDER ".binaries"
#define BINARY_STORE_QUEUE_MAX 256

extern const struct daemon_service binary_store_service;

struct binary_store;

/* Creates nothing until there is something to keep. NULL when memory is out. */
struct binary_store *binary_store_new(struct jobs *jobs, const char *state_dir, uint64_t max_bytes);
/* Goes on with what is queued for a few seconds at most. */
void binary_store_free(struct binary_store *store);

const char *binary_store_path(const struct binary_store *store);

/* False if that binary has been handed over lately. */
bool binary_store_wants(struct binary_store *store, const struct build_id *id);
/* Takes the descriptor. False if the queue is full. */
bool binary_store_add(struct binary_store *store, const struct build_id *id, int fd);

struct binary_store_counts {
	uint64_t n_kept, n_failed;
};

struct binary_store_counts binary_store_counts(struct binary_store *store);
