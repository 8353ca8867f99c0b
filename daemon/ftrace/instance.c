#include "daemon/ftrace/instance.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

/* By default: enough for some 70 ms of the fastest writer, within a total for large machines. */
#define BUFFER_DEFAULT_BYTES (6 * MIB)
#define BUFFERS_DEFAULT_TOTAL_BYTES (96 * MIB)
#define BUFFER_DEFAULT_MIN_BYTES (512 * KIB)
/* Large enough that waking costs little, and small enough that the pages are still in cache. */
#define WATERMARK_BYTES (1 * MIB)
#define WATERMARK_MAX_PERCENT 25
#define SMALL_FILE_MAX_BYTES (64 * KIB)
#define PID_LIST_MAX_BYTES (64 * MIB)
#define PID_NEVER_GIVEN 4194304

static int write_number(int fd, const char *path, uint64_t value, struct error *err)
{
	char text[24];
	snprintf(text, sizeof(text), "%" PRIu64, value);
	return file_write(fd, path, text, err);
}

static int read_number(int fd, const char *path, uint64_t *ret, struct error *err)
{
	_cleanup_buffer_ struct buffer text = { 0 };
	int r = file_read(fd, path, SMALL_FILE_MAX_BYTES, &text, err);
	if (r == 0)
		*ret = strtoull(buffer_text(&text), NULL, 10);
	return r;
}

/* An instance starts with the top level's options. A kernel may lack or refuse any of these. */
static void reset_options(int fd)
{
	static const char *const options[][2] = {
		{ "options/overwrite", "1" },	   { "options/markers", "1" },
		{ "options/block", "0" },	   { "options/stacktrace", "0" },
		{ "options/userstacktrace", "0" }, { "options/disable_on_free", "0" },
	};
	array_foreach(option, options)
		if (file_write(fd, (*option)[0], (*option)[1], NULL) < 0)
			continue;
}

uint64_t instance_default_buffer_bytes(unsigned n_cpus)
{
	uint64_t share = BUFFERS_DEFAULT_TOTAL_BYTES / n_cpus;
	return MAX(MIN(share, BUFFER_DEFAULT_BYTES), BUFFER_DEFAULT_MIN_BYTES);
}

int instance_prepare(int fd, uint64_t buffer_bytes, bool follow_forks, struct error *err)
{
	/* First, since resizing a stopped buffer waits for an RCU grace period. */
	int r = write_number(fd, "buffer_size_kb", (buffer_bytes + KIB - 1) / KIB, NULL);
	if (r < 0)
		return error_cure(err,
				  error_set(err, r, "making kernel buffers of %s for each CPU",
					    format_size(buffer_bytes).text),
				  "try a smaller --buffer-per-cpu");

	r = instance_set_tracing(fd, false, err);
	if (r == 0)
		r = file_write(fd, "trace_clock", "boot", err);
	if (r == 0 && follow_forks)
		r = file_write(fd, "options/event-fork", "1", err);
	if (r < 0)
		return r;
	reset_options(fd);

	uint64_t percent = MIN(WATERMARK_BYTES * 100 / buffer_bytes + 1, WATERMARK_MAX_PERCENT);
	r = write_number(fd, "buffer_percent", percent, err);
	/* Linux 5.10 makes the file read-only by mistake, and the service lacks CAP_DAC_OVERRIDE.
	 */
	if (r == -EACCES && fchmodat(fd, "buffer_percent", S_IRUSR | S_IWUSR, 0) == 0)
		r = write_number(fd, "buffer_percent", percent, err);
	return r == -ENOENT || r == -EPERM || r == -EACCES ? 0 : r;
}

int instance_read_shape(int fd, struct buffer_shape *ret, struct error *err)
{
	uint64_t size_kib = 0, percent = 0;
	int r = read_number(fd, "buffer_size_kb", &size_kib, err);
	if (r < 0)
		return r;

	*ret = (struct buffer_shape){ size_kib * KIB, WATERMARK_BYTES };
	if (read_number(fd, "buffer_percent", &percent, NULL) == 0 && percent > 0)
		ret->watermark_bytes = ret->size_bytes * percent / 100;
	return 0;
}

int instance_set_tracing(int fd, bool on, struct error *err)
{
	return write_number(fd, "tracing_on", on, err);
}

bool instance_is_tracing(int fd)
{
	uint64_t on = 0;
	return read_number(fd, "tracing_on", &on, NULL) == 0 && on;
}

static int set_filter(int fd, const char *group, const char *name, const char *filter,
		      struct error *err)
{
	char path[512];
	snprintf(path, sizeof(path), "events/%s/%s/filter", group, name);
	int r = file_write(fd, path, filter, err);
	if (r != -EINVAL)
		return r;

	_cleanup_buffer_ struct buffer text = { 0 };
	const char *why = file_read(fd, path, SMALL_FILE_MAX_BYTES, &text, NULL) < 0
				  ? NULL
				  : strstr(buffer_text(&text), "parse_error: ");
	why = why ? why + strlen("parse_error: ") : "it is not valid";
	return error_say(err, r,
			 "the kernel refuses the filter '%.300s' for %s/%s: %.*s; its fields are "
			 "listed in tracefs, in events/%s/%s/format",
			 filter, group, name, (int)strcspn(why, "\n"), why, group, name);
}

int instance_enable_event(int fd, const char *group, const char *name, const char *filter,
			  struct error *err)
{
	int r = text_is_empty(filter) ? 0 : set_filter(fd, group, name, filter, err);
	if (r < 0)
		return r;

	char path[512];
	snprintf(path, sizeof(path), "events/%s/%s/enable", group, name);
	r = file_write(fd, path, "1", NULL);
	return r < 0 ? error_set(err, r, "enabling %s/%s", group, name) : 0;
}

static int append_tids(int fd, int32_t first, const int32_t *tids, size_t n_tids, struct error *err)
{
	_cleanup_buffer_ struct buffer text = { 0 };
	buffer_printf(&text, "%" PRId32, first);
	for (size_t i = 0; i < n_tids; i++)
		buffer_printf(&text, " %" PRId32, tids[i]);
	if (text.failed)
		return error_no_memory(err);
	return file_append(fd, "set_event_pid", buffer_text(&text), err);
}

int instance_narrow(int fd, const int32_t *tids, size_t n_tids, int32_t idle_tid, struct error *err)
{
	int r = file_write(fd, "set_event_pid", "", err);
	if (r < 0)
		return r;
	if (n_tids > 0)
		return instance_add_tids(fd, tids, n_tids, err);

	/* An empty list would mean everybody. */
	if (append_tids(fd, PID_NEVER_GIVEN, NULL, 0, NULL) == 0)
		return 0;
	return append_tids(fd, idle_tid, NULL, 0, err);
}

int instance_add_tids(int fd, const int32_t *tids, size_t n_tids, struct error *err)
{
	return n_tids ? append_tids(fd, tids[0], tids + 1, n_tids - 1, err) : 0;
}

int instance_read_tids(int fd, struct tid_list *list, struct error *err)
{
	_cleanup_buffer_ struct buffer text = { 0 };
	int r = file_read(fd, "set_event_pid", PID_LIST_MAX_BYTES, &text, err);
	if (r < 0)
		return r;

	const char *at = buffer_text(&text);
	for (long tid; (tid = strtol(at, (char **)&at, 10)) > 0;)
		if (tid < PID_NEVER_GIVEN && tid_list_add(list, (int32_t)tid) < 0)
			return error_no_memory(err);
	return 0;
}

static uint64_t stat_after(const char *text, const char *key)
{
	const char *at = strstr(text, key);
	return at ? strtoull(at + strlen(key), NULL, 10) : 0;
}

int instance_read_stats(int fd, unsigned cpu, struct cpu_stats *ret)
{
	char path[48], text[512];
	snprintf(path, sizeof(path), "per_cpu/cpu%u/stats", cpu);
	_cleanup_close_ int stats_fd = openat(fd, path, O_RDONLY | O_CLOEXEC);
	ssize_t size = stats_fd < 0 ? -1 : read(stats_fd, text, sizeof(text) - 1);
	if (size < 0)
		return error_code(-errno);

	text[size] = '\0';
	*ret = (struct cpu_stats){
		.n_overrun = stat_after(text, "\noverrun:"),
		.n_dropped = stat_after(text, "\ncommit overrun:") +
			     stat_after(text, "\ndropped events:"),
		.n_read = stat_after(text, "\nread events:"),
		.n_unread = stat_after(text, "entries:"),
		.now_s = stat_after(text, "\nnow ts:"),
	};
	return 0;
}
