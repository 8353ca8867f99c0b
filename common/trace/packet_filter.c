#include "common/trace/packet_filter.h"

#include "common/base/id_map.h"
#include "common/chunk/packet.h"

#define SEQUENCE_CLEARED 0x1
#define SAMPLE_TID 3
#define EVENT_TYPE 9
#define EVENT_TRACK 11
#define EVENT_SLICE_BEGIN 1
#define EVENT_SLICE_END 2

struct entry {
	struct reader packet;
	bool has_time, is_sample, is_event;
	uint64_t ts_ns, deciding_ns;
	uint64_t event_type, track, tid;
	struct entry *outer; /* the slice that was open on its track when this one began */
};

static struct entry entry_read(struct reader packet)
{
	struct entry entry = { .packet = packet };
	for (struct wire_field field, inner; wire_next(&packet, &field);) {
		if (field.tag == PACKET_TIMESTAMP) {
			entry.has_time = true;
			entry.ts_ns = entry.deciding_ns = field.value;
		} else if (field.tag == PACKET_PERF_SAMPLE) {
			entry.is_sample = packet_find(field.bytes, SAMPLE_TID, &inner);
			entry.tid = entry.is_sample ? inner.value : 0;
		} else if (field.tag == PACKET_TRACK_EVENT) {
			entry.is_event = true;
			if (packet_find(field.bytes, EVENT_TYPE, &inner))
				entry.event_type = inner.value;
			if (packet_find(field.bytes, EVENT_TRACK, &inner))
				entry.track = inner.value;
		}
	}
	return entry;
}

static bool pair_slices(struct entry *entries, size_t n_entries)
{
	_cleanup_(id_map_deinit) struct id_map open = { 0 };
	for (struct entry *entry = entries; entry < entries + n_entries; entry++) {
		struct entry *begin = entry->is_event ? id_map_get(&open, entry->track) : NULL;
		if (entry->event_type == EVENT_SLICE_BEGIN) {
			entry->outer = begin;
			if (!id_map_put(&open, entry->track, entry))
				return false;
		} else if (entry->event_type == EVENT_SLICE_END && begin) {
			begin->deciding_ns = entry->ts_ns;
			if (!begin->outer)
				id_map_remove(&open, entry->track);
			else if (!id_map_put(&open, entry->track, begin->outer))
				return false;
		}
	}
	return true;
}

static void put_state(const struct entry *entry, struct time_range range, struct buffer *out)
{
	size_t before = out->size, begun = wire_begin(out, TRACE_PACKET);
	bool matters = false;
	struct reader packet = entry->packet;
	struct wire_field field;
	for (const uint8_t *at = packet.at; wire_next(&packet, &field); at = packet.at) {
		bool is_state = field.tag == PACKET_INTERNED_DATA || field.tag == PACKET_DEFAULTS ||
				field.tag == PACKET_TRACK_DESCRIPTOR;
		if (is_state || field.tag == PACKET_SEQUENCE_ID ||
		    field.tag == PACKET_SEQUENCE_FLAGS || field.tag == PACKET_MACHINE_ID)
			buffer_put(out, at, (size_t)(packet.at - at));
		matters |= is_state ||
			   (field.tag == PACKET_SEQUENCE_FLAGS && field.value & SEQUENCE_CLEARED);
	}
	wire_put_uint(out, PACKET_TIMESTAMP, MIN(entry->ts_ns, range.to_ns - 1));
	wire_end(out, begun);
	if (!matters)
		out->size = before;
}

static bool is_kept(const struct entry *entry, const struct chunk_change *change)
{
	if (entry->has_time && !time_range_has(change->range, entry->deciding_ns))
		return false;
	return !entry->is_sample || !change->keep_thread ||
	       change->keep_thread(change->userdata, (int32_t)entry->tid, entry->ts_ns);
}

int packets_filter(struct reader packets, const struct chunk_change *change,
		   struct chunk_info *info, struct buffer *out, struct error *err)
{
	_cleanup_free_ struct entry *entries = NULL;
	size_t n_entries = 0, capacity = 0;
	for (struct reader packet; packet_next(&packets, &packet);) {
		if (reader_left(&packet) == 0)
			continue;
		if (!array_reserve(entries, capacity, n_entries + 1))
			return error_no_memory(err);
		entries[n_entries++] = entry_read(packet);
	}
	if (reader_failed(&packets))
		return error_say(err, -EBADMSG, "the chunk's packets are damaged");
	if (n_entries > 0 && !pair_slices(entries, n_entries))
		return error_no_memory(err);

	buffer_clear(out);
	uint64_t n_samples = 0, n_events = 0, n_timed = 0, first_ns = UINT64_MAX, last_ns = 0;
	for (size_t i = 0; i < n_entries; i++) {
		const struct entry *entry = &entries[i];
		if (!is_kept(entry, change)) {
			put_state(entry, change->range, out);
			continue;
		}
		wire_put_bytes(out, TRACE_PACKET, entry->packet.at, reader_left(&entry->packet));
		if (!entry->has_time)
			continue;
		n_timed++;
		n_samples += entry->is_sample;
		n_events += entry->is_event && entry->event_type != EVENT_SLICE_END;
		first_ns = MIN(first_ns, entry->deciding_ns);
		last_ns = MAX(last_ns, entry->deciding_ns);
	}
	if (out->failed)
		return error_no_memory(err);

	info->n_events = n_samples ? n_samples : n_events;
	if (n_timed == 0) {
		buffer_clear(out);
		return 0;
	}
	info->start_ns = first_ns;
	info->end_ns = last_ns;
	return 0;
}
