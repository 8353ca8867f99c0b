"""Nothing is missing or doubled across restarts, rotations and snapshots. Kills leave gaps."""

import json
import random
import signal
import time

import pytest

from lib import trace_processor
from lib.markers import FOREVER, assert_unbroken, markers_in, numbers_in, session

# Every session records markers. Their preset only loads kernel symbols, which is slow in a guest.
RING = "[Session]\nPreset=sched\n"
ROTATING = "[Session]\nPreset=none\nRotateTime=1s\n"
SPOOL = "/var/lib/tracedd"


def start_writer(guest, pause_us, *names):
    paths = [session(guest.tracectl, name)["marker_path"] for name in names]
    return guest.spawn([guest.workload("markers"), pause_us, FOREVER, *paths])


def stop_writer(writer):
    writer.send_signal(signal.SIGTERM)
    return int(writer.wait().stdout)


def snapshot(guest, name, *arguments):
    guest.tracectl("snapshot", name, "-o", "snapshot.pftrace", *arguments)
    return guest.fetch("snapshot.pftrace")


def rotated_files(guest, name):
    guest.tracectl("stop", name)
    return [guest.fetch(path) for path in sorted(guest.glob(f"{SPOOL}/{name}/*.pftrace"))]


def test_no_marker_is_missing_or_doubled(guest, tracectl):
    guest.start_daemon(sessions={"ring": RING, "files": ROTATING})
    guest.tracectl("start", "own", "--preset", "none", user="member")
    instances = guest.instances()
    writer = start_writer(guest, 2000, "ring", "files", "own")

    guest.run("for i in {1..20}; do systemctl restart tracedd || exit; sleep 0.$((i % 4 * 3)); "
              "done", timeout=600)
    assert guest.instances() == instances
    clients = [guest.spawn(["tracectl", "snapshot", "ring", "-o", f"{i}.pftrace"])
               for i in range(20)]
    for client in clients:
        client.wait()
    guest.wait_for(lambda: len(guest.glob(f"{SPOOL}/files/*.pftrace")) >= 20, "20 rotations")
    count = stop_writer(writer)

    for i in range(20):
        assert_unbroken(numbers_in(tracectl, guest.fetch(f"{i}.pftrace")), 0)
    assert_unbroken(numbers_in(tracectl, snapshot(guest, "own")), 0, count)
    whole = snapshot(guest, "ring")
    assert_unbroken(numbers_in(tracectl, whole), 0, count)
    assert tracectl.json("info", whole)["gaps"] == []
    assert {marker["comm"] for marker in markers_in(tracectl, whole)} == {"markers"}
    trace_processor.assert_clean(whole)

    files = rotated_files(guest, "files")
    assert_unbroken([n for file in files for n in numbers_in(tracectl, file)], 0, count)
    trace_processor.assert_clean(files[len(files) // 2])

    guest.systemctl("stop", "tracedd")
    assert guest.instances() == []


def assert_missing_lie_in_gaps(markers, gaps, count):
    """A run of missing numbers lies between its neighbours in time, on the CPU that it ran on."""
    numbers = [marker["n"] for marker in markers]
    assert numbers == sorted(set(numbers)), "doubled or out of order"
    time_of = {marker["n"]: marker["ts"] for marker in markers}
    earlier_ns, missing = 0, []
    for n in range(count + 1):
        if n not in time_of and n < count:
            missing.append(n)
            continue
        later_ns = time_of.get(n, float("inf"))
        for cpu in {m // 16 % 2 for m in missing}:
            assert any(gap["cpu"] == cpu and gap["from_ns"] <= later_ns and
                       gap["to_ns"] >= earlier_ns for gap in gaps), f"{missing[0]} is in no gap"
        earlier_ns, missing = later_ns, []
    assert count - len(numbers) <= sum(gap["lost"] for gap in gaps)


def test_a_kill_loses_only_what_it_marks(guest, tracectl):
    # Buffers so small that the daemon reads between ticks, and so has something to lose.
    small = "BufferPerCpu=256K\n"
    guest.start_daemon(sessions={"ring": "[Session]\nPreset=none\n" + small,
                                 "files": ROTATING + small})
    writer = start_writer(guest, 100, "ring", "files")

    moments = random.Random(20)
    for _ in range(20):
        time.sleep(moments.uniform(0, 1.2))
        pid = guest.tracectl("status", "--json").json()["pid"]
        guest.run(f"kill -KILL {pid}")
    count = stop_writer(writer)

    trace = snapshot(guest, "ring")
    gaps = tracectl.json("info", trace)["gaps"]
    markers = markers_in(tracectl, trace)
    assert_missing_lie_in_gaps(markers, gaps, count)
    assert markers[-1]["n"] == count - 1
    restart_gaps = [gap for gap in gaps if "restart" in gap["reason"]]
    print(f"{count - len(markers)} of {count} missing, in {len(gaps)} gaps; the longest is",
          max((gap["to_ns"] - gap["from_ns"] for gap in restart_gaps), default=0))
    trace_processor.assert_clean(trace, allow=["ftrace_cpu_has_data_loss"])

    files = rotated_files(guest, "files")
    gaps = [gap for file in files for gap in tracectl.json("info", file)["gaps"]]
    markers = [marker for file in files for marker in markers_in(tracectl, file)]
    assert_missing_lie_in_gaps(markers, gaps, count)
    assert "damaged" not in guest.journal()


@pytest.mark.sanitized
def test_what_was_read_but_not_stored_is_counted_exactly(guest, tracectl):
    guest.start_daemon(sessions={"ring": "[Session]\nPreset=none\nBufferPerCpu=1M\n"})
    program, marker = guest.workload("markers"), session(guest.tracectl, "ring")["marker_path"]
    for attempt in range(1, 11):
        # Past the watermark, and then dead before the tick has come, most likely.
        guest.run(f"{program} 0 8000 {marker}; kill -KILL {guest.daemon_pid()}")
        info = tracectl.json("info", snapshot(guest, "ring"))
        if info["lost"]:
            break
    assert {gap["reason"] for gap in info["gaps"]} == {"restart"}
    unmarked = attempt * 8000 - info["event_counts"].get("ftrace/print", 0)
    # The gap's count also has the few task-lifetime events of that moment.
    assert unmarked <= info["lost"] <= unmarked + 50


@pytest.mark.sanitized
def test_damaged_state_is_set_aside(guest):
    guest.start_daemon()
    pid = guest.daemon_pid()
    guest.wait_for(lambda: session(guest.tracectl, "flight")["events"])
    guest.run(f"kill -STOP {pid}; for fd in /proc/{pid}/fd/*; do "
              "[[ $(readlink $fd) == *tracedd-ring* ]] && "
              "echo garbage | dd of=$fd bs=1 seek=4140 conv=notrunc; done; "
              f"kill -KILL {pid}")

    guest.wait_for(lambda: "set aside" in guest.journal())
    guest.tracectl("snapshot", "-o", "t.pftrace")
    assert len(guest.instances()) == 1
    assert guest.glob(f"{SPOOL}/.damaged/ring")
    assert guest.systemctl("show", "--value", "-p", "NRestarts", "tracedd").stdout == "1\n"


def test_only_our_own_leftovers_are_reclaimed(guest):
    foreign = ["other", "tracedd_0123456789abcdef_00000000"]
    guest.run(f"cd /sys/kernel/tracing; mkdir instances/{{{','.join(foreign)}}}; "
              "echo 'p:other/probe vfs_read' >>dynamic_events")
    try:
        daemon = guest.spawn(["tracedd", "--socket", "/scratch/s", "--state-dir", "/scratch/state"])
        guest.wait_for("tracectl --socket /scratch/s start probe --kprobe vfs_write")
        left = guest.instances()
        assert len(left) == 4

        # A daemon that starts beside a living one takes nothing from it.
        guest.start_daemon(sessions={})
        assert guest.instances() == left
        daemon.kill()
        daemon.wait(check=False)
        guest.systemctl("restart", "tracedd")
        assert sorted(guest.instances()) == foreign
        assert guest.read("/sys/kernel/tracing/dynamic_events") == "p:other/probe vfs_read\n"
    finally:
        guest.run("cd /sys/kernel/tracing; rmdir instances/*; echo >dynamic_events", check=False)


@pytest.mark.sanitized
def test_reload_changes_only_what_changed(guest):
    guest.start_daemon(sessions={name: RING for name in ("same", "changed", "gone")})
    before = {name: session(guest.tracectl, name)["marker_path"] for name in ("same", "changed")}

    guest.put("/etc/tracedd/sessions.d/changed.conf", "[Session]\nRing=lots\n")
    assert guest.systemctl("reload", "tracedd", check=False).returncode != 0
    entries = map(json.loads, guest.journal(output="json").splitlines())
    assert [entry["PRIORITY"] for entry in entries if "changed.conf:2" in entry["MESSAGE"]] == ["3"]
    guest.systemctl("restart", "tracedd")
    assert len(guest.tracectl("status", "--json").json()["sessions"]) == 3

    guest.put("/etc/tracedd/sessions.d/changed.conf", RING + "Ring=1M\n")
    guest.put("/etc/tracedd/sessions.d/same.conf",
              "\ufeff# saved elsewhere\r\n[session]\r\n preset = sched \r\n")
    guest.run("cd /etc/tracedd/sessions.d; mv gone.conf new.conf")
    guest.systemctl("reload", "tracedd")
    guest.wait_for(lambda: len(guest.glob(f"{SPOOL}/*/*.pftrace")) == 2, "the old rings")

    after = {status["name"]: status["marker_path"]
             for status in guest.tracectl("status", "--json").json()["sessions"]}
    assert after.keys() == {"same", "changed", "new"}
    assert after["same"] == before["same"] and after["changed"] != before["changed"]
    assert len(guest.instances()) == 3
