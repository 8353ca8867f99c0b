#include "daemon/perf/sleep_objects.h"

#include <sys/socket.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/kernel/socket_address.h"

/* A name takes at least a letter and a NUL. */
#define NAMES_MAX (SLEEP_PATH_MAX_BYTES / 2)

void futex_numbers_deinit(struct futex_numbers *futexes)
{
	interner_deinit(&futexes->known);
}

static uint64_t futex_number(struct futex_numbers *futexes, const struct raw_object *raw)
{
	if (futexes->known.n_items >= FUTEXES_MAX) {
		futexes->base += futexes->known.n_items;
		interner_deinit(&futexes->known);
	}
	/* No earlier daemon met a futex in each microsecond. */
	if (futexes->base == 0)
		futexes->base = clock_boot_ns() / NS_PER_US;
	const uint64_t key[] = { raw->id, (uint64_t)raw->other_pid };
	const struct interned *item = interner_add(&futexes->known, key, sizeof(key), NULL);
	return item ? futexes->base + item->id : 0;
}

static uint32_t add_bounded(struct stack_set *set, const char *text, size_t max_bytes)
{
	char copy[SLEEP_PATH_MAX_BYTES + 1];
	snprintf(copy, sizeof(copy), "%.*s", (int)max_bytes, text);
	return stack_set_add_text(set, copy);
}

static void add_path(struct stack_set *set, const struct perf_record *record,
		     struct wait_object *object)
{
	const struct raw_object *raw = &record->wait.fixed->object;
	const char *names[NAMES_MAX];
	size_t n_names = 0;
	for (struct reader rest = record->wait.path; reader_left(&rest) && n_names < NAMES_MAX;)
		names[n_names++] = reader_string(&rest);

	if (raw->raw_flags & RAW_OBJECT_HAS_NO_PATH) {
		/* Such as "[eventfd]". A pipe's name is empty. */
		if (object->kind == OBJECT_FILE)
			*object = (struct wait_object){ .kind = OBJECT_OTHER, .flags = raw->flags };
		if (n_names == 1 && object->kind != OBJECT_PIPE)
			object->texts[OBJECT_PATH] = stack_set_add_text(set, names[0]);
		return;
	}

	bool is_cut = raw->raw_flags & RAW_OBJECT_PATH_IS_CUT;
	_cleanup_buffer_ struct buffer path = { 0 };
	buffer_put_text(&path, is_cut ? "..." : "");
	if (!is_cut && n_names == raw->n_names_in_mount)
		object->texts[OBJECT_MOUNT] = stack_set_add_text(set, "/");
	for (size_t i = n_names; i-- > 0;) {
		buffer_printf(&path, "/%s", names[i]);
		if (i == raw->n_names_in_mount)
			object->texts[OBJECT_MOUNT] = stack_set_add_text(set, buffer_text(&path));
	}
	object->texts[OBJECT_PATH] = stack_set_add_text(set, path.size ? buffer_text(&path) : "/");
	object->texts[OBJECT_FILE_SYSTEM] = add_bounded(set, raw->file_system, SLEEP_NAME_BYTES);
	object->texts[OBJECT_DISK] = add_bounded(set, raw->disk, SLEEP_NAME_BYTES);
}

static const char *protocol_name(const struct socket_ends *ends)
{
	switch (ends->family) {
	case AF_UNIX:
		return "unix";
	case AF_NETLINK:
		return "netlink";
	case AF_PACKET:
		return "packet";
	case AF_VSOCK:
		return "vsock";
	case AF_INET:
	case AF_INET6:
		return ends->protocol == IPPROTO_TCP   ? "tcp"
		       : ends->protocol == IPPROTO_UDP ? "udp"
						       : "ip";
	default:
		return NULL;
	}
}

static void add_socket(struct stack_set *set, const struct perf_record *record,
		       struct wait_object *object)
{
	const struct socket_ends *ends = &record->wait.fixed->object.ends;
	object->texts[OBJECT_PROTOCOL] = stack_set_add_text(set, protocol_name(ends));
	object->texts[OBJECT_LOCAL] = stack_set_add_text(
		set, socket_address_format(ends->family, ends->local, ends->local_port).text);
	object->texts[OBJECT_PEER] = stack_set_add_text(
		set, socket_address_format(ends->family, ends->peer, ends->peer_port).text);

	char path[SLEEP_PATH_MAX_BYTES + 1] = "";
	size_t size = MIN(reader_left(&record->wait.path), SLEEP_PATH_MAX_BYTES);
	memcpy(path, record->wait.path.at, size);
	if (size > 0 && !path[0])
		path[0] = '@';
	object->texts[OBJECT_PATH] = stack_set_add_text(set, path);
}

uint32_t sleep_object_add(struct stack_set *set, struct futex_numbers *futexes,
			  const struct perf_record *record)
{
	const struct raw_object *raw = &record->wait.fixed->object;
	struct wait_object object = { .kind = raw->kind, .flags = raw->flags };
	if (raw->kind == OBJECT_NONE || raw->kind > OBJECT_OTHER)
		return 0;
	if (raw->kind == OBJECT_FUTEX) {
		object.id = futex_number(futexes, raw);
		return object.id ? stack_set_add_object(set, &object) : 0;
	}

	object.id = raw->id;
	object.peer_id = raw->peer_id;
	object.other_pid = MAX(raw->other_pid, 0);
	if (raw->kind == OBJECT_SOCKET)
		add_socket(set, record, &object);
	else
		add_path(set, record, &object);
	return stack_set_add_object(set, &object);
}
