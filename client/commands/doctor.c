/* tracectl doctor: what this kernel can and cannot do, as the service sees it, or else a private
 * daemon, or else as we do. */
#include "client/commands/connection.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/host/host_checks.h"

struct diagnosis {
	bool by_daemon;
	struct error no_daemon; /* why not */
	const Tracedd__Checks *checks;
};

static bool can_record(const Tracedd__Checks *checks)
{
	for (size_t i = 0; i < checks->n_checks; i++)
		if (checks->checks[i]->essential && !checks->checks[i]->ok)
			return false;
	return true;
}

static void put_json(struct buffer *out, const struct diagnosis *diagnosis)
{
	struct json json = { .out = out };
	json_object(&json, NULL);
	json_bool(&json, "ok", can_record(diagnosis->checks));
	json_bool(&json, "daemon", diagnosis->by_daemon);
	json_string(&json, "daemon_error", diagnosis->by_daemon ? NULL : diagnosis->no_daemon.text);
	json_array(&json, "checks");
	for (size_t i = 0; i < diagnosis->checks->n_checks; i++) {
		const Tracedd__Check *check = diagnosis->checks->checks[i];
		json_object(&json, NULL);
		json_string(&json, "name", check->name);
		json_bool(&json, "ok", check->ok);
		json_bool(&json, "essential", check->essential);
		json_string(&json, "detail", check->detail);
		json_string(&json, "cure", *check->cure ? check->cure : NULL);
		json_object_end(&json);
	}
	json_array_end(&json);
	json_object_end(&json);
	json_end_line(&json);
}

static void put_line(struct buffer *out, const char *verdict, const char *name, const char *text)
{
	buffer_printf(out, "%-5s%-16s", verdict, name);
	text_put_escaped(out, text, strlen(text));
	buffer_put_text(out, "\n");
}

static void put_text(struct buffer *out, const struct diagnosis *diagnosis)
{
	if (diagnosis->by_daemon)
		put_line(out, "ok", "daemon", "running; what follows is what it sees");
	else
		put_line(out, "no", "daemon", diagnosis->no_daemon.text);

	for (size_t i = 0; i < diagnosis->checks->n_checks; i++) {
		const Tracedd__Check *check = diagnosis->checks->checks[i];
		const char *failed = check->essential ? "FAIL" : "no";
		put_line(out, check->ok ? "ok" : failed, check->name, check->detail);
		if (*check->cure)
			put_line(out, "", "  the cure:", check->cure);
	}
	buffer_put_text(out, can_record(diagnosis->checks)
				     ? "\nRecording works here. Try: tracectl record -d 5s\n"
				     : "\nNothing can be recorded until each FAIL is mended.\n");
}

static int ask_private_daemon(const struct invocation *call, Tracedd__Request *request,
			      Tracedd__Response **ret, struct error *err)
{
	_cleanup_(connection_deinit) struct connection connection = { .fd = -1 };
	int r = connection_open(&connection, call, NEED_PRIVATE_DAEMON, err);
	return r < 0 ? r
		     : connection_call(&connection, request, NULL, 0,
				       TRACEDD__RESPONSE__RESULT_DOCTOR, ret, err);
}

static int run_doctor(const struct invocation *call, struct error *err)
{
	Tracedd__Empty empty = TRACEDD__EMPTY__INIT;
	Tracedd__Request request = TRACEDD__REQUEST__INIT;
	request.command_case = TRACEDD__REQUEST__COMMAND_DOCTOR;
	request.doctor = &empty;

	struct diagnosis diagnosis = { 0 };
	_cleanup_message_ Tracedd__Response *response = NULL;
	diagnosis.by_daemon = daemon_ask(call, &request, -1, TRACEDD__RESPONSE__RESULT_DOCTOR,
					 &response, &diagnosis.no_daemon) >= 0;

	struct error no_private = { 0 };
	if (!response && ask_private_daemon(call, &request, &response, &no_private) < 0 &&
	    geteuid() == 0)
		log_warning("%s", no_private.text);

	_cleanup_message_ Tracedd__Checks *local = NULL;
	int r = response ? 0 : host_checks(NULL, &local, err);
	if (r < 0)
		return r;
	diagnosis.checks = response ? response->doctor : local;

	_cleanup_buffer_ struct buffer out = { 0 };
	(call->json ? put_json : put_text)(&out, &diagnosis);
	r = command_print(&out, err);
	return r < 0 ? r : can_record(diagnosis.checks) ? EXIT_OK : EXIT_FAILED;
}

const struct command command_doctor = {
	.name = "doctor",
	.help = "Say what this kernel can and cannot do, and the cure",
	.details = "It records one event and loads the BPF programs, and leaves nothing behind. "
		   "The exit status is 1 if nothing can be recorded.",
	.run = run_doctor,
};
