"""Containers and pods, as made-up cgroups and files. test_runtimes.py has the real runtimes."""

import json

import pytest

from guest.test_stall_log import LOG, STALL_MESSAGE_ID

APP, BRIEF, NEXT, WEB = "ab12" * 16, "cd34" * 16, "ef56" * 16, "7890" * 16
POD = "/kubepods/pod0f1e2d3c-1111-2222-3333-444455556666"
V1 = "systemd.unified_cgroup_hierarchy=0"
TASKS = "/run/containerd/io.containerd.runtime.v2.task"


def pod_bundle(guest, container_id):
    notes = {"container-name": "app", "sandbox-name": "web-1", "sandbox-namespace": "shop",
             "image-name": "registry.example/shop:2"}
    guest.run(f"mkdir -p {TASKS}/k8s.io/{container_id}; cat >$_/config.json", input=json.dumps(
        {"annotations": {f"io.kubernetes.cri.{key}": value for key, value in notes.items()}}))


def docker_state(guest, container_id, name):
    guest.run(f"mkdir -p /var/lib/docker/containers/{container_id}; cat >$_/config.v2.json",
              input=json.dumps({"Name": f"/{name}", "Config": {"Image": "nginx:1"}}))


def start_in(guest, folder, command):
    return guest.spawn(f"mkdir -p {folder}; echo $$ >{folder}/cgroup.procs; exec {command}")


def threads(guest, tracectl, session, *scope):
    guest.tracectl("snapshot", session, "-o", "now.pftrace")
    rows = tracectl.json("report", "sched", guest.fetch("now.pftrace"), "--top", "0", *scope)
    return {row["comm"]: row for row in rows["threads"]}


def rows_of(guest, **wanted):
    lines = guest.read(LOG).splitlines() if guest.glob(LOG) else []
    return [row for row in map(json.loads, lines) if row | wanted == row]


@pytest.fixture
def tidy(guest):
    yield
    guest.run("for top in /sys/fs/cgroup/{,perf_event/}{kubepods,docker}; do "
              "[ -d $top ] || continue; kill -9 $(find $top -name cgroup.procs -exec cat {} +); "
              "until find $top -depth -type d -exec rmdir {} +; do sleep 0.1; done; done; "
              "rm -rf /run/containerd /var/lib/docker")


@pytest.mark.sanitized
def test_a_pod_is_named_from_its_start_to_after_its_end(guest, tracectl, tidy):
    mischief = guest.workload("mischief")
    guest.start_daemon(config="[Daemon]\nUnitMetrics=yes\n", sessions={
        "all": "[Session]\nRing=8M\nTrigger=stall:1s:pod=shop/web-*\n",
        "pod": "[Session]\nRing=4M\nPod=shop/web-1\n"})

    # Its files and its cgroup are gone again before the daemon's next tick.
    docker_state(guest, BRIEF, "brief")
    guest.run(["python3", "-c", f"""if True:
        import os, shutil, time
        os.makedirs("/sys/fs/cgroup/docker/{BRIEF}")
        time.sleep(0.3)
        shutil.rmtree("/var/lib/docker")
        if not os.fork():
            open("/sys/fs/cgroup/docker/{BRIEF}/cgroup.procs", "w", buffering=1).write("0\\n")
            os.execv("/bin/true", ["true"])
        os.wait()
        os.rmdir("/sys/fs/cgroup/docker/{BRIEF}")"""])

    pod_bundle(guest, APP)
    guest.run(f"cd /sys/fs/cgroup; mkdir -p .{POD}/{APP}; for at in . kubepods .{POD}; do "
              f"echo +cpu >$at/cgroup.subtree_control; done; echo 10000 >.{POD}/{APP}/cpu.max")
    guest.spawn(["unshare", "-pf", "sh", "-c",
                 f"echo 0 >/sys/fs/cgroup{POD}/{APP}/cgroup.procs; exec {mischief} spin 0"])
    [row, *_] = guest.wait_for(lambda: [row for row in rows_of(guest, mechanism="throttled")
                                        if row["trace"]], "the pod's row")
    assert row | {"namespace": "shop", "pod": "web-1", "container": "app", "container_id": APP,
                  "image": "registry.example/shop:2", "container_pid": 1} == row
    assert "its resources.limits.cpu: 100m" in row["summary"]
    metrics = guest.tracectl("metrics").stdout
    labels = 'namespace="shop",pod="web-1",container="app"'
    assert f'tracedd_container_stalls_total{{{labels},mechanism="throttled"}}' in metrics
    assert f'tracedd_unit_container_info{{unit="container-{APP[:12]}",{labels},' in metrics
    assert guest.run(f"journalctl --sync; journalctl -q MESSAGE_ID={STALL_MESSAGE_ID} "
                     "TRACEDD_VICTIM_NAMESPACE=shop").stdout.count("shop/web-1/app")

    # The container starts again under another id, after a restart of the daemon.
    guest.run(f"rm -r {TASKS}; echo 1 >/sys/fs/cgroup{POD}/{APP}/cgroup.kill")
    guest.systemctl("restart", "tracedd")
    pod_bundle(guest, NEXT)
    start_in(guest, f"/sys/fs/cgroup{POD}/{NEXT}", f"{mischief} tick second")
    guest.wait_for(lambda: "second" in threads(guest, tracectl, "pod"), "the second container")
    recorded = threads(guest, tracectl, "pod")
    assert {(row["pod"], row["container_id"]) for name, row in recorded.items()
            if name in ("mischief", "second")} == {("web-1", APP), ("web-1", NEXT)}
    assert all(row.get("pod") == "web-1" for row in recorded.values())
    assert threads(guest, tracectl, "all", "--container", "brief")["true"]["image"] == "nginx:1"

    why = tracectl.json("why", guest.fetch(f"/var/lib/tracedd/{row['trace']}.pftrace"))
    assert why["advice"] == ("raise or remove the quota (resources.limits.cpu) of container app "
                             "of pod shop/web-1")
    said = guest.tracectl("record", "--pod", "shop/wbe-1", "-d", "10ms", "-o", "x").stderr
    assert "no pod shop/wbe-1" in said and "Did you mean shop/web-1?" in said
    said = guest.tracectl("record", "--unit", "tarcedd", "-d", "10ms", "-o", "x").stderr
    assert "Did you mean tracedd.service?" in said


@pytest.mark.slow
def test_rules_keep_to_their_container(guest, tracectl, tidy):
    mischief = guest.workload("mischief")
    rules = {"runq": "runq:20ms:container=w*", "psi": "psi:cpu:20%:container=web",
             "other": "runq:20ms:container=brief"}
    guest.start_daemon(sessions={name: f"[Session]\nRing=4M\nAfter=0s\nTrigger={rule}\n"
                                 for name, rule in rules.items()})
    docker_state(guest, WEB, "web")
    start_in(guest, f"/sys/fs/cgroup/docker/{WEB}",
             f"sh -c 'for i in 1 2 3 4 5 6 7 8 9 10; do {mischief} spin 0 & done; wait'")
    for name in "runq", "psi":
        [path, *_] = guest.wait_for(lambda: guest.glob(f"/var/lib/tracedd/{name}/*.pftrace"), name)
        trace = guest.fetch(path)
        assert tracectl.json("info", trace)["firings"][0]["victim_container"] == "web"
    assert not guest.glob("/var/lib/tracedd/other/*.pftrace")


@pytest.mark.slow
@pytest.mark.parametrize("has_unified", [
    pytest.param(True, marks=pytest.mark.guest(kernel_args=V1)),
    pytest.param(False, marks=pytest.mark.guest(
        kernel_args=f"{V1} systemd.legacy_systemd_cgroup_controller=1"))])
def test_a_container_is_named_on_cgroup_v1(guest, tracectl, tidy, has_unified):
    assert bool(guest.glob("/sys/fs/cgroup/unified")) == has_unified
    mischief = guest.workload("mischief")
    docker_state(guest, WEB, "web")
    folder = f"/sys/fs/cgroup/perf_event/docker/{WEB}"
    start_in(guest, folder, f"{mischief} tick before")
    guest.start_daemon(sessions={"all": "[Session]\nRing=4M\n",
                                 "web": "[Session]\nRing=4M\nContainer=web\n"})
    start_in(guest, folder, f"{mischief} tick after")
    for session in "all", "web":
        guest.wait_for(lambda: {"before", "after"} <= set(
            threads(guest, tracectl, session, "--container", "web")), "both threads")
