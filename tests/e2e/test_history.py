"""`why`, `report` and `stalls` where no one file of one host is named."""

import datetime
import os
import subprocess

import pytest

from lib.paths import TRACECTL
from lib.stall_rows import starved

# What the made-up traces call 2 s and 3.5 s.
STALL = [(2000, 3500)]
AT = "2026-01-02T03:02:13Z"


@pytest.fixture
def spool(stopped_daemon, tmp_path, tracectl):
    """A daemon whose spool has one trace with a stall, `flight/old`."""
    folder = stopped_daemon.state_dir / "flight"
    folder.mkdir()
    trace = starved(["api"], STALL, 6000).save(tmp_path / "t")
    tracectl("cut", trace, "-o", folder / "old.pftrace")
    return stopped_daemon.start()


def test_why_and_report_cover_every_host_of_a_merged_file(tmp_path, tracectl):
    alpha = starved(["web"], [], 6000).save(tmp_path / "alpha")
    beta = starved(["api"], STALL, 6000, host="beta").save(tmp_path / "beta")
    tracectl("merge", alpha, beta, "-o", "both")

    why = tracectl.json("why", "both")
    assert (why["host"], why["unit"], why["mechanism"]) == ("beta", "api.service", "cpu")
    assert [(one["host"], one["found"]) for one in why["machines"]] == \
        [("alpha", False), ("beta", True)]
    assert tracectl("why", "both").stdout.startswith("== beta ==")
    assert not tracectl.json("why", "both", "--machine", "alpha")["found"]

    report = tracectl.json("report", "sched", "both")
    alone = [tracectl.json("report", "sched", trace)["threads"] for trace in (alpha, beta)]
    assert [one["threads"] for one in report["machines"]] == alone
    assert report["threads"] == alone[0]


def test_a_minute_means_all_of_it(tmp_path, tracectl):
    trace = starved(["api"], STALL, 6000).save(tmp_path / "t")
    assert tracectl.json("why", trace, "--at", "03:02", env={"TZ": "UTC"})["found"]


def test_a_time_or_an_id_is_found_in_the_spool(spool):
    tracectl = spool.tracectl
    by_path = tracectl.json("why", spool.state_dir / "flight/old.pftrace", "--at", AT)
    assert by_path["culprit"]["unit"] == "hog.service"
    assert tracectl.json("why", "--at", AT) == tracectl.json("why", "flight/old", "--at", AT) \
        == by_path
    assert tracectl.json("report", "sched", "--from", AT)["threads"][0]["comm"] in ("api", "hog")
    missing = tracectl("why", "flight/other", check=False)
    assert missing.returncode == 1 and "there is no file flight/other" in missing.stderr

    refusal = tracectl("report", "--from", "-2h", "--to", "-1h", check=False, env={"TZ": "UTC"})
    assert refusal.returncode == 1 and "back to 2026-01-02 03:02:10" in refusal.stderr


def test_the_ring_is_read_without_a_file(daemon):
    with subprocess.Popen(["sh", "-c", "while :; do sleep 0.05; done"]) as ours:
        try:
            daemon.tracectl("start", "flight", "--pid", ours.pid)
            before = datetime.datetime.now().astimezone().isoformat()
            subprocess.run(["sleep", "0.5"], check=True)
            threads = daemon.tracectl.json("report", "sched", "--from", before)["threads"]
            assert ours.pid in [thread["tid"] for thread in threads]
            assert "row" not in daemon.tracectl.json("why", "--at", "-200ms")
        finally:
            ours.kill()


def test_they_work_through_ssh(tmp_path, tracectl, spool):
    ssh = tmp_path / "ssh"
    ssh.write_text(f'#!/bin/sh\nshift 3\nTRACEDD_SOCKET={spool.socket} exec sh -c "$1"\n')
    ssh.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{TRACECTL.parent}:{os.environ['PATH']}"}
    for arguments in (["why", "--unit", "api", "--at", AT], ["report", "sched", "flight/old"],
                      ["diff", "flight/old@..+2s", "flight/old@+2s.."]):
        assert tracectl.json(*arguments, "--host", "db", env=env) == spool.tracectl.json(*arguments)
