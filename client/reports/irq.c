/* `report irq`: time in interrupt handlers and softirqs. */
#include "client/reports/pair_stats.h"
#include "client/reports/reports.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

#define NOTABLE_NS NS_PER_MS
#define ITEM_SOFT (UINT64_C(1) << 63)
#define ITEM_NUMBER(item) ((uint32_t)(((item) & ~ITEM_SOFT) >> 32))

/* Several handlers may share a line, so the name is part of the item. */
static struct pair_reading read_pair(const struct pair *pair)
{
	uint64_t item = ((uint64_t)pair->begin.irq.number << 32 & ~ITEM_SOFT) |
			(uint32_t)text_hash(pair->name, strlen(pair->name));
	return (struct pair_reading){ .item = pair->begin.kind == FACT_SOFTIRQ_ENTER
						      ? item | ITEM_SOFT
						      : item };
}

static void name_pair(const struct model *model, const struct pair *pair, struct buffer *out)
{
	if (pair->begin.kind == FACT_SOFTIRQ_ENTER) {
		buffer_put_text(out, "softirq ");
		adapter_name_softirq(model->adapter, pair->begin.irq.number, out);
	} else {
		buffer_printf(out, "interrupt %s", pair->name);
	}
}

static void put_rows(const struct report_request *request, const struct pair_stats *stats)
{
	static const struct column columns[] = {
		{ "KIND", "kind", true },
		{ "NUMBER", "number" },
		{ "NAME", "name", true },
		{ "COUNT", "count" },
		{ "TIME", "total_ns" },
		SPREAD_COLUMNS,
		{ 0 },
	};
	struct section section;
	size_t n_shown = section_begin(
		&section, request, &(struct section_layout){ "Interrupts", "interrupts", columns },
		stats->by, stats->total.rows.n_rows);
	for (size_t i = 0; i < n_shown; i++) {
		const struct pair_row *row = pair_row_at(&stats->total.rows, i);
		uint32_t number = ITEM_NUMBER(row->head.item);
		bool is_soft = row->head.item & ITEM_SOFT, is_vector = number >= IRQ_VECTOR_BASE;
		_cleanup_buffer_ struct buffer name = { 0 };
		if (is_soft)
			adapter_name_softirq(request->model->adapter, number, &name);

		section_group(&section, &row->head);
		table_text(&section.table, is_soft ? "softirq" : is_vector ? "vector" : "irq");
		table_id(&section.table, number % IRQ_VECTOR_BASE);
		table_text(&section.table, is_soft ? buffer_text(&name) : row->name);
		table_count(&section.table, row->times.count);
		table_time(&section.table, row->times.sum);
		section_spread(&section, &row->times);
	}
	section_end(&section);
}

static struct pair_stats question(enum group_by by)
{
	return (struct pair_stats){
		.kinds = FACTS_IRQ, .by = by, .with_bystanders = true, .read = read_pair
	};
}

int report_irq(const struct report_request *request, struct error *err)
{
	_cleanup_(pair_stats_deinit) struct pair_stats stats = question(request->by);
	int r = pair_stats_measure(&stats, request, err);
	if (r < 0)
		return r;

	put_rows(request, &stats);
	pair_stats_put_longest(&stats, request, "The longest, and whom they interrupted",
			       &(struct column){ "HANDLER", "name", true }, name_pair);
	if (stats.total.rows.n_rows == 0)
		request_note_nothing(request, "interrupts", "irq");
	return 0;
}

int irq_find(const struct report_request *request, struct sentences *findings, struct error *err)
{
	_cleanup_(pair_stats_deinit) struct pair_stats stats = question(BY_DEFAULT);
	int r = pair_stats_measure(&stats, request, err);
	const struct pair *worst = stats.total.longest.items;
	if (r < 0 || !worst || pair_ns(worst) < NOTABLE_NS)
		return r;

	_cleanup_buffer_ struct buffer name = { 0 };
	name_pair(request->model, worst, &name);
	struct subject subject = { 0, worst->begin.ts_ns, worst->end.ts_ns };
	sentences_add_about(findings, pair_ns(worst), subject,
			    "The %s held CPU %u for %s, from %s.", buffer_text(&name),
			    worst->begin.cpu, format_time(pair_ns(worst)).text,
			    format_wall(request->file, worst->begin.ts_ns).text);
	return 0;
}
