"""The ordinary life of builds and of Go's threads is no stall."""

import os
import sys

import pytest

from lib.paths import BUILD, SOURCE
from lib.process import run
from lib.schedules import Machine
from lib.synthetic import MS

THREADED = "import threading, time; t = threading.Thread(target=time.sleep, args=[.5]); " \
           "t.start(); t.join()"


def with_one_long_turn(busy_ms):
    """It works for `busy_ms` of every 100 ms, but once for 1.5 s on end."""
    machine = Machine("worker")
    ms = 0
    while ms < 20000:
        turn_ms = 1500 if ms == 10000 else busy_ms
        machine.wake(ms, 0, "worker")
        machine.run(ms + 0.01, 0, "worker")
        machine.run(ms + turn_ms, 0, None)
        ms += turn_ms + 100 - busy_ms
    return machine


def test_a_long_turn_is_a_row_for_a_server_but_not_for_a_job(tmp_path, tracectl):
    server = with_one_long_turn(10).save(tmp_path / "server")
    [row] = tracectl("stalls", "--json", server).json_lines()
    assert row["mechanism"] == "running"
    assert row["duration_ns"] == pytest.approx(1500 * MS, abs=MS)

    job = with_one_long_turn(85).save(tmp_path / "job")
    assert tracectl("stalls", "--json", job).json_lines() == []
    [asked] = tracectl("stalls", "--json", "--unit", "worker", job).json_lines()
    assert (asked["mechanism"], asked["confidence"]) == ("running", "possible")


def long_futex_waits(tracectl, *command):
    """The flags of each."""
    tracectl("record", "--only", "--preset", "sched,stalls", "-o", "t.pftrace", "--", *command)
    rows = tracectl.json("report", "offcpu", "t.pftrace")["stacks"]
    return [row["object"]["flags"] for row in rows
            if row["object"] and row["object"]["kind"] == "futex" and row["max_ns"] > 200 * MS]


def test_threads_that_go_parks_are_told_from_those_that_wait(root, tmp_path, tracectl):
    run("go", "build", "-o", tmp_path / "parked", SOURCE / "tests/workloads/parked.go", timeout=600,
        env=os.environ | {"GOCACHE": str(BUILD / "go-cache"), "HOME": str(tmp_path)})
    assert ["parked"] in long_futex_waits(tracectl, tmp_path / "parked")
    waits = long_futex_waits(tracectl, sys.executable, "-c", THREADED)
    assert waits and not any("parked" in flags for flags in waits)
