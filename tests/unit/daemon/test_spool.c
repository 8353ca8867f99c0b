/* The spool's quotas, with files that are still being written or that outgrow their estimate. */
#include <ftw.h>

#include "daemon/store/spool.h"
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

#define SPOOL_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		SPOOL_TEST(unfinished_files_take_room_until_they_end),
		SPOOL_TEST(what_is_copied_from_saved_traces_counts_too),
		SPOOL_TEST(a_file_counts_with_its_real_size_in_the_end),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
