#include "common/ftrace/page.h"

#include "common/base/reader.h"
#include "common/kernel/format.h"

#define COMMIT_MISSED_EVENTS (UINT64_C(1) << 31)
#define COMMIT_MISSED_STORED (UINT64_C(1) << 30)
#define COMMIT_LENGTH_MASK (COMMIT_MISSED_STORED - 1)

enum {
	RECORD_TYPE_LONG = 0,
	RECORD_TYPE_PADDING = 29,
	RECORD_TYPE_TIME_EXTEND = 30,
	RECORD_TYPE_TIME_STAMP = 31,
};

#define DELTA_BITS 27
#define STAMP_BITS 59

/* Times are signed in Perfetto. This leaves room for all the short deltas of one page. */
#define TIME_MAX_NS ((uint64_t)INT64_MAX - (UINT64_C(1) << 50))

int page_layout_parse(const char *text, size_t size, struct page_layout *ret, struct error *err)
{
	_cleanup_(format_freep) struct format *format = NULL;
	int r = format_parse_fields(text, size, &format, err);
	if (r < 0)
		return error_prefix(err, r, "events/header_page");

	const struct format_field *time = format_find(format, "timestamp");
	const struct format_field *commit = format_find(format, "commit");
	const struct format_field *data = format_find(format, "data");
	if (!time || !commit || !data || time->size != 8 ||
	    (commit->size != 4 && commit->size != 8) || time->offset + time->size > data->offset ||
	    commit->offset + commit->size > data->offset)
		return error_say(err, -EBADMSG,
				 "events/header_page lacks a usable timestamp, commit or data");

	*ret = (struct page_layout){
		.time_offset = time->offset,
		.commit_offset = commit->offset,
		.data_offset = data->offset,
		.long_bytes = commit->size,
		.page_bytes = data->offset + data->size,
	};
	return 0;
}

struct page page_open(const struct page_layout *layout, const uint8_t *bytes, size_t size,
		      struct page_header *ret_header)
{
	const struct page damaged = { .at = bytes, .end = bytes, .is_damaged = true };
	*ret_header = (struct page_header){ 0 };

	struct reader r = reader_over(bytes, size);
	if (!reader_bytes(&r, layout->data_offset))
		return damaged;
	uint64_t ts_ns = load_u64(bytes + layout->time_offset);
	/* The flags are ints, so an 8-byte word holds only their sign extension above these. */
	uint32_t commit = load_u32(bytes + layout->commit_offset);
	struct reader records = reader_slice(&r, commit & COMMIT_LENGTH_MASK);
	if (reader_failed(&r) || ts_ns > TIME_MAX_NS)
		return damaged;

	ret_header->is_blank = ts_ns == 0 && commit == 0;
	ret_header->follows_loss = commit & COMMIT_MISSED_EVENTS;
	if (commit & COMMIT_MISSED_STORED)
		ret_header->n_lost = reader_uint(&r, layout->long_bytes);
	return (struct page){ .at = records.at, .end = records.end, .ts_ns = ts_ns };
}

/* An absolute stamp has 59 bits. The rest comes from the time before it: see rb_fix_abs_ts(). */
static uint64_t complete_stamp(uint64_t stamp, uint64_t before_ns)
{
	uint64_t high = before_ns >> STAMP_BITS << STAMP_BITS;
	stamp |= high;
	return high && stamp < before_ns ? stamp + (UINT64_C(1) << STAMP_BITS) : stamp;
}

struct record page_take_special(struct page *page)
{
	struct reader r = reader_over(page->at, (size_t)(page->end - page->at));
	uint32_t header = reader_u32(&r);
	uint32_t type = header & RECORD_TYPE_MASK, delta_ns = header >> RECORD_TYPE_BITS;
	struct record record = { 0 };

	if (type == RECORD_TYPE_PADDING && (delta_ns == 0 || reader_left(&r) == 0)) {
		page->at = page->end;
		return record;
	}

	uint64_t word = reader_u32(&r);
	uint64_t ts_ns = page->ts_ns + delta_ns;
	if (type == RECORD_TYPE_TIME_EXTEND) {
		ts_ns += word << DELTA_BITS;
	} else if (type == RECORD_TYPE_TIME_STAMP) {
		ts_ns = complete_stamp(word << DELTA_BITS | delta_ns, page->ts_ns);
	} else if (type == RECORD_TYPE_PADDING) {
		/* A discarded event, whose delta the next one builds on; or the page's tail. */
		reader_bytes(&r, word < 4 ? UINT64_MAX : MIN(word - 4, reader_left(&r)));
	} else if (type == RECORD_TYPE_LONG && word >= 8) {
		record.size = word - 4;
		record.bytes = reader_bytes(&r, record.size);
		reader_bytes(&r, MIN(-word & 3, reader_left(&r)));
	} else {
		reader_fail(&r);
	}

	if (reader_failed(&r) || ts_ns > TIME_MAX_NS) {
		page->is_damaged = true;
		page->at = page->end;
		return (struct record){ 0 };
	}
	page->at = r.at;
	page->ts_ns = ts_ns;
	return record;
}
