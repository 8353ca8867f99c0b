#include "common/containers/cgroup_path.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/base/text.h"

#define HEX_DIGITS "0123456789abcdef"
#define POD_UID_DIGITS 32

struct component {
	const char *text;
	size_t length;
};

static const struct component nothing = { "", 0 };

static bool next_component(const char **path, struct component *ret)
{
	if (!*path)
		return false;
	ret->text = *path + strspn(*path, "/");
	ret->length = strcspn(ret->text, "/");
	*path = ret->text + ret->length;
	return ret->length > 0;
}

static bool is(struct component part, const char *text)
{
	return part.length == strlen(text) && memcmp(part.text, text, part.length) == 0;
}

static bool cut_suffix(struct component *part, const char *suffix)
{
	size_t length = strlen(suffix);
	if (part->length <= length ||
	    memcmp(part->text + part->length - length, suffix, length) != 0)
		return false;
	part->length -= length;
	return true;
}

static bool has_suffix(struct component part, const char *suffix)
{
	return cut_suffix(&part, suffix);
}

static bool cut_prefix(struct component *part, const char *prefix)
{
	size_t length = strlen(prefix);
	if (part->length <= length || memcmp(part->text, prefix, length) != 0)
		return false;
	part->text += length;
	part->length -= length;
	return true;
}

static bool give(struct component part, char *ret, size_t ret_bytes)
{
	size_t length = MIN(part.length, ret_bytes - 1);
	memcpy(ret, part.text, length);
	ret[length] = '\0';
	return part.length > 0;
}

/* In a unit's name, systemd writes a machine's dashes as \x2d. */
static bool give_id(struct component id, char *ret, size_t ret_bytes)
{
	give(id, ret, ret_bytes);
	for (char *at = ret; (at = strstr(at, "\\x2d"));) {
		*at++ = '-';
		memmove(at, at + strlen("x2d"), strlen(at) - strlen("x2d") + 1);
	}
	return id.length > 0;
}

static bool is_unit(struct component part)
{
	static const char *const suffixes[] = { ".service", ".scope", ".socket", ".mount",
						".swap" };
	array_foreach(suffix, suffixes)
		if (has_suffix(part, *suffix))
			return true;
	return false;
}

bool container_id_is_hex(const char *id)
{
	return strspn(id, HEX_DIGITS) == CONTAINER_ID_DIGITS && !id[CONTAINER_ID_DIGITS];
}

/*
 * ID, RUNTIME-ID, RUNTIME-ID.scope or ...:RUNTIME:ID, where ID is 64 hex digits; or a machine's
 * name. Leaves that in `part`.
 */
static enum cgroup_root_kind find_container(struct component parent, struct component *part)
{
	/* Proxmox and LXC before 4.0 put their containers in one folder. */
	if (is(parent, "lxc") || is(parent, "lxc.payload") || cut_prefix(part, "lxc.payload."))
		return ROOT_MACHINE;
	if (cut_prefix(part, "systemd-nspawn@"))
		return cut_suffix(part, ".service") ? ROOT_MACHINE : ROOT_NONE;
	bool is_scope = cut_suffix(part, ".scope");
	if (is_scope && cut_prefix(part, "machine-"))
		return ROOT_MACHINE;

	/* A monitor runs beside its container, not in it. Podman's pods have ids of their own. */
	if (part->length < CONTAINER_ID_DIGITS || memmem(part->text, part->length, "conmon", 6) ||
	    (part->length == CONTAINER_ID_DIGITS && is(parent, "libpod_parent")))
		return ROOT_NONE;
	const char *id = part->text + part->length - CONTAINER_ID_DIGITS;
	if (strspn(id, HEX_DIGITS) != CONTAINER_ID_DIGITS ||
	    (id > part->text && id[-1] != '-' && id[-1] != ':'))
		return ROOT_NONE;
	*part = (struct component){ id, CONTAINER_ID_DIGITS };
	return ROOT_CONTAINER;
}

bool cgroup_path_container(const char *path, char *ret, size_t ret_bytes)
{
	struct component innermost = nothing, parent = nothing;
	for (struct component part; next_component(&path, &part); parent = part) {
		struct component id = part;
		if (find_container(parent, &id))
			innermost = id;
	}
	return give_id(innermost, ret, ret_bytes);
}

/*
 * As in systemd, the first unit below the slices counts: what lies inside it is its own affair.
 * The host's manager puts nothing but slices above a unit, so any other folder is someone else's.
 */
bool cgroup_path_unit(const char *path, char *ret, size_t ret_bytes)
{
	struct component container = nothing, folders = nothing, parent = nothing;
	for (struct component part; next_component(&path, &part); parent = part) {
		struct component id = part;
		if (is_unit(part)) {
			/* systemd puts this before a name that could clash with the kernel's. */
			cut_prefix(&part, "_");
			struct component place = container.length ? container : folders;
			if (place.length == 0)
				return give(part, ret, ret_bytes);
			snprintf(ret, ret_bytes, "%.*s/%.*s", (int)MIN(place.length, ret_bytes / 2),
				 place.text, (int)part.length, part.text);
			return true;
		}
		enum cgroup_root_kind kind = find_container(parent, &id);
		if (kind == ROOT_CONTAINER)
			id.length = CONTAINER_SHORT_ID_DIGITS;
		if (kind)
			container = id;
		if (has_suffix(part, ".slice"))
			continue;
		folders.text = folders.length ? folders.text : part.text;
		folders.length = (size_t)(path - folders.text);
	}
	return give(nothing, ret, ret_bytes);
}

/* From podUID or, under the systemd driver, ...-podUID.slice with _ for each -. */
static bool find_pod(struct component part, char *ret, size_t ret_bytes)
{
	const char *slice = memmem(part.text, part.length, "-pod", 4);
	const char *uid = slice ? slice + 4 : text_after(part.text, "pod");
	size_t length = uid ? strspn(uid, HEX_DIGITS "-_") : 0;
	if (length < POD_UID_DIGITS)
		return false;
	give((struct component){ uid, length }, ret, ret_bytes);
	for (char *at = ret; (at = strchr(at, '_'));)
		*at = '-';
	return true;
}

bool cgroup_path_pod(const char *path, char *ret, size_t ret_bytes)
{
	path = path ? strstr(path, "kubepods") : NULL;
	for (struct component part; next_component(&path, &part);)
		if (find_pod(part, ret, ret_bytes))
			return true;
	return give(nothing, ret, ret_bytes);
}

static uid_t user_of(const char *path)
{
	const char *manager = text_after(path, "/user.slice/") ? strstr(path, "/user@") : NULL;
	return manager ? (uid_t)strtoul(manager + strlen("/user@"), NULL, 10) : 0;
}

/* containerd gives /NAMESPACE/NAME, or SLICE/PREFIX-NAME.scope under the systemd driver. */
static bool is_possible(const char *path, struct component parent, struct component part)
{
	if (text_after(path, "/user.slice/") || text_after(path, "/kubepods") ||
	    text_after(path, "/lxc.monitor"))
		return false;
	if (has_suffix(parent, ".slice"))
		return has_suffix(part, ".scope") && memchr(part.text, '-', part.length);
	return parent.text == path + 1 && !is_unit(parent);
}

struct cgroup_root cgroup_path_root(const char *path)
{
	struct cgroup_root root = { .user = path ? user_of(path) : 0 };
	const char *rest = path, *pods = path ? strstr(path, "kubepods") : NULL;
	struct component parent = nothing;
	for (struct component part; next_component(&rest, &part); parent = part) {
		size_t length = (size_t)(rest - path);
		if (pods && rest > pods && !root.pod_length &&
		    find_pod(part, root.id, POD_UID_BYTES)) {
			root.kind = ROOT_POD;
			root.length = root.pod_length = length;
		}

		struct component id = part;
		enum cgroup_root_kind kind = find_container(parent, &id);
		if (!kind && !root.kind && is_possible(path, parent, part)) {
			kind = ROOT_POSSIBLE;
			id = part;
		}
		if (!kind)
			continue;
		root.kind = kind;
		root.length = length;
		give_id(id, root.id, sizeof(root.id));
		if (kind != ROOT_POSSIBLE)
			break;
	}
	return root;
}
