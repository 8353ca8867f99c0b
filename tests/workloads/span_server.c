/*
 * span_server steady N: each of three threads serves N requests, or goes on until SIGTERM for 0.
 * span_server slow MS: one thread serves one request, "slow-1", that computes for MS of CPU time.
 *
 * A request's id starts with its thread's name, so a reader can tell whether it is on the right
 * one.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "include/tracedd.h"

#define N_WORKERS 3

static const struct tracedd_provider shop = { "shop", "3" };
static volatile sig_atomic_t stopping;
static long amount;

static void stop(int number)
{
	stopping = 1;
}

static void *serve_steadily(void *name)
{
	prctl(PR_SET_NAME, name);
	tracedd_begin(&shop, "connection", name);
	for (long i = 0; !stopping && (amount == 0 || i < amount); i++) {
		char id[48];
		snprintf(id, sizeof(id), "%s.%ld", (char *)name, i);
		tracedd_begin(&shop, "request", id);
		tracedd_start(&shop, "query", id);
		tracedd_begin(&shop, "wait", NULL);
		usleep(10000);
		tracedd_end();
		tracedd_finish("query", id);
		tracedd_counter(&shop, name, i);
		tracedd_end();
	}
	tracedd_end();
	while (!stopping && tracedd_flush() == -EAGAIN)
		usleep(1000);
	return NULL;
}

static long thread_cpu_ms(void)
{
	struct timespec used;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

static void *serve_slowly(void *name)
{
	prctl(PR_SET_NAME, name);
	tracedd_begin(&shop, "request", "slow-1");
	for (long end_ms = thread_cpu_ms() + amount; thread_cpu_ms() < end_ms;)
		continue;
	tracedd_end();
	return NULL;
}

int main(int argc, char **argv)
{
	static char names[N_WORKERS][16] = { "worker-a", "worker-b", "worker-c" };
	if (argc != 3)
		return 2;
	amount = strtol(argv[2], NULL, 10);
	signal(SIGTERM, stop);

	int is_slow = strcmp(argv[1], "slow") == 0, n_threads = is_slow ? 1 : N_WORKERS;
	pthread_t threads[N_WORKERS];
	tracedd_instant(&shop, "listening");
	for (int i = 0; i < n_threads; i++)
		pthread_create(&threads[i], NULL, is_slow ? serve_slowly : serve_steadily,
			       names[i]);
	for (int i = 0; i < n_threads; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
