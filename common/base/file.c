#include "common/base/file.h"

#include <poll.h>
#include <string.h>

#include "common/base/quantity.h"

#define READ_BYTES 4096

int file_read(int dir_fd, const char *path, size_t max_bytes, struct buffer *out, struct error *err)
{
	_cleanup_close_ int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return error_set(err, -errno, "opening %s", path);

	buffer_clear(out);
	for (;;) {
		uint8_t *at = buffer_reserve(out, READ_BYTES);
		if (!at)
			return error_set(err, -ENOMEM, "reading %s", path);

		ssize_t n = read(fd, at, out->capacity - out->size - 1);
		if (n == 0)
			return 0;
		if (n < 0 && errno != EINTR)
			return error_set(err, -errno, "reading %s", path);
		out->size += n > 0 ? (size_t)n : 0;
		if (out->size > max_bytes)
			return error_say(err, -EFBIG, "%s is larger than the limit of %s", path,
					 format_size(max_bytes).text);
	}
}

static int write_text(int dir_fd, const char *path, int flags, const char *text, struct error *err)
{
	_cleanup_close_ int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC | O_NOCTTY | flags);
	if (fd < 0)
		return error_set(err, -errno, "opening %s", path);

	int r = fd_write_all(fd, text, strlen(text));
	if (r < 0)
		return error_set(err, r, "writing '%.200s' to %s", text, path);
	return 0;
}

int file_write(int dir_fd, const char *path, const char *text, struct error *err)
{
	return write_text(dir_fd, path, O_TRUNC, text, err);
}

int file_append(int dir_fd, const char *path, const char *text, struct error *err)
{
	return write_text(dir_fd, path, O_APPEND, text, err);
}

DIR *file_open_dir(int dir_fd, const char *path)
{
	_cleanup_close_ int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	if (dir)
		take_fd(fd);
	return dir;
}

int fd_write_all(int fd, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = write(fd, (const uint8_t *)bytes + done, size - done);
		if (n > 0) {
			done += (size_t)n;
			continue;
		}
		if (n == 0)
			return -EIO;
		/* Someone else's descriptor may be non-blocking. */
		if (errno != EAGAIN || poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, -1) < 0)
			return -errno;
	}
	return 0;
}

int fd_read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = pread(fd, (uint8_t *)bytes + done, size - done, (off_t)(offset + done));
		if (n <= 0)
			return n < 0 ? -errno : -ENODATA;
		done += (size_t)n;
	}
	return 0;
}

struct handle_path handle_path(int handle)
{
	struct handle_path path;
	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", handle);
	return path;
}

int handle_of(int fd)
{
	return fd < 0 ? -1 : open(handle_path(fd).text, O_PATH | O_CLOEXEC);
}

int handle_open(int handle)
{
	/* O_NONBLOCK, or the owner's lease on the file would hold the open up. */
	return handle < 0 ? -1 : open(handle_path(handle).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}
