#include "common/trace/perfetto_survey.h"

#include "common/base/cpu_set.h"
#include "common/base/quantity.h"
#include "common/ftrace/tags.h"
#include "common/trace/perfetto_packets.h"
#include "common/trace/trace_layout.h"

enum content {
	CONTENT_TAKEN, /* it is converted, or is only the recorder's book-keeping */
	CONTENT_TRACK_EVENTS,
	CONTENT_SAMPLES,
	CONTENT_COUNTERS,
	CONTENT_OTHER_MACHINES,
	CONTENT_OTHER,
	N_CONTENTS,
};

static const char *const content_names[] = {
	[CONTENT_TRACK_EVENTS] = "track events",
	[CONTENT_SAMPLES] = "stack samples",
	[CONTENT_COUNTERS] = "system and process counters",
	[CONTENT_OTHER_MACHINES] = "further machines",
	[CONTENT_OTHER] = "other data",
};

/* By the tag of a field of TracePacket. */
static enum content content_of_field(uint32_t tag)
{
	switch (tag) {
	case PACKET_TRACK_EVENT:
	case PACKET_TRACK_DESCRIPTOR:
		return CONTENT_TRACK_EVENTS;
	case PACKET_PERF_SAMPLE:
		return CONTENT_SAMPLES;
	case PACKET_SYS_STATS:
	case 9: /* process_stats */
		return CONTENT_COUNTERS;
	case PACKET_FTRACE_EVENTS:
	case PACKET_PROCESS_TREE:
	case PACKET_CLOCK_SNAPSHOT:
	case PACKET_TIMESTAMP:
	case PACKET_SEQUENCE_ID:
	case PACKET_INTERNED_DATA:
	case PACKET_SEQUENCE_FLAGS:
	case PACKET_PREVIOUS_DROPPED:
	case PACKET_SYSTEM_INFO:
	case PACKET_DEFAULTS:
	case PACKET_SERVICE_EVENT:
	case PACKET_MACHINE_ID:
	case PACKET_REMOTE_CLOCK_SYNC:
	case PACKET_ATTRIBUTES:
	case 3: /* trusted_uid */
	case 33 ... 36: /* trace_config, ftrace_stats, trace_stats, synchronization_marker */
	case 58: /* timestamp_clock_id */
	case 67: /* cpu_info */
	case 72: /* extension_descriptor */
	case 79: /* trusted_pid */
	case 87: /* first_packet_on_sequence */
	case 89: /* trace_uuid */
	case 124: /* trace_provenance */
	case 130: /* interrupt_info */
		return CONTENT_TAKEN;
	default:
		return CONTENT_OTHER;
	}
}

uint64_t perfetto_packet_number(struct reader packet, uint32_t tag)
{
	struct wire_field field;
	return packet_find(packet, tag, &field) ? field.value : 0;
}

static enum content content_of(struct reader packet)
{
	if (perfetto_packet_number(packet, PACKET_MACHINE_ID) != 0)
		return CONTENT_OTHER_MACHINES;
	enum content content = CONTENT_TAKEN;
	for (struct wire_field field; content == CONTENT_TAKEN && wire_next(&packet, &field);)
		content = content_of_field(field.tag);
	return content;
}

struct progress {
	bool has_clocks, has_source;
	uint64_t source;
	uint64_t n_packets[N_CONTENTS];
};

static void survey_packet(struct perfetto_survey *survey, struct progress *progress,
			  struct reader packet)
{
	struct wire_field field, compact;
	if (!progress->has_clocks && packet_find(packet, PACKET_CLOCK_SNAPSHOT, &field))
		progress->has_clocks = trace_get_clocks(field.bytes, &survey->clocks);
	if (!survey->system && packet_find(packet, PACKET_SYSTEM_INFO, &field))
		survey->system = perfetto__system_info__unpack(NULL, reader_left(&field.bytes),
							       field.bytes.at);
	if (!packet_find(packet, PACKET_FTRACE_EVENTS, &field))
		return;

	uint64_t cpu = perfetto_packet_number(field.bytes, TAG_BUNDLE_CPU);
	if (cpu < CPUS_MAX)
		survey->n_cpus = MAX(survey->n_cpus, (uint32_t)cpu + 1);
	if (!survey->has_compact_events)
		survey->has_compact_events = packet_find(field.bytes, TAG_BUNDLE_COMPACT, &compact);

	uint64_t source = perfetto_packet_number(packet, PACKET_SEQUENCE_ID);
	survey->has_several_sources |= progress->has_source && source != progress->source;
	progress->has_source = true;
	progress->source = source;
}

static int describe_left_out(const struct progress *progress, char **ret, struct error *err)
{
	_cleanup_buffer_ struct buffer list = { 0 };
	for (enum content content = CONTENT_TAKEN + 1; content < N_CONTENTS; content++)
		if (progress->n_packets[content] > 0)
			buffer_printf(&list, "%s%s of %s", list.size ? ", " : "",
				      format_count(progress->n_packets[content]).text,
				      content_names[content]);
	if (list.size > 0 &&
	    asprintf(ret, "only Perfetto shows these packets, which are left out: %s",
		     buffer_text(&list)) < 0) {
		*ret = NULL;
		return error_no_memory(err);
	}
	return list.failed ? error_no_memory(err) : 0;
}

int perfetto_survey_init(struct perfetto_survey *survey, int fd, uint64_t file_bytes,
			 struct error *err)
{
	*survey = (struct perfetto_survey){ .clocks = TRACEDD__CLOCKS__INIT };
	_cleanup_(perfetto_packets_deinit) struct perfetto_packets packets = { fd, file_bytes };
	struct progress progress = { 0 };
	int r;
	for (struct reader packet; (r = perfetto_packets_next(&packets, &packet, err)) > 0;) {
		enum content content = content_of(packet);
		progress.n_packets[content]++;
		if (content != CONTENT_OTHER_MACHINES)
			survey_packet(survey, &progress, packet);
	}
	if (r < 0)
		return r == -EBADMSG && !progress.has_clocks && !progress.has_source ? -ENOMSG : r;

	if (survey->system)
		survey->n_cpus = MAX(survey->n_cpus, survey->system->num_cpus);
	return describe_left_out(&progress, &survey->left_out, err);
}

void perfetto_survey_deinit(struct perfetto_survey *survey)
{
	message_free(survey->system);
	free(survey->left_out);
}
