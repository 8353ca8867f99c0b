/*
 * ping_pong BATCHES: two threads on one CPU pass a byte through pipes, so that every step is a
 * wake-up and a context switch. Prints each batch's switches, and its CPU time in nanoseconds.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS_PER_BATCH 500

static int there[2], back[2];

static void *echo(void *unused)
{
	for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;)
		continue;
	return NULL;
}

static double cpu_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static long count_switches(void)
{
	struct rusage usage;
	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nvcsw + usage.ru_nivcsw;
}

int main(int argc, char **argv)
{
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	pthread_t thread;
	if (argc != 2 || sched_setaffinity(0, sizeof(one), &one) < 0 || pipe(there) < 0 ||
	    pipe(back) < 0 || pthread_create(&thread, NULL, echo, NULL) != 0)
		return 1;

	for (long left = atol(argv[1]); left > 0; left--) {
		long n_before = count_switches();
		double began_ns = cpu_ns();
		char byte = 0;
		for (int i = 0; i < ROUNDS_PER_BATCH; i++)
			if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
				return 1;
		double took_ns = cpu_ns() - began_ns;
		long n_switches = count_switches() - n_before;
		printf("%ld %.0f\n", n_switches, took_ns);
	}
	return 0;
}
