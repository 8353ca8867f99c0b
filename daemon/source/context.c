#include "daemon/source/context.h"

#include <stdarg.h>

#include "daemon/core/budget.h"

struct reader source_stored(const struct source_context *context)
{
	return context->startup ? context->startup->stored : reader_over(NULL, 0);
}

int source_charge(const struct source_context *context, uint64_t bytes, const char *what,
		  struct error *err)
{
	/* A budget that was lowered meanwhile must not cost a running session its history. */
	if (context->adopted && context->startup) {
		charge_force(context->charge, bytes);
		return 0;
	}
	return charge_add(context->charge, bytes, what, err);
}

void source_note(const struct source_context *context, const char *format, ...)
{
	char text[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	context->ops->note(context->userdata, text);
}

void source_add_gap(const struct source_context *context, enum chunk_kind kind, int32_t cpu,
		    const struct gap *gap)
{
	context->ops->add_gap(context->userdata, kind, cpu, gap);
}

int source_add_tasks(const struct source_context *context, const int32_t *tids, size_t n_tids,
		     struct error *err)
{
	return context->ops->add_tasks(context->userdata, tids, n_tids, err);
}

int source_save(const struct source_context *context, struct time_range range,
		Tracedd__Firing **firings, size_t n_firings, bool is_guests, struct error *err)
{
	return context->ops->save(context->userdata, range, firings, n_firings, is_guests, err);
}

int source_copy(const struct source_context *context, uint64_t from_ns, int fd, struct error *err)
{
	return context->ops->copy(context->userdata, from_ns, fd, false, err);
}

int source_copy_evidence(const struct source_context *context, uint64_t from_ns, int fd,
			 struct error *err)
{
	return context->ops->copy(context->userdata, from_ns, fd, true, err);
}
