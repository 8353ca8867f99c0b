/* Stacks as lines of text: folded, for flame graphs. */
#include <inttypes.h>

#include "client/model/query.h"
#include "common/base/text.h"

struct folded_line {
	const char *text;
	uint64_t weight;
};

static void put_name(struct buffer *out, const char *name)
{
	if (out->size > 0)
		buffer_put_text(out, ";");
	size_t start = out->size;
	text_put_escaped(out, name, strlen(name));
	for (size_t i = start; i < out->size; i++)
		if (out->data[i] == ';')
			out->data[i] = ':';
}

static void put_row(const struct stack_totals *totals, const struct stack_row *row,
		    struct buffer *out)
{
	const char *group = row->key.group->label;
	if (group[0])
		put_name(out, group);
	uint32_t frames[STACK_DEPTH_MAX];
	size_t n_frames = stack_totals_frames(totals, row->key.stack, frames);
	for (size_t i = 0; i < n_frames; i++)
		put_name(out, stack_totals_name(totals, frames[i]));
}

static int compare_lines(const void *left, const void *right)
{
	const struct folded_line *a = left, *b = right;
	return strcmp(a->text, b->text);
}

void stack_totals_put_folded(const struct stack_totals *totals, struct buffer *out)
{
	/* Rows that differ only in their offsets become one line. */
	_cleanup_(interner_deinit) struct interner texts = { 0 };
	_cleanup_buffer_ struct buffer text = { 0 };
	_cleanup_free_ struct folded_line *lines = calloc(totals->n_rows + 1, sizeof(*lines));
	out->failed |= !lines;
	for (size_t i = 0; i < totals->n_rows && !out->failed; i++) {
		const struct stack_row *row = &totals->rows[i];
		buffer_clear(&text);
		put_row(totals, row, &text);
		const struct interned *line = interner_add(&texts, text.data, text.size, NULL);
		out->failed |= !line || text.failed;
		if (line) {
			lines[line->id - 1].text = line->bytes;
			lines[line->id - 1].weight +=
				totals->kind == CHUNK_OFF_CPU ? row->weight : row->n_samples;
		}
	}
	if (out->failed)
		return;

	qsort(lines, texts.n_items, sizeof(*lines), compare_lines);
	uint64_t unit = totals->kind == CHUNK_OFF_CPU ? NS_PER_US : 1;
	for (size_t i = 0; i < texts.n_items; i++)
		buffer_printf(out, "%s %" PRIu64 "\n", lines[i].text,
			      (lines[i].weight + unit - 1) / unit);
}

int profile_folded(const struct report_request *request, struct symbolizer *symbolizer,
		   enum chunk_kind kind, struct buffer *out, struct error *err)
{
	_cleanup_stack_totals_ struct stack_totals totals = { 0 };
	int r = stack_totals_load(&totals, request, kind, request->by, symbolizer, err);
	if (r < 0)
		return r;
	stack_totals_put_folded(&totals, out);
	return out->failed ? error_no_memory(err) : 0;
}
