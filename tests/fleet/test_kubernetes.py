"""The DaemonSet's own pod, from tracedd's image, under a real kubelet and containerd.

An emulated node takes minutes to set up, so one test follows one node through all the steps.
"""

import json
import re
import time
from datetime import datetime, timedelta, timezone

import pytest

from fleet.kubernetes_node import (NODE_NAME, RUNTIMES, Node, daemon_set, make_image, pod_of,
                                   shell_pod, static_name)

pytestmark = pytest.mark.guest(extra_packages=RUNTIMES, disposable=True)

LOG = "/var/lib/tracedd/stalls.d/stalls.jsonl"
SPOOL = "/var/lib/tracedd/flight"
METRICS_PORT = 9654
# 192.0.2.1 is the node, as its pods see it.
RCLONE_CONFIG = "[traces]\ntype = webdav\nurl = http://192.0.2.1:8080\n"

SPIN = "/busybox taskset -p 2 $$$$; while :; do :; done"  # The kubelet halves the dollars.
LIMITED = shell_pod("shop", "checkout", SPIN, {"limits": {"cpu": "100m"}})
STARVED = shell_pod("shop", "cart", SPIN, {"requests": {"cpu": "10m"}})
NEIGHBOUR = shell_pod("batch", "report", SPIN, {"requests": {"cpu": "1"}})


@pytest.fixture
def node(guest):
    node = Node(guest, [make_image(guest, for_uploads)[1] for for_uploads in (False, True)])
    yield node
    if not guest.froze():
        print(node.logs(pod_of(daemon_set())), *rows(guest), sep="\n")


@pytest.fixture
def tracedd(guest):
    """With both patches. A static pod has the node's files for its ConfigMaps and its Secret."""
    guest.run("mkdir store upload-config config; cp -r /etc/tracedd/sessions.d sessions")
    guest.put("config/tracedd.conf", guest.read("/etc/tracedd/tracedd.conf"))
    guest.put("upload-config/rclone.conf", RCLONE_CONFIG, 0o440)
    guest.spawn(["nice", "rclone", "serve", "webdav", "--addr", ":8080", "store"])

    pod = pod_of(daemon_set("config-patch.yaml", "upload-patch.yaml"))
    for volume in pod["spec"]["volumes"]:
        if volume.pop("configMap", None) or volume.pop("secret", None):
            volume["hostPath"] = {"path": f"/scratch/{volume['name']}"}
    return pod


def rows(guest):
    return list(map(json.loads, guest.read(LOG).splitlines())) if guest.glob(LOG) else []


def now():
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")


def check_health(node, tracedd):
    checks = node.exec(tracedd, "tracectl", "doctor", "--json", check=False).json()["checks"]
    assert [check for check in checks if not check["ok"]] == []
    pid = node.daemon_pid()
    assert re.search(r"VmLck:\s+[1-9]", node.guest.read(f"/proc/{pid}/status"))
    assert int(node.guest.read(f"/proc/{pid}/oom_score_adj")) <= -900
    cgroup = node.guest.read(f"/proc/{pid}/cgroup").strip().removeprefix("0::")
    assert node.guest.read(f"/sys/fs/cgroup{cgroup}/memory.oom.group") == "1\n"


def wait_for_row(node, pod, **wanted):
    wanted |= {"namespace": pod["metadata"]["namespace"], "pod": static_name(pod),
               "container": "main"}
    return node.wait_for(lambda: next((row for row in rows(node.guest)
                                       if wanted.items() <= row.items()), None), f"a row: {wanted}")


def stall_and_delete_pods(node):
    """Returns a row for each victim."""
    node.start(LIMITED)
    throttled = wait_for_row(node, LIMITED, mechanism="throttled")
    node.delete(LIMITED)

    node.start(STARVED)
    node.start(NEIGHBOUR)
    starved = wait_for_row(node, STARVED, mechanism="cpu", culprit_namespace="batch",
                           culprit_pod=static_name(NEIGHBOUR))
    node.delete(STARVED, NEIGHBOUR)
    node.guest.run("rm -rf /var/log/pods/{shop,batch}_* /var/log/containers/*_{shop,batch}_*")
    return throttled, starved


def check_answers(node, tracedd, row, setting):
    assert row["host"] == NODE_NAME
    scope = ["--pod", f"{row['namespace']}/{row['pod']}"]
    found = node.exec(tracedd, "tracectl", "stalls", "--json", *scope).json_lines()
    assert row["id"] in [other["id"] for other in found]

    middle = datetime.fromisoformat(row["start"]) + timedelta(seconds=row["duration_ns"] / 2e9)
    why = node.exec(tracedd, "tracectl", "why", "--json", "--at", middle.isoformat(), *scope).json()
    assert why["mechanism"] == row["mechanism"] and setting in why["advice"]


def check_metrics(node, tracedd):
    metrics = node.get(tracedd, "/metrics", METRICS_PORT).stdout.splitlines()
    for pod in LIMITED, STARVED:
        assert any(line.startswith("tracedd_container_stalls_total")
                   and f'namespace="shop",pod="{static_name(pod)}"' in line for line in metrics)
        assert static_name(pod) in node.logs(tracedd)
    assert node.container(tracedd)["restartCount"] == 0


def wait_on_a_lock(guest, unit):
    """Returns a moment at which the unit was waiting."""
    guest.run(["systemd-run", "-q", "--unit", f"{unit}-holder", "flock", "/run/state", "sh", "-c",
               f"touch /run/{unit}; exec sleep 1d"])
    guest.wait_for(lambda: guest.glob(f"/run/{unit}"), "the lock")
    guest.run(["systemd-run", "-q", "--unit", unit, "flock", "/run/state", "true"])
    guest.wait_for("grep -q -- '->' /proc/locks")
    time.sleep(1)
    moment = now()
    time.sleep(1)
    guest.systemctl("stop", f"{unit}-holder")
    guest.wait_for(lambda: f"{unit}.service" in guest.read(LOG), "its row", timeout=300)
    return moment


def check_history(node, tracedd, reason, unit, moment, gap):
    """The old ring's trace has the moment, and none has the time between the two daemons."""
    node.wait_for(lambda: node.guest.glob(f"{SPOOL}/*-{reason}.pftrace"), "the old ring")
    # The rule's own trace must not be what answers.
    node.guest.run(f"find {SPOOL} -name '*.pftrace' ! -name '*-{reason}.pftrace' -delete")
    answer = node.exec(tracedd, "tracectl", "why", "--json", "--at", moment, "--unit", unit)
    assert answer.json()["mechanism"] == "file-lock" and f"-{reason}" in answer.stderr
    in_gap = node.exec(tracedd, "tracectl", "why", "--at", gap, "--unit", unit, check=False)
    assert in_gap.returncode == 1 and "no trace has that time" in in_gap.stderr


def check_kill(node, tracedd):
    guest = node.guest
    moment, old_instances = wait_on_a_lock(guest, "before-kill"), guest.instances()
    guest.run(["kill", "-9", node.daemon_pid()])
    gap = now()
    node.wait_for(lambda: (status := node.container(tracedd)).get("restartCount")
                  and status["ready"], "the container's restart")
    assert len(guest.instances()) == 1 and guest.instances() != old_instances
    check_history(node, tracedd, "stop", "before-kill", moment, gap)


def check_uploads(guest, unit):
    pieces = guest.glob(f"store/stalls/date=*/host={NODE_NAME}/*.jsonl.zst")
    assert pieces
    assert guest.tracectl("stalls", "--json", "--unit", f"{unit}.service", *pieces).json_lines()
    last, = guest.glob(f"{SPOOL}/*-shutdown.pftrace")
    assert guest.get(last.replace("/var/lib/tracedd", f"store/{NODE_NAME}")) == guest.get(last)


def check_rollout(node, tracedd):
    moment = wait_on_a_lock(node.guest, "before-rollout")
    node.delete(tracedd)
    assert node.guest.instances() == []
    check_uploads(node.guest, "before-rollout")
    gap = now()
    # A static pod with the same text would have the same uid, and inherit the old one's status.
    tracedd["metadata"].setdefault("annotations", {})["revision"] = "2"
    node.start(tracedd)
    check_history(node, tracedd, "shutdown", "before-rollout", moment, gap)


def test_a_node(node, tracedd, guest):
    node.start(tracedd)
    check_health(node, tracedd)

    throttled, starved = stall_and_delete_pods(node)
    check_answers(node, tracedd, throttled, "resources.limits.cpu")
    check_answers(node, tracedd, starved, "resources.requests.cpu")
    check_metrics(node, tracedd)

    check_kill(node, tracedd)
    check_rollout(node, tracedd)
    logged = node.exec(tracedd, "tracectl", "stalls", "--json", "--pod", "shop/*").json_lines()
    assert {throttled["id"], starved["id"]} <= {row["id"] for row in logged}
