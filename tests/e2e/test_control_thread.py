"""The control thread waits for nothing that can hang. guest/test_hangs.py has the other hangs."""

import contextlib
import fcntl
import mmap
import os
import re
import signal
import socket
import struct
import subprocess

import pytest

from lib.paths import BUILD, TRACEDD
from lib.process import wait_for
from lib.protocol import Client

STALLING = 3


def metric(daemon, name):
    metrics = daemon.tracectl("metrics").stdout
    return float(re.search(rf"^{re.escape(name)} (\S+)", metrics, re.M)[1])


@pytest.fixture
def stall(stopped_daemon, tmp_path):
    """stall(SECONDS) returns once the control thread has begun to sleep that long in a turn."""
    (tmp_path / "board").write_bytes(bytes(32))
    with open(tmp_path / "board", "r+b") as file, mmap.mmap(file.fileno(), 32) as board:
        stopped_daemon.start(env={"TRACEDD_FAULTS": file.name},
                             program=BUILD / "tests/faults/tracedd-faults")

        def begin(seconds):
            stopped_daemon.tracectl("status")
            board[4], board[0] = seconds, STALLING
            wait_for(lambda: board[0] == 0, "the stall")

        yield begin


def test_a_stall_is_measured_and_fails_the_test(stopped_daemon, stall):
    stall(4)
    assert metric(stopped_daemon, "tracedd_control_longest_turn_seconds") >= 4
    assert metric(stopped_daemon, "tracedd_control_stalls_total") == 1
    with pytest.raises(AssertionError, match="the control thread was blocked for"):
        stopped_daemon.close()
    stopped_daemon.close = lambda: None


def test_being_stopped_is_no_stall(stopped_daemon, stall):
    stall(4)
    stopped_daemon.process.send_signal(signal.SIGSTOP)
    stopped_daemon.process.send_signal(signal.SIGCONT)
    assert metric(stopped_daemon, "tracedd_control_longest_turn_seconds") >= 4
    assert metric(stopped_daemon, "tracedd_control_stalls_total") == 0


def test_a_log_that_is_not_read_costs_only_counted_lines(stopped_daemon):
    daemon, (reading, writing) = stopped_daemon, os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    daemon.process = subprocess.Popen(
        [TRACEDD, "--socket", daemon.socket, "--state-dir", daemon.state_dir,
         "--config", daemon.config], stderr=writing)
    os.close(writing)
    wait_for(lambda: daemon.tracectl("status", check=False).returncode == 0, "the daemon")

    def reload_often():
        with Client(daemon.socket) as client:
            for _ in range(1000):
                daemon.process.send_signal(signal.SIGHUP)
                client.send(b"\x08\x01\x3a\x00")  # version: 1 status {}
                size, = struct.unpack("<I", client.socket.recv(4, socket.MSG_WAITALL))
                client.socket.recv(size, socket.MSG_WAITALL)
        return metric(daemon, "tracedd_log_lines_lost_total")

    n_lost = wait_for(reload_often, "lines to be lost")
    with open(reading) as log:
        told = next(line for line in log if "were lost" in line)
        assert int(re.search(r"(\d+) lines", told)[1]) >= n_lost


@pytest.fixture
def lingering():
    """Makes sockets whose last close() waits, for a peer that never reads."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)

        def make():
            sender = socket.socket()
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
            sender.connect(listener.getsockname())
            sender.setblocking(False)
            with contextlib.suppress(BlockingIOError):
                while True:
                    sender.send(bytes(65536))
            return sender

        yield make


@contextlib.contextmanager
def paused(daemon):
    """So that the daemon's copy of a descriptor is the last one."""
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, daemon.pid, os.WSTOPPED)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("way", ["unused", "one-of-too-many", "never-read", "half-a-request"])
def test_a_descriptor_that_does_not_close_holds_up_nobody(daemon, lingering, way):
    with paused(daemon), Client(daemon.socket) as client, lingering() as sent:
        if way == "never-read":
            client.send(b"\xff")
        if way == "half-a-request":
            socket.send_fds(client.socket, [b"\x04"], [sent.fileno()])
        else:
            others = [0] * 200 if way == "one-of-too-many" else []
            client.send("version: 1 status {}", [*others, sent.fileno()])

    waited = 'tracedd_job_longest_running_seconds{queue="tracedd-close"}'
    wait_for(lambda: metric(daemon, waited) > 0.2, "the close to wait")
    # A reader sees the end of a pipe only if later descriptors still get closed.
    assert daemon.tracectl("record", "--only", "--preset", "none", "-o", "-", "--",
                           "true").stdout_bytes
    assert daemon.stop() == 0


def test_a_configuration_that_is_slow_to_read_is_applied_later(daemon):
    # Opening a file waits until the holder of a lease on it lets go.
    previous = signal.signal(signal.SIGIO, signal.SIG_IGN)
    try:
        with open(daemon.config, "r+") as held:
            fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            daemon.process.send_signal(signal.SIGHUP)
            wait_for(lambda: "is slow to read" in daemon.log(), "the warning")
            daemon.tracectl("status")
            assert "reloaded" not in daemon.log()
    finally:
        signal.signal(signal.SIGIO, previous)
    wait_for(lambda: "reloaded the configuration" in daemon.log(), "the reload")


def test_no_two_queues_share_a_series(daemon):
    lines = daemon.tracectl("metrics").stdout.splitlines()
    series = [line.rpartition(" ")[0] for line in lines if 'queue="' in line]
    assert len(series) == len(set(series)) > 10
