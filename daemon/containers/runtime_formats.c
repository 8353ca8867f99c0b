#include "daemon/containers/runtime_formats.h"

#include <json-c/json.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"

/* What CRI-O and cri-dockerd call the container that holds a pod's namespaces. */
#define SANDBOX_NAME "POD"

DEFINE_CLEANUP(struct json_tokener *, json_tokener_free);
DEFINE_CLEANUP(struct json_object *, json_object_put);
#define _cleanup_json_ _cleanup_(json_object_putp)

static bool is_within_limits(const char *text, size_t size)
{
	size_t n_objects = 0, n_values = 0;
	bool is_quoted = false;
	for (size_t i = 0; i < size; i++) {
		if (text[i] == '"')
			is_quoted = !is_quoted;
		else if (is_quoted)
			i += text[i] == '\\';
		else if (text[i] == '{' || text[i] == '[')
			n_objects++;
		else if (text[i] == ',')
			n_values++;
		else if (text[i] == '\'' || text[i] == '/')
			return false; /* json-c's own quotes and comments would hide the others */
	}
	return n_objects <= RUNTIME_JSON_OBJECTS_MAX && n_values <= RUNTIME_JSON_VALUES_MAX;
}

static struct json_object *parse(const char *text, size_t size)
{
	if (size == 0 || size > RUNTIME_FILE_MAX_BYTES || !is_within_limits(text, size))
		return NULL;
	_cleanup_(json_tokener_freep) struct json_tokener *tokener = json_tokener_new();
	return tokener ? json_tokener_parse_ex(tokener, text, (int)size) : NULL;
}

static struct json_object *member(struct json_object *object, const char *key)
{
	return json_object_object_get(object, key);
}

static const char *as_text(struct json_object *value)
{
	if (!json_object_is_type(value, json_type_string))
		return NULL;
	const char *text = json_object_get_string(value);
	return strlen(text) == (size_t)json_object_get_string_len(value) ? text : NULL;
}

static const char *text_of(struct json_object *object, const char *key)
{
	return as_text(member(object, key));
}

static size_t length_of(struct json_object *value)
{
	return json_object_is_type(value, json_type_array) ? json_object_array_length(value) : 0;
}

static bool take_path(const char *text, char ret[static PATH_MAX])
{
	if (!text || *text != '/' || strlen(text) >= PATH_MAX)
		return false;
	text_copy(ret, PATH_MAX, text);
	return true;
}

/* The kubelet's labels, which CRI-O copies into the bundle and Docker keeps as they are. */
static void take_kubelet_labels(struct json_object *labels, struct container *to)
{
	container_offer(to, name, text_of(labels, "io.kubernetes.container.name"));
	container_offer(to, pod, text_of(labels, "io.kubernetes.pod.name"));
	container_offer(to, namespace, text_of(labels, "io.kubernetes.pod.namespace"));
}

static void take_annotations(struct json_object *notes, struct container *to)
{
	if (text_equal(text_of(notes, "io.kubernetes.cri.container-type") ?: "", "sandbox"))
		container_offer(to, name, SANDBOX_NAME);
	container_offer(to, name, text_of(notes, "io.kubernetes.cri.container-name"));
	container_offer(to, pod, text_of(notes, "io.kubernetes.cri.sandbox-name"));
	container_offer(to, namespace, text_of(notes, "io.kubernetes.cri.sandbox-namespace"));
	container_offer(to, image, text_of(notes, "io.kubernetes.cri.image-name"));
	container_offer(to, image, text_of(notes, "io.kubernetes.cri.podsandbox.image-name"));
	container_offer(to, name, text_of(notes, "nerdctl/name"));
}

/* dockerd mounts FOLDER/hostname on /etc/hostname, wherever its data lies. */
static void find_docker_folder(struct json_object *mounts, char ret[static PATH_MAX])
{
	for (size_t i = 0; i < length_of(mounts); i++) {
		const char *source = text_of(json_object_array_get_idx(mounts, i), "source");
		if (source && text_ends_with(source, "/hostname") &&
		    strstr(source, "/containers/") && take_path(source, ret))
			ret[strlen(ret) - strlen("/hostname")] = '\0';
	}
}

bool runtime_parse_bundle(const char *text, size_t size, struct container *to,
			  struct bundle_places *ret)
{
	_cleanup_json_ struct json_object *spec = parse(text, size);
	take_annotations(member(spec, "annotations"), to);
	text_copy(ret->cgroup, PATH_MAX, text_of(member(spec, "linux"), "cgroupsPath") ?: "");
	ret->docker_folder[0] = '\0';
	find_docker_folder(member(spec, "mounts"), ret->docker_folder);
	return json_object_is_type(spec, json_type_object);
}

/* CRI-O copies a pod's own annotations too, so containerd's keys prove nothing here. */
bool runtime_parse_crio(const char *text, size_t size, struct container *to)
{
	_cleanup_json_ struct json_object *spec = parse(text, size);
	struct json_object *notes = member(spec, "annotations");
	take_kubelet_labels(notes, to);
	container_offer(to, image, text_of(notes, "io.kubernetes.cri-o.ImageName"));
	return json_object_is_type(spec, json_type_object);
}

bool runtime_cgroup_is(const char *bundle_cgroup, const char *path)
{
	const char *prefix = strchr(bundle_cgroup, ':'), *name = strrchr(bundle_cgroup, ':');
	if (prefix == name)
		return text_equal(bundle_cgroup + (*bundle_cgroup == '/'), path + (*path == '/'));
	char scope[PATH_MAX];
	snprintf(scope, sizeof(scope), "/%.*s-%s.scope", (int)(name - prefix - 1), prefix + 1,
		 name + 1);
	return text_ends_with(path, scope);
}

void runtime_parse_docker(const char *text, size_t size, struct container *to)
{
	_cleanup_json_ struct json_object *state = parse(text, size);
	struct json_object *config = member(state, "Config");
	const char *name = text_of(state, "Name") ?: "";
	name += *name == '/';
	/* An image can carry any label, but only cri-dockerd gives such a name. */
	if (text_after(name, "k8s_"))
		take_kubelet_labels(member(config, "Labels"), to);
	container_offer(to, name, name);
	container_offer(to, image, text_of(config, "Image"));
}

bool runtime_parse_docker_root(const char *text, size_t size, char ret[static PATH_MAX])
{
	_cleanup_json_ struct json_object *settings = parse(text, size);
	return take_path(text_of(settings, "data-root"), ret);
}

void runtime_parse_podman(const char *text, size_t size, const char *id, struct container *to)
{
	_cleanup_json_ struct json_object *list = parse(text, size);
	for (size_t i = 0; i < length_of(list); i++) {
		struct json_object *item = json_object_array_get_idx(list, i);
		if (!text_equal(text_of(item, "id") ?: "", id))
			continue;
		/* The metadata is JSON inside a string, and keeps the name from before a rename. */
		const char *inner = text_of(item, "metadata") ?: "";
		_cleanup_json_ struct json_object *metadata = parse(inner, strlen(inner));
		struct json_object *names = member(item, "names");
		if (length_of(names) > 0)
			container_offer(to, name, as_text(json_object_array_get_idx(names, 0)));
		container_offer(to, name, text_of(metadata, "name"));
		container_offer(to, image, text_of(metadata, "image-name"));
		return;
	}
}

bool runtime_parse_podman_root(const char *text, char ret[static PATH_MAX])
{
	for (const char *line = text; *line; line += *line == '\n') {
		const char *value = text_after(line + strspn(line, " \t"), "graphroot");
		line += strcspn(line, "\n");
		if (!value)
			continue;
		value += strspn(value, " \t=");
		size_t length = *value == '"' || *value == '\'' ? strcspn(++value, "\"'\n") : 0;
		if (length > 0 && length < PATH_MAX && *value == '/') {
			text_copy(ret, length + 1, value);
			return true;
		}
	}
	return false;
}

/* Cuts A_B_C in place. Kubernetes allows no underscore in a name. */
static bool split_in_three(char *text, char *parts[static 3])
{
	for (size_t i = 0; i < 3; i++)
		parts[i] = strsep(&text, "_");
	return parts[2] && !text;
}

/* POD_NAMESPACE_CONTAINER-ID.log */
bool runtime_parse_log_link(const char *name, const char *id, struct container *to)
{
	char ending[CONTAINER_ID_BYTES + 8], copy[NAME_MAX + 1], *parts[3];
	snprintf(ending, sizeof(ending), "-%s.log", id);
	if (strlen(name) > NAME_MAX || !text_ends_with(name, ending))
		return false;
	text_copy(copy, strlen(name) - strlen(ending) + 1, name);
	if (!split_in_three(copy, parts))
		return false;
	container_offer(to, pod, parts[0]);
	container_offer(to, namespace, parts[1]);
	container_offer(to, name, parts[2]);
	return true;
}

/* NAMESPACE_POD_UID */
bool runtime_parse_log_folder(const char *name, const char *pod_uid, struct container *to)
{
	char copy[NAME_MAX + 1], *parts[3];
	text_copy(copy, sizeof(copy), name);
	if (!split_in_three(copy, parts) || !text_equal(parts[2], pod_uid))
		return false;
	container_offer(to, namespace, parts[0]);
	container_offer(to, pod, parts[1]);
	return true;
}
