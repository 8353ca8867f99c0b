#include "daemon/probes/probes.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/interner.h"
#include "common/base/text.h"
#include "common/kernel/probe_definition.h"

#define LISTING_MAX_BYTES (64 * MIB)
#define ERROR_LOG_MAX_BYTES MIB
#define BINARY_PATIENCE_NS NS_PER_S

static const struct {
	const char *option, *file;
} kinds[] = {
	[PROBE_KERNEL] = { "kprobe", "kprobe_events" },
	[PROBE_USER] = { "uprobe", "uprobe_events" },
};

/*
 * The kernel logs a refusal as three lines: "[TIME] PART: error: WHY", "  Command: COMMAND" and a
 * caret under the culprit. Appends WHY and the culprit from the latest entry about `command`.
 */
static void explain_refusal(int tracefs_fd, const char *command, struct buffer *out)
{
	_cleanup_buffer_ struct buffer log = { 0 };
	if (file_read(tracefs_fd, "error_log", ERROR_LOG_MAX_BYTES, &log, NULL) < 0 ||
	    !*buffer_text(&log))
		return;

	size_t name_length = strcspn(command, " ") + 1;
	const char *lines[3] = { "", "", "" };
	for (char *rest = (char *)log.data; rest;) {
		lines[0] = lines[1];
		lines[1] = lines[2];
		lines[2] = strsep(&rest, "\n");

		const char *why = strstr(lines[0], "error: "), *caret = strchr(lines[2], '^');
		const char *logged = text_after(lines[1], "  Command: ");
		if (!why || !logged || strncmp(logged, command, name_length) != 0)
			continue;
		buffer_clear(out);
		buffer_put_text(out, why + strlen("error: "));
		if (caret && (size_t)(caret - lines[2]) < strlen(lines[1])) {
			const char *culprit = lines[1] + (caret - lines[2]);
			buffer_printf(out, " (at '%.*s')", (int)strcspn(culprit, " "), culprit);
		}
	}
}

static int write_definition(int tracefs_fd, enum probe_kind kind, const char *command,
			    struct error *err)
{
	/* Truncating this file would remove everybody's probes. */
	_cleanup_close_ int fd =
		openat(tracefs_fd, kinds[kind].file, O_WRONLY | O_APPEND | O_CLOEXEC);
	if (fd < 0 && errno == ENOENT)
		return error_say(
			err, -EOPNOTSUPP,
			"this kernel has no %ss; it must be built with CONFIG_%cPROBE_EVENTS",
			kinds[kind].option, kind == PROBE_KERNEL ? 'K' : 'U');
	if (fd < 0)
		return error_set(err, -errno, "opening %s", kinds[kind].file);

	int r = fd_write_all(fd, command, strlen(command));
	if (r >= 0)
		return 0;

	_cleanup_buffer_ struct buffer why = { 0 };
	explain_refusal(tracefs_fd, command, &why);
	if (why.size > 0)
		r = error_say(err, r, "the kernel refused it: %s", buffer_text(&why));
	else
		r = error_set(err, r, "the kernel refused it");
	if (strstr(buffer_text(&why), "address or symbol"))
		return error_cure(err, r, "/proc/kallsyms lists the kernel's functions");
	return r;
}

static void put_kernel_target(const struct probe_definition *probe, struct buffer *out)
{
	buffer_put_text(out, probe->symbol);
	if (!probe->symbol[0] || probe->offset)
		buffer_printf(out, "%s0x%" PRIx64, probe->symbol[0] ? "+" : "", probe->offset);
}

struct binary_check {
	struct job job;
	uint64_t offset;
	int fd; /* O_PATH, whose close() asks no file system */
	struct error error;
	char path[PATH_MAX];
};

static int check_binary(struct binary_check *check, struct error *err)
{
	struct stat status;
	check->fd = open(check->path, O_PATH | O_CLOEXEC);
	if (check->fd < 0)
		return error_set(err, -errno, "opening %s", check->path);
	if (fstat(check->fd, &status) < 0)
		return error_set(err, -errno, "examining its binary");
	if (!S_ISREG(status.st_mode))
		return error_say(err, -EINVAL, "its binary is not a regular file");
	if (check->offset >= (uint64_t)status.st_size)
		return error_say(err, -EINVAL, "its offset lies past the end of the binary");

	/* The kernel will read this page on the control thread, and should find it in memory. */
	char link[32], instruction;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", check->fd);
	_cleanup_close_ int fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd >= 0 && pread(fd, &instruction, 1, (off_t)check->offset) < 0)
		return error_set(err, -errno, "reading its binary");
	return 0;
}

static void run_check(struct job *job)
{
	struct binary_check *check = container_of(job, struct binary_check, job);
	if (check_binary(check, &check->error) < 0)
		closep(&check->fd);
}

static void check_free(struct job *job)
{
	struct binary_check *check = container_of(job, struct binary_check, job);
	closep(&check->fd);
	free(check);
}

/* Returns a descriptor, or a negative errno. */
static int open_binary(const struct probes_request *request, size_t index,
		       const struct probe_definition *probe, struct error *err)
{
	if (probe->symbol[0])
		return error_say(err, -EINVAL,
				 "only tracectl looks up symbols; here, write PATH:0xOFFSET");
	struct binary_check *check = malloc(sizeof(*check));
	if (!check)
		return error_no_memory(err);
	uint64_t key = text_hash(probe->path, strlen(probe->path)) | UINT64_C(1) << 63;
	*check = (struct binary_check){ { run_check, .free = check_free, .key = key },
					probe->offset,
					-1 };
	if (request->is_configured)
		text_copy(check->path, sizeof(check->path), probe->path);
	else
		snprintf(check->path, sizeof(check->path), "/proc/self/fd/%d",
			 request->uprobe_fds[index]);

	if (job_run(request->files, &check->job, BINARY_PATIENCE_NS) < 0)
		return error_say(
			err, -ETIMEDOUT,
			"the file system of its binary does not answer; try again when it does");
	int fd = check->fd;
	if (fd < 0) {
		*err = check->error;
		fd = err->code;
	}
	free(check);
	return fd;
}

static int define_probe(int tracefs_fd, const struct probes_request *request, enum probe_kind kind,
			size_t index, const struct probe_definition *probe, struct error *err)
{
	_cleanup_buffer_ struct buffer command = { 0 };
	buffer_printf(&command, "%c:%s/%s ", probe->is_return ? 'r' : 'p', request->group,
		      probe->name);

	_cleanup_close_ int fd = -1;
	if (kind == PROBE_KERNEL) {
		put_kernel_target(probe, &command);
	} else {
		fd = open_binary(request, index, probe, err);
		if (fd < 0)
			return fd;
		buffer_printf(&command, "/proc/self/fd/%d:0x%" PRIx64, fd, probe->offset);
	}

	buffer_printf(&command, " %s\n", probe->arguments);
	if (command.failed)
		return error_no_memory(err);
	return write_definition(tracefs_fd, kind, buffer_text(&command), err);
}

static int define_kind(int tracefs_fd, const struct probes_request *request, enum probe_kind kind,
		       struct interner *names, struct error *err)
{
	const Tracedd__SessionSpec *spec = request->spec;
	char **texts = kind == PROBE_KERNEL ? spec->kprobes : spec->uprobes;
	size_t n = kind == PROBE_KERNEL ? spec->n_kprobes : spec->n_uprobes;

	for (size_t i = 0; i < n; i++) {
		struct probe_definition probe;
		int r = probe_definition_parse(kind, texts[i], &probe, err);
		if (r < 0)
			return r;

		bool is_new;
		if (!interner_add(names, probe.name, strlen(probe.name), &is_new))
			return error_no_memory(err);
		r = is_new ? define_probe(tracefs_fd, request, kind, i, &probe, err)
			   : error_say(err, -EEXIST,
				       "another probe is called %s; name this one with NAME=",
				       probe.name);
		if (r < 0)
			return error_prefix(err, r, "--%s '%.200s'", kinds[kind].option, texts[i]);
	}
	return 0;
}

int probes_define(int tracefs_fd, const struct probes_request *request, struct error *err)
{
	assert(text_after(request->group, PROBES_GROUP_PREFIX));
	if (!request->is_configured && request->n_uprobe_fds != request->spec->n_uprobes)
		return error_say(err, -EINVAL,
				 "each uprobe must come with its binary's descriptor");

	_cleanup_(interner_deinit) struct interner names = { 0 };
	int r = define_kind(tracefs_fd, request, PROBE_KERNEL, &names, err);
	if (r >= 0)
		r = define_kind(tracefs_fd, request, PROBE_USER, &names, err);

	struct error removal;
	if (r < 0 && probes_remove_group(tracefs_fd, request->group, &removal) < 0)
		return error_cure(err, r, "%s", removal.text);
	return r;
}

/* A kernel without probes of a kind has an empty list of them. */
static int read_listing(int tracefs_fd, enum probe_kind kind, struct buffer *out, struct error *err)
{
	int r = file_read(tracefs_fd, kinds[kind].file, LISTING_MAX_BYTES, out, err);
	if (r == -ENOENT)
		buffer_clear(out);
	else if (r < 0)
		return r;
	buffer_put(out, "", 1);
	return out->failed ? error_no_memory(err) : 0;
}

/* Takes the next line that reads "p:GROUP/NAME ...", with one of our groups. */
static bool next_probe(char **listing, const char **ret_group, const char **ret_name)
{
	while (*listing) {
		char *line = strsep(listing, "\n"), *word = strsep(&line, " ");
		strsep(&word, ":");
		*ret_group = strsep(&word, "/");
		*ret_name = word;
		if (word && text_after(*ret_group, PROBES_GROUP_PREFIX))
			return true;
	}
	return false;
}

int probes_remove_group(int tracefs_fd, const char *group, struct error *err)
{
	_cleanup_buffer_ struct buffer listing = { 0 };
	int result = 0;

	for (enum probe_kind kind = 0; kind < ARRAY_SIZE(kinds); kind++) {
		int r = read_listing(tracefs_fd, kind, &listing, err);
		if (r < 0) {
			result = r;
			continue;
		}

		const char *listed_group, *name;
		for (char *rest = (char *)listing.data; next_probe(&rest, &listed_group, &name);) {
			if (!text_equal(listed_group, group))
				continue;
			char command[2 * PROBE_NAME_MAX + 8];
			snprintf(command, sizeof(command), "-:%s/%s\n", group, name);
			r = file_append(tracefs_fd, kinds[kind].file, command, NULL);
			if (r < 0 && r != -ENOENT)
				result = error_set(err, r, "removing the probe %s/%s", group, name);
		}
	}
	return result;
}

int probes_list_groups(int tracefs_fd, struct buffer *out, struct error *err)
{
	_cleanup_buffer_ struct buffer listing = { 0 };
	_cleanup_(interner_deinit) struct interner seen = { 0 };

	for (enum probe_kind kind = 0; kind < ARRAY_SIZE(kinds); kind++) {
		int r = read_listing(tracefs_fd, kind, &listing, err);
		if (r < 0)
			return r;

		const char *group, *name;
		for (char *rest = (char *)listing.data; next_probe(&rest, &group, &name);) {
			bool is_new;
			if (!interner_add(&seen, group, strlen(group), &is_new))
				return error_no_memory(err);
			if (is_new)
				buffer_put(out, group, strlen(group) + 1);
		}
	}
	return out->failed ? error_no_memory(err) : 0;
}
