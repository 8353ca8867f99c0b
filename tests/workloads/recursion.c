/*
 * Goes DEPTH calls down. There it computes, and then waits for a file lock, which a thread that is
 * as deep gives up.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#ifndef FRAME_BYTES
#define FRAME_BYTES 1
#endif

static int depth, held_fd, wanted_fd;

__attribute__((noinline)) static void compute_and_wait(void)
{
	while (clock() < CLOCKS_PER_SEC / 10)
		for (volatile int i = 0; i < 1000000; i++)
			continue;
	if (flock(wanted_fd, LOCK_EX) < 0)
		abort();
}

__attribute__((noinline)) static void wake(void)
{
	while (clock() < CLOCKS_PER_SEC / 10)
		usleep(10000);
	usleep(300000);
	if (flock(held_fd, LOCK_UN) < 0)
		abort();
}

static void descend(int left, void (*bottom)(void));

/* With INLINED, each call down passes through seven inlined functions. */
#define LAYER(name, next) \
	__attribute__((always_inline)) static inline void name(int left, void (*bottom)(void)) \
	{ \
		next(left, bottom); \
	}
#ifdef INLINED
LAYER(layer1, descend)
LAYER(layer2, layer1)
LAYER(layer3, layer2)
LAYER(layer4, layer3)
LAYER(layer5, layer4)
LAYER(layer6, layer5)
LAYER(go_down, layer6)
#else
#define go_down descend
#endif

__attribute__((noinline)) static void descend(int left, void (*bottom)(void))
{
	volatile char frame[FRAME_BYTES];
	frame[0] = 0;
	if (left > 0)
		go_down(left - 1, bottom);
	else
		bottom();
	frame[0]++;
}

static void *waker(void *unused)
{
	descend(depth, wake);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	depth = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;
	held_fd = open("lock", O_RDWR | O_CREAT, 0600);
	wanted_fd = open("lock", O_RDWR);
	if (flock(held_fd, LOCK_EX) < 0 || pthread_create(&thread, NULL, waker, NULL) != 0)
		return 1;
	descend(depth, compute_and_wait);
	return pthread_join(thread, NULL);
}
