/* A row of the stall log. docs/stalls.md describes its keys. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/containers/cgroup_names.h"

#define STALL_ROW_VERSION 1

struct json;

/* It does not own its texts. Those that are unknown are NULL. */
struct stall_row {
	const char *id, *mechanism; /* never NULL */
	const char *host, *boot_id, *kernel;
	const char *comm, *unit, *container, *pod, *namespace;
	const char *cgroup, *container_id, *pod_uid, *image, *runtime;
	const char *culprit_container, *culprit_pod, *culprit_namespace;
	const char *confidence, *object, *culprit_comm, *culprit_unit, *summary;
	const char *trace, *not_saved;
	const char *other_units; /* of the further victims, with spaces between them */
	const char *other_containers; /* likewise, each as NAME or NAMESPACE/POD/NAME */
	uint64_t start_ns; /* wall-clock time */
	uint64_t duration_ns, count;
	uint64_t total_ns; /* of all `count` stalls; 0 if it is not stated */
	int32_t tid, pid, container_pid; /* 0 if unknown */
	bool is_ongoing;
	bool is_kill; /* for lack of memory; it has no length */
};

/* The members that are texts, in the order in which they are written. */
#define N_STALL_ROW_TEXTS 27
extern const struct stall_row_text {
	const char *key;
	size_t offset;
} stall_row_texts[N_STALL_ROW_TEXTS];

void stall_row_set_text(struct stall_row *row, size_t index, const char *text);

/* A negative result ends the visits and is passed on. The row lasts for the call. */
typedef int stall_row_visitor(const struct stall_row *row, void *userdata, struct error *err);

/* Into an object that is open. */
void stall_row_put_members(const struct stall_row *row, struct json *json);
/* As one line. */
void stall_row_put_json(const struct stall_row *row, struct buffer *out);

/* A row with its texts in one run of bytes, which only this process can unpack. */
void stall_row_pack(const struct stall_row *row, struct buffer *out);
/* The row borrows from `packed`. Gives its size. */
size_t stall_row_unpack(const uint8_t *packed, struct stall_row *ret);

struct cgroup_names stall_row_names(const struct stall_row *row);
struct cgroup_names stall_row_culprit_names(const struct stall_row *row);

/*
 * What an operator calls a task: its container or unit, or else its name. May be NULL. The text
 * lasts to the end of the caller's block.
 */
#define stall_row_victim(row) \
	stall_row_owner(stall_row_names(row), (row)->comm, (char[CGROUP_LABEL_BYTES]){ 0 })
#define stall_row_culprit(row) \
	stall_row_owner(stall_row_culprit_names(row), (row)->culprit_comm, \
			(char[CGROUP_LABEL_BYTES]){ 0 })

static inline const char *stall_row_owner(struct cgroup_names names, const char *comm,
					  char room[static CGROUP_LABEL_BYTES])
{
	if (!names.container && !names.pod)
		return names.unit ?: comm;
	return cgroup_names_owner(&names, room) ?: comm;
}

static inline uint64_t stall_row_end_ns(const struct stall_row *row)
{
	return row->start_ns + MIN(row->duration_ns, UINT64_MAX - row->start_ns);
}
