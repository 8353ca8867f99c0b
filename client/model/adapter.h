/*
 * Turns a file's events into facts. This is the only place that knows tracepoints by name, and what
 * each kernel version means by them. Once made it is immutable, and any thread may use it.
 */
#pragma once

#include "client/model/fact.h"
#include "common/ftrace/event_cursor.h"
#include "common/trace/trace_file.h"

struct adapter;

_must_check_ int adapter_new(const struct trace_file *file, struct adapter **ret,
			     struct error *err);
void adapter_free(struct adapter *adapter);
DEFINE_CLEANUP(struct adapter *, adapter_free);

/* The kinds that the file's event types can give. It may still hold no such event. */
uint32_t adapter_kinds(const struct adapter *adapter);
enum fact_kind adapter_kind_of(const struct adapter *adapter, size_t type_index);

/* False if the event gives no fact of these kinds. */
bool adapter_read(const struct adapter *adapter, const struct event *event, uint32_t kinds,
		  struct fact *ret);

/* Each appends the name that the recording kernel had for a number. */
void adapter_name_syscall(const struct adapter *adapter, int64_t call, struct buffer *out);
void adapter_name_softirq(const struct adapter *adapter, uint32_t number, struct buffer *out);
