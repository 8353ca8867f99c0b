/* What a finished SessionSpec must satisfy, and how it reads as options. */
#include <ctype.h>
#include <inttypes.h>

#include "common/base/cpu_set.h"
#include "common/base/quantity.h"
#include "common/control/cgroup_scope.h"
#include "common/control/rule.h"
#include "common/control/spec_field.h"
#include "common/kernel/probe_definition.h"

#define SAMPLE_MAX_HZ 100000
#define BUFFER_MIN_BYTES KIB
#define RING_MIN_BYTES (4 * KIB)
#define ROTATE_MIN_NS (100 * NS_PER_MS)
/* Leaves room to add a few quantities, or to multiply a size by the number of CPUs. */
#define TIME_MAX_NS (UINT64_C(1) << 60)
#define SIZE_MAX_BYTES (UINT64_C(1) << 50)

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

static const struct option_row *const tables[] = { select_options, keep_options };

bool session_name_is_valid(const char *name)
{
	size_t length = strspn(name, ALPHANUMERIC "_-.");
	return !name[length] && length <= SESSION_NAME_MAX && strspn(name, ALPHANUMERIC) > 0;
}

static bool has_stall_rule(const Tracedd__SessionSpec *spec)
{
	struct rule rule;
	for (size_t i = 0; i < spec->n_triggers; i++)
		if (rule_parse(spec->triggers[i], &rule, NULL) == 0 && rule.kind == RULE_STALL)
			return true;
	return false;
}

bool spec_has_preset(const Tracedd__SessionSpec *spec, const char *preset)
{
	if ((text_equal(preset, "sched") || text_equal(preset, "stalls")) && has_stall_rule(spec))
		return true;
	if (spec->n_events == 0 && spec->n_presets == 0)
		return text_equal(preset, "sched") || text_equal(preset, "spans");
	for (size_t i = 0; i < spec->n_presets; i++)
		if (text_equal(spec->presets[i], preset))
			return true;
	return false;
}

size_t spec_count_scopes(const Tracedd__SessionSpec *spec)
{
	return spec->n_units + spec->n_cgroups + spec->n_containers + spec->n_pods;
}

int session_preset_check(const char *name, struct error *err)
{
	static const char *const presets[] = { "sched", "irq",	  "io",	      "memory",
					       "net",	"power",  "syscalls", "markers",
					       "spans", "stalls", "none" };
	_cleanup_buffer_ struct buffer all = { 0 };
	array_foreach(preset, presets) {
		if (text_equal(*preset, name))
			return 0;
		buffer_printf(&all, "%s%s", all.size ? ", " : "", *preset);
	}
	return error_say(err, -EINVAL, "there is no preset '%s'; there are %s", name,
			 buffer_text(&all));
}

/* A line break would let one value pass for two in the kernel's files or in the journal. */
static int check_text(const char *text, bool may_be_empty, struct error *err)
{
	size_t length = strlen(text);
	if (length == 0 && !may_be_empty)
		return error_say(err, -EINVAL, "the value is empty");
	if (length > SESSION_TEXT_MAX_BYTES)
		return error_say(err, -E2BIG, "the value has %zu bytes; the limit is %d", length,
				 SESSION_TEXT_MAX_BYTES);
	if (!text_is_utf8(text, length))
		return error_say(err, -EINVAL, "the value is not UTF-8");
	for (; *text; text++)
		if (iscntrl((unsigned char)*text) && *text != '\t')
			return error_say(err, -EINVAL, "the value holds a control character");
	return 0;
}

static size_t list_limit(const struct option_row *row)
{
	if (text_equal(row->field, "events"))
		return SESSION_EVENTS_MAX;
	if (text_equal(row->field, "pids"))
		return SESSION_PIDS_MAX;
	return text_equal(row->field, "uprobes") ? SESSION_UPROBES_MAX : SESSION_LIST_MAX;
}

static int check_item(const Tracedd__SessionSpec *spec, const struct option_row *row, size_t i,
		      struct error *err)
{
	if (text_equal(row->name, "event"))
		return check_text(spec->events[i]->pattern, false, err);
	if (text_equal(row->name, "filter"))
		return check_text(spec->events[i]->filter, true, err);
	if (text_equal(row->name, "preset"))
		return session_preset_check(spec->presets[i], err);
	if (text_equal(row->name, "pid") && spec->pids[i] <= 0)
		return error_say(err, -EINVAL, "%d is not a process id", spec->pids[i]);
	if (text_equal(row->name, "pid"))
		return 0;

	const char *text = (*(char ***)spec_field_of(spec, row).value)[i];
	int r = check_text(text, false, err);
	bool is_pod = text_equal(row->name, "pod");
	if (r >= 0 && (is_pod || text_equal(row->name, "container"))) {
		char scope[RULE_TEXT_BYTES];
		return cgroup_scope_clean_name(is_pod ? SCOPE_POD : SCOPE_CONTAINER, text, scope,
					       sizeof(scope), err);
	}
	if (r < 0 || !option_value_is(row, "PROBE"))
		return r;

	struct probe_definition probe;
	enum probe_kind kind = text_equal(row->name, "kprobe") ? PROBE_KERNEL : PROBE_USER;
	return probe_definition_parse(kind, text, &probe, err);
}

static int check_field(const Tracedd__SessionSpec *spec, const struct option_row *row,
		       struct error *err)
{
	struct spec_field field = spec_field_of(spec, row);
	if (field.count) {
		if (*field.count > list_limit(row))
			return error_say(err, -E2BIG, "%zu were given; the limit is %zu",
					 *field.count, list_limit(row));
		int r = 0;
		for (size_t i = 0; i < *field.count && r >= 0; i++)
			r = check_item(spec, row, i, err);
		return r;
	}
	if (field.descriptor->type == PROTOBUF_C_TYPE_STRING)
		return check_text(*(char **)field.value, true, err);

	uint64_t number = spec_field_number(field);
	if (field.descriptor->type == PROTOBUF_C_TYPE_ENUM &&
	    !protobuf_c_enum_descriptor_get_value(field.descriptor->descriptor, (int)number))
		return error_say(err, -EINVAL, "this version does not know the value %d",
				 (int)number);
	if (number > (option_value_is(row, "TIME") ? TIME_MAX_NS : SIZE_MAX_BYTES))
		return error_say(err, -ERANGE, "the value is too large");
	return 0;
}

static bool field_is_set(const Tracedd__SessionSpec *spec, const struct option_row *row)
{
	struct spec_field field = spec_field_of(spec, row);
	if (field.count)
		return *field.count > 0;
	if (field.descriptor->type == PROTOBUF_C_TYPE_STRING)
		return **(char **)field.value;
	return spec_field_number(field) != 0;
}

static int check_minimum(const char *option, uint64_t value, uint64_t least,
			 struct quantity_text (*format)(uint64_t), struct error *err)
{
	if (value == 0 || value >= least)
		return 0;
	return error_say(err, -ERANGE, "--%s: %s is too little; the least is %s", option,
			 format(value).text, format(least).text);
}

static int check_ranges(const Tracedd__SessionSpec *spec, struct error *err)
{
	if (spec->sample_hz > SAMPLE_MAX_HZ)
		return error_say(err, -ERANGE, "--sample: %u Hz is too often; the most is %d",
				 spec->sample_hz, SAMPLE_MAX_HZ);

	struct cpu_set cpus;
	int r = cpu_set_parse(&cpus, spec->cpus, err);
	if (r < 0)
		return error_prefix(err, r, "--cpus");

	r = check_minimum("buffer-per-cpu", spec->buffer_per_cpu_bytes, BUFFER_MIN_BYTES,
			  format_size, err);
	if (r >= 0)
		r = check_minimum("ring", spec->ring_bytes, RING_MIN_BYTES, format_size, err);
	if (r >= 0)
		r = check_minimum("rotate-size", spec->rotate_bytes, RING_MIN_BYTES, format_size,
				  err);
	if (r >= 0)
		r = check_minimum("rotate-time", spec->rotate_ns, ROTATE_MIN_NS, format_time, err);
	return r;
}

static int check_combinations(const Tracedd__SessionSpec *spec, struct error *err)
{
	if (!spec->sample_hz && (*spec->sample_event || spec->stacks != TRACEDD__STACKS__STACKS_FP))
		return error_say(err, -EINVAL, "--%s has no effect without --sample HZ",
				 *spec->sample_event ? "sample-event" : "stacks dwarf");
	if (spec->keep_binaries && !spec->sample_hz && !spec->off_cpu_ns)
		return error_say(err, -EINVAL,
				 "--keep-binaries has no effect without --sample or --off-cpu");
	if (spec->keep_bytes && spec->keep_bytes < spec->rotate_bytes)
		return error_say(
			err, -EINVAL, "--keep-size %s is less than one file of --rotate-size %s",
			format_size(spec->keep_bytes).text, format_size(spec->rotate_bytes).text);

	for (const struct option_row *row = keep_options; !*spec->name && row->name; row++)
		if (field_is_set(spec, row))
			return error_say(err, -EINVAL,
					 "--%s needs a named session; use 'tracectl start'",
					 row->name);
	return 0;
}

int session_spec_check(const Tracedd__SessionSpec *spec, struct error *err)
{
	if (*spec->name && !session_name_is_valid(spec->name))
		return error_say(err, -EINVAL,
				 "'%.80s' cannot name a session; use up to %d letters, digits, "
				 "'_', '-' and '.', starting with a letter or digit",
				 spec->name, SESSION_NAME_MAX);

	array_foreach(table, tables) {
		for (const struct option_row *row = *table; row->name; row++) {
			int r = check_field(spec, row, err);
			if (r < 0)
				return error_prefix(err, r, "--%s", row->name);
		}
	}
	int r = check_ranges(spec, err);
	return r < 0 ? r : check_combinations(spec, err);
}

void shell_put_word(struct buffer *out, const char *word)
{
	if (*word && !word[strspn(word, ALPHANUMERIC "_-.,/:@%+")]) {
		buffer_put_text(out, word);
		return;
	}

	buffer_put_text(out, "'");
	for (; *word; word++) {
		if (*word == '\'')
			buffer_put_text(out, "'\\''");
		else
			buffer_put(out, word, 1);
	}
	buffer_put_text(out, "'");
}

struct description {
	struct buffer *out;
	size_t start;
};

static void put_option(struct description *to, const char *name, const char *value)
{
	buffer_printf(to->out, "%s--%s%s", to->out->size > to->start ? " " : "", name,
		      value ? " " : "");
	if (value)
		shell_put_word(to->out, value);
}

/* In the largest unit that loses nothing. */
static struct quantity_text exact_text(const struct option_row *row, uint64_t number)
{
	static const struct unit {
		const char *value_name, *suffix;
		uint64_t factor;
	} units[] = {
		{ "SIZE", "G", GIB },
		{ "SIZE", "M", MIB },
		{ "SIZE", "K", KIB },
		{ "TIME", "h", 3600 * NS_PER_S },
		{ "TIME", "min", 60 * NS_PER_S },
		{ "TIME", "s", NS_PER_S },
		{ "TIME", "ms", NS_PER_MS },
		{ "TIME", "us", NS_PER_US },
		{ "TIME", "ns", 1 },
	};
	struct unit unit = { .suffix = "", .factor = 1 };
	for (size_t i = ARRAY_SIZE(units); i-- > 0;)
		if (option_value_is(row, units[i].value_name) && number % units[i].factor == 0)
			unit = units[i];

	struct quantity_text result;
	snprintf(result.text, sizeof(result.text), "%" PRIu64 "%s", number / unit.factor,
		 unit.suffix);
	return result;
}

static void put_number(struct description *to, const struct option_row *row,
		       struct spec_field field)
{
	uint64_t number = spec_field_number(field);
	struct quantity_text value = exact_text(row, number);

	if (field.descriptor->type == PROTOBUF_C_TYPE_ENUM) {
		const ProtobufCEnumValue *known = protobuf_c_enum_descriptor_get_value(
			field.descriptor->descriptor, (int)number);
		if (known)
			text_copy(value.text, sizeof(value.text), enum_value_word(known));
		for (char *at = value.text; *at; at++)
			*at = (char)tolower((unsigned char)*at);
	}
	put_option(to, row->name, row->value ? value.text : NULL);
}

static void put_field(struct description *to, const Tracedd__SessionSpec *spec,
		      const struct option_row *row)
{
	struct spec_field field = spec_field_of(spec, row);
	if (text_equal(row->name, "pid")) {
		for (size_t i = 0; i < spec->n_pids; i++)
			put_option(to, "pid", exact_text(row, (uint32_t)spec->pids[i]).text);
	} else if (field.count) {
		for (size_t i = 0; i < *field.count; i++)
			put_option(to, row->name, (*(char ***)field.value)[i]);
	} else if (field.descriptor->type == PROTOBUF_C_TYPE_STRING) {
		put_option(to, row->name, *(char **)field.value);
	} else {
		put_number(to, row, field);
	}
}

void session_spec_describe(const Tracedd__SessionSpec *spec, struct buffer *out)
{
	struct description to = { .out = out, .start = out->size };
	if (spec->n_events == 0 && spec->n_presets == 0)
		put_option(&to, "preset", "sched,spans");

	for (size_t i = 0; i < spec->n_events; i++) {
		put_option(&to, "event", spec->events[i]->pattern);
		if (*spec->events[i]->filter)
			put_option(&to, "filter", spec->events[i]->filter);
	}
	array_foreach(table, tables)
		for (const struct option_row *row = *table; row->name; row++)
			if (!text_equal(row->field, "events") && field_is_set(spec, row))
				put_field(&to, spec, row);
}
