#include "client/events/event_selection.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "common/control/event_pattern.h"
#include "common/trace/event_stream.h"

#define SUGGESTION_DISTANCE_MAX 4

const struct option_row event_options[] = {
	{ .name = "event",
	  .letter = 'e',
	  .value = "EVENT",
	  .help = "Only these events: group/name, a group or a name, with globs and commas" },
	{ 0 },
};

static void warn_unmatched(const struct catalog *catalog, const char *pattern)
{
	const char *nearest = NULL;
	unsigned least = SUGGESTION_DISTANCE_MAX + 1;
	for (size_t i = 0; i < catalog_count(catalog); i++) {
		const struct event_type *type = catalog_type(catalog, i);
		unsigned distance = text_distance(pattern, strpbrk(pattern, "/:") ? type->full_name
										  : type->name);
		if (distance < least) {
			least = distance;
			nearest = type->full_name;
		}
	}
	if (nearest)
		log_warning("this trace has no event '%s'; did you mean %s?", pattern, nearest);
	else
		log_warning("this trace has no event '%s'; `tracectl info` lists them", pattern);
}

static void choose_matching(const struct catalog *catalog, const struct event_word *word,
			    bool *wanted)
{
	bool found = false;
	for (size_t i = 0; i < catalog_count(catalog); i++) {
		const struct event_type *type = catalog_type(catalog, i);
		if (event_word_matches(word, type->group, type->name))
			wanted[i] = found = true;
	}
	if (!found)
		warn_unmatched(catalog, word->text);
}

/* A heap array that says for each type whether it is wanted, or NULL. */
static bool *choose_types(const struct invocation *call, const struct catalog *catalog)
{
	bool *wanted = calloc(catalog_count(catalog) + 1, sizeof(*wanted));
	if (wanted && !invocation_option(call, event_options[0].name))
		memset(wanted, true, catalog_count(catalog));

	for (size_t i = 0; wanted && i < call->n_options; i++) {
		if (call->options[i].row != &event_options[0])
			continue;
		const char *pattern = call->options[i].value;
		for (struct event_word word; event_word_next(&pattern, &word);)
			choose_matching(catalog, &word, wanted);
	}
	return wanted;
}

static bool is_chosen(const struct scope *scope, const bool *wanted, const struct stream_item *item,
		      struct event_owner owner)
{
	const struct event *event = item->event;
	const struct chunk_info *chunk = item->chunk;
	if (!event)
		return chunk->kind == CHUNK_FTRACE &&
		       (chunk->cpu < 0 || cpu_set_has(&scope->cpus, (unsigned)chunk->cpu));
	return wanted[event->type->index] && cpu_set_has(&scope->cpus, event->cpu) &&
	       scope_has_task(scope, event->tid, owner.task, owner.comm, event->ts_ns);
}

int event_selection_visit(const struct invocation *call, const struct trace_file *file,
			  const struct scope *scope, struct event_visitor visitor,
			  struct error *err)
{
	_cleanup_free_ bool *wanted = choose_types(call, file->catalog);
	_cleanup_(event_namer_freep) struct event_namer *namer = event_namer_new(file->tasks);
	_cleanup_(event_stream_freep) struct event_stream *stream =
		event_stream_new(file, scope->range);
	if (!wanted || !namer || !stream)
		return error_no_memory(err);

	int r = 0;
	for (struct stream_item item; r >= 0 && (r = event_stream_next(stream, &item, err)) > 0;) {
		struct event_owner owner = event_namer_next(namer, &item);
		if (is_chosen(scope, wanted, &item, owner))
			r = visitor.visit(visitor.userdata, &item, owner, err);
	}
	return r;
}
