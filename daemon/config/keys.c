#include "daemon/config/keys.h"

#include <ctype.h>
#include <strings.h>

#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/control/rule.h"
#include "common/control/session_options.h"
#include "daemon/config/ini.h"

#define KEY_MAX_BYTES 64
#define UNIT_NAME_MAX 200

enum key_kind {
	KEY_SIZE,
	KEY_TIME,
	KEY_COUNT,
	KEY_PERCENT,
	KEY_BOOL,
	KEY_ON_SAVE,
	KEY_DENY_EVENTS,
};

struct daemon_key {
	const char *name;
	enum key_kind kind;
	size_t offset;
	uint64_t fallback, least;
};

#define AT(member) offsetof(struct config, member)

static const struct daemon_key daemon_keys[] = {
	{ "MemoryBudget", KEY_SIZE, AT(memory_budget_bytes), GIB, MIB },
	{ "UserMemoryBudget", KEY_SIZE, AT(user_memory_budget_bytes), 256 * MIB },
	{ "MaxSessions", KEY_COUNT, AT(max_sessions), 32, 1 },
	{ "MaxUserSessions", KEY_COUNT, AT(max_user_sessions), 8 },
	{ "MaxConnections", KEY_COUNT, AT(max_connections), 256, 1 },
	{ "MaxUserConnections", KEY_COUNT, AT(max_user_connections), 32 },
	{ "MaxRate", KEY_COUNT, AT(max_rate) },
	{ "SpoolSize", KEY_SIZE, AT(spool_bytes), 4 * GIB, 4 * KIB },
	{ "SpoolKeepFree", KEY_SIZE, AT(spool_free_bytes), 512 * MIB },
	{ "SaveOnStop", KEY_TIME, AT(save_on_stop_ns), 600 * NS_PER_S },
	{ "BinaryStoreSize", KEY_SIZE, AT(binary_store_bytes), GIB },
	{ "SpanRate", KEY_COUNT, AT(span_rate), 100000, 1 },
	{ "StallLogSize", KEY_SIZE, AT(stall_log_bytes), 64 * MIB, 64 * KIB },
	{ "StallLogTime", KEY_TIME, AT(stall_log_ns), 90 * NS_PER_S * 86400, 3600 * NS_PER_S },
	{ "StallLogMin", KEY_TIME, AT(stall_log_min_ns), 500 * NS_PER_MS, 100 * NS_PER_MS },
	{ "StallCpuPercent", KEY_PERCENT, AT(stall_cpu_percent), 2 },
	{ "NameCpuPercent", KEY_PERCENT, AT(name_cpu_percent), 2 },
	{ "UsageLog", KEY_BOOL, AT(usage_log), false },
	{ "UsageLogEvery", KEY_TIME, AT(usage_log_every_ns), 60 * NS_PER_S, 2 * NS_PER_S },
	{ "IoUring", KEY_BOOL, AT(use_io_uring), true },
	{ "UnitMetrics", KEY_BOOL, AT(unit_metrics), false },
	{ "OnSave", KEY_ON_SAVE },
	{ "DenyEvents", KEY_DENY_EVENTS },
};

static const struct option_row *const session_tables[] = { select_options, keep_options };

/* One kind of file: its only section, and what to do with each assignment. */
struct section {
	const char *name, *other_name, *other_place;
	int (*assign)(void *target, const char *key, const char *value, struct error *err);
};

struct key_name {
	char text[KEY_MAX_BYTES];
};

/* --rotate-size is RotateSize=, and a key that is typed as rotate-size or rotate_size is too. */
static struct key_name camel_case(const char *name)
{
	struct key_name result = { 0 };
	bool starts_word = true;
	for (size_t used = 0; *name && used + 1 < sizeof(result.text); name++) {
		if (!strchr("-_ ", *name))
			result.text[used++] =
				starts_word ? (char)toupper((unsigned char)*name) : *name;
		starts_word = strchr("-_ ", *name);
	}
	return result;
}

static bool key_is(const char *key, const char *name)
{
	return strcasecmp(camel_case(key).text, camel_case(name).text) == 0;
}

static const struct daemon_key *find_daemon_key(const char *key)
{
	array_foreach(row, daemon_keys)
		if (key_is(key, row->name))
			return row;
	return NULL;
}

static const struct option_row *find_session_key(const char *key)
{
	array_foreach(table, session_tables)
		for (const struct option_row *row = *table; row->name; row++)
			if (key_is(key, row->name))
				return row;
	return NULL;
}

static void offer_key(struct key_name *best, const char *key, const char *name)
{
	unsigned to_beat = *best->text ? text_distance(key, best->text) : 3;
	if (text_distance(key, camel_case(name).text) < to_beat)
		*best = camel_case(name);
}

static int refuse_key(const char *key, const struct key_name *nearest, struct error *err)
{
	if (*nearest->text)
		return error_say(err, -EINVAL, "there is no key %.80s=; did you mean %s=?", key,
				 nearest->text);
	return error_say(err, -EINVAL, "there is no key %.80s=; see tracedd.conf(5)", key);
}

static void reset_daemon_key(struct config *config, const struct daemon_key *row)
{
	void *member = (char *)config + row->offset;
	if (row->kind == KEY_ON_SAVE) {
		free(take_ptr(config->on_save));
	} else if (row->kind == KEY_DENY_EVENTS) {
		while (config->n_deny_events > 0)
			free(config->deny_events[--config->n_deny_events]);
		free(take_ptr(config->deny_events));
	} else if (row->kind == KEY_BOOL) {
		*(bool *)member = row->fallback;
	} else {
		*(uint64_t *)member = row->fallback;
	}
}

void config_reset_daemon_keys(struct config *config)
{
	array_foreach(row, daemon_keys)
		reset_daemon_key(config, row);
}

static int set_on_save(struct config *config, const char *value, struct error *err)
{
	const char *at = value;
	while (isalnum((unsigned char)*at) || (*at && strchr(":_.-\\", *at)))
		at++;
	if (at == value || at - value > UNIT_NAME_MAX || !text_equal(at, "@.service"))
		return error_say(err, -EINVAL,
				 "'%s' is not a template unit, such as tracedd-upload@.service",
				 value);

	free(config->on_save);
	config->on_save = strdup(value);
	return config->on_save ? 0 : error_no_memory(err);
}

static int add_denied_events(struct config *config, const char *value, struct error *err)
{
	while (*(value += strspn(value, ", \t"))) {
		if (config->n_deny_events >= SESSION_EVENTS_MAX)
			return error_say(err, -E2BIG, "there are more than %d", SESSION_EVENTS_MAX);

		/* A pattern with a stray character would match nothing, and so deny nothing. */
		int length = (int)strcspn(value, ", \t");
		for (int i = 0; i < length; i++)
			if (!isalnum((unsigned char)value[i]) && !strchr("_-/:*?[]!", value[i]))
				return error_say(err, -EINVAL, "'%.*s' is not a pattern of events",
						 length, value);

		char **patterns = reallocarray(config->deny_events, config->n_deny_events + 1,
					       sizeof(*patterns));
		if (!patterns)
			return error_no_memory(err);
		config->deny_events = patterns;
		patterns[config->n_deny_events] = strndup(value, (size_t)length);
		if (!patterns[config->n_deny_events])
			return error_no_memory(err);
		config->n_deny_events++;
		value += length;
	}
	return 0;
}

static int set_daemon_key(struct config *config, const struct daemon_key *row, const char *value,
			  struct error *err)
{
	void *member = (char *)config + row->offset;
	if (row->kind == KEY_ON_SAVE)
		return set_on_save(config, value, err);
	if (row->kind == KEY_DENY_EVENTS)
		return add_denied_events(config, value, err);
	if (row->kind == KEY_BOOL)
		return option_parse_bool(value, member, err);

	/* As in systemd's CPUQuota=. */
	char number[24];
	size_t length = strspn(value, "0123456789");
	if (row->kind == KEY_PERCENT && length > 0 && length < sizeof(number) &&
	    text_equal(value + length + strspn(value + length, " "), "%")) {
		text_copy(number, length + 1, value);
		value = number;
	}

	bool is_size = row->kind == KEY_SIZE;
	bool is_time = row->kind == KEY_TIME;
	int r = is_size	  ? quantity_parse_size(value, member, err)
		: is_time ? quantity_parse_time(value, member, err)
			  : option_parse_count(value, UINT32_MAX, member, err);
	if (r >= 0 && *(uint64_t *)member < row->least)
		return error_say(err, -ERANGE, "%s is too little; the least is %s", value,
				 (is_size   ? format_size
				  : is_time ? format_time
					    : format_count)(row->least)
					 .text);
	return r;
}

static int assign_daemon_key(void *config, const char *key, const char *value, struct error *err)
{
	const struct daemon_key *row = find_daemon_key(key);
	if (!row && find_session_key(key))
		return error_say(err, -EINVAL, "%s= belongs in a file in sessions.d", key);
	if (!row) {
		struct key_name nearest = { 0 };
		array_foreach(other, daemon_keys)
			offer_key(&nearest, key, other->name);
		return refuse_key(key, &nearest, err);
	}

	if (!*value)
		reset_daemon_key(config, row);
	int r = *value ? set_daemon_key(config, row, value, err) : 0;
	return r < 0 ? error_prefix(err, r, "%s=", row->name) : 0;
}

static int set_session_key(Tracedd__SessionSpec *spec, const struct option_row *row,
			   const char *value, struct error *err)
{
	if (!*value) {
		session_spec_reset(spec, row);
		return 0;
	}

	struct rule rule;
	int r = text_equal(row->name, "trigger") ? rule_parse(value, &rule, err) : 0;
	return r < 0 ? r : session_spec_set(spec, row, value, err);
}

static int assign_session_key(void *spec, const char *key, const char *value, struct error *err)
{
	const struct option_row *row = find_session_key(key);
	if (!row && find_daemon_key(key))
		return error_say(err, -EINVAL, "%s= belongs in tracedd.conf", key);
	if (!row) {
		struct key_name nearest = { 0 };
		array_foreach(table, session_tables)
			for (const struct option_row *other = *table; other->name; other++)
				offer_key(&nearest, key, other->name);
		return refuse_key(key, &nearest, err);
	}

	int r = set_session_key(spec, row, value, err);
	return r < 0 ? error_prefix(err, r, "%s=", camel_case(row->name).text) : 0;
}

static int take_entry(const struct section *section, void *target, const struct ini_entry *entry,
		      bool *in_section, struct error *err)
{
	if (!entry->section && !*in_section)
		return error_say(err, -EINVAL, "%.80s= must come after a line [%s]", entry->key,
				 section->name);
	if (!entry->section)
		return section->assign(target, entry->key, entry->value, err);

	if (strcasecmp(entry->section, section->other_name) == 0)
		return error_say(err, -EINVAL, "[%s] belongs in %s", section->other_name,
				 section->other_place);
	if (strcasecmp(entry->section, section->name) != 0)
		return error_say(err, -EINVAL, "there is no section [%.80s]; write [%s]",
				 entry->section, section->name);
	*in_section = true;
	return 0;
}

/* 1 if the file has the section, 0 if it has nothing. */
static int parse_file(const struct section *section, void *target, const char *path,
		      const void *bytes, size_t size, struct error *err)
{
	_cleanup_(ini_deinit) struct ini ini = { 0 };
	int r = ini_init(&ini, bytes, size, err);
	if (r < 0)
		return error_prefix(err, r, "%s", path);

	bool in_section = false;
	struct ini_entry entry;
	while ((r = ini_next(&ini, &entry, err)) > 0) {
		r = take_entry(section, target, &entry, &in_section, err);
		if (r < 0)
			break;
	}
	return r < 0 ? error_prefix(err, r, "%s:%u", path, entry.line) : in_section;
}

int config_parse_daemon(struct config *config, const char *path, const void *bytes, size_t size,
			struct error *err)
{
	static const struct section section = { "Daemon", "Session", "sessions.d/NAME.conf",
						assign_daemon_key };
	int r = parse_file(&section, config, path, bytes, size, err);
	return MIN(r, 0);
}

/* The line that last set the option which a message of session_spec_check() starts with, or 0. */
static unsigned find_blamed_line(const char *message, const void *bytes, size_t size)
{
	char option[KEY_MAX_BYTES];
	_cleanup_(ini_deinit) struct ini ini = { 0 };
	if (sscanf(message, "--%63[a-z-]", option) != 1 || ini_init(&ini, bytes, size, NULL) < 0)
		return 0;

	unsigned line = 0;
	for (struct ini_entry entry; ini_next(&ini, &entry, NULL) > 0;)
		if (entry.key && key_is(entry.key, option))
			line = entry.line;
	return line;
}

int config_parse_session(const char *name, const char *path, const void *bytes, size_t size,
			 Tracedd__SessionSpec **ret, struct error *err)
{
	static const struct section section = { "Session", "Daemon", "tracedd.conf",
						assign_session_key };
	_cleanup_message_ Tracedd__SessionSpec *spec = session_spec_new();
	if (!spec || !(spec->name = strdup(name)))
		return error_no_memory(err);

	int has_section = parse_file(&section, spec, path, bytes, size, err);
	if (has_section < 0)
		return has_section;

	struct error cause;
	int r = has_section ? session_spec_check(spec, &cause) : 0;
	unsigned line = r < 0 ? find_blamed_line(cause.text, bytes, size) : 0;
	if (line)
		return error_say(err, r, "%s:%u: %s", path, line, cause.text);
	if (r < 0)
		return error_say(err, r, "%s: %s", path, cause.text);

	*ret = has_section ? take_ptr(spec) : NULL;
	return 0;
}
