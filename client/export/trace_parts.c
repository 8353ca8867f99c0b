#include "client/export/trace_parts.h"

#include "client/base/clock_steps.h"
#include "client/base/scope_search.h"
#include "client/events/event_counts.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/base/wire.h"

void trace_parts_deinit(struct trace_parts *parts)
{
	for (size_t i = 0; i < parts->n_items; i++)
		trace_file_free(parts->items[i].file);
	free(parts->items);
	*parts = (struct trace_parts){ 0 };
}

/* A file that no session wrote is known by a hash of its header, which its copies then carry. */
static uint64_t session_key(const Tracedd__Header *header)
{
	if (header->session_id.len) {
		struct reader id = reader_over(header->session_id.data, header->session_id.len);
		uint64_t low = reader_u64(&id);
		return low ^ reader_u64(&id);
	}
	_cleanup_buffer_ struct buffer fields = { 0 };
	wire_put_fields(&fields, &header->base);
	return text_hash(fields.data, fields.size);
}

/* Takes the file. */
static int add_part(struct trace_parts *parts, struct trace_file *taken, struct error *err)
{
	_cleanup_(trace_file_freep) struct trace_file *file = taken;
	if (parts->n_items == TRACE_PARTS_MAX)
		return error_say(err, -E2BIG, "more than %d traces; merge them in several steps",
				 TRACE_PARTS_MAX);
	if (!array_reserve(parts->items, parts->capacity, parts->n_items + 1))
		return error_no_memory(err);

	clock_steps_warn(trace_file_clock(file), 0);
	struct trace_part part = { .file = file, .session = session_key(file->header) };
	/* Events whose types were lost must become gaps now, before they meet another file's types.
	 */
	_cleanup_(event_counts_deinit) struct event_counts counted = { 0 };
	int r = file->n_damaged ? event_counts_load(&counted, file, err) : 0;
	if (r >= 0)
		r = scope_init(&part.scope, &(struct invocation){ 0 }, file, err);
	if (r < 0)
		return r;
	file = NULL;
	parts->items[parts->n_items++] = part;
	return 0;
}

int trace_parts_add_file(struct trace_parts *parts, const char *path, const char *machine,
			 struct error *err)
{
	struct trace_file *first;
	int r = trace_file_open_machine(path, machine, &first, err);
	if (r < 0)
		return r;
	trace_file_warn(first, path);
	r = add_part(parts, first, err);

	for (uint32_t i = 1; r >= 0 && !machine && i < first->n_machines; i++) {
		struct trace_file *further;
		r = trace_file_open_sibling(first, i, &further, err);
		if (r < 0)
			return error_prefix(err, r, "%s", path);
		r = add_part(parts, further, err);
	}
	return r;
}

static uint64_t same_moment(const struct trace_file *from, uint64_t ts_ns,
			    const struct trace_file *to)
{
	return from == to ? ts_ns : trace_file_boot_ns(to, trace_file_realtime_ns(from, ts_ns));
}

static int narrow(struct trace_parts *parts, const struct invocation *call, struct error *err)
{
	/* The first machine began first, but another may have gone on for longer. */
	const struct trace_file *first = parts->items[0].file;
	struct trace_file all = *first;
	for (size_t i = 1; i < parts->n_items; i++) {
		const struct trace_file *file = parts->items[i].file;
		all.end_ns =
			MAX(all.end_ns, MIN(same_moment(file, file->end_ns, first), INT64_MAX));
	}
	struct scope scope;
	int r = scope_init(&scope, call, &all, err);
	if (r < 0)
		return r;
	for (size_t i = 0; i < parts->n_items; i++)
		scope_warn_if_empty(&scope, parts->items[i].file);

	size_t n_kept = 0;
	struct trace_part *items = parts->items;
	for (size_t i = 0; i < parts->n_items; i++) {
		struct time_range range = items[i].scope.range;
		if (invocation_option(call, "from"))
			range.from_ns = MAX(range.from_ns,
					    same_moment(first, scope.range.from_ns, items[i].file));
		if (invocation_option(call, "to"))
			range.to_ns = MIN(range.to_ns,
					  same_moment(first, scope.range.to_ns, items[i].file));
		items[i].scope = scope;
		items[i].scope.range = range;
	}
	for (size_t i = 0; i < parts->n_items; i++) {
		if (items[i].scope.range.from_ns < items[i].scope.range.to_ns)
			items[n_kept++] = items[i];
		else
			trace_file_free(items[i].file);
	}
	parts->n_items = n_kept;
	return n_kept ? 0 : error_say(err, -ERANGE, "no machine of the trace covers that time");
}

int trace_parts_select(struct trace_parts *parts, const struct invocation *call, struct error *err)
{
	const char *machine = invocation_option(call, "machine");
	int r = trace_parts_add_file(parts, call->operands[0], machine, err);
	return r < 0 ? r : narrow(parts, call, err);
}

static uint64_t start_realtime_ns(const struct trace_part *part)
{
	return trace_file_realtime_ns(part->file, part->scope.range.from_ns);
}

/* Among equals the longer comes first, and then the one that was named first. */
static int compare_starts(const struct trace_part *x, const struct trace_part *y, bool by_wall)
{
	uint64_t x_ns = by_wall ? start_realtime_ns(x) : x->scope.range.from_ns;
	uint64_t y_ns = by_wall ? start_realtime_ns(y) : y->scope.range.from_ns;
	if (x_ns != y_ns)
		return COMPARE(x_ns, y_ns);
	if (x->scope.range.to_ns != y->scope.range.to_ns)
		return COMPARE(y->scope.range.to_ns, x->scope.range.to_ns);
	return COMPARE(x->file->fd, y->file->fd);
}

static int compare_wall_starts(const void *a, const void *b)
{
	return compare_starts(a, b, true);
}

static int compare_places(const void *a, const void *b)
{
	const struct trace_part *x = a, *y = b;
	return x->machine != y->machine ? COMPARE(x->machine, y->machine)
					: compare_starts(x, y, false);
}

static bool same_boot(const struct trace_part *a, const struct trace_part *b)
{
	const Tracedd__Host *x = a->file->header->host, *y = b->file->header->host;
	return a->session == b->session || (*x->boot_id && text_equal(x->boot_id, y->boot_id) &&
					    text_equal(x->hostname, y->hostname));
}

/* Two sessions that ran at once saw the same events at slightly different times. */
static bool clash(const struct trace_part *a, const struct trace_part *b)
{
	return a->session != b->session &&
	       time_range_touches(a->scope.range, b->scope.range.from_ns, b->scope.range.to_ns - 1);
}

static uint32_t choose_machine(const struct trace_part *items, size_t index, uint32_t n_machines)
{
	const struct trace_part *part = &items[index];
	bool related[TRACE_MACHINES_MAX] = { 0 }, taken[TRACE_MACHINES_MAX] = { 0 };
	for (size_t i = 0; i < index; i++) {
		related[items[i].machine] |= same_boot(&items[i], part);
		taken[items[i].machine] |= clash(&items[i], part);
	}
	for (size_t i = 0; i < index; i++)
		if (items[i].session == part->session && !taken[items[i].machine])
			return items[i].machine;

	bool any_related = false;
	for (uint32_t machine = 0; machine < n_machines; machine++) {
		if (related[machine] && !taken[machine])
			return machine;
		any_related |= related[machine];
	}
	if (any_related)
		log_warning("two sessions on %s overlap in time; the later is shown as machine %u",
			    part->file->header->host->hostname, n_machines);
	return n_machines;
}

/* Its wall clock then reads as its boot clock. */
static bool lacks_wall_clock(const struct trace_part *part)
{
	return start_realtime_ns(part) == part->scope.range.from_ns;
}

int trace_parts_arrange(struct trace_parts *parts, struct error *err)
{
	qsort(parts->items, parts->n_items, sizeof(*parts->items), compare_wall_starts);
	if (lacks_wall_clock(&parts->items[0]) &&
	    !lacks_wall_clock(&parts->items[parts->n_items - 1]))
		log_warning("a trace has no wall clock, so it is placed in 1970, far from the "
			    "others; trace-cmd records one with --date");

	uint32_t n_machines = 0;
	for (size_t i = 0; i < parts->n_items; i++) {
		uint32_t machine = choose_machine(parts->items, i, n_machines);
		if (machine == TRACE_MACHINES_MAX)
			return error_say(err, -E2BIG, "one trace holds at most %d machines",
					 TRACE_MACHINES_MAX);
		parts->items[i].machine = machine;
		n_machines = MAX(n_machines, machine + 1);
	}
	qsort(parts->items, parts->n_items, sizeof(*parts->items), compare_places);
	return 0;
}

struct time_range trace_part_reach(const struct trace_part *part)
{
	struct time_range range = part->scope.range;
	return (struct time_range){
		.from_ns = range.from_ns <= part->file->start_ns ? 0 : range.from_ns,
		.to_ns = range.to_ns > part->file->end_ns ? UINT64_MAX : range.to_ns,
	};
}
