#include "daemon/stall_log/stall_totals.h"

#include "common/base/text.h"
#include "daemon/core/exposition.h"

#define OTHER "other"

void stall_totals_deinit(struct stall_totals *totals)
{
	free(totals->series);
	*totals = (struct stall_totals){ 0 };
}

/* Adds one only while there are fewer than `max_series`. */
static struct stall_series *find(struct stall_totals *totals, const char *unit,
				 const char *mechanism, size_t max_series)
{
	struct stall_series key = { 0 };
	text_copy(key.unit, sizeof(key.unit), unit);
	text_copy(key.mechanism, sizeof(key.mechanism), mechanism);
	for (size_t i = 0; i < totals->n_series; i++)
		if (text_equal(totals->series[i].unit, key.unit) &&
		    text_equal(totals->series[i].mechanism, key.mechanism))
			return &totals->series[i];
	if (totals->n_series >= max_series ||
	    !array_reserve(totals->series, totals->capacity, totals->n_series + 1))
		return NULL;
	totals->series[totals->n_series] = key;
	return &totals->series[totals->n_series++];
}

void stall_totals_add(struct stall_totals *totals, const char *unit, const char *mechanism,
		      uint64_t n_stalls, uint64_t total_ns)
{
	struct stall_series *series = find(totals, unit, mechanism, STALL_UNIT_SERIES_MAX);
	if (!series)
		series = find(totals, OTHER, mechanism, STALL_SERIES_MAX - 1);
	if (!series)
		series = find(totals, OTHER, OTHER, STALL_SERIES_MAX);
	if (!series)
		return;
	series->n_stalls += n_stalls;
	series->total_ns += total_ns;
}

static void expose(const struct stall_totals *totals, const char *name, const char *help,
		   bool in_seconds, struct buffer *out)
{
	exposition_family(out, name, help);
	for (size_t i = 0; i < totals->n_series; i++) {
		const struct stall_series *series = &totals->series[i];
		exposition_sample(out, name,
				  LABELS("unit", series->unit, "mechanism", series->mechanism),
				  in_seconds ? (double)series->total_ns / NS_PER_S
					     : (double)series->n_stalls);
	}
}

void stall_totals_expose(const struct stall_totals *totals, struct buffer *out)
{
	expose(totals, "tracedd_stalls_total", "Stalls in the stall log.", false, out);
	expose(totals, "tracedd_stall_seconds_total", "How long those stalls lasted.", true, out);
}
