#include "common/control/frame.h"

#include <fcntl.h>
#include <sys/socket.h>

#define LENGTH_BYTES sizeof(uint32_t)
/* Memory follows the bytes that arrived, not the length that a peer announced. */
#define READ_STEP_BYTES (64 * KIB)

union rights {
	struct cmsghdr aligned;
	char bytes[CMSG_SPACE(sizeof(int) * FRAME_SENT_FDS_MAX)];
};

void frame_deinit(struct frame *frame)
{
	for (size_t i = 0; i < frame->n_fds; i++)
		closep(&frame->fds[i]);
	buffer_deinit(&frame->bytes);
	*frame = (struct frame){ 0 };
}

/* False if there are too many. Even those are kept, since closing them is the owner's business. */
static bool keep_fds(struct frame *frame, struct msghdr *message)
{
	for (struct cmsghdr *c = CMSG_FIRSTHDR(message); c; c = CMSG_NXTHDR(message, c)) {
		if (c->cmsg_level != SOL_SOCKET || c->cmsg_type != SCM_RIGHTS)
			continue;
		size_t n = MIN((c->cmsg_len - CMSG_LEN(0)) / sizeof(int),
			       ARRAY_SIZE(frame->fds) - frame->n_fds);
		memcpy(frame->fds + frame->n_fds, CMSG_DATA(c), n * sizeof(int));
		frame->n_fds += n;
	}
	return !(message->msg_flags & MSG_CTRUNC) && frame->n_fds <= FRAME_FDS_MAX;
}

/* 1 after reading some of `wanted` bytes, 0 if there were none. */
static int receive_some(struct frame *frame, int socket_fd, size_t wanted, struct error *err)
{
	struct iovec data = { buffer_reserve(&frame->bytes, wanted), wanted };
	if (!data.iov_base)
		return error_no_memory(err);

	union rights rights;
	struct msghdr message = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = sizeof(rights),
	};
	ssize_t n = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC));
	if (n < 0 && errno == EAGAIN)
		return 0;
	if (n == 0 || (n < 0 && errno == ECONNRESET))
		return error_say(err, -ECONNRESET, "the connection was closed");
	if (n < 0)
		return error_set(err, -errno, "receiving a message");
	if (!keep_fds(frame, &message))
		return error_say(err, -EMFILE,
				 "a message's descriptors could not all be taken; the limit is %d",
				 FRAME_FDS_MAX);
	frame->bytes.size += (size_t)n;
	return 1;
}

int frame_receive(struct frame *frame, int socket_fd, size_t max_bytes, struct error *err)
{
	for (;;) {
		struct reader header = reader_over(frame->bytes.data, frame->bytes.size);
		size_t length = reader_u32(&header);
		if (length > max_bytes)
			return error_say(err, -EMSGSIZE,
					 "a message of %zu bytes is over the limit of %zu", length,
					 max_bytes);

		size_t missing = LENGTH_BYTES + length - frame->bytes.size;
		if (missing == 0)
			return 1;
		int r = receive_some(frame, socket_fd, MIN(missing, READ_STEP_BYTES), err);
		if (r <= 0)
			return r;
	}
}

void *frame_unpack(const struct frame *frame, const ProtobufCMessageDescriptor *descriptor)
{
	if (frame->bytes.size < LENGTH_BYTES)
		return NULL;
	return protobuf_c_message_unpack(descriptor, NULL, frame->bytes.size - LENGTH_BYTES,
					 frame->bytes.data + LENGTH_BYTES);
}

int frame_pack(struct frame *frame, const ProtobufCMessage *message, const int *fds, size_t n_fds,
	       struct error *err)
{
	assert(frame->bytes.size == 0 && frame->n_fds == 0);
	if (n_fds > FRAME_FDS_MAX)
		return error_say(err, -EMFILE, "a message holds at most %d descriptors, not %zu",
				 FRAME_FDS_MAX, n_fds);

	uint32_t length = (uint32_t)protobuf_c_message_get_packed_size(message);
	buffer_put(&frame->bytes, &length, sizeof(length));
	wire_put_fields(&frame->bytes, message);
	if (frame->bytes.failed)
		return error_no_memory(err);

	for (size_t i = 0; i < n_fds; i++) {
		int copy = fcntl(fds[i], F_DUPFD_CLOEXEC, 3);
		if (copy < 0)
			return error_set(err, -errno, "attaching a descriptor to a message");
		frame->fds[frame->n_fds++] = copy;
	}
	return 0;
}

static void attach_fds(const struct frame *frame, struct msghdr *message, union rights *rights)
{
	size_t size = frame->n_fds * sizeof(int);
	message->msg_control = rights;
	message->msg_controllen = CMSG_SPACE(size);

	struct cmsghdr *header = CMSG_FIRSTHDR(message);
	header->cmsg_len = CMSG_LEN(size);
	header->cmsg_level = SOL_SOCKET;
	header->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(header), frame->fds, size);
}

int frame_send(struct frame *frame, int socket_fd, struct error *err)
{
	while (frame->n_sent < frame->bytes.size) {
		struct iovec data = { frame->bytes.data + frame->n_sent,
				      frame->bytes.size - frame->n_sent };
		struct msghdr message = { .msg_iov = &data, .msg_iovlen = 1 };
		union rights rights = { .bytes = { 0 } };
		if (frame->n_sent == 0 && frame->n_fds > 0)
			attach_fds(frame, &message, &rights);

		ssize_t n = TEMP_FAILURE_RETRY(sendmsg(socket_fd, &message, MSG_NOSIGNAL));
		if (n < 0 && errno == EAGAIN)
			return 0;
		if (n < 0 && (errno == EPIPE || errno == ECONNRESET))
			return error_say(err, -ECONNRESET, "the connection was closed");
		if (n < 0)
			return error_set(err, -errno, "sending a message");
		frame->n_sent += (size_t)n;
	}
	return 1;
}
