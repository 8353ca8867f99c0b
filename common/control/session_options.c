#include "common/control/session_options.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "common/base/cpu_set.h"
#include "common/base/quantity.h"
#include "common/base/wire.h"
#include "common/control/spec_field.h"

#define LIST_SEPARATORS ", \t"

/* The name of a row's value says how it is read: SIZE and TIME have units. */
const struct option_row select_options[] = {
	{ "event", 'e', "EVENT",
	  "Record these events: sched/sched_switch, a group, globs, a comma list. Repeatable",
	  "events" },
	{ "filter", 0, "EXPR", "A kernel filter for the preceding -e", "events" },
	{ "preset", 0, "NAME",
	  "Record a set of events: sched, irq, io, memory, net, power, syscalls, markers, spans, "
	  "stalls or none. Repeatable. Without this and -e: sched and spans",
	  "presets" },
	{ "kprobe", 0, "PROBE",
	  "Record calls of a kernel function: [NAME=]FUNC[%return] [ARGS]. Repeatable", "kprobes" },
	{ "uprobe", 0, "PROBE",
	  "Record calls of a program's function: [NAME=]PATH:FUNC[%return] [ARGS]. Repeatable",
	  "uprobes" },
	{ "function-graph", 0, "FUNC",
	  "Record entry and exit of the kernel functions that match. Repeatable",
	  "function_graphs" },
	{ "pid", 'p', "PID", "Only this process, its threads and its new children. Repeatable",
	  "pids" },
	{ "unit", 0, "UNIT", "Only the processes of this systemd unit. Repeatable", "units" },
	{ "cgroup", 0, "PATH", "Only the processes in this cgroup. Repeatable", "cgroups" },
	{ "container", 0, "ID|NAME", "Only the processes of these containers; a glob. Repeatable",
	  "containers" },
	{ "pod", 0, "NAMESPACE/NAME", "Only the processes of these pods; a glob. Repeatable",
	  "pods" },
	{ "cpus", 0, "LIST", "Only these CPUs, such as 0,2-3", "cpus" },
	{ "sample", 0, "HZ", "Sample stacks this often on each CPU", "sample_hz" },
	{ "sample-event", 0, "NAME", "The counter to sample (default: cycles, else cpu-clock)",
	  "sample_event" },
	{ "stacks", 0, "fp|dwarf", "How to unwind user stacks (default: fp)", "stacks" },
	{ "off-cpu", 0, "TIME", "Record the stack of each wait at least this long", "off_cpu_ns" },
	{ "keep-binaries", 0, NULL, "Keep a copy of each sampled binary, for naming frames later",
	  "keep_binaries" },
	{ "sched-source", 0, "auto|bpf|ftrace",
	  "Where switches and wake-ups come from (default: ftrace). BPF costs less; auto takes it "
	  "where it can",
	  "sched_source" },
	{ "buffer-per-cpu", 0, "SIZE", "The size of the kernel's buffer on each CPU",
	  "buffer_per_cpu_bytes" },
	{ "compress", 0, "HOW", "zstd (the default), deflate for Perfetto before v58, or none",
	  "compression" },
	{ "cmdlines", 0, NULL, "Record programs' arguments", "cmdlines" },
	{ "max-rate", 0, "N", "Past N events a second, pause and mark a gap", "max_rate" },
	{ "duration", 'd', "TIME", "Stop after this long", "duration_ns" },
	{ 0 },
};

const struct option_row keep_options[] = {
	{ "ring", 0, "SIZE", "Keep this much compressed history in memory", "ring_bytes" },
	{ "rotate-size", 0, "SIZE", "Write files of this size to the spool", "rotate_bytes" },
	{ "rotate-time", 0, "TIME", "Write a file to the spool this often", "rotate_ns" },
	{ "keep-size", 0, "SIZE", "Remove the session's oldest files past this total",
	  "keep_bytes" },
	{ "keep-time", 0, "TIME", "Remove the session's files at this age", "keep_ns" },
	{ "trigger", 0, "RULE",
	  "Save a trace on stall:TIME, runq:TIME, blocked:TIME, psi:cpu:20%, event:EVENT, "
	  "unit-failed:UNIT or span:NAME:TIME. Repeatable",
	  "triggers" },
	{ "before", 0, "TIME", "Save this much from before a firing (default: 30s)", "before_ns" },
	{ "after", 0, "TIME", "Save this much from after a firing (default: 5s)", "after_ns" },
	{ "cooldown", 0, "TIME", "Suppress like firings this long after a trace (default: 1min)",
	  "cooldown_ns" },
	{ "max-saves-per-day", 0, "N", "Suppress firings past this many a day (default: 24)",
	  "max_saves_per_day" },
	{ 0 },
};

Tracedd__SessionSpec *session_spec_new(void)
{
	Tracedd__SessionSpec *spec = malloc(sizeof(*spec));
	if (spec)
		tracedd__session_spec__init(spec);
	return spec;
}

int option_parse_bool(const char *text, bool *ret, struct error *err)
{
	static const char *const words[] = { "no", "yes", "false", "true", "off",
					     "on", "0",	  "1",	   "n",	   "y" };
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (strcasecmp(text, words[i]) == 0) {
			*ret = i % 2;
			return 0;
		}
	}
	return error_say(err, -EINVAL, "'%s' is neither yes nor no", text);
}

int option_parse_count(const char *text, uint64_t max, uint64_t *ret, struct error *err)
{
	if (text_to_uint(text, max, ret))
		return 0;
	if (*text && !text[strspn(text, "0123456789")])
		return error_say(err, -ERANGE, "%s is too large; the most is %" PRIu64, text, max);
	return error_say(err, -EINVAL, "'%s' is not a whole number; write digits only", text);
}

static void free_text(char **text)
{
	if (*text != protobuf_c_empty_string)
		free(*text);
	*text = (char *)protobuf_c_empty_string;
}

static int set_text(char **text, const char *value, struct error *err)
{
	char *copy = strdup(value);
	if (!copy)
		return error_no_memory(err);
	free_text(text);
	*text = copy;
	return 0;
}

static int append(struct spec_field field, const void *item, size_t item_bytes, struct error *err)
{
	if (*field.count >= SESSION_PIDS_MAX)
		return error_say(err, -E2BIG, "there are more than %d", SESSION_PIDS_MAX);

	char *items = reallocarray(*(void **)field.value, *field.count + 1, item_bytes);
	if (!items)
		return error_no_memory(err);
	memcpy(items + *field.count * item_bytes, item, item_bytes);
	*(void **)field.value = items;
	++*field.count;
	return 0;
}

static int append_text(struct spec_field field, const char *value, struct error *err)
{
	char *const *items = *(char ***)field.value;
	for (size_t i = 0; i < *field.count; i++)
		if (text_equal(items[i], value))
			return 0;

	char *copy = strdup(value);
	int r = copy ? append(field, &copy, sizeof(copy), err) : error_no_memory(err);
	if (r < 0)
		free(copy);
	return r;
}

static int append_word(struct spec_field field, const struct option_row *row, char *word,
		       struct error *err)
{
	if (option_value_is(row, "PID")) {
		uint64_t number;
		if (!text_to_uint(word, INT32_MAX, &number) || number == 0)
			return error_say(err, -EINVAL, "'%s' is not a process id", word);
		return append(field, &(int32_t){ (int32_t)number }, sizeof(int32_t), err);
	}
	if (text_equal(row->name, "preset")) {
		for (char *at = word; *at; at++)
			*at = (char)tolower((unsigned char)*at);
		int r = session_preset_check(word, err);
		if (r < 0)
			return r;
	}
	return append_text(field, word, err);
}

static int append_words(struct spec_field field, const struct option_row *row, const char *value,
			struct error *err)
{
	_cleanup_free_ char *copy = strdup(value);
	if (!copy)
		return error_no_memory(err);

	char *rest = NULL;
	for (char *word = strtok_r(copy, LIST_SEPARATORS, &rest); word;
	     word = strtok_r(NULL, LIST_SEPARATORS, &rest)) {
		int r = append_word(field, row, word, err);
		if (r < 0)
			return r;
	}
	return 0;
}

/* Rewrites a list that is separated by commas or spaces as one with single commas. */
static int set_comma_list(char **text, const char *value, struct error *err)
{
	_cleanup_buffer_ struct buffer list = { 0 };
	while (*(value += strspn(value, LIST_SEPARATORS))) {
		size_t length = strcspn(value, LIST_SEPARATORS);
		buffer_printf(&list, "%s%.*s", list.size ? "," : "", (int)length, value);
		value += length;
	}
	return list.failed ? error_no_memory(err) : set_text(text, buffer_text(&list), err);
}

static int add_event(struct spec_field field, const char *value, struct error *err)
{
	_cleanup_message_ Tracedd__EventSelection *event = malloc(sizeof(*event));
	if (!event)
		return error_no_memory(err);
	tracedd__event_selection__init(event);

	int r = set_comma_list(&event->pattern, value, err);
	if (r >= 0)
		r = append(field, &event, sizeof(event), err);
	if (r >= 0)
		event = NULL;
	return r;
}

static int set_filter(Tracedd__SessionSpec *spec, const char *value, struct error *err)
{
	if (spec->n_events == 0)
		return error_say(err, -EINVAL, "a filter must follow the event that it applies to");

	Tracedd__EventSelection *event = spec->events[spec->n_events - 1];
	if (*event->filter)
		return error_say(err, -EINVAL, "%s has a filter already; join the two with &&",
				 event->pattern);
	return set_text(&event->filter, value, err);
}

static int set_cpus(Tracedd__SessionSpec *spec, const char *value, struct error *err)
{
	struct cpu_set cpus;
	int r = set_comma_list(&spec->cpus, value, err);
	return r < 0 ? r : cpu_set_parse(&cpus, spec->cpus, err);
}

static int parse_enum(const ProtobufCEnumDescriptor *type, const char *text, uint64_t *ret,
		      struct error *err)
{
	_cleanup_buffer_ struct buffer choices = { 0 };
	for (unsigned i = 0; i < type->n_values; i++) {
		const char *word = enum_value_word(&type->values[i]);
		if (strcasecmp(word, text) == 0) {
			*ret = (uint64_t)type->values[i].value;
			return 0;
		}
		buffer_put_text(&choices, i == 0 ? "" : i + 1 < type->n_values ? ", " : " or ");
		for (; *word; word++)
			buffer_printf(&choices, "%c", tolower((unsigned char)*word));
	}
	return error_say(err, -EINVAL, "'%s' is not known; write %s", text, buffer_text(&choices));
}

static int parse_number(struct spec_field field, const struct option_row *row, const char *text,
			uint64_t *ret, struct error *err)
{
	ProtobufCType type = field.descriptor->type;
	if (type == PROTOBUF_C_TYPE_ENUM)
		return parse_enum(field.descriptor->descriptor, text, ret, err);
	if (option_value_is(row, "SIZE"))
		return quantity_parse_size(text, ret, err);
	if (option_value_is(row, "TIME"))
		return quantity_parse_time(text, ret, err);
	if (row->value)
		return option_parse_count(text, UINT32_MAX, ret, err);

	bool on = true;
	int r = *text ? option_parse_bool(text, &on, err) : 0;
	*ret = on;
	return r;
}

static void store_number(struct spec_field field, uint64_t number)
{
	if (field.descriptor->type == PROTOBUF_C_TYPE_UINT64)
		*(uint64_t *)field.value = number;
	else
		*(uint32_t *)field.value = (uint32_t)number;
}

static bool row_is_one_of(const struct option_row *row, const char *const *names)
{
	for (; *names; names++)
		if (text_equal(row->name, *names))
			return true;
	return false;
}

static int set_number(struct spec_field field, const struct option_row *row, const char *text,
		      struct error *err)
{
	/* In a spec, zero stands for the default. Where it is a value too, it is sent as 1 ns. */
	static const char *const zero_is_a_time[] = { "before", "after", "cooldown", "off-cpu",
						      NULL };
	static const char *const zero_is_default[] = { "max-rate", "stacks", "compress",
						       "sched-source", NULL };

	uint64_t number = 0;
	int r = parse_number(field, row, text, &number, err);
	if (r < 0)
		return r;
	if (number == 0 && row_is_one_of(row, zero_is_a_time))
		number = 1;
	if (number == 0 && row->value && !row_is_one_of(row, zero_is_default))
		return error_say(err, -EINVAL, "it must be more than zero");
	store_number(field, number);
	return 0;
}

int session_spec_set(Tracedd__SessionSpec *spec, const struct option_row *row, const char *value,
		     struct error *err)
{
	static const char *const word_lists[] = { "preset", "pid", "unit", "function-graph", NULL };

	if (row->value && !value[strspn(value, LIST_SEPARATORS)])
		return error_say(err, -EINVAL, "the value is empty");
	if (strlen(value) > SESSION_TEXT_MAX_BYTES)
		return error_say(err, -E2BIG, "the value is longer than %d bytes",
				 SESSION_TEXT_MAX_BYTES);

	struct spec_field field = spec_field_of(spec, row);
	if (text_equal(row->name, "event"))
		return add_event(field, value, err);
	if (text_equal(row->name, "filter"))
		return set_filter(spec, value, err);
	if (text_equal(row->name, "cpus"))
		return set_cpus(spec, value, err);
	if (row_is_one_of(row, word_lists))
		return append_words(field, row, value, err);
	if (field.count)
		return append_text(field, value, err);
	if (field.descriptor->type == PROTOBUF_C_TYPE_STRING)
		return set_text(field.value, value, err);
	return set_number(field, row, value, err);
}

void session_spec_reset(Tracedd__SessionSpec *spec, const struct option_row *row)
{
	struct spec_field field = spec_field_of(spec, row);
	ProtobufCType type = field.descriptor->type;

	if (text_equal(row->name, "filter")) {
		if (spec->n_events)
			free_text(&spec->events[spec->n_events - 1]->filter);
	} else if (field.count) {
		void **items = take_ptr(*(void ***)field.value);
		for (size_t i = 0; i < *field.count; i++) {
			if (type == PROTOBUF_C_TYPE_MESSAGE)
				message_free(items[i]);
			else if (type == PROTOBUF_C_TYPE_STRING)
				free(items[i]);
		}
		free(items);
		*field.count = 0;
	} else if (type == PROTOBUF_C_TYPE_STRING) {
		free_text(field.value);
	} else {
		store_number(field, 0);
	}
}
