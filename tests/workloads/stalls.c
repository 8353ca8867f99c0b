/*
 * Stalls with a known cause.
 *   stalls tick MS    wakes each 5 ms, for so long
 *   stalls spin MS    computes for so long
 *   stalls chain MS   "front" waits for a lock of "middle", which waits for one of "back", which
 *                     computes for so long
 *   stalls grow MIB   touches so much memory
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static long amount;
static pthread_mutex_t inner = PTHREAD_MUTEX_INITIALIZER, outer = PTHREAD_MUTEX_INITIALIZER;
static sem_t holding;

static long now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static __attribute__((noinline)) void compute(void)
{
	for (long end_ms = now_ms() + amount; now_ms() < end_ms;)
		for (volatile int i = 0; i < 100000; i++)
			;
}

static void *run_back(void *unused)
{
	pthread_setname_np(pthread_self(), "back");
	pthread_mutex_lock(&inner);
	sem_post(&holding);
	compute();
	pthread_mutex_unlock(&inner);
	return NULL;
}

static void *run_middle(void *unused)
{
	pthread_setname_np(pthread_self(), "middle");
	pthread_mutex_lock(&outer);
	sem_post(&holding);
	pthread_mutex_lock(&inner);
	pthread_mutex_unlock(&inner);
	pthread_mutex_unlock(&outer);
	return NULL;
}

static void *run_front(void *unused)
{
	pthread_setname_np(pthread_self(), "front");
	sem_post(&holding);
	pthread_mutex_lock(&outer);
	pthread_mutex_unlock(&outer);
	return NULL;
}

static void chain(void)
{
	void *(*const roles[])(void *) = { run_back, run_middle, run_front };
	pthread_t threads[3];
	sem_init(&holding, 0, 0);
	for (int i = 0; i < 3; i++) {
		pthread_create(&threads[i], NULL, roles[i], NULL);
		sem_wait(&holding);
	}
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
}

static int grow(void)
{
	size_t size = (size_t)amount << 20;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return 1;
	for (size_t at = 0; at < size; at += 4096)
		((volatile char *)memory)[at] = 1;
	return 0;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	amount = strtol(argv[2], NULL, 10);
	if (strcmp(argv[1], "grow") == 0)
		return grow();
	if (strcmp(argv[1], "chain") == 0)
		chain();
	else if (strcmp(argv[1], "spin") == 0)
		compute();
	else
		for (long end_ms = now_ms() + amount; now_ms() < end_ms;)
			usleep(5000);
	return 0;
}
