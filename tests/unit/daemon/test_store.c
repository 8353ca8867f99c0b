#include "tests/unit/unit.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/wire.h"
#include "common/ftrace/event_cursor.h"
#include "daemon/session/internal.h"

static void append(struct ring *ring, uint64_t ts_ns)
{
	uint64_t words[1000];
	array_foreach(word, words)
		*word = ts_ns;
	struct chunk chunk = { { CHUNK_FTRACE, 0, ts_ns, ts_ns, 1 },
			       (uint8_t *)words,
			       sizeof(words) };
	assert_ok(ring_append(ring, &chunk, &err));
}

static uint64_t allocated_bytes(const struct ring *ring)
{
	struct stat status;
	assert_int_equal(fstat(ring->log.fd, &status), 0);
	return (uint64_t)status.st_blocks * 512;
}

static void a_pin_keeps_its_own_stretch_and_no_more(void **state)
{
	struct ring *ring = NULL;
	struct ring_pin pin;
	assert_ok(ring_new(&ring, &err));
	for (uint64_t ts_ns = 1; ts_ns <= 5000; ts_ns++) {
		append(ring, ts_ns);
		ring_evict(ring, MIB, UINT64_MAX);
		if (ts_ns == 1000)
			ring_pin(ring, &pin, ring->log.tail, ring->log.end);
	}
	assert_in_range(ring_used_bytes(ring), MIB - 9000, MIB);
	assert_in_range(ring_overhang_bytes(ring, &pin), MIB - 9000, MIB);
	assert_in_range(allocated_bytes(ring), 2 * MIB - 20000, 3 * MIB);

	_cleanup_buffer_ struct buffer data = { 0 };
	struct memlog_entry entry = { .next_offset = pin.at };
	while (entry.next_offset < pin.end) {
		assert_ok(memlog_peek(&ring->log, entry.next_offset, &entry, &err));
		assert_ok(memlog_read(&ring->log, &entry, &data, &err));
		assert_memory_equal(data.data + data.size - 8, &entry.label.end_ns, 8);
	}
	assert_int_equal(entry.label.end_ns, 1000);

	ring_unpin(ring, &pin);
	assert_in_range(allocated_bytes(ring), MIB - 9000, MIB + 256 * KIB);
	ring_unref(ring);
}

static void adoption_drops_a_torn_entry_and_refuses_a_damaged_one(void **state)
{
	struct ring *ring = NULL, *adopted = NULL;
	assert_ok(ring_new(&ring, &err));
	for (uint64_t ts_ns = 1; ts_ns <= 3; ts_ns++)
		append(ring, ts_ns);
	ring_evict(ring, 20000, UINT64_MAX);
	uint64_t end = ring->log.end;
	append(ring, 4);
	assert_int_equal(ftruncate(ring->log.fd, (off_t)ring->log.end - 1), 0);

	assert_ok(ring_adopt(ring->log.fd, &adopted, &err));
	assert_int_equal(adopted->log.end, end);
	assert_int_equal(adopted->log.tail_ns, 2);
	ring_unref(adopted);

	assert_int_equal(pwrite(ring->log.fd, "x", 1, (off_t)end - 1), 1);
	assert_refused(ring_adopt(ring->log.fd, &adopted, &err), "is damaged");
	assert_int_equal(pwrite(ring->log.fd, "\7", 1, 8), 1);
	assert_refused(ring_adopt(ring->log.fd, &adopted, &err), "version 7");
	ring_unref(ring);
}

static int open_fixture(const char *name)
{
	char path[4096];
	snprintf(path, sizeof(path), "%s/tests/fixtures/%s", getenv("TRACEDD_SOURCE"), name);
	_cleanup_buffer_ struct buffer bytes = { 0 };
	assert_ok(file_read(AT_FDCWD, path, MIB, &bytes, &err));
	int fd = memfd_create(name, MFD_CLOEXEC);
	assert_int_equal(fd_write_all(fd, bytes.data, bytes.size), 0);
	return fd;
}

static uint64_t count_named_events(const struct session *session, struct reader packets)
{
	_cleanup_(event_cursor_freep) struct event_cursor *cursor =
		event_cursor_new(session->catalog);
	event_cursor_start(cursor, packets);
	uint64_t n = 0;
	for (const struct event *event; event_cursor_next(cursor, &event, NULL) > 0;)
		n += event->tid == 0 || task_table_find(session->tasks, event->tid, event->ts_ns);
	return n;
}

/* The two memfds of a guest's session, copied through /proc while the daemon was stopped. */
static void state_of_version_1_opens_whole(void **state)
{
	_cleanup_close_ int state_fd = open_fixture("state-v1"), ring_fd = open_fixture("ring-v1");
	_cleanup_(memlog_deinit) struct memlog log = { .fd = -1 };
	_cleanup_message_ Tracedd__StoredEntry *last = NULL;
	struct daemon daemon = { .spool = spool_new("/nonexistent") };
	struct session *session = NULL;
	assert_ok(memlog_adopt(&log, state_fd, &err));
	assert_ok(session_load(&daemon, &log, ring_fd, &session, &last, &err));
	assert_string_equal(session->name, "flight");

	const struct memlog *ring = &session->ring->log;
	_cleanup_(chunk_codec_freep) struct chunk_codec *codec = chunk_codec_new();
	_cleanup_buffer_ struct buffer sealed = { 0 }, plain = { 0 };
	uint64_t n_events = 0;
	for (struct memlog_entry entry = { .next_offset = ring->tail };
	     entry.next_offset < ring->end;) {
		assert_ok(memlog_peek(ring, entry.next_offset, &entry, &err));
		assert_ok(memlog_read(ring, &entry, &sealed, &err));
		assert_ok(chunk_open(codec, sealed.data, sealed.size, &plain, &err));
		n_events += count_named_events(session, reader_over(plain.data, plain.size));
	}
	assert_true(n_events > 100);
	assert_int_equal(n_events, session->totals.n_events);

	session_free(session, TEARDOWN_HAND_OVER);
	spool_free(daemon.spool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_pin_keeps_its_own_stretch_and_no_more),
		cmocka_unit_test(adoption_drops_a_torn_entry_and_refuses_a_damaged_one),
		cmocka_unit_test(state_of_version_1_opens_whole),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
