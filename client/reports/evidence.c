/* `report evidence`: the incidents and counters of --preset stalls. */
#include "client/model/evidence.h"

#include "client/model/model.h"
#include "client/reports/layout.h"
#include "client/reports/reports.h"
#include "common/base/clock.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

/* The readings of one thing that enclose the range, or a sum over the range. */
struct row {
	const char *name;
	const struct reading *first, *last;
	uint64_t rank, n, totals[3];
};

struct rows {
	struct row *items;
	size_t n, capacity;
	struct interner keys;
	bool failed;
};

static void rows_deinit(struct rows *rows)
{
	free(rows->items);
	interner_deinit(&rows->keys);
}

/* The row under that key, which begins at this reading if it is new. NULL when memory is out. */
static struct row *row_for(struct rows *rows, const char *key, const struct reading *reading)
{
	bool is_new = false;
	const struct interned *item = array_reserve(rows->items, rows->capacity, rows->n + 1)
					      ? interner_add(&rows->keys, key, strlen(key), &is_new)
					      : NULL;
	rows->failed |= !item;
	if (item && is_new)
		rows->items[rows->n++] = (struct row){ item->bytes, reading, reading };
	return item ? &rows->items[item->id - 1] : NULL;
}

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;
	return COMPARE(b->rank, a->rank) ?: strverscmp(a->name, b->name);
}

static size_t begin(struct section *section, const struct report_request *request,
		    const struct section_layout *layout, struct rows *rows)
{
	request->out->failed |= rows->failed;
	if (rows->n)
		qsort(rows->items, rows->n, sizeof(*rows->items), compare_rows);
	return section_begin(section, request, layout, BY_DEFAULT, rows->n);
}

/* A total that has fallen has begun anew. */
static uint64_t rise(uint64_t before, uint64_t after)
{
	return after >= before ? after - before : after;
}

#define RISE(row, member) rise((row)->first->member, (row)->last->member)

static void enclose(struct rows *rows, const struct series_list *list, struct time_range range)
{
	for (const struct series *series = list->items; series < list->items + list->n; series++) {
		struct row *row = row_for(rows, series->name, series_before(series, range.from_ns));
		if (row)
			row->last = series_after(series, range.to_ns);
	}
}

static void put_optional(struct table *table, void (*put)(struct table *, uint64_t), uint64_t value)
{
	if (value)
		put(table, value);
	else
		table_none(table);
}

static void put_thread(struct table *table, const struct report_request *request, int32_t tid,
		       uint64_t ts_ns)
{
	const struct thread *thread =
		tid ? threads_find(&request->model->threads, tid, ts_ns) : NULL;
	if (tid)
		table_id(table, tid);
	else
		table_none(table);
	table_text(table, thread ? thread_name(thread, ts_ns) : NULL);
}

static void put_incidents(const struct report_request *request, const struct evidence *evidence)
{
	static const char *const kinds[] = { "unknown",	       "cpu-throttled",	  "retransmit",
					     "syn-retransmit", "listen-overflow", "stopped",
					     "continued",      "frozen",	  "thawed",
					     "oom-kill" };
	static const struct column columns[] = {
		{ "FIRST", "first_ns" },   { "INCIDENT", "kind", true },
		{ "COUNT", "count" },	   { "TIME", "total_ns" },
		{ "TID", "tid" },	   { "COMM", "comm", true },
		{ NULL, "actor_tid" },	   { "BY", "actor_comm", true },
		{ "ON", "subject", true }, { 0 },
	};
	_cleanup_(rows_deinit) struct rows rows = { 0 };
	_cleanup_buffer_ struct buffer key = { 0 };
	for (size_t i = 0; i < evidence->incidents.n; i++) {
		const struct reading *reading = &evidence->incidents.items[i];
		const Tracedd__Incident *incident = reading->incident;
		buffer_clear(&key);
		buffer_printf(&key, "%d %d %d %s%s", incident->kind, incident->tid,
			      incident->actor_tid, incident->cgroup,
			      *incident->peer ? incident->peer : incident->local);
		struct row *row = time_range_has(request->scope.range, reading->ts_ns)
					  ? row_for(&rows, buffer_text(&key), reading)
					  : NULL;
		if (row) {
			row->rank = UINT64_MAX - row->first->ts_ns;
			row->n++;
			row->totals[0] += incident->duration_ns;
		}
	}

	struct section section;
	size_t n = begin(&section, request,
			 &(struct section_layout){ "Incidents", "incidents", columns }, &rows);
	for (const struct row *row = rows.items; n-- > 0; row++) {
		const Tracedd__Incident *incident = row->first->incident;
		section_moment(&section, row->first->ts_ns);
		table_text(&section.table,
			   kinds[(size_t)incident->kind < ARRAY_SIZE(kinds) ? incident->kind : 0]);
		table_count(&section.table, row->n);
		put_optional(&section.table, table_time, row->totals[0]);
		put_thread(&section.table, request, incident->tid, row->first->ts_ns);
		put_thread(&section.table, request, incident->actor_tid, row->first->ts_ns);
		table_text(&section.table, *incident->cgroup  ? incident->cgroup
					   : *incident->peer  ? incident->peer
					   : *incident->local ? incident->local
							      : NULL);
	}
	section_end(&section);
}

static const char *describe_io_limits(const Tracedd__CgroupReading *cgroup, struct buffer *text)
{
	static const char *const keys[] = { "rbps", "wbps", "riops", "wiops" };
	buffer_clear(text);
	for (size_t i = 0; i < cgroup->n_io; i++) {
		const Tracedd__CgroupIo *io = cgroup->io[i];
		const uint64_t limits[] = { io->max_read_bytes, io->max_written_bytes,
					    io->max_reads, io->max_writes };
		for (size_t j = 0; j < ARRAY_SIZE(limits); j++)
			if (limits[j])
				buffer_printf(text, "%s%s %s=%llu", text->size ? ", " : "",
					      io->disk, keys[j], (unsigned long long)limits[j]);
	}
	return text->size ? buffer_text(text) : NULL;
}

static void put_cgroups(const struct report_request *request, const struct evidence *evidence)
{
	static const struct column columns[] = {
		{ "CPU", "cpu_ns" },
		{ "QUOTA", "cpu_quota_percent" },
		{ "THROTTLED", "throttled_ns" },
		{ "MEMORY", "memory_bytes" },
		{ "HIGH", "memory_high_bytes" },
		{ "MAX", "memory_max_bytes" },
		{ "HITS", "memory_limit_hits" },
		{ "IO.MAX", "io_max", true },
		{ "CGROUP", "cgroup", true },
		{ 0 },
	};
	_cleanup_(rows_deinit) struct rows rows = { 0 };
	enclose(&rows, &evidence->cgroups, request->scope.range);
	for (size_t i = 0; i < rows.n; i++)
		rows.items[i].rank = RISE(&rows.items[i], cgroup->cpu_usage_ns) +
				     RISE(&rows.items[i], cgroup->cpu_throttled_ns);

	_cleanup_buffer_ struct buffer text = { 0 };
	struct section section;
	struct table *table = &section.table;
	size_t n = begin(&section, request,
			 &(struct section_layout){ "Cgroups", "cgroups", columns }, &rows);
	for (const struct row *row = rows.items; n-- > 0; row++) {
		const Tracedd__CgroupReading *cgroup = row->last->cgroup;
		table_time(table, RISE(row, cgroup->cpu_usage_ns));
		if (cgroup->cpu_period_ns)
			table_percent(table, cgroup->cpu_quota_ns, cgroup->cpu_period_ns);
		else
			table_none(table);
		table_time(table, RISE(row, cgroup->cpu_throttled_ns));
		put_optional(table, table_size, cgroup->memory_bytes);
		put_optional(table, table_size, cgroup->memory_high_bytes);
		put_optional(table, table_size, cgroup->memory_max_bytes);
		table_count(table, RISE(row, cgroup->memory_high_events) +
					   RISE(row, cgroup->memory_max_events));
		table_text(table, describe_io_limits(cgroup, &text));
		table_text(table, row->name);
	}
	section_end(&section);
}

static void put_disks(const struct report_request *request, const struct evidence *evidence)
{
	static const struct column columns[] = {
		{ "DISK", "disk", true },
		{ "BUSY", "busy_ns" },
		{ "READ", "read_bytes" },
		{ "WRITTEN", "written_bytes" },
		{ 0 },
	};
	_cleanup_(rows_deinit) struct rows rows = { 0 };
	enclose(&rows, &evidence->disks, request->scope.range);
	for (size_t i = 0; i < rows.n; i++)
		rows.items[i].rank = RISE(&rows.items[i], disk->busy_ns);

	struct section section;
	size_t n = begin(&section, request, &(struct section_layout){ "Disks", "disks", columns },
			 &rows);
	for (const struct row *row = rows.items; n-- > 0; row++) {
		table_text(&section.table, row->name);
		table_time(&section.table, row->rank);
		table_size(&section.table, RISE(row, disk->read_bytes));
		table_size(&section.table, RISE(row, disk->written_bytes));
	}
	section_end(&section);
}

static void add_disk_user(struct rows *rows, const struct reading *reading)
{
	const Tracedd__DiskUser *user = reading->disk_user;
	char key[128];
	snprintf(key, sizeof(key), "%d %s", user->pid, user->disk);
	struct row *row = row_for(rows, key, reading);
	if (!row)
		return;
	row->last = reading;
	row->totals[0] += user->read_bytes;
	row->totals[1] += user->written_bytes;
	row->totals[2] += user->dirtied_bytes;
	row->rank = row->totals[0] + row->totals[1] + row->totals[2];
}

static void put_disk_users(const struct report_request *request, const struct evidence *evidence)
{
	static const struct column columns[] = {
		{ "DISK", "disk", true },
		{ "PID", "pid" },
		{ "COMM", "comm", true },
		{ "READ", "read_bytes" },
		{ "WRITTEN", "written_bytes" },
		{ "DIRTIED", "dirtied_bytes" },
		{ 0 },
	};
	_cleanup_(rows_deinit) struct rows rows = { 0 };
	for (size_t i = 0; i < evidence->disk_users.n; i++) {
		const struct series *disk = &evidence->disk_users.items[i];
		for (const struct reading *use = disk->items; use < disk->items + disk->n; use++)
			if (time_range_touches(request->scope.range, use->previous_ns, use->ts_ns))
				add_disk_user(&rows, use);
	}

	struct section section;
	size_t n = begin(&section, request,
			 &(struct section_layout){ "Who used them", "disk_users", columns }, &rows);
	for (const struct row *row = rows.items; n-- > 0; row++) {
		table_text(&section.table, row->first->disk_user->disk);
		put_thread(&section.table, request, row->last->disk_user->pid, row->last->ts_ns);
		array_foreach(bytes, row->totals)
			table_size(&section.table, *bytes);
	}
	section_end(&section);
}

static void put_cpus(const struct report_request *request, const struct evidence *evidence)
{
	static const struct column columns[] = {
		{ "CPU", "cpu" },	 { "IRQ", "irq_ns" },	    { "SOFTIRQ", "softirq_ns" },
		{ "STEAL", "steal_ns" }, { "IOWAIT", "iowait_ns" }, { 0 },
	};
	_cleanup_(rows_deinit) struct rows rows = { 0 };
	enclose(&rows, &evidence->cpus, request->scope.range);
	struct section section;
	size_t n = begin(&section, request, &(struct section_layout){ "CPUs", "cpus", columns },
			 &rows);
	for (const struct row *row = rows.items; n-- > 0; row++) {
		table_id(&section.table, strtol(row->name, NULL, 10));
		table_time(&section.table, RISE(row, cpu->irq_ns));
		table_time(&section.table, RISE(row, cpu->softirq_ns));
		table_time(&section.table, RISE(row, cpu->steal_ns));
		/* The kernel's own count of this may fall. */
		table_time(&section.table,
			   clock_minus(row->last->cpu->iowait_ns, row->first->cpu->iowait_ns));
	}
	section_end(&section);
}

static void put_pressure(const struct report_request *request, const struct evidence *evidence)
{
	static const char *const resources[] = { "cpu", "io", "memory" };
	static const struct column columns[] = { { "RESOURCE", "resource", true },
						 { "SOME", "some_ns" },
						 { "FULL", "full_ns" },
						 { 0 } };
	struct row row = { NULL, series_before(&evidence->host, request->scope.range.from_ns),
			   series_after(&evidence->host, request->scope.range.to_ns) };
	bool has_any = row.last && row.last->host->pressure_ns[PRESSURE_CPU_SOME];
	struct section section;
	size_t n = section_begin(&section, request,
				 &(struct section_layout){ "Pressure", "pressure", columns },
				 BY_DEFAULT, has_any ? ARRAY_SIZE(resources) : 0);
	for (size_t i = 0; has_any && i < MIN(n, ARRAY_SIZE(resources)); i++) {
		table_text(&section.table, resources[i]);
		table_time(&section.table, RISE(&row, host->pressure_ns[2 * i]));
		table_time(&section.table, RISE(&row, host->pressure_ns[2 * i + 1]));
	}
	section_end(&section);
}

static void put_skipped(const struct report_request *request, const struct evidence *evidence)
{
	struct {
		const char *key, *words;
		uint64_t n;
	} counts[] = {
		{ "long_suspect_sleeps", "long sleeps that were not idleness" },
		{ "long_ordinary_sleeps", "long sleeps that looked like idleness" },
		{ "short_sleeps", "samples of short sleeps" },
		{ "incidents", "incidents" },
		{ "cgroup_readings", "readings of cgroups" },
		{ "disk_requests", "uses of a disk" },
	};
	for (size_t i = 0; i < evidence->skips.n; i++) {
		const struct reading *reading = &evidence->skips.items[i];
		if (!time_range_touches(request->scope.range, reading->previous_ns, reading->ts_ns))
			continue;
		counts[0].n += reading->skipped->long_suspect_sleeps;
		counts[1].n += reading->skipped->long_ordinary_sleeps;
		counts[2].n += reading->skipped->short_sleeps;
		counts[3].n += reading->skipped->incidents;
		counts[4].n += reading->skipped->cgroup_readings;
		counts[5].n += reading->skipped->disk_requests;
	}

	if (request->json)
		json_object(request->json, "skipped");
	array_foreach(count, counts) {
		if (request->json)
			json_uint(request->json, count->key, count->n);
		if (count->n)
			sentences_add(request->notes,
				      "To stay within its budget, the recorder skipped %s %s.",
				      format_count(count->n).text, count->words);
	}
	if (request->json)
		json_object_end(request->json);
}

int report_evidence(const struct report_request *request, struct error *err)
{
	if (request->by != BY_DEFAULT || scope_narrows_tasks(&request->scope))
		return error_say(
			err, USAGE_ERROR,
			"this report is about the whole machine; only --from and --to narrow it");
	_cleanup_(evidence_freep) struct evidence *evidence = NULL;
	int r = evidence_load(request->file, request->scope.range, request->n_threads, &evidence,
			      err);
	if (r < 0)
		return r;

	put_incidents(request, evidence);
	put_cgroups(request, evidence);
	put_disks(request, evidence);
	put_disk_users(request, evidence);
	put_cpus(request, evidence);
	put_pressure(request, evidence);
	put_skipped(request, evidence);
	if (!evidence->has_preset)
		request_note_nothing(request, "incidents, cgroups or disks", "stalls");
	return 0;
}
