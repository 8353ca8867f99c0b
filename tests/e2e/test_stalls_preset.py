"""--preset stalls, narrowed to a command. The guests try the whole machine."""

import json
import os
import subprocess
import sys
import time
from datetime import datetime, timezone
from pathlib import Path

import pytest

from lib import chunks, sleeps, trace_processor
from lib.process import wait_for


@pytest.fixture
def recording(daemon, tmp_path):
    done = daemon.tracectl("record", "--only", "--preset", "sched,stalls", "-o", "t.pftrace", "--",
                           sys.executable, sleeps.PROGRAM)
    assert "off-CPU stacks are not recorded" not in done.stderr
    return tmp_path / "t.pftrace", json.loads(done.stdout)


def test_sleeps_have_their_objects_and_wakers_in_every_copy(recording, tracectl, tmp_path):
    trace, ids = recording
    tracectl("symbolize", trace, "-o", "named.pftrace")
    tracectl("cut", trace, "--from", "+1ms", "-o", "cut.pftrace")
    for name in "t.pftrace", "named.pftrace", "cut.pftrace":
        for threads in 1, 3:
            sleeps.check(tracectl.json("report", "offcpu", name, "-j", threads), ids, tmp_path)
        assert tracectl.json("report", "evidence", name)["cpus"]
        trace_processor.assert_clean(tmp_path / name)
    assert f"  in flock, on {tmp_path}/state.lock\n" in tracectl(
        "report", "offcpu", trace, "--comm", "flock").stdout
    info = tracectl.json("info", trace)
    assert info["sensitive"] == ["stall evidence"]
    assert info["waits"] == tracectl.json("report", "offcpu", trace)["waits"]

    content = trace.read_bytes()
    chunk = [chunk for chunk in chunks.find(content) if chunk.kind == "stalls"][0]
    trace.write_bytes(chunks.flipped(content, (chunk.body + chunk.end) // 2))
    assert "(damaged)" in " ".join(tracectl.json("report", "evidence", trace)["notes"])


@pytest.mark.threaded
def test_a_file_that_ends_in_the_past_has_the_sleeps_of_that_moment(daemon, tracectl, tmp_path):
    program = "import sys; sys.stdin.readline(); print(flush=True); sys.stdin.readline()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, bufsize=0) as reader:
        daemon.tracectl("start", "s", "--pid", reader.pid, "--preset", "stalls")
        wait_for(lambda: "pipe" in Path(f"/proc/{reader.pid}/wchan").read_text(), "the sleep")
        time.sleep(0.3)
        moment = datetime.now(timezone.utc).isoformat()
        time.sleep(0.1)
        reader.stdin.write(b"\n")
        reader.stdout.readline()
        daemon.tracectl("snapshot", "s", "--to", moment, "-o", "t.pftrace")
        pipe = os.fstat(reader.stdin.fileno()).st_ino
    rows = tracectl.json("report", "offcpu", "t.pftrace")["stacks"]
    [row] = [row for row in rows if row["object"] and row["object"]["id"] == pipe]
    assert row["count"] == 1 and row["waker"] is None and row["max_ns"] > 250 * sleeps.MS


@pytest.mark.parametrize("waiter", ["flock -w 2 lock true", "timeout 2 flock lock true",
                                    "timeout -s KILL --foreground 2 flock lock true"])
def test_a_wait_that_a_signal_ends_names_the_locks_holder(daemon, tracectl, tmp_path, waiter):
    script = ("flock -F lock sh -c 'echo $$ >held; exec sleep 60' & "
              f"until test -s held; do sleep 0.1; done; {waiter}; kill $!")
    daemon.tracectl("record", "--only", "--preset", "sched,stalls", "-o", "t.pftrace", "--",
                    "sh", "-c", script)
    why = tracectl.json("why", "t.pftrace", "--comm", "flock")
    assert (why["mechanism"], why["culprit"]["pid"]) == (
        "file-lock", int((tmp_path / "held").read_text()))
