/*
 * sched_churn ROUNDS: after a line or the end of its input, does in each round most of what the
 * scheduler's events can tell of. With 0 rounds it goes on until it is killed.
 */
#define _GNU_SOURCE
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static int sockets[2];

static void need(int condition, const char *what)
{
	if (!condition) {
		perror(what);
		exit(1);
	}
}

/* A datagram over loopback wakes its reader from a softirq. */
static void connect_sockets(void)
{
	struct sockaddr_in addresses[2];
	for (int i = 0; i < 2; i++) {
		addresses[i] = (struct sockaddr_in){ .sin_family = AF_INET,
						     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
		socklen_t size = sizeof(addresses[i]);
		sockets[i] = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
		need(bind(sockets[i], (void *)&addresses[i], size) == 0, "bind");
		need(getsockname(sockets[i], (void *)&addresses[i], &size) == 0, "getsockname");
	}
	for (int i = 0; i < 2; i++)
		need(connect(sockets[i], (void *)&addresses[!i], sizeof(addresses[i])) == 0,
		     "connect");
}

static void *echo(void *unused)
{
	char more = 1;
	while (more)
		need(read(sockets[1], &more, 1) == 1 && write(sockets[1], &more, 1) == 1, "echo");
	return NULL;
}

static void talk_to_a_thread(long round)
{
	pthread_t thread;
	need(pthread_create(&thread, NULL, echo, NULL) == 0, "pthread_create");
	for (char left = 20, answer; left-- > 0;) {
		char name[16];
		snprintf(name, sizeof(name), "e\xc3\xa9 %ld.%d", round % 10000, left / 4);
		pthread_setname_np(thread, name);
		need(write(sockets[0], &left, 1) == 1 && read(sockets[0], &answer, 1) == 1, "talk");
	}
	pthread_join(thread, NULL);
}

static void stop_and_continue_a_child(long round)
{
	pid_t child = fork();
	if (child == 0) {
		setpriority(PRIO_PROCESS, 0, (int)(round % 5));
		raise(SIGSTOP);
		_exit(0);
	}
	need(waitpid(child, NULL, WUNTRACED) == child, "waitpid");
	kill(child, SIGCONT);
	waitpid(child, NULL, 0);
}

/* Its parent sleeps uninterruptibly until the exec. */
static void run_a_program(void)
{
	pid_t child;
	need(posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){ "true", NULL }, NULL) == 0,
	     "posix_spawn");
	waitpid(child, NULL, 0);
}

int main(int argc, char **argv)
{
	long n_rounds = argc > 1 ? atol(argv[1]) : 0;
	connect_sockets();
	getchar();
	for (long round = 0; n_rounds == 0 || round < n_rounds; round++) {
		char name[16];
		snprintf(name, sizeof(name), "churn-%ld", round % 10000);
		pthread_setname_np(pthread_self(), name);
		talk_to_a_thread(round);
		stop_and_continue_a_child(round);
		if (round % 4 == 0)
			run_a_program();
		usleep(2000);
	}
	return 0;
}
