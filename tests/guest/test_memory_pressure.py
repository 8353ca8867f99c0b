"""A host that runs out of memory keeps its recorder, and learns who took the memory."""

import json
import re
import time

import pytest

from lib.markers import session
from lib.sick_spool import SPOOL

LOG = f"{SPOOL}/stalls.d/stalls.jsonl"
GLUTTON = "import mmap\nheld = []\nwhile True:\n" \
          "    held.append(mmap.mmap(-1, 32 << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE))"


def start(guest, unit, *command):
    guest.run(["systemd-run", "-q", "--unit", unit, *command])


def row_of(guest, unit, key):
    def find():
        lines = guest.read(LOG).splitlines() if guest.glob(LOG) else []
        return next((row for row in map(json.loads, lines) if row["unit"] == unit and row.get(key)),
                    None)
    return guest.wait_for(find, f"a row for {unit}", timeout=300)


def trace_with_kill(guest, tracectl, row):
    """A slow disk may keep the row from naming it."""
    def find():
        for path in guest.glob(f"{SPOOL}/flight/{(row['trace'] or '/*').split('/')[1]}.pftrace"):
            trace = guest.fetch(path)
            if any((incident["kind"], incident["tid"]) == ("oom-kill", row["tid"])
                   for incident in tracectl.json("report", "evidence", trace)["incidents"]):
                return trace
        return None
    return guest.wait_for(find, "a trace of the kill")


def test_a_global_oom_leaves_its_trace_and_a_row_that_names_who_grew(guest, tracectl):
    guest.start_daemon()
    daemon = guest.daemon_pid()
    # The kernel prefers this one, which is small and does nothing.
    start(guest, "meek", "-p", "OOMScoreAdjust=1000", "sleep", "1d")
    start(guest, "leaky", "python3", "-c", GLUTTON)

    meek, leaky = (row_of(guest, f"{unit}.service", "killed") for unit in ("meek", "leaky"))
    assert "global_oom" in guest.run("dmesg").stdout
    for row in meek, leaky:
        assert (row["object"], row["culprit_unit"]) == ("the host", "leaky.service"), row
        assert "had grown by" in row["summary"]
        trace = trace_with_kill(guest, tracectl, row)
    assert meek["id"] in [row["id"] for row in tracectl("stalls", trace, "--json").json_lines()]
    assert "killed when the host ran out of memory" in " ".join(
        tracectl.json("why", trace)["sentences"])
    assert "leaky.service had grown by" in guest.tracectl("stalls", "--unit", "meek").stdout
    assert guest.daemon_pid() == daemon


@pytest.mark.slow
def test_a_kill_at_a_slices_limit_is_saved_within_the_cooldown_of_a_stall(guest, tracectl):
    guest.start_daemon()
    start(guest, "api", "-p", "CPUQuota=10%", "sh", "-c", "while :; do :; done")
    guest.wait_for(lambda: guest.glob(f"{SPOOL}/flight/*.pftrace"), "the stall's trace")
    guest.systemctl("stop", "api")

    guest.systemctl("set-property", "--runtime", "jobs.slice", "MemoryMax=60M")
    start(guest, "leaky", "--slice=jobs", "python3", "-c", GLUTTON)
    row = row_of(guest, "leaky.service", "killed")
    assert (row["object"], row["culprit_unit"]) == ("/jobs.slice", "leaky.service"), row
    trace_with_kill(guest, tracectl, row)


@pytest.mark.slow
def test_of_many_kills_why_tells_the_one_asked_about(guest, tracectl):
    guest.start_daemon()
    for number in range(5):
        guest.run(["systemd-run", "-q", "--wait", "--unit", f"leaky-{number}", "-p",
                   "MemoryMax=30M", "python3", "-c", GLUTTON], check=False)
        time.sleep(2)
    guest.tracectl("snapshot", "-o", "now.pftrace")
    trace = guest.fetch("now.pftrace")
    kills = [row for row in tracectl("stalls", trace, "--json").json_lines() if row.get("killed")]
    for kill in kills[0], kills[-1]:
        said = " ".join(tracectl.json("why", trace, "--at", kill["start"])["sentences"])
        assert f"{kill['unit']}) was killed" in said and "lists 2 more" in said, said


def test_reclaim_takes_neither_the_daemon_nor_an_adopted_ring(guest):
    def figures(path):
        return {key: int(value) for key, value in
                re.findall(r"^(\w+):\s+(\d+) kB", guest.read(path), re.M)}

    def pages_of_ring():
        """In memory, and in all."""
        script = (f"for fd in /proc/{pid}/fd/*; do [[ $(readlink $fd) == *tracedd-ring* ]] && "
                  "echo $(($(fincore -bnro RES $fd) >> 12)) $(($(stat -Lc %b $fd) >> 3)) && "
                  "break; done")
        return tuple(map(int, guest.run(script).stdout.split()))

    guest.start_daemon(sessions={"flight": "[Session]\nPreset=none\nCompress=none\n"})
    marker_path = session(guest.tracectl, "flight")["marker_path"]
    guest.run([guest.workload("markers"), 0, 20000, marker_path])
    guest.systemctl("restart", "tracedd")
    pid = guest.daemon_pid()
    guest.run("fallocate -l 64M swap && chmod 600 swap && mkswap -q swap && swapon swap")
    try:
        # Without the unit's limit, as in a container.
        guest.put("/sys/fs/cgroup/system.slice/tracedd.service/memory.swap.max", "max")
        guest.run("cd /sys/fs/cgroup; for i in 1 2; do echo 1G >system.slice/tracedd.service/"
                  "memory.reclaim; done; echo 200M >system.slice/memory.reclaim", check=False)
        assert figures("/proc/meminfo")["SwapFree"] < figures("/proc/meminfo")["SwapTotal"]
        assert figures(f"/proc/{pid}/status")["VmSwap"] == 0
        resident, total = pages_of_ring()
        assert resident >= total - 1 > 200
        guest.tracectl("snapshot", "-o", "now.pftrace")
    finally:
        guest.run("swapoff swap")
