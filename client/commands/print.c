/* tracectl print */
#include "client/base/scope_search.h"
#include "client/events/event_printer.h"
#include "client/events/event_selection.h"
#include "client/model/query.h"
#include "common/base/log.h"

#define PRINT_BYTES (64 * KIB)
/* Spans are filed by their ends, so showing them at their starts means holding them all. */
#define SPANS_MAX 1000000

struct printing {
	struct trace_file *file;
	struct scope scope;
	struct event_printer printer;
	struct span_list spans;
	size_t n_spans_passed;
};

static void printing_deinit(struct printing *printing)
{
	span_list_deinit(&printing->spans);
	event_printer_deinit(&printing->printer);
	trace_file_free(printing->file);
}

static int print_if_full(struct buffer *out, struct error *err)
{
	return out->size < PRINT_BYTES && !out->failed ? 0 : command_print(out, err);
}

static int print_spans_until(struct printing *printing, uint64_t ts_ns, struct error *err)
{
	int r = 0;
	for (; r >= 0 && printing->n_spans_passed < printing->spans.n_spans;
	     printing->n_spans_passed++) {
		const struct span *span = &printing->spans.spans[printing->n_spans_passed];
		if (span->start_ns > ts_ns)
			break;
		int32_t tid = span->tid ? span->tid : span->pid;
		const struct task *task =
			task_table_find(printing->file->tasks, tid, span->start_ns);
		if (scope_has_task(&printing->scope, tid, task, NULL, span->start_ns))
			event_printer_put_span(&printing->printer, span);
		r = print_if_full(&printing->printer.out, err);
	}
	return r;
}

static int print_item(void *userdata, const struct stream_item *item, struct event_owner owner,
		      struct error *err)
{
	struct printing *printing = userdata;
	int r = print_spans_until(printing,
				  item->event ? item->event->ts_ns : item->chunk->gap.from_ns, err);
	if (r < 0)
		return r;
	event_printer_put(&printing->printer, item, owner);
	return print_if_full(&printing->printer.out, err);
}

static int load_spans(struct printing *printing, const struct invocation *call, struct error *err)
{
	if (call->json || invocation_option(call, "event"))
		return 0;
	if (printing->file->totals.n_spans <= SPANS_MAX)
		return span_list_load(&printing->spans, printing->file, printing->scope.range, err);
	log_warning("there are too many spans to show here; see `tracectl report spans`");
	return 0;
}

static int run_print(const struct invocation *call, struct error *err)
{
	_cleanup_(printing_deinit) struct printing printing = { .printer.json = call->json };
	int r = scope_open_file(call, &printing.file, err);
	if (r < 0)
		return r;
	printing.printer.file = printing.file;

	struct event_visitor visitor = { print_item, &printing };
	r = scope_init(&printing.scope, call, printing.file, err);
	if (r < 0)
		return r;
	scope_warn_if_empty(&printing.scope, printing.file);
	r = load_spans(&printing, call, err);
	if (r >= 0)
		r = event_selection_visit(call, printing.file, &printing.scope, visitor, err);
	if (r >= 0)
		r = print_spans_until(&printing, UINT64_MAX, err);
	if (r >= 0) {
		event_printer_put_steps(&printing.printer, printing.scope.range.to_ns);
		r = command_print(&printing.printer.out, err);
	}
	trace_file_apply_damage(printing.file);
	if (r >= 0 && printing.file->n_damaged)
		return error_say(err, -EBADMSG, "%s is damaged; only its sound parts were printed",
				 call->operands[0]);
	return r;
}

const struct command command_print_events = {
	.name = "print",
	.operands = "FILE",
	.help = "Print the events of a trace, in time order",
	.min_operands = 1,
	.max_operands = 1,
	.options = { event_options, range_options, scope_options, machine_options },
	.run = run_print,
};
