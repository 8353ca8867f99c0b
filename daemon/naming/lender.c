#include "daemon/naming/lender.h"

#include <limits.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/vfs.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/elf/elf_file.h"
#include "daemon/core/apart.h"

/* Through pid 1, because the daemon's own view has no /home, /tmp or other containers. */
#define HOST_ROOT "/proc/1/root"
#define BANNED_MAX 16
#define BAN_NS (3600 * NS_PER_S)
/* A runtime may go on writing for so long after its generated code was last seen. */
#define UNSEEN_LIFE_NS (600 * NS_PER_S)
#define LAST_JOBS_NS (200 * NS_PER_MS)

struct note {
	struct note *next;
	size_t size;
	uint8_t bytes[];
};

struct lender {
	atomic_uint n_references;
	struct seen_code *seen;
	char *store;
	struct held_files held;

	pthread_mutex_t lock; /* of the rest */
	struct job_queue *queue; /* NULL once it is closed */
	struct note *notes; /* the latest first */
	struct {
		uint64_t loan, until_ns;
	} banned[BANNED_MAX];
	size_t n_bans;
};

struct lender_job {
	struct job job;
	struct lender *lender;

	int socket_fd; /* of a loan */
	struct loan_terms terms;
	uint64_t hash;

	int32_t pid; /* of a filling */
	bool has_map;
	void (*then)(void *userdata);
	void *userdata;

	struct loan_request request[]; /* one, for a loan */
};

struct lender *lender_ref(struct lender *lender)
{
	if (lender)
		lender->n_references++;
	return lender;
}

static void notes_free(struct note *notes)
{
	while (notes) {
		struct note *next = notes->next;
		free(notes);
		notes = next;
	}
}

void lender_unref(struct lender *lender)
{
	if (!lender || --lender->n_references > 0)
		return;
	held_files_deinit(&lender->held);
	seen_code_unref(lender->seen);
	notes_free(lender->notes);
	free(lender->store);
	free(lender);
}

int lender_new(struct jobs *jobs, struct seen_code *seen, const char *store, struct lender **ret,
	       struct error *err)
{
	static const struct job_queue_setup setup = { "tracedd-lend", 2 * HELD_PROCESSES_MAX,
						      .max_threads = 8, .wrap = run_apart };
	struct lender *lender = malloc(sizeof(*lender));
	if (!lender)
		return error_no_memory(err);
	*lender = (struct lender){ 1, seen_code_ref(seen), store ? strdup(store) : NULL,
				   .lock = PTHREAD_MUTEX_INITIALIZER };
	held_files_init(&lender->held, seen);
	int r = job_queue_new(jobs, &setup, &lender->queue, err);
	if (r < 0)
		lender_unref(lender);
	else
		*ret = lender;
	return r;
}

void lender_close(struct lender *lender)
{
	if (!lender)
		return;
	pthread_mutex_lock(&lender->lock);
	struct job_queue *queue = take_ptr(lender->queue);
	pthread_mutex_unlock(&lender->lock);
	job_queue_finish(queue, LAST_JOBS_NS);
	lender_unref(lender);
}

struct held_files *lender_held(struct lender *lender)
{
	return &lender->held;
}

static void lender_job_free(struct job *job)
{
	struct lender_job *ours = container_of(job, struct lender_job, job);
	closep(&ours->socket_fd);
	lender_unref(ours->lender);
	free(ours);
}

/* Takes the job. */
static void submit(struct lender *lender, struct lender_job *job)
{
	job->lender = lender_ref(lender);
	job->job.free = lender_job_free;
	pthread_mutex_lock(&lender->lock);
	bool is_queued = lender->queue && job_queue_add(lender->queue, &job->job);
	pthread_mutex_unlock(&lender->lock);
	if (!is_queued)
		lender_job_free(&job->job);
}

static void run_fill(struct job *job)
{
	struct lender_job *fill = container_of(job, struct lender_job, job);
	if (fill->pid)
		fill->has_map = held_files_fill(&fill->lender->held, fill->pid);
	else
		held_files_release_ended(&fill->lender->held);
}

static void on_filled(struct job *job, int code)
{
	struct lender_job *fill = container_of(job, struct lender_job, job);
	if (code == 0 && fill->has_map)
		fill->then(fill->userdata);
}

void lender_fill(struct lender *lender, int32_t pid, void (*then)(void *userdata), void *userdata)
{
	struct lender_job *fill = malloc(sizeof(*fill));
	if (!fill)
		return;
	*fill = (struct lender_job){
		.job = { run_fill, then ? on_filled : NULL, .key = (uint64_t)pid + 1 },
		.socket_fd = -1,
		.pid = pid,
		.then = then,
		.userdata = userdata,
	};
	submit(lender, fill);
}

void lender_release_ended(struct lender *lender)
{
	lender_fill(lender, 0, NULL, NULL);
}

static int open_by_id(const char *folder, const struct module *module, bool is_debug_file)
{
	char path[PATH_MAX];
	struct stat status;
	struct build_id_text hex = build_id_format(&module->id);
	if (is_debug_file)
		snprintf(path, sizeof(path), "%s/usr/lib/debug/.build-id/%.2s/%s.debug", folder,
			 hex.text, hex.text + 2);
	else
		snprintf(path, sizeof(path), "%s/%s", folder, hex.text);
	return module->id.size > 1 ? elf_file_open(path, &status) : -1;
}

/* A file that is held may have been rewritten in place since. */
static int open_held_binary(const struct lender_job *loan)
{
	const struct module *module = &loan->request->module;
	_cleanup_close_ int handle = held_files_find_binary(&loan->lender->held, loan->hash);
	_cleanup_close_ int fd = handle_open(handle);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return -1;
	bool is_same = module->id.size || ((uint64_t)status.st_size == module->file_bytes &&
					   elf_file_mtime_ns(&status) == module->file_mtime_ns);
	return is_same ? take_fd(fd) : -1;
}

static int open_binary(const struct lender_job *loan)
{
	const struct loan_request *request = loan->request;
	int32_t pid = 1;
	_cleanup_free_ struct mapping *mapping =
		seen_code_find_binary(loan->lender->seen, loan->hash, &pid);
	/* An earlier daemon has seen it. */
	if (!mapping && !loan->terms.is_asked && request->module.id.size)
		mapping = mapping_new(&(struct mapping_origin){ .id = request->module.id,
								.path = request->path });

	int fd = open_held_binary(loan);
	if (fd < 0 && mapping)
		fd = mapping_open(mapping, pid);
	return fd < 0 && loan->lender->store
		       ? open_by_id(loan->lender->store, &request->module, false)
		       : fd;
}

/* Only what the daemon itself knows of the process counts: a made-up map would reveal addresses. */
static int open_jit_file(const struct lender_job *loan, struct loan *answer)
{
	const struct module *module = &loan->request->module;
	struct lender *lender = loan->lender;
	/* By asking for plain addresses, a member could find out where a process's code lies. */
	if (loan->terms.is_other_boot ||
	    (loan->terms.is_asked && loan->terms.user && !module->is_hidden))
		return -1;

	struct seen_process seen;
	bool is_seen = seen_code_find_process(lender->seen, module->pid, &seen) &&
		       seen_process_lived_at(&seen, module->alive_ns);
	if (is_seen)
		seen.process.end_ns += UNSEEN_LIFE_NS;
	else
		seen = (struct seen_process){ .process.pid = module->pid };

	_cleanup_(jit_files_deinit) struct jit_files files = JIT_FILES_INIT;
	_cleanup_close_ int proc_fd = module->alive_ns <= clock_boot_ns()
					      ? seen_process_open(&seen.process, module->alive_ns)
					      : -1;
	if (proc_fd >= 0)
		jit_files_find_live(&files, &seen.process, proc_fd, seen.dump_path);
	if (is_seen)
		held_files_find_jit(&lender->held, &seen.process, &files);
	if (is_seen && proc_fd < 0)
		jit_files_find_left(&files, &seen.process, HOST_ROOT, seen.dump_path);

	int fd = handle_open(files.handles[loan->request->kind]);
	if (fd >= 0) {
		answer->process = seen.process;
		answer->key = seen_code_key(lender->seen, module);
	}
	return fd;
}

static int open_notes(struct lender *lender)
{
	_cleanup_close_ int fd = memfd_create("tracedd-notes", MFD_CLOEXEC);
	int r = fd;
	pthread_mutex_lock(&lender->lock);
	for (const struct note *note = lender->notes; note && r >= 0; note = note->next)
		r = fd_write_all(fd, note->bytes, note->size);
	pthread_mutex_unlock(&lender->lock);
	return r < 0 ? -1 : take_fd(fd);
}

static bool is_allowed(const struct lender_job *loan, int fd)
{
	static const unsigned long served[] = {
		FUSE_SUPER_MAGIC, NFS_SUPER_MAGIC,  V9FS_MAGIC,
		CEPH_SUPER_MAGIC, CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC
	};
	struct statfs system = { 0 };
	struct stat status;
	if (fstat(fd, &status) < 0 || (loan->terms.is_local_only && fstatfs(fd, &system) < 0))
		return false;
	array_foreach(magic, served)
		if ((unsigned long)system.f_type == *magic)
			return false;
	bool is_binary =
		loan->request->kind == LOAN_BINARY || loan->request->kind == LOAN_DEBUG_FILE;
	return !is_binary || loan->terms.user == 0 || status.st_uid == loan->terms.user ||
	       (status.st_mode & S_IROTH);
}

static bool is_banned(struct lender *lender, uint64_t loan)
{
	bool is_found = false;
	uint64_t now_ns = clock_boot_ns();
	pthread_mutex_lock(&lender->lock);
	array_foreach(ban, lender->banned)
		is_found |= ban->loan == loan && now_ns < ban->until_ns;
	pthread_mutex_unlock(&lender->lock);
	return is_found;
}

void lender_ban(struct lender *lender, uint64_t loan)
{
	pthread_mutex_lock(&lender->lock);
	size_t i = lender->n_bans++ % BANNED_MAX;
	lender->banned[i].loan = loan;
	lender->banned[i].until_ns = clock_boot_ns() + BAN_NS;
	pthread_mutex_unlock(&lender->lock);
}

static int open_asked(const struct lender_job *loan, struct loan *answer)
{
	switch (is_banned(loan->lender, loan->hash) ? LOAN_KINDS : loan->request->kind) {
	case LOAN_JIT_MAP:
	case LOAN_JIT_DUMP:
		return open_jit_file(loan, answer);
	case LOAN_BINARY:
		return open_binary(loan);
	case LOAN_DEBUG_FILE:
		return open_by_id(HOST_ROOT, &loan->request->module, true);
	case LOAN_NOTES:
		return open_notes(loan->lender);
	default:
		return -1;
	}
}

static void run_loan(struct job *job)
{
	const struct lender_job *loan = container_of(job, struct lender_job, job);
	struct loan answer = { loan->request->serial };
	_cleanup_close_ int fd = open_asked(loan, &answer);

	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control = { .bytes = { 0 } };
	struct msghdr message = { .msg_iov = &(struct iovec){ &answer, sizeof(answer) },
				  .msg_iovlen = 1 };
	if (fd >= 0 && is_allowed(loan, fd)) {
		control.header = (struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	sendmsg(loan->socket_fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

uint64_t lender_serve(struct lender *lender, int socket_fd, struct loan_terms terms)
{
	struct loan_request request;
	if (recv(socket_fd, &request, sizeof(request), MSG_DONTWAIT) != sizeof(request))
		return 0;
	request.path[sizeof(request.path) - 1] = '\0';
	request.module.id = build_id_from(request.module.id.bytes, request.module.id.size);

	uint64_t hash = seen_code_hash(lender->seen, &request.module, request.path);
	struct lender_job *loan = malloc(sizeof(*loan) + sizeof(request));
	if (!loan)
		return 0;
	*loan = (struct lender_job){
		.job = { run_loan, .key = hash },
		.socket_fd = fcntl(socket_fd, F_DUPFD_CLOEXEC, 3),
		.terms = terms,
		.hash = hash,
	};
	*loan->request = request;
	submit(lender, loan);
	return hash;
}

void lender_keep_notes(struct lender *lender, int fd)
{
	off_t size = lseek(fd, 0, SEEK_CUR);
	if (size <= 0 || (uint64_t)size > LOAN_NOTES_MAX_BYTES)
		return;
	_cleanup_free_ struct note *note = malloc(sizeof(*note) + (size_t)size);
	if (!note || fd_read_at(fd, note->bytes, (size_t)size, 0) < 0)
		return;
	note->size = (size_t)size;

	pthread_mutex_lock(&lender->lock);
	note->next = lender->notes;
	lender->notes = take_ptr(note);
	struct note **link = &lender->notes;
	for (size_t total = 0; *link && (total += (*link)->size) <= LENDER_NOTES_MAX_BYTES;)
		link = &(*link)->next;
	notes_free(take_ptr(*link));
	pthread_mutex_unlock(&lender->lock);
}
