#include "common/ftrace/rewrite.h"

#include "common/ftrace/bundle.h"

/* Whether the chunk has a typed switch: its writer then knew that one fits what came before. */
static bool has_typed_switch(struct reader packets)
{
	struct wire_field packet, bundle, event, field;
	while (wire_next(&packets, &packet))
		while (wire_next(&packet.bytes, &bundle))
			while (bundle.tag == TAG_PACKET_BUNDLE && wire_next(&bundle.bytes, &event))
				while (event.tag == TAG_BUNDLE_EVENT &&
				       wire_next(&event.bytes, &field))
					if (field.tag == TAG_EVENT_SWITCH)
						return true;
	return false;
}

int ftrace_rewrite(const struct ftrace_rewrite *how, struct reader packets, struct chunk_info *info,
		   struct buffer *out, struct error *err)
{
	_cleanup_(event_cursor_freep) struct event_cursor *cursor = event_cursor_new(how->catalog);
	if (!cursor)
		return error_no_memory(err);
	event_cursor_start(cursor, packets);

	/* A chunk that loses its beginning is the first of its CPU in the new file. */
	bool may_open_typed = !how->resumed && !how->keep &&
			      (how->from_ns > info->start_ns || has_typed_switch(packets));
	_cleanup_(bundle_writer_deinit) struct bundle_writer writer;
	bundle_writer_init(&writer, (uint32_t)MAX(info->cpu, 0),
			   may_open_typed ? PAST_NONE : PAST_UNKNOWN);
	writer.follows_loss = how->has_gap;

	int r;
	for (const struct event *event; (r = event_cursor_next(cursor, &event, err)) > 0;) {
		if (event->ts_ns < how->from_ns || event->ts_ns >= how->to_ns ||
		    (how->keep && !how->keep(how->userdata, event)))
			continue;

		struct event renumbered = *event;
		if (how->new_catalog)
			renumbered.type = catalog_type(how->new_catalog,
						       how->new_indexes[event->type->index]);
		bundle_add(&writer, &renumbered);
		if (bundle_size_bytes(&writer) > CHUNK_PLAIN_MAX_BYTES)
			return error_say(err, -EFBIG,
					 "a chunk grows too large when it is rewritten");
	}
	if (r < 0)
		return r;

	bool is_whole = bundle_finish(&writer);
	buffer_clear(out);
	buffer_put(out, writer.out.data, writer.out.size);
	if (!is_whole || out->failed)
		return error_no_memory(err);

	info->n_events = bundle_count_events(&writer);
	if (info->n_events) {
		info->start_ns = writer.start_ns;
		info->end_ns = writer.end_ns;
	}
	return 0;
}
