/* What cgroups are called, and which names a user's words take. */
#include "common/base/near_names.h"
#include "common/control/cgroup_scope.h"
#include "common/control/rule.h"
#include "daemon/stall_log/container_totals.h"
#include "daemon/tasks/proc.h"
#include "tests/unit/unit.h"

#define SHORT_ID "db12ab12ab12"
#define ID SHORT_ID "ab12ab12ab12ab12ab12ab12ab12ab12ab12ab12ab12ab12ab12"
#define INNER "cd34cd34cd34cd34cd34cd34cd34cd34cd34cd34cd34cd34cd34cd34cd34cd34"
#define UID "0f1e2d3c-1111-2222-3333-444455556666"
#define POD_SLICE "kubepods-burstable-pod0f1e2d3c_1111_2222_3333_444455556666.slice"
#define POD "/kubepods.slice/kubepods-burstable.slice/" POD_SLICE
#define APP "app img:1 web-1 shop containerd"
#define USER "/user.slice/user-1000.slice/user@1000.service"

static void paths_name_units_and_containers(void **state)
{
	static const struct {
		const char *path, *packed, *unit, *container, *owner;
	} rows[] = {
		{ NULL, NULL, "", "", "" },
		{ "/", NULL, "", "", "" },
		{ "/system.slice", NULL, "", "", "" },
		{ "/init.scope", NULL, "init.scope", "", "init.scope" },
		{ "/system.slice/api.service/workers", NULL, "api.service", "", "api.service" },
		{ "/system.slice/_cpu.service", NULL, "cpu.service", "", "cpu.service" },
		{ USER "/app.slice/x.service", NULL, "user@1000.service", "", "user@1000.service" },
		{ "/system.slice/docker-" ID ".scope", NULL, "docker-" ID ".scope", ID,
		  "docker-" ID ".scope" },
		{ "/system.slice/docker-" ID ".scope", "web", "docker-" ID ".scope", "web", "web" },
		{ "/docker/" ID, NULL, "", ID, SHORT_ID },
		{ "/kubepods/besteffort/pod" UID "/" ID "/sub", APP, "", "shop/web-1/app",
		  "shop/web-1/app" },
		{ POD, APP, "", "", "shop/web-1" },
		{ POD "/crio-conmon-" ID ".scope", "  web-1 shop", "crio-conmon-" ID ".scope", "",
		  "shop/web-1" },
		{ "/system.slice/containerd.service/" POD_SLICE ":cri-containerd:" ID, APP,
		  "containerd.service", "shop/web-1/app", "shop/web-1/app" },
		{ "/libpod_parent/libpod-" ID, NULL, "", ID, SHORT_ID },
		{ "/libpod_parent/" INNER "/libpod-" ID, "web", "", "web", "web" },
		{ "/default/job", NULL, "", "", "" },
		{ "/default/job/sub", "job", "", "job", "job" },
		{ "/system.slice/ctr-job.scope", "job", "ctr-job.scope", "job", "job" },
		{ "/docker/" ID "/docker/" INNER, "runner", "", INNER, "cd34cd34cd34" },
		{ "/machine.slice/systemd-nspawn@db.service/payload/system.slice/a.service", NULL,
		  "systemd-nspawn@db.service", "db", "db" },
		{ "/machine.slice/machine-my\\x2dbox.scope", NULL, "machine-my\\x2dbox.scope",
		  "my-box", "my-box" },
		/* None of these is the host's a.service. */
		{ "/lxc.payload.web/system.slice/a.service", NULL, "web/a.service", "web",
		  "web/a.service" },
		{ "/lxc.payload/web/system.slice/a.service", NULL, "web/a.service", "web",
		  "web/a.service" },
		{ "/lxc/101/ns/system.slice/a.service", NULL, "101/a.service", "101",
		  "101/a.service" },
		{ "/docker/" ID "/system.slice/a.service", "web", SHORT_ID "/a.service", "web",
		  "web/a.service" },
		{ "/default/job/system.slice/a.service", NULL, "default/job/a.service", "",
		  "default/job/a.service" },
	};
	array_foreach(row, rows) {
		struct cgroup_names_storage storage;
		struct cgroup_names names = cgroup_names_of(row->path, row->packed, &storage);
		char label[CGROUP_LABEL_BYTES];
		assert_string_equal(names.unit ?: "", row->unit);
		assert_string_equal(cgroup_names_container(&names, label) ?: "", row->container);
		assert_string_equal(cgroup_names_owner(&names, label) ?: "", row->owner);
		assert_false(cgroup_names_have_unit(&names, "a"));
		assert_false(cgroup_names_have_unit(&names, "*a.service"));
	}
}

static bool has(const char *scope, const char *path, const char *packed)
{
	struct cgroup_names_storage storage;
	struct cgroup_names names = cgroup_names_of(path, packed, &storage);
	return cgroup_scope_has(scope, path, &names);
}

static void a_scope_takes_each_way_to_write_a_name(void **state)
{
	static const char *const right[] = {
		"container=app",	"container=a*",	       "container=web-1/app",
		"container=shop/*/app", "container=" SHORT_ID, "container=" ID,
		"container=db12*",	"pod=shop/web-1",      "pod=web-1",
		"pod=shop/*",		"pod=*/web-?",	       "pod=" UID,
	};
	static const char *const wrong[] = {
		"container=ap",	   "container=db*", "container=db12ab", "container=shop*",
		"container=web-1", "pod=shop",	    "pod=shop*",	"pod=other/web-1",
	};
	array_foreach(scope, right)
		assert_true(has(*scope, POD "/cri-containerd-" ID ".scope", APP));
	array_foreach(scope, wrong)
		assert_false(has(*scope, POD "/cri-containerd-" ID ".scope", APP));
	assert_true(has("container=runner", "/docker/" ID "/docker/" INNER, "runner"));
	assert_false(has("container=*", "/system.slice/a.service", NULL));
}

static void rules_take_containers_and_pods(void **state)
{
	struct rule rule;
	assert_ok(rule_parse("stall:1s: Pod= shop/web-*", &rule, &err));
	assert_string_equal(rule.scope, "pod=shop/web-*");
	assert_ok(rule_parse("runq:50ms:container=/web", &rule, &err));
	assert_string_equal(rule.scope, "container=web");
	assert_refused(rule_parse("stall:1s:pod=a/b/c", &rule, &err), "NAMESPACE/NAME");
	assert_refused(rule_parse("stall:1s:container=", &rule, &err), "not the name");
	assert_refused(rule_parse("psi:cpu:20%:pod=shop/*", &rule, &err), "no glob");
}

static void cgroup_v1_counts_only_for_containers(void **state)
{
	char hybrid[] = "3:pids:/docker/" ID "\n1:name=systemd:/a\n0::/containerd.service\n";
	assert_string_equal(proc_parse_cgroup(hybrid), "/docker/" ID);
	char unit[] = "3:cpu:/group/one\n0::/system.slice/a.service\n";
	assert_string_equal(proc_parse_cgroup(unit), "/system.slice/a.service");
	char both[] = "3:cpu:/lxc/1\n0::/lxc/1/init.scope\n";
	assert_string_equal(proc_parse_cgroup(both), "/lxc/1/init.scope");
	char ctr[] = "3:cpu:/default/job\n2:rdma:/\n";
	assert_string_equal(proc_parse_cgroup(ctr), "/default/job");
	char none[] = "1:name=systemd:/system.slice/a.service\n";
	assert_null(proc_parse_cgroup(none));
}

static void near_names_are_suggested(void **state)
{
	static const char *const names[] = { "nginx.service", "cron.service", "shop/web-7d9f",
					     "web1/mysql.service", "nginx.service" };
	static const char *const rows[][2] = {
		{ "ngnix", " Did you mean nginx.service?" },
		{ "NGINX.service", " Did you mean nginx.service?" },
		{ "mysql", " Did you mean web1/mysql.service?" },
		{ "prod/web-7d9f", " Did you mean shop/web-7d9f?" },
		{ "crn*", " Did you mean cron.service?" },
		{ "", " Some that exist are cron.service, nginx.service and shop/web-7d9f." },
	};
	array_foreach(row, rows) {
		struct near_names near = { (*row)[0] };
		array_foreach(name, names)
			near_names_offer(&near, *name);
		_cleanup_buffer_ struct buffer said = { 0 };
		near_names_put(&near, &said);
		assert_string_equal(buffer_text(&said), (*row)[1]);
	}
}

static void the_series_that_rested_longest_makes_room(void **state)
{
	_cleanup_(container_totals_deinit) struct container_totals totals = { 0 };
	for (unsigned i = 0; i < CONTAINER_SERIES_MAX; i++) {
		char name[16];
		snprintf(name, sizeof(name), "c%u", i);
		container_totals_add(&totals, &(struct cgroup_names){ .container = "steady" },
				     "cpu", 1, 1);
		container_totals_add(&totals, &(struct cgroup_names){ .container = name }, "cpu", 1,
				     1);
	}
	_cleanup_buffer_ struct buffer out = { 0 };
	container_totals_expose(&totals, &out);
	assert_non_null(strstr(buffer_text(&out), "\"steady\",mechanism=\"cpu\"} 512\n"));
	assert_non_null(strstr(buffer_text(&out), "\"c1\""));
	assert_null(strstr(buffer_text(&out), "\"c0\""));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(paths_name_units_and_containers),
		cmocka_unit_test(a_scope_takes_each_way_to_write_a_name),
		cmocka_unit_test(rules_take_containers_and_pods),
		cmocka_unit_test(cgroup_v1_counts_only_for_containers),
		cmocka_unit_test(near_names_are_suggested),
		cmocka_unit_test(the_series_that_rested_longest_makes_room),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
