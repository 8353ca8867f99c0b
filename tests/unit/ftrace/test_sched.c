/* CompactSched is lossless, whole or rewritten, and is what a protobuf decoder expects. */
#include <malloc.h>

#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/ftrace/rewrite.h"
#include "tests/unit/ftrace/ftrace.pb-c.h"
#include "tests/unit/ftrace/scheduler.h"

static void put_all_lines(struct rig *rig, struct buffer *out)
{
	_cleanup_buffer_ struct buffer plain = { 0 };
	for (size_t i = 0; i < rig->n_chunks; i++) {
		rig_open(rig, i, &plain);
		packets_put_lines(rig->catalog, &plain, out);
	}
}

static void filters_gaps_renames_and_priorities_round_trip(void **state)
{
	for (unsigned bits = 0; bits < SCHEDULER_VARIANTS; bits++) {
		_cleanup_(rig_freep) struct rig *rig =
			rig_new((struct rig_options){ .chunk_bytes = 8192 });
		_cleanup_buffer_ struct buffer expected = { 0 }, found = { 0 };
		scheduler_run(rig, scheduler_variant(bits), &expected);
		put_all_lines(rig, &found);
		assert_true(rig->n_chunks > 1);
		assert_string_equal(buffer_text(&found), buffer_text(&expected));
	}
}

/* What Perfetto's importer would make of the bundles. */
struct importer {
	bool has_switch;
	int32_t running_tid;
	unsigned n_typed_switches, n_typed_wakings, n_switches, n_wakings;
};

static void import_bundle(struct importer *importer, const Tracedd__Ftrace__Bundle *bundle)
{
	const Tracedd__Ftrace__CompactSched *compact = bundle->compact_sched;
	assert_int_equal(bundle->cpu, RIG_CPU);

	for (size_t i = 0; i < bundle->n_event; i++) {
		const Tracedd__Ftrace__Event *event = bundle->event[i];
		assert_true(event->has_timestamp && event->has_pid);
		importer->n_typed_wakings +=
			event->payload_case == TRACEDD__FTRACE__EVENT__PAYLOAD_SCHED_WAKING;
		if (event->payload_case != TRACEDD__FTRACE__EVENT__PAYLOAD_SCHED_SWITCH)
			continue;

		const Tracedd__Ftrace__SchedSwitch *typed = event->sched_switch;
		assert_true(!importer->has_switch || typed->prev_pid == importer->running_tid);
		assert_true(text_is_utf8(typed->prev_comm, strlen(typed->prev_comm)));
		assert_true(!compact || !compact->n_switch_timestamp ||
			    compact->switch_timestamp[0] > event->timestamp);
		importer->has_switch = true;
		importer->running_tid = typed->next_pid;
		importer->n_typed_switches++;
	}
	if (!compact)
		return;

	size_t n = compact->n_switch_timestamp;
	assert_true(compact->n_switch_prev_state == n && compact->n_switch_next_pid == n &&
		    compact->n_switch_next_prio == n && compact->n_switch_next_comm_index == n);
	importer->n_switches += n;
	importer->has_switch |= n > 0;
	importer->running_tid = n ? compact->switch_next_pid[n - 1] : importer->running_tid;

	n = compact->n_waking_timestamp;
	assert_true(compact->n_waking_pid == n && compact->n_waking_target_cpu == n &&
		    compact->n_waking_prio == n && compact->n_waking_comm_index == n &&
		    compact->n_waking_common_flags == n);
	importer->n_wakings += n;
	for (size_t i = 0; i < compact->n_intern_table; i++)
		assert_true(
			text_is_utf8(compact->intern_table[i], strlen(compact->intern_table[i])));
}

/* Returns whether the packets report a loss. */
static bool import(struct importer *importer, const struct buffer *plain)
{
	_cleanup_message_ Tracedd__Ftrace__Packets *packets =
		tracedd__ftrace__packets__unpack(NULL, plain->size, plain->data);
	assert_non_null(packets);

	bool has_loss = false;
	for (size_t i = 0; i < packets->n_packet; i++) {
		import_bundle(importer, packets->packet[i]->bundle);
		has_loss |= packets->packet[i]->bundle->lost_events;
	}
	return has_loss;
}

static struct importer import_all(struct rig *rig)
{
	struct importer importer = { 0 };
	_cleanup_buffer_ struct buffer plain = { 0 };
	for (size_t i = 0; i < rig->n_chunks; i++) {
		rig_open(rig, i, &plain);
		assert_int_equal(import(&importer, &plain),
				 rig->chunks[i]->info.gap.reason != GAP_NONE);
	}
	return importer;
}

static void a_typed_switch_never_contradicts_the_one_before(void **state)
{
	for (unsigned bits = 0; bits < SCHEDULER_VARIANTS; bits++) {
		_cleanup_(rig_freep) struct rig *rig =
			rig_new((struct rig_options){ .chunk_bytes = 8192 });
		_cleanup_buffer_ struct buffer expected = { 0 };
		struct scheduler_counts counts =
			scheduler_run(rig, scheduler_variant(bits), &expected);

		struct importer seen = import_all(rig);
		assert_int_equal(seen.n_typed_switches + seen.n_switches, counts.n_switches);
		assert_int_equal(seen.n_typed_wakings + seen.n_wakings, counts.n_wakings);
		assert_in_range(seen.n_typed_switches, 1, rig->n_chunks);
		if (bits == 0 || bits == 16) {
			assert_int_equal(seen.n_typed_switches, rig->n_chunks);
			assert_true(seen.n_typed_wakings < counts.n_wakings / 20);
		}
	}
}

static void a_resumed_stream_opens_with_a_compact_switch(void **state)
{
	_cleanup_(rig_freep) struct rig *rig = rig_new((struct rig_options){ .resumed = true });
	_cleanup_buffer_ struct buffer expected = { 0 };
	scheduler_run(rig, scheduler_variant(0), &expected);
	assert_int_equal(import_all(rig).n_typed_switches, 0);
	assert_string_equal(rig_text(rig), buffer_text(&expected));
}

static void adjacent_ranges_share_out_every_event(void **state)
{
	for (unsigned bits = 0; bits < SCHEDULER_VARIANTS; bits += 3) {
		_cleanup_(rig_freep) struct rig *rig =
			rig_new((struct rig_options){ .chunk_bytes = 8192 });
		_cleanup_buffer_ struct buffer expected = { 0 }, found = { 0 };
		_cleanup_buffer_ struct buffer plain = { 0 }, part = { 0 };
		scheduler_run(rig, scheduler_variant(bits), &expected);

		struct importer earlier = { 0 };
		for (size_t i = 0; i < rig->n_chunks; i++) {
			const struct chunk_info *whole = &rig->chunks[i]->info;
			uint64_t middle_ns = (whole->start_ns + whole->end_ns + 1) / 2;
			struct ftrace_rewrite how = { .catalog = rig->catalog, .to_ns = middle_ns };
			struct chunk_info first = *whole, second = *whole;
			rig_open(rig, i, &plain);
			struct reader packets = reader_over(plain.data, plain.size);

			/* The first part ends the file that has all the earlier chunks. */
			struct importer ending = earlier, starting = { 0 };
			assert_ok(ftrace_rewrite(&how, packets, &first, &part, &err));
			packets_put_lines(rig->catalog, &part, &found);
			assert_false(import(&ending, &part));

			how = (struct ftrace_rewrite){ .catalog = rig->catalog,
						       .from_ns = middle_ns,
						       .to_ns = UINT64_MAX,
						       .has_gap = true };
			assert_ok(ftrace_rewrite(&how, packets, &second, &part, &err));
			packets_put_lines(rig->catalog, &part, &found);
			assert_true(import(&starting, &part));
			assert_true(starting.n_typed_switches == starting.has_switch ||
				    middle_ns == whole->start_ns);

			assert_int_equal(first.n_events + second.n_events, whole->n_events);
			import(&earlier, &plain);
		}
		assert_string_equal(buffer_text(&found), buffer_text(&expected));
	}
}

static void a_rewrite_renumbers_into_another_catalog(void **state)
{
	/* The other catalog has the same events, but two of them in other layouts. */
	_cleanup_(rig_freep) struct rig *rig = rig_new((struct rig_options){ 0 });
	_cleanup_(rig_freep) struct rig *other = rig_new((struct rig_options){ 0 });
	_cleanup_buffer_ struct buffer expected = { 0 }, found = { 0 }, plain = { 0 }, part = { 0 };
	rig_add_format(other, "test", FORMAT("first", 9, "", "\"\""));
	scheduler_run(other, scheduler_variant(16), &expected);
	buffer_clear(&expected);
	scheduler_run(rig, scheduler_variant(3), &expected);

	_cleanup_free_ size_t *indexes = NULL;
	assert_ok(catalog_merge(other->catalog, rig->catalog, &indexes, &err));
	struct ftrace_rewrite how = {
		.catalog = rig->catalog,
		.to_ns = UINT64_MAX,
		.new_catalog = other->catalog,
		.new_indexes = indexes,
		.resumed = true,
	};
	rig_open(rig, 0, &plain);
	assert_ok(ftrace_rewrite(&how, reader_over(plain.data, plain.size), &rig->chunks[0]->info,
				 &part, &err));
	packets_put_lines(other->catalog, &part, &found);
	assert_string_equal(buffer_text(&found), buffer_text(&expected));

	struct importer importer = import_all(other);
	import(&importer, &part);
}

static void a_cursor_passes_over_unwanted_types(void **state)
{
	_cleanup_(rig_freep) struct rig *rig = rig_new((struct rig_options){ 0 });
	_cleanup_buffer_ struct buffer expected = { 0 }, plain = { 0 }, line = { 0 };
	struct scheduler_counts counts = scheduler_run(rig, scheduler_variant(3), &expected);
	rig_open(rig, 0, &plain);

	_cleanup_(event_cursor_freep) struct event_cursor *cursor = event_cursor_new(rig->catalog);
	const bool only_wakings[] = { false, true, false };
	event_cursor_want(cursor, only_wakings);
	event_cursor_start(cursor, reader_over(plain.data, plain.size));

	const char *rest = buffer_text(&expected);
	for (const struct event *event; event_cursor_next(cursor, &event, NULL) > 0;) {
		buffer_clear(&line);
		event_put_line(event, &line);
		rest = strstr(rest, buffer_text(&line));
		assert_non_null(rest);
		counts.n_wakings--;
	}
	assert_int_equal(counts.n_wakings, 0);
}

static void a_damaged_chunk_is_an_error_and_never_a_crash(void **state)
{
	_cleanup_(rig_freep) struct rig *rig = rig_new((struct rig_options){ 0 });
	_cleanup_(event_cursor_freep) struct event_cursor *cursor = event_cursor_new(rig->catalog);
	_cleanup_buffer_ struct buffer expected = { 0 }, plain = { 0 };
	struct scheduler_options options = scheduler_variant(19);
	options.n_steps = 200;
	scheduler_run(rig, options, &expected);
	rig_open(rig, 0, &plain);

	unsigned n_refused = 0;
	for (size_t i = 0; i < 8 * plain.size; i += 3) {
		plain.data[i / 8] ^= 1 << i % 8;
		event_cursor_start(cursor, reader_over(plain.data, plain.size));
		int r;
		for (const struct event *event; (r = event_cursor_next(cursor, &event, NULL)) > 0;)
			assert_non_null(event->type);
		assert_true(r == 0 || r == -EBADMSG);
		n_refused += r < 0;
		plain.data[i / 8] ^= 1 << i % 8;
	}
	assert_true(n_refused > 100);
}

/* NOLINTNEXTLINE: a sanitizer's own name. mallinfo2() knows nothing of its allocator. */
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

static size_t heap_bytes(void)
{
	if (__sanitizer_get_current_allocated_bytes)
		return __sanitizer_get_current_allocated_bytes();
	struct mallinfo2 heap = mallinfo2();
	return heap.uordblks + heap.hblkhd;
}

static void a_cpu_that_falls_quiet_gives_its_memory_back(void **state)
{
	_cleanup_(rig_freep) struct rig *rig = rig_new((struct rig_options){ 0 });
	_cleanup_buffer_ struct buffer expected = { 0 };
	scheduler_run(rig, (struct scheduler_options){ .n_steps = 20000 }, &expected);
	rig_flush(rig);

	size_t quiet_bytes = heap_bytes();
	transcoder_free(take_ptr(rig->transcoder));
	assert_in_range(quiet_bytes - heap_bytes(), 0, 4 * KIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(filters_gaps_renames_and_priorities_round_trip),
		cmocka_unit_test(a_typed_switch_never_contradicts_the_one_before),
		cmocka_unit_test(a_resumed_stream_opens_with_a_compact_switch),
		cmocka_unit_test(adjacent_ranges_share_out_every_event),
		cmocka_unit_test(a_rewrite_renumbers_into_another_catalog),
		cmocka_unit_test(a_cursor_passes_over_unwanted_types),
		cmocka_unit_test(a_damaged_chunk_is_an_error_and_never_a_crash),
		cmocka_unit_test(a_cpu_that_falls_quiet_gives_its_memory_back),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
