/*
 * unit-failed: rules, from the signals in which systemd announces a unit's new state. On
 * connecting it also asks which units have failed, for those that did while nobody listened.
 */
#include <fnmatch.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "daemon/triggers/manager_bus.h"
#include "daemon/triggers/watcher.h"

#define UNIT_PATHS MANAGER_PATH "/unit"
#define PROPERTIES_INTERFACE "org.freedesktop.DBus.Properties"

/* systemd repeats a state, on each reload too. A failure is known by its unit and time. */
#define FAILURES_REMEMBERED 64
#define FAILURE_AGE_MAX_NS (60 * NS_PER_S)
#define FAILED_UNITS_ASKED_MAX 64

/* What the messages about one unit have said. */
struct unit_facts {
	char name[UNIT_NAME_BYTES];
	char state[32], result[32];
	uint64_t inactive_since_us; /* on the monotonic clock */
	uint32_t main_pid;
	int32_t status;
};

struct unit_watcher {
	struct watch_host *host;
	const struct rule *rules[RULES_MAX];
	size_t n_rules;
	sd_bus *bus;
	struct log_limit log_limit;

	uint64_t since_ns;
	struct unit_facts facts; /* a service's result comes just before its state */
	uint64_t failures[FAILURES_REMEMBERED];
	size_t n_failures;
};

static bool rule_names(const struct rule *rule, const char *unit)
{
	return fnmatch(rule->subject, unit, FNM_NOESCAPE) == 0;
}

static bool is_news(struct unit_watcher *watcher, const struct unit_facts *facts)
{
	uint64_t key = text_hash(facts->name, strlen(facts->name)) + facts->inactive_since_us;
	array_foreach(failure, watcher->failures)
		if (*failure == key)
			return false;
	watcher->failures[watcher->n_failures++ % FAILURES_REMEMBERED] = key;
	return true;
}

static void judge(struct unit_watcher *watcher, const struct unit_facts *facts)
{
	uint64_t age_ns = clock_minus(clock_monotonic_ns(), facts->inactive_since_us * NS_PER_US);
	uint64_t ts_ns = clock_boot_ns() - age_ns;
	if (!text_equal(facts->state, "failed") || ts_ns < watcher->since_ns ||
	    age_ns > FAILURE_AGE_MAX_NS || !is_news(watcher, facts))
		return;

	for (size_t i = 0; i < watcher->n_rules; i++) {
		if (!rule_names(watcher->rules[i], facts->name))
			continue;
		struct firing firing = firing_of(watcher->rules[i], ts_ns);
		firing.tid = firing.pid = (int32_t)facts->main_pid;
		text_copy(firing.unit, sizeof(firing.unit), facts->name);
		snprintf(firing.detail, sizeof(firing.detail),
			 "%s failed with result '%s', status %d", facts->name, facts->result,
			 facts->status);
		if (!facts->result[0])
			snprintf(firing.detail, sizeof(firing.detail), "%s failed", facts->name);
		firing.kind = text_hash(firing.unit, strlen(firing.unit));
		watcher->host->fire(watcher->host, &firing);
	}
}

static int read_text(sd_bus_message *message, char *to, size_t to_bytes)
{
	const char *text = NULL;
	int r = sd_bus_message_read(message, "v", "s", &text);
	if (r > 0)
		text_copy(to, to_bytes, text);
	return r;
}

static int read_property(sd_bus_message *message, const char *key, struct unit_facts *facts)
{
	if (text_equal(key, "Id"))
		return read_text(message, facts->name, sizeof(facts->name));
	if (text_equal(key, "ActiveState"))
		return read_text(message, facts->state, sizeof(facts->state));
	if (text_equal(key, "Result"))
		return read_text(message, facts->result, sizeof(facts->result));
	if (text_equal(key, "InactiveEnterTimestampMonotonic"))
		return sd_bus_message_read(message, "v", "t", &facts->inactive_since_us);
	if (text_equal(key, "ExecMainPID"))
		return sd_bus_message_read(message, "v", "u", &facts->main_pid);
	if (text_equal(key, "ExecMainStatus"))
		return sd_bus_message_read(message, "v", "i", &facts->status);
	return sd_bus_message_skip(message, "v");
}

static bool read_properties(sd_bus_message *message, struct unit_facts *facts)
{
	int r = sd_bus_message_enter_container(message, 'a', "{sv}");
	while (r > 0 && (r = sd_bus_message_enter_container(message, 'e', "sv")) > 0) {
		const char *key = NULL;
		if (sd_bus_message_read(message, "s", &key) <= 0 ||
		    read_property(message, key, facts) < 0)
			return false;
		r = sd_bus_message_exit_container(message);
	}
	return r >= 0;
}

static bool is_watched(const struct unit_watcher *watcher, const char *unit)
{
	for (size_t i = 0; i < watcher->n_rules; i++)
		if (rule_names(watcher->rules[i], unit))
			return true;
	return false;
}

static int on_change(sd_bus_message *message, void *userdata, sd_bus_error *ret_error)
{
	struct unit_watcher *watcher = userdata;
	_cleanup_free_ char *unit = NULL;
	/* The bus checks the sender of a broadcast for us, but anybody may address us directly. */
	if (sd_bus_message_get_destination(message) ||
	    sd_bus_path_decode(sd_bus_message_get_path(message), UNIT_PATHS, &unit) <= 0 ||
	    !is_watched(watcher, unit) || sd_bus_message_skip(message, "s") < 0)
		return 0;

	struct unit_facts *facts = &watcher->facts;
	if (!text_equal(facts->name, unit) || facts->state[0]) {
		*facts = (struct unit_facts){ 0 };
		text_copy(facts->name, sizeof(facts->name), unit);
	}
	if (read_properties(message, facts))
		judge(watcher, facts);
	return 0;
}

static bool succeeded(struct unit_watcher *watcher, sd_bus_message *reply)
{
	const sd_bus_error *error = sd_bus_message_get_error(reply);
	if (error)
		log_limited(&watcher->log_limit, "Session %s: watching for failed units: %s",
			    watcher->host->context->name, error->message ?: error->name);
	return !error;
}

static int on_unit(sd_bus_message *reply, void *userdata, sd_bus_error *ret_error)
{
	struct unit_facts facts = { 0 };
	if (!sd_bus_message_get_error(reply) && read_properties(reply, &facts))
		judge(userdata, &facts);
	return 0;
}

static int on_failed_units(sd_bus_message *reply, void *userdata, sd_bus_error *ret_error)
{
	struct unit_watcher *watcher = userdata;
	if (!succeeded(watcher, reply) ||
	    sd_bus_message_enter_container(reply, 'a', "(ssssssouso)") <= 0)
		return 0;
	const char *unit = NULL, *path = NULL;
	for (unsigned n = 0; n < FAILED_UNITS_ASKED_MAX &&
			     sd_bus_message_read(reply, "(ssssssouso)", &unit, NULL, NULL, NULL,
						 NULL, NULL, &path, NULL, NULL, NULL) > 0;)
		if (is_watched(watcher, unit) &&
		    sd_bus_call_method_async(watcher->bus, NULL, MANAGER_NAME, path,
					     PROPERTIES_INTERFACE, "GetAll", on_unit, watcher, "s",
					     "") >= 0)
			n++;
	return 0;
}

static int on_subscribed(sd_bus_message *reply, void *userdata, sd_bus_error *ret_error)
{
	struct unit_watcher *watcher = userdata;
	if (succeeded(watcher, reply))
		sd_bus_call_method_async(watcher->bus, NULL, MANAGER_NAME, MANAGER_PATH,
					 MANAGER_INTERFACE, "ListUnitsFiltered", on_failed_units,
					 watcher, "as", 1, "failed");
	return 0;
}

static int stay_connected(struct unit_watcher *watcher, struct error *err)
{
	int r = manager_bus_connect(&watcher->bus, watcher->host->context->daemon->loop, err);
	if (r <= 0)
		return r;
	r = sd_bus_match_signal_async(watcher->bus, NULL, MANAGER_NAME, NULL, PROPERTIES_INTERFACE,
				      "PropertiesChanged", on_change, NULL, watcher);
	if (r >= 0)
		r = sd_bus_call_method_async(watcher->bus, NULL, MANAGER_NAME, MANAGER_PATH,
					     MANAGER_INTERFACE, "Subscribe", on_subscribed, watcher,
					     NULL);
	if (r >= 0)
		return 0;
	watcher->bus = sd_bus_close_unref(watcher->bus);
	return error_set(err, r, "subscribing to systemd's signals");
}

static void unit_watcher_poll(void *state)
{
	struct unit_watcher *watcher = state;
	struct error err;
	if (stay_connected(watcher, &err) < 0)
		log_limited(&watcher->log_limit, "Session %s: watching for failed units: %s",
			    watcher->host->context->name, err.text);
}

static int unit_watcher_start(struct watch_host *host, const struct rule *const *rules,
			      size_t n_rules, void **ret_state, struct error *err)
{
	struct unit_watcher *watcher = *ret_state = calloc(1, sizeof(*watcher));
	if (!watcher)
		return error_no_memory(err);
	watcher->host = host;
	watcher->since_ns =
		host->context->adopted ? host->context->clock->settled_ns : clock_boot_ns();
	for (size_t i = 0; i < n_rules; i++)
		watcher->rules[watcher->n_rules++] = rules[i];
	return stay_connected(watcher, err);
}

static void unit_watcher_free(void *state)
{
	struct unit_watcher *watcher = state;
	sd_bus_close_unref(watcher->bus);
	free(watcher);
}

const struct watcher_type unit_watcher = {
	.takes_many = true,
	.start = unit_watcher_start,
	.poll = unit_watcher_poll,
	.free = unit_watcher_free,
};
