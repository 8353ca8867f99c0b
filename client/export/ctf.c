#include "client/export/ctf.h"

#include <inttypes.h>

#include "client/events/event_selection.h"
#include "client/export/ctf_class.h"
#include "client/export/ctf_stream.h"
#include "client/model/query.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

/* LTTng's `status` of a thread whose state is not known. */
#define STATUS_UNNAMED 0

static const char fixed_classes[] = "\nevent {\n"
				    "\tname = \"lttng_statedump_process_state\";\n"
				    "\tid = 0;\n"
				    "\tstream_id = 0;\n"
				    "\tfields := struct {\n"
				    "\t\tint32_t _tid;\n"
				    "\t\tint32_t _pid;\n"
				    "\t\tint32_t _ppid;\n"
				    "\t\tstring _name;\n"
				    "\t\tint32_t _status;\n"
				    "\t};\n"
				    "};\n"
				    "\nevent {\n"
				    "\tname = \"tracedd_span\";\n"
				    "\tid = 0;\n"
				    "\tstream_id = 1;\n"
				    "\tfields := struct {\n"
				    "\t\tstring _provider;\n"
				    "\t\tstring _kind;\n"
				    "\t\tstring _name;\n"
				    "\t\tstring _request_id;\n"
				    "\t\tuint64_t _start_ns;\n"
				    "\t\tuint64_t _end_ns;\n"
				    "\t\treal_t _value;\n"
				    "\t\tuint8_t _unfinished;\n"
				    "\t};\n"
				    "};\n";

struct ctf {
	const struct trace_file *file;
	const struct scope *scope;
	char *temporary_path; /* until it is published */
	int dir_fd;
	struct ctf_classes classes;
	struct ctf_stream *cpus; /* CPUS_MAX of them, and then the spans' */
	struct cpu_set used;
	uint64_t n_events, n_spans, n_repaired;
	int result;
	struct error *err;
};

static void ctf_deinit(struct ctf *ctf)
{
	if (ctf->temporary_path) {
		_cleanup_(closedirp) DIR *dir = file_open_dir(ctf->dir_fd, ".");
		for (struct dirent *entry; dir && (entry = readdir(dir));)
			unlinkat(ctf->dir_fd, entry->d_name, 0);
		rmdir(ctf->temporary_path);
		free(ctf->temporary_path);
	}
	for (size_t i = 0; ctf->cpus && i <= CPUS_MAX; i++)
		ctf_stream_deinit(&ctf->cpus[i]);
	free(ctf->cpus);
	ctf_classes_deinit(&ctf->classes);
	closep(&ctf->dir_fd);
}

static struct ctf_stream *cpu_stream(struct ctf *ctf, uint32_t cpu)
{
	cpu_set_add(&ctf->used, cpu % CPUS_MAX);
	return &ctf->cpus[cpu % CPUS_MAX];
}

static void put_int32(struct buffer *out, int32_t value)
{
	buffer_put(out, &value, sizeof(value));
}

static void put_text(struct buffer *out, const char *text)
{
	ctf_put_string(out, text, text ? strlen(text) : 0);
}

static void put_context(struct buffer *out, int32_t tid, int32_t pid, const char *comm)
{
	put_int32(out, tid);
	put_int32(out, pid || !tid ? pid : -1);
	put_text(out, comm);
}

static bool dump_task(struct task *task, void *userdata)
{
	struct ctf *ctf = userdata;
	uint64_t ts_ns = ctf->scope->range.from_ns;
	const char *name = task_history_at(&task->names, ts_ns);
	if (ctf->result < 0 || task != task_table_find(ctf->file->tasks, task->tid, ts_ns) ||
	    (task->end_ns && task->end_ns < ts_ns) ||
	    !scope_has_task(ctf->scope, task->tid, task, name, ts_ns))
		return true;

	struct ctf_stream *stream = cpu_stream(ctf, cpu_set_next(&ctf->scope->cpus, 0));
	ctf->result = ctf_stream_begin_event(stream, CTF_CLASS_STATEDUMP, ts_ns, ctf->err);
	put_context(&stream->packet, task->tid, task->pid, name);
	put_int32(&stream->packet, task->tid);
	put_int32(&stream->packet, task->pid ? task->pid : -1);
	put_int32(&stream->packet, task->ppid);
	put_text(&stream->packet, name);
	put_int32(&stream->packet, STATUS_UNNAMED);
	return true;
}

/* CTF cannot say that the number is unknown, so such a gap counts as one event. */
static int put_gap(struct ctf *ctf, const struct chunk_info *chunk, struct error *err)
{
	uint64_t n_lost = MAX(chunk->gap.n_lost, 1);
	if (chunk->cpu != CHUNK_NO_CPU)
		return ctf_stream_discard(cpu_stream(ctf, (uint32_t)chunk->cpu), n_lost, err);

	cpu_stream(ctf, cpu_set_next(&ctf->scope->cpus, 0));
	cpu_set_foreach(cpu, &ctf->used) {
		int r = ctf_stream_discard(&ctf->cpus[cpu], n_lost, err);
		if (r < 0)
			return r;
		n_lost = 1;
	}
	return 0;
}

static int put_item(void *userdata, const struct stream_item *item, struct event_owner owner,
		    struct error *err)
{
	struct ctf *ctf = userdata;
	const struct event *event = item->event;
	if (!event)
		return put_gap(ctf, item->chunk, err);

	struct ctf_stream *stream = cpu_stream(ctf, event->cpu);
	uint32_t id;
	int r = ctf_classes_find(&ctf->classes, event, &id, err);
	if (r >= 0)
		r = ctf_stream_begin_event(stream, id, event->ts_ns, err);
	if (r < 0)
		return r;
	put_context(&stream->packet, event->tid, owner.task ? owner.task->pid : 0, owner.comm);
	ctf_put_fields(&stream->packet, event);
	ctf->n_events++;
	return 0;
}

static int put_span(const struct span *span, void *userdata)
{
	struct ctf *ctf = userdata;
	int32_t tid = span->tid ? span->tid : span->pid;
	const struct task *task = task_table_find(ctf->file->tasks, tid, span->end_ns);
	const char *comm = task ? task_history_at(&task->names, span->end_ns) : NULL;
	if (!time_range_has(ctf->scope->range, span->end_ns) ||
	    !scope_has_task(ctf->scope, tid, task, comm, span->end_ns))
		return 0;

	/* Senders report late, so spans come only roughly in order; their fields are exact. */
	struct ctf_stream *stream = &ctf->cpus[CPUS_MAX];
	int r = ctf_stream_begin_event(stream, 0, MAX(span->end_ns, stream->last_ns), ctf->err);
	struct buffer *out = &stream->packet;
	put_context(out, span->tid, span->pid, comm);
	put_text(out, span->provider);
	put_text(out, span_kind_name(span->kind));
	put_text(out, span->name);
	put_text(out, span->id);
	buffer_put(out, &span->start_ns, sizeof(span->start_ns));
	buffer_put(out, &span->end_ns, sizeof(span->end_ns));
	buffer_put(out, &span->value, sizeof(span->value));
	buffer_put(out, &(uint8_t){ span->unfinished }, 1);
	ctf->n_spans++;
	return r;
}

static void put_setting(struct buffer *out, const char *key, const char *text)
{
	buffer_printf(out, "\t%s = ", key);
	ctf_put_literal(out, text);
	buffer_put_text(out, ";\n");
}

static void put_environment(const struct trace_file *file, const struct span_providers *spans,
			    struct buffer *out)
{
	const Tracedd__Host *host = file->header->host;
	char *rest;
	unsigned long major = strtoul(TRACEDD_VERSION, &rest, 10);
	buffer_printf(out,
		      "\nenv {\n"
		      "\tdomain = \"kernel\";\n"
		      "\tsysname = \"Linux\";\n"
		      "\ttracer_name = \"tracedd\";\n"
		      "\ttracer_major = %lu;\n"
		      "\ttracer_minor = %lu;\n",
		      major, strtoul(rest + 1, NULL, 10));
	put_setting(out, "kernel_release", host->kernel_release);
	put_setting(out, "kernel_version", host->kernel_version);
	put_setting(out, "hostname", host->hostname);
	for (size_t i = 0; i < spans->n_providers; i++) {
		char key[64];
		snprintf(key, sizeof(key), "span_provider_%zu_name", i);
		put_setting(out, key, spans->providers[i].name);
		snprintf(key, sizeof(key), "span_provider_%zu_version", i);
		put_setting(out, key, spans->providers[i].version);
	}
	buffer_put_text(out, "};\n");
}

static int write_metadata(struct ctf *ctf, struct error *err)
{
	_cleanup_(span_providers_deinit) struct span_providers spans = { 0 };
	int r = span_providers_load(&spans, ctf->file, err);
	if (r < 0)
		return r;

	uint64_t start_ns = ctf->scope->range.from_ns;
	struct clock_step step;
	struct time_range rest = { start_ns + 1, ctf->scope->range.to_ns };
	if (wall_clock_find_step(trace_file_clock(ctf->file), rest, &step))
		log_warning("%s. CTF has one clock, so later times go on by the old one; for the "
			    "new one, export again with --from +%" PRIu64 "ns",
			    clock_step_describe(&step).text, step.at_ns - ctf->file->start_ns);

	_cleanup_buffer_ struct buffer out = { 0 };
	buffer_put_text(&out, "/* CTF 1.8 */\n\n");
	ctf_put_stream_metadata(&out,
				(int64_t)(trace_file_realtime_ns(ctf->file, start_ns) - start_ns));
	put_environment(ctf->file, &spans, &out);
	buffer_put_text(&out, fixed_classes);
	buffer_put(&out, ctf->classes.metadata.data, ctf->classes.metadata.size);
	return ctf_append_file(ctf->dir_fd, "metadata", &out, err);
}

static int finish(struct ctf *ctf, struct error *err)
{
	uint64_t end_ns = ctf->scope->range.to_ns - 1;
	cpu_set_foreach(cpu, &ctf->used) {
		ctf->n_repaired += ctf->cpus[cpu].n_repaired;
		int r = ctf_stream_finish(&ctf->cpus[cpu], end_ns, err);
		if (r < 0)
			return r;
	}
	int r = ctf->n_spans ? ctf_stream_finish(&ctf->cpus[CPUS_MAX], end_ns, err) : 0;
	return r < 0 ? r : write_metadata(ctf, err);
}

static int check_target(const char *path, struct error *err)
{
	_cleanup_(closedirp) DIR *dir = file_open_dir(AT_FDCWD, path);
	bool taken = !dir && errno == ENOTDIR;
	for (struct dirent *entry; dir && !taken && (entry = readdir(dir));)
		taken = !text_equal(entry->d_name, ".") && !text_equal(entry->d_name, "..");
	if (taken)
		return error_say(err, -EEXIST,
				 "%s exists; a CTF trace needs a new or empty directory", path);
	return 0;
}

static int start(struct ctf *ctf, const char *path, struct error *err)
{
	int r = check_target(path, err);
	if (r < 0)
		return r;
	size_t length = strlen(path);
	while (length > 1 && path[length - 1] == '/')
		length--;
	_cleanup_buffer_ struct buffer name = { 0 };
	buffer_printf(&name, "%.*s.XXXXXX", (int)length, path);
	_cleanup_free_ char *temporary = strdup(buffer_text(&name));
	ctf->cpus = calloc(CPUS_MAX + 1, sizeof(*ctf->cpus));
	if (!temporary || !ctf->cpus)
		return error_no_memory(err);

	if (!mkdtemp(temporary))
		return error_set(err, -errno, "creating %s", path);
	ctf->temporary_path = take_ptr(temporary);
	ctf->dir_fd = open(ctf->temporary_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (ctf->dir_fd < 0)
		return error_set(err, -errno, "opening %s", ctf->temporary_path);

	for (uint32_t cpu = 0; cpu <= CPUS_MAX; cpu++)
		ctf->cpus[cpu] = (struct ctf_stream){
			.dir_fd = ctf->dir_fd,
			.class = cpu < CPUS_MAX ? CTF_STREAM_CPU : CTF_STREAM_SPANS,
			.cpu = cpu,
			.last_ns = ctf->scope->range.from_ns,
		};
	return 0;
}

static int sum_up(const struct ctf *ctf, const char *path, bool as_json, struct error *err)
{
	if (ctf->n_repaired)
		log_warning(
			"%s events were earlier than the one before them on their CPU, and were "
			"given its time",
			format_count(ctf->n_repaired).text);

	_cleanup_buffer_ struct buffer out = { 0 };
	struct json *json = &(struct json){ .out = &out };
	if (as_json) {
		json_object(json, NULL);
		json_string(json, "path", path);
		json_uint(json, "events", ctf->n_events);
		json_uint(json, "spans", ctf->n_spans);
		json_uint(json, "repaired", ctf->n_repaired);
		json_object_end(json);
		json_end_line(json);
	} else {
		buffer_printf(&out, "Saved %s events and %s spans as CTF in ",
			      format_count(ctf->n_events).text, format_count(ctf->n_spans).text);
		text_put_escaped(&out, path, strlen(path));
		buffer_put_text(&out, "\n");
	}
	return command_print(&out, err);
}

int ctf_export(const struct invocation *call, const struct trace_file *file,
	       const struct scope *scope, const char *path, struct error *err)
{
	_cleanup_(ctf_deinit) struct ctf ctf = {
		.file = file,
		.scope = scope,
		.dir_fd = -1,
		.classes.catalog = file->catalog,
		.err = err,
	};
	int r = start(&ctf, path, err);
	if (r < 0)
		return r;

	task_table_visit(file->tasks, dump_task, &ctf);
	r = ctf.result;
	if (r >= 0)
		r = event_selection_visit(call, file, scope,
					  (struct event_visitor){ put_item, &ctf }, err);
	if (r >= 0)
		r = spans_visit(file, put_span, &ctf, err);
	if (r >= 0)
		r = finish(&ctf, err);
	if (r < 0)
		return r;

	if (rename(ctf.temporary_path, path) < 0)
		return error_set(err, -errno, "creating %s", path);
	free(take_ptr(ctf.temporary_path));
	return sum_up(&ctf, path, call->json, err);
}
