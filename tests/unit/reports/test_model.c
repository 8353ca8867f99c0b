/* The model's containers, and the pool. */
#include "tests/unit/unit.h"

#include "client/base/histogram.h"
#include "client/base/pool.h"
#include "client/base/table.h"
#include "client/base/top_n.h"
#include "client/model/gaps.h"

static int compare_numbers(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void percentiles_are_close_however_the_values_were_split(void **state)
{
	static const size_t sizes[] = { 1, 2, 31, 32, 33, 70, 5000 };
	static uint64_t values[5000];
	uint64_t seed = 1;
	array_foreach(n, sizes) {
		struct histogram whole = { 0 }, parts[3] = { 0 };
		for (size_t i = 0; i < *n; i++) {
			values[i] = random_next(&seed) >> (21 + random_next(&seed) % 43);
			assert_true(histogram_add(&whole, values[i]));
			assert_true(histogram_add(&parts[i % 7 % 3], values[i]));
		}
		assert_true(histogram_merge(&parts[1], &parts[0]));
		assert_true(histogram_merge(&parts[1], &parts[2]));
		qsort(values, *n, sizeof(*values), compare_numbers);

		assert_int_equal(parts[1].sum, whole.sum);
		assert_int_equal(histogram_percentile(&whole, 100), values[*n - 1]);
		for (unsigned percent = 1; percent <= 100; percent++) {
			uint64_t exact = values[(*n * percent + 99) / 100 - 1];
			uint64_t found = histogram_percentile(&whole, percent);
			assert_in_range(found, exact - exact / 32, exact + exact / 32);
			assert_int_equal(histogram_percentile(&parts[1], percent), found);
		}
		histogram_deinit(&whole);
		array_foreach(part, parts)
			histogram_deinit(part);
	}
}

static void the_top_few_are_kept_in_bounded_memory(void **state)
{
	const struct top_n_rule rule = { sizeof(uint64_t), 10, compare_numbers };
	struct top_n halves[2] = { 0 };
	for (uint64_t i = 0; i < 10007; i++)
		assert_true(top_n_offer(&halves[i % 2], &rule, &(uint64_t){ i * 7919 % 10007 }));
	assert_true(top_n_merge(&halves[0], &rule, &halves[1]));
	top_n_sort(&halves[0], &rule);

	assert_int_equal(halves[0].n_items, 10);
	assert_in_range(halves[0].capacity, 10, 64);
	for (uint64_t i = 0; i < 10; i++)
		assert_int_equal(((uint64_t *)halves[0].items)[i], i);
	array_foreach(half, halves)
		top_n_deinit(half);
}

static void gaps_are_found_by_cpu_and_by_thread(void **state)
{
	struct trace_chunk chunks[] = {
		{ { CHUNK_FTRACE, 0, .gap = { GAP_OVERRUN, 0, 100, 200 } } },
		{ { CHUNK_FTRACE, 1, .gap = { GAP_OVERRUN, 0, 150, 300 } } },
		{ { CHUNK_FTRACE, 0, .gap = { GAP_OVERRUN, 0, 500, 600 } } },
		{ { CHUNK_FTRACE, 2, .gap = { GAP_OFFLINE, 0, 700, 800 } } },
		{ { CHUNK_FTRACE, CHUNK_NO_CPU, .gap = { GAP_JOINED, 42, 900, 950 } } },
		{ { CHUNK_SAMPLES, 0, .gap = { GAP_OVERRUN, 0, 0, 1000 } } },
	};
	struct trace_file file = { .chunks = chunks, .n_chunks = ARRAY_SIZE(chunks) };
	struct gaps gaps;
	struct time_range hull;
	assert_ok(gaps_init(&gaps, &file, &err));

	assert_true(gaps_on_cpu(&gaps, 0, 0, 550, &hull));
	assert_true(hull.from_ns == 100 && hull.to_ns == 550);
	assert_false(gaps_on_cpu(&gaps, 0, 200, 500, NULL));
	assert_true(gaps_hide_thread(&gaps, 7, 200, 500, NULL));
	assert_true(gaps_on_cpu(&gaps, 2, 600, 1000, NULL));
	assert_false(gaps_hide_thread(&gaps, 7, 600, 1000, NULL));
	assert_true(gaps_hide_thread(&gaps, 42, 600, 1000, NULL));
	assert_int_equal(gaps_total_ns(&gaps, (struct time_range){ 120, 1000 }), 280);
	gaps_deinit(&gaps);
}

struct order {
	size_t next, first_failing;
};

static int run_job(void *userdata, void *worker, size_t job, struct error *err)
{
	if (job % 7 == 0)
		usleep(200);
	*(size_t *)worker = job;
	return job >= ((struct order *)userdata)->first_failing
		       ? error_say(err, -EIO, "job %zu failed", job)
		       : 0;
}

static int commit_job(void *userdata, void *worker, size_t job, struct error *err)
{
	bool in_order = job == ((struct order *)userdata)->next++ && job == *(size_t *)worker;
	return in_order ? 0 : error_say(err, -EIO, "out of order");
}

static void the_pool_commits_in_order_and_gives_the_earliest_error(void **state)
{
	for (unsigned n_threads = 1; n_threads <= 5; n_threads++) {
		struct order order = { .first_failing = SIZE_MAX };
		struct pool_work work = { n_threads, &order, sizeof(size_t), run_job, commit_job };
		assert_ok(pool_run(&work, 100, &err));
		assert_int_equal(order.next, 100);

		order = (struct order){ .first_failing = 49 };
		assert_refused(pool_run(&work, 100, &err), "job 49 failed");
		assert_int_equal(order.next, 49);
	}
}

static void fill_table(struct json *json, struct buffer *out)
{
	static const struct column columns[] = { { "NAME", "name", true },
						 { NULL, "id" },
						 { "TIME", "ns" } };
	struct table table;
	table_begin(&table, columns, ARRAY_SIZE(columns), json, NULL, out);
	table_text(&table, "é\033[2J");
	table_id(&table, -1);
	table_time(&table, 1500000);
	table_none(&table);
	table_id(&table, 2);
	table_time(&table, 7);
	table_end(&table);
}

static void a_table_is_aligned_inert_text_or_json(void **state)
{
	_cleanup_buffer_ struct buffer out = { 0 };
	fill_table(NULL, &out);
	assert_string_equal(buffer_text(&out), "NAME         TIME\n"
					       "é\\x1b[2J  1.50 ms\n"
					       "-            7 ns\n");
	buffer_clear(&out);
	fill_table(&(struct json){ .out = &out }, &out);
	assert_string_equal(buffer_text(&out),
			    "[{\"name\":\"é\\u001b[2J\",\"id\":-1,\"ns\":1500000},"
			    "{\"name\":null,\"id\":2,\"ns\":7}]");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(percentiles_are_close_however_the_values_were_split),
		cmocka_unit_test(the_top_few_are_kept_in_bounded_memory),
		cmocka_unit_test(gaps_are_found_by_cpu_and_by_thread),
		cmocka_unit_test(the_pool_commits_in_order_and_gives_the_earliest_error),
		cmocka_unit_test(a_table_is_aligned_inert_text_or_json),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
