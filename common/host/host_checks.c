#include "common/host/host_checks.h"

#include <linux/bpf.h>
#include <linux/magic.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/host/pid_namespace.h"
#include "common/host/tracefs_mount.h"

struct host {
	int tracefs;
	struct error no_tracefs;
	const struct host_trials *trials;
};

struct finding {
	bool ok;
	char detail[sizeof(((struct error *)NULL)->text)];
	const char *cure;
};

/* Works if `cure` is NULL. */
static _printf_(2, 3) struct finding found(const char *cure, const char *format, ...)
{
	struct finding finding = { .ok = !cure, .cure = cure };
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(finding.detail, sizeof(finding.detail), format, arguments);
	va_end(arguments);
	return finding;
}

static bool file_holds(int dir_fd, const char *path, const char *word)
{
	_cleanup_buffer_ struct buffer text = { 0 };
	return file_read(dir_fd, path, 64 * KIB, &text, NULL) >= 0 &&
	       strstr(buffer_text(&text), word);
}

static const char *unless_unprivileged(const char *cure)
{
	return geteuid() == 0 ? cure : "run as root, or through the tracedd service";
}

/* An error's cure follows its semicolon. */
static struct finding found_error(const struct error *error, const char *usual_cure,
				  const char *consequence)
{
	const char *cure = strstr(error->text, "; ");
	int length = cure ? (int)(cure - error->text) : (int)strlen(error->text);
	return found(cure ? cure + 2 : usual_cure, "%.*s%s", length, error->text, consequence);
}

static struct finding untried(void)
{
	return found(unless_unprivileged("mend what else fails, so that tracedd can start"),
		     "not tried, since no daemon could be asked");
}

static struct finding check_kernel(const struct host *host)
{
	struct utsname name = { 0 };
	uname(&name);
	return found(strverscmp(name.release, "5.10") >= 0 ? NULL : "use Linux 5.10 or later",
		     "Linux %s on %s", name.release, name.machine);
}

static struct finding check_tracefs(const struct host *host)
{
	if (host->tracefs < 0)
		return found_error(&host->no_tracefs, "", "");
	if (faccessat(host->tracefs, "events/sched/sched_switch", F_OK, 0) < 0)
		return found("use a kernel built with CONFIG_EVENT_TRACING=y",
			     "tracefs has no scheduler events");
	return found(NULL, "mounted, with the scheduler's events");
}

static struct finding check_lockdown(const struct host *host)
{
	if (lockdown_forbids_tracing())
		return found("boot with lockdown=integrity", "confidentiality forbids all tracing");
	return found(NULL, "does not forbid tracing");
}

static struct finding check_pid_namespace(const struct host *host)
{
	if (proc_shows_host_pids())
		return found(NULL, "the host's, so events can be tied to processes");
	return found("run on the host, or in a container with the host's pids (--pid=host)",
		     "not the host's: events carry ids that /proc here does not know, so "
		     "processes, units and narrowing by them are unavailable");
}

static struct finding check_drain(const struct host *host)
{
	if (!host->trials)
		return untried();
	if (host->trials->drain.result < 0)
		return found_error(&host->trials->drain.error,
				   "try IoUring=no in tracedd.conf, and report this kernel", "");
	return found(NULL, "an event was written to a new instance, and read back with %s",
		     host->trials->drain_method);
}

static struct finding check_io_uring(const struct host *host)
{
	if (!host->trials)
		return untried();
	if (text_equal(host->trials->drain_method, "io_uring"))
		return found(NULL, "buffers are drained in batches");
	return found(
		"use Linux 6.1 or later, set kernel.io_uring_disabled=0, allow io_uring in any "
		"seccomp filter, and leave IoUring= on",
		"not in use; epoll gives the same trace for a little more CPU");
}

/* A counter on this thread alone, never enabled. */
static int try_counter(uint32_t type, uint64_t config)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes), .type = type, .config = config, .disabled = 1
	};
	_cleanup_close_ int fd =
		(int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? -errno : 0;
}

static struct finding check_perf(const struct host *host)
{
	int r = try_counter(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
	if (r < 0)
		return found(
			unless_unprivileged("use a kernel built with CONFIG_PERF_EVENTS=y, and "
					    "grant CAP_SYS_ADMIN and perf_event_open"),
			"%s; --sample is unavailable", strerror(-r));
	if (try_counter(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES) < 0)
		return found(NULL, "--sample works, by cpu-clock: there is no cycle counter");
	return found(NULL, "--sample works, by cycles");
}

#define BPF_USES "--off-cpu, runq: and blocked: rules and unit metrics"

static struct finding check_bpf(const struct host *host)
{
	/* Asks for a program past the last possible one: it loads nothing and learns of none. */
	union bpf_attr attributes;
	memset(&attributes, 0, sizeof(attributes));
	attributes.start_id = INT32_MAX - 1;
	if (syscall(SYS_bpf, BPF_PROG_GET_NEXT_ID, &attributes, sizeof(attributes)) < 0 &&
	    errno != ENOENT)
		return found(
			unless_unprivileged("use a kernel built with CONFIG_BPF_SYSCALL=y, and "
					    "grant CAP_SYS_ADMIN and the bpf system call"),
			"%s; " BPF_USES " are unavailable", strerror(errno));
	if (!host->trials)
		return untried();
	if (host->trials->bpf.result < 0)
		return found_error(&host->trials->bpf.error, "report this kernel",
				   "; " BPF_USES " are unavailable");
	return found(NULL, "the kernel verified and attached the scheduler's programs");
}

static struct finding check_incidents(const struct host *host)
{
	if (!host->trials)
		return untried();
	if (host->trials->incidents.result < 0)
		return found_error(&host->trials->incidents.error, "report this kernel",
				   "; the stalls preset lacks some or all of its incidents");
	return found(NULL,
		     "the kernel verified the programs for throttling, TCP, signals and disks");
}

static struct finding check_btf(const struct host *host)
{
	if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
		return found("use a kernel built with CONFIG_DEBUG_INFO_BTF=y",
			     "the kernel does not describe its types; " BPF_USES
			     " are unavailable");
	return found(NULL, "the kernel describes its types, as " BPF_USES " need");
}

static struct finding check_tracefs_feature(const struct host *host, bool present,
					    const char *option, const char *cure)
{
	if (host->tracefs < 0)
		return found("", "unknown without tracefs");
	return found(present ? NULL : cure, "%s %s", option, present ? "works" : "is unavailable");
}

static struct finding check_kprobes(const struct host *host)
{
	return check_tracefs_feature(host, faccessat(host->tracefs, "kprobe_events", F_OK, 0) == 0,
				     "--kprobe", "use a kernel built with CONFIG_KPROBE_EVENTS=y");
}

static struct finding check_uprobes(const struct host *host)
{
	return check_tracefs_feature(host, faccessat(host->tracefs, "uprobe_events", F_OK, 0) == 0,
				     "--uprobe", "use a kernel built with CONFIG_UPROBE_EVENTS=y");
}

static bool kallsyms_has_addresses(void)
{
	_cleanup_(fclosep) FILE *symbols = fopen("/proc/kallsyms", "re");
	char line[512];
	/* The first few may be per-CPU symbols that really are at 0. */
	for (int i = 0; i < 64 && symbols && fgets(line, sizeof(line), symbols); i++)
		if (strtoull(line, NULL, 16) != 0)
			return true;
	return false;
}

static struct finding check_kallsyms(const struct host *host)
{
	if (kallsyms_has_addresses())
		return found(NULL, "kernel functions can be named");
	return found(
		unless_unprivileged("set kernel.kptr_restrict to 1 or 0, and grant CAP_SYSLOG"),
		"addresses are hidden, so kernel functions will have no names");
}

static struct finding check_psi(const struct host *host)
{
	if (file_holds(AT_FDCWD, "/proc/pressure/cpu", "some"))
		return found(NULL, "pressure can be recorded, and psi: rules work");
	return found("boot with psi=1, on a kernel built with CONFIG_PSI=y",
		     "no pressure counters, and no psi: rules");
}

static struct finding check_cgroups(const struct host *host)
{
	static const char *const paths[] = { "/sys/fs/cgroup", "/sys/fs/cgroup/unified" };
	if (!proc_shows_host_cgroups())
		return found(
			"run on the host, or start tracedd with --host-cgroups",
			"seen through a cgroup namespace, so units, containers and pods may be "
			"misnamed");
	array_foreach(path, paths) {
		struct statfs info;
		if (statfs(*path, &info) == 0 && info.f_type == CGROUP2_SUPER_MAGIC)
			return found(NULL, "mounted at %s, for --unit and --cgroup", *path);
	}
	return found("boot with systemd.unified_cgroup_hierarchy=1",
		     "not mounted; --unit and --cgroup are unavailable");
}

static const struct {
	const char *name;
	struct finding (*run)(const struct host *host);
	bool essential;
} rows[] = {
	{ "kernel", check_kernel },
	{ "tracefs", check_tracefs, true },
	{ "lockdown", check_lockdown, true },
	{ "drain", check_drain, true },
	{ "pid namespace", check_pid_namespace },
	{ "io_uring", check_io_uring },
	{ "perf", check_perf },
	{ "bpf", check_bpf },
	{ "bpf incidents", check_incidents },
	{ "btf", check_btf },
	{ "kprobes", check_kprobes },
	{ "uprobes", check_uprobes },
	{ "kallsyms", check_kallsyms },
	{ "psi", check_psi },
	{ "cgroup v2", check_cgroups },
};

int host_checks(const struct host_trials *trials, Tracedd__Checks **ret, struct error *err)
{
	struct host host = { .trials = trials };
	_cleanup_close_ int tracefs = tracefs_open(&host.no_tracefs);
	host.tracefs = tracefs;

	struct finding findings[ARRAY_SIZE(rows)];
	Tracedd__Check checks[ARRAY_SIZE(rows)], *pointers[ARRAY_SIZE(rows)];
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		findings[i] = rows[i].run(&host);
		tracedd__check__init(&checks[i]);
		checks[i].name = (char *)rows[i].name;
		checks[i].essential = rows[i].essential;
		checks[i].ok = findings[i].ok;
		checks[i].detail = findings[i].detail;
		checks[i].cure = (char *)(findings[i].ok ? "" : findings[i].cure);
		pointers[i] = &checks[i];
	}

	Tracedd__Checks all = TRACEDD__CHECKS__INIT;
	all.n_checks = ARRAY_SIZE(rows);
	all.checks = pointers;
	Tracedd__Checks *copy = message_copy(&all.base);
	if (!copy)
		return error_no_memory(err);
	*ret = copy;
	return 0;
}
