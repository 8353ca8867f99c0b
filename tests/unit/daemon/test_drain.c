/* The drain threads, with ordinary pipes standing in for the kernel's. */
#include "tests/unit/unit.h"

#include <fcntl.h>

#include "common/base/file.h"
#include "common/ftrace/transcoder.h"
#include "daemon/drain/drain.h"
#include "daemon/ftrace/instance.h"

#define N_ROUNDS 3

struct fake_cpu {
	struct drain_source source;
	int write_fd;
	uint32_t n_written, n_consumed, n_flushed;
	bool out_of_order;
};

static uint64_t consume(struct drain_source *source, struct chunk_codec *codec,
			const uint8_t *pages, size_t size)
{
	struct fake_cpu *cpu = container_of(source, struct fake_cpu, source);
	for (size_t at = 0; at < size; at += source->page_bytes) {
		struct reader page = reader_over(pages + at, source->page_bytes);
		cpu->out_of_order |= reader_u32(&page) != source->cpu;
		cpu->out_of_order |= reader_u32(&page) != cpu->n_consumed++;
	}
	return 0;
}

static void flush(struct drain_source *source, struct chunk_codec *codec)
{
	struct fake_cpu *cpu = container_of(source, struct fake_cpu, source);
	cpu->n_flushed = cpu->n_consumed;
}

static void open_cpu(struct fake_cpu *cpu, unsigned number, size_t page_bytes, const void *group)
{
	static const struct drain_source_ops ops = { .consume = consume, .flush = flush };
	int ends[2];
	assert_int_equal(pipe2(ends, O_CLOEXEC | O_NONBLOCK), 0);
	*cpu = (struct fake_cpu){
		.source = { &ops, group, ends[0], number, page_bytes, .watermark_pages = 4 },
		.write_fd = ends[1],
	};
}

static void write_page(struct fake_cpu *cpu)
{
	static uint32_t page[64 * KIB / sizeof(uint32_t)];
	page[0] = cpu->source.cpu;
	page[1] = cpu->n_written++;
	assert_int_equal(fd_write_all(cpu->write_fd, page, cpu->source.page_bytes), 0);
}

static void drain_cpus(const char *online, const char *present, size_t page_bytes,
		       bool use_io_uring, unsigned n_threads)
{
	struct drain_setup setup = { .use_io_uring = use_io_uring };
	struct cpu_set sources;
	struct drain *drain = NULL;
	assert_ok(cpu_set_parse(&setup.cpus, online, &err));
	assert_ok(cpu_set_parse(&sources, present, &err));
	assert_ok(drain_new(&setup, &drain, &err));
	assert_int_equal(drain_n_threads(drain), n_threads);

	static struct fake_cpu cpus[CPUS_MAX];
	struct drain_source *list = NULL;
	cpu_set_foreach(number, &sources) {
		open_cpu(&cpus[number], number, page_bytes, cpus);
		cpus[number].source.next = list;
		list = &cpus[number].source;
	}
	drain_add(drain, list);

	for (uint32_t round = 1; round <= N_ROUNDS; round++) {
		cpu_set_foreach(number, &sources)
			write_page(&cpus[number]);
		drain_flush(drain, cpus);
		cpu_set_foreach(number, &sources)
			assert_int_equal(cpus[number].n_flushed, round);
	}

	drain_finish(drain, cpus);
	cpu_set_foreach(number, &sources) {
		assert_false(cpus[number].out_of_order);
		close(cpus[number].source.fd);
		close(cpus[number].write_fd);
	}
	drain_free(drain);
}

static void holes_in_the_cpus_and_late_comers_cost_no_thread(void **state)
{
	drain_cpus("0,2-3", "0,2-3,127", 4 * KIB, true, 1);
}

static void many_cpus_share_a_bounded_number_of_threads(void **state)
{
	drain_cpus("0-255", "0-255", 4 * KIB, true, 32);
	drain_cpus("0-255", "0-255", 64 * KIB, true, 32);
}

static void many_cpus_share_a_total_of_memory(void **state)
{
	for (unsigned n_cpus = 1; n_cpus <= 256; n_cpus++) {
		uint64_t buffer_bytes = instance_default_buffer_bytes(n_cpus);
		assert_in_range(n_cpus * buffer_bytes, 6 * MIB, 128 * MIB);
		assert_in_range(n_cpus * transcoder_chunk_bytes(n_cpus), 256 * KIB, 16 * MIB);
		assert_true(buffer_bytes >= 8 * (64 * KIB));
	}
}

static void large_pages_share_the_buffer(void **state)
{
	drain_cpus("0", "0-11", 64 * KIB, true, 1);
}

static void epoll_does_the_same(void **state)
{
	drain_cpus("0-15", "0-15", 16 * KIB, false, 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(holes_in_the_cpus_and_late_comers_cost_no_thread),
		cmocka_unit_test(many_cpus_share_a_bounded_number_of_threads),
		cmocka_unit_test(many_cpus_share_a_total_of_memory),
		cmocka_unit_test(large_pages_share_the_buffer),
		cmocka_unit_test(epoll_does_the_same),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
