#include "common/host/confine.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"

#define HEAP_MAX_BYTES (384 * MIB)
#define OVERFLOW_ID 65534
/* Above 0, so that its own waits for a CPU are no stalls. */
#define EXPLAINER_NICE 1

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define HAS_SHADOW_MEMORY true
#elif defined(__has_feature)
#define HAS_SHADOW_MEMORY (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define HAS_SHADOW_MEMORY false
#endif

#if defined(__x86_64__) || defined(__aarch64__)
#if defined(__x86_64__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#else
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#endif

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW(call) \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/* Above all, it can open no file or socket, start no program and signal nobody. */
static int filter_system_calls(void)
{
	struct sock_filter code[] = {
		LOAD(arch),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_ARCH, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		LOAD(nr),
		ALLOW(recvmsg),
		ALLOW(read),
		ALLOW(write),
		ALLOW(clock_gettime),
		ALLOW(brk),
		ALLOW(mmap),
		ALLOW(mremap),
		ALLOW(munmap),
		ALLOW(madvise),
		ALLOW(close),
		ALLOW(fstat),
		ALLOW(newfstatat),
		ALLOW(lseek),
		ALLOW(pread64),
		ALLOW(fcntl),
		ALLOW(futex),
		ALLOW(rt_sigreturn),
		ALLOW(sigaltstack), /* AddressSanitizer asks before _exit() */
		ALLOW(exit_group),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
	};
	struct sock_fprog program = { ARRAY_SIZE(code), code };
	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}
#else
static int filter_system_calls(void)
{
	errno = ENOSYS;
	return -1;
}
#endif

/* It would inherit the daemon's protection, and should be the first to go. */
static void volunteer_for_oom(void)
{
	FILE *score = fopen("/proc/self/oom_score_adj", "we");
	if (score) {
		fputs("500", score);
		fclose(score);
	}
}

int confine(uid_t uid, gid_t gid, int last_fd, struct error *err)
{
	volunteer_for_oom();
	closefrom(last_fd + 1);
	struct rlimit heap = { HEAP_MAX_BYTES, HEAP_MAX_BYTES };
	if (chdir("/") < 0 || (!HAS_SHADOW_MEMORY && setrlimit(RLIMIT_DATA, &heap) < 0))
		return error_set(err, -errno, "limiting itself");

	if (geteuid() == 0 && (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 ||
			       setresuid(uid, uid, uid) < 0))
		return error_set(err, -errno, "becoming user %u", uid);

	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
		return error_set(err, -errno, "dropping its privileges");

	/* EINVAL is a kernel without seccomp. */
	if (filter_system_calls() < 0 && errno != EINVAL)
		return error_set(err, -errno, "filtering its system calls");
	return 0;
}

/* From the file alone: a name service may be down, and its clients wait for it without end. */
static bool find_local_user(const char *name, uid_t *ret_uid, gid_t *ret_gid)
{
	_cleanup_close_ int fd = open("/etc/passwd", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	_cleanup_(fclosep) FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	if (!file)
		return false;
	take_fd(fd);

	char storage[4 * KIB];
	struct passwd entry, *found;
	while (fgetpwent_r(file, &entry, storage, sizeof(storage), &found) == 0) {
		if (text_equal(entry.pw_name, name) && entry.pw_uid != 0 && entry.pw_gid != 0) {
			*ret_uid = entry.pw_uid;
			*ret_gid = entry.pw_gid;
			return true;
		}
	}
	return false;
}

void confine_choose_user(uid_t *ret_uid, gid_t *ret_gid)
{
	if (!find_local_user("tracedd-unwind", ret_uid, ret_gid) &&
	    !find_local_user("nobody", ret_uid, ret_gid))
		*ret_uid = *ret_gid = OVERFLOW_ID;
}

int confine_explainer(int last_fd, struct error *err)
{
	uid_t uid;
	gid_t gid;
	setpriority(PRIO_PROCESS, 0, EXPLAINER_NICE);
	confine_choose_user(&uid, &gid);
	return confine(uid, gid, last_fd, err);
}
