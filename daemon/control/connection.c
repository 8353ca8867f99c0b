#include "daemon/control/connection.h"

#include <stdarg.h>

#include "daemon/core/closer.h"

/* For a client that neither waits for a result nor sends a whole request. */
#define IDLE_TIMEOUT_US (30 * NS_PER_S / NS_PER_US)

static bool is_waiting(const struct connection *connection)
{
	return connection->waiter.session || connection->waiter.output || connection->waiter.job;
}

static void drop_request(struct connection *connection)
{
	struct frame *in = &connection->in;
	closer_take(connection->daemon->closer, connection->user, in->fds, in->n_fds);
	frame_deinit(in);
}

void connection_free(struct connection *connection)
{
	struct connection **link = &connection->control->connections;
	while (*link != connection)
		link = &(*link)->next;
	*link = connection->next;

	if (connection->is_recording)
		log_info("the client with pid %d went away, so its recording ends",
			 connection->pid);
	waiter_abandon(&connection->waiter);
	if (connection->daemon->is_private)
		daemon_stop(connection->daemon, TEARDOWN_STOP);

	sd_event_source_disable_unref(connection->io);
	sd_event_source_disable_unref(connection->timeout);
	drop_request(connection);
	frame_deinit(&connection->out);
	frame_deinit(&connection->queued);
	buffer_deinit(&connection->warnings);
	closer_take_connection(connection->daemon->closer, connection->user, &connection->fd);
	free(connection);
}

/* A broken connection is freed from its own callback, never under whoever is answering it. */
static void update_watch(struct connection *connection)
{
	bool sending = connection->out.bytes.size > 0;
	if (connection->is_broken || (connection->hang_up_when_sent && !sending)) {
		connection->is_broken = true;
		shutdown(connection->fd, SHUT_RDWR);
	}
	/* A client that has shut only its writing end still gets a job's answer. */
	uint32_t reading = connection->waiter.job ? 0 : EPOLLIN;
	sd_event_source_set_io_events(connection->io, sending ? EPOLLOUT : reading);

	bool may_idle = is_waiting(connection) || connection->daemon->is_private;
	sd_event_source_set_enabled(connection->timeout,
				    may_idle ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

static void send_some(struct connection *connection)
{
	while (connection->out.bytes.size > 0) {
		int r = frame_send(&connection->out, connection->fd, NULL);
		connection->is_broken |= r < 0;
		if (r <= 0)
			return;
		frame_deinit(&connection->out);
		connection->out = connection->queued;
		connection->queued = (struct frame){ 0 };
	}
}

void connection_warn(struct connection *connection, const char *format, ...)
{
	char text[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	buffer_put(&connection->warnings, text, strlen(text) + 1);
}

void connection_answer(struct connection *connection, Tracedd__Response *response, int fd)
{
	bool sending = connection->out.bytes.size > 0;
	if (sending && response->result_case == TRACEDD__RESPONSE__RESULT_PROGRESS)
		return;

	char *warnings[WARNINGS_MAX];
	struct reader texts = reader_over(connection->warnings.data, connection->warnings.size);
	while (reader_left(&texts) > 0 && response->n_warnings < WARNINGS_MAX)
		warnings[response->n_warnings++] = (char *)reader_string(&texts);
	response->warnings = warnings;
	response->version = CONTROL_VERSION;

	struct frame *frame = sending ? &connection->queued : &connection->out;
	connection->is_broken |=
		frame->bytes.size > 0 || frame_pack(frame, &response->base, &fd, fd >= 0, NULL) < 0;
	response->warnings = NULL;
	buffer_clear(&connection->warnings);

	send_some(connection);
	sd_event_source_set_time_relative(connection->timeout, IDLE_TIMEOUT_US);
	update_watch(connection);
}

void connection_refuse(struct connection *connection, const struct error *err)
{
	Tracedd__Failure failure = TRACEDD__FAILURE__INIT;
	failure.code = -err->code;
	failure.message = (char *)err->text;
	connection_answer(connection, RESPONSE(FAILURE, failure, &failure), -1);
}

static int check_request(const struct connection *connection, const Tracedd__Request *request,
			 struct error *err)
{
	if (!request || request->version == 0)
		return error_say(err, -EBADMSG, "that is not a request of tracedd's protocol");
	if (request->version > CONTROL_VERSION)
		return error_say(err, -EPROTONOSUPPORT,
				 "the client speaks version %u of the protocol, and this tracedd "
				 "version %d; upgrade tracedd and restart it",
				 request->version, CONTROL_VERSION);
	if (request->command_case == TRACEDD__REQUEST__COMMAND_FINISH)
		return 0;
	if (is_waiting(connection))
		return error_say(err, -EBUSY, "the previous request has not been answered yet");
	if (connection->control->is_closing)
		return error_say(err, -ESHUTDOWN, "tracedd is stopping or restarting; try again");
	return closer_check_room(connection->daemon->closer, connection->user, err);
}

static void receive(struct connection *connection)
{
	struct error err;
	int r = frame_receive(&connection->in, connection->fd, CONTROL_REQUEST_MAX_BYTES, &err);
	connection->is_broken |= r == -ECONNRESET;
	if (r == 0 || r == -ECONNRESET)
		return;

	_cleanup_message_ Tracedd__Request *request =
		r > 0 ? frame_unpack(&connection->in, &tracedd__request__descriptor) : NULL;
	if (r > 0)
		r = check_request(connection, request, &err);
	if (r < 0) {
		log_limited(&connection->control->refusals, "refused a request of uid %u: %s",
			    connection->user, err.text);
		connection->hang_up_when_sent = true;
	} else {
		r = request_handle(connection, request, &err);
	}

	if (r < 0)
		connection_refuse(connection, &err);
	drop_request(connection);
}

static int on_io(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	struct connection *connection = userdata;
	if (connection->out.bytes.size > 0)
		send_some(connection);
	else if (!connection->is_broken)
		receive(connection);

	if (connection->is_broken)
		connection_free(connection);
	else
		update_watch(connection);
	return 0;
}

static int on_timeout(sd_event_source *source, uint64_t now_us, void *userdata)
{
	connection_free(userdata);
	return 0;
}

struct connection *connection_new(struct control *control, int fd, const struct ucred *peer)
{
	struct connection *connection = malloc(sizeof(*connection));
	if (!connection) {
		closer_take_connection(control->daemon->closer, peer->uid, &fd);
		return NULL;
	}

	*connection = (struct connection){
		.control = control,
		.daemon = control->daemon,
		.next = control->connections,
		.fd = fd,
		.user = peer->uid,
		.pid = peer->pid > 0 ? peer->pid : -1, /* unknown from outside our pid namespace */
	};
	control->connections = connection;

	sd_event *loop = control->daemon->loop;
	if (sd_event_add_io(loop, &connection->io, fd, EPOLLIN, on_io, connection) < 0 ||
	    sd_event_add_time_relative(loop, &connection->timeout, CLOCK_MONOTONIC, IDLE_TIMEOUT_US,
				       0, on_timeout, connection) < 0) {
		connection_free(connection);
		return NULL;
	}
	update_watch(connection);
	return connection;
}
