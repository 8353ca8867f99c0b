#include "client/commands/stall_sources.h"

#include <fnmatch.h>
#include <fts.h>
#include <sys/stat.h>

#include "client/base/clock_steps.h"
#include "client/commands/daemon_files.h"
#include "client/commands/host_clock.h"
#include "client/html/trace_block.h"
#include "client/stalls/trace_rows.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/trace/converted_input.h"

#define TRACE_SUFFIX ".pftrace"
/* These stand beside the stall log, in a state directory and in a store. */
#define USAGE_LOG_PATTERN "usage[.-]*jsonl*"
#define STEP_IS_NEWS_NS (24 * 3600 * NS_PER_S)
#define DAEMON_LOG_NAME "the stall log"

DEFINE_CLEANUP(FTS *, fts_close);

void stall_sources_deinit(struct stall_sources *sources)
{
	for (size_t i = 0; i < sources->n_followed; i++)
		log_reader_deinit(&sources->followed[i]);
	free(sources->followed);
}

static int visit_log(struct stall_sources *sources, struct log_reader *reader, struct error *err)
{
	return log_reader_visit(reader, &sources->filter, sources->visit, sources->userdata, err);
}

/* Takes the descriptor. */
static int read_log(struct stall_sources *sources, int fd, const char *name, bool may_grow,
		    struct error *err)
{
	_cleanup_(log_reader_deinit) struct log_reader reader = { .fd = -1 };
	int r = log_reader_init(&reader, fd, name, err);
	if (r >= 0 && invocation_option(sources->call, "cpus"))
		r = error_say(err, USAGE_ERROR,
			      "a log does not say on which CPU a stall was; "
			      "--cpus works only on traces");
	if (r >= 0)
		r = visit_log(sources, &reader, err);
	sources->n_logs++;
	if (r < 0 || !sources->follows || !may_grow || reader.zstd)
		return r;

	if (sources->n_followed == FOLLOWED_LOGS_MAX)
		return error_say(err, USAGE_ERROR, "--follow takes at most %d plain logs",
				 FOLLOWED_LOGS_MAX);
	if (!array_reserve(sources->followed, sources->capacity, sources->n_followed + 1))
		return error_no_memory(err);
	sources->followed[sources->n_followed++] = reader;
	reader = (struct log_reader){ .fd = -1 };
	return 0;
}

/* A saved trace is SESSION/STEM.pftrace, also in a copy of the spool. NULL for any other. */
static char *saved_trace_id(const struct trace_file *file, const char *path)
{
	_cleanup_free_ char *whole = realpath(path, NULL);
	const char *session = file->header->spec->name;
	char *name = whole ? strrchr(whole, '/') : NULL, *id = NULL;
	if (!name || !*session || !text_ends_with(name, TRACE_SUFFIX))
		return NULL;
	*name++ = '\0';
	if (!text_equal(basename(whole), session) ||
	    asprintf(&id, "%s/%.*s", session, (int)(strlen(name) - strlen(TRACE_SUFFIX)), name) < 0)
		return NULL;
	return id;
}

static int pass_row(const struct stall_row *row, const struct stall_place *places, void *userdata,
		    struct error *err)
{
	const struct stall_sources *sources = userdata;
	return sources->visit(row, sources->userdata, err);
}

static int read_machine(struct stall_sources *sources, struct trace_file *file, const char *id,
			struct error *err)
{
	struct trace_rows_request request = { sources->call, sources->filter.scope,
					      sources->filter.min_ns, id };
	struct time_range *range = &request.scope.range;
	if (sources->has_trace_times) {
		int r = scope_init(&request.scope, sources->call, file, err);
		if (r < 0)
			return r == -ERANGE && file->n_machines > 1 ? 0 : r;
		if (sources->page_data && file->n_machines == 1)
			r = trace_block_put_file(sources->call, file, &request.scope, "trace",
						 sources->page_data, err);
		if (r < 0)
			return r;
	} else {
		*range = wall_clock_showing(trace_file_clock(file), *range);
		if (!time_range_touches(*range, file->start_ns, file->end_ns))
			return 0;
		range->from_ns = MAX(range->from_ns, file->start_ns);
		range->to_ns = MIN(range->to_ns, file->end_ns + 1);
	}
	if (sources->filter.search)
		scope_search_offer_tasks(&sources->filter.search->search, file->tasks);
	clock_steps_warn(trace_file_clock(file), range->from_ns);
	return trace_rows_visit(file, &request, pass_row, sources, err);
}

static int read_trace(struct stall_sources *sources, int fd, const char *path, struct error *err)
{
	_cleanup_(trace_file_freep) struct trace_file *file = NULL;
	int r = trace_file_open_fd(fd, &file, err);
	if (r < 0)
		return error_prefix(err, r, "%s", path);
	trace_file_warn(file, path);
	sources->n_traces++;

	_cleanup_free_ char *id = saved_trace_id(file, path);
	r = read_machine(sources, file, id, err);
	for (uint32_t machine = 1; machine < file->n_machines && r >= 0; machine++) {
		_cleanup_(trace_file_freep) struct trace_file *other = NULL;
		r = trace_file_open_sibling(file, machine, &other, err);
		if (r >= 0)
			r = read_machine(sources, other, id, err);
	}
	return r;
}

/* Gives a descriptor that can be read at any offset. */
static int open_seekable(const char *path, struct error *err)
{
	_cleanup_close_ int fd = text_equal(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
						       : open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_set(err, -errno, "opening %s", path);
	return lseek(fd, 0, SEEK_CUR) < 0 ? input_copy_stream(fd, err) : take_fd(fd);
}

/* A folder may hold anything, so there a file has to look like a log, or be named as a trace. */
static int read_found(struct stall_sources *sources, const FTSENT *entry, struct error *err)
{
	const char *name = entry->fts_name, *path = entry->fts_path;
	bool is_trace = text_ends_with(name, TRACE_SUFFIX), is_log = strstr(name, ".jsonl");
	if (fnmatch(USAGE_LOG_PATTERN, name, 0) == 0)
		return 0;
	_cleanup_close_ int fd = open_seekable(path, err);
	if (fd < 0)
		return is_trace || is_log ? fd : 0;
	if (is_trace)
		return read_trace(sources, fd, path, err);
	if (!is_log && log_kind_of(fd) != LOG_PLAIN && !text_ends_with(name, ".zst"))
		return 0;
	int r = read_log(sources, take_fd(fd), path, true, err);
	return r == -EBADMSG && !is_log ? 0 : r;
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

static int read_folder(struct stall_sources *sources, const char *path, struct error *err)
{
	char *const paths[] = { (char *)path, NULL };
	_cleanup_(fts_closep) FTS *walk = fts_open(paths, FTS_LOGICAL | FTS_NOCHDIR, compare_names);
	if (!walk)
		return error_set(err, -errno, "opening %s", path);

	size_t n_before = sources->n_logs + sources->n_traces + sources->n_unreadable;
	for (FTSENT *entry; (entry = fts_read(walk));) {
		int r = 0;
		if (entry->fts_level > 0 && entry->fts_name[0] == '.')
			fts_set(walk, entry, FTS_SKIP);
		else if (entry->fts_info == FTS_F)
			r = read_found(sources, entry, err);
		else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR ||
			 entry->fts_info == FTS_NS)
			r = error_set(err, -entry->fts_errno, "reading %s", entry->fts_path);
		if (r == USAGE_ERROR || r == -ENOMEM || r == -ENOSPC)
			return r;
		/* The spool may drop a file while we walk it. */
		if (r < 0 && r != -ENOENT) {
			log_warning("%s", err->text);
			sources->n_unreadable++;
		}
	}
	if (sources->n_logs + sources->n_traces + sources->n_unreadable == n_before)
		log_warning("%s holds no stall log and no trace", path);
	return 0;
}

static int use_wall_times(struct stall_sources *sources, struct error *err)
{
	struct moment_frame frame = moment_frame_of_now();
	return scope_parse_range(sources->call, &frame, &sources->filter.scope.range, err);
}

int stall_sources_use_host_times(struct stall_sources *sources, struct error *err)
{
	_cleanup_(host_clock_deinit) struct host_clock host = { 0 };
	struct time_range moments;
	int r = host_clock_check_times(sources->call, err);
	if (r >= 0)
		r = host_clock_ask(&host, sources->call, NULL, err);
	if (r >= 0)
		r = scope_parse_range(sources->call, &host.frame, &moments, err);
	if (r < 0)
		return r;
	sources->filter.scope.range = wall_clock_shown(host.frame.clock, moments);
	clock_steps_warn(host.frame.clock,
			 moments.from_ns ?: clock_minus(host.frame.end_ns, STEP_IS_NEWS_NS));
	return 0;
}

int stall_sources_read_path(struct stall_sources *sources, const char *path, struct error *err)
{
	struct stat status;
	bool is_stdin = text_equal(path, "-");
	if (!is_stdin && stat(path, &status) == 0 && S_ISDIR(status.st_mode))
		return use_wall_times(sources, err) ?: read_folder(sources, path, err);

	_cleanup_close_ int fd = open_seekable(path, err);
	if (fd < 0)
		return fd;
	bool is_trace = log_kind_of(fd) == LOG_NONE;
	sources->has_trace_times = is_trace && sources->call->n_operands == 1;
	int r = sources->has_trace_times ? 0 : use_wall_times(sources, err);
	if (r < 0)
		return r;
	return is_trace ? read_trace(sources, fd, path, err)
			: read_log(sources, take_fd(fd), path, !is_stdin, err);
}

/* A row is written after its stall began, so a file that was finished earlier cannot matter. */
static bool is_too_old(const struct stall_sources *sources, int fd)
{
	struct stat status;
	return fstat(fd, &status) == 0 &&
	       (uint64_t)status.st_mtime + 1 < sources->filter.scope.range.from_ns / NS_PER_S;
}

/* From the newest on, so that a rotation meanwhile repeats rows, and hides none. */
int stall_sources_read_daemon(struct stall_sources *sources, struct error *err)
{
	sources->is_of_daemon = true;
	for (uint32_t index = 0;; index++) {
		_cleanup_close_ int fd = daemon_open_stall_log(sources->call, index, err);
		if (fd < 0)
			return fd == -ENOMSG ? 0 : fd;
		if (index > 0 && is_too_old(sources, fd))
			continue;
		int r = read_log(sources, take_fd(fd), DAEMON_LOG_NAME, index == 0, err);
		if (r < 0)
			return r;
	}
}

/* A daemon that is restarting, like a log that is being rotated, gives nothing for a moment. */
static int open_current(const struct stall_sources *sources, const char *name)
{
	struct error ignored;
	return sources->is_of_daemon ? daemon_open_stall_log(sources->call, 0, &ignored)
				     : open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static bool is_same_file(int a_fd, int b_fd)
{
	struct stat a, b;
	return fstat(a_fd, &a) == 0 && fstat(b_fd, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

static int read_more_of(struct stall_sources *sources, struct log_reader *reader, struct error *err)
{
	/* This is opened first, so that the file it replaces is complete when that is read. */
	_cleanup_close_ int current = open_current(sources, reader->name);
	int r = visit_log(sources, reader, err);
	if (r < 0 || current < 0 ||
	    (is_same_file(current, reader->fd) &&
	     lseek(current, 0, SEEK_END) >= (off_t)reader->offset))
		return r;

	struct log_reader old = *reader;
	r = log_reader_init(reader, take_fd(current), old.name, err);
	log_reader_deinit(&old);
	return r < 0 ? r : visit_log(sources, reader, err);
}

int stall_sources_read_more(struct stall_sources *sources, struct error *err)
{
	if (sources->is_of_daemon && sources->n_followed == 0) {
		int fd = open_current(sources, DAEMON_LOG_NAME);
		return fd < 0 ? 0 : read_log(sources, fd, DAEMON_LOG_NAME, true, err);
	}
	int r = 0;
	for (size_t i = 0; i < sources->n_followed && r >= 0; i++)
		r = read_more_of(sources, &sources->followed[i], err);
	return r;
}
