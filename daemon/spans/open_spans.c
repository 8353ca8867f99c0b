#include "daemon/spans/open_spans.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "daemon/spans/span_log.h"

#define STORED_NAME "open-spans"

static void put_record(const struct span_record *record, void *log)
{
	span_log_put(log, record);
}

void open_spans_store(const struct tracker *tracker)
{
	_cleanup_buffer_ struct buffer log = { 0 };
	buffer_put(&log, &(uint32_t){ SPAN_LOG_VERSION }, sizeof(uint32_t));
	tracker_visit_open(tracker, clock_boot_ns(), put_record, &log);
	if (log.size <= sizeof(uint32_t))
		return;

	_cleanup_close_ int fd = memfd_create("tracedd-" STORED_NAME, MFD_CLOEXEC);
	int r = fd < 0 ? -errno : fd_write_all(fd, log.data, log.size);
	if (r < 0)
		log_warning("the spans that are open will be lost: %s", strerror(-r));
	else
		fd_store_keep(STORED_NAME, fd);
}

static bool read_stored(int fd, struct buffer *bytes)
{
	struct stat status;
	if (fstat(fd, &status) < 0 || (uint64_t)status.st_size > TRACKER_MAX_BYTES ||
	    !buffer_reserve(bytes, (size_t)status.st_size))
		return false;
	bytes->size = (size_t)status.st_size;
	return fd_read_at(fd, bytes->data, bytes->size, 0) >= 0;
}

static bool reopen_all(struct tracker *tracker, struct reader log)
{
	uint64_t now_ns = clock_boot_ns();
	if (reader_u32(&log) != SPAN_LOG_VERSION)
		return false;

	_cleanup_free_ struct span_record *records = NULL;
	size_t n = 0, capacity = 0;
	for (struct span_record record; span_log_next(&log, &record);) {
		if (record.span.pid <= 0 || record.span.start_ns > now_ns + NS_PER_S ||
		    !array_reserve(records, capacity, n + 1))
			return false;
		records[n++] = record;
	}
	if (reader_failed(&log))
		return false;

	/* They were stored with the inner ones first. */
	while (n-- > 0)
		tracker_reopen(tracker, &records[n], now_ns);
	return true;
}

void open_spans_adopt(struct tracker *tracker, struct fd_store *store)
{
	_cleanup_close_ int fd = fd_store_take(store, STORED_NAME);
	if (fd < 0)
		return;
	fd_store_forget(STORED_NAME);

	_cleanup_buffer_ struct buffer bytes = { 0 };
	if (!read_stored(fd, &bytes) || !reopen_all(tracker, reader_over(bytes.data, bytes.size)))
		log_warning(
			"the spans that were open at the restart are unreadable, and set aside");
}
