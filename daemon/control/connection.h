/* One client: a request at a time, answered without ever blocking. */
#pragma once

#include <sys/socket.h>

#include "common/base/log.h"
#include "common/control/frame.h"
#include "daemon/session/session.h"

#define WARNINGS_MAX 80

struct control {
	struct daemon *daemon;
	int listen_fd;
	sd_event_source *listener;
	struct connection *connections;
	bool is_closing, has_group;
	gid_t group;
	struct log_limit refusals;
	struct job *group_lookup; /* while it is slow */
	struct audit_entry *unaudited; /* audit.c's */
};

struct connection {
	struct control *control;
	struct daemon *daemon;
	struct connection *next;
	int fd;
	uid_t user;
	int32_t pid;
	sd_event_source *io, *timeout;

	struct frame in, out;
	struct frame queued; /* the final answer, while an earlier one is still going out */
	bool is_broken, hang_up_when_sent;

	struct waiter waiter;
	bool is_recording;
	uint64_t asked_from_ns; /* of a snapshot; 0 if it asked for all there is */
	size_t n_notes_told;
	struct buffer warnings; /* for the next answer; a NUL behind each */
};

/* Takes `fd`. NULL when memory is out. */
struct connection *connection_new(struct control *control, int fd, const struct ucred *peer);
void connection_free(struct connection *connection);

void connection_warn(struct connection *connection, const char *format, ...) _printf_(2, 3);
/* Sends a response with the warnings so far, and with `fd` unless that is -1. */
void connection_answer(struct connection *connection, Tracedd__Response *response, int fd);
void connection_refuse(struct connection *connection, const struct error *err);

/* requests.c: acts on a request, and answers unless it fails or the answer comes later. */
_must_check_ int request_handle(struct connection *connection, const Tracedd__Request *request,
				struct error *err);

/* queries.c: the requests that change nothing. */
typedef int request_handler(struct connection *connection, const Tracedd__Request *request,
			    struct error *err);
request_handler query_status, query_events, query_metrics, query_doctor, query_stall_log;

/* spool_queries.c: those that read the spool, and are answered later. */
request_handler query_list, query_fetch;
/* If no other user has traces under the name that `start` asks for, `then` gets the request. */
_must_check_ int spool_check_start(struct connection *connection, const Tracedd__Request *request,
				   request_handler *then, struct error *err);

/* The session with this name, if the client may see it. */
_must_check_ int request_find_session(struct connection *connection, const char *name,
				      struct session **ret, struct error *err);

/* A response with one of its results set. */
#define RESPONSE(UPPER, lower, value) \
	(&(Tracedd__Response){ PROTOBUF_C_MESSAGE_INIT(&tracedd__response__descriptor), \
			       .result_case = TRACEDD__RESPONSE__RESULT_##UPPER, \
			       .lower = (value) })
