"""`why`, `report` and `stalls` where no one file of one host is named."""

import datetime
import json
import os
import subprocess

import pytest

from lib.paths import TRACECTL
from lib.process import run, wait_for
from lib.stall_rows import lines, row, starved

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
    assert tracectl("why", "both").stdout.startswith("== beta (--machine 1) ==")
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


@pytest.fixture
def logged(stopped_daemon):
    """A daemon whose log has a row from an hour ago, and a rotated one from three hours ago."""
    now = datetime.datetime.now(datetime.timezone.utc)
    rows = [row(hours, now - datetime.timedelta(hours=hours)) for hours in (3, 1)]
    folder = stopped_daemon.state_dir / "stalls.d"
    folder.mkdir()
    old = folder / f"stalls-{int(now.timestamp() * 1e6):016x}.jsonl"
    old.write_bytes(lines(rows[0]))
    run("zstd", "-q", "--rm", old)
    (folder / "stalls.jsonl").write_bytes(lines(rows[1]))
    tracectl = stopped_daemon.start().tracectl
    wait_for(lambda: tracectl("stalls").stdout, "the daemon to open its log", interval=0.02)
    return tracectl, rows


def test_stalls_reads_this_hosts_log(logged):
    tracectl, rows = logged
    assert tracectl("stalls", "--json").json_lines() == rows
    assert tracectl("stalls", "--json", "--from", "-2h").json_lines() == rows[1:]
    assert tracectl("stalls", "--from", "-12h").stdout.startswith("TIME       LENGTH  UNIT  ")
    child = tracectl.spawn("stalls", "--json", "--follow")
    assert [json.loads(child.stdout.readline()) for _ in rows] == rows


def test_why_shows_the_row_when_the_trace_is_gone(logged):
    tracectl, rows = logged
    minute = rows[0]["start"][11:16]
    why = tracectl.json("why", "--unit", "mailer", "--at", minute, env={"TZ": "UTC"})
    assert (why["found"], why["cause"], why["row"]) == (True, "task", rows[0])
    assert why["culprit"]["unit"] == "nightly.service"
    text = " ".join(tracectl("why", "--from", "-2h").stdout.split())
    assert "nightly.service held /state" in text

    refusal = tracectl("why", "--at", "-2h", check=False, env={"TZ": "UTC"})
    assert refusal.returncode == 1
    assert f"the stall log reaches back to {rows[0]['start'][:10]} {minute}" in refusal.stderr
