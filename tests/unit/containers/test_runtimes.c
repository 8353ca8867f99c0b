/* The runtimes' files, made up below a root of the test's own. */
#include <ftw.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "daemon/containers/runtime_formats.h"
#include "daemon/containers/runtimes.h"
#include "tests/unit/unit.h"

#define ID "ab12ab12ab12ab12ab12ab12ab12ab12ab12ab12ab12ab12ab12ab12ab12ab12"
#define UID "0f1e2d3c-1111-2222-3333-444455556666"
#define IN_POD "/kubepods/burstable/pod" UID "/" ID
#define TASKS "/run/containerd/io.containerd.runtime.v2.task"
#define DOCKER_FILE "/var/lib/docker/containers/" ID "/config.v2.json"
#define DOCKER_WEB "{\"Name\":\"/web\",\"Config\":{\"Image\":\"lib/nginx:1\"}}"
#define PODMAN_LIST \
	"[7,{\"id\":\"other\",\"names\":[\"no\"]},{\"id\":\"" ID "\",\"names\":[\"web\"]," \
	"\"metadata\":\"{\\\"image-name\\\":\\\"img\\\",\\\"name\\\":\\\"old\\\"}\"}]"
#define NOTHING "    "

static char root[64];

static int make_root(void **state)
{
	text_copy(root, sizeof(root), "/tmp/tracedd-root-XXXXXX");
	return mkdtemp(root) ? 0 : -1;
}

static int remove_one(const char *path, const struct stat *info, int kind, struct FTW *where)
{
	return remove(path);
}

static int remove_root(void **state)
{
	return nftw(root, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

/* Makes the folders above it. */
static const char *place(const char *path)
{
	static char full[PATH_MAX];
	snprintf(full, sizeof(full), "%s%s", root, path);
	for (char *slash = full + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(full, 0700);
	}
	unlink(full);
	return full;
}

static void put(const char *path, const char *text)
{
	_cleanup_close_ int fd = open(place(path), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	assert_int_equal(fd_write_all(fd, text, strlen(text)), 0);
}

static const char *look_up(const char *path)
{
	static struct packed_container packed;
	_cleanup_(host_files_deinit) struct host_files files;
	assert_true(host_files_init(&files, root, cgroup_path_root(path).user));
	struct container found;
	runtimes_look_up(&files, path, &found);
	packed = container_pack(&found);
	return packed.text;
}

static void the_kubelets_logs_stand_in_for_any_runtime(void **state)
{
	assert_string_equal(look_up(IN_POD), NOTHING);
	put("/var/log/pods/shop_web-1_" UID "/app/0.log", "");
	put("/var/log/pods/other_x_1234/app/0.log", "");
	assert_string_equal(look_up(IN_POD), "  web-1 shop ");
	assert_string_equal(look_up("/kubepods/burstable/pod" UID), "  web-1 shop ");
	put("/var/log/containers/web-1_shop_my-app-" ID ".log", "");
	assert_string_equal(look_up(IN_POD), "my-app  web-1 shop ");
}

static void containerd_names_pods_and_their_sandboxes(void **state)
{
#define POD_NOTES \
	"{\"annotations\":{\"io.kubernetes.cri.sandbox-name\":\"web-1\"," \
	"\"io.kubernetes.cri.sandbox-namespace\":\"shop\","
	put(TASKS "/k8s.io/" ID "/config.json",
	    POD_NOTES "\"io.kubernetes.cri.container-name\":\"app\","
		      "\"io.kubernetes.cri.image-name\":\"r.example/app:2\"}}");
	assert_string_equal(look_up(IN_POD), "app r.example/app:2 web-1 shop containerd");
	/* Whoever starts a container chooses its annotations, but only the kubelet makes pods. */
	assert_string_equal(look_up("/default/" ID), "app r.example/app:2   containerd");
	put(TASKS "/k8s.io/" ID "/config.json",
	    POD_NOTES "\"io.kubernetes.cri.container-type\":\"sandbox\"}}");
	assert_string_equal(look_up(IN_POD), "POD  web-1 shop containerd");
}

static void ctr_and_nerdctl_are_named(void **state)
{
	put(TASKS "/default/my-job/config.json",
	    "{\"linux\":{\"cgroupsPath\":\"/default/my-job\"}}");
	assert_string_equal(look_up("/default/my-job"), "my-job    containerd");
	assert_string_equal(look_up("/other/my-job"), NOTHING);
	assert_string_equal(look_up("/system.slice/run-my-job.scope"), NOTHING);
	put(TASKS "/ci/my-job/config.json",
	    "{\"linux\":{\"cgroupsPath\":\"system.slice:c-tr:my-job\"}}");
	assert_string_equal(look_up("/system.slice/c-tr-my-job.scope"), "my-job    containerd");
	put(TASKS "/default/" ID "/config.json", "{\"annotations\":{\"nerdctl/name\":\"web\"}}");
	assert_string_equal(look_up("/system.slice/nerdctl-" ID ".scope"), "web    containerd");
}

static void crio_is_named(void **state)
{
	put("/run/containers/storage/overlay-containers/" ID "/userdata/config.json",
	    "{\"annotations\":{\"io.kubernetes.container.name\":\"app\","
	    "\"io.kubernetes.pod.name\":\"web-1\",\"io.kubernetes.pod.namespace\":\"shop\","
	    "\"io.kubernetes.cri.sandbox-name\":\"its-own-annotation\","
	    "\"io.kubernetes.cri-o.ImageName\":\"img\"}}");
	assert_string_equal(look_up("/kubepods/pod" UID "/crio-" ID), "app img web-1 shop cri-o");
}

static void docker_is_found_wherever_its_data_lies(void **state)
{
	put("/data/containers/" ID "/config.v2.json", DOCKER_WEB);
	assert_string_equal(look_up("/docker/" ID), NOTHING);
	put("/etc/docker/daemon.json", "{\"data-root\": \"/data\"}");
	assert_string_equal(look_up("/docker/" ID), "web lib/nginx:1   docker");
	place("/etc/docker/daemon.json");
	put(TASKS "/moby/" ID "/config.json",
	    "{\"mounts\":[{\"source\":\"/data/containers/" ID "/hostname\"}]}");
	assert_string_equal(look_up("/docker/" ID), "web lib/nginx:1   docker");
	place(TASKS "/moby/" ID "/config.json");
	assert_int_equal(symlink("/data", place("/var/lib/docker")), 0);
	assert_string_equal(look_up("/docker/" ID), "web lib/nginx:1   docker");

	put("/data/containers/" ID "/config.v2.json",
	    "{\"Name\":\"/k8s_app_web-1_shop_x_0\",\"Config\":{\"Labels\":{"
	    "\"io.kubernetes.container.name\":\"app\",\"io.kubernetes.pod.name\":\"web-1\","
	    "\"io.kubernetes.pod.namespace\":\"shop\"}}}");
	assert_string_equal(look_up(IN_POD), "app  web-1 shop docker");
}

static void podman_is_found_wherever_its_data_lies(void **state)
{
	put("/etc/containers/storage.conf",
	    "[storage]\n# graphroot = \"/no\"\n  graphroot = \"/data\"\r\n");
	put("/data/vfs-containers/volatile-containers.json", PODMAN_LIST);
	assert_string_equal(look_up("/machine.slice/libpod-" ID ".scope"), "web img   podman");
}

static void a_user_gets_names_only_from_their_own_files(void **state)
{
	static const char list[] = "/home/u/.local/share/containers/storage/overlay-containers/"
				   "containers.json";
	uid_t user = getuid() ?: 1000;
	char text[PATH_MAX], path[PATH_MAX];
	snprintf(text, sizeof(text), "root:x:0:0::/root:\nu:x:%u:1::/home/u:\no:x:%u:1::/home/u:\n",
		 user, user + 1);
	put("/etc/passwd", text);
	put(DOCKER_FILE, DOCKER_WEB);
	put(list, PODMAN_LIST);
	snprintf(path, sizeof(path), "%s%s", root, list);
	assert_int_equal(chown(path, user, (gid_t)-1), 0);

#define USERS "/user.slice/user-1.slice/user@%u.service/user.slice/%s-" ID ".scope"
	snprintf(path, sizeof(path), USERS, user, "libpod");
	assert_string_equal(look_up(path), "web img   podman");
	snprintf(path, sizeof(path), USERS, user + 1, "libpod");
	assert_string_equal(look_up(path), NOTHING);
	snprintf(path, sizeof(path), USERS, user, "docker");
	assert_string_equal(look_up(path), NOTHING);
}

static void bad_files_give_no_name(void **state)
{
	static const char *const texts[] = {
		"",
		"null",
		"[]",
		"{\"Name\":7}",
		"{\"Name\":\"/web\"",
		"{\"Name\":\"/a b\"}",
		"{\"Name\":\"/a\\u001b[2J\"}",
		"{\"Name\":\"/a\\u0000b\"}",
		"{\"Name\":\"/shop/web\"}",
		"{\"Name\":\"/" ID ID "\"}",
	};
	array_foreach(text, texts) {
		put(DOCKER_FILE, *text);
		assert_string_equal(look_up("/docker/" ID), NOTHING);
	}
	assert_int_equal(mkfifo(place(DOCKER_FILE), 0600), 0);
	assert_string_equal(look_up("/docker/" ID), NOTHING);

	_cleanup_buffer_ struct buffer many = { 0 };
	buffer_put_text(&many, "{\"Name\":\"/web\",\"x\":[{}");
	for (unsigned i = 0; i < RUNTIME_JSON_OBJECTS_MAX; i++)
		buffer_put_text(&many, ",{}");
	buffer_put_text(&many, "]}");
	put(DOCKER_FILE, buffer_text(&many));
	assert_string_equal(look_up("/docker/" ID), NOTHING);
}

#define with_root(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)

int main(void)
{
	const struct CMUnitTest tests[] = {
		with_root(the_kubelets_logs_stand_in_for_any_runtime),
		with_root(containerd_names_pods_and_their_sandboxes),
		with_root(ctr_and_nerdctl_are_named),
		with_root(crio_is_named),
		with_root(docker_is_found_wherever_its_data_lies),
		with_root(podman_is_found_wherever_its_data_lies),
		with_root(a_user_gets_names_only_from_their_own_files),
		with_root(bad_files_give_no_name),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
