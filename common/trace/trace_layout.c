#include "common/trace/trace_layout.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/trace/trace_writer.h"
#include "protos/perfetto.pb-c.h"

#define FIRINGS_TRACK_UUID UINT64_C(0x7472696767657273)

/* Fields of Perfetto's messages. */
enum {
	SNAPSHOT_CLOCKS = 1,
	SNAPSHOT_PRIMARY = 2,
	READING_ID = 1,
	READING_TIME = 2,
	SYNC_PAIR = 1,
	PAIR_CLIENT = 2,
	PAIR_HOST = 3,
	ATTRIBUTES_ENTRY = 1,
	ATTRIBUTE_KEY = 1,
	ATTRIBUTE_TEXT = 3,
	SERVICE_STARTED = 2,
	SERVICE_DISABLED = 5,
	TRACK_UUID = 1,
	TRACK_NAME = 2,
	EVENT_ANNOTATION = 4,
	EVENT_TYPE = 9,
	EVENT_TRACK = 11,
	EVENT_NAME = 23,
	EVENT_TYPE_INSTANT = 3,
	ANNOTATION_UINT = 3,
	ANNOTATION_TEXT = 6,
	ANNOTATION_NAME = 10,
};

static void put_reading(struct buffer *out, Perfetto__BuiltinClock clock, uint64_t ns)
{
	size_t begun = wire_begin(out, SNAPSHOT_CLOCKS);
	wire_put_uint(out, READING_ID, clock);
	wire_put_uint(out, READING_TIME, ns);
	wire_end(out, begun);
}

void trace_put_clocks(const Tracedd__Clocks *clocks, struct buffer *out)
{
	struct open_packet open = packet_begin(out, clocks->boot_ns, PACKET_CLOCK_SNAPSHOT);
	put_reading(out, PERFETTO__BUILTIN_CLOCK__BOOTTIME, clocks->boot_ns);
	if (clocks->realtime_ns)
		put_reading(out, PERFETTO__BUILTIN_CLOCK__REALTIME, clocks->realtime_ns);
	if (clocks->monotonic_ns)
		put_reading(out, PERFETTO__BUILTIN_CLOCK__MONOTONIC, clocks->monotonic_ns);
	if (clocks->monotonic_raw_ns)
		put_reading(out, PERFETTO__BUILTIN_CLOCK__MONOTONIC_RAW, clocks->monotonic_raw_ns);
	wire_put_uint(out, SNAPSHOT_PRIMARY, PERFETTO__BUILTIN_CLOCK__BOOTTIME);
	packet_end(out, open);
}

void trace_put_readings(struct wall_clock clock, uint64_t after_ns, struct buffer *out)
{
	for (size_t i = 0; i < clock.n_readings; i++) {
		Tracedd__Clocks clocks = TRACEDD__CLOCKS__INIT;
		clocks.boot_ns = clock.readings[i].boot_ns;
		clocks.realtime_ns = clock.readings[i].realtime_ns;
		if (clocks.boot_ns > after_ns)
			trace_put_clocks(&clocks, out);
	}
}

bool trace_get_clocks(struct reader snapshot, Tracedd__Clocks *ret)
{
	tracedd__clocks__init(ret);
	bool has_boot = false;
	for (struct wire_field reading, id, time; wire_next(&snapshot, &reading);) {
		if (reading.tag != SNAPSHOT_CLOCKS ||
		    !packet_find(reading.bytes, READING_ID, &id) ||
		    !packet_find(reading.bytes, READING_TIME, &time))
			continue;
		has_boot |= id.value == PERFETTO__BUILTIN_CLOCK__BOOTTIME;
		if (id.value == PERFETTO__BUILTIN_CLOCK__BOOTTIME)
			ret->boot_ns = time.value;
		else if (id.value == PERFETTO__BUILTIN_CLOCK__REALTIME)
			ret->realtime_ns = time.value;
		else if (id.value == PERFETTO__BUILTIN_CLOCK__MONOTONIC)
			ret->monotonic_ns = time.value;
		else if (id.value == PERFETTO__BUILTIN_CLOCK__MONOTONIC_RAW)
			ret->monotonic_raw_ns = time.value;
	}
	return has_boot && ret->realtime_ns;
}

/*
 * Perfetto wants snapshots in time order, and the chunks hold earlier ones than the header of a
 * saved ring does. So the first is the header's, taken back to the start.
 */
static Tracedd__Clocks opening_clocks(const Tracedd__Header *header)
{
	Tracedd__Clocks clocks = TRACEDD__CLOCKS__INIT;
	if (header->clocks)
		clocks = *header->clocks;
	uint64_t back_ns = clock_minus(clocks.boot_ns, header->start_ns);
	clocks.boot_ns -= back_ns;
	clocks.realtime_ns = clock_minus(clocks.realtime_ns, back_ns);
	clocks.monotonic_ns = clock_minus(clocks.monotonic_ns, back_ns);
	clocks.monotonic_raw_ns = clock_minus(clocks.monotonic_raw_ns, back_ns);
	return clocks;
}

static void put_header(const Tracedd__Header *given, struct buffer *out)
{
	Tracedd__Header header = *given;
	header.format_version = TRACE_FORMAT_VERSION;
	/* A file that is derived from another keeps the name of the tracer that recorded. */
	if (text_is_empty(header.tracer)) {
		header.tracer = "tracedd";
		header.tracer_version = TRACEDD_VERSION;
	}
	_cleanup_buffer_ struct buffer fields = { 0 };
	wire_put_fields(&fields, &header.base);
	packet_put_checked(out, PACKET_HEADER, fields.data, fields.size);
	out->failed |= fields.failed;
}

static void put_system(const Tracedd__Header *header, struct buffer *out)
{
	const Tracedd__Host *host = header->host;
	if (!host)
		return;

	Perfetto__Utsname utsname = PERFETTO__UTSNAME__INIT;
	utsname.sysname = "Linux";
	utsname.release = host->kernel_release;
	utsname.version = host->kernel_version;
	utsname.machine = host->machine;

	Perfetto__SystemInfo system = PERFETTO__SYSTEM_INFO__INIT;
	system.utsname = &utsname;
	system.tracing_service_version = "tracedd " TRACEDD_VERSION;
	system.has_page_size = host->page_bytes > 0;
	system.page_size = host->page_bytes;
	system.has_num_cpus = host->n_cpus > 0;
	system.num_cpus = host->n_cpus;
	system.machine_name = text_is_empty(host->hostname) ? NULL : host->hostname;

	struct open_packet open = packet_begin(out, header->start_ns, PACKET_SYSTEM_INFO);
	wire_put_fields(out, &system.base);
	packet_end(out, open);
}

static void put_attribute(struct buffer *out, const char *key, const char *text)
{
	if (text_is_empty(text))
		return;
	size_t begun = wire_begin(out, ATTRIBUTES_ENTRY);
	wire_put_string(out, ATTRIBUTE_KEY, key);
	wire_put_string(out, ATTRIBUTE_TEXT, text);
	wire_end(out, begun);
}

static void put_attributes(const Tracedd__Header *header, struct buffer *out)
{
	struct open_packet open = packet_begin(out, header->start_ns, PACKET_ATTRIBUTES);
	put_attribute(out, "tracer", "tracedd " TRACEDD_VERSION);
	put_attribute(out, "host", header->host ? header->host->hostname : NULL);
	put_attribute(out, "session", header->spec ? header->spec->name : NULL);
	put_attribute(out, "reason", header->reason);
	packet_end(out, open);
}

static void put_service_event(struct buffer *out, uint64_t ts_ns, uint32_t event)
{
	struct open_packet open = packet_begin(out, ts_ns, PACKET_SERVICE_EVENT);
	wire_put_uint(out, event, 1);
	packet_end(out, open);
}

/* Of `text`, or else of `number`; an empty one is left out. */
static void put_annotation(struct buffer *out, const char *name, const char *text, uint64_t number)
{
	if (text_is_empty(text) && number == 0)
		return;
	size_t begun = wire_begin(out, EVENT_ANNOTATION);
	wire_put_string(out, ANNOTATION_NAME, name);
	if (text)
		wire_put_string(out, ANNOTATION_TEXT, text);
	else
		wire_put_uint(out, ANNOTATION_UINT, number);
	wire_end(out, begun);
}

static void put_firings(const Tracedd__Header *header, uint64_t track, struct buffer *out)
{
	if (header->n_firings == 0)
		return;
	struct open_packet open = packet_begin(out, header->start_ns, PACKET_TRACK_DESCRIPTOR);
	wire_put_uint(out, TRACK_UUID, track);
	wire_put_string(out, TRACK_NAME, "Triggers");
	packet_end(out, open);

	for (size_t i = 0; i < header->n_firings; i++) {
		const Tracedd__Firing *firing = header->firings[i];
		open = packet_begin(out, firing->ts_ns, PACKET_TRACK_EVENT);
		wire_put_uint(out, EVENT_TYPE, EVENT_TYPE_INSTANT);
		wire_put_uint(out, EVENT_TRACK, track);
		wire_put_string(out, EVENT_NAME, firing->rule ? firing->rule : "");
		put_annotation(out, "detail", firing->detail, 0);
		put_annotation(out, "value_ns", NULL, firing->value_ns);
		put_annotation(out, "victim_tid", NULL, (uint32_t)firing->victim_tid);
		put_annotation(out, "victim_pid", NULL, (uint32_t)firing->victim_pid);
		put_annotation(out, "victim_comm", firing->victim_comm, 0);
		put_annotation(out, "victim_unit", firing->victim_unit, 0);
		put_annotation(out, "span_id", firing->span_id, 0);
		packet_end(out, open);
	}
}

void trace_put_opening(const Tracedd__Header *header, struct buffer *out)
{
	Tracedd__Clocks clocks = opening_clocks(header);
	trace_put_clocks(&clocks, out);
	put_header(header, out);
	put_system(header, out);
	put_attributes(header, out);
	put_service_event(out, header->start_ns, SERVICE_STARTED);
	put_firings(header, FIRINGS_TRACK_UUID, out);
}

static void put_boot_snapshot(struct buffer *out, uint32_t tag, uint64_t boot_ns)
{
	size_t begun = wire_begin(out, tag);
	put_reading(out, PERFETTO__BUILTIN_CLOCK__BOOTTIME, boot_ns);
	wire_end(out, begun);
}

void trace_put_machine(const Tracedd__Header *header, const Tracedd__Clocks *first_clocks,
		       struct buffer *out)
{
	/* The two boot clocks at one wall-clock time. Perfetto wants two pairs, none of them 0. */
	Tracedd__Clocks clocks = opening_clocks(header);
	uint64_t first_boot_ns =
		first_clocks->boot_ns + clocks.realtime_ns - first_clocks->realtime_ns;
	struct open_packet open = packet_begin(out, clocks.boot_ns, PACKET_REMOTE_CLOCK_SYNC);
	for (int i = 0; i < 2; i++) {
		size_t pair = wire_begin(out, SYNC_PAIR);
		put_boot_snapshot(out, PAIR_CLIENT, clocks.boot_ns);
		put_boot_snapshot(out, PAIR_HOST, first_boot_ns);
		wire_end(out, pair);
	}
	packet_end(out, open);

	/* A snapshot makes its machine's clock the trace's, unless a stamped packet came first. */
	put_system(header, out);
	trace_put_clocks(&clocks, out);
	put_header(header, out);
	put_firings(header, FIRINGS_TRACK_UUID ^ clocks.realtime_ns, out);
}

void trace_put_closing(const Tracedd__Closing *closing, struct buffer *out)
{
	size_t packet = wire_begin(out, TRACE_PACKET);
	wire_put_message(out, PACKET_CLOSING, &closing->base);
	wire_end(out, packet);
	if (closing->end_ns)
		put_service_event(out, closing->end_ns, SERVICE_DISABLED);
}

int trace_get_header(struct reader *packets, Tracedd__Header **ret, struct error *err)
{
	struct reader packet, fields;
	struct wire_field field;
	do {
		if (!packet_next(packets, &packet))
			return error_say(err, -ENOMSG, "the header is missing");
	} while (!packet_find(packet, PACKET_HEADER, &field));

	_cleanup_message_ Tracedd__Header *header = NULL;
	if (packet_get_checked(packet, PACKET_HEADER, &fields))
		header = tracedd__header__unpack(NULL, reader_left(&fields), fields.at);
	if (!header)
		return error_say(err, -EBADMSG, "the header is damaged");
	if (header->format_version > TRACE_FORMAT_VERSION)
		return error_say(err, -EPROTONOSUPPORT,
				 "it has format version %u, and this program reads up to %d; "
				 "use a newer tracectl",
				 header->format_version, TRACE_FORMAT_VERSION);

	if (!header->host)
		header->host = message_copy(&((Tracedd__Host)TRACEDD__HOST__INIT).base);
	if (!header->clocks)
		header->clocks = message_copy(&((Tracedd__Clocks)TRACEDD__CLOCKS__INIT).base);
	if (!header->spec)
		header->spec =
			message_copy(&((Tracedd__SessionSpec)TRACEDD__SESSION_SPEC__INIT).base);
	if (!header->host || !header->clocks || !header->spec)
		return error_no_memory(err);
	*ret = take_ptr(header);
	return 0;
}
