/*
 * named_threads NAME...: waits for the end of its input, then runs a thread under each name, which
 * changes its priority and plays ping-pong with the first thread.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define ROUNDS 50

static sem_t ping, pong;

static void *play(void *name)
{
	prctl(PR_SET_NAME, name);
	for (int i = 0; i < ROUNDS; i++) {
		sem_wait(&ping);
		if (i == ROUNDS / 2)
			setpriority(PRIO_PROCESS, (id_t)gettid(), 5);
		usleep(100);
		sem_post(&pong);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	while (getchar() != EOF)
		continue;
	sem_init(&ping, 0, 0);
	sem_init(&pong, 0, 0);

	for (int i = 1; i < argc; i++) {
		pthread_t thread;
		if (pthread_create(&thread, NULL, play, argv[i]) != 0)
			return 1;
		for (int round = 0; round < ROUNDS; round++) {
			sem_post(&ping);
			sem_wait(&pong);
		}
		pthread_join(thread, NULL);
	}
	return 0;
}
