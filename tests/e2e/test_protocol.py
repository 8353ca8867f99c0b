"""The control socket, as programs other than tracectl meet it."""

import os
import random
import socket

import pytest

from lib.protocol import Client


def test_a_recording_follows_the_documented_conversation(daemon, tmp_path):
    with Client(daemon.socket) as client, open(tmp_path / "t.pftrace", "wb") as output:
        request = f"version: 1 record {{ spec {{ pids: {os.getpid()} }} }}"
        assert "started {" in client.ask(request, [output.fileno()])
        assert "progress {" in client.receive()
        client.send("version: 1 finish {}")
        while "progress {" in (answer := client.receive()):
            pass
        assert "finished {" in answer
        assert "sessions" not in client.ask("version: 1 status {}")
    info = daemon.tracectl.json("info", "t.pftrace")
    assert f"events: {info['events']}\n" in answer and not info["truncated"]


@pytest.mark.parametrize("request_, words", [
    (b"\xff\xff\xff garbage", "not a request"),
    (b"", "not a request"),
    ("version: 99 status {}", "version 99"),
    ("version: 1", "does not know that request"),
    ("version: 1 record { spec {} }", "no descriptor"),
    ("version: 1 start {}", "needs a session"),
    ('version: 1 start { spec { name: "../up" pids: 1 } }', "name"),
    ('version: 1 fetch { id: "../../etc/passwd" }', "no saved trace"),
])
def test_a_bad_request_is_explained(daemon, request_, words):
    with Client(daemon.socket) as client:
        answer = client.ask(request_)
    assert "failure {" in answer and words in answer
    assert daemon.tracectl.json("status")["sessions"] == []


@pytest.mark.parametrize("request_, words", [("list {}", "list {"), ("status {}", "status {"),
                                             ('fetch { id: "a/b" }', "no saved trace")])
def test_a_client_that_shuts_its_writing_end_is_answered(daemon, request_, words):
    with Client(daemon.socket) as client:
        client.send(f"version: 1 {request_}")
        client.socket.shutdown(socket.SHUT_WR)
        assert words in client.receive()


def test_noise_and_half_requests_harm_nobody(daemon):
    noise = random.Random(1)
    with Client(daemon.socket) as stalled:
        stalled.socket.sendall(b"\x20\x00")
        for _ in range(200):
            with Client(daemon.socket) as client:
                client.socket.sendall(noise.randbytes(noise.randrange(1, 64)))
        assert daemon.tracectl.json("status")["sessions"] == []


def test_the_daemon_writes_only_to_plain_outputs(daemon):
    request = f"version: 1 record {{ spec {{ pids: {os.getpid()} }} }}"
    for path, mode, words in [("/proc/self/comm", "wb", "ordinary file"),
                              (__file__, "rb", "writing")]:
        with Client(daemon.socket) as client, open(path, mode) as output:
            assert words in client.ask(request, [output.fileno()])
