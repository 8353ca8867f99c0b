#include "daemon/bpf/refusal.h"

#include <bpf/libbpf.h>

#include "common/base/file.h"
#include "common/base/text.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

/* The first warning since it was cleared. libbpf's callback takes no argument to hold it. */
static _Thread_local char complaint[256];

/* A verifier's log ends with its verdict, a line of statistics, and libbpf's closing mark. */
static char *verdict_in(char *log)
{
	char *statistics = strstr(log, "\nprocessed ");
	if (!statistics)
		return log;
	*statistics = '\0';
	char *line = strrchr(log, '\n');
	return line ? line + 1 : log;
}

_printf_(2, 0) static int note_complaint(enum libbpf_print_level level, const char *format,
					 va_list arguments)
{
	_cleanup_free_ char *text = NULL;
	if (level != LIBBPF_WARN || vasprintf(&text, format, arguments) < 0)
		return 0;
	if (!complaint[0] || strstr(text, "LOAD LOG"))
		text_copy(complaint, sizeof(complaint), text_trim(verdict_in(text)));
	return 0;
}

static bool kernel_is_locked_down(void)
{
	_cleanup_buffer_ struct buffer modes = { 0 };
	return file_read(AT_FDCWD, "/sys/kernel/security/lockdown", KIB, &modes, NULL) == 0 &&
	       strstr(buffer_text(&modes), "[confidentiality]");
}

void bpf_refusal_listen(void)
{
	libbpf_set_print(note_complaint);
	complaint[0] = '\0';
}

int bpf_refusal(int code, const char *doing, const char *name, struct error *err)
{
	int r = error_set(err, code, "%s the BPF program '%s'", doing, name);
	if (code == -ENOSYS)
		return error_cure(err, r, "this kernel lacks CONFIG_BPF_SYSCALL");
	if (kernel_is_locked_down())
		return error_cure(err, r, "the kernel is locked down for confidentiality");
	if (code == -EPERM)
		return error_cure(err, r,
				  "it takes CAP_BPF and CAP_PERFMON on the host, and a sandbox "
				  "that allows the bpf system call");
	if (access(KERNEL_BTF, R_OK) < 0)
		return error_cure(
			err, r, KERNEL_BTF " is missing: use a kernel with CONFIG_DEBUG_INFO_BTF");
	return complaint[0] ? error_cure(err, r, "%s", complaint) : r;
}
