/* Turns a range of a session's history into the plan for an output. */
#include <sys/utsname.h>

#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/base/wire.h"
#include "daemon/session/internal.h"
#include "daemon/session/policy.h"

#define KEEP_DEFAULT_BYTES (1 * GIB)

static Tracedd__Header *make_header(const struct session *session, const struct cut *cut)
{
	struct utsname system = { 0 };
	uname(&system);
	_cleanup_buffer_ struct buffer boot_id = { 0 };
	bool has_boot_id =
		file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB, &boot_id, NULL) == 0 &&
		*buffer_text(&boot_id);

	Tracedd__Host host = TRACEDD__HOST__INIT;
	host.hostname = system.nodename;
	host.kernel_release = system.release;
	host.kernel_version = system.version;
	host.machine = system.machine;
	host.boot_id = has_boot_id ? text_trim((char *)boot_id.data) : "";
	cpu_set_foreach(cpu, &session->daemon->online_cpus)
		host.n_cpus = cpu + 1;
	host.page_bytes = (uint32_t)sysconf(_SC_PAGESIZE);

	Tracedd__Clocks clocks = TRACEDD__CLOCKS__INIT; /* the output knows when the file starts */
	Tracedd__Header header = TRACEDD__HEADER__INIT;
	if (cut->firings)
		header = *cut->firings;
	header.host = &host;
	header.clocks = &clocks;
	header.session_id = (ProtobufCBinaryData){ SESSION_ID_BYTES, (uint8_t *)session->id };
	header.spec = session->spec;
	header.start_ns = cut->range.from_ns;
	header.end_ns = cut->range.to_ns == UINT64_MAX ? 0 : cut->range.to_ns;
	struct wall_clock clock = clock_watch_clock(&session->daemon->clock_watch);
	if (header.end_ns && wall_clock_find_step(clock, cut->range, &(struct clock_step){ 0 }))
		header.end_realtime_ns = wall_clock_realtime_ns(clock, header.end_ns);
	header.reason = (char *)cut->reason;
	header.narrowed = session->filter.is_narrowed;
	header.owner_uid = session->owner;
	header.configured = session->configured;

	char *sensitive[SENSITIVE_KINDS], *notes[SESSION_NOTES_MAX + 1];
	header.sensitive = sensitive;
	for (unsigned bit = 0; bit < SENSITIVE_KINDS; bit++)
		if (session->sensitive >> bit & 1)
			sensitive[header.n_sensitive++] = (char *)sensitive_kind_name(bit);
	header.notes = notes;
	header.n_notes = session_list_notes(session, notes);
	return message_copy(&header.base);
}

static void plan_for_spool(const struct session *session, const struct cut *cut,
			   struct output_plan *plan)
{
	const struct config *config = session->daemon->config;
	plan->retry_until_ns = cut->retry_until_ns;
	plan->is_stored = cut->is_redone && session->stored.log.fd >= 0;
	plan->may_exist = cut->may_exist;
	if (cut->spool_id)
		text_copy(plan->spool_id, sizeof(plan->spool_id), cut->spool_id);
	else
		spool_make_id(session->daemon->spool, session->name, cut->reason, plan->spool_id);

	/* The group may read only what each of its members could have had from the daemon. */
	plan->spool_mode = session->sensitive && !session->configured ? 0600 : 0640;
	plan->spool_limits = (struct spool_limits){
		.session_bytes = session->spec->keep_bytes ?: KEEP_DEFAULT_BYTES,
		.session_ns = session->spec->keep_ns,
		.total_bytes = config->spool_bytes,
		.free_bytes = config->spool_free_bytes,
		.spares_others = session->owner != 0,
	};
}

static void plan_for_rotation(const struct rotation *rotation, struct output_plan *plan)
{
	const struct rotation_cursor *cursor = &rotation->cursor;
	uint64_t whole_from_ns = MIN(plan->ring->log.tail_ns, plan->range.to_ns);
	plan->from_offset = MAX(cursor->from_offset, plan->from_offset);
	plan->end_offset = MAX(rotation->next.unseen_offset, plan->from_offset);
	plan->range.from_ns = cursor->from_ns;
	plan->earlier = (struct time_range){ 0 };
	if (cursor->from_offset < plan->ring->log.tail)
		plan->gap = (struct gap){ GAP_DROPPED, 0, cursor->from_ns,
					  MAX(cursor->from_ns, whole_from_ns),
					  rotation->n_dropped_in_file };
}

struct extras {
	struct chunk_sink sink;
	struct task_tracker *tracker;
	struct output_plan *plan;
};

static void put_extra(struct chunk_sink *sink, struct chunk *chunk)
{
	struct extras *extras = container_of(sink, struct extras, sink);
	for (size_t i = 0; i < chunk->n_tids; i++)
		task_tracker_mention(extras->tracker, chunk->tids[i],
				     extras->plan->range.to_ns - 1);
	chunk->next = extras->plan->extra;
	extras->plan->extra = chunk;
}

int session_cut(struct session *session, const struct cut *cut, struct output **ret,
		struct error *err)
{
	bool is_stream = cut->range.to_ns == UINT64_MAX;
	uint64_t split_ns = MAX(cut->range.from_ns, session_history_start_ns(session));
	split_ns = MIN(split_ns, cut->range.to_ns);

	struct output_plan plan = {
		.header = make_header(session, cut),
		.clock_watch = session->daemon->clock_watch,
		.ring = session->ring,
		.from_offset = session->ring->log.tail,
		.end_offset = is_stream ? UINT64_MAX : session->ring->log.end,
		.range = { split_ns, cut->range.to_ns },
		.rotated_ns = session->rotation.cursor.from_ns,
		.unseen_offset = session->rotation.cursor.unseen_offset,
		.earlier = { cut->range.from_ns, split_ns },
		.lacks_events = cut->lacks_events,
		.fd = cut->fd,
	};
	catalog_put_packets(session->catalog, &plan.catalog);
	if (!is_stream && !cut->rotation)
		sources_unfinished(session, cut->range,
				   &(struct extras){ { put_extra }, session->tracker, &plan }.sink);
	if (cut->fd < 0)
		plan_for_spool(session, cut, &plan);
	if (cut->rotation)
		plan_for_rotation(cut->rotation, &plan);
	else if (plan.header)
		plan.header->start_ns = split_ns; /* unless the spool turns out to reach further */

	int r = output_start(session->daemon, &plan, cut->user, cut->handler, cut->userdata, ret,
			     err);
	if (r < 0 || is_stream)
		return r;

	struct output_batch batch = { .end_offset = plan.end_offset,
				      .closing_ns = cut->range.to_ns };
	task_tracker_put_mentioned(session->tracker, plan.range, 0, &batch.meta);
	output_feed(*ret, &batch);
	buffer_deinit(&batch.meta);
	return 0;
}

static void on_snapshot_written(const struct output_result *result, void *userdata)
{
	struct waiter *waiter = userdata;
	waiter->output = NULL;
	waiter->done(waiter, result);
}

int session_snapshot(struct session *session, struct time_range range, int fd, uid_t user,
		     struct waiter *waiter, struct error *err)
{
	struct cut cut = {
		.reason = "snapshot",
		.range = range,
		.fd = fd,
		.user = user,
		.handler = on_snapshot_written,
		.userdata = waiter,
	};
	return session_cut(session, &cut, &waiter->output, err);
}
