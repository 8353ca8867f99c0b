"""Containers and pods in made-up traces and logs, and scopes that match nobody."""

import json

import pytest

from lib import stall_rows, trace_processor
from lib.stall_rows import row

APP, JOB, WEB = "ab12" * 16, "cd34" * 16, "ef56" * 16
UID = "0f1e2d3c-1111-2222-3333-444455556666"
PLACES = {
    "pod": dict(cgroup=f"/kubepods/burstable/pod{UID}/{APP}",
                container="app registry.example/shop:2 web-1 shop containerd", ns_pid=7),
    "other pod": dict(cgroup=f"/kubepods/burstable/pod{UID[::-1]}/{JOB}",
                      container="crunch img nightly batch containerd", ns_pid=1),
    "docker": dict(cgroup=f"/system.slice/docker-{WEB}.scope", container="web nginx   docker"),
    "podman": dict(cgroup=f"/machine.slice/libpod-{WEB}.scope", container="web nginx   podman"),
    "ctr": dict(cgroup="/default/web", container="web    containerd"),
    "unit": dict(cgroup="/system.slice/nginx.service"),
    "lxc": dict(cgroup="/lxc.payload.box/system.slice/nginx.service", ns_pid=80),
}


def starved(path, victim, hog, **more):
    """A trace in which the thread "server" is starved by "hog". Each name gets its place."""
    places = {"server": victim, **more, "hog": hog}
    machine = stall_rows.starved(list(places)[:-1], [(3000, 4500)], 6000)
    for name, place in places.items():
        machine.task(machine.tids[name], name, **(PLACES.get(place) if isinstance(place, str)
                                                  else place))
    return machine.save(path)


@pytest.fixture
def pods(tmp_path):
    return starved(tmp_path / "pods.pftrace", "pod", "other pod")


def threads(tracectl, trace, *scope):
    return {row["comm"] for row in tracectl.json("report", "sched", trace, *scope)["threads"]}


def test_why_names_the_victim_and_the_culprit(tracectl, pods):
    why = tracectl.json("why", pods, "--pod", "shop/web-1")
    assert why | {"container": "app", "pod": "web-1", "namespace": "shop", "container_id": APP,
                  "image": "registry.example/shop:2", "container_pid": 7, "pid": 100} == why
    assert (why["culprit"]["namespace"], why["culprit"]["pod"]) == ("batch", "nightly")
    assert why["summary"].startswith("shop/web-1/app stalled")
    assert ("hog (tid 101, pid 1 in container crunch of pod batch/nightly)"
            in " ".join(tracectl("why", pods).stdout.split()))

    [logged] = map(json.loads, tracectl("stalls", pods, "--json").stdout.splitlines())
    assert logged | {"container": "app", "pod": "web-1", "namespace": "shop", "pod_uid": UID,
                     "container_pid": 7, "culprit_container": "crunch", "culprit_pod": "nightly",
                     "culprit_namespace": "batch", "runtime": "containerd",
                     "summary": "most likely batch/nightly/crunch held CPU 0"} == logged


@pytest.mark.parametrize("victim, hog, words", [
    ("pod", "other pod", "give shop/web-1/app more CPUs or a higher resources.requests.cpu, or "
                         "hold batch/nightly/crunch back with resources.limits.cpu"),
    ("unit", "docker", "a higher CPUWeight=, or hold web back with docker update --cpus"),
    ("podman", "unit", "(podman update --cpu-shares), or hold nginx.service back with CPUQuota="),
    ("lxc", "ctr", "box/nginx.service more CPUs or a higher CPUWeight=, or hold web back with a "
                   "CPU limit (cpu.max)")])
def test_advice_is_in_each_managers_words(tracectl, tmp_path, victim, hog, words):
    assert words in tracectl.json("why", starved(tmp_path / "t", victim, hog))["advice"]


def test_names_scope_and_group_and_outlive_a_cut(tracectl, pods):
    tracectl("cut", pods, "--from", "+1s", "-o", "cut.pftrace")
    for scope in (("--container", "app"), ("--container", APP[:12]), ("--pod", "web-*"),
                  ("--container", "shop/web-1/app"), ("--pod", UID),
                  ("--cgroup", f"/sys/fs/cgroup/kubepods/burstable/pod{UID}/"),
                  ("--cgroup", "kubepods/*/pod0f*")):
        assert threads(tracectl, "cut.pftrace", *scope) == {"server"}, scope
    for by, labels in (("pod", {"shop/web-1", "batch/nightly"}),
                       ("container", {"shop/web-1/app", "batch/nightly/crunch"})):
        rows = tracectl.json("report", "sched", "cut.pftrace", "--by", by)[by + "s"]
        assert {row[by] for row in rows} == labels
    assert "shop/web-1/app (pid 7)" in tracectl("report", "sched", pods).stdout
    if trace_processor.available():
        trace_processor.assert_clean(pods)
        assert trace_processor.scalar(pods, "select extract_arg(arg_set_id, "
                                      "'chrome.process_label[0]') from process where pid = 100"
                                      ) == "shop/web-1/app"


def test_a_containers_unit_is_not_the_hosts(tracectl, tmp_path):
    trace = starved(tmp_path / "t", "lxc", "unit")
    assert threads(tracectl, trace, "--unit", "nginx") == {"hog"}
    assert threads(tracectl, trace, "--unit", "*nginx*") == {"hog"}
    assert threads(tracectl, trace, "--unit", "system.slice") == {"hog"}
    assert threads(tracectl, trace, "--unit", "box/nginx") == {"server"}
    assert threads(tracectl, trace, "--container", "box") == {"server"}
    units = tracectl.json("report", "sched", trace, "--by", "unit")["units"]
    assert {row["unit"] for row in units} == {"nginx.service", "box/nginx.service"}


def test_a_container_in_no_unit_is_not_pooled_with_the_kernel(tracectl, tmp_path):
    trace = starved(tmp_path / "t", "ctr", dict(cgroup="/"))
    units = tracectl.json("report", "sched", trace, "--by", "unit")["units"]
    assert {row["unit"] for row in units} == {"container web", None}


@pytest.mark.parametrize("command", [
    ["why"], ["report", "sched"], ["print"], ["stalls"], ["diff", "pods.pftrace"],
    ["export", "--format", "perfetto", "-o", "out"], ["export", "--format", "ctf", "-o", "out"]])
def test_each_command_says_that_its_scope_matches_nobody(tracectl, pods, command):
    done = tracectl(*command, pods, "--pod", "shop/wbe-1")
    assert ("No thread in the trace is in the pod 'shop/wbe-1'. Did you mean shop/web-1?"
            in " ".join((done.stdout + done.stderr).split()))


@pytest.mark.parametrize("scope, words", [
    (["--unit", "ngnix"], "is in the unit 'ngnix'. Did you mean box/nginx.service?"),
    (["--unit", "nginx"], "is in the unit 'nginx'. Did you mean box/nginx.service?"),
    (["--container", "wbe"], "is in the container 'wbe'."),
    (["--comm", "sever"], "has the name 'sever'. Did you mean server?"),
    (["--pod", "shop/web"], "is in the pod 'shop/web'."),
    (["--cgroup", "/default/wed"], "Did you mean /default/web?"),
    (["--pid", "80"], "That is the number of process 100 inside its container."),
    (["--comm", "hog", "--container", "box"], "fits all of the scope's options together.")])
def test_why_tells_which_option_matches_nobody(tracectl, tmp_path, scope, words):
    why = tracectl.json("why", starved(tmp_path / "t", "lxc", "ctr"), *scope)
    assert not why["found"] and words in why["summary"]


def test_a_log_is_filtered_and_grouped_by_pod(tracectl, tmp_path):
    pod = dict(unit=None, container="app", pod="web-1", namespace="shop", container_id=APP,
               cgroup=PLACES["pod"]["cgroup"])
    (tmp_path / "log").write_bytes(stall_rows.lines(
        row(1, **pod), row(2, **pod | {"namespace": "test", "cgroup": None}), row(3),
        row(4, container="web", culprit_container="crunch", culprit_pod="nightly",
            culprit_namespace="batch", other_containers="db shop/cart/app")))

    def ids(*scope):
        lines = tracectl("stalls", "log", "--json", *scope).stdout.splitlines()
        return [json.loads(line)["id"][4:] for line in lines]

    def groups(by):
        return {row[by] for row in tracectl.json("stalls", "log", "--by", by)["groups"]}

    assert ids("--pod", "shop/web-1") == ids("--cgroup", "/kubepods") == ["1"]
    assert ids("--pod", "web-1") == ids("--container", APP[:12]) == ["1", "2"]
    assert ids("--pod", "shop/cart") == ids("--container", "db") == ["4"]
    assert groups("pod") == {"shop/web-1", "test/web-1", None}
    assert groups("namespace") == {"shop", "test", None}
    assert groups("container") == {"shop/web-1/app", "test/web-1/app", "web", None}
    assert groups("culprit") == {"nightly.service", "batch/nightly/crunch"}
    assert "Did you mean mailer.service?" in tracectl("stalls", "log", "--unit", "mailr").stderr


def test_a_row_of_many_pods_is_found_by_each(tracectl, tmp_path):
    more = {f"s{n}": dict(cgroup=f"/kubepods/pod{UID[:-1]}{n}/{str(n) * 64}",
                          container=f"app img cart-{n} shop containerd") for n in range(4)}
    trace = starved(tmp_path / "t", "pod", "unit", **more)
    (tmp_path / "log").write_text(tracectl("stalls", trace, "--json").stdout)
    for pod in "web-1", "cart-0", "cart-3":
        assert tracectl.json("stalls", "log", "--pod", f"shop/{pod}")["count"] == 5


def test_a_container_without_a_name_still_shows_its_own_pid(tracectl, tmp_path):
    trace = starved(tmp_path / "t", dict(cgroup=PLACES["docker"]["cgroup"], ns_pid=9), "unit")
    assert ".scope, pid 9 inside)" in " ".join(tracectl("why", trace).stdout.split())


def test_sharing_a_suffix_does_not_make_a_unit_near(tracectl, tmp_path):
    trace = starved(tmp_path / "t", dict(cgroup="/system.slice/ssh.service"), "unit")
    assert "Did you mean" not in tracectl.json("why", trace, "--unit", "db.service")["summary"]
    assert "mean ssh.service?" in tracectl.json("why", trace, "--unit", "sh.service")["summary"]
