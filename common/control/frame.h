/*
 * Control messages on a stream socket: a 32-bit little-endian length, then that many bytes of
 * protobuf. Descriptors travel as SCM_RIGHTS with a frame's first byte. Both directions work on
 * blocking and on non-blocking sockets.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/wire.h"

#define CONTROL_VERSION 1
#define CONTROL_SOCKET_PATH "/run/tracedd/tracedd.sock"
#define CONTROL_REQUEST_MAX_BYTES (256 * KIB)
#define CONTROL_RESPONSE_MAX_BYTES (16 * MIB)
#define FRAME_FDS_MAX 32
/* The kernel's limit for one sendmsg(). What a receiver has no room for, it waits to close. */
#define FRAME_SENT_FDS_MAX 253

/* A frame on its way in or out. Zero-initialise to start. It owns its descriptors. */
struct frame {
	struct buffer bytes; /* the length and the message */
	size_t n_sent;
	int fds[FRAME_FDS_MAX + FRAME_SENT_FDS_MAX]; /* take one with take_fd() */
	size_t n_fds;
};

/* Also makes it ready for the next frame. */
void frame_deinit(struct frame *frame);

/*
 * Reads no further than the frame's end. 1 when it is whole, 0 if the socket has no more for now,
 * -ECONNRESET if the peer has gone, -EMSGSIZE past `max_bytes`.
 */
_must_check_ int frame_receive(struct frame *frame, int socket_fd, size_t max_bytes,
			       struct error *err);
/* The message in a whole frame, for message_free(); NULL if it is not one. */
void *frame_unpack(const struct frame *frame, const ProtobufCMessageDescriptor *descriptor);

/* Fills an empty frame, with duplicates of `fds`. */
_must_check_ int frame_pack(struct frame *frame, const ProtobufCMessage *message, const int *fds,
			    size_t n_fds, struct error *err);
/* 1 when all is sent, 0 if the socket is full for now. */
_must_check_ int frame_send(struct frame *frame, int socket_fd, struct error *err);
