/*
 * markers PAUSE_US COUNT PATH...: writes "n=NUMBER at=BOOTTIME" to each trace_marker, moving from
 * CPU to CPU, COUNT times or until SIGTERM. Prints how many it wrote.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define PATHS_MAX 16
#define BURST 16

static volatile sig_atomic_t stopping;

static void on_term(int number)
{
	(void)number;
	stopping = 1;
}

static void move_to(long cpu)
{
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	sched_setaffinity(0, sizeof(set), &set);
}

int main(int argc, char **argv)
{
	int fds[PATHS_MAX], n_fds = argc - 3;
	if (n_fds < 1 || n_fds > PATHS_MAX)
		return 2;
	for (int i = 0; i < n_fds; i++) {
		fds[i] = open(argv[3 + i], O_WRONLY);
		if (fds[i] < 0) {
			perror(argv[3 + i]);
			return 1;
		}
	}
	signal(SIGTERM, on_term);

	long pause_us = atol(argv[1]), count = atol(argv[2]), n = 0;
	long n_cpus = sysconf(_SC_NPROCESSORS_CONF);
	for (; n < count && !stopping; n++) {
		if (n % BURST == 0 && pause_us > 0) {
			usleep((useconds_t)(pause_us * BURST));
			move_to(n / BURST % n_cpus);
		}
		struct timespec now;
		clock_gettime(CLOCK_BOOTTIME, &now);
		char text[64];
		int size = snprintf(text, sizeof(text), "n=%ld at=%lld%09ld", n,
				    (long long)now.tv_sec, now.tv_nsec);
		/* It fails while the session is paused. */
		for (int i = 0; i < n_fds; i++)
			if (write(fds[i], text, (size_t)size) < 0)
				continue;
	}
	printf("%ld\n", n);
	return 0;
}
