/* The kinds of thing that a thread sleeps on. BPF programs include this too. */
#pragma once

/* The numbers of these enums are part of the file format. */
enum object_kind {
	OBJECT_NONE = 0,
	OBJECT_FILE = 1, /* or a folder, or a character device */
	OBJECT_MAPPED_FILE = 2, /* of a page fault */
	OBJECT_BLOCK_DEVICE = 3,
	OBJECT_PIPE = 4,
	OBJECT_SOCKET = 5,
	OBJECT_FUTEX = 6,
	OBJECT_OTHER = 7, /* an eventfd, a timerfd and the like, by `path` */
};

enum object_flag {
	OBJECT_LISTENS = 1,
	OBJECT_ACCEPTED = 2, /* the server's end of a connection */
	OBJECT_CONNECTING = 4,
	/* The thread was polling others too. This is the one that woke it. */
	OBJECT_ONE_OF_MANY = 8,
	OBJECT_UNACKNOWLEDGED = 16, /* TCP had sent data that the peer had not confirmed */
	OBJECT_MUTEX = 32, /* a futex that is waited on as the common mutexes do */
	OBJECT_PARKED = 64, /* ... or as Go's threads do that have no goroutine to run */
};
