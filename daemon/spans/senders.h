/* What the tracker knows: users, their processes and threads, and the spans open in them. */
#pragma once

#include "common/base/id_map.h"
#include "daemon/spans/tracker.h"

struct sender_user {
	uid_t uid;
	double credit; /* in messages; work that cannot be foreseen may overdraw it */
	uint64_t credited_ns;
	size_t size_bytes, n_processes;
	struct open_span *oldest, *newest; /* of its asynchronous spans */
};

struct sender_process {
	struct sender_user *user;
	int32_t pid;
	struct id_map threads; /* by the id that the process itself uses */
	struct id_map async; /* by a hash of name and id */
	uint64_t n_dropped, dropped_ns; /* and not yet reported */
	bool is_abandoned; /* nothing has been opened since its last loss */
	uint64_t heard_ns, dead_ns;
	uint64_t clock_offset_ns, clock_checked_ns; /* the second is 0 if the first is unknown */
};

struct sender_thread {
	int32_t own_tid, tid;
	struct open_span *innermost;
	uint64_t depth,
		n_refused; /* the begins that were not kept and whose ends are yet to come */
	uint64_t last_ns, heard_ns, dead_ns;
};

struct open_span {
	struct span_record record;
	bool only_ended; /* its finish overtook its start, which another thread still holds */
	struct sender_process *process;
	struct open_span *earlier,
		*later; /* on its thread, or among its user's asynchronous ones */
	uint64_t key;
	size_t size_bytes;
	char strings[];
};

struct senders {
	struct id_map users, processes;
	size_t size_bytes;
};

/* The functions that add something give NULL past a limit on memory. */

struct sender_process *senders_add_process(struct senders *senders, int32_t pid, uid_t uid);
/* With its threads. Its spans must be gone. */
void senders_remove_process(struct senders *senders, struct sender_process *process);
/* Keeps a user who has been busy lately, so that a new process brings no new credit. */
void senders_forget_users(struct senders *senders, uint64_t idle_since_ns);

struct sender_thread *senders_add_thread(struct senders *senders, struct sender_process *process,
					 int32_t own_tid);
void senders_remove_thread(struct senders *senders, struct sender_process *process,
			   struct sender_thread *thread);

/* Copies the record and its strings. `thread` is NULL for an asynchronous span. */
struct open_span *senders_add_span(struct senders *senders, struct sender_process *process,
				   struct sender_thread *thread, const struct span_record *record);
/* Of a thread's spans, only the innermost. */
void senders_remove_span(struct senders *senders, struct sender_thread *thread,
			 struct open_span *open);
struct open_span *sender_find_async(const struct sender_process *process, const struct span *span);

/* Whether one more span or thread, however long its name, is sure to fit. */
bool senders_have_room(const struct senders *senders, const struct sender_user *user);

/* The values of a map as a heap array that ends with NULL, for removing while walking; or NULL. */
void **id_map_values(const struct id_map *map);
