#include "common/containers/cgroup_names.h"

#include <fnmatch.h>
#include <stdio.h>

#include "common/base/text.h"

/* A glob with fewer digits in front is meant for names: "db*" must not take an id by chance. */
#define ID_GLOB_DIGITS_MIN 4

static const char *or_null(const char *text)
{
	return *text ? text : NULL;
}

struct cgroup_names cgroup_names_of(const char *path, const char *packed,
				    struct cgroup_names_storage *storage)
{
	struct cgroup_root root = cgroup_path_root(path);
	const struct container *known = &storage->known;
	container_unpack(root.kind ? packed : NULL, &storage->known);
	cgroup_path_unit(path, storage->unit, sizeof(storage->unit));
	struct cgroup_names names = { .unit = or_null(storage->unit) };
	if (!root.kind)
		return names;

	cgroup_path_pod(path, storage->pod_uid, sizeof(storage->pod_uid));
	names.pod_uid = or_null(storage->pod_uid);
	names.pod = or_null(known->pod) ?: names.pod_uid;
	names.namespace = or_null(known->namespace);
	names.runtime = or_null(known->runtime);
	if (root.kind == ROOT_POD || (root.kind == ROOT_POSSIBLE && !*known->name))
		return names;

	cgroup_path_container(path, storage->id, sizeof(storage->id));
	names.container_id = or_null(storage->id) ?: known->name;
	if (root.kind == ROOT_POSSIBLE || text_equal(storage->id, root.id)) {
		names.container = or_null(known->name) ?: names.container_id;
		names.image = or_null(known->image);
	} else {
		names.container = names.container_id;
		text_copy(storage->outer, sizeof(storage->outer), or_null(known->name) ?: root.id);
		names.outer = storage->outer;
	}
	return names;
}

static const char *join(const char *first, const char *second, const char *third,
			char ret[static CGROUP_LABEL_BYTES])
{
	if (first)
		snprintf(ret, CGROUP_LABEL_BYTES, "%s%s%s%s%s", first, second ? "/" : "",
			 second ?: "", third ? "/" : "", third ?: "");
	return first ? ret : NULL;
}

static bool has_pod_name(const struct cgroup_names *names)
{
	return names->namespace && names->pod;
}

static bool has_container_name(const struct cgroup_names *names)
{
	return names->container && !container_id_is_hex(names->container);
}

bool cgroup_names_are_known(const struct cgroup_names *names)
{
	return has_pod_name(names) || has_container_name(names);
}

void cgroup_names_put_place(const struct cgroup_names *names, struct buffer *out)
{
	if (has_container_name(names))
		buffer_printf(out, "container %s%s", names->container,
			      has_pod_name(names) ? " of " : "");
	if (has_pod_name(names))
		buffer_printf(out, "pod %s/%s", names->namespace, names->pod);
}

const char *cgroup_names_unit(const struct cgroup_names *names, char ret[static CGROUP_LABEL_BYTES])
{
	return join(names->unit, NULL, NULL, ret);
}

const char *cgroup_names_container(const struct cgroup_names *names,
				   char ret[static CGROUP_LABEL_BYTES])
{
	return names->container && has_pod_name(names)
		       ? join(names->namespace, names->pod, names->container, ret)
		       : join(names->container, NULL, NULL, ret);
}

const char *cgroup_names_pod(const struct cgroup_names *names, char ret[static CGROUP_LABEL_BYTES])
{
	return has_pod_name(names) ? join(names->namespace, names->pod, NULL, ret)
				   : join(names->pod, NULL, NULL, ret);
}

const char *cgroup_names_owner(const struct cgroup_names *names,
			       char ret[static CGROUP_LABEL_BYTES])
{
	bool is_named = has_container_name(names);
	if (has_pod_name(names))
		return join(names->namespace, names->pod, is_named ? names->container : NULL, ret);

	const char *inner_unit = names->unit ? strrchr(names->unit, '/') : NULL;
	if (is_named)
		return join(names->container, inner_unit ? inner_unit + 1 : NULL, NULL, ret);
	if (names->unit || !names->container)
		return cgroup_names_unit(names, ret);
	text_copy(ret, CONTAINER_SHORT_ID_DIGITS + 1, names->container);
	return ret;
}

static bool fits(const char *glob, const char *text, int flags)
{
	return text && (text_equal(glob, text) || fnmatch(glob, text, flags) == 0);
}

bool name_fits(const char *glob, const char *text)
{
	return fits(glob, text, 0);
}

/* No star reaches across a slash, so that "nginx*" takes no unit of a container called nginx. */
static bool fits_label(const char *glob, const char *label)
{
	return fits(glob, label, FNM_PATHNAME);
}

static bool fits_unit(const char *typed, const char *unit)
{
	if (fits_label(typed, unit))
		return true;
	/* As with systemctl, a bare name is a service. */
	if (!unit || !text_ends_with(unit, ".service"))
		return false;
	char bare[CGROUP_LABEL_BYTES];
	text_copy(bare, MIN(sizeof(bare), strlen(unit) - strlen(".service") + 1), unit);
	return fits_label(typed, bare);
}

bool cgroup_names_have_unit(const struct cgroup_names *names, const char *typed)
{
	char label[CGROUP_LABEL_BYTES];
	const char *inner_unit = names->unit ? strrchr(names->unit, '/') : NULL;
	return fits_unit(typed, names->unit) ||
	       (inner_unit &&
		fits_unit(typed, join(names->container, inner_unit + 1, NULL, label)));
}

/* As with docker, an id may be cut short. */
static bool fits_id(const char *typed, const char *id)
{
	size_t n_digits = strspn(typed, "0123456789abcdef");
	if (!id || n_digits < ID_GLOB_DIGITS_MIN)
		return false;
	return fits(typed, id, 0) || (n_digits >= CONTAINER_SHORT_ID_DIGITS &&
				      container_id_is_hex(id) && text_after(id, typed));
}

bool cgroup_names_have_container(const struct cgroup_names *names, const char *typed)
{
	char label[CGROUP_LABEL_BYTES];
	if (!names->container)
		return false;
	if (fits_label(typed, names->container) || fits_label(typed, names->outer) ||
	    fits_id(typed, names->container_id ?: names->container) || fits_id(typed, names->outer))
		return true;
	return has_pod_name(names) && strchr(typed, '/') &&
	       (fits_label(typed, cgroup_names_container(names, label)) ||
		fits_label(typed, join(names->pod, names->container, NULL, label)));
}

bool cgroup_names_have_pod(const struct cgroup_names *names, const char *typed)
{
	char label[CGROUP_LABEL_BYTES];
	return fits_label(typed, names->pod) || fits_label(typed, cgroup_names_pod(names, label)) ||
	       fits_id(typed, names->pod_uid);
}
