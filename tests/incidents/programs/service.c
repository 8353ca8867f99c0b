/*
 * A server whose threads and work are given on its command line: service NAME ROLE...
 *
 * A role is "KIND THREAD-NAME [OPERAND]: STEP; STEP...", with the steps of steps.c. The main thread
 * plays the first one. Each request adds its start and end to NAME.times, and that file appears
 * once the server is ready. The file "cue" tells the server that the fault is due.
 */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "steps.h"

#define PAUSE_MS 40
#define MAX_STEPS 12

struct role {
	void (*play)(struct role *role);
	char name[16];
	char operand[100];
	struct step steps[MAX_STEPS];
	int n_steps;
	int fd; /* the listener, or one connection */
};

static int times_fd;
static sem_t jobs;
static atomic_bool cue_taken;

static void run_steps(struct role *role)
{
	bool wants_cue = false;
	for (int i = 0; i < role->n_steps; i++)
		wants_cue |= role->steps[i].cued_only;
	bool cued = wants_cue && access("cue", F_OK) == 0 && !atomic_exchange(&cue_taken, true);
	for (int i = 0; i < role->n_steps; i++)
		if (cued || !role->steps[i].cued_only)
			role->steps[i].run(&role->steps[i]);
}

static double handle_request(struct role *role, double due)
{
	run_steps(role);
	double end = seconds_now();
	dprintf(times_fd, "%.6f %.6f\n", due, end);
	return end;
}

static void *thread_main(void *argument)
{
	struct role *role = argument;
	prctl(PR_SET_NAME, role->name);
	role->play(role);
	free(role);
	return NULL;
}

static struct role *role_copy(const struct role *role, void (*play)(struct role *))
{
	struct role *copy = malloc(sizeof(*copy));
	*copy = *role;
	copy->play = play;
	return copy;
}

static void start(const struct role *role, void (*play)(struct role *))
{
	pthread_t thread;
	check(-pthread_create(&thread, NULL, thread_main, role_copy(role, play)), "pthread_create");
	pthread_detach(thread);
}

/* A request, then a sleep of OPERAND milliseconds. */
static void play_loop(struct role *role)
{
	long pause_ms = role->operand[0] ? atol(role->operand) : PAUSE_MS;
	for (double due = seconds_now();; sleep_ms(pause_ms))
		due = handle_request(role, due) + pause_ms / 1e3;
}

/* The same, untimed: a thread that is not the victim. */
static void play_chore(struct role *role)
{
	for (;; sleep_ms(atol(role->operand)))
		run_steps(role);
}

static void play_events(struct role *role)
{
	int timer = timerfd_create(CLOCK_MONOTONIC, 0), poller = epoll_create1(0);
	struct epoll_event event = { .events = EPOLLIN };
	check(epoll_ctl(poller, EPOLL_CTL_ADD, timer, &event), "epoll_ctl");
	for (double due = seconds_now();;) {
		due = handle_request(role, due) + PAUSE_MS / 1e3;
		timerfd_settime(timer, 0,
				&(struct itimerspec){ .it_value.tv_nsec = PAUSE_MS * 1000000L },
				NULL);
		while (epoll_wait(poller, &event, 1, -1) < 1)
			continue;
	}
}

static void take_jobs(struct role *role)
{
	for (;;)
		if (sem_wait(&jobs) == 0)
			handle_request(role, seconds_now());
}

/* OPERAND threads, and one that hands them jobs. */
static void play_pool(struct role *role)
{
	for (int i = 0; i < atoi(role->operand); i++)
		start(role, take_jobs);
	prctl(PR_SET_NAME, "dispatch");
	for (int waiting;; sleep_ms(PAUSE_MS))
		if (sem_getvalue(&jobs, &waiting) == 0 && waiting < 2)
			sem_post(&jobs);
}

static void serve_connection(struct role *role)
{
	char request[4096];
	while (read(role->fd, request, sizeof(request)) > 0) {
		handle_request(role, seconds_now());
		send(role->fd, "+OK\r\n", 5, MSG_NOSIGNAL);
	}
	close(role->fd);
}

/* A thread for each connection to the address OPERAND. */
static void play_serve(struct role *role)
{
	for (int listener = role->fd;; start(role, serve_connection))
		role->fd = check(accept(listener, NULL, NULL), "accept");
}

/* The steps at once, and then nothing. */
static void play_first(struct role *role)
{
	run_steps(role);
	for (;;)
		pause();
}

/* The steps as soon as the cue comes, in OPERAND threads. */
static void play_cued(struct role *role)
{
	char events[4096];
	int watch = inotify_init();
	check(inotify_add_watch(watch, ".", IN_CREATE), "inotify_add_watch");
	while (access("cue", F_OK))
		check(read(watch, events, sizeof(events)), "inotify");
	for (int i = 1; i < atoi(role->operand); i++)
		start(role, play_first);
	play_first(role);
}

static void wait_on_futex(struct role *role)
{
	sem_t never;
	sem_init(&never, 0, 0);
	for (;;)
		sem_wait(&never);
}

static void wait_on_socket(struct role *role)
{
	int pair[2];
	check(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), "socketpair");
	check(read(pair[0], role->operand, 1), "read");
}

static void wait_on_clock(struct role *role)
{
	for (;;)
		poll(NULL, 0, 1700);
}

/* OPERAND threads that never have work. */
static void play_idle(struct role *role)
{
	for (int i = 0; i < atoi(role->operand); i++)
		start(role, i == 0 ? wait_on_clock : i % 4 == 1 ? wait_on_socket : wait_on_futex);
	wait_on_futex(role);
}

static const struct {
	const char *name;
	void (*play)(struct role *role);
} kinds[] = {
	{ "loop", play_loop }, { "chore", play_chore }, { "events", play_events },
	{ "pool", play_pool }, { "serve", play_serve }, { "first", play_first },
	{ "cued", play_cued }, { "idle", play_idle },
};

static struct role role_parse(char *text)
{
	struct role role = { 0 };
	char kind[16] = "", *steps = strstr(text, ": ");
	if (steps)
		*steps++ = '\0';
	sscanf(text, "%15s %15s %99s", kind, role.name, role.operand);
	for (size_t i = 0; i < sizeof(kinds) / sizeof(kinds[0]); i++)
		if (strcmp(kind, kinds[i].name) == 0)
			role.play = kinds[i].play;
	while (steps && role.n_steps < MAX_STEPS)
		role.steps[role.n_steps++] = step_parse(strsep(&steps, ";"));
	if (!role.play || steps)
		errx(2, "the role '%s' is unknown, or has over %d steps", text, MAX_STEPS);
	if (role.play == play_serve)
		role.fd = socket_at(role.operand, true);
	return role;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: service NAME ROLE...");
	struct role *roles = calloc(argc, sizeof(*roles));
	for (int i = 2; i < argc; i++)
		roles[i] = role_parse(argv[i]);

	char path[100];
	snprintf(path, sizeof(path), "%s.times", argv[1]);
	times_fd = check(open(path, O_WRONLY | O_CREAT | O_APPEND, 0644), path);
	sem_init(&jobs, 0, 0);
	for (int i = 3; i < argc; i++)
		start(&roles[i], roles[i].play);
	thread_main(role_copy(&roles[2], roles[2].play));
}
