#include "client/explain/explanation.h"

#include "client/base/scope_search.h"
#include "client/explain/advice.h"
#include "client/explain/oom_kills.h"
#include "client/explain/samples.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

/* A mechanism with less of the stall than these is not surely, or not likely, its cause. */
#define CERTAIN_PERCENT 60
#define LIKELY_PERCENT 40

void explanation_deinit(struct explanation *why)
{
	array_foreach(link, why->links) {
		buffer_deinit(&link->stack);
		buffer_deinit(&link->waker_stack);
		buffer_deinit(&link->hot_stack);
		buffer_deinit(&link->holder_stack);
	}
	chain_deinit(&why->chain);
	timeline_deinit(&why->timeline);
	buffer_deinit(&why->summary);
	buffer_deinit(&why->advice);
	sentences_deinit(&why->headline);
	sentences_deinit(&why->story);
}

static void write_advice(struct explanation *why)
{
	const struct finding *verdict = why->verdict;
	const struct mechanism_row *row = &mechanisms[verdict->mechanism];
	const struct thread *victim = row->role ? why->stall.thread : verdict->link->thread;
	advice_put(verdict, victim, why->stall.range.to_ns, &why->advice);
}

static void write_summary(struct explanation *why, const struct trace_file *file)
{
	static const char *const hedges[] = { "possibly ", "most likely ", "" };
	const struct stall *stall = &why->stall;
	const struct finding *verdict = why->verdict;
	const struct mechanism_row *row = &mechanisms[verdict->mechanism];
	struct buffer *out = &why->summary;

	struct wall_text began = format_wall(file, stall->range.from_ns);
	if (has_wall_clock(file) && range_ns(stall->range) >= NS_PER_S)
		began.text[strcspn(began.text, ".")] = '\0';
	advice_put_owner(stall->thread, NULL, stall->range.to_ns, out);
	buffer_printf(out, " %s for %s%s at %s, ",
		      stall->is_span	   ? "was in that span"
		      : stall->is_doubtful ? "seems to have stalled"
					   : "stalled",
		      stall->is_open ? "at least " : "", format_time(range_ns(stall->range)).text,
		      began.text);
	/* At the end of a chain the mechanism is another thread's, unless it is the wait for that.
	 */
	const struct thread *sufferer = verdict->link->thread;
	if (sufferer != stall->thread && !row->role) {
		buffer_put_text(out, "waiting for ");
		buffer_put_text(out, thread_describe(sufferer, verdict->link->range.to_ns).text);
		buffer_put_text(out, ", which was ");
		if (text_after(row->phrase, "while") || text_after(row->phrase, "for"))
			buffer_put_text(out, "delayed ");
	}
	buffer_printf(out, "%s%s", verdict->mechanism ? hedges[why->confidence] : "", row->phrase);
	if (*verdict->object) {
		buffer_printf(out, "%s ", row->before_object);
		advice_put_object(verdict->object, sufferer, verdict->link->range.to_ns, out);
	}
	buffer_put_text(out, ".");
	sentences_add(&why->headline, "%s%s%s", buffer_text(out), *verdict->blame ? " " : "",
		      verdict->blame);
}

static void tell_link(struct explanation *why, const struct link *link)
{
	const struct step *step = &link->waited;
	const struct stack_set *set = &why->timeline.evidence->set;
	const char *call = step->sleep ? stack_set_text(set, step->sleep->syscall) : NULL;
	_cleanup_buffer_ struct buffer text = { 0 };
	if (link->n_waits > 1)
		buffer_printf(&text, "In the longest of %s sleeps, ",
			      format_count(link->n_waits).text);
	buffer_printf(&text, "%s was asleep for %s%s%s",
		      thread_describe(link->parent->thread, link->range.to_ns).text,
		      format_time(step_ns(step)).text, call ? " in " : "", call ?: "");
	sentences_add(&why->story,
		      step->is_inferred ? "%s, waiting for %s." : "%s, until %s woke it.",
		      buffer_text(&text), thread_describe(link->thread, link->range.to_ns).text);
}

/* Measures the links that lead to the verdict, and whoever held the last one's CPU. */
static int show_links(struct explanation *why, struct error *err)
{
	const struct link *last = why->verdict->link;
	why->n_links = last->depth + 1;
	struct activity measured[CHAIN_LINKS_MAX + RIVALS_MAX] = { 0 };
	for (const struct link *link = last; link; link = link->parent) {
		struct shown_link *shown = &why->links[link->depth];
		const struct stack_sample *sleep =
			link == last ? link->sleep : why->links[link->depth + 1].link->waited.sleep;
		shown->link = link;
		struct stack_sample named = sample_named(&why->chain, sleep);
		stack_put_names(&why->chain, named.stack, &shown->stack);
		stack_put_names(&why->chain, named.waker_stack, &shown->waker_stack);
		stack_put_names(&why->chain, link->hot_stack, &shown->hot_stack);
		stack_put_names(&why->chain, link->holder_stack, &shown->holder_stack);
		measured[link->depth] =
			(struct activity){ link->thread, link->range, why->stall.range };
	}
	for (size_t i = 1; i < why->n_links; i++)
		tell_link(why, why->links[i].link);

	const struct holders *holders = &last->holders;
	for (size_t i = 0; i < MIN(holders->n_top, RIVALS_MAX); i++)
		if (holders->top[i].thread->traced && why->verdict->mechanism == MECHANISM_CPU &&
		    (i == 0 || percent(holders->top[i].held_ns, holders->waited_ns) >= 5))
			measured[why->n_links + why->n_rivals++] =
				(struct activity){ holders->top[i].thread, why->stall.range,
						   why->stall.range };

	int r = activities_measure(why->timeline.model, measured, why->n_links + why->n_rivals,
				   err);
	for (size_t i = 0; i < why->n_links; i++)
		why->links[i].activity = measured[i];
	for (size_t i = 0; i < why->n_rivals; i++)
		why->rivals[i] = measured[why->n_links + i];
	return r;
}

/* A trace that lacks the events never gives an all-clear. */
static void tell_no_stall(struct explanation *why, const struct report_request *request)
{
	struct model *model = request->model;
	const struct stall *stall = &why->stall;
	uint64_t gap_ns = gaps_total_ns(&model->gaps, stall->searched);
	if (!model_knows(model, FACT_BIT(FACT_SWITCH)) ||
	    !model_knows(model, FACT_BIT(FACT_WAKE))) {
		buffer_put_text(&why->summary, "This trace cannot show whether anything stalled.");
		chain_need(&why->chain, "find stalls", "--preset sched");
	} else if (stall->n_searched == 0) {
		if (!scope_tell_if_empty(&request->scope, request->file, &why->summary))
			buffer_put_text(
				&why->summary,
				scope_narrows_tasks(&request->scope)
					? "No thread in the trace fits the scope at that time, or "
					  "ran near "
					  "it. `tracectl report sched` lists those that did."
					: "The trace shows no thread at that time.");
	} else {
		buffer_printf(&why->summary, "No %s of %s or more was found%s.",
			      why->timeline.evidence->has_preset ? "stall"
								 : "wait for a CPU or a disk",
			      format_time(why->timeline.min_stall_ns).text,
			      gap_ns ? " in what was recorded" : "");
		if (!why->timeline.evidence->has_preset)
			chain_need(&why->chain, "tell other stalls from idleness",
				   "--preset stalls");
	}
	sentences_add(&why->headline, "%s", buffer_text(&why->summary));
	const struct series *skips = &why->timeline.evidence->skips;
	items_foreach(item, skips->items, skips->n)
		if (item->skipped->long_suspect_sleeps &&
		    time_range_touches(stall->searched, item->previous_ns, item->ts_ns))
			sentences_add(&why->headline, "Some long sleeps were past the recorder's "
						      "budget, which may hide one.");
	if (gap_ns)
		sentences_add(&why->headline,
			      "Events are missing for %s of that time, which may hide one.",
			      format_time(gap_ns).text);
}

int explanation_conclude(struct explanation *why, struct error *err)
{
	const struct report_request *request = why->chain.request;
	const struct evidence *evidence = why->chain.timeline->evidence;
	const Tracedd__StackSource *source = evidence->sample_source ?: evidence->sleep_source;
	if (request->symbolizer && source)
		symbolizer_add_store(request->symbolizer, source->binary_store);
	int r = chain_follow(&why->chain, why->stall.thread, why->stall.range, err);
	if (r < 0)
		return r;
	if (!model_knows(request->model, FACT_BIT(FACT_SWITCH)))
		chain_need(&why->chain, "see where that time went", "--preset sched");

	why->verdict = why->chain.findings.items;
	unsigned share = percent(why->verdict->mechanism_ns, range_ns(why->stall.range));
	enum confidence most = CONFIDENCE_CERTAIN;
	if (share < LIKELY_PERCENT || why->stall.is_doubtful)
		most = CONFIDENCE_POSSIBLE;
	else if (share < CERTAIN_PERCENT)
		most = CONFIDENCE_LIKELY;
	why->confidence = MIN(why->verdict->confidence, most);
	write_summary(why, request->file);
	write_advice(why);
	return 0;
}

struct kill_telling {
	struct explanation *why;
	uint64_t focus_ns, nearest_off_ns;
	size_t nearest, first_told, n_passed;
};

static int count_kill(const struct oom_kill *kill, void *userdata)
{
	struct kill_telling *telling = userdata;
	uint64_t off_ns = MAX(kill->ts_ns, telling->focus_ns) - MIN(kill->ts_ns, telling->focus_ns);
	if (off_ns < telling->nearest_off_ns) {
		telling->nearest_off_ns = off_ns;
		telling->nearest = telling->why->n_kills;
	}
	telling->why->n_kills++;
	return 0;
}

static int tell_kill(const struct oom_kill *kill, void *userdata)
{
	struct kill_telling *telling = userdata;
	struct explanation *why = telling->why;
	size_t place = telling->n_passed++;
	if (place < telling->first_told || place >= telling->first_told + KILLS_TOLD_MAX)
		return 0;
	_cleanup_buffer_ struct buffer how = { 0 };
	oom_kill_describe(kill,
			  !kill->culprit ? ""
			  : kill->culprit == kill->victim
				  ? "it"
				  : thread_describe(kill->culprit, kill->ts_ns).text,
			  &how);
	sentences_add(&why->headline, "At %s, %s was %s.",
		      format_wall(why->chain.request->file, kill->ts_ns).text,
		      thread_describe(kill->victim, kill->ts_ns).text, buffer_text(&how));
	return 0;
}

/* The one nearest to the stall's end, or else to the time asked for, and its neighbours. */
static int tell_kills(struct explanation *why, const struct scope *scope, struct error *err)
{
	const struct stall *stall = &why->stall;
	uint64_t middle_ns = stall->searched.from_ns + range_ns(stall->searched) / 2;
	struct kill_telling telling = { why, stall->thread ? stall->range.to_ns : middle_ns,
					UINT64_MAX };
	int r = oom_kills_visit(&why->timeline, scope, count_kill, &telling, err);
	size_t n_untold = why->n_kills - MIN(why->n_kills, KILLS_TOLD_MAX);
	telling.first_told = MIN(telling.nearest - (telling.nearest > 0), n_untold);
	if (r >= 0)
		r = oom_kills_visit(&why->timeline, scope, tell_kill, &telling, err);
	if (n_untold)
		sentences_add(&why->headline, "`tracectl stalls` lists %s more around then.",
			      format_count(n_untold).text);
	return r;
}

int explanation_make(struct explanation *why, const struct report_request *request,
		     struct error *err)
{
	why->chain = (struct chain){ request, &why->timeline };
	int r = stall_choose(request, &why->timeline, &why->stall, err);
	if (r >= 0 && !why->stall.thread)
		tell_no_stall(why, request);
	else if (r >= 0 && (r = explanation_conclude(why, err)) >= 0)
		r = show_links(why, err);
	if (r >= 0)
		r = tell_kills(why, &request->scope, err);
	return r >= 0 && why->timeline.failed ? error_no_memory(err) : r;
}
