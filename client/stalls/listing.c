#include "client/stalls/listing.h"

#include "client/base/command.h"
#include "client/base/when.h"
#include "common/base/clock.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

#define FLUSH_BYTES (64 * KIB)
#define COLUMN_WIDTH_MAX 40
#define LENGTH_WIDTH 8
/* Within this, a time of day means one moment, also to `why --at`. */
#define UNDATED_NS (23 * 3600 * NS_PER_S)

void listing_deinit(struct listing *listing)
{
	buffer_deinit(&listing->out);
}

static void widen(size_t *width, const char *text)
{
	size_t length = text ? strnlen(text, COLUMN_WIDTH_MAX) : 0;
	*width = MAX(*width, length);
}

void listing_measure(struct listing *listing, const struct stall_row *row)
{
	uint64_t host_hash = row->host ? text_hash(row->host, strlen(row->host)) : 0;
	listing->has_hosts |= listing->has_rows && host_hash != listing->host_hash;
	listing->host_hash = host_hash;
	listing->has_rows = true;

	if (!listing->now_ns)
		listing->now_ns = clock_read_ns(CLOCK_REALTIME);
	listing->has_dates |= row->start_ns + UNDATED_NS < listing->now_ns ||
			      row->start_ns > listing->now_ns + UNDATED_NS;
	widen(&listing->unit_width, stall_row_victim(row));
	widen(&listing->mechanism_width, row->mechanism);
	widen(&listing->host_width, row->host);
}

static void put_cell(struct buffer *out, const char *text, size_t width)
{
	size_t at = out->size, used = 0;
	text_put_escaped(out, text, strlen(text));
	for (; at < out->size; at++)
		used += (out->data[at] & 0xc0) != 0x80;
	buffer_printf(out, "%*s", (int)(MAX(used, width) - used + 2), "");
}

struct cells {
	const char *time, *length, *host, *unit, *mechanism, *what;
};

static void put_cells(struct listing *listing, const struct cells *cells)
{
	struct buffer *out = &listing->out;
	buffer_printf(out, "%-*s %*s  ", listing->has_dates ? 19 : 8, cells->time, LENGTH_WIDTH,
		      cells->length);
	if (listing->has_hosts)
		put_cell(out, cells->host ?: "-", MAX(listing->host_width, strlen("HOST")));
	put_cell(out, cells->unit ?: "-", MAX(listing->unit_width, strlen("UNIT")));
	put_cell(out, cells->mechanism, MAX(listing->mechanism_width, strlen("MECHANISM")));
	text_put_escaped(out, cells->what, strlen(cells->what));
}

static void put_text(struct listing *listing, const struct stall_row *row)
{
	struct buffer *out = &listing->out;
	if (listing->n_printed == 0) {
		put_cells(listing,
			  &(struct cells){ "TIME", "LENGTH", "HOST", "UNIT", "MECHANISM", "WHAT" });
		buffer_put_text(out, "\n");
	}

	struct moment_text start = format_moment(row->start_ns);
	const char *what = row->summary ?: row->object ?: "-";
	put_cells(listing,
		  &(struct cells){ listing->has_dates ? start.text : start.text + 11,
				   row->is_kill ? "-" : format_time(row->duration_ns).text,
				   row->host, stall_row_victim(row), row->mechanism, what });
	if (row->count > 1 && !strstr(what, " like it"))
		buffer_printf(out, "; %s like it", format_count(row->count).text);
	buffer_put_text(out, row->is_ongoing ? "; not over by then\n" : "\n");
}

int listing_print(const struct stall_row *row, void *userdata, struct error *err)
{
	struct listing *listing = userdata;
	if (listing->json)
		stall_row_put_json(row, &listing->out);
	else
		put_text(listing, row);
	listing->n_printed++;
	return listing->out.size < FLUSH_BYTES ? 0 : listing_flush(listing, err);
}

int listing_flush(struct listing *listing, struct error *err)
{
	return command_print(&listing->out, err);
}
