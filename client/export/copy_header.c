#include "client/export/copy_header.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#define TEXTS_MAX 256
#define FIRINGS_MAX 4096

Tracedd__Clocks clocks_at(const struct trace_file *file, uint64_t ts_ns)
{
	Tracedd__Clocks clocks = *file->header->clocks;
	if (clocks.monotonic_ns)
		clocks.monotonic_ns = clock_minus(clocks.monotonic_ns + ts_ns, clocks.boot_ns);
	if (clocks.monotonic_raw_ns)
		clocks.monotonic_raw_ns =
			clock_minus(clocks.monotonic_raw_ns + ts_ns, clocks.boot_ns);
	clocks.realtime_ns = file->n_clocks ? trace_file_realtime_ns(file, ts_ns) : 0;
	clocks.boot_ns = ts_ns;
	return clocks;
}

static bool add_text(char ***texts, size_t *n_texts, size_t *capacity, char *text)
{
	for (size_t i = 0; i < *n_texts; i++)
		if (text_equal((*texts)[i], text))
			return true;
	if (*n_texts == TEXTS_MAX)
		return true;
	if (!array_reserve(*texts, *capacity, *n_texts + 1))
		return false;
	(*texts)[(*n_texts)++] = text;
	return true;
}

static bool add_note(struct copy_header *copy, char *note)
{
	return add_text(&copy->header.notes, &copy->header.n_notes, &copy->notes_capacity, note);
}

static bool add_firing(struct copy_header *copy, Tracedd__Firing *firing)
{
	Tracedd__Header *header = &copy->header;
	for (size_t i = 0; i < header->n_firings; i++)
		if (header->firings[i]->ts_ns == firing->ts_ns &&
		    text_equal(header->firings[i]->rule, firing->rule))
			return true;
	if (header->n_firings == FIRINGS_MAX)
		return add_note(copy, "Some firings are left out: there were too many.");
	if (!array_reserve(header->firings, copy->firings_capacity, header->n_firings + 1))
		return false;
	header->firings[header->n_firings++] = firing;
	return true;
}

static bool add_part(struct copy_header *copy, const struct trace_part *part)
{
	Tracedd__Header *header = &copy->header;
	const Tracedd__Header *from = part->file->header;
	header->end_ns = MAX(header->end_ns, part->scope.range.to_ns - 1);
	if (header->end_ns == part->scope.range.to_ns - 1) {
		struct clock_reading start = { header->start_ns, copy->clocks.realtime_ns };
		struct clock_reading end = { header->end_ns,
					     trace_file_realtime_ns(part->file, header->end_ns) };
		bool was_set =
			start.realtime_ns && !clock_readings_agree(start, end, CLOCK_STEP_MIN_NS);
		header->end_realtime_ns = was_set ? end.realtime_ns : 0;
	}
	header->narrowed |= from->narrowed || scope_narrows_tasks(&part->scope);

	bool ok = !part->file->n_damaged ||
		  add_note(copy, "Copied from a damaged file, of which parts are missing.");
	if (ok && part->file->truncated)
		ok = add_note(copy, "Copied from a file that was cut short.");
	for (size_t i = 0; ok && i < from->n_notes; i++)
		ok = add_note(copy, from->notes[i]);
	for (size_t i = 0; ok && i < from->n_sensitive; i++)
		ok = add_text(&header->sensitive, &header->n_sensitive, &copy->sensitive_capacity,
			      from->sensitive[i]);
	for (size_t i = 0; ok && i < from->n_firings; i++)
		if (time_range_has(trace_part_reach(part), from->firings[i]->ts_ns))
			ok = add_firing(copy, from->firings[i]);
	return ok;
}

int copy_header_init(struct copy_header *copy, const struct trace_part *parts, size_t n_parts,
		     struct error *err)
{
	const struct trace_file *first = parts[0].file;
	Tracedd__Header *header = &copy->header;
	*header = *first->header;
	header->firings = NULL;
	header->sensitive = header->notes = NULL;
	header->n_firings = header->n_sensitive = header->n_notes = 0;
	header->start_ns = parts[0].scope.range.from_ns;
	header->end_ns = 0;

	copy->spec = *header->spec;
	header->spec = &copy->spec;
	copy->clocks = clocks_at(first, header->start_ns);
	header->clocks = &copy->clocks;

	/* Several sessions make a new one, so that a later merge does not take it for either. */
	bool one_session = true;
	copy->session_id[0] = parts[0].session;
	for (size_t i = 0; i < n_parts; i++) {
		if (parts[i].session != parts[0].session) {
			one_session = false;
			copy->session_id[1] = copy->session_id[1] * 31 + parts[i].session;
		}
		if (!add_part(copy, &parts[i]))
			return error_no_memory(err);
	}
	if (!one_session || header->session_id.len == 0)
		header->session_id = (ProtobufCBinaryData){ sizeof(copy->session_id),
							    (uint8_t *)copy->session_id };
	return 0;
}

void copy_header_deinit(struct copy_header *copy)
{
	free(copy->header.firings);
	free(copy->header.sensitive);
	free(copy->header.notes);
}
