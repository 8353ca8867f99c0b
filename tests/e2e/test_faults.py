"""Each allocation and system call of a session's life fails once, and nothing leaks or is lost.

The daemon is tests/faults/tracedd-faults. Under ASan its exit status also tells of leaked memory.
"""

import mmap
import os
import subprocess

import pytest

from lib.markers import assert_unbroken, numbers_in, session
from lib.paths import BUILD
from lib.process import run, wait_for


class Faulty:
    def __init__(self, daemon, board, pid):
        self.daemon, self.tracectl, self.board, self.pid = daemon, daemon.tracectl, board, pid

    def start(self, name, *options, **keywords):
        return self.tracectl("start", name, "--preset", "markers,spans", "-p", self.pid,
                             "--buffer-per-cpu", "64K", *options, **keywords)

    def each_fault(self, operation, prepare=lambda: None):
        """Yields the result of `operation` with each of its calls failing in turn."""
        n_faults = 0
        while True:
            prepare()
            self.board[0] = 1
            result = operation()
            fired, self.board[0] = self.board[0] == 0, 0
            assert self.daemon.process.poll() is None, self.daemon.log()[-6000:]
            if result.returncode != 0:
                assert result.returncode == 1 and result.stderr.strip(), result.describe("was mute")
            yield result
            if not fired:
                break
            n_faults += 1
        print(f"{n_faults} calls failed in turn")
        assert n_faults > 20

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.daemon.pid}/fd"))

    def sessions(self):
        return self.tracectl.json("status")["sessions"]


def traced_pids():
    """The pid filters of all our instances. tracefs need not be mounted, so mount it privately."""
    return run("unshare", "--mount", "sh", "-c",
               "cd /sys/kernel; mountpoint -q tracing || mount -t tracefs none tracing; "
               "cat tracing/instances/tracedd_*/set_event_pid", check=False).stdout.split()


@pytest.fixture
def faulty(stopped_daemon, tmp_path):
    (tmp_path / "board").write_bytes(bytes(32))
    with open(tmp_path / "board", "r+b") as file, mmap.mmap(file.fileno(), 32) as board, \
            subprocess.Popen(["sleep", "10000"]) as sleeper:
        try:
            stopped_daemon.start(env={"TRACEDD_FAULTS": file.name},
                                 wrapper=["sh", "-c", 'shift; exec "$0" "$@"',
                                          BUILD / "tests/faults/tracedd-faults"])
            faulty = Faulty(stopped_daemon, board, sleeper.pid)
            faulty.start("warm-up")
            faulty.tracectl("stop", "warm-up", "--discard")
            baseline = faulty.descriptors()
            yield faulty

            for status in faulty.sessions():
                faulty.tracectl("stop", status["name"], "--discard")
            wait_for(lambda: faulty.tracectl.json("status")["memory_used_bytes"] == 0, "the budget")
            wait_for(lambda: faulty.descriptors() <= baseline, "descriptors to be closed")
            wait_for(lambda: str(sleeper.pid) not in traced_pids(), "instances to be removed")
            assert not list(stopped_daemon.state_dir.glob("*/.*"))
        finally:
            sleeper.kill()


def test_starting(faulty):
    refused = 0
    for result in faulty.each_fault(lambda: faulty.start("s", check=False)):
        refused += result.returncode != 0
        for status in faulty.sessions():
            faulty.tracectl("stop", status["name"], "--discard")
    assert refused > 20


def test_snapshotting(faulty, workload):
    faulty.start("s")
    run(workload("markers"), 0, 100, session(faulty.tracectl, "s")["marker_path"])
    faulty.tracectl("snapshot", "s", "-o", "t.pftrace")
    for result in faulty.each_fault(lambda: faulty.tracectl("snapshot", "s", "-o", "t.pftrace",
                                                            check=False)):
        assert_unbroken(numbers_in(faulty.tracectl, "t.pftrace"), 0, 100)


@pytest.mark.parametrize("kind", [[], ["--rotate-time", "1h"]], ids=["ring", "rotating"])
def test_stopping_and_rotating(faulty, workload, kind):
    def prepare():
        faulty.start("s", *kind)
        run(workload("markers"), 0, 100, session(faulty.tracectl, "s")["marker_path"])

    for result in faulty.each_fault(lambda: faulty.tracectl("stop", "s", check=False), prepare):
        if faulty.sessions():
            faulty.tracectl("stop", "s", check=False)
        wait_for(lambda: not faulty.sessions(), "the session to end")

        # Whatever failed, the markers are in the file or in a gap's count.
        [path] = (faulty.daemon.state_dir / "s").glob("*.pftrace")
        info = faulty.tracectl.json("info", path)
        assert info["events"] + info["lost"] == 100, faulty.board[4:]
        path.unlink()
