#include "client/commands/selection.h"

int selection_init(struct selection *selection, const struct invocation *call, const char *name,
		   struct error *err)
{
	if (name && !*name)
		return error_say(err, USAGE_ERROR, "the session's name is empty");

	Tracedd__SessionSpec *spec = session_spec_new();
	*selection = (struct selection){ .spec = spec };
	if (!spec || (name && !(spec->name = strdup(name))))
		return error_no_memory(err);

	for (size_t i = 0; i < call->n_options; i++) {
		const struct given_option *given = &call->options[i];
		if (given->row->field && session_spec_set(spec, given->row, given->value, err) < 0)
			return error_prefix(err, USAGE_ERROR, "--%s", given->row->name);
	}
	if (session_spec_check(spec, err) < 0)
		return USAGE_ERROR;
	return uprobe_binaries_open(&selection->binaries, spec, err);
}

void selection_deinit(struct selection *selection)
{
	uprobe_binaries_deinit(&selection->binaries);
	message_free(take_ptr(selection->spec));
}

int selection_add_pid(struct selection *selection, pid_t pid, struct error *err)
{
	Tracedd__SessionSpec *spec = selection->spec;
	int32_t *pids = reallocarray(spec->pids, spec->n_pids + 1, sizeof(*pids));
	if (!pids)
		return error_no_memory(err);
	spec->pids = pids;
	pids[spec->n_pids++] = pid;
	return 0;
}

int selection_send(const struct selection *selection, struct connection *connection, int output_fd,
		   bool live, struct error *err)
{
	Tracedd__RecordRequest record = TRACEDD__RECORD_REQUEST__INIT;
	record.spec = selection->spec;
	record.live = live;
	Tracedd__Request request = TRACEDD__REQUEST__INIT;
	request.command_case = TRACEDD__REQUEST__COMMAND_RECORD;
	request.record = &record;

	int fds[1 + SESSION_UPROBES_MAX] = { output_fd };
	memcpy(fds + 1, selection->binaries.fds, selection->binaries.n_fds * sizeof(int));
	return connection_send(connection, &request, fds, 1 + selection->binaries.n_fds, err);
}

int selection_record(const struct selection *selection, struct connection *connection,
		     int output_fd, bool live, Tracedd__Response **ret, struct error *err)
{
	int r = selection_send(selection, connection, output_fd, live, err);
	return r < 0 ? r
		     : connection_expect(connection, TRACEDD__RESPONSE__RESULT_STARTED, ret, err);
}
