"""The stall: rule and the daemon's side of the stall log, on processes of the test's own."""

import json
import os
import signal
import subprocess
import time

import pytest

from lib.process import wait_for


@pytest.fixture
def stall(stopped_daemon, tmp_path):
    """Starts the daemon with those keys, and has a thread wait for a file lock for so long."""
    with subprocess.Popen(["sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          cwd=tmp_path, start_new_session=True) as shell:
        def run(seconds, keys=""):
            if not stopped_daemon.process:
                stopped_daemon.configure(f"[Daemon]\n{keys}\n")
                stopped_daemon.start().tracectl("start", "x", "--pid", shell.pid, "--after", "0",
                                                "--trigger", "stall:2s")
            print(f"flock -o lock sh -c 'flock lock echo & sleep {seconds}'",
                  file=shell.stdin, flush=True)
            shell.stdout.readline()

        yield run
        os.killpg(shell.pid, signal.SIGKILL)


def log_of(daemon):
    return daemon.state_dir / "stalls.d" / "stalls.jsonl"


def ended_rows(daemon, n):
    def find():
        lines = log_of(daemon).read_text().splitlines() if log_of(daemon).exists() else []
        rows = {row["id"]: row for row in map(json.loads, lines) if not row.get("ongoing")}
        return len(rows) >= n and list(rows.values())
    return wait_for(find, f"{n} rows", timeout=70)


def test_a_row_names_its_trace_or_says_why_it_has_none(stopped_daemon, stall, tmp_path):
    stall(0.8)
    short, = ended_rows(stopped_daemon, 1)
    assert short["trace"] is None and "shorter than" in short["not_saved"]
    stall(2.3)
    row = ended_rows(stopped_daemon, 2)[1]
    assert (row["mechanism"], row["object"]) == ("file-lock", str(tmp_path / "lock"))
    assert (stopped_daemon.state_dir / f"{row['trace']}.pftrace").exists()

    read = stopped_daemon.tracectl("stalls", "--json").json_lines()
    assert [each["id"] for each in read] == [short["id"], row["id"]]
    assert 'mechanism="file-lock"} 2\n' in stopped_daemon.tracectl("metrics").stdout


def test_what_was_not_explained_still_gets_its_row_and_trace(stopped_daemon, stall):
    stall(2.3, "StallCpuPercent=0")
    stopped_daemon.tracectl("stop", "x", "--discard")
    row, = ended_rows(stopped_daemon, 1)
    assert (row["mechanism"], row["comm"], row["count"]) == ("unknown", "flock", 1)
    assert row["duration_ns"] > 2 * 10**9 and "not explained" in row["summary"]
    wait_for(lambda: list(stopped_daemon.state_dir.glob("x/*-trigger.pftrace")), "its trace")


def test_a_start_mends_rotates_and_trims_the_log(stopped_daemon):
    folder = log_of(stopped_daemon).parent
    folder.mkdir()
    whole = b'{"id":"a"}\n' * 1000
    log_of(stopped_daemon).write_bytes(whole + b'{"id":"torn' + bytes(5000))
    too_large, kept, too_old = (folder / f"stalls-{n:016x}.jsonl.zst" for n in (1, 2, 3))
    too_large.write_bytes(bytes(30000))
    kept.write_bytes(bytes(30000))
    too_old.write_bytes(bytes(10))
    os.utime(too_old, (time.time() - 3 * 86400,) * 2)

    stopped_daemon.configure("[Daemon]\nStallLogSize=64K\nStallLogTime=2d\n")
    stopped_daemon.start()
    wait_for(lambda: not too_large.exists(), "the trimming")
    oldest, rotated = sorted(folder.glob("*.zst"))
    assert oldest == kept and log_of(stopped_daemon).read_bytes() == b""
    assert subprocess.check_output(["zstd", "-dc", rotated]) == whole
