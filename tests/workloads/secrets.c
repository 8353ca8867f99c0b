/*
 * Has things that must not reach a trace: it waits on a mutex, runs generated code and sends a
 * message. It prints the addresses of the mutex, the code, a function, the C library and its stack.
 * Two more threads wait as condition variables do, which must not be taken for a mutex.
 */
#include <linux/futex.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Counts its argument down to zero. */
#ifdef __aarch64__
static const unsigned count_down[] = { 0xf1000400, 0x54ffffe1, 0xd65f03c0 };
#else
static const unsigned char count_down[] = { 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3 };
#endif

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int messages[2];

__attribute__((noinline)) static void *take_lock(void *unused)
{
	char text[64];
	pthread_setname_np(pthread_self(), "taker");
	if (read(messages[0], text, sizeof(text)) > 0)
		pthread_mutex_lock(&lock);
	return NULL;
}

/* As musl's condition variables wait. */
static void *wait_on_own_frame(void *unused)
{
	int word = 2;
	pthread_setname_np(pthread_self(), "on-frame");
	syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, word, &(struct timespec){ 0, 300000000 });
	return NULL;
}

/* As Rust's do after their second signal. The process's exit ends the wait. */
static void *wait_on_counter(void *unused)
{
	static int counter = 2;
	pthread_setname_np(pthread_self(), "on-counter");
	syscall(SYS_futex, &counter, FUTEX_WAIT_BITSET_PRIVATE, counter, NULL, NULL,
		FUTEX_BITSET_MATCH_ANY);
	return NULL;
}

static void run_for_a_second(void (*code)(long))
{
	for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC;)
		code(10000000);
}

int main(void)
{
	static const char message[] = "the password is swordfish";
	char *code =
		mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON, -1, 0);
	pthread_t thread, idler;
	pthread_mutex_lock(&lock);
	if (code == MAP_FAILED || pipe(messages) < 0 ||
	    pthread_create(&thread, NULL, take_lock, NULL) ||
	    pthread_create(&idler, NULL, wait_on_own_frame, NULL) ||
	    pthread_create(&idler, NULL, wait_on_counter, NULL))
		return 1;
	memcpy(code, count_down, sizeof(count_down));
	__builtin___clear_cache(code, code + sizeof(count_down));

	usleep(300000);
	if (write(messages[1], message, sizeof(message)) < 0)
		return 1;
	run_for_a_second((void (*)(long))code);
	pthread_mutex_unlock(&lock);
	pthread_join(thread, NULL);
	printf("%p %p %p %p %p\n", (void *)&lock, (void *)code, (void *)take_lock, (void *)read,
	       (void *)&thread);
	return 0;
}
