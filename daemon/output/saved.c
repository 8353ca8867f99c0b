#include "daemon/output/saved.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>

#include "common/base/log.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "daemon/core/services.h"

#define SAVED_MESSAGE_ID "7c1e5b0a9d3f4e62a8b4c06d51f9e273"
#define FIELDS_MAX 20
#define FIELD_BYTES 512

struct fields {
	char text[FIELDS_MAX][FIELD_BYTES];
	const char *list[FIELDS_MAX + 1];
	size_t n;
};

static _printf_(2, 3) void add(struct fields *fields, const char *format, ...)
{
	char raw[FIELD_BYTES];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(raw, sizeof(raw), format, arguments);
	va_end(arguments);

	assert(fields->n < FIELDS_MAX);
	fields->list[fields->n] =
		text_escape_into(fields->text[fields->n], FIELD_BYTES, raw, strlen(raw));
	fields->n++;
}

static void add_firing(struct fields *fields, const Tracedd__Header *header)
{
	const Tracedd__Firing *firing = header->firings[0];
	add(fields, "TRACEDD_RULE=%s", firing->rule);
	add(fields, "TRACEDD_DETAIL=%s", firing->detail);
	add(fields, "TRACEDD_FIRINGS=%zu", header->n_firings);
	if (firing->value_ns)
		add(fields, "TRACEDD_VALUE_NS=%" PRIu64, firing->value_ns);
	if (firing->victim_tid) {
		add(fields, "TRACEDD_VICTIM_TID=%d", firing->victim_tid);
		add(fields, "TRACEDD_VICTIM_PID=%d", firing->victim_pid);
		add(fields, "TRACEDD_VICTIM_COMM=%s", firing->victim_comm);
	}
	if (firing->victim_unit[0])
		add(fields, "TRACEDD_VICTIM_UNIT=%s", firing->victim_unit);
	if (firing->victim_container[0])
		add(fields, "TRACEDD_VICTIM_CONTAINER=%s", firing->victim_container);
	if (firing->victim_pod[0])
		add(fields, "TRACEDD_VICTIM_POD=%s", firing->victim_pod);
}

void saved_announce(struct daemon *daemon, const Tracedd__Header *header,
		    const struct output_result *result)
{
	if (result->code < 0) {
		log_error("could not save %s: %s", result->spool_id, result->error.text);
		return;
	}

	char path[PATH_MAX];
	spool_path(daemon->spool, result->spool_id, path, sizeof(path));

	struct fields fields = { .n = 0 };
	add(&fields, "MESSAGE_ID=" SAVED_MESSAGE_ID);
	add(&fields, "TRACEDD_SESSION=%s", header->spec->name);
	add(&fields, "TRACEDD_ID=%s", result->spool_id);
	add(&fields, "TRACEDD_PATH=%s", path);
	add(&fields, "TRACEDD_REASON=%s", header->reason);
	add(&fields, "TRACEDD_BYTES=%" PRIu64, result->totals.size_bytes);
	if (header->n_firings > 0)
		add_firing(&fields, header);

	log_structured(header->n_firings > 0 ? LOG_NOTICE : LOG_INFO, fields.list,
		       "saved %s (%s, %s)", path,
		       header->n_firings > 0 ? header->firings[0]->rule : header->reason,
		       format_size(result->totals.size_bytes).text);
	services_saved(daemon, result->spool_id, path, header->reason);
}
