/*
 * Threads that name themselves and one another. Each one that has got its name asks for the
 * priority of the process, and prints its id and the name that the kernel then has for it.
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

static sem_t named;

static void *show_name(void *own_choice)
{
	if (own_choice)
		prctl(PR_SET_NAME, own_choice);
	else
		sem_wait(&named);
	char name[16];
	prctl(PR_GET_NAME, name);
	getpriority(PRIO_PROCESS, 0);
	printf("%d %s\n", gettid(), name);
	return NULL;
}

static void *linger(void *unused)
{
	show_name(NULL);
	sleep(3);
	return unused;
}

int main(void)
{
	sem_init(&named, 0, 0);
	pthread_t threads[5];
	pthread_create(&threads[0], NULL, show_name, NULL);
	pthread_create(&threads[1], NULL, linger, NULL);
	pthread_create(&threads[2], NULL, linger, NULL);
	pthread_create(&threads[3], NULL, show_name, NULL); /* keeps its creator's name */
	pthread_create(&threads[4], NULL, show_name, "self-made");
	pthread_setname_np(threads[0], "brief");
	pthread_setname_np(threads[1], "worker");
	pthread_setname_np(threads[2], "worker");
	for (int i = 0; i < 5; i++)
		sem_post(&named);
	show_name(NULL);
	for (int i = 0; i < 5; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
