/* What the spool's own files share. */
#pragma once

#include <limits.h>
#include <pthread.h>

#include "daemon/store/spool.h"

#define SUFFIX ".pftrace"
#define UNFINISHED_SUFFIX ".unfinished"
#define REPLACEMENT_SUFFIX ".replacement"

/* The room of a file that is being written. */
struct reservation {
	char id[SPOOL_ID_BYTES];
	uint64_t size_bytes;
};

struct spool {
	char *root;
	uint64_t last_id_ms;
	pthread_mutex_t reading; /* over `readers`; never held while waiting for the disk */
	struct spool_reader *readers;
	pthread_mutex_t making_room; /* over the rest */
	struct reservation *reservations;
	size_t n_reservations, capacity;
};

bool spool_same_session(const char *a, const char *b);
void spool_folder_path(const struct spool *spool, const char *id, char ret[static PATH_MAX]);
void spool_hidden_path(const struct spool *spool, const char *id, const char *suffix,
		       char ret[static PATH_MAX]);

typedef int (*spool_visitor)(int dir_fd, const char *session, const char *name, void *userdata);
/* Every name in the folder of that session, or with NULL of all. */
int spool_visit(const struct spool *spool, const char *only, spool_visitor visit, void *userdata);

/* With `making_room` held. */
int spool_make_room(const struct spool *spool, const char *id, struct spool_size size,
		    const struct spool_limits *limits, struct error *err);
