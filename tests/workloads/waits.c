/*
 * Waits of known lengths. The main thread sleeps for 300 ms under known_sleep(), then 5 ms at a
 * time under short_naps(), then waits under wait_for_lock() for a lock that the thread "holder"
 * releases under hold_lock(). It prints how long the two long waits took, in nanoseconds.
 * With an argument, it then sleeps for good under wait_forever().
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define SEPARATE __attribute__((noinline, noclone))
#define STAY() __asm__ volatile("" ::: "memory")

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int is_held, is_wanted;

static long long now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* The C library keeps no frame pointers, which hides its direct callers: these three. */
SEPARATE static void nap(long ms)
{
	nanosleep(&(struct timespec){ ms / 1000, ms % 1000 * 1000000 }, NULL);
	STAY();
}

SEPARATE static void take(void)
{
	pthread_mutex_lock(&lock);
	STAY();
}

SEPARATE static void give(void)
{
	pthread_mutex_unlock(&lock);
	STAY();
}

SEPARATE void known_sleep(void)
{
	nap(300);
	STAY();
}

SEPARATE void short_naps(void)
{
	for (int i = 0; i < 10; i++)
		nap(5);
}

SEPARATE void wait_for_lock(void)
{
	take();
	give();
	STAY();
}

SEPARATE void wait_forever(void)
{
	for (;;)
		nap(1000000);
}

SEPARATE void *hold_lock(void *unused)
{
	pthread_setname_np(pthread_self(), "holder");
	take();
	is_held = 1;
	while (!is_wanted)
		nap(1);
	nap(400);
	give();
	return unused;
}

int main(int argc, char **argv)
{
	long long start_ns = now_ns();
	known_sleep();
	long long sleep_ns = now_ns() - start_ns;
	short_naps();

	pthread_t holder;
	pthread_create(&holder, NULL, hold_lock, NULL);
	while (!is_held)
		nap(1);
	start_ns = now_ns();
	is_wanted = 1;
	wait_for_lock();
	printf("%lld %lld\n", sleep_ns, now_ns() - start_ns);
	fflush(stdout);
	pthread_join(holder, NULL);
	if (argc > 1)
		wait_forever();
	return 0;
}
