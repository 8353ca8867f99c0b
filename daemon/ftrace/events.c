#include "daemon/ftrace/events.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/host/pid_namespace.h"
#include "daemon/core/outbox.h"
#include "daemon/drain/drain.h"
#include "daemon/ftrace/instance.h"
#include "daemon/ftrace/tracefs.h"
#include "daemon/probes/probes.h"
#include "daemon/source/event_set.h"

struct setup {
	const struct source_context *context;
	int fd;
	struct abi_history *abis;
	struct plan_set *plans;
	struct buffer text;
};

static int plan_event(struct setup *setup, const struct kernel_event *event,
		      const char *shown_group, struct error *err)
{
	char path[512];
	snprintf(path, sizeof(path), "events/%s/%s/format", event->group, event->name);
	_cleanup_(format_freep) struct format *format = NULL;
	int r = file_read(setup->fd, path, FORMAT_MAX_BYTES, &setup->text, err);
	if (r == 0)
		r = format_parse(shown_group, buffer_text(&setup->text), setup->text.size, &format,
				 err);
	if (r < 0)
		return r;
	return plan_set_add(setup->plans, format, event->selected ? 0 : PLAN_INCIDENTAL, err);
}

static void begin_clause(struct buffer *filter)
{
	buffer_put_text(filter, filter->size ? " && (" : "(");
}

static void add_cpus_clause(const struct cpu_set *cpus, struct buffer *filter)
{
	const char *separator = "";
	begin_clause(filter);
	cpu_set_foreach(cpu, cpus) {
		if (cpu == 0 || !cpu_set_has(cpus, cpu - 1))
			buffer_printf(filter, "%s(CPU >= %u", separator, cpu);
		if (!cpu_set_has(cpus, cpu + 1))
			buffer_printf(filter, " && CPU <= %u)", cpu);
		separator = " || ";
	}
	buffer_put_text(filter, ")");
}

/* Reading a system call's event takes system calls, and so does printing it. */
static bool can_feed_back(const struct source_context *context, const struct kernel_event *event)
{
	return !context->filter->is_narrowed && text_ends_with(event->group, "syscalls") &&
	       proc_shows_host_pids();
}

static void add_feedback_clause(const struct source_context *context, struct buffer *filter)
{
	const struct drain *drain = context->daemon->drain;
	begin_clause(filter);
	buffer_printf(filter, "common_pid != %d", getpid());
	for (unsigned i = 0; i < drain_n_threads(drain); i++)
		buffer_printf(filter, " && common_pid != %d", drain_thread_id(drain, i));
	if (context->startup->live_reader_pid)
		buffer_printf(filter, " && common_pid != %d", context->startup->live_reader_pid);
	buffer_put_text(filter, ")");
}

static int enable_event(struct setup *setup, const struct kernel_event *event, struct error *err)
{
	const struct source_context *context = setup->context;
	_cleanup_buffer_ struct buffer filter = { 0 };
	if (!event->is_lifetime && context->spec->cpus[0])
		add_cpus_clause(&context->cpus, &filter);
	if (can_feed_back(context, event))
		add_feedback_clause(context, &filter);

	if (event->filter && event->is_lifetime)
		source_note(context, "%s/%s is recorded without its filter, to keep names right",
			    event->group, event->name);
	else if (event->filter)
		buffer_printf(&filter, filter.size ? " && (%s)" : "%s", event->filter);

	if (filter.failed)
		return error_no_memory(err);
	return instance_enable_event(setup->fd, event->group, event->name, buffer_text(&filter),
				     err);
}

static int set_up_event(struct setup *setup, const struct kernel_event *event, struct error *err)
{
	/* The kernel writes these whether or not they are asked for. */
	bool is_built_in = text_equal(event->group, "ftrace");
	if (!event->selected && !is_built_in)
		return 0;
	if (is_built_in && event->filter && event->demanded)
		return error_say(err, -EINVAL, "the kernel cannot filter ftrace/%s", event->name);

	/* Enabling an event patches the kernel's code, and thousands can take a slow machine
	 * minutes. */
	outbox_feed_watchdog();

	struct error why;
	int r = plan_event(setup, event, event->group, &why);
	/* The filter against feedback names the daemon's threads, which a restart changes. */
	if (r == 0 && !is_built_in && event->writer != WRITER_BPF &&
	    (!setup->context->adopted || event->writer == WRITER_FTRACE_AFRESH ||
	     can_feed_back(setup->context, event)))
		r = enable_event(setup, event, &why);

	if (r == -ENOMEM || (r < 0 && event->demanded && !setup->context->adopted))
		return error_say(err, r, "%s", why.text);
	if (r < 0 && !is_built_in)
		source_note(setup->context, "%s/%s is not recorded: %s", event->group, event->name,
			    why.text);
	return 0;
}

static int set_up_probes(struct setup *setup, struct error *err)
{
	struct instance_name group = instance_name_of(setup->context->id);
	char path[96];
	snprintf(path, sizeof(path), "events/%s", group.text);
	_cleanup_(closedirp) DIR *dir = file_open_dir(setup->fd, path);
	if (!dir)
		return error_set(err, -errno, "listing the session's probes");

	for (struct dirent *entry; (entry = readdir(dir));) {
		if (entry->d_type != DT_DIR || entry->d_name[0] == '.')
			continue;
		struct kernel_event event = { group.text, entry->d_name, .selected = true };
		int r = plan_event(setup, &event, PROBES_GROUP_IN_TRACE, err);
		if (r == 0 && !setup->context->adopted)
			r = enable_event(setup, &event, err);
		if (r < 0)
			return r;
	}
	return 0;
}

static int set_up_all(struct setup *setup, struct error *err)
{
	const struct source_context *context = setup->context;
	int r = file_read(setup->fd, "events/header_page", FORMAT_MAX_BYTES, &setup->text, err);
	if (r == 0)
		r = plan_set_new(buffer_text(&setup->text), setup->text.size, context->catalog,
				 context->kernel, &setup->plans, err);
	if (r == 0)
		plan_set_use_abis(setup->plans, setup->abis);

	/*
	 * Those not asked for go last, to find the kernel's names loaded if any other needs them.
	 */
	const struct event_set *selection = context->startup->selection;
	for (size_t i = 0; r == 0 && i < selection->n_events; i++)
		if (selection->events[i].selected)
			r = set_up_event(setup, &selection->events[i], err);
	if (r == 0 && context->spec->n_kprobes + context->spec->n_uprobes > 0)
		r = set_up_probes(setup, err);
	for (size_t i = 0; r == 0 && i < selection->n_events; i++)
		if (!selection->events[i].selected)
			r = set_up_event(setup, &selection->events[i], err);
	return r;
}

int events_set_up(const struct source_context *context, int instance_fd, struct abi_history *abis,
		  struct plan_set **ret, struct error *err)
{
	struct setup setup = { .context = context, .fd = instance_fd, .abis = abis };
	int r = set_up_all(&setup, err);
	buffer_deinit(&setup.text);
	if (r < 0) {
		plan_set_free(setup.plans);
		return r;
	}
	*ret = setup.plans;
	return 0;
}
