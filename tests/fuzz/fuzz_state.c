/* Stored state: as a whole memfd, and as an entry behind a checksum that is right. */
#include "common/base/file.h"
#include "common/base/wire.h"
#include "daemon/session/internal.h"

static void load(const struct memlog *log)
{
	struct daemon daemon = { .spool = spool_new("/nonexistent") };
	struct ring *ring = NULL;
	struct session *session = NULL;
	_cleanup_message_ Tracedd__StoredEntry *last = NULL;
	struct error err;

	if (daemon.spool && ring_new(&ring, &err) == 0 &&
	    session_load(&daemon, log, ring->log.fd, &session, &last, &err) == 0) {
		_cleanup_buffer_ struct buffer packets = { 0 }, notes = { 0 };
		task_tracker_prune(session->tracker, session_history_start_ns(session));
		task_tracker_store(session->tracker, true, &packets, &notes);
		catalog_put_packets(session->catalog, &packets);
	}
	session_free(session, TEARDOWN_HAND_OVER);
	ring_unref(ring);
	spool_free(daemon.spool);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(memlog_deinit) struct memlog log = { .fd = -1 }, adopted = { .fd = -1 };
	if (memlog_init(&log, "fuzz", NULL) < 0)
		return 0;

	bool is_whole = size > 8 && memcmp(bytes, "tracedd\n", 8) == 0;
	int r = is_whole ? fd_write_all(log.fd, bytes, size)
			 : memlog_append(&log, (struct memlog_label){ 0 }, bytes, size, NULL);
	if (r == 0 && memlog_adopt(&adopted, log.fd, NULL) == 0)
		load(&adopted);
	return 0;
}
