/*
 * Makes something hang, prints "hung", and keeps it so until it is killed. For a guest only; see
 * tests/lib/hangs.py.
 *
 *   hang journal                    fills the queue of a journald that has been stopped
 *   hang threads N                  not a hang, but a lot to read from /proc
 *   hang mount FOLDER               mounts a file system that answers nothing
 *   hang binary FOLDER              a process "hung-binary" spins in a file of a hung mount
 *   hang mmap-lock FOLDER           a process "hung-mmap" spins, while its mmap lock is stuck
 *   hang lingering-socket SOCKET    sends the request on stdin, with a socket that never closes
 *   hang file SOCKET FOLDER         sends it with a file of a hung mount
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define FILE_NODE 2
#define FILE_NAME "hung-binary"
/* Looking this name up is the last thing that the file system answers. */
#define LAST_NAME "hang"
#define TRANSFER_BYTES (128 << 10)

static long must(long result, const char *what)
{
	if (result < 0) {
		perror(what);
		_exit(1);
	}
	return result;
}

static void say_hung(void)
{
	must(write(STDOUT_FILENO, "hung\n", strlen("hung\n")), "stdout");
}

static void *rest(void *unused)
{
	for (;;)
		pause();
	return NULL;
}

static long now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Enough to be sampled, and little enough for an emulator. */
static void spin_once(void)
{
	for (long until_ms = now_ms() + 10; now_ms() < until_ms;)
		for (volatile int turns = 0; turns < 10000; turns++)
			continue;
	usleep(30000);
}

static int connect_to(const char *path, int type)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	int fd = (int)must(socket(AF_UNIX, type, 0), "socket");
	must(connect(fd, &address, sizeof(address)), path);
	return fd;
}

static void reply(int device, const struct fuse_in_header *in, int code, void *body, size_t size)
{
	struct fuse_out_header out = { (uint32_t)(sizeof(out) + size), code, in->unique };
	must(writev(device, (struct iovec[]){ { &out, sizeof(out) }, { body, size } }, 2), "reply");
}

/* A folder with one file, which is this program. Returns whether to go on. */
static bool answer(int device, int program)
{
	static uint64_t request[TRANSFER_BYTES / 4], data[TRANSFER_BYTES / 8];
	must(read(device, request, sizeof(request)), "reading /dev/fuse");
	const struct fuse_in_header *in = (void *)request;
	const void *body = in + 1;
	const struct fuse_read_in *range = body;
	struct fuse_attr folder = { .ino = FUSE_ROOT_ID, .mode = S_IFDIR | 0755, .nlink = 2 };
	struct fuse_attr file = { FILE_NODE, (uint64_t)lseek(program, 0, SEEK_END),
				  .mode = S_IFREG | 0777, .nlink = 1 };

#define REPLY(type, ...) reply(device, in, 0, &(struct type){ __VA_ARGS__ }, sizeof(struct type))
	switch (in->opcode) {
	case FUSE_INIT:
		REPLY(fuse_init_out, FUSE_KERNEL_VERSION, 31, TRANSFER_BYTES);
		break;
	case FUSE_LOOKUP:
		if (strcmp(body, FILE_NAME) == 0)
			REPLY(fuse_entry_out, FILE_NODE, .attr = file);
		else
			reply(device, in, -ENOENT, NULL, 0);
		return strcmp(body, LAST_NAME) != 0;
	case FUSE_GETATTR:
		REPLY(fuse_attr_out, .attr = in->nodeid == FILE_NODE ? file : folder);
		break;
	case FUSE_OPEN:
		REPLY(fuse_open_out, .open_flags = FOPEN_KEEP_CACHE);
		break;
	case FUSE_READ:
		reply(device, in, 0, data,
		      (size_t)must(pread(program, data, range->size, (off_t)range->offset),
				   "read"));
		break;
	case FUSE_FLUSH:
	case FUSE_RELEASE:
		reply(device, in, 0, NULL, 0);
		break;
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
	case FUSE_INTERRUPT:
		break;
	default:
		reply(device, in, -ENOSYS, NULL, 0);
	}
	return true;
}

/* Returns in a child, whose working folder is the mount. The parent's death ends the hang. */
static void enter_mount(const char *folder)
{
	int device = (int)must(open("/dev/fuse", O_RDWR), "/dev/fuse");
	char options[96];
	snprintf(options, sizeof(options), "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other",
		 device);
	must(mount("hang", folder, "fuse", 0, options), "mount");
	if (must(fork(), "fork") == 0) {
		close(device);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		must(chdir(folder), folder);
		return;
	}
	int program = (int)must(open("/proc/self/exe", O_RDONLY), "/proc/self/exe");
	while (answer(device, program))
		continue;
	rest(NULL);
}

static void hang_mount(void)
{
	must(access(LAST_NAME, F_OK) < 0 ? 0 : -1, LAST_NAME);
}

static void fill_journal(void)
{
	static const char line[] = "MESSAGE=another program's line\n";
	for (bool has_room = true; has_room;) {
		int fd = connect_to("/run/systemd/journal/socket", SOCK_DGRAM | SOCK_NONBLOCK);
		for (has_room = false; send(fd, line, strlen(line), 0) > 0;)
			has_room = true;
	}
}

static void start_threads(unsigned long n_threads)
{
	/* One mapping for all stacks, since making them is most of the time under emulation. */
	size_t size = (size_t)PTHREAD_STACK_MIN;
	char *stacks = mmap(NULL, n_threads * size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	must(stacks == MAP_FAILED ? -1 : 0, "mmap");
	prctl(PR_SET_NAME, "crowd");
	for (unsigned long i = 0; i < n_threads; i++) {
		pthread_t thread;
		pthread_attr_t attributes;
		pthread_attr_init(&attributes);
		pthread_attr_setstack(&attributes, stacks + i * size, size);
		errno = pthread_create(&thread, &attributes, rest, NULL);
		must(-errno, "pthread_create");
	}
}

static pthread_barrier_t all_started;

/* Through this file, the kernel keeps the lock for reading while it waits for the page. */
static void *read_page(void *page)
{
	char byte;
	int memory = (int)must(open("/proc/self/mem", O_RDONLY), "/proc/self/mem");
	pthread_barrier_wait(&all_started);
	must(pread(memory, &byte, 1, (off_t)page), "reading the page");
	return NULL;
}

/* Once a writer waits for the lock, all further readers do. */
static void *change_mappings(void *page)
{
	pthread_barrier_wait(&all_started);
	for (;;) {
		must(mprotect(page, 1, PROT_READ), "mprotect");
		usleep(1000);
	}
	return NULL;
}

static void hold_mmap_lock(void)
{
	prctl(PR_SET_NAME, "hung-mmap");
	int fd = (int)must(open(FILE_NAME, O_RDONLY), FILE_NAME);
	void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
	hang_mount();

	/* From the barrier on, a page fault may never end. */
	pthread_t thread;
	pthread_barrier_init(&all_started, NULL, 3);
	pthread_create(&thread, NULL, read_page, page);
	pthread_create(&thread, NULL, change_mappings, page);
	spin_once();
	must(write(STDOUT_FILENO, "", 0), "stdout");
	pthread_barrier_wait(&all_started);
	usleep(300000);
}

/* Its last close() waits for a peer that never reads. */
static int make_lingering_socket(void)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	int listener = socket(AF_INET, SOCK_STREAM, 0), fd = socket(AF_INET, SOCK_STREAM, 0);
	must(bind(listener, &address, sizeof(address)), "bind");
	must(listen(listener, 1), "listen");
	must(getsockname(listener, &address, &(socklen_t){ sizeof(address) }), "getsockname");
	must(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 3600 },
			sizeof(struct linger)),
	     "SO_LINGER");
	must(connect(fd, &address, sizeof(address)), "connect");
	static char filling[TRANSFER_BYTES];
	while (send(fd, filling, sizeof(filling), MSG_DONTWAIT) > 0)
		continue;
	return fd;
}

/* The daemon has the whole request only once the descriptor is closed here, if it is to be. */
static void send_request(const char *socket_path, int fd, bool closes)
{
	char request[4096];
	size_t size = (size_t)must(read(STDIN_FILENO, request, sizeof(request)), "stdin");
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} rights = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	memcpy(CMSG_DATA(&rights.header), &fd, sizeof(fd));
	struct msghdr message = { .msg_iov = &(struct iovec){ request, 1 },
				  .msg_iovlen = 1,
				  .msg_control = &rights,
				  .msg_controllen = sizeof(rights) };
	int connection = connect_to(socket_path, SOCK_STREAM);
	must(sendmsg(connection, &message, 0), "sendmsg");
	if (closes)
		close(fd);
	must(send(connection, request + 1, size - 1, 0), "send");
}

static bool is_mode(int argc, char **argv, const char *mode, int n_operands)
{
	return argc == 2 + n_operands && strcmp(argv[1], mode) == 0;
}

int main(int argc, char **argv)
{
	bool spins = false;
	if (is_mode(argc, argv, "journal", 0)) {
		fill_journal();
	} else if (is_mode(argc, argv, "threads", 1)) {
		start_threads(strtoul(argv[2], NULL, 10));
	} else if (is_mode(argc, argv, "mount", 1)) {
		enter_mount(argv[2]);
		hang_mount();
	} else if (is_mode(argc, argv, "binary", 1)) {
		enter_mount(argv[2]);
		must(execl(FILE_NAME, FILE_NAME, "spin", NULL), FILE_NAME);
	} else if (is_mode(argc, argv, "spin", 0)) {
		hang_mount();
		spins = true;
	} else if (is_mode(argc, argv, "mmap-lock", 1)) {
		enter_mount(argv[2]);
		hold_mmap_lock();
		spins = true;
	} else if (is_mode(argc, argv, "lingering-socket", 1)) {
		send_request(argv[2], make_lingering_socket(), true);
	} else if (is_mode(argc, argv, "file", 2)) {
		enter_mount(argv[3]);
		int fd = (int)must(open(FILE_NAME, O_WRONLY), FILE_NAME);
		hang_mount();
		send_request(argv[2], fd, false);
	} else {
		return 2;
	}
	say_hung();
	if (!spins)
		rest(NULL);
	for (;;)
		spin_once();
}
