/*
 * Reads threads from /proc on the threads of a job queue. Three of its files can wait without end:
 * `stat` for an exec that is stuck, `cmdline` for the process's mmap lock or its pages, and
 * `cgroup` for the lock of all cgroups. A read that does so is left behind, with what the sighting
 * has by then; another thread goes on with the batch, and nobody tries that read again until it
 * returns. For the control thread.
 */
#pragma once

#include "daemon/jobs/jobs.h"
#include "daemon/tasks/proc.h"

enum sighting_part {
	SEEN_GONE = 1 << 0, /* with neither this nor the next, nothing could be learnt */
	SEEN_STAT = 1 << 1,
	SEEN_STATUS = 1 << 2,
	SEEN_CGROUP = 1 << 3,
	SEEN_CMDLINE = 1 << 4,
	SEEN_END = 1 << 5,
};

struct question {
	int32_t tid;
	bool with_cmdline;
	/* If it has a name here, and still is that task with that name, `stat` is enough. */
	uint64_t known_start_ns;
	char known_name[TASK_COMM_BYTES];

	/* The asker's own. */
	unsigned purpose;
	uint64_t from_ns, to_ns, since_ns, vouched_ns;
};

/* Only the fields of its `parts` are set. The texts last as long as the batch. */
struct sighting {
	unsigned parts;
	uint64_t began_ns, read_ns; /* `stat` was read between these */
	struct proc_stat stat;
	struct proc_status status;
	const char *cgroup; /* NULL without the unified hierarchy */
	const char *cmdline;
	size_t cmdline_bytes;
};

struct questions {
	struct question *items;
	size_t n, capacity;
};

/* Shared by all sessions. Where it is NULL, a batch is read at once, by the caller. */
struct proc_reader;
_must_check_ int proc_reader_new(struct jobs *jobs, struct proc_reader **ret, struct error *err);
void proc_reader_free(struct proc_reader *reader);
bool proc_reader_waits_for_cgroups(struct proc_reader *reader);

struct batch;

/* Takes the questions, and leaves them empty. NULL when memory is out. */
struct batch *batch_new(struct proc_reader *reader, struct questions *questions);
/* Asks the same of every thread of the machine. */
struct batch *batch_new_for_all(struct proc_reader *reader, const struct question *question);
void batch_free(struct batch *batch);

/* Keeps it going, and waits for its end until that time, which may be past. */
void batch_wait(struct batch *batch, uint64_t until_ns);
/* The next answer, in the order of the questions, if it was there by that time. */
const struct question *batch_take(struct batch *batch, uint64_t by_ns, struct sighting *ret);
/* Those whose answers have not been taken; NULL past the last. */
const struct question *batch_peek(const struct batch *batch, size_t index);
bool batch_is_used_up(const struct batch *batch);
