/*
 * tracedd.h: put a program's own spans on the kernel's timeline. There is nothing to link.
 *
 *	static const struct tracedd_provider shop = { "shop", "3" };
 *
 *	tracedd_begin(&shop, "checkout", request_id);
 *	...
 *	tracedd_end();
 *
 * No call blocks, allocates or changes errno, and without a daemon they do nothing. They are safe
 * in any thread and across fork(), but not in a signal handler.
 *
 * A thread sends each message at once, up to a thousand a second. Beyond that it gathers them, and
 * sends them with its first call a millisecond later, or when it exits. A thread that goes idle
 * after such a burst should call tracedd_flush().
 *
 * It needs Linux, GCC or Clang, and C or C++ with the default feature macros or _DEFAULT_SOURCE.
 */
#ifndef TRACEDD_H
#define TRACEDD_H

#include <errno.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Who is speaking, and which version of what its names mean. It must not change once used. */
struct tracedd_provider {
	const char *name, *version;
};

/* A span on this thread. They nest. `id` names the request, and may be NULL. */
static inline void tracedd_begin(const struct tracedd_provider *provider, const char *name,
				 const char *id);
static inline void tracedd_end(void);

/* A span that may overlap others and finish on another thread: name and id tell which. */
static inline void tracedd_start(const struct tracedd_provider *provider, const char *name,
				 const char *id);
static inline void tracedd_finish(const char *name, const char *id);

static inline void tracedd_instant(const struct tracedd_provider *provider, const char *name);
static inline void tracedd_counter(const struct tracedd_provider *provider, const char *name,
				   int64_t value);

/* Sends what this thread has gathered. Returns 0, or -EAGAIN or why there is no daemon. */
static inline int tracedd_flush(void);

/* The rest is not for use. */

#define TRACEDD_SOCKET_ "/run/tracedd/spans.sock"
#define TRACEDD_BATCH_BYTES_ 8192
#define TRACEDD_MESSAGE_BYTES_ 512 /* the most that one call adds */
#define TRACEDD_SEND_EVERY_NS_ UINT64_C(1000000)
#define TRACEDD_SENDS_SAVED_ 32

struct tracedd_process_ {
	pthread_once_t once;
	pthread_key_t key;
	int fd_plus_one;
	socklen_t address_bytes;
	struct sockaddr_un address;
};

struct tracedd_thread_ {
	time_t absent_at; /* the second in which there was no daemon */
	int absent_errno;
	int is_known;
	long tid;
	unsigned depth, depth_sent;
	unsigned n_messages, n_dropped;
	uint64_t last_ns, may_send_ns;
	const struct tracedd_provider *provider;
	size_t used;
	char batch[TRACEDD_BATCH_BYTES_];
};

/* Weak, so that all the files that include this share one of each. */
extern struct tracedd_process_ tracedd_process_v1_;
extern __thread struct tracedd_thread_ tracedd_thread_v1_;
__attribute__((weak)) struct tracedd_process_ tracedd_process_v1_;
__attribute__((weak)) __thread struct tracedd_thread_ tracedd_thread_v1_;

static inline void tracedd_at_exit_(void)
{
	tracedd_flush();
}

static inline void tracedd_at_thread_exit_(void *unused)
{
	(void)unused;
	tracedd_flush();
	tracedd_thread_v1_.is_known = 0;
}

/* The child leaves its parent's messages alone, and may be about to close every descriptor. */
static inline void tracedd_after_fork_(void)
{
	memset(&tracedd_thread_v1_, 0, offsetof(struct tracedd_thread_, batch));
	if (tracedd_process_v1_.fd_plus_one)
		close(tracedd_process_v1_.fd_plus_one - 1);
	tracedd_process_v1_.fd_plus_one = 0;
}

static inline void tracedd_set_up_(void)
{
	struct tracedd_process_ *process = &tracedd_process_v1_;
	const char *path = getauxval(AT_SECURE) ? NULL : getenv("TRACEDD_SPANS_SOCKET");
	if (!path || !*path)
		path = TRACEDD_SOCKET_;

	size_t length = strlen(path);
	if (length > sizeof(process->address.sun_path))
		length = 0; /* no socket can be there, and each send fails */
	process->address.sun_family = AF_UNIX;
	memcpy(process->address.sun_path, path, length);
	if (*path == '@')
		process->address.sun_path[0] = '\0';
	process->address_bytes = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);

	if (pthread_key_create(&process->key, tracedd_at_thread_exit_) != 0)
		process->key = (pthread_key_t)-1;
	pthread_atfork(NULL, NULL, tracedd_after_fork_);
	atexit(tracedd_at_exit_);
}

static inline int tracedd_socket_(void)
{
	int *shared = &tracedd_process_v1_.fd_plus_one;
	int plus_one = __atomic_load_n(shared, __ATOMIC_RELAXED);
	if (plus_one)
		return plus_one - 1;

	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || __atomic_compare_exchange_n(shared, &plus_one, fd + 1, 0, __ATOMIC_RELAXED,
						  __ATOMIC_RELAXED))
		return fd;
	close(fd);
	return plus_one - 1;
}

static inline void tracedd_empty_(struct tracedd_thread_ *thread)
{
	thread->used = 0;
	thread->n_messages = 0;
	thread->depth_sent = thread->depth;
}

static inline int tracedd_flush(void)
{
	struct tracedd_thread_ *thread = &tracedd_thread_v1_;
	const struct tracedd_process_ *process = &tracedd_process_v1_;
	if (thread->used == 0)
		return thread->absent_at ? -thread->absent_errno : 0;

	int saved = errno, fd = tracedd_socket_(), failure = 0;
	if (fd < 0 ||
	    sendto(fd, thread->batch, thread->used, MSG_DONTWAIT | MSG_NOSIGNAL,
		   (const struct sockaddr *)&process->address, process->address_bytes) < 0)
		failure = errno;
	errno = saved;
	if (failure == EAGAIN || failure == ENOBUFS || failure == ENOMEM)
		return -EAGAIN;

	if (failure == EBADF || failure == ENOTSOCK) /* the program has closed it */
		__atomic_store_n(&tracedd_process_v1_.fd_plus_one, 0, __ATOMIC_RELAXED);
	if (failure)
		thread->depth = 0;
	thread->absent_at = failure ? time(NULL) : 0;
	thread->absent_errno = failure;
	thread->n_dropped = 0;
	tracedd_empty_(thread);
	return -failure;
}

static inline char *tracedd_put_word_(char *at, const char *word)
{
	size_t length = strlen(word);
	memcpy(at, word, length);
	return at + length;
}

/* A field's value ends at a space or a comma, and any text at a line's end. */
static inline char *tracedd_put_text_(char *at, const char *text, size_t max, int is_field)
{
	for (; text && *text && max > 0; text++, max--) {
		int ends_it = *text == '\n' || (is_field && (*text == ' ' || *text == ','));
		*at++ = ends_it ? '_' : *text;
	}
	return at;
}

static inline char *tracedd_put_number_(char *at, uint64_t number)
{
	char digits[20];
	size_t n = 0;
	do
		digits[n++] = (char)('0' + number % 10);
	while (number /= 10);
	while (n > 0)
		*at++ = digits[--n];
	return at;
}

static inline uint64_t tracedd_clock_(clockid_t which)
{
	struct timespec now;
	clock_gettime(which, &now);
	return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

static inline char *tracedd_put_opening_(struct tracedd_thread_ *thread, char *at)
{
	if (!thread->is_known) {
		int saved = errno;
		pthread_once(&tracedd_process_v1_.once, tracedd_set_up_);
		pthread_setspecific(tracedd_process_v1_.key, thread);
		thread->tid = syscall(SYS_gettid);
		thread->tid = thread->tid == getpid() ? 0 : thread->tid;
		thread->is_known = 1;
		errno = saved;
	}

	thread->provider = NULL;
	thread->last_ns = 0;

	/* It tells of our time namespace, in case we have exited when the daemon looks. */
	uint64_t booted_ns = tracedd_clock_(CLOCK_REALTIME) - tracedd_clock_(CLOCK_BOOTTIME);
	at = tracedd_put_number_(tracedd_put_word_(at, "thread,booted="), booted_ns);
	at = tracedd_put_number_(tracedd_put_word_(at, " "), (uint64_t)thread->tid);
	if (thread->n_dropped)
		at = tracedd_put_number_(tracedd_put_word_(at, "\ndropped,value="),
					 thread->n_dropped);
	return tracedd_put_word_(at, "\n");
}

static inline int tracedd_is_absent_(void)
{
	return tracedd_thread_v1_.absent_at && tracedd_thread_v1_.absent_at == time(NULL);
}

/* Writes a line up to its last field, and returns where to go on. */
static inline char *tracedd_open_line_(const struct tracedd_provider *provider, const char *verb,
				       const char *id)
{
	struct tracedd_thread_ *thread = &tracedd_thread_v1_;
	if (thread->used > TRACEDD_BATCH_BYTES_ - TRACEDD_MESSAGE_BYTES_ &&
	    tracedd_flush() == -EAGAIN) {
		thread->n_dropped += thread->n_messages;
		tracedd_empty_(thread);
	}
	char *at = thread->batch + thread->used;
	if (thread->used == 0)
		at = tracedd_put_opening_(thread, at);

	if (provider && provider != thread->provider) {
		at = tracedd_put_word_(at, "provider,version=");
		at = tracedd_put_word_(tracedd_put_text_(at, provider->version, 32, 1), " ");
		at = tracedd_put_word_(tracedd_put_text_(at, provider->name, 64, 0), "\n");
		thread->provider = provider;
	}

	uint64_t now_ns = tracedd_clock_(CLOCK_BOOTTIME);
	at = tracedd_put_word_(tracedd_put_word_(at, verb), ",ts=+");
	at = tracedd_put_number_(at, now_ns - thread->last_ns);
	thread->last_ns = now_ns;
	return id ? tracedd_put_text_(tracedd_put_word_(at, ",id="), id, 64, 1) : at;
}

static inline void tracedd_close_line_(char *at, const char *name)
{
	struct tracedd_thread_ *thread = &tracedd_thread_v1_;
	if (name)
		at = tracedd_put_text_(tracedd_put_word_(at, " "), *name ? name : "?", 200, 0);
	*at++ = '\n';
	thread->used = (size_t)(at - thread->batch);
	thread->n_messages++;

	/* The daemon would take a span whose end we held back for one that is stuck. */
	if (thread->last_ns < thread->may_send_ns && thread->depth >= thread->depth_sent)
		return;

	uint64_t saved_ns = TRACEDD_SENDS_SAVED_ * TRACEDD_SEND_EVERY_NS_;
	if (thread->may_send_ns + saved_ns < thread->last_ns)
		thread->may_send_ns = thread->last_ns - saved_ns;
	if (thread->may_send_ns <= thread->last_ns)
		thread->may_send_ns += TRACEDD_SEND_EVERY_NS_;
	thread->depth_sent = thread->depth;
	tracedd_flush();
}

static inline void tracedd_begin(const struct tracedd_provider *provider, const char *name,
				 const char *id)
{
	if (tracedd_is_absent_())
		return;
	char *at = tracedd_open_line_(provider, "begin", id);
	tracedd_thread_v1_.depth++;
	tracedd_close_line_(at, name ? name : "");
}

static inline void tracedd_end(void)
{
	/* Without looking at the clock: no daemon has heard the begin. */
	if (tracedd_thread_v1_.absent_at && tracedd_thread_v1_.depth == 0)
		return;
	char *at = tracedd_open_line_(NULL, "end", NULL);
	if (tracedd_thread_v1_.depth > 0)
		tracedd_thread_v1_.depth--;
	tracedd_close_line_(at, NULL);
}

static inline void tracedd_start(const struct tracedd_provider *provider, const char *name,
				 const char *id)
{
	if (!tracedd_is_absent_())
		tracedd_close_line_(tracedd_open_line_(provider, "start", id), name);
}

static inline void tracedd_finish(const char *name, const char *id)
{
	if (!tracedd_is_absent_())
		tracedd_close_line_(tracedd_open_line_(NULL, "finish", id), name);
}

static inline void tracedd_instant(const struct tracedd_provider *provider, const char *name)
{
	if (!tracedd_is_absent_())
		tracedd_close_line_(tracedd_open_line_(provider, "instant", NULL), name);
}

static inline void tracedd_counter(const struct tracedd_provider *provider, const char *name,
				   int64_t value)
{
	if (tracedd_is_absent_())
		return;
	char *at = tracedd_open_line_(provider, "counter", NULL);
	at = tracedd_put_word_(at, value < 0 ? ",value=-" : ",value=");
	at = tracedd_put_number_(at, value < 0 ? -(uint64_t)value : (uint64_t)value);
	tracedd_close_line_(at, name);
}

#ifdef __cplusplus
}
#endif
#endif
