#include "client/model/query.h"

#include "common/base/text.h"
#include "common/spans/span_packets.h"
#include "common/trace/chunk_walk.h"

int spans_visit(const struct trace_file *file,
		int (*visit)(const struct span *span, void *userdata), void *userdata,
		struct error *err)
{
	_cleanup_(chunk_walk_deinit) struct chunk_walk walk = { file, CHUNK_SPANS, TIME_RANGE_ALL };
	int r = 0;
	while (r >= 0 && (r = chunk_walk_next(&walk, err)) > 0) {
		struct span_cursor cursor = { .packets = walk.packets };
		for (struct span span; r >= 0 && span_cursor_next(&cursor, &span);)
			r = visit(&span, userdata);
		walk.packets = cursor.packets;
	}
	return r == -ENOMEM ? error_no_memory(err) : r;
}

struct loading {
	struct span_list *list;
	struct time_range range;
};

static int keep_span(const struct span *span, void *userdata)
{
	const struct loading *loading = userdata;
	struct span_list *list = loading->list;
	if (span->end_ns < loading->range.from_ns || span->start_ns >= loading->range.to_ns)
		return 0;

	struct span kept = *span;
	kept.name = interner_text(&list->strings, span->name);
	kept.id = interner_text(&list->strings, span->id);
	kept.provider = interner_text(&list->strings, span->provider);
	kept.version = interner_text(&list->strings, span->version);
	if (!kept.name || !kept.id || !kept.provider || !kept.version ||
	    !array_reserve(list->spans, list->capacity, list->n_spans + 1))
		return -ENOMEM;
	list->spans[list->n_spans++] = kept;
	return 0;
}

static int compare_spans(const void *left, const void *right)
{
	const struct span *a = left, *b = right;
	if (a->start_ns != b->start_ns)
		return COMPARE(a->start_ns, b->start_ns);
	return a->end_ns != b->end_ns ? COMPARE(b->end_ns, a->end_ns) : COMPARE(a->tid, b->tid);
}

int span_list_load(struct span_list *list, const struct trace_file *file, struct time_range range,
		   struct error *err)
{
	int r = spans_visit(file, keep_span, &(struct loading){ list, range }, err);
	if (r >= 0 && list->n_spans > 0)
		qsort(list->spans, list->n_spans, sizeof(*list->spans), compare_spans);
	return r;
}

void span_list_deinit(struct span_list *list)
{
	free(list->spans);
	interner_deinit(&list->strings);
	*list = (struct span_list){ 0 };
}

struct counting {
	struct span_providers *providers;
	struct interner seen; /* a provider's id there is its index plus one */
};

static int count_span(const struct span *span, void *userdata)
{
	struct counting *counting = userdata;
	struct span_providers *all = counting->providers;
	if (span->kind == SPAN_DROPPED) {
		all->n_dropped += (uint64_t)MIN(MAX(span->value, 0), UINT32_MAX);
		return 0;
	}

	struct span_provider provider = { 0 };
	text_copy(provider.name, sizeof(provider.name), span->provider);
	text_copy(provider.version, sizeof(provider.version), span->version);
	bool is_new;
	const struct interned *item =
		interner_add(&counting->seen, &provider,
			     sizeof(provider.name) + sizeof(provider.version), &is_new);
	if (!item || !array_reserve(all->providers, all->capacity, item->id))
		return -ENOMEM;
	if (is_new)
		all->providers[all->n_providers++] = provider;
	all->providers[item->id - 1].n_spans++;
	return 0;
}

static int compare_providers(const void *left, const void *right)
{
	const struct span_provider *a = left, *b = right;
	return text_equal(a->name, b->name) ? strverscmp(a->version, b->version)
					    : strcmp(a->name, b->name);
}

int span_providers_load(struct span_providers *providers, const struct trace_file *file,
			struct error *err)
{
	struct counting counting = { .providers = providers };
	int r = spans_visit(file, count_span, &counting, err);
	interner_deinit(&counting.seen);
	if (r >= 0 && providers->n_providers > 0)
		qsort(providers->providers, providers->n_providers, sizeof(*providers->providers),
		      compare_providers);
	return r;
}

void span_providers_deinit(struct span_providers *providers)
{
	free(providers->providers);
	*providers = (struct span_providers){ 0 };
}
