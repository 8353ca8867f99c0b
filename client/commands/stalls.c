/* tracectl stalls: what stalled, from logs and traces. */
#include <poll.h>

#include "client/commands/remote.h"
#include "client/commands/stall_sources.h"
#include "client/html/page.h"
#include "client/html/stalls_block.h"
#include "client/stalls/for_daemon.h"
#include "client/stalls/listing.h"
#include "client/stalls/row_set.h"
#include "client/stalls/totals.h"
#include "client/symbols/symbolizer.h"
#include "common/base/log.h"
#include "common/base/text.h"

#define FOLLOW_INTERVAL_MS 500
/* While following, an id is remembered for at least this many further rows. */
#define RECENT_IDS 65536

struct run {
	struct stall_sources sources;
	struct row_search search;
	struct row_set set;
	struct listing listing;
	struct stall_totals totals;
	struct id_map recent[2]; /* the newer first */
	struct stalls_block *block; /* for --html */
	struct buffer page_data;
};

static void run_deinit(struct run *run)
{
	stall_sources_deinit(&run->sources);
	row_set_deinit(&run->set);
	listing_deinit(&run->listing);
	stall_totals_deinit(&run->totals);
	array_foreach(ids, run->recent)
		id_map_deinit(ids);
	stalls_block_free(run->block);
	buffer_deinit(&run->page_data);
}

static int gather(const struct stall_row *row, void *userdata, struct error *err)
{
	struct run *run = userdata;
	listing_measure(&run->listing, row);
	return row_set_add(row, &run->set, err);
}

static int print_unless_seen(const struct stall_row *row, void *userdata, struct error *err)
{
	struct run *run = userdata;
	uint64_t id = text_hash(row->id, strlen(row->id));
	if (id_map_get(&run->recent[0], id) || id_map_get(&run->recent[1], id))
		return 0;
	if (run->recent[0].n_used == RECENT_IDS) {
		id_map_deinit(&run->recent[1]);
		run->recent[1] = run->recent[0];
		run->recent[0] = (struct id_map){ 0 };
	}
	if (!id_map_put(&run->recent[0], id, run))
		return error_no_memory(err);
	if (run->listing.n_printed == 0)
		listing_measure(&run->listing, row);
	return listing_print(row, &run->listing, err);
}

/* Until a signal ends the program, or nobody reads its output. */
static int follow(struct run *run, struct error *err)
{
	if (run->sources.n_followed == 0 && !run->sources.is_of_daemon)
		return error_say(err, USAGE_ERROR, "--follow needs a log that is not compressed");

	run->sources.visit = print_unless_seen;
	int r = row_set_visit(&run->set, print_unless_seen, run, err);
	while (r >= 0 && (r = listing_flush(&run->listing, err)) >= 0) {
		if (poll(&(struct pollfd){ STDOUT_FILENO }, 1, FOLLOW_INTERVAL_MS) > 0)
			return 0;
		r = stall_sources_read_more(&run->sources, err);
	}
	return r;
}

/* A log cannot tell a name that is wrong from one that never stalled. */
static void tell_of_nothing(const struct run *run)
{
	const struct stall_sources *sources = &run->sources;
	_cleanup_buffer_ struct buffer miss = { 0 };
	bool is_missed = sources->n_logs + sources->n_traces > 0 &&
			 scope_search_tell(&run->search.search,
					   sources->n_logs ? "No victim in the log"
							   : "No thread in the trace",
					   &miss);
	if (!sources->call->json && (!is_missed || sources->n_logs))
		fputs(sources->call->n_operands ? "No stall was found.\n"
						: "No stall was logged.\n",
		      stderr);
	if (is_missed)
		log_warning("%s", buffer_text(&miss));
}

static int take_row(const struct stall_row *row, void *userdata, struct error *err)
{
	struct run *run = userdata;
	int r = run->block ? stalls_block_add(run->block, row, err) : 0;
	if (r < 0 || page_is_only_output(run->sources.call))
		return r;
	return run->totals.kind ? stall_totals_add(row, &run->totals, err)
				: listing_print(row, &run->listing, err);
}

/* One trace has its whole page, with the timeline. Anything else has the page of its rows. */
static int write_page(struct run *run, struct error *err)
{
	if (run->page_data.size == 0)
		stalls_block_put(run->block, run->sources.call, &run->page_data);
	return page_write(run->sources.call, &run->page_data, err);
}

static int print_all(struct run *run, struct error *err)
{
	const struct invocation *call = run->sources.call;
	if (!run->listing.has_rows)
		tell_of_nothing(run);
	int r = row_set_visit(&run->set, take_row, run, err);
	if (r >= 0 && run->block)
		r = write_page(run, err);
	if (r < 0 || page_is_only_output(call))
		return r;
	return run->totals.kind ? stall_totals_print(&run->totals, call->json, err)
				: listing_flush(&run->listing, err);
}

static int run_stalls(const struct invocation *call, struct error *err)
{
	if (call->host)
		return page_check_call(call, err) ?: remote_run(call, err);
	if (invocation_option(call, "for-daemon"))
		return stalls_explain_for_daemon(call, err);

	_cleanup_(run_deinit) struct run run = {
		.sources = { call, .visit = gather, .userdata = &run,
			     .follows = invocation_option(call, "follow") },
		.search.lock = PTHREAD_MUTEX_INITIALIZER,
		.set = ROW_SET_INIT,
		.listing.json = call->json,
	};
	const char *by = invocation_option(call, "by");
	if (by && run.sources.follows)
		return error_say(err, USAGE_ERROR, "give --by or --follow, not both");
	if (invocation_option(call, "html") && run.sources.follows)
		return error_say(err, USAGE_ERROR, "give --html or --follow, not both");
	if (invocation_option(call, "html") && !by)
		run.sources.page_data = &run.page_data;
	int r = by ? stall_totals_init(&run.totals, by, err) : 0;
	if (r >= 0 && invocation_option(call, "html"))
		r = stalls_block_new(&run.block, err);
	if (r >= 0)
		r = row_filter_init(&run.sources.filter, call, err);
	scope_search_init(&run.search.search, &run.sources.filter.scope);
	run.sources.filter.search = &run.search;
	if (r >= 0 && call->n_operands == 0)
		r = stall_sources_use_host_times(&run.sources, err)
			    ?: stall_sources_read_daemon(&run.sources, err);
	for (size_t i = 0; i < call->n_operands && r >= 0; i++)
		r = stall_sources_read_path(&run.sources, call->operands[i], err);
	if (r >= 0)
		r = run.sources.follows ? follow(&run, err) : print_all(&run, err);
	return r < 0 ? r : run.sources.n_unreadable ? EXIT_FAILED : EXIT_OK;
}

static const struct option_row stalls_options[] = {
	{ "min", 0, "TIME", "Only stalls this long or longer; in a trace, by default 250ms" },
	{ "by", 0, "GROUP",
	  "Add up by mechanism, unit, container, pod, namespace, culprit or host" },
	{ "follow", 'f', NULL, "Go on printing rows as they are logged" },
	HTML_OPTION_ROW,
	{ "for-daemon" },
	{ "usage-rows" },
	{ 0 },
};

const struct command command_stalls = {
	.name = "stalls",
	.operands = "[PATH...]",
	.help = "List what stalled, for how long, and why",
	.details = "Without PATH it reads this host's stall log. A PATH is a stall log (plain or\n"
		   "zstd), a trace, or a folder of them, from any number of hosts. Each stall is\n"
		   "shown once, the oldest first.\n\n"
		   "  tracectl stalls --from -12h\n"
		   "  tracectl stalls logs/ --unit api --by mechanism\n",
	.max_operands = SIZE_MAX,
	.takes_host = true,
	.options = { stalls_options, range_options, scope_options, symbol_options },
	.run = run_stalls,
};
