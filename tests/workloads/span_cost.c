/*
 * span_cost N_BURSTS: prints the nanoseconds of CPU time that a begin and its end cost, sending
 * included, and the number of spans. Between bursts it lets the daemon catch up.
 */
#include <linux/sockios.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "include/tracedd.h"

/* About four datagrams: the shortest queue that a kernel gives has room for them. */
#define SPANS_IN_BURST 800

static const struct tracedd_provider bench = { "bench", "1" };

static double thread_cpu_ns(void)
{
	struct timespec used;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return (double)used.tv_sec * 1e9 + (double)used.tv_nsec;
}

/* A send that fails is cheaper than one that works, so none may. */
static void wait_for_daemon(void)
{
	int n_unread = 0;
	do
		usleep(1000);
	while (ioctl(tracedd_socket_(), SIOCOUTQ, &n_unread) == 0 && n_unread > 0);
}

int main(int argc, char **argv)
{
	long n_bursts = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
	double total_ns = 0;
	for (long burst = 0; burst < n_bursts; burst++) {
		total_ns -= thread_cpu_ns();
		for (int i = 0; i < SPANS_IN_BURST; i++) {
			tracedd_begin(&bench, "request", NULL);
			tracedd_end();
		}
		total_ns += thread_cpu_ns();
		wait_for_daemon();
	}
	printf("%f %ld\n", total_ns / (double)(n_bursts * SPANS_IN_BURST),
	       n_bursts * SPANS_IN_BURST);
	return 0;
}
