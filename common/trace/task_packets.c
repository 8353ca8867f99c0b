/* A task in a file: our own record of it, and what Perfetto is told. */
#include "common/base/text.h"
#include "common/chunk/packet.h"
#include "common/trace/task_table.h"
#include "protos/file.pb-c.h"
#include "protos/perfetto.pb-c.h"

#define ARGUMENTS_MAX 64
#define LABEL_TEXT_MAX_BYTES 4096
/* A file's records add up, so a reader keeps more labels than a recorder. */
#define LOADED_LABELS_MAX 16384

/* Task and Label in protos/file.proto. */
#define TASK_NAMES 10
#define TASK_CGROUPS 11
#define LABEL_SINCE 1
#define LABEL_TEXT 2
#define LABEL_CONTAINER 3

static void put_container(const char *packed, struct buffer *out)
{
	struct container container;
	container_unpack(packed, &container);
	Tracedd__Container message = TRACEDD__CONTAINER__INIT;
	message.name = container.name;
	message.image = container.image;
	message.pod = container.pod;
	message.pod_namespace = container.namespace;
	message.runtime = container.runtime;
	wire_put_message(out, LABEL_CONTAINER, &message.base);
}

static void put_history(const struct task_history *history, uint32_t tag, struct time_range range,
			struct buffer *out)
{
	size_t first = task_history_count_until(history, range.from_ns);
	size_t end = task_history_count_until(history, range.to_ns);
	for (size_t i = first ? first - 1 : 0; i < end; i++) {
		const struct task_label *label = &history->labels[i];
		size_t begun = wire_begin(out, tag);
		wire_put_uint(out, LABEL_SINCE, label->since_ns);
		wire_put_bytes(out, LABEL_TEXT, label->text, strlen(label->text));
		if (label->container)
			put_container(label->container, out);
		wire_end(out, begun);
	}
}

static void put_record(const struct task *task, struct time_range range, struct buffer *out)
{
	Tracedd__Task record = TRACEDD__TASK__INIT;
	record.tid = task->tid;
	record.start_ns = task->start_ns;
	record.end_ns = task->end_ns;
	record.pid = task->pid;
	record.ppid = task->ppid;
	record.ns_tid = task->ns_tid;
	record.ns_pid = task->ns_pid;
	record.uid_plus_one = task->uid + 1;
	record.is_kthread = task->is_kthread;
	record.is_bystander = task->is_bystander;
	record.cmdline.data = (uint8_t *)task->cmdline;
	record.cmdline.len = task->cmdline ? task->cmdline_bytes : 0;

	size_t packet = wire_begin(out, TRACE_PACKET);
	size_t fields = wire_begin(out, PACKET_TASK);
	wire_put_fields(out, &record.base);
	put_history(&task->names, TASK_NAMES, range, out);
	put_history(&task->cgroups, TASK_CGROUPS, range, out);
	wire_end(out, fields);
	wire_end(out, packet);
}

static void put_stamped(Perfetto__TracePacket *packet, uint64_t ts_ns, struct buffer *out)
{
	packet->has_timestamp = packet->has_trusted_packet_sequence_id = true;
	packet->timestamp = ts_ns;
	packet->trusted_packet_sequence_id = SEQUENCE_STATELESS;
	wire_put_message(out, TRACE_PACKET, &packet->base);
}

/* Perfetto shows a process's labels beside its name. */
static void put_labels(const struct task *task, uint64_t cgroup_ns, uint64_t ts_ns,
		       struct buffer *out)
{
	struct cgroup_names_storage storage;
	struct cgroup_names names = task_names_at(task, cgroup_ns, &storage);
	char container[CGROUP_LABEL_BYTES];
	const char *texts[] = { names.unit, cgroup_names_container(&names, container) };
	char *labels[ARRAY_SIZE(texts)];
	Perfetto__ProcessDescriptor process = PERFETTO__PROCESS_DESCRIPTOR__INIT;
	process.has_pid = true;
	process.pid = task->pid;
	process.process_labels = labels;
	array_foreach(text, texts)
		if (*text && text_is_utf8(*text, strlen(*text)))
			labels[process.n_process_labels++] = (char *)*text;
	if (process.n_process_labels == 0)
		return;

	Perfetto__TrackDescriptor track = PERFETTO__TRACK_DESCRIPTOR__INIT;
	track.has_uuid = true;
	track.uuid = task_track_uuid(task->pid, task->start_ns);
	track.process = &process;
	Perfetto__TracePacket packet = PERFETTO__TRACE_PACKET__INIT;
	packet.track_descriptor = &track;
	put_stamped(&packet, ts_ns, out);
}

/* Points `arguments` at the NUL-terminated strings in `text`. */
static size_t split_arguments(struct buffer *text, char **arguments)
{
	size_t n = 0;
	for (size_t at = 0; at < text->size && n < ARGUMENTS_MAX; n++) {
		arguments[n] = (char *)text->data + at;
		at += strlen(arguments[n]) + 1;
	}
	return n;
}

static void put_tree(const struct task *task, const char *name, uint64_t ts_ns, struct buffer *out)
{
	/* The name, a NUL and the arguments, all made valid UTF-8. */
	_cleanup_buffer_ struct buffer text = { 0 };
	text_put_utf8(&text, name ? name : "", name ? strlen(name) : 0);
	buffer_put(&text, "", 1);
	if (task->cmdline)
		text_put_utf8(&text, task->cmdline, task->cmdline_bytes);
	buffer_text(&text);
	char *arguments[ARGUMENTS_MAX] = { 0 };
	size_t n_arguments = text.failed ? 0 : split_arguments(&text, arguments);
	out->failed |= text.failed;

	Perfetto__ProcessTree__Thread thread = PERFETTO__PROCESS_TREE__THREAD__INIT;
	thread.has_tid = thread.has_tgid = true;
	thread.tid = task->tid;
	thread.tgid = task->pid;
	thread.name = name ? arguments[0] : NULL;

	int32_t ns_pid = task->ns_pid;
	Perfetto__ProcessTree__Process process = PERFETTO__PROCESS_TREE__PROCESS__INIT;
	process.has_pid = process.has_ppid = true;
	process.pid = task->pid;
	process.ppid = task->ppid;
	process.has_uid = task->uid != TASK_UID_UNKNOWN;
	process.uid = (int32_t)task->uid;
	process.has_is_kthread = process.is_kthread = task->is_kthread;
	process.n_nspid = ns_pid != 0;
	process.nspid = &ns_pid;
	if (n_arguments > 1) {
		process.cmdline = arguments + 1;
		process.n_cmdline = n_arguments - 1;
	} else if (thread.name) {
		/* Perfetto would cut a lone argument at its first space. */
		arguments[1] = "";
		process.cmdline = arguments;
		process.n_cmdline = strchr(thread.name, ' ') ? 2 : 1;
	}

	Perfetto__ProcessTree tree = PERFETTO__PROCESS_TREE__INIT;
	tree.n_threads = 1;
	tree.threads = (Perfetto__ProcessTree__Thread *[]){ &thread };
	tree.n_processes = task->tid == task->pid && process.n_cmdline > 0;
	tree.processes = (Perfetto__ProcessTree__Process *[]){ &process };
	Perfetto__TracePacket packet = PERFETTO__TRACE_PACKET__INIT;
	packet.process_tree = &tree;
	put_stamped(&packet, ts_ns, out);
}

/*
 * Perfetto keeps one name a thread, the last that it is told, and applies it to whoever holds the
 * id at that time. So the entry is stamped after the creation and the last rename, before the end.
 */
static void put_for_perfetto(const struct task *task, struct time_range range, struct buffer *out)
{
	if (task->pid <= 0 || task->tid <= 0)
		return;

	size_t n_names = task_history_count_until(&task->names, range.to_ns);
	while (n_names > 0 && !task->names.labels[n_names - 1].text[0])
		n_names--;
	const struct task_label *name = n_names ? &task->names.labels[n_names - 1] : NULL;
	uint64_t ts_ns = MAX(task->start_ns, name ? name->since_ns : 0) + 1;
	ts_ns = MAX(ts_ns, range.from_ns);
	if (task->end_ns > task->start_ns + 1)
		ts_ns = MIN(ts_ns, task->end_ns - 1);

	if (task->tid == task->pid)
		put_labels(task, range.to_ns, ts_ns, out);
	put_tree(task, name ? name->text : NULL, ts_ns, out);
}

void task_put_packets(const struct task *task, uint64_t from_ns, struct buffer *out)
{
	put_record(task, TIME_RANGE_ALL, out);
	put_for_perfetto(task, (struct time_range){ from_ns, UINT64_MAX }, out);
}

void task_put_range(const struct task *task, struct time_range range, struct buffer *out)
{
	put_record(task, range, out);
	put_for_perfetto(task, range, out);
}

static const char *load_container(const Tracedd__Container *message, struct packed_container *ret)
{
	if (!message)
		return NULL;
	struct container container = { 0 };
	container_offer(&container, name, message->name);
	container_offer(&container, image, message->image);
	container_offer(&container, pod, message->pod);
	container_offer(&container, namespace, message->pod_namespace);
	container_offer(&container, runtime, message->runtime);
	*ret = container_pack(&container);
	return ret->text;
}

static int load_history(struct task_table *table, struct task *task, struct task_history *history,
			Tracedd__Label *const *labels, size_t n_labels)
{
	for (size_t i = 0; i < n_labels; i++) {
		char text[LABEL_TEXT_MAX_BYTES];
		size_t size = MIN(labels[i]->text.len, sizeof(text) - 1);
		if (size)
			memcpy(text, labels[i]->text.data, size);
		text[size] = '\0';
		struct packed_container packed;
		struct task_label label = { labels[i]->since_ns, text,
					    load_container(labels[i]->container, &packed) };
		int r = task_table_set_label(table, task, history, label, LOADED_LABELS_MAX);
		if (r < 0)
			return r;
	}
	return 0;
}

static int load_record(struct task_table *table, const Tracedd__Task *record)
{
	struct task *task = task_table_add(table, record->tid, record->start_ns);
	if (!task)
		return -ENOMEM;

	/* An end is taken back when another thread execs under this id, but never a reused id's. */
	if (record->end_ns || task == task_table_find(table, task->tid, UINT64_MAX))
		task->end_ns = record->end_ns;
	task->pid = record->pid ? record->pid : task->pid;
	task->ppid = record->ppid ? record->ppid : task->ppid;
	task->ns_tid = record->ns_tid ? record->ns_tid : task->ns_tid;
	task->ns_pid = record->ns_pid ? record->ns_pid : task->ns_pid;
	task->uid = record->uid_plus_one ? record->uid_plus_one - 1 : task->uid;
	task->is_kthread = record->is_kthread;
	task->is_bystander = record->is_bystander;
	task->changed = ~0U;

	if (record->cmdline.len) {
		char *cmdline = calloc(1, record->cmdline.len + 1);
		if (!cmdline)
			return -ENOMEM;
		free(task->cmdline);
		task->cmdline = memcpy(cmdline, record->cmdline.data, record->cmdline.len);
		task->cmdline_bytes = record->cmdline.len;
	}
	int r = load_history(table, task, &task->names, record->names, record->n_names);
	if (r < 0)
		return r;
	return load_history(table, task, &task->cgroups, record->cgroups, record->n_cgroups);
}

int task_table_load(struct task_table *table, struct reader packets, struct error *err)
{
	for (struct reader packet; packet_next(&packets, &packet);) {
		struct wire_field field;
		if (!packet_find(packet, PACKET_TASK, &field))
			continue;
		_cleanup_message_ Tracedd__Task *record =
			tracedd__task__unpack(NULL, reader_left(&field.bytes), field.bytes.at);
		if (!record || record->n_names + record->n_cgroups > 2 * LOADED_LABELS_MAX)
			return error_say(err, -EBADMSG, "a task's record is damaged");
		if (load_record(table, record) < 0)
			return error_say(err, -ENOMEM,
					 "out of memory, or past the limit of %d tasks", TASKS_MAX);
	}
	if (reader_failed(&packets))
		return error_say(err, -EBADMSG, "the packets are damaged at byte %zu",
				 reader_offset(&packets));
	return 0;
}
