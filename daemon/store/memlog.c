#include "daemon/store/memlog.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "common/base/file.h"

#define MAGIC "tracedd\n"
#define ENTRY_MAX_BYTES (256 * MIB)
#define OFFSET_MAX (UINT64_C(1) << 62)

struct log_head {
	char magic[8];
	uint32_t version, n_attempts;
	uint64_t tail, tail_ns;
	uint32_t reserved, checksum;
};
static_assert(sizeof(struct log_head) == 40, "stored state has a fixed layout");

struct entry_head {
	struct memlog_label label;
	uint32_t size, checksum;
};
static_assert(sizeof(struct entry_head) == 32, "stored state has a fixed layout");

static uint32_t head_checksum(const struct log_head *head)
{
	return libdeflate_crc32(0, head, offsetof(struct log_head, checksum));
}

static uint32_t entry_checksum(const struct entry_head *head, const void *bytes)
{
	uint32_t sum = libdeflate_crc32(0, head, offsetof(struct entry_head, checksum));
	return head->size ? libdeflate_crc32(sum, bytes, head->size) : sum;
}

static int write_head(const struct memlog *log)
{
	struct log_head head = {
		.magic = MAGIC,
		.version = MEMLOG_VERSION,
		.n_attempts = log->n_attempts,
		.tail = log->tail,
		.tail_ns = log->tail_ns,
	};
	head.checksum = head_checksum(&head);
	return pwrite(log->fd, &head, sizeof(head), 0) < 0 ? -errno : 0;
}

void memlog_commit(const struct memlog *log)
{
	/* The page exists, so this cannot run out of memory. */
	write_head(log);
}

int memlog_init(struct memlog *log, const char *name, struct error *err)
{
	*log = (struct memlog){
		.fd = memfd_create(name, MFD_CLOEXEC),
		.tail = MEMLOG_FIRST_OFFSET,
		.end = MEMLOG_FIRST_OFFSET,
	};
	int r = log->fd < 0 || ftruncate(log->fd, MEMLOG_FIRST_OFFSET) < 0 ? -errno
									   : write_head(log);
	return r < 0 ? error_set(err, r, "making memory for %s", name) : 0;
}

static int read_head(struct memlog *log, struct error *err)
{
	struct log_head head;
	if (fd_read_at(log->fd, &head, sizeof(head), 0) < 0 ||
	    memcmp(head.magic, MAGIC, sizeof(head.magic)) != 0)
		return error_say(err, -EBADMSG, "it does not begin as stored state does");
	if (head.version != MEMLOG_VERSION)
		return error_say(err, -EPROTO,
				 "it has version %" PRIu32 ", and this tracedd reads %d",
				 head.version, MEMLOG_VERSION);
	if (head.checksum != head_checksum(&head) || head.tail < MEMLOG_FIRST_OFFSET ||
	    head.tail > OFFSET_MAX)
		return error_say(err, -EBADMSG, "its header is damaged");

	log->tail = log->end = head.tail;
	log->tail_ns = head.tail_ns;
	log->n_attempts = head.n_attempts;
	return 0;
}

static int read_data(int fd, uint64_t offset, size_t size, struct buffer *out)
{
	buffer_clear(out);
	uint8_t *at = buffer_reserve(out, size);
	if (!at)
		return -ENOMEM;
	out->size = size;
	return fd_read_at(fd, at, size, offset);
}

static int find_end(struct memlog *log, uint64_t file_bytes, struct error *err)
{
	_cleanup_buffer_ struct buffer data = { 0 };
	struct entry_head head;
	while (fd_read_at(log->fd, &head, sizeof(head), log->end) == 0) {
		uint64_t next = log->end + sizeof(head) + head.size;
		if (head.size <= ENTRY_MAX_BYTES && next > file_bytes)
			break;
		if (head.size > ENTRY_MAX_BYTES ||
		    read_data(log->fd, log->end + sizeof(head), head.size, &data) < 0 ||
		    entry_checksum(&head, data.data) != head.checksum)
			return error_say(err, -EBADMSG, "the entry at byte %" PRIu64 " is damaged",
					 log->end);
		log->end = next;
	}
	return 0;
}

int memlog_adopt(struct memlog *log, int fd, struct error *err)
{
	*log = (struct memlog){ .fd = fcntl(fd, F_DUPFD_CLOEXEC, 3) };
	struct stat status;
	if (log->fd < 0 || fstat(log->fd, &status) < 0)
		return error_set(err, -errno, "opening it");

	int r = read_head(log, err);
	if (r == 0)
		r = find_end(log, (uint64_t)status.st_size, err);
	if (r == 0)
		memlog_truncate(log, log->end);
	return r;
}

void memlog_deinit(struct memlog *log)
{
	closep(&log->fd);
}

int memlog_append(struct memlog *log, struct memlog_label label, const void *bytes, size_t size,
		  struct error *err)
{
	if (size > ENTRY_MAX_BYTES)
		return error_say(err, -EFBIG, "an entry of %zu bytes is too large to store", size);

	struct entry_head head = { .label = label, .size = (uint32_t)size };
	head.checksum = entry_checksum(&head, bytes);
	struct iovec parts[] = { { &head, sizeof(head) }, { (void *)bytes, size } };
	ssize_t written = pwritev(log->fd, parts, 2, (off_t)log->end);
	if (written != (ssize_t)(sizeof(head) + size)) {
		struct rlimit limit;
		bool too_large = getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
				 log->end + sizeof(head) + size > limit.rlim_cur;
		memlog_truncate(log, log->end);
		if (too_large)
			return error_cure(
				err, error_set(err, -EFBIG, "keeping the trace"),
				"raise the limit on a file's size (ulimit -f, LimitFSIZE=)");
		return error_say(err, -ENOMEM, "out of memory for %zu bytes of trace", size);
	}
	log->end += (uint64_t)written;
	return 0;
}

void memlog_truncate(struct memlog *log, uint64_t end)
{
	log->end = MAX(log->tail, MIN(end, log->end));
	/* Should this fail, the next append overwrites what stays behind. */
	if (ftruncate(log->fd, (off_t)log->end) < 0)
		errno = 0;
}

void memlog_release(const struct memlog *log, uint64_t from, uint64_t to)
{
	uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
	from = (from + page - 1) / page * page;
	to = to / page * page;
	if (from < to)
		fallocate(log->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)from,
			  (off_t)(to - from));
}

int memlog_peek(const struct memlog *log, uint64_t offset, struct memlog_entry *ret,
		struct error *err)
{
	struct entry_head head;
	int r = fd_read_at(log->fd, &head, sizeof(head), offset);
	if (r < 0 || head.size > ENTRY_MAX_BYTES)
		return error_set(err, r, "reading stored entry %" PRIu64, offset);

	*ret = (struct memlog_entry){
		.label = head.label,
		.data_offset = offset + sizeof(head),
		.next_offset = offset + sizeof(head) + head.size,
	};
	return 0;
}

int memlog_read(const struct memlog *log, const struct memlog_entry *entry, struct buffer *out,
		struct error *err)
{
	int r = read_data(log->fd, entry->data_offset, entry->next_offset - entry->data_offset,
			  out);
	return r < 0 ? error_set(err, r, "reading stored data") : 0;
}
