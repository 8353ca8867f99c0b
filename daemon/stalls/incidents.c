#include "daemon/stalls/incidents.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "common/base/text.h"
#include "common/kernel/socket_address.h"
#include "daemon/bpf/refusal.h"

#include "daemon/bpf/incidents.skel.h"

static_assert((int)RAW_CPU_THROTTLED == TRACEDD__INCIDENT_KIND__INCIDENT_CPU_THROTTLED &&
		      (int)RAW_OOM_KILL == TRACEDD__INCIDENT_KIND__INCIDENT_OOM_KILL,
	      "the kinds have the same numbers");

#define NAME "incidents"
#define DISK_USERS_BATCH 256

struct incidents {
	struct incidents_bpf *skeleton;
	struct ring_buffer *ring;
	uint64_t n_recorded;

	/* While the ring is being read. */
	const struct cgroup_readings *cgroups;
	struct evidence_chunk *chunk;
};

#define PROGRAM(name) \
	offsetof(struct incidents_bpf, progs.name), offsetof(struct incidents_bpf, links.name)

/* Neighbours that give the same are alternatives, unless the first `needs_next`. */
static const struct program {
	size_t program_offset, link_offset;
	const char *gives;
	bool is_of_cgroups; /* tells nothing of the processes outside a narrowed session */
	bool needs_next;
} programs[] = {
	{ PROGRAM(before_unthrottle), "the exact times of CPU throttling", true, true },
	{ PROGRAM(after_unthrottle), "the exact times of CPU throttling", true },
	{ PROGRAM(on_freeze), "the freezing of cgroups", true, true },
	{ PROGRAM(on_thaw), "the freezing of cgroups", true },
	{ PROGRAM(on_retransmit), "TCP retransmits" },
	{ PROGRAM(on_connection_request), "listen overflows" },
	{ PROGRAM(on_signal), "stop signals" },
	{ PROGRAM(on_out_of_memory), "the limits behind OOM kills" },
	{ PROGRAM(on_oom_kill), "OOM kills" },
	{ PROGRAM(on_block_request), "who reads and writes the disks" },
	{ PROGRAM(on_dirty_folio), "who dirties the page cache" },
	{ PROGRAM(on_dirty_page), "who dirties the page cache" },
};

static struct bpf_program *program_of(struct incidents_bpf *skeleton, const struct program *row)
{
	return *(struct bpf_program **)(void *)((char *)skeleton + row->program_offset);
}

static int take_incident(void *userdata, void *bytes, size_t size)
{
	struct incidents *incidents = userdata;
	struct raw_incident raw = { 0 };
	memcpy(&raw, bytes, MIN(size, sizeof(raw) - 1));

	struct socket_address local =
		socket_address_format(raw.ends.family, raw.ends.local, raw.ends.local_port);
	struct socket_address peer =
		socket_address_format(raw.ends.family, raw.ends.peer, raw.ends.peer_port);
	Tracedd__Incident incident = TRACEDD__INCIDENT__INIT;
	incident.kind = raw.kind;
	incident.cpu = raw.cpu;
	incident.duration_ns = raw.duration_ns;
	incident.tid = raw.tid;
	incident.actor_tid = raw.actor_tid;
	incident.signal = raw.signal;
	incident.backlog = raw.backlog;
	incident.limit_bytes = raw.limit_pages * (uint64_t)sysconf(_SC_PAGESIZE);
	incident.victim_bytes = raw.victim_pages * (uint64_t)sysconf(_SC_PAGESIZE);
	incident.limit_depth = (uint32_t)raw.limit_depth;
	incident.local = local.text;
	incident.peer = peer.text;
	incident.cgroup = raw.path;
	if (raw.kind == RAW_CPU_THROTTLED)
		incident.cgroup = (char *)cgroup_readings_path(incidents->cgroups, raw.id) ?: "";
	else
		incident.socket_id = raw.id;

	evidence_chunk_begin(incidents->chunk, raw.ts_ns);
	wire_put_message(&incidents->chunk->packets, EVIDENCE_INCIDENT, &incident.base);
	evidence_chunk_end(incidents->chunk);
	evidence_chunk_mention(incidents->chunk, raw.tid);
	evidence_chunk_mention(incidents->chunk, raw.actor_tid);
	incidents->n_recorded++;
	return 0;
}

/*
 * A program on a function needs that function when it is loaded, and the kernel's trampolines.
 * Unless it `tries_all`, this leaves out those that `kernel` lacks: all, if that is NULL.
 */
static int load(struct incidents *incidents, bool is_narrowed, bool tries_all,
		const struct btf *kernel, struct error *err)
{
	bpf_refusal_listen();
	struct incidents_bpf *skeleton = incidents_bpf__open();
	if (!skeleton)
		return bpf_refusal(-errno, "opening", NAME, err);
	array_foreach(row, programs) {
		struct bpf_program *program = program_of(skeleton, row);
		const char *target = strchr(bpf_program__section_name(program), '/') + 1;
		bool can_load =
			tries_all || bpf_program__type(program) != BPF_PROG_TYPE_TRACING ||
			(kernel && btf__find_by_name_kind(kernel, target, BTF_KIND_FUNC) > 0);
		bpf_program__set_autoload(program,
					  can_load && (row->is_of_cgroups || !is_narrowed));
	}

	int r = incidents_bpf__load(skeleton);
	if (r < 0) {
		incidents_bpf__destroy(skeleton);
		return bpf_refusal(r, "loading", NAME, err);
	}
	incidents->skeleton = skeleton;
	return 0;
}

static int load_most(struct incidents *incidents, bool is_narrowed, struct error *err)
{
	int r = load(incidents, is_narrowed, true, NULL, err);
	struct btf *kernel = r == -ESRCH || r == -ENOENT ? btf__load_vmlinux_btf() : NULL;
	if (kernel)
		r = load(incidents, is_narrowed, false, kernel, err);
	btf__free(kernel);
	return r < 0 ? load(incidents, is_narrowed, false, NULL, err) : r;
}

static void attach(struct incidents *incidents, const struct source_context *context)
{
	_cleanup_buffer_ struct buffer missing = { 0 };
	bool has_it = false;
	array_foreach(row, programs) {
		struct bpf_program *program = program_of(incidents->skeleton, row);
		struct bpf_link **link = (void *)((char *)incidents->skeleton + row->link_offset);
		if (context->filter->is_narrowed && !row->is_of_cgroups)
			continue;
		if (bpf_program__autoload(program))
			*link = bpf_program__attach(program);
		has_it |= *link && !row->needs_next;
		if (row + 1 < programs + ARRAY_SIZE(programs) &&
		    text_equal(row[1].gives, row->gives))
			continue;
		if (!has_it)
			buffer_printf(&missing, "%s%s", missing.size ? "; " : "", row->gives);
		has_it = false;
	}
	if (missing.size)
		source_note(context, "this kernel does not let the stalls preset record: %s",
			    buffer_text(&missing));
}

struct incidents *incidents_new(const struct source_context *context)
{
	struct error err;
	struct incidents *incidents = calloc(1, sizeof(*incidents));
	int r = incidents ? load_most(incidents, context->filter->is_narrowed, &err)
			  : error_no_memory(&err);
	if (r >= 0) {
		incidents->ring = ring_buffer__new(bpf_map__fd(incidents->skeleton->maps.incidents),
						   take_incident, incidents, NULL);
		r = incidents->ring ? 0 : error_set(&err, -errno, "mapping their ring");
	}
	if (r < 0) {
		source_note(context, "the stalls preset records no incidents or users of disks: %s",
			    err.text);
		incidents_free(incidents);
		return NULL;
	}
	attach(incidents, context);
	return incidents;
}

int incidents_check(struct error *err)
{
	struct incidents incidents = { 0 };
	int r = load_most(&incidents, false, err);
	incidents_bpf__destroy(incidents.skeleton);
	return r;
}

void incidents_free(struct incidents *incidents)
{
	if (!incidents)
		return;
	ring_buffer__free(incidents->ring);
	incidents_bpf__destroy(incidents->skeleton);
	free(incidents);
}

void incidents_put(struct incidents *incidents, const struct cgroup_readings *cgroups,
		   struct evidence_chunk *chunk)
{
	incidents->cgroups = cgroups;
	incidents->chunk = chunk;
	ring_buffer__consume(incidents->ring);
}

void incidents_put_disk_users(struct incidents *incidents, struct evidence_chunk *chunk)
{
	int fd = bpf_map__fd(incidents->skeleton->maps.disk_users);
	struct disk_user_key keys[DISK_USERS_BATCH];
	struct disk_user users[DISK_USERS_BATCH];
	uint32_t cursor;
	for (int r = 0, batch = 0; r == 0; batch++) {
		uint32_t n = DISK_USERS_BATCH;
		r = bpf_map_lookup_and_delete_batch(fd, batch ? &cursor : NULL, &cursor, keys,
						    users, &n, NULL);
		for (uint32_t i = 0; (r == 0 || r == -ENOENT) && i < n; i++) {
			Tracedd__DiskUser user = TRACEDD__DISK_USER__INIT;
			users[i].disk[sizeof(users[i].disk) - 1] = '\0';
			user.disk = users[i].disk;
			user.pid = (int32_t)keys[i].pid;
			user.read_bytes = users[i].bytes[DISK_READ];
			user.written_bytes = users[i].bytes[DISK_WRITTEN];
			user.dirtied_bytes = users[i].bytes[DISK_DIRTIED];
			/* The pages of block devices themselves belong to this file system. */
			if (text_equal(user.disk, "bdev"))
				continue;
			wire_put_message(&chunk->packets, EVIDENCE_DISK_USER, &user.base);
			evidence_chunk_mention(chunk, user.pid);
		}
	}
}

struct incident_counts incidents_counts(const struct incidents *incidents)
{
	const struct incidents_bpf__bss *counts = incidents->skeleton->bss;
	return (struct incident_counts){ incidents->n_recorded, counts->n_lost, counts->n_skipped,
					 counts->n_disk_requests_skipped };
}
