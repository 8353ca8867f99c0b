/* tracectl metrics: the daemon's figures, in Prometheus's text format or as JSON. */
#include "client/commands/connection.h"
#include "common/base/json.h"
#include "common/base/text.h"

/* Reads key="value" with its escapes, and returns what follows. */
static char *put_label(struct json *json, char *at)
{
	char *equals = strchr(at, '=');
	if (!equals || equals[1] != '"')
		return at + strlen(at);
	*equals = '\0';

	char *value = equals + 2, *to = value, *from = value;
	for (; *from && *from != '"'; from++) {
		bool escaped = *from == '\\' && from[1];
		from += escaped;
		*to++ = escaped && *from == 'n' ? '\n' : *from;
	}
	json_text(json, at, value, (size_t)(to - value));
	from += *from == '"';
	return from + (*from == ',');
}

/* name{key="value",...} number */
static void put_sample(struct json *json, char *line)
{
	char *at = line + strcspn(line, "{ ");
	json_object(json, NULL);
	json_text(json, "name", line, (size_t)(at - line));

	json_object(json, "labels");
	if (*at == '{')
		for (at++; *at && *at != '}';)
			at = put_label(json, at);
	json_object_end(json);

	at += strspn(at, "} ");
	uint64_t whole;
	if (text_to_uint(at, UINT64_MAX, &whole))
		json_uint(json, "value", whole);
	else
		json_double(json, "value", strtod(at, NULL));
	json_object_end(json);
}

static void put_json(struct buffer *out, char *text)
{
	struct json json = { .out = out };
	json_object(&json, NULL);
	json_array(&json, "metrics");
	char *rest = NULL;
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
		if (*line != '#')
			put_sample(&json, line);
	json_array_end(&json);
	json_object_end(&json);
	json_end_line(&json);
}

static int run_metrics(const struct invocation *call, struct error *err)
{
	Tracedd__Empty empty = TRACEDD__EMPTY__INIT;
	Tracedd__Request request = TRACEDD__REQUEST__INIT;
	request.command_case = TRACEDD__REQUEST__COMMAND_METRICS;
	request.metrics = &empty;

	_cleanup_message_ Tracedd__Response *response = NULL;
	int r = daemon_ask(call, &request, -1, TRACEDD__RESPONSE__RESULT_METRICS, &response, err);
	if (r < 0)
		return r;

	_cleanup_buffer_ struct buffer out = { 0 };
	if (call->json)
		put_json(&out, response->metrics);
	else
		buffer_put_text(&out, response->metrics);
	return command_print(&out, err);
}

const struct command command_metrics = {
	.name = "metrics",
	.help = "Print the daemon's metrics in Prometheus's format",
	.run = run_metrics,
};
