/* Events as lines of text, like the kernel's, or of JSON. */
#pragma once

#include "client/events/event_namer.h"
#include "common/spans/span.h"
#include "common/trace/trace_file.h"

struct event_printer {
	const struct trace_file *file;
	bool json;
	struct buffer out; /* for the caller to print */
	struct buffer name;
	size_t next_reading; /* of the file's clock */
};

void event_printer_deinit(struct event_printer *printer);

/* JSON has a line for each event and nothing else, so there a gap is a warning on stderr. */
void event_printer_put(struct event_printer *printer, const struct stream_item *item,
		       struct event_owner owner);

/* The steps of the wall clock up to that time, like gaps. The other two do this themselves. */
void event_printer_put_steps(struct event_printer *printer, uint64_t ts_ns);

/* As a comment in the text. */
void event_printer_put_span(struct event_printer *printer, const struct span *span);
