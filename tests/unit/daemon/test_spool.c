/* The spool's quotas, and what becomes of files that are unfinished or replaced. */
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>

#include "common/trace/trace_file.h"
#include "daemon/output/history.h"
#include "tests/unit/unit.h"

static char folder[32];
static struct spool *spool;
static const struct spool_limits limits = { .session_bytes = 60 * KIB, .total_bytes = 100 * KIB };

static int set_up(void **state)
{
	snprintf(folder, sizeof(folder), "/tmp/spool-XXXXXX");
	spool = mkdtemp(folder) ? spool_new(folder) : NULL;
	return spool ? 0 : -1;
}

static int remove_path(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	return remove(path);
}

static int tear_down(void **state)
{
	spool_free(spool);
	return nftw(folder, remove_path, 4, FTW_DEPTH);
}

static int begin(const char *id, uint64_t fresh_kib, uint64_t copied_kib)
{
	return spool_begin(spool, id, 0600,
			   (struct spool_size){ fresh_kib * KIB, copied_kib * KIB }, &limits, NULL);
}

static void commit(const char *id, int fd, uint64_t kib)
{
	assert_int_equal(ftruncate(fd, (off_t)(kib * KIB)), 0);
	assert_ok(spool_commit(spool, id, fd, &limits, &err));
	close(fd);
}

static void save(const char *id, uint64_t kib)
{
	commit(id, begin(id, kib, 0), kib);
}

static uint64_t saved_kib(void)
{
	_cleanup_(spool_listing_deinit) struct spool_listing listing = { 0 };
	assert_ok(spool_list(spool, NULL, &listing, &err));
	uint64_t bytes = 0;
	for (size_t i = 0; i < listing.n_files; i++)
		bytes += listing.files[i].size_bytes;
	return bytes / KIB;
}

static void unfinished_files_take_room_until_they_end(void **state)
{
	save("a/1", 30);
	int first = begin("b/1", 50, 0), second = begin("c/1", 40, 0);
	assert_int_equal(saved_kib(), 0);
	assert_int_equal(begin("d/1", 20, 0), -ENOSPC);

	close(second);
	spool_abort(spool, "c/1");
	save("d/1", 20);
	commit("b/1", first, 50);
	assert_int_equal(saved_kib(), 70);
}

static void what_is_copied_from_saved_traces_counts_too(void **state)
{
	save("a/1", 20);
	save("a/2", 20);
	save("b/1", 50);
	int fd = begin("a/3", 10, 40);
	assert_int_equal(saved_kib(), 40);
	commit("a/3", fd, 50);
	assert_int_equal(saved_kib(), 50);
}

static void a_file_counts_with_its_real_size_in_the_end(void **state)
{
	save("a/1", 60);
	commit("b/1", begin("b/1", 1, 0), 55);
	assert_int_equal(saved_kib(), 55);
}

/* A real trace of one chunk, which is not finished. */
static int begin_trace(const char *id, uid_t owner, const char *run)
{
	int fd = begin(id, 1, 0);
	Tracedd__Header header = TRACEDD__HEADER__INIT;
	header.owner_uid = owner;
	header.reason = "trigger";
	header.session_id = (ProtobufCBinaryData){ strlen(run), (uint8_t *)run };
	_cleanup_(trace_writer_freep) struct trace_writer *writer = NULL;
	assert_ok(trace_writer_new(fd, &header, &writer, &err));
	assert_ok(history_write_gap(writer, &(struct gap){ GAP_DROPPED, 0, 1, 2, 3 }, &err));
	assert_ok(trace_writer_flush(writer, &err));
	return fd;
}

static bool is_saved(const char *id)
{
	_cleanup_close_ int fd = spool_open(spool, id, NULL);
	return fd >= 0;
}

static void members_sessions_count_as_one_against_roots(void **state)
{
	commit("flight/1", begin_trace("flight/1", 0, "r"), 30);
	commit("a/1", begin_trace("a/1", 1001, "r"), 20);
	commit("b/1", begin_trace("b/1", 1002, "r"), 25);
	commit("c/1", begin_trace("c/1", 1003, "r"), 20);
	save("flight/2", 20);
	assert_true(is_saved("flight/1") && !is_saved("b/1"));
	assert_int_equal(saved_kib(), 90);
}

static void what_a_dead_daemon_left_is_kept_if_it_reads_and_nobody_redoes_it(void **state)
{
	close(begin_trace("a/lost", 0, "dead"));
	close(begin_trace("a/redone", 0, "live"));
	close(begin("a/empty", 1, 0));
	save("a/named", 1);
	close(spool_begin_replacement(spool, "a/named", NULL));
	spool_free(spool);
	spool = spool_new(folder);
	int new_fd = begin_trace("a/new", 0, "next");

	_cleanup_buffer_ struct buffer resumed = { 0 }, kept = { 0 };
	buffer_put_text(&resumed, "live");
	spool_tidy(spool, &resumed, &kept);
	assert_int_equal(kept.size, sizeof("a/lost-cut-short\0trigger"));
	assert_memory_equal(kept.data, "a/lost-cut-short\0trigger", kept.size);
	assert_true(is_saved("a/lost-cut-short") && is_saved("a/named"));
	commit("a/new", new_fd, 1);

	char pattern[64];
	glob_t hidden;
	snprintf(pattern, sizeof(pattern), "%s/a/.[a-z]*", folder);
	assert_int_equal(glob(pattern, 0, NULL, &hidden), GLOB_NOMATCH);
}

static void a_replacement_keeps_the_age_and_revives_nothing(void **state)
{
	char path[64];
	struct stat status;
	save("a/1", 10);
	spool_path(spool, "a/1", path, sizeof(path));
	assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){ { 5 }, { 5 } }, 0), 0);

	_cleanup_close_ int fd = spool_begin_replacement(spool, "a/1", NULL);
	assert_int_equal(ftruncate(fd, 12 * KIB), 0);
	assert_int_equal(saved_kib(), 10);
	assert_ok(spool_replace(spool, "a/1", fd, &err));
	assert_int_equal(saved_kib(), 12);
	assert_int_equal(stat(path, &status), 0);
	assert_true(status.st_mtime == 5 && (status.st_mode & ACCESSPERMS) == 0600);

	_cleanup_close_ int late_fd = spool_begin_replacement(spool, "a/1", NULL);
	unlink(path);
	assert_int_equal(spool_replace(spool, "a/1", late_fd, NULL), -ENOENT);
	assert_false(is_saved("a/1"));
}

#define SPOOL_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		SPOOL_TEST(unfinished_files_take_room_until_they_end),
		SPOOL_TEST(what_is_copied_from_saved_traces_counts_too),
		SPOOL_TEST(a_file_counts_with_its_real_size_in_the_end),
		SPOOL_TEST(members_sessions_count_as_one_against_roots),
		SPOOL_TEST(what_a_dead_daemon_left_is_kept_if_it_reads_and_nobody_redoes_it),
		SPOOL_TEST(a_replacement_keeps_the_age_and_revives_nothing),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
