/* `report io`: block requests by device, timed from their issue to their completion. */
#include "client/reports/pair_stats.h"
#include "client/reports/reports.h"
#include "common/base/quantity.h"

#define NOTABLE_NS (10 * NS_PER_MS)
/* An error outweighs any delay short of this. */
#define ERROR_WEIGHT (60 * NS_PER_S)

static struct pair_reading read_pair(const struct pair *pair)
{
	const struct fact *fact = &pair->begin;
	return (struct pair_reading){
		.item = (uint64_t)fact->io.major << 32 | (uint64_t)fact->io.minor << 8 |
			(uint8_t)fact->io.operation,
		.amount = fact->io.size_bytes,
		.failed = pair->end.io.failed,
	};
}

static struct quantity_text format_device(uint64_t item)
{
	struct quantity_text device;
	snprintf(device.text, sizeof(device.text), "%u:%u", (uint32_t)(item >> 32),
		 (uint32_t)item >> 8);
	return device;
}

static void name_pair(const struct model *model, const struct pair *pair, struct buffer *out)
{
	fact_describe_request(&pair->begin, out);
}

static void put_rows(const struct report_request *request, const struct pair_stats *stats)
{
	static const struct column columns[] = {
		{ "DEVICE", "device", true },
		{ "OPERATION", "operation", true },
		{ "COUNT", "count" },
		{ "SIZE", "bytes" },
		{ "ERRORS", "errors" },
		{ "QUEUED", "queued_ns" },
		{ "TIME", "total_ns" },
		SPREAD_COLUMNS,
		{ 0 },
	};
	struct section section;
	size_t n_shown = section_begin(
		&section, request, &(struct section_layout){ "Block requests", "devices", columns },
		stats->by, stats->total.rows.n_rows);
	for (size_t i = 0; i < n_shown; i++) {
		const struct pair_row *row = pair_row_at(&stats->total.rows, i);
		section_group(&section, &row->head);
		table_text(&section.table, format_device(row->head.item).text);
		table_text(&section.table, fact_operation_name((char)row->head.item));
		table_count(&section.table, row->times.count);
		table_size(&section.table, row->amount);
		table_count(&section.table, row->n_failed);
		table_if(model_knows(request->model, FACT_BIT(FACT_IO_QUEUE)), table_time,
			 &section.table, row->queued_ns);
		table_time(&section.table, row->times.sum);
		section_spread(&section, &row->times);
	}
	section_end(&section);
}

static struct pair_stats question(enum group_by by)
{
	return (struct pair_stats){
		.kinds = FACTS_IO, .by = by, .with_bystanders = true, .read = read_pair
	};
}

int report_io(const struct report_request *request, struct error *err)
{
	_cleanup_(pair_stats_deinit) struct pair_stats stats = question(request->by);
	int r = pair_stats_measure(&stats, request, err);
	if (r < 0)
		return r;

	put_rows(request, &stats);
	pair_stats_put_longest(&stats, request, "The slowest, and who sent them",
			       &(struct column){ "REQUEST", "request", true }, name_pair);
	if (stats.total.rows.n_rows == 0)
		request_note_nothing(request, "block requests", "io");
	if (request->file->header->narrowed)
		sentences_add(request->notes, "A completion was recorded only if it interrupted a "
					      "traced task, so most requests may be missing.");
	return 0;
}

int io_find(const struct report_request *request, struct sentences *findings, struct error *err)
{
	_cleanup_(pair_stats_deinit) struct pair_stats stats = question(BY_DEFAULT);
	int r = pair_stats_measure(&stats, request, err);
	if (r < 0)
		return r;

	for (size_t i = 0; i < stats.total.rows.n_rows; i++) {
		const struct pair_row *row = pair_row_at(&stats.total.rows, i);
		if (row->n_failed)
			sentences_add_weighted(findings, ERROR_WEIGHT,
					       "Disk %s failed %s of %s %s requests.",
					       format_device(row->head.item).text,
					       format_count(row->n_failed).text,
					       format_count(row->times.count).text,
					       fact_operation_name((char)row->head.item));
	}

	const struct pair *worst = stats.total.longest.items;
	if (!worst || pair_ns(worst) < NOTABLE_NS)
		return 0;
	_cleanup_buffer_ struct buffer what = { 0 };
	fact_describe_request(&worst->begin, &what);
	struct subject subject = { worst->thread->tid, worst->begin.ts_ns, worst->end.ts_ns };
	sentences_add_about(findings, pair_ns(worst), subject, "A %s took %s, from %s.",
			    buffer_text(&what), format_time(pair_ns(worst)).text,
			    format_wall(request->file, worst->begin.ts_ns).text);
	return 0;
}
