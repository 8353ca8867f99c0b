#include "common/ftrace/perfetto_ftrace.h"

#include "common/base/cpu_set.h"
#include "common/chunk/packet.h"
#include "common/ftrace/chunker.h"
#include "common/ftrace/perfetto_types.h"

#define NO_MORE UINT64_MAX

enum {
	FTRACE_CLOCK_MONOTONIC_RAW = 4,
	TAG_SNAPSHOT_CLOCK = 1,
	TAG_CLOCK_ID = 1,
	TAG_CLOCK_TIME = 2,
	SNAPSHOT_MONOTONIC_RAW = 5,
	SNAPSHOT_BOOTTIME = 6,
};

struct perfetto_cpu {
	struct chunker chunker;
	uint64_t last_ns;
	bool follows_drop; /* of packets, some of which may have been this CPU's */

	/* The task that the last switch ran. */
	bool has_running;
	int32_t tid, prio;
	char comm[TASK_COMM_BYTES];
	size_t comm_bytes;
};

struct perfetto_ftrace {
	Tracedd__Compression compression;
	struct chunk_sink *sink;
	struct perfetto_cpu *cpus[CPUS_MAX];
	struct perfetto_types types;
	struct bundle_reader bundle;
	uint64_t raw_to_boot_ns; /* by the latest clock snapshot */
	uint64_t n_unknown;
	bool keeps_wakings;
};

/* The three streams of the bundle being read, each at the time of its next event. */
struct streams {
	struct perfetto_cpu *cpu;
	struct chunk_codec *codec;
	uint64_t to_boot_ns;
	uint64_t switch_ns, waking_ns;
	struct whole_event whole;
};

struct perfetto_ftrace *perfetto_ftrace_new(struct catalog *catalog,
					    Tracedd__Compression compression,
					    struct chunk_sink *sink)
{
	struct perfetto_ftrace *reader = calloc(1, sizeof(*reader));
	if (reader) {
		reader->compression = compression;
		reader->sink = sink;
		reader->types.catalog = catalog;
	}
	return reader;
}

void perfetto_ftrace_free(struct perfetto_ftrace *reader)
{
	if (!reader)
		return;
	array_foreach(cpu, reader->cpus) {
		if (*cpu)
			chunker_deinit(&(*cpu)->chunker);
		free(*cpu);
	}
	perfetto_types_deinit(&reader->types);
	bundle_reader_deinit(&reader->bundle);
	free(reader);
}

void perfetto_ftrace_keep_wakings(struct perfetto_ftrace *reader)
{
	reader->keeps_wakings = true;
}

void perfetto_ftrace_finish(struct perfetto_ftrace *reader, struct chunk_codec *codec)
{
	array_foreach(cpu, reader->cpus)
		if (*cpu)
			chunker_seal(&(*cpu)->chunker, codec);
}

uint64_t perfetto_ftrace_count_unknown(const struct perfetto_ftrace *reader)
{
	return reader->n_unknown;
}

static uint64_t next_time(struct bundle_reader *bundle, enum column column, uint64_t before_ns)
{
	if (reader_left(&bundle->columns[column]) == 0)
		return NO_MORE;
	return before_ns + bundle_reader_number(bundle, column);
}

static void next_whole(struct bundle_reader *bundle, struct whole_event *whole)
{
	if (!bundle_reader_next_event(bundle, whole))
		whole->ts_ns = NO_MORE;
}

static struct value *value_with_tag(struct perfetto_ftrace *reader, const struct event *event,
				    uint32_t tag)
{
	return &reader->types.values[catalog_entry_of(event->type)->typed.position_by_tag[tag]];
}

static void take_integer(struct bundle_reader *bundle, enum column column, struct value *value)
{
	value->i = (int32_t)bundle_reader_number(bundle, column);
}

static void take_name(struct bundle_reader *bundle, enum column column, struct value *value)
{
	uint64_t index = bundle_reader_number(bundle, column);
	if (index >= bundle->n_names) {
		reader_fail(&bundle->columns[COLUMN_ORDER]);
		return;
	}
	value->n = bundle->names[index].size;
	value->data = bundle->names[index].data;
}

/* Each read_*() gives 1 for an event, or 0 for one to leave out. */

static int read_switch(struct perfetto_ftrace *reader, const struct perfetto_cpu *cpu,
		       struct event *event, struct error *err)
{
	struct bundle_reader *bundle = &reader->bundle;
	int r = perfetto_types_compact(&reader->types, TAG_EVENT_SWITCH, event, err);
	if (r < 0)
		return r;

	event->tid = cpu->tid;
	value_with_tag(reader, event, SWITCH_PREV_COMM)->data = cpu->comm;
	value_with_tag(reader, event, SWITCH_PREV_COMM)->n = cpu->comm_bytes;
	value_with_tag(reader, event, SWITCH_PREV_PID)->i = cpu->tid;
	value_with_tag(reader, event, SWITCH_PREV_PRIO)->i = cpu->prio;
	value_with_tag(reader, event, SWITCH_PREV_STATE)->u =
		bundle_reader_number(bundle, COLUMN_SWITCH_STATE);
	take_name(bundle, COLUMN_SWITCH_NAME, value_with_tag(reader, event, SWITCH_NEXT_COMM));
	take_integer(bundle, COLUMN_SWITCH_TID, value_with_tag(reader, event, SWITCH_NEXT_PID));
	take_integer(bundle, COLUMN_SWITCH_PRIO, value_with_tag(reader, event, SWITCH_NEXT_PRIO));
	return cpu->has_running;
}

static int read_waking(struct perfetto_ftrace *reader, const struct perfetto_cpu *cpu,
		       struct event *event, struct error *err)
{
	struct bundle_reader *bundle = &reader->bundle;
	int r = perfetto_types_compact(&reader->types, TAG_EVENT_WAKING, event, err);
	if (r < 0)
		return r;

	event->tid = cpu->has_running ? cpu->tid : EVENT_TID_UNKNOWN;
	/* Recorders before v35 leave this column out. */
	event->flags = (uint8_t)reader_varint(&bundle->columns[COLUMN_WAKING_FLAGS]);
	take_name(bundle, COLUMN_WAKING_NAME, value_with_tag(reader, event, WAKING_COMM));
	take_integer(bundle, COLUMN_WAKING_TID, value_with_tag(reader, event, WAKING_PID));
	take_integer(bundle, COLUMN_WAKING_PRIO, value_with_tag(reader, event, WAKING_PRIO));
	take_integer(bundle, COLUMN_WAKING_CPU, value_with_tag(reader, event, WAKING_TARGET_CPU));
	return cpu->has_running || reader->keeps_wakings;
}

static int read_whole(struct perfetto_ftrace *reader, const struct whole_event *whole,
		      struct event *event, struct error *err)
{
	event->tid = whole->tid;
	event->flags = whole->flags;
	int r = perfetto_types_read(&reader->types, &whole->payload, event, err);
	reader->n_unknown += r == 0;
	return r;
}

static void follow_switch(struct perfetto_ftrace *reader, struct perfetto_cpu *cpu,
			  const struct event *event)
{
	const struct value *comm = value_with_tag(reader, event, SWITCH_NEXT_COMM);
	cpu->has_running = true;
	cpu->tid = (int32_t)value_with_tag(reader, event, SWITCH_NEXT_PID)->i;
	cpu->prio = (int32_t)value_with_tag(reader, event, SWITCH_NEXT_PRIO)->i;
	cpu->comm_bytes = MIN(comm->n, sizeof(cpu->comm));
	memcpy(cpu->comm, comm->data, cpu->comm_bytes);
}

static uint64_t earliest_ns(const struct streams *streams)
{
	return MIN(streams->whole.ts_ns, MIN(streams->switch_ns, streams->waking_ns));
}

/* The kernel's order is lost where times are equal. A switch most likely came last. */
static int take_earliest(struct perfetto_ftrace *reader, struct streams *streams, struct error *err)
{
	struct bundle_reader *bundle = &reader->bundle;
	struct perfetto_cpu *cpu = streams->cpu;
	uint64_t ts_ns = earliest_ns(streams);
	struct event event = { .ts_ns = ts_ns + streams->to_boot_ns };

	int r;
	if (ts_ns == streams->waking_ns) {
		r = read_waking(reader, cpu, &event, err);
		streams->waking_ns = next_time(bundle, COLUMN_WAKING_TIME, ts_ns);
	} else if (ts_ns == streams->whole.ts_ns) {
		r = read_whole(reader, &streams->whole, &event, err);
		next_whole(bundle, &streams->whole);
	} else {
		r = read_switch(reader, cpu, &event, err);
		streams->switch_ns = next_time(bundle, COLUMN_SWITCH_TIME, ts_ns);
	}
	if (r < 0)
		return r;
	if (reader_failed(&bundle->columns[COLUMN_ORDER]) || event.ts_ns > INT64_MAX)
		return error_say(err, -EBADMSG, "the events of CPU %u are damaged", bundle->cpu);

	if (reader->types.has_replaced)
		perfetto_ftrace_finish(reader, streams->codec);
	reader->types.has_replaced = false;
	if (r > 0) {
		chunker_add(&cpu->chunker, &event);
		chunker_seal_if_full(&cpu->chunker, streams->codec);
		cpu->last_ns = event.ts_ns;
	}
	if (event.type && catalog_entry_of(event.type)->typed.tag == TAG_EVENT_SWITCH)
		follow_switch(reader, cpu, &event);
	return 0;
}

/* Takes in the bundle's descriptors, and finds what turns its times into BOOTTIME. */
static int read_preamble(struct perfetto_ftrace *reader, uint64_t *ret_to_boot_ns,
			 struct error *err)
{
	uint64_t clock = 0, ftrace_ns = 0, boot_ns = 0;
	struct reader fields = reader->bundle.fields;
	for (struct wire_field field; wire_next(&fields, &field);) {
		clock = field.tag == TAG_BUNDLE_CLOCK ? field.value : clock;
		ftrace_ns = field.tag == TAG_BUNDLE_CLOCK_FTRACE_NS ? field.value : ftrace_ns;
		boot_ns = field.tag == TAG_BUNDLE_CLOCK_BOOT_NS ? field.value : boot_ns;
		int r = field.tag == TAG_BUNDLE_DESCRIPTOR
				? perfetto_types_add_descriptor(&reader->types, field.bytes, err)
				: 0;
		if (r < 0)
			return r;
	}
	*ret_to_boot_ns =
		clock == FTRACE_CLOCK_MONOTONIC_RAW ? reader->raw_to_boot_ns : boot_ns - ftrace_ns;
	return 0;
}

static struct perfetto_cpu *find_cpu(struct perfetto_ftrace *reader, uint32_t number)
{
	struct perfetto_cpu **cpu = &reader->cpus[number];
	if (*cpu)
		return *cpu;
	*cpu = calloc(1, sizeof(**cpu));
	if (*cpu)
		chunker_init(&(*cpu)->chunker, number, PAST_NONE, reader->compression, reader->sink,
			     0);
	return *cpu;
}

static void add_loss(const struct streams *streams)
{
	struct perfetto_cpu *cpu = streams->cpu;
	uint64_t to_ns = earliest_ns(streams);
	to_ns = to_ns == NO_MORE ? cpu->last_ns : MIN(to_ns + streams->to_boot_ns, INT64_MAX);
	struct gap gap = {
		.reason = GAP_OVERRUN,
		.from_ns = cpu->last_ns ? MIN(cpu->last_ns, to_ns) : to_ns,
		.to_ns = to_ns,
	};
	if (to_ns)
		chunker_add_gap(&cpu->chunker, streams->codec, gap);
	cpu->has_running = cpu->follows_drop = false;
}

static int add_bundle(struct perfetto_ftrace *reader, struct chunk_codec *codec, struct error *err)
{
	struct bundle_reader *bundle = &reader->bundle;
	struct streams streams = {
		.cpu = find_cpu(reader, bundle->cpu),
		.codec = codec,
		.switch_ns = next_time(bundle, COLUMN_SWITCH_TIME, 0),
		.waking_ns = next_time(bundle, COLUMN_WAKING_TIME, 0),
	};
	if (!streams.cpu)
		return error_no_memory(err);
	next_whole(bundle, &streams.whole);

	int r = read_preamble(reader, &streams.to_boot_ns, err);
	if (r >= 0 && (bundle->follows_loss || streams.cpu->follows_drop))
		add_loss(&streams);
	while (r >= 0 && earliest_ns(&streams) != NO_MORE)
		r = take_earliest(reader, &streams, err);
	if (r >= 0 && reader_failed(&bundle->events))
		return error_say(err, -EBADMSG, "the events of CPU %u are damaged", bundle->cpu);
	return r;
}

static void follow_clocks(struct perfetto_ftrace *reader, struct reader snapshot)
{
	uint64_t raw_ns = 0, boot_ns = 0;
	for (struct wire_field clock, id, time; wire_next(&snapshot, &clock);) {
		if (clock.tag != TAG_SNAPSHOT_CLOCK ||
		    !packet_find(clock.bytes, TAG_CLOCK_ID, &id) ||
		    !packet_find(clock.bytes, TAG_CLOCK_TIME, &time))
			continue;
		raw_ns = id.value == SNAPSHOT_MONOTONIC_RAW ? time.value : raw_ns;
		boot_ns = id.value == SNAPSHOT_BOOTTIME ? time.value : boot_ns;
	}
	if (raw_ns && boot_ns)
		reader->raw_to_boot_ns = boot_ns - raw_ns;
}

int perfetto_ftrace_add_packet(struct perfetto_ftrace *reader, struct chunk_codec *codec,
			       struct reader packet, struct error *err)
{
	struct wire_field field;
	if (packet_find(packet, PACKET_CLOCK_SNAPSHOT, &field))
		follow_clocks(reader, field.bytes);

	/* The recorder's own buffer overflowed. Every sequence begins with this mark, too. */
	if (packet_find(packet, PACKET_PREVIOUS_DROPPED, &field) && field.value)
		array_foreach(cpu, reader->cpus)
			if (*cpu)
				(*cpu)->follows_drop = true;

	int r = bundle_reader_start(&reader->bundle, packet, NULL);
	if (r < 0)
		return r == -ENOMEM ? error_no_memory(err)
				    : error_say(err, r, "a packet or its ftrace bundle is damaged");
	if (!reader->bundle.has_bundle)
		return 0;

	if (packet_find(packet, PACKET_INTERNED_DATA, &field))
		r = perfetto_types_add_symbols(&reader->types, field.bytes, err);
	return r < 0 ? r : add_bundle(reader, codec, err);
}
