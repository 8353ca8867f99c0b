#include "client/events/event_printer.h"

#include <inttypes.h>

#include "client/base/scope.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/kernel/value_names.h"

#define UNKNOWN_COMM "<...>"
#define COMM_COLUMNS 16

/* More bits of common_flags. */
#define EVENT_IRQS_OFF 0x01
#define EVENT_NEED_RESCHED 0x04
#define EVENT_IN_NMI 0x40

void event_printer_deinit(struct event_printer *printer)
{
	buffer_deinit(&printer->out);
	buffer_deinit(&printer->name);
}

/* Leaves the symbolic reading of a field in printer->name. */
static bool find_name(struct event_printer *printer, const struct event *event, size_t field)
{
	buffer_clear(&printer->name);
	return event->type->fields[field].names &&
	       value_names_render_field(event, field, &printer->name);
}

static void put_json_value(struct json *json, const char *key, const struct value *value)
{
	if (value->kind == VALUE_INT) {
		json_int(json, key, value->i);
	} else if (value->kind == VALUE_UINT) {
		json_uint(json, key, value->u);
	} else if (value->kind == VALUE_TEXT) {
		json_text(json, key, value->data, value->n);
	} else {
		json_array(json, key);
		for (size_t i = 0; i < value->n; i++) {
			if (value->kind == VALUE_BYTES)
				json_uint(json, NULL, ((const uint8_t *)value->data)[i]);
			else if (value->kind == VALUE_INTS)
				json_int(json, NULL, ((const int64_t *)value->data)[i]);
			else if (value->kind == VALUE_UINTS)
				json_uint(json, NULL, ((const uint64_t *)value->data)[i]);
			else
				put_json_value(json, NULL, (const struct value *)value->data + i);
		}
		json_array_end(json);
	}
}

static void put_json(struct event_printer *printer, const struct event *event,
		     struct event_owner owner)
{
	const struct event_type *type = event->type;
	struct json json = { .out = &printer->out };
	json_object(&json, NULL);
	json_uint(&json, "ts", event->ts_ns);
	json_uint(&json, "cpu", event->cpu);
	json_int(&json, "tid", event->tid);
	if (event->tid == 0 || (owner.task && owner.task->pid))
		json_int(&json, "pid", owner.task ? owner.task->pid : 0);
	else
		json_null(&json, "pid");
	if (owner.task && owner.task->ns_pid)
		json_int(&json, "ns_pid", owner.task->ns_pid);
	if (owner.task && owner.task->ns_tid)
		json_int(&json, "ns_tid", owner.task->ns_tid);
	json_string(&json, "comm", owner.comm ? owner.comm : UNKNOWN_COMM);
	json_string(&json, "event", type->full_name);

	json_object(&json, "fields");
	for (size_t i = 0; i < type->n_fields; i++)
		put_json_value(&json, type->fields[i].name, &event->values[i]);
	json_object_end(&json);

	json_object(&json, "names");
	for (size_t i = 0; i < type->n_fields; i++)
		if (find_name(printer, event, i))
			json_text(&json, type->fields[i].name, printer->name.data,
				  printer->name.size);
	json_object_end(&json);
	json_object_end(&json);
	json_end_line(&json);
}

static void put_escaped(struct buffer *out, const char *text)
{
	text_put_escaped(out, text, strlen(text));
}

/* A file does not say which numbers are addresses, so their value and their field's name do. */
static void put_unsigned(struct buffer *out, const char *field, uint64_t value)
{
	static const char *const endings[] = { "addr", "address", "ptr", "flags", "mask", "args" };
	bool hex = value >> 56 == 0xff;
	array_foreach(ending, endings)
		hex = hex || (value > 9 && text_ends_with(field, *ending));
	if (hex)
		buffer_printf(out, "0x%" PRIx64, value);
	else
		buffer_printf(out, "%" PRIu64, value);
}

static void put_text_value(struct buffer *out, const char *field, const struct value *value)
{
	if (value->kind == VALUE_INT) {
		buffer_printf(out, "%" PRId64, value->i);
	} else if (value->kind == VALUE_UINT) {
		put_unsigned(out, field, value->u);
	} else if (value->kind == VALUE_TEXT) {
		const char *text = value->data;
		text_put_escaped(out, text, value->n - (value->n && text[value->n - 1] == '\n'));
	} else {
		buffer_put_text(out, "{");
		for (size_t i = 0; i < value->n; i++) {
			buffer_put_text(out, i ? "," : "");
			if (value->kind == VALUE_BYTES)
				buffer_printf(out, "0x%02x", ((const uint8_t *)value->data)[i]);
			else if (value->kind == VALUE_INTS)
				buffer_printf(out, "%" PRId64, ((const int64_t *)value->data)[i]);
			else if (value->kind == VALUE_UINTS)
				put_unsigned(out, field, ((const uint64_t *)value->data)[i]);
			else
				put_text_value(out, field, (const struct value *)value->data + i);
		}
		buffer_put_text(out, "}");
	}
}

/* The kernel's letters. */
static char context_letter(uint8_t flags)
{
	if (flags & EVENT_IN_NMI)
		return flags & EVENT_IN_HARDIRQ ? 'Z' : 'z';
	if (flags & EVENT_IN_HARDIRQ)
		return flags & EVENT_IN_SOFTIRQ ? 'H' : 'h';
	return flags & EVENT_IN_SOFTIRQ ? 's' : '.';
}

static void put_text(struct event_printer *printer, const struct event *event,
		     struct event_owner owner)
{
	struct buffer *out = &printer->out;
	const struct event_type *type = event->type;
	buffer_clear(&printer->name);
	put_escaped(&printer->name, owner.comm ? owner.comm : UNKNOWN_COMM);
	buffer_printf(out, "%*s-%-7d [%03u] %c%c%c%c %s: ", COMM_COLUMNS,
		      buffer_text(&printer->name), event->tid, event->cpu,
		      event->flags & EVENT_IRQS_OFF ? 'd' : '.',
		      event->flags & EVENT_NEED_RESCHED ? 'n' : '.', context_letter(event->flags),
		      ".123456789abcdef"[event->preempt_count & 0xf],
		      format_wall(printer->file, event->ts_ns).text);
	put_escaped(out, type->name);
	buffer_put_text(out, ":");

	for (size_t i = 0; i < type->n_fields; i++) {
		buffer_put_text(out, " ");
		put_escaped(out, type->fields[i].name);
		buffer_put_text(out, "=");
		if (find_name(printer, event, i) && printer->name.size > 0)
			text_put_escaped(out, printer->name.data, printer->name.size);
		else
			put_text_value(out, type->fields[i].name, &event->values[i]);
	}
	buffer_put_text(out, "\n");
}

void event_printer_put_steps(struct event_printer *printer, uint64_t ts_ns)
{
	struct clock_step step;
	while (wall_clock_next_step(trace_file_clock(printer->file), &printer->next_reading,
				    &step)) {
		if (step.at_ns > ts_ns) {
			printer->next_reading--;
			return;
		}
		if (printer->json)
			log_warning("%s", clock_step_describe(&step).text);
		else
			buffer_printf(&printer->out, "# %s\n", clock_step_describe(&step).text);
	}
}

void event_printer_put(struct event_printer *printer, const struct stream_item *item,
		       struct event_owner owner)
{
	if (item->event) {
		event_printer_put_steps(printer, item->event->ts_ns);
		(printer->json ? put_json : put_text)(printer, item->event, owner);
		return;
	}

	buffer_clear(&printer->name);
	gap_describe(printer->file, item->chunk, &printer->name);
	if (printer->json)
		log_warning("%s", buffer_text(&printer->name));
	else
		buffer_printf(&printer->out, "# gap: %s\n", buffer_text(&printer->name));
}

void event_printer_put_span(struct event_printer *printer, const struct span *span)
{
	struct buffer *out = &printer->out;
	event_printer_put_steps(printer, span->start_ns);
	buffer_printf(out, "# %s: %s in thread %d: ", span_kind_name(span->kind),
		      format_wall(printer->file, span->start_ns).text,
		      span->tid ? span->tid : span->pid);
	put_escaped(out, span->name);
	if (*span->id) {
		buffer_put_text(out, " id=");
		put_escaped(out, span->id);
	}
	if (span_has_duration(span))
		buffer_printf(out, " (%s%s)", format_time(span->end_ns - span->start_ns).text,
			      span->unfinished ? ", unfinished" : "");
	else if (span->kind != SPAN_INSTANT)
		buffer_printf(out, " = %g", span->value);
	buffer_put_text(out, "\n");
}
