/*
 * Provokes what trigger rules and metrics look for. It can stall a machine: for guests only.
 *
 *   starve CPU MS   spins at real-time priority, while "starved" and "delayed" want that CPU
 *   eat MIB         touches that much memory, again and again
 *   signals N       sends itself SIGUSR1 that many times, in bursts of ten
 *   spin CPU        computes
 *   work CPU N      waits for SIGUSR1, does N short turns of work and sleep, renames itself "done"
 *   tick NAME       takes that name, and wakes every 20 ms
 */
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long long now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

static void compute(long long ms)
{
	for (long long end_ms = now_ms() + ms; now_ms() < end_ms;)
		continue;
}

static void pin(int cpu)
{
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set) < 0)
		err(1, "pinning to CPU %d", cpu);
}

static pid_t start_child(const char *name, int ms)
{
	prctl(PR_SET_NAME, name);
	pid_t child = fork();
	if (child < 0)
		err(1, "fork");
	if (child == 0) {
		compute(ms);
		_exit(0);
	}
	return child;
}

static void make_real_time(pid_t pid, int priority)
{
	if (sched_setscheduler(pid, SCHED_FIFO, &(struct sched_param){ priority }) < 0)
		err(1, "setting a real-time priority");
}

/* The kernel lets an ordinary task in once a second, but not a real-time one of lower priority. */
static void starve(int cpu, int ms)
{
	pin(cpu);
	start_child("delayed", ms);
	pid_t starved = start_child("starved", ms);
	prctl(PR_SET_NAME, "hog");
	make_real_time(0, 10);
	make_real_time(starved, 1);
	compute(ms);
	while (wait(NULL) > 0)
		continue;
}

static void eat(size_t bytes)
{
	volatile char *memory = malloc(bytes);
	while (memory)
		for (size_t at = 0; at < bytes; at += 4096)
			memory[at] = 1;
}

static void on_signal(int number)
{
}

static void signals(int n)
{
	signal(SIGUSR1, on_signal);
	for (int i = 1; i <= n; i++) {
		raise(SIGUSR1);
		if (i % 10 == 0)
			usleep(50000);
	}
}

static void work(int cpu, int n)
{
	pin(cpu);
	sigset_t go;
	sigemptyset(&go);
	sigaddset(&go, SIGUSR1);
	sigprocmask(SIG_BLOCK, &go, NULL);
	prctl(PR_SET_NAME, "ready");
	sigwaitinfo(&go, NULL);
	for (int i = 0; i < n; i++) {
		compute(15);
		usleep(2000);
	}
	prctl(PR_SET_NAME, "done");
	pause();
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "a mode and its arguments are needed");
	int first = atoi(argv[2]), second = argc > 3 ? atoi(argv[3]) : 0;
	if (strcmp(argv[1], "starve") == 0) {
		starve(first, second);
	} else if (strcmp(argv[1], "eat") == 0) {
		eat((size_t)first << 20);
	} else if (strcmp(argv[1], "signals") == 0) {
		signals(first);
	} else if (strcmp(argv[1], "spin") == 0) {
		pin(first);
		compute(600000);
	} else if (strcmp(argv[1], "work") == 0) {
		work(first, second);
	} else if (strcmp(argv[1], "tick") == 0) {
		prctl(PR_SET_NAME, argv[2]);
		for (;;)
			usleep(20000);
	} else {
		errx(2, "no mode is called %s", argv[1]);
	}
	return 0;
}
