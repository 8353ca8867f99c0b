/* tracedd-unwind: unwinds copied stacks for the daemon, without privileges. See ../protocol.h. */
#include <sys/mman.h>
#include <sys/socket.h>

#include "common/base/text.h"
#include "common/host/confine.h"
#include "daemon/unwind/helper/walk.h"

#define ANSWER_MAX_WORDS (1 + UNWIND_DEPTH_MAX)

static_assert(sizeof(struct unwind_answer) == sizeof(uint64_t), "an answer's header is one word");

/* Not a local, because the signal handler asks it which binary was being read. */
static struct walker walker;

static void die_of_binary(int number)
{
	struct unwind_answer answer = { .fatal_binary = (uint32_t)walker.reading };
	bool told = answer.fatal_binary && write(UNWIND_SOCKET_FD, &answer, sizeof(answer)) > 0;
	_exit(told ? 128 + number : EXIT_FAILURE);
}

/* A binary may be damaged, or be cut short while it is mapped. */
static void catch_crashes(void)
{
	static char stack[64 * KIB];
	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);

	sigset_t blocked;
	sigfillset(&blocked);
	static const int fatal[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT };
	array_foreach(number, fatal) {
		struct sigaction action = { .sa_handler = die_of_binary, .sa_flags = SA_ONSTACK };
		sigaction(*number, &action, NULL);
		sigdelset(&blocked, *number);
	}
	sigdelset(&blocked, SIGTERM);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
}

static bool answer_jobs(const uint8_t *queue, const struct unwind_request *request)
{
	uint64_t reply[UNWIND_REPLY_MAX_BYTES / sizeof(uint64_t)];
	size_t n_words = 0;
	for (uint32_t i = 0; i < request->n_jobs; i++) {
		const struct unwind_job *job = (const void *)(queue + request->job_offsets[i]);
		enum stack_fault fault;
		size_t n_addresses = walker_unwind(&walker, job, reply + n_words + 1, &fault);
		struct unwind_answer answer = { (uint16_t)n_addresses, (uint16_t)fault };
		memcpy(reply + n_words, &answer, sizeof(answer));
		n_words += 1 + n_addresses;

		if (i + 1 == request->n_jobs || n_words + ANSWER_MAX_WORDS > ARRAY_SIZE(reply)) {
			if (write(UNWIND_SOCKET_FD, reply, n_words * sizeof(uint64_t)) < 0)
				return false;
			n_words = 0;
		}
	}
	return true;
}

static bool serve_request(const uint8_t *queue)
{
	struct unwind_request request;
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control;
	struct iovec body = { &request, sizeof(request) };
	struct msghdr message = {
		.msg_iov = &body,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	if (recvmsg(UNWIND_SOCKET_FD, &message, 0) != sizeof(request))
		return false;

	if (CMSG_FIRSTHDR(&message)) {
		_cleanup_close_ int fd = -1;
		memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
		walker_add_binary(&walker, request.binary, fd);
	}
	return answer_jobs(queue, &request);
}

int main(int argc, char **argv)
{
	uint64_t uid, gid;
	if (argc != 4 || !text_equal(argv[1], UNWIND_PROTOCOL) ||
	    !text_to_uint(argv[2], UINT32_MAX - 1, &uid) ||
	    !text_to_uint(argv[3], UINT32_MAX - 1, &gid)) {
		fputs("tracedd-unwind: only the tracedd of the same version runs this program\n",
		      stderr);
		return 2;
	}

	catch_crashes();
	close(STDIN_FILENO);
	close(STDOUT_FILENO);
	struct error err;
	const uint8_t *queue =
		mmap(NULL, UNWIND_QUEUE_BYTES, PROT_READ, MAP_SHARED, UNWIND_QUEUE_FD, 0);
	int r = queue == MAP_FAILED ? error_set(&err, -errno, "mapping its queue")
				    : confine((uid_t)uid, (gid_t)gid, UNWIND_SOCKET_FD, &err);
	if (r < 0) {
		fprintf(stderr, "tracedd-unwind: %s\n", err.text);
		return EXIT_FAILURE;
	}

	close(STDERR_FILENO);
	while (serve_request(queue))
		continue;
	_exit(EXIT_SUCCESS); /* Exit handlers may need system calls that it has given up. */
}
