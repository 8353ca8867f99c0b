"""Sessions narrowed to a unit or a cgroup."""

import pytest

from lib import trace_processor

CONTAINER = "ab12" * 16


def main_pid(guest, unit):
    return int(guest.systemctl("show", "--value", "-p", "MainPID", unit).stdout)


def snapshot(guest, name):
    guest.tracectl("snapshot", name, "-o", f"{name}.pftrace")
    return guest.fetch(f"{name}.pftrace")


def sleepers(tracectl, trace):
    """The name of each thread that was seen going to sleep, by its id."""
    return {event["tid"]: event["comm"] for event in tracectl.events(trace, "-e", "syscalls")}


def start(guest, name, *scope):
    return guest.tracectl("start", name, "--ring", "4M", "-e", "syscalls/sys_enter_clock_nanosleep",
                          *scope)


def wait_until_seen(guest, tracectl, name, comm, other_than=()):
    def tids():
        seen = sleepers(tracectl, snapshot(guest, name))
        return [tid for tid in seen if seen[tid] == comm and tid not in other_than]
    return guest.wait_for(tids, f"{comm} in {name}", timeout=60)[0]


def joiners(guest, name):
    [row] = guest.tracectl("status", name, "--json").json()["sessions"]
    return row["counters"]["joiners"]


@pytest.mark.smoke
def test_a_unit_is_followed_through_its_restarts_and_the_daemons(guest, tracectl):
    mischief = guest.workload("mischief")
    guest.start_daemon(sessions={})
    guest.spawn([mischief, "tick", "outsider"])
    assert "app.service had no cgroup" in start(guest, "app", "--unit", "app").stderr

    guest.run(["systemd-run", "-q", "-u", "app", mischief, "tick", "app"])
    pids = [wait_until_seen(guest, tracectl, "app", "app")]
    assert pids == [main_pid(guest, "app")]
    guest.systemctl("restart", "app")
    pids.append(wait_until_seen(guest, tracectl, "app", "app", pids))
    assert joiners(guest, "app") == 2

    guest.systemctl("restart", "tracedd", "app")
    pids.append(wait_until_seen(guest, tracectl, "app", "app", pids))
    trace = snapshot(guest, "app")
    assert set(sleepers(tracectl, trace)) == set(pids)
    gaps = tracectl.json("info", trace)["gaps"]
    assert {gap["tid"] for gap in gaps if gap["reason"] == "joined"} == set(pids)
    scoped = tracectl.events(trace, "--unit", "app.service", "-e", "syscalls")
    assert {event["tid"] for event in scoped} == set(pids)


def test_a_cgroup_takes_in_children_without_a_gap_and_joiners_with_one(guest, tracectl):
    mischief = guest.workload("mischief")
    folder = f"/sys/fs/cgroup/docker/{CONTAINER}"
    guest.start_daemon(sessions={})
    guest.run(f"mkdir -p {folder}; mkfifo go")
    guest.spawn(f"echo $$ >{folder}/cgroup.procs; : >inside; read <go; "
                f"for i in {{1..10}}; do /bin/true; done; unshare -pf {mischief} tick child")
    stranger = guest.spawn([mischief, "tick", "stranger"])
    guest.wait_for(lambda: guest.glob("inside"))
    try:
        start(guest, "box", "--cgroup", "/docker")
        guest.run("echo >go")
        child = wait_until_seen(guest, tracectl, "box", "child")
        assert joiners(guest, "box") == 0
        assert stranger.pid not in sleepers(tracectl, snapshot(guest, "box"))

        guest.run(f"mkdir {folder}/sub; echo {stranger.pid} >{folder}/sub/cgroup.procs")
        assert wait_until_seen(guest, tracectl, "box", "stranger") == stranger.pid
        trace = snapshot(guest, "box")
    finally:
        guest.run("kill -9 $(find /sys/fs/cgroup/docker -name cgroup.procs -exec cat {} +)")
        guest.wait_for("find /sys/fs/cgroup/docker -depth -type d -exec rmdir {} +")

    [gap] = tracectl.json("info", trace)["gaps"]
    assert (gap["reason"], gap["tid"]) == ("joined", stranger.pid)
    assert set(sleepers(tracectl, trace)) == {child, stranger.pid}
    if trace_processor.available():
        assert trace_processor.scalar(trace, f"select name from thread where tid = {child}") \
            == "child"
