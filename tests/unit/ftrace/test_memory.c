/* Whichever allocation fails, each record ends up as an event or in the count of a gap. */
#include "tests/unit/ftrace/scheduler.h"

static unsigned n_until_failure;
static bool is_armed;

static bool should_fail(void)
{
	return is_armed && n_until_failure && --n_until_failure == 0;
}

/* The linker sends the calls of our own code here. */
#define WRAP(name, parameters, arguments) \
	void *__real_##name parameters; \
	void *__wrap_##name parameters; \
	void *__wrap_##name parameters \
	{ \
		return should_fail() ? NULL : __real_##name arguments; \
	}
WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t n, size_t size), (n, size))
WRAP(reallocarray, (void *items, size_t n, size_t size), (items, n, size))

void __real_transcoder_feed(struct transcoder *transcoder, struct chunk_codec *codec,
			    const uint8_t *pages, size_t size);
void __wrap_transcoder_feed(struct transcoder *transcoder, struct chunk_codec *codec,
			    const uint8_t *pages, size_t size);
void __wrap_transcoder_feed(struct transcoder *transcoder, struct chunk_codec *codec,
			    const uint8_t *pages, size_t size)
{
	is_armed = true;
	__real_transcoder_feed(transcoder, codec, pages, size);
	is_armed = false;
}

static void a_failed_allocation_becomes_a_counted_gap(void **state)
{
	unsigned n_with_gap = 0;
	for (unsigned failing = 1; n_until_failure == 0; failing++) {
		_cleanup_(rig_freep) struct rig *rig =
			rig_new((struct rig_options){ .chunk_bytes = 2048 });
		_cleanup_buffer_ struct buffer lines = { 0 };
		assert_true(array_reserve(rig->chunks, rig->capacity, 100));

		n_until_failure = failing;
		scheduler_run(rig, (struct scheduler_options){ .n_steps = 400, .changing = true },
			      &lines);
		n_with_gap += strstr(rig_text(rig), " lost=") != NULL;

		uint64_t n_records = 0;
		for (size_t i = 0; i < rig->n_chunks; i++)
			n_records +=
				rig->chunks[i]->info.n_events + rig->chunks[i]->info.gap.n_lost;
		assert_int_equal(n_records, transcoder_counts(rig->transcoder)->n_records);
	}
	assert_true(n_with_gap > 50);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_failed_allocation_becomes_a_counted_gap),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
