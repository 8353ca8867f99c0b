#include "daemon/bpf/module.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "common/base/file.h"
#include "common/base/text.h"

#define LINKS_MAX 16
#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

struct bpf_module {
	const char *name;
	struct bpf_object *object;
	struct bpf_link *links[LINKS_MAX];
	const struct bpf_program *linked[LINKS_MAX];
	size_t n_links;
};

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

static int explain(const struct bpf_module *module, int code, const char *doing, struct error *err)
{
	int r = error_set(err, code, "%s the BPF program '%s'", doing, module->name);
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

int bpf_module_open(const struct bpf_image *image, const void *settings, size_t settings_bytes,
		    struct bpf_module **ret, struct error *err)
{
	_cleanup_(bpf_module_freep) struct bpf_module *module = calloc(1, sizeof(*module));
	if (!module)
		return error_no_memory(err);
	module->name = image->name;

	libbpf_set_print(note_complaint);
	complaint[0] = '\0';
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = image->name);
	module->object = bpf_object__open_mem(image->bytes, image->size, &options);
	if (!module->object)
		return error_set(err, -errno, "opening the BPF program '%s' (%s)", image->name,
				 complaint);

	if (settings) {
		struct bpf_map *map = bpf_module_map(module, ".rodata.settings");
		int r = bpf_map__set_initial_value(map, settings, settings_bytes);
		if (r < 0)
			return error_set(err, r, "setting up the BPF program '%s'", image->name);
	}
	*ret = take_ptr(module);
	return 0;
}

void bpf_module_free(struct bpf_module *module)
{
	if (!module)
		return;
	bpf_module_detach(module);
	bpf_object__close(module->object);
	free(module);
}

struct bpf_map *bpf_module_map(const struct bpf_module *module, const char *name)
{
	struct bpf_map *map = bpf_object__find_map_by_name(module->object, name);
	assert(map);
	return map;
}

void bpf_module_skip(struct bpf_module *module, const char *function)
{
	struct bpf_program *program = bpf_object__find_program_by_name(module->object, function);
	assert(program);
	bpf_program__set_autoload(program, false);
}

int bpf_module_load(struct bpf_module *module, struct error *err)
{
	complaint[0] = '\0';
	int r = bpf_object__load(module->object);
	return r < 0 ? explain(module, r, "loading", err) : 0;
}

int bpf_module_map_fd(const struct bpf_module *module, const char *name)
{
	return bpf_map__fd(bpf_module_map(module, name));
}

int bpf_module_attach(struct bpf_module *module, struct error *err)
{
	complaint[0] = '\0';
	for (struct bpf_program *program = bpf_object__next_program(module->object, NULL); program;
	     program = bpf_object__next_program(module->object, program)) {
		if (!bpf_program__autoload(program))
			continue;
		assert(module->n_links < LINKS_MAX);
		struct bpf_link *link = bpf_program__attach(program);
		if (!link) {
			int r = explain(module, -errno, "attaching", err);
			bpf_module_detach(module);
			return r;
		}
		module->linked[module->n_links] = program;
		module->links[module->n_links++] = link;
	}
	return 0;
}

void bpf_module_detach(struct bpf_module *module)
{
	while (module->n_links > 0)
		bpf_link__destroy(module->links[--module->n_links]);
}

void bpf_module_iterate(const struct bpf_module *module, const char *function)
{
	for (size_t i = 0; i < module->n_links; i++) {
		if (!text_equal(bpf_program__name(module->linked[i]), function))
			continue;
		_cleanup_close_ int fd = bpf_iter_create(bpf_link__fd(module->links[i]));
		char nothing;
		/* The kernel pauses with EAGAIN after each million objects. */
		while (fd >= 0 && read(fd, &nothing, 1) < 0 && errno == EAGAIN)
			continue;
	}
}
