#include "steps.h"

#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/sem.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096L
#define MIB (1L << 20)

static pthread_mutex_t table_mutex = PTHREAD_MUTEX_INITIALIZER;
static __thread int last_fd;
static __thread char block[64 * 1024] __attribute__((aligned(PAGE)));

long check(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static double seconds_on(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

double seconds_now(void)
{
	return seconds_on(CLOCK_REALTIME);
}

void sleep_ms(long ms)
{
	nanosleep(&(struct timespec){ ms / 1000, ms % 1000 * 1000000 }, NULL);
}

int socket_at(const char *address, bool listening)
{
	union {
		struct sockaddr any;
		struct sockaddr_in ip;
		struct sockaddr_un local;
	} to = { .local.sun_family = AF_UNIX };
	char host[32], port[8];
	if (sscanf(address, "%31[0-9.]:%7s", host, port) == 2)
		to.ip = (struct sockaddr_in){ AF_INET, htons(atoi(port)), { inet_addr(host) } };
	else
		snprintf(to.local.sun_path, sizeof(to.local.sun_path), "%s", address);

	int fd = check(socket(to.any.sa_family, SOCK_STREAM, 0), "socket");
	if (listening) {
		setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
		check(bind(fd, &to.any, sizeof(to.local)), address);
		check(listen(fd, 64), address);
	} else {
		check(connect(fd, &to.any, sizeof(to.local)), address);
	}
	return fd;
}

static double deadline(const struct step *step)
{
	return seconds_now() + step->number / 1e3;
}

static int file_of(struct step *step, int flags)
{
	if (step->fd < 0)
		step->fd = check(open(step->text, flags, 0644), step->text);
	return last_fd = step->fd;
}

static char *map(long size, int protection, int flags, int fd)
{
	char *memory = mmap(NULL, size, protection, flags, fd, 0);
	if (memory == MAP_FAILED)
		err(1, "mmap");
	madvise(memory, size, MADV_NOHUGEPAGE);
	return memory;
}

static void compute(struct step *step)
{
	double end = seconds_on(CLOCK_THREAD_CPUTIME_ID) + step->number / 1e3;
	while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < end)
		for (volatile int i = 0; i < 100000; i++)
			continue;
}

static void compute_until(struct step *step)
{
	for (double end = deadline(step); seconds_now() < end;)
		for (volatile int i = 0; i < 100000; i++)
			continue;
}

static void pause_for(struct step *step)
{
	sleep_ms(step->number);
}

static void back_off(struct step *step)
{
	double end = deadline(step);
	for (long ms = 20; seconds_now() < end && access(step->text, F_OK); ms += ms / 3)
		sleep_ms(ms);
}

static void lock_file(struct step *step)
{
	check(flock(file_of(step, O_RDWR | O_CREAT), LOCK_EX), "flock");
}

static void lock_range(struct step *step)
{
	check(lockf(file_of(step, O_RDWR | O_CREAT), F_LOCK, 0), "lockf");
}

static void unlock_file(struct step *step)
{
	flock(last_fd, LOCK_UN);
	check(lockf(last_fd, F_ULOCK, 0), "lockf");
}

static void lock_table(struct step *step)
{
	pthread_mutex_lock(&table_mutex);
}

static void unlock_table(struct step *step)
{
	pthread_mutex_unlock(&table_mutex);
}

/* The semaphore is free at 0, as a new one is. */
static void use_semaphore(struct sembuf *operations, int count)
{
	check(semop(semget(ftok(".", 1), 1, IPC_CREAT | 0600), operations, count), "semop");
}

static void take_semaphore(struct step *step)
{
	use_semaphore((struct sembuf[]){ { 0, 0, 0 }, { 0, 1, SEM_UNDO } }, 2);
}

static void give_semaphore(struct step *step)
{
	use_semaphore((struct sembuf[]){ { 0, -1, SEM_UNDO } }, 1);
}

static void append(struct step *step)
{
	int fd = file_of(step, O_WRONLY | O_CREAT | O_APPEND);
	for (long left = step->number; left > 0;)
		left -= check(write(fd, block, left < MIB / 16 ? left : MIB / 16), step->text);
}

static void append_until(struct step *step)
{
	int fd = file_of(step, O_WRONLY | O_CREAT | O_APPEND);
	for (double end = deadline(step); seconds_now() < end;)
		check(write(fd, block, sizeof(block)), step->text);
}

static void commit(struct step *step)
{
	check(fsync(last_fd), "fsync");
}

static void read_uncached(struct step *step)
{
	int fd = file_of(step, O_RDONLY | O_DIRECT);
	long pages = lseek(fd, 0, SEEK_END) / PAGE;
	double end = deadline(step);
	do
		check(pread(fd, block, PAGE, random() % pages * PAGE), step->text);
	while (seconds_now() < end);
}

static void read_mapped(struct step *step)
{
	int fd = file_of(step, O_RDONLY);
	long size = lseek(fd, 0, SEEK_END);
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	char *index = map(size, PROT_READ, MAP_SHARED, fd);
	madvise(index, size, MADV_RANDOM);
	double end = deadline(step);
	for (long at = 0; at < size && seconds_now() < end; at += PAGE)
		block[0] = ((volatile char *)index)[at];
	munmap(index, size);
}

/* Takes memory and keeps it, filled with what compresses slowly, to about half. */
static void grow(struct step *step)
{
	static char sample[PAGE];
	for (int i = 0; i < PAGE; i++)
		sample[i] = "abcd"[random() % 4];
	long size = step->number * MIB;
	char *heap = map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	for (long at = 0; at < size; at += PAGE)
		memcpy(heap + at, sample, PAGE);
}

static void grow_until(struct step *step)
{
	for (double end = deadline(step); seconds_now() < end;)
		grow(&(struct step){ .number = 1 });
}

static void map_buffer(struct step *step)
{
	munmap(map(MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1), MIB);
}

/* One system call that holds the mmap lock for about that long, going by a short trial. */
static void prefault(struct step *step)
{
	long trial = 64 * MIB, most = 64L << 30;
	char *arena = map(most, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
	double start = seconds_now();
	check(madvise(arena, trial, MADV_POPULATE_READ), "madvise");
	long size = (long)(step->number / 1e3 / (seconds_now() - start)) * trial;
	sleep_ms(150);
	check(madvise(arena + trial, size, MADV_POPULATE_READ), "madvise");
}

/* One write, which holds the inode's lock until a timer kills the writer. */
static void write_huge(struct step *step)
{
	int fd = file_of(step, O_WRONLY | O_CREAT);
	long size = 1200 * MIB;
	char *zeros = map(size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	if (check(fork(), "fork") == 0) {
		alarm(step->number / 1000);
		_exit(write(fd, zeros, size) < 0);
	}
	wait(NULL);
}

static void ask(struct step *step)
{
	if (step->fd < 0)
		step->fd = socket_at(step->text, false);
	check(write(step->fd, "PING\r\n", 6), step->text);
	if (check(read(step->fd, block, sizeof(block)), step->text) == 0)
		errx(1, "%s hung up", step->text);
}

static void dial(struct step *step)
{
	ask(step);
	close(step->fd);
	step->fd = -1;
}

static void drain(struct step *step)
{
	check(read(file_of(step, O_RDWR), block, sizeof(block)), step->text);
}

/* To the discard port of the IP address. */
static void send_datagrams(struct step *step)
{
	struct sockaddr_in to = { AF_INET, htons(9), { inet_addr(step->text) } };
	int fd = check(socket(AF_INET, SOCK_DGRAM, 0), "socket");
	for (double end = deadline(step); seconds_now() < end; sleep_ms(10))
		for (int i = 0; i < 100; i++)
			sendto(fd, block, 64, MSG_DONTWAIT, (struct sockaddr *)&to, sizeof(to));
}

static void run_sleep(struct step *step)
{
	char seconds[32];
	snprintf(seconds, sizeof(seconds), "%.3f", step->number / 1e3);
	if (check(fork(), "fork") == 0) {
		execl("/usr/bin/sleep", "sleep", seconds, NULL);
		_exit(127);
	}
	wait(NULL);
}

/* The text is "pid=N". */
static void inspect(struct step *step)
{
	pid_t pid = atoi(step->text + strlen("pid="));
	check(ptrace(PTRACE_SEIZE, pid, 0, 0), "ptrace");
	check(ptrace(PTRACE_INTERRUPT, pid, 0, 0), "ptrace");
	waitpid(pid, NULL, __WALL);
	sleep_ms(step->number);
	check(ptrace(PTRACE_DETACH, pid, 0, 0), "ptrace");
}

#define VERB(function) \
	{ \
#function, function \
	}

/* The number is in bytes for append, in MiB for grow, and otherwise in milliseconds. */
static const struct {
	const char *name;
	void (*run)(struct step *step);
} verbs[] = {
	VERB(compute),	      VERB(compute_until),
	VERB(pause_for),      VERB(back_off),
	VERB(lock_file),      VERB(lock_range),
	VERB(unlock_file),    VERB(lock_table),
	VERB(unlock_table),   VERB(take_semaphore),
	VERB(give_semaphore), VERB(append),
	VERB(append_until),   VERB(commit),
	VERB(read_uncached),  VERB(read_mapped),
	VERB(grow),	      VERB(grow_until),
	VERB(map_buffer),     VERB(prefault),
	VERB(write_huge),     VERB(ask),
	VERB(dial),	      VERB(drain),
	VERB(send_datagrams), VERB(run_sleep),
	VERB(inspect),
};

struct step step_parse(const char *words)
{
	char verb[32] = "", operands[2][100] = { "", "" };
	sscanf(words, "%31s %99s %99s", verb, operands[0], operands[1]);
	struct step step = { .cued_only = verb[0] == '@', .fd = -1 };
	for (int i = 0; i < 2 && operands[i][0]; i++) {
		if (operands[i][strspn(operands[i], "0123456789")])
			memcpy(step.text, operands[i], sizeof(step.text));
		else
			step.number = atol(operands[i]);
	}
	for (size_t i = 0; i < sizeof(verbs) / sizeof(verbs[0]); i++)
		if (strcmp(verb + step.cued_only, verbs[i].name) == 0)
			step.run = verbs[i].run;
	if (!step.run)
		errx(2, "no step called '%s'", verb);
	return step;
}
