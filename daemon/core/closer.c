#include "daemon/core/closer.h"

#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/base/cleanup.h"
#include "common/base/log.h"
#include "daemon/core/apart.h"

#define MEMBER_THREADS_MAX 8
#define MEMBER_FDS_MAX 256
#define LAST_CLOSES_NS (500 * NS_PER_MS)

struct closer {
	struct job_queue *queue;
	struct closing *closings;
	struct log_limit warnings;
};

struct closing {
	struct job job;
	struct closer *closer;
	struct closing *next;
	uid_t user;
	size_t n_fds;
	int fds[];
};

int closer_new(struct jobs *jobs, struct closer **ret, struct error *err)
{
	static const struct job_queue_setup setup = { "tracedd-close", .max_jobs = 16384,
						      .max_threads = 128, .wrap = run_apart };
	_cleanup_free_ struct closer *closer = calloc(1, sizeof(*closer));
	int r = closer ? job_queue_new(jobs, &setup, &closer->queue, err) : error_no_memory(err);
	if (r == 0)
		*ret = take_ptr(closer);
	return r;
}

void closer_free(struct closer *closer)
{
	if (closer)
		job_queue_finish(closer->queue, LAST_CLOSES_NS);
	free(closer);
}

static void close_all(struct job *job)
{
	struct closing *closing = container_of(job, struct closing, job);
	for (size_t i = 0; i < closing->n_fds; i++)
		close(closing->fds[i]);
}

static void on_closed(struct job *job, int code)
{
	struct closing *closing = container_of(job, struct closing, job);
	struct closing **link = &closing->closer->closings;
	while (*link != closing)
		link = &(*link)->next;
	*link = closing->next;
}

/* A member has only so many keys, and therefore threads. This is the least used of them. */
static uint64_t choose_key(const struct closer *closer, uid_t user)
{
	size_t n_uses[MEMBER_THREADS_MAX] = { 0 }, best = 0;
	for (const struct closing *at = closer->closings; at; at = at->next)
		n_uses[at->job.key % MEMBER_THREADS_MAX] += at->user == user;
	for (size_t i = 1; i < MEMBER_THREADS_MAX; i++)
		best = n_uses[i] < n_uses[best] ? i : best;
	return user == 0 ? 0 : (uint64_t)user * MEMBER_THREADS_MAX + best;
}

void closer_take(struct closer *closer, uid_t user, int *fds, size_t n_fds)
{
	size_t n_open = 0;
	for (size_t i = 0; i < n_fds; i++)
		n_open += fds[i] >= 0;
	if (n_open == 0)
		return;

	/* With no memory, the small risk of a wait is better than a certain leak. */
	struct closing *closing = closer ? malloc(sizeof(*closing) + n_open * sizeof(int)) : NULL;
	if (!closing) {
		for (size_t i = 0; i < n_fds; i++)
			closep(&fds[i]);
		return;
	}

	*closing = (struct closing){
		{ close_all, on_closed, job_free, .key = choose_key(closer, user) },
		closer,
		closer->closings,
		user,
	};
	for (size_t i = 0; i < n_fds; i++)
		if (fds[i] >= 0)
			closing->fds[closing->n_fds++] = take_fd(fds[i]);
	if (job_queue_add(closer->queue, &closing->job)) {
		closer->closings = closing;
		return;
	}
	log_limited(&closer->warnings,
		    "descriptors of uid %u stay open: too many wait to be closed", user);
	free(closing);
}

void closer_take_connection(struct closer *closer, uid_t user, int *fd)
{
	int n_unread = 0;
	if (shutdown(*fd, SHUT_RDWR) == 0 && ioctl(*fd, FIONREAD, &n_unread) == 0 && n_unread == 0)
		closep(fd);
	closer_take(closer, user, fd, 1);
}

int closer_check_room(const struct closer *closer, uid_t user, struct error *err)
{
	size_t n_fds = 0;
	for (const struct closing *at = closer->closings; at; at = at->next)
		n_fds += at->user == user ? at->n_fds : 0;
	if (user == 0 || n_fds < MEMBER_FDS_MAX)
		return 0;
	return error_say(err, -EDQUOT,
			 "%zu descriptors that you sent have not closed yet, and the limit is %d; "
			 "mend the file system or the socket that hangs, or use sudo",
			 n_fds, MEMBER_FDS_MAX);
}
