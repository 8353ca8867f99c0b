/*
 * For PREEMPT_RT, in a guest: makes the thread "waiter" sleep on a spinlock for 0.6 s. It and
 * "holder" keep writing to one eventfd, on a CPU each, while "hog" preempts the holder again and
 * again, until that happens with the eventfd's lock held. Prints the waiter's id.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static int shared;
static atomic_int waiter_tid;

static void become(const char *name, int cpu)
{
	prctl(PR_SET_NAME, name);
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set) < 0)
		err(1, "pinning to CPU %d", cpu);
}

static void compute(long ms)
{
	struct timespec from, now;
	clock_gettime(CLOCK_MONOTONIC, &from);
	do
		clock_gettime(CLOCK_MONOTONIC, &now);
	while ((now.tv_sec - from.tv_sec) * 1000 + (now.tv_nsec - from.tv_nsec) / 1000000 < ms);
}

static void *write_forever(void *is_waiter)
{
	become(is_waiter ? "waiter" : "holder", !is_waiter);
	if (is_waiter)
		waiter_tid = gettid();
	while (eventfd_write(shared, 1) == 0)
		continue;
	err(1, "writing");
}

static int is_blocked(int stat_fd)
{
	char text[128] = "";
	return pread(stat_fd, text, sizeof(text) - 1, 0) > 0 && strstr(text, ") D ");
}

int main(void)
{
	shared = eventfd(0, 0);
	pthread_t thread;
	pthread_create(&thread, NULL, write_forever, NULL);
	pthread_create(&thread, NULL, write_forever, &shared);
	while (!waiter_tid)
		usleep(1000);

	char path[64];
	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", waiter_tid);
	int stat_fd = open(path, O_RDONLY);
	become("hog", 1);
	if (stat_fd < 0 || sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 10 }) < 0)
		err(1, "becoming the hog");
	do {
		usleep(5000);
		compute(10);
	} while (!is_blocked(stat_fd));
	compute(600);
	usleep(200000);
	printf("%d\n", waiter_tid);
	return 0;
}
