"""The least that must hold on every kernel, with the shipped files. Other files add to this set
with the mark `smoke`."""

import signal

import pytest

from lib import trace_processor
from lib.markers import FOREVER, assert_unbroken, numbers_in, session

pytestmark = pytest.mark.smoke
SPOOL = "/var/lib/tracedd/flight"


def test_the_shipped_service_catches_a_cpu_hog_and_names_it(guest, tracectl):
    mischief = guest.workload("mischief")
    guest.start_daemon()
    assert session(guest.tracectl, "flight")["notes"] == []
    assert "with all its rules" in guest.systemctl("status", "--lines=0", "tracedd").stdout

    guest.run(["systemd-run", "-q", "--unit", "batch", mischief, "starve", 1, 2600])

    # On a busy host the emulator's own delays are stalls too, in this trace or in others.
    seen = set()

    def trace_that_blames_the_hog():
        for path in set(guest.glob(f"{SPOOL}/*.pftrace")) - seen:
            seen.add(path)
            trace = guest.fetch(path)
            victims = {row["victim_unit"] for row in tracectl.json("info", trace)["firings"]}
            if "batch.service" not in victims:
                continue
            answer = tracectl.json("why", trace, "--comm", "starved")
            if answer["found"] and (answer["culprit"] or {}).get("comm") == "hog":
                return trace, answer
    trace, answer = guest.wait_for(trace_that_blames_the_hog, "a saved trace that blames the hog")
    assert (answer["mechanism"], answer["culprit"]["unit"]) == ("cpu", "batch.service")
    trace_processor.assert_clean(trace)

    # Last, since under emulation the wait for this answer is a stall of its own.
    checks = {check["name"]: check for check in guest.tracectl("doctor", "--json").json()["checks"]}
    assert all(checks[name]["ok"] for name in ("drain", "bpf", "bpf incidents")), checks


def test_a_restart_loses_nothing(guest, tracectl):
    guest.start_daemon()
    marker_path = session(guest.tracectl, "flight")["marker_path"]
    writer = guest.spawn([guest.workload("markers"), 10000, FOREVER, marker_path])
    guest.systemctl("restart", "tracedd")
    writer.send_signal(signal.SIGTERM)
    count = int(writer.wait().stdout)

    guest.tracectl("snapshot", "-o", "t.pftrace")
    trace = guest.fetch("t.pftrace")
    assert_unbroken(numbers_in(tracectl, trace), 0, count)
    info = tracectl.json("info", trace)
    assert info["lost"] == 0 and info["event_counts"]["sched/sched_switch"] > 0
    guest.systemctl("stop", "tracedd")
    assert guest.instances() == []
