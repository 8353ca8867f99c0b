#include "common/control/cgroup_scope.h"

#include <ctype.h>
#include <stdio.h>

#include "common/base/text.h"

static bool has_unit_type(const char *name)
{
	static const char *const types[] = {
		".service", ".scope", ".slice",	    ".socket", ".mount",  ".swap",
		".timer",   ".path",  ".automount", ".target", ".device",
	};
	array_foreach(type, types)
		if (text_ends_with(name, *type))
			return true;
	return false;
}

int cgroup_scope_clean_unit(const char *name, char *ret, size_t ret_bytes, struct error *err)
{
	size_t length = 0;
	while (isalnum((unsigned char)name[length]) ||
	       (name[length] && strchr(":-_.\\@", name[length])))
		length++;
	if (length == 0 || name[length] || name[0] == '.')
		return error_say(err, -EINVAL, "'%.256s' is not the name of a unit", name);

	size_t max_bytes = MIN(ret_bytes, UNIT_NAME_BYTES);
	const char *type = has_unit_type(name) ? "" : ".service";
	if (length + strlen(type) >= max_bytes)
		return error_say(err, -ENAMETOOLONG, "a unit's name has at most %zu bytes",
				 max_bytes - 1);
	snprintf(ret, ret_bytes, "%s%s", name, type);
	return 0;
}

/* What follows the whole components `prefix` in `path`, or NULL. */
static const char *path_after(const char *path, const char *prefix)
{
	const char *rest = text_after(path, prefix);
	return rest && (*rest == '/' || !*rest) ? rest : NULL;
}

int cgroup_scope_clean_path(const char *path, char *ret, size_t ret_bytes, struct error *err)
{
	if (!*path)
		return error_say(err, -EINVAL, "the cgroup's path is empty");
	static const char *const mounts[] = { "/sys/fs/cgroup", "/sys/fs/cgroup/unified",
					      CGROUP_V1_MOUNT };
	const char *rest = path;
	array_foreach(mount, mounts)
		rest = path_after(path, *mount) ?: rest;

	size_t size = 0;
	for (size_t length; *rest; rest += length + (rest[length] == '/')) {
		length = strcspn(rest, "/");
		if (length == 0 || (length == 1 && rest[0] == '.'))
			continue;
		if (length == 2 && text_after(rest, ".."))
			return error_say(err, -EINVAL, "a cgroup's path may not hold '..'");
		if (size + length + 2 > ret_bytes)
			return error_say(err, -ENAMETOOLONG,
					 "a cgroup's path has at most %zu bytes", ret_bytes - 1);
		ret[size++] = '/';
		memcpy(ret + size, rest, length);
		size += length;
	}
	text_copy(ret + size, ret_bytes - size, size == 0 ? "/" : "");
	return 0;
}

/* What follows the scope's own cgroup in `path`, or NULL if the path is not within the scope. */
static const char *below_scope(const char *scope, const char *path)
{
	if (text_equal(scope, "/") || text_equal(scope, "-.slice"))
		return text_equal(path, "/") ? "" : path;
	if (scope[0] == '/')
		return path_after(path, scope);

	/*
	 * The system's units lie directly in slices. Deeper down are the units of users and of
	 * containers, whose names anybody can choose.
	 */
	while (*path == '/') {
		/* systemd puts _ before a name that could be a controller's file. */
		path += path[1] == '_' ? 2 : 1;
		const char *rest = path_after(path, scope);
		if (rest)
			return rest;
		size_t length = strcspn(path, "/"), suffix = strlen(".slice");
		if (length <= suffix || !text_after(path + length - suffix, ".slice"))
			break;
		path += length;
	}
	return NULL;
}

bool cgroup_scope_is(const char *scope, const char *path)
{
	const char *rest = below_scope(scope, path);
	return rest && !*rest;
}

bool cgroup_scope_covers(const char *scope, const char *path)
{
	return below_scope(scope, path) != NULL;
}

bool cgroup_scope_may_lie_below(const char *scope, const char *path)
{
	if (text_equal(path, "/"))
		return true;
	return scope[0] == '/' ? path_after(scope, path) != NULL : text_ends_with(path, ".slice");
}

int cgroup_scope_clean_name(const char *kind, const char *name, char *ret, size_t ret_bytes,
			    struct error *err)
{
	/* `docker inspect` prints a name with a slash in front. */
	const char *clean = name + (*name == '/');
	size_t length = 0, n_slashes = 0;
	for (; isgraph((unsigned char)clean[length]); length++)
		n_slashes += clean[length] == '/';
	bool is_pod = text_equal(kind, SCOPE_POD);
	if (length == 0 || clean[length] || n_slashes > (is_pod ? 1 : 2) ||
	    clean[length - 1] == '/')
		return error_say(err, -EINVAL, "'%.256s' is not the name of a %s", name,
				 is_pod ? "pod; write NAMESPACE/NAME"
					: "container; write NAME, ID or NAMESPACE/POD/NAME");
	if (strlen(kind) + length >= ret_bytes)
		return error_say(err, -ENAMETOOLONG, "a name has at most %zu bytes",
				 ret_bytes - strlen(kind) - 1);
	snprintf(ret, ret_bytes, "%s%s", kind, clean);
	return 0;
}

bool cgroup_scope_is_named(const char *scope)
{
	return text_after(scope, SCOPE_CONTAINER) || text_after(scope, SCOPE_POD);
}

bool cgroup_scope_has(const char *scope, const char *path, const struct cgroup_names *names)
{
	const char *typed;
	if ((typed = text_after(scope, SCOPE_CONTAINER)))
		return cgroup_names_have_container(names, typed);
	if ((typed = text_after(scope, SCOPE_POD)))
		return cgroup_names_have_pod(names, typed);
	return cgroup_scope_covers(scope, path ?: "");
}
