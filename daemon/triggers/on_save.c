#include "daemon/triggers/on_save.h"

#include <ctype.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/control/cgroup_scope.h"
#include "daemon/core/exposition.h"
#include "daemon/triggers/manager_bus.h"

#define CALLS_MAX 64
/* Stopping saves traces too. This is how long the daemon then waits for systemd's answers. */
#define LAST_CALLS_NS (2 * NS_PER_S)

struct on_save {
	struct daemon *daemon;
	sd_bus *bus;
	unsigned n_calls;
	uint64_t n_started, n_failed;
};

struct call {
	struct on_save *on_save;
	char unit[UNIT_NAME_BYTES];
};

int on_save_unit_name(const char *template, const char *id, struct buffer *out, struct error *err)
{
	const char *type = strstr(template, "@.");
	if (!type)
		return error_say(err, -EINVAL, "OnSave=%s is not a template such as NAME@.service",
				 template);
	buffer_put(out, template, (size_t)(++type - template));
	for (const char *c = id; *c; c++) {
		if (*c == '/')
			buffer_put_text(out, "-");
		else if (isalnum((unsigned char)*c) || *c == '_' || (*c == '.' && c > id))
			buffer_put(out, c, 1);
		else
			buffer_printf(out, "\\x%02x", (unsigned char)*c);
	}
	buffer_put_text(out, type);
	if (out->failed)
		return error_no_memory(err);
	if (out->size >= UNIT_NAME_BYTES)
		return error_say(err, -ENAMETOOLONG,
				 "the unit's name would have %zu bytes, and systemd allows %d; "
				 "shorten the session's name",
				 out->size, UNIT_NAME_BYTES - 1);
	return 0;
}

static int on_reply(sd_bus_message *reply, void *userdata, sd_bus_error *ret_error)
{
	struct call *call = userdata;
	const sd_bus_error *error = sd_bus_message_get_error(reply);
	if (error) {
		log_warning("Could not start %s: %s", call->unit, error->message ?: error->name);
		call->on_save->n_failed++;
	} else {
		call->on_save->n_started++;
	}
	return 0;
}

static void call_free(void *userdata)
{
	struct call *call = userdata;
	call->on_save->n_calls--;
	free(call);
}

static int start_unit(struct on_save *on_save, const char *id, struct error *err)
{
	_cleanup_buffer_ struct buffer unit = { 0 };
	int r = on_save_unit_name(on_save->daemon->config->on_save, id, &unit, err);
	if (r < 0)
		return r;
	r = manager_bus_connect(&on_save->bus, on_save->daemon->loop, err);
	if (r < 0)
		return r;
	if (on_save->n_calls == CALLS_MAX)
		return error_say(err, -EBUSY, "systemd has not answered the last %d requests",
				 CALLS_MAX);

	_cleanup_free_ struct call *call = calloc(1, sizeof(*call));
	if (!call)
		return error_no_memory(err);
	call->on_save = on_save;
	text_copy(call->unit, sizeof(call->unit), buffer_text(&unit));
	_cleanup_(sd_bus_slot_unrefp) sd_bus_slot *slot = NULL;
	r = sd_bus_call_method_async(on_save->bus, &slot, MANAGER_NAME, MANAGER_PATH,
				     MANAGER_INTERFACE, "StartUnit", on_reply, call, "ss",
				     call->unit, "fail");
	if (r < 0)
		return error_set(err, r, "asking systemd");

	/* The bus now owns the slot, and the slot the call. */
	sd_bus_slot_set_destroy_callback(slot, call_free);
	sd_bus_slot_set_floating(slot, true);
	call = NULL;
	on_save->n_calls++;
	return 0;
}

static void on_save_finished(void *state, const char *id)
{
	struct on_save *on_save = state;
	struct error err;
	if (text_is_empty(on_save->daemon->config->on_save) || start_unit(on_save, id, &err) == 0)
		return;
	log_warning("Could not start the OnSave= unit for %s: %s", id, err.text);
	on_save->n_failed++;
}

static void on_save_metrics(void *state, struct buffer *out)
{
	const struct on_save *on_save = state;
	exposition_single(out, "tracedd_on_save_started_total",
			  "OnSave units that systemd agreed to start.", (double)on_save->n_started);
	exposition_single(out, "tracedd_on_save_failed_total",
			  "OnSave units that could not be started.", (double)on_save->n_failed);
}

static int on_save_start(struct daemon *daemon, void **ret_state, struct error *err)
{
	struct on_save *on_save = calloc(1, sizeof(*on_save));
	if (!on_save)
		return error_no_memory(err);
	on_save->daemon = daemon;
	*ret_state = on_save;
	return 0;
}

static void on_save_free(void *state, enum teardown how)
{
	struct on_save *on_save = state;
	uint64_t deadline_ns = clock_boot_ns() + LAST_CALLS_NS;
	while (on_save->n_calls > 0 && clock_boot_ns() < deadline_ns) {
		int r = sd_bus_process(on_save->bus, NULL);
		if (r == 0)
			r = sd_bus_wait(on_save->bus,
					clock_minus(deadline_ns, clock_boot_ns()) / NS_PER_US);
		if (r < 0)
			break;
	}
	sd_bus_close_unref(on_save->bus);
	free(on_save);
}

const struct daemon_service on_save_service = {
	.name = "on_save",
	.start = on_save_start,
	.finished = on_save_finished,
	.metrics = on_save_metrics,
	.free = on_save_free,
};
