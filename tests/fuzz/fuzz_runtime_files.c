/* The container runtimes' files, and the names of cgroups: users write both. */
#include "common/base/near_names.h"
#include "common/base/text.h"
#include "common/containers/cgroup_names.h"
#include "daemon/containers/runtime_formats.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_free_ char *text = strndup((const char *)bytes, size);
	if (!text)
		return 0;
	struct container found = { 0 }, again;
	struct bundle_places places;
	char path[PATH_MAX];
	runtime_parse_bundle((const char *)bytes, size, &found, &places);
	runtime_parse_crio((const char *)bytes, size, &found);
	runtime_cgroup_is(places.cgroup, "/system.slice/ctr-job.scope");
	runtime_parse_docker((const char *)bytes, size, &found);
	runtime_parse_docker_root((const char *)bytes, size, path);
	runtime_parse_podman((const char *)bytes, size, "ab12", &found);
	runtime_parse_podman_root(text, path);
	runtime_parse_log_link(text, "ab12", &found);
	runtime_parse_log_folder(text, "ab12", &found);

	struct packed_container packed = container_pack(&found);
	container_unpack(packed.text, &again);
	assert(text_equal(container_pack(&again).text, packed.text));
	assert(text_equal(again.namespace, found.namespace) && !strchr(again.name, '/'));

	struct cgroup_names_storage storage;
	struct cgroup_names names = cgroup_names_of(text, "app img web shop docker", &storage);
	assert(cgroup_path_root(text).length <= strlen(text));
	char label[CGROUP_LABEL_BYTES];
	const char *container = cgroup_names_container(&names, label);
	assert(!container || cgroup_names_have_container(&names, container));

	struct near_names near = { found.image };
	near_names_offer(&near, cgroup_names_owner(&names, label));
	near_names_offer(&near, found.name);
	return 0;
}
