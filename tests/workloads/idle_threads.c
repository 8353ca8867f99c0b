/*
 * Many threads that wake up for nothing, and one that waits twice for a reason: on a file lock, and
 * on a pipe as an idle thread might. Usage: idle_threads THREADS. After the two waits it leaves
 * that thread waiting for the lock again, and makes the file "done".
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#define STACK_BYTES (128 << 10)
#define IDLE_S 6
#define BUSY_TURNS 500

static int lock_fd, turns[2];
static pthread_barrier_t all_started, work_done;

static void *idle(void *unused)
{
	pthread_barrier_wait(&all_started);
	usleep((unsigned)gettid() % 1000 * (IDLE_S * 1000));
	for (;;)
		sleep(IDLE_S);
}

static void *victim(void *unused)
{
	char byte;
	pthread_setname_np(pthread_self(), "victim");
	int fd = open("busy.lock", O_RDONLY);
	flock(fd, LOCK_EX);
	flock(fd, LOCK_UN);
	for (int i = 0; i < BUSY_TURNS; i++)
		usleep(100);
	pthread_barrier_wait(&work_done);
	if (read(turns[0], &byte, 1) == 1)
		flock(fd, LOCK_EX);
	return NULL;
}

int main(int argc, char **argv)
{
	unsigned n_threads = argc > 1 ? (unsigned)strtoul(argv[1], NULL, 10) : 0;
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, STACK_BYTES);
	pthread_barrier_init(&all_started, NULL, n_threads + 1);
	pthread_barrier_init(&work_done, NULL, 2);
	lock_fd = open("busy.lock", O_RDWR | O_CREAT, 0600);
	if (flock(lock_fd, LOCK_EX) < 0 || pipe(turns) < 0)
		return 1;

	pthread_t thread;
	for (unsigned i = 0; i < n_threads; i++)
		if (pthread_create(&thread, &small, idle, NULL) != 0)
			return 1;
	pthread_barrier_wait(&all_started);
	sleep(6);

	if (pthread_create(&thread, NULL, victim, NULL) != 0)
		return 1;
	sleep(3);
	flock(lock_fd, LOCK_UN);
	pthread_barrier_wait(&work_done);
	sleep(4);
	if (flock(lock_fd, LOCK_EX) < 0 || write(turns[1], "", 1) != 1)
		return 1;
	sleep(1);
	fclose(fopen("done", "w"));
	pause();
}
