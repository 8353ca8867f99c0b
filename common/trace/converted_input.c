#include "common/trace/converted_input.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/trace/file_kind.h"
#include "common/trace/perfetto_import.h"

#define COPY_BYTES (64 * KIB)

int temporary_file_open(struct error *err)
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

int temporary_file_append(int *fd, const void *bytes, size_t size, struct error *err)
{
	if (*fd < 0 && (*fd = temporary_file_open(err)) < 0)
		return *fd;
	int r = fd_write_all(*fd, bytes, size);
	return r < 0 ? error_cure(err, error_set(err, r, "writing a temporary file"),
				  "name another folder in TMPDIR")
		     : 0;
}

int input_copy_stream(int fd, struct error *err)
{
	_cleanup_close_ int copy = temporary_file_open(err);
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
	const char *advice = file_kind_advice(fd);
	if (advice)
		return error_say(err, -EBADMSG, "%s", advice);

	_cleanup_close_ int converted = temporary_file_open(err);
	if (converted < 0)
		return converted;
	int r = perfetto_import(fd, file_bytes, converted, err);
	if (r == -ENOMSG)
		return error_say(err, -EBADMSG,
				 "it is not a trace with kernel events, or was cut short at its "
				 "start; a trace "
				 "of Perfetto's recorder needs the data source linux.ftrace");
	return r < 0 ? r : take_fd(converted);
}
