#include "client/commands/daemon_files.h"

#include "client/commands/connection.h"

/* `if_missing` replaces the daemon's ENOENT, which would also mean that there is no daemon. */
static int ask_for_file(const struct invocation *call, Tracedd__Request *request, int if_missing,
			struct error *err)
{
	_cleanup_(connection_deinit) struct connection connection = { .fd = -1 };
	_cleanup_message_ Tracedd__Response *response = NULL;
	int fd = -1;
	int r = connection_open(&connection, call, NEED_RUNNING_DAEMON, err);
	if (r >= 0)
		r = connection_send(&connection, request, NULL, 0, err);
	if (r < 0)
		return r;
	r = connection_receive(&connection, &response, &fd, err);
	if (r < 0)
		return r == -ENOENT ? if_missing : r;
	return fd >= 0 ? fd : error_say(err, -EPROTO, "the daemon's answer holds no file");
}

int daemon_open_saved(const struct invocation *call, const char *id, struct error *err)
{
	Tracedd__FetchRequest fetch = TRACEDD__FETCH_REQUEST__INIT;
	fetch.id = (char *)id;
	Tracedd__Request request = TRACEDD__REQUEST__INIT;
	request.command_case = TRACEDD__REQUEST__COMMAND_FETCH;
	request.fetch = &fetch;
	return ask_for_file(call, &request, -ENOENT, err);
}

int daemon_open_stall_log(const struct invocation *call, uint32_t index, struct error *err)
{
	Tracedd__StallLogRequest log = TRACEDD__STALL_LOG_REQUEST__INIT;
	log.index = index;
	Tracedd__Request request = TRACEDD__REQUEST__INIT;
	request.command_case = TRACEDD__REQUEST__COMMAND_STALL_LOG;
	request.stall_log = &log;
	return ask_for_file(call, &request, -ENOMSG, err);
}
