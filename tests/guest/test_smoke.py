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
    checks = {check["name"]: check for check in guest.tracectl("doctor", "--json").json()["checks"]}
    assert checks["bpf"]["ok"] and checks["drain"]["ok"], checks
    assert "with all its rules" in guest.systemctl("status", "--lines=0", "tracedd").stdout

    guest.run(["systemd-run", "-q", "--wait", "--unit", "batch", mischief, "starve", 1, 2600])

    def explained_hog():
        for path in guest.glob(f"{SPOOL}/*.pftrace"):
            trace = guest.fetch(path)
            if "held by hog (tid" in " ".join(tracectl("why", trace).stdout.split()):
                return trace
    trace = guest.wait_for(explained_hog, "a saved trace whose `why` names the hog")
    assert "batch.service" in tracectl("why", trace).stdout
    trace_processor.assert_clean(trace)


def test_restarts_lose_nothing(guest, tracectl):
    guest.start_daemon()
    marker_path = session(guest.tracectl, "flight")["marker_path"]
    writer = guest.spawn([guest.workload("markers"), 10000, FOREVER, marker_path])
    for _ in range(2):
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
