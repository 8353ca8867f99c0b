#include "common/trace/converted_input.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/trace/perfetto_import.h"

#define COPY_BYTES (64 * KIB)

static const struct {
	const char *magic, *message;
} known_files[] = {
	{ "\x17\x08\x44tracing",
	  "it is a trace.dat of trace-cmd; convert it with `tracectl import`" },
	{ "PERFILE2", "it is a perf.data; read it with `perf report`" },
	{ "\x1f\x8b", "it is compressed with gzip; unpack it with gunzip first" },
	{ "\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it with unzstd first" },
	{ "\xfd\x37zXZ", "it is compressed with xz; unpack it with unxz first" },
	{ "PK\x03\x04", "it is a ZIP archive; unpack it first" },
	{ "\xc1\x1f\xfc\xc1", "it is a CTF stream; read its directory with babeltrace2" },
	{ "# tracer:", "it is the kernel's text trace; record with `tracectl record` instead" },
};

static int open_temporary(struct error *err)
{
	const char *folder = secure_getenv("TMPDIR");
	if (text_is_empty(folder))
		folder = "/var/tmp";
	_cleanup_free_ char *path = NULL;
	if (asprintf(&path, "%s/tracectl-XXXXXX", folder) < 0) {
		path = NULL;
		return error_no_memory(err);
	}
	int fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0) {
		int r = error_set(err, -errno, "making a temporary file in %s", folder);
		return error_cure(err, r, "name another folder in TMPDIR");
	}
	unlink(path);
	return fd;
}

int input_copy_stream(int fd, struct error *err)
{
	_cleanup_close_ int copy = open_temporary(err);
	if (copy < 0)
		return copy;
	for (uint8_t bytes[COPY_BYTES];;) {
		ssize_t size = read(fd, bytes, sizeof(bytes));
		if (size < 0)
			return error_set(err, -errno, "reading the stream");
		if (size == 0)
			return take_fd(copy);
		int r = fd_write_all(copy, bytes, (size_t)size);
		if (r < 0)
			return error_set(err, r, "copying the stream to a temporary file");
	}
}

int input_convert_perfetto(int fd, uint64_t file_bytes, struct error *err)
{
	char head[16] = "";
	if (file_bytes == 0)
		return error_say(err, -EBADMSG, "the file is empty");
	int r = fd_read_at(fd, head, MIN(file_bytes, sizeof(head) - 1), 0);
	if (r < 0)
		return error_set(err, r, "reading the file");
	array_foreach(known, known_files)
		if (text_after(head, known->magic))
			return error_say(err, -EBADMSG, "%s", known->message);

	_cleanup_close_ int converted = open_temporary(err);
	if (converted < 0)
		return converted;
	r = perfetto_import(fd, file_bytes, converted, err);
	if (r == -ENOMSG)
		return error_say(
			err, -EBADMSG,
			"it is not a trace with kernel events, or was cut short at its start");
	return r < 0 ? r : take_fd(converted);
}
