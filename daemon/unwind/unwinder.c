#include "daemon/unwind/unwinder.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/log.h"

#define JOBS_MAX 8192
#define BANNED_MAX 256
#define RESTART_DELAY_NS (500 * NS_PER_MS)
#define SILENCE_MAX_NS (10 * NS_PER_S)
/* A fresh helper lets go of binaries that have been deleted, and of what libdw has cached. */
#define HELPER_LIFE_NS (600 * NS_PER_S)

struct queued_job {
	void *cookie;
	uint64_t start, end; /* in the queue, counted without wrapping */
};

struct unwinder {
	struct helper_program program;
	unwinder_done *done;
	void *userdata;

	struct helper_process helper;
	uint64_t generation, n_crashes;
	uint64_t started_ns, restart_ns, heard_ns;
	struct interner binaries, banned;
	struct log_limit log_limit;

	int queue_fd;
	uint8_t *queue;
	/* Jobs counted from the start: answered <= sent <= submitted; and answered <= wanted. */
	uint64_t answered, sent, submitted, wanted;
	struct queued_job jobs[JOBS_MAX];
};

int unwinder_new(const struct helper_program *program, unwinder_done *done, void *userdata,
		 struct unwinder **ret, struct error *err)
{
	_cleanup_close_ int fd = memfd_create("unwind-queue", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0 || ftruncate(fd, UNWIND_QUEUE_BYTES) < 0)
		return error_set(err, -errno, "making the unwinder's queue");
	void *queue = mmap(NULL, UNWIND_QUEUE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (queue == MAP_FAILED)
		return error_set(err, -errno, "mapping the unwinder's queue");

	int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL;
	struct unwinder *unwinder =
		fcntl(fd, F_ADD_SEALS, seals) == 0 ? calloc(1, sizeof(*unwinder)) : NULL;
	if (!unwinder) {
		int r = error_set(err, -errno, "setting up the unwinder's queue");
		munmap(queue, UNWIND_QUEUE_BYTES);
		return r;
	}
	unwinder->program = *program;
	unwinder->done = done;
	unwinder->userdata = userdata;
	unwinder->queue_fd = take_fd(fd);
	unwinder->queue = queue;
	*ret = unwinder;
	return 0;
}

void unwinder_free(struct unwinder *unwinder)
{
	if (!unwinder)
		return;
	assert(!unwinder_oldest(unwinder));
	helper_process_end(&unwinder->helper);
	munmap(unwinder->queue, UNWIND_QUEUE_BYTES);
	close(unwinder->queue_fd);
	interner_deinit(&unwinder->binaries);
	interner_deinit(&unwinder->banned);
	free(unwinder);
}

int unwinder_fd(const struct unwinder *unwinder)
{
	return unwinder->helper.pid ? unwinder->helper.socket_fd : -1;
}

uint64_t unwinder_generation(const struct unwinder *unwinder)
{
	return unwinder->helper.pid ? unwinder->generation : 0;
}

uint64_t unwinder_n_crashes(const struct unwinder *unwinder)
{
	return unwinder->n_crashes;
}

void *unwinder_oldest(const struct unwinder *unwinder)
{
	return unwinder->wanted < unwinder->submitted
		       ? unwinder->jobs[unwinder->wanted % JOBS_MAX].cookie
		       : NULL;
}

static void finish_oldest(struct unwinder *unwinder, const uint64_t *addresses, size_t n_addresses,
			  enum stack_fault fault)
{
	void *cookie = unwinder->jobs[unwinder->wanted++ % JOBS_MAX].cookie;
	unwinder->done(unwinder->userdata, cookie, addresses, n_addresses, fault);
}

void unwinder_abandon(struct unwinder *unwinder)
{
	while (unwinder->wanted < unwinder->submitted)
		finish_oldest(unwinder, NULL, 0, STACK_NOT_UNWOUND);
}

static int end_helper(struct unwinder *unwinder)
{
	int status = helper_process_end(&unwinder->helper);
	unwinder_abandon(unwinder);
	unwinder->answered = unwinder->sent = unwinder->submitted;
	interner_deinit(&unwinder->binaries);
	return status;
}

static void give_up_on_helper(struct unwinder *unwinder, const char *what)
{
	int status = end_helper(unwinder);
	log_limited(&unwinder->log_limit,
		    "the stack unwinder %s (%s %d); samples keep only their kernel stack and leaf "
		    "until it is back",
		    what, WIFSIGNALED(status) ? "signal" : "status",
		    WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
	unwinder->n_crashes++;
	unwinder->restart_ns = clock_read_ns(CLOCK_MONOTONIC) + RESTART_DELAY_NS;
}

static void start_helper(struct unwinder *unwinder, uint64_t now_ns)
{
	struct error err;
	unwinder->generation++;
	unwinder->started_ns = unwinder->heard_ns = now_ns;
	if (helper_process_start(&unwinder->helper, &unwinder->program, unwinder->queue_fd, &err) <
	    0) {
		log_limited(&unwinder->log_limit, "%s", err.text);
		unwinder->restart_ns = now_ns + RESTART_DELAY_NS;
	}
}

static bool send_request(const struct unwinder *unwinder, struct unwind_request *request, int fd)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control = { .bytes = { 0 } };
	struct iovec body = { request, sizeof(*request) };
	struct msghdr message = { .msg_iov = &body, .msg_iovlen = 1 };
	if (fd >= 0) {
		control.header.cmsg_len = CMSG_LEN(sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	return sendmsg(unwinder->helper.socket_fd, &message, MSG_NOSIGNAL) >= 0;
}

static void send_jobs(struct unwinder *unwinder)
{
	while (unwinder->sent < unwinder->submitted) {
		struct unwind_request request = {
			.n_jobs = MIN(unwinder->submitted - unwinder->sent, UNWIND_BATCH_MAX),
		};
		for (uint32_t i = 0; i < request.n_jobs; i++)
			request.job_offsets[i] =
				unwinder->jobs[(unwinder->sent + i) % JOBS_MAX].start %
				UNWIND_QUEUE_BYTES;
		if (!send_request(unwinder, &request, -1))
			return;
		unwinder->sent += request.n_jobs;
	}
}

static void ban(struct unwinder *unwinder, uint32_t number)
{
	const struct interned *key = interner_get(&unwinder->binaries, number);
	if (unwinder->banned.n_items == BANNED_MAX)
		interner_deinit(&unwinder->banned);
	if (key)
		interner_add(&unwinder->banned, key->bytes, key->size, NULL);
}

/* False if the helper cannot go on. */
static bool take_reply(struct unwinder *unwinder, struct reader reply)
{
	while (reader_left(&reply) > 0) {
		size_t n_addresses = reader_u16(&reply);
		enum stack_fault fault = reader_u16(&reply);
		uint32_t fatal_binary = reader_u32(&reply);
		const void *addresses = reader_bytes(&reply, n_addresses * sizeof(uint64_t));
		if (fatal_binary)
			ban(unwinder, fatal_binary);
		if (fatal_binary || reader_failed(&reply) || n_addresses > UNWIND_DEPTH_MAX ||
		    fault > STACK_TOO_DEEP || unwinder->answered == unwinder->sent)
			return false;
		if (unwinder->answered++ == unwinder->wanted)
			finish_oldest(unwinder, addresses, n_addresses, fault);
	}
	return true;
}

static bool take_replies(struct unwinder *unwinder, uint64_t now_ns)
{
	uint64_t reply[UNWIND_REPLY_MAX_BYTES / sizeof(uint64_t)];
	for (;;) {
		ssize_t size = recv(unwinder->helper.socket_fd, reply, sizeof(reply), 0);
		if (size < 0 && (errno == EAGAIN || errno == EINTR))
			return true;
		if (size <= 0 || !take_reply(unwinder, reader_over(reply, (size_t)size)))
			return false;
		unwinder->heard_ns = now_ns;
	}
}

void unwinder_run(struct unwinder *unwinder)
{
	uint64_t now_ns = clock_read_ns(CLOCK_MONOTONIC);
	if (unwinder->helper.pid) {
		send_jobs(unwinder);
		if (!take_replies(unwinder, now_ns))
			give_up_on_helper(unwinder, "has crashed");
		else if (unwinder->answered == unwinder->submitted)
			unwinder->heard_ns = now_ns;
		else if (now_ns > unwinder->heard_ns + SILENCE_MAX_NS)
			give_up_on_helper(unwinder, "hung, and was killed");
	}
	if (unwinder->helper.pid && unwinder->answered == unwinder->submitted &&
	    (now_ns > unwinder->started_ns + HELPER_LIFE_NS ||
	     unwinder->binaries.n_items == UNWIND_BINARIES_MAX))
		end_helper(unwinder);
	if (!unwinder->helper.pid && now_ns >= unwinder->restart_ns)
		start_helper(unwinder, now_ns);
}

int unwinder_find_binary(const struct unwinder *unwinder, const void *key, size_t key_bytes)
{
	const struct interned *known = interner_find(&unwinder->binaries, key, key_bytes);
	if (known)
		return (int)known->id;
	return interner_find(&unwinder->banned, key, key_bytes) ? 0 : -ENOENT;
}

int unwinder_add_binary(struct unwinder *unwinder, const void *key, size_t key_bytes, int fd)
{
	struct unwind_request request = { .binary = (uint32_t)unwinder->binaries.n_items + 1 };
	if (!unwinder->helper.pid || request.binary > UNWIND_BINARIES_MAX ||
	    !send_request(unwinder, &request, fd) ||
	    !interner_add(&unwinder->binaries, key, key_bytes, NULL))
		return -EAGAIN;
	return (int)request.binary;
}

struct unwind_job *unwinder_reserve(struct unwinder *unwinder, size_t n_regions, size_t stack_bytes)
{
	size_t size = sizeof(struct unwind_job) + n_regions * sizeof(struct unwind_region) +
		      ((stack_bytes + 7) & ~(size_t)7);
	uint64_t n_queued = unwinder->submitted - unwinder->answered;
	if (!unwinder->helper.pid || n_queued == JOBS_MAX)
		return NULL;

	/* An empty queue starts over, so that a helper that keeps up touches little of it. */
	uint64_t tail = n_queued ? unwinder->jobs[unwinder->answered % JOBS_MAX].start : 0;
	uint64_t start = n_queued ? unwinder->jobs[(unwinder->submitted - 1) % JOBS_MAX].end : 0;
	if (start % UNWIND_QUEUE_BYTES + size > UNWIND_QUEUE_BYTES)
		start += UNWIND_QUEUE_BYTES - start % UNWIND_QUEUE_BYTES;
	if (start + size - tail > UNWIND_QUEUE_BYTES)
		return NULL;

	unwinder->jobs[unwinder->submitted % JOBS_MAX] =
		(struct queued_job){ .start = start, .end = start + size };
	struct unwind_job *job = (void *)(unwinder->queue + start % UNWIND_QUEUE_BYTES);
	job->n_regions = (uint32_t)n_regions;
	job->stack_bytes = (uint32_t)stack_bytes;
	return job;
}

void unwinder_submit(struct unwinder *unwinder, void *cookie)
{
	unwinder->jobs[unwinder->submitted++ % JOBS_MAX].cookie = cookie;
	if (unwinder->submitted - unwinder->sent >= UNWIND_BATCH_MAX)
		send_jobs(unwinder);
}
