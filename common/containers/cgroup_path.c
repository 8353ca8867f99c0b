/* Units, containers and pods, from the names that systemd and the container runtimes give to
 * cgroups. */
#include "common/base/text.h"
#include "common/trace/task_table.h"

#define CONTAINER_ID_DIGITS 64
#define POD_UID_DIGITS 32

struct component {
	const char *text;
	size_t length;
};

static bool next_component(const char **path, struct component *ret)
{
	if (!*path)
		return false;
	ret->text = *path + strspn(*path, "/");
	ret->length = strcspn(ret->text, "/");
	*path = ret->text + ret->length;
	return ret->length > 0;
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
	snprintf(ret, ret_bytes, "%.*s", (int)part.length, part.text);
	return part.length > 0;
}

static bool is_unit(struct component part)
{
	static const char *const suffixes[] = { ".service", ".scope", ".socket", ".mount",
						".swap" };
	array_foreach(suffix, suffixes)
		if (cut_suffix(&part, *suffix))
			return true;
	return false;
}

/* As in systemd, the first unit below the slices counts: what lies inside it is its own affair. */
bool cgroup_path_unit(const char *path, char *ret, size_t ret_bytes)
{
	for (struct component part; next_component(&path, &part);) {
		if (!is_unit(part))
			continue;
		/* systemd puts this before a name that could clash with the kernel's files. */
		cut_prefix(&part, "_");
		return give(part, ret, ret_bytes);
	}
	return give((struct component){ "", 0 }, ret, ret_bytes);
}

/* ID, RUNTIME-ID.scope or ...:RUNTIME:ID, where ID is 64 hex digits; or a machine's name. */
static bool find_container(struct component *part)
{
	if (cut_prefix(part, "lxc.payload."))
		return true;
	if (cut_prefix(part, "systemd-nspawn@"))
		return cut_suffix(part, ".service");
	bool is_scope = cut_suffix(part, ".scope");
	if (is_scope && cut_prefix(part, "machine-"))
		return true;

	/* A monitor runs beside its container, not in it. */
	if (part->length < CONTAINER_ID_DIGITS || memmem(part->text, part->length, "conmon", 6))
		return false;
	const char *id = part->text + part->length - CONTAINER_ID_DIGITS;
	if (strspn(id, "0123456789abcdef") != CONTAINER_ID_DIGITS ||
	    (id > part->text && id[-1] != '-' && id[-1] != ':'))
		return false;
	*part = (struct component){ id, CONTAINER_ID_DIGITS };
	return true;
}

bool cgroup_path_container(const char *path, char *ret, size_t ret_bytes)
{
	struct component innermost = { "", 0 };
	for (struct component part; next_component(&path, &part);)
		if (find_container(&part))
			innermost = part;
	return give(innermost, ret, ret_bytes);
}

/* The pod's UID, from podUID or, under the systemd driver, ...-podUID.slice with _ for each -. */
bool cgroup_path_pod(const char *path, char *ret, size_t ret_bytes)
{
	path = path ? strstr(path, "kubepods") : NULL;
	for (struct component part; next_component(&path, &part);) {
		const char *slice = memmem(part.text, part.length, "-pod", 4);
		const char *uid = slice ? slice + 4 : text_after(part.text, "pod");
		size_t length = uid ? strspn(uid, "0123456789abcdef-_") : 0;
		if (length < POD_UID_DIGITS)
			continue;
		give((struct component){ uid, length }, ret, ret_bytes);
		for (char *at = ret; (at = strchr(at, '_'));)
			*at = '-';
		return true;
	}
	return give((struct component){ "", 0 }, ret, ret_bytes);
}
