"""Every command, where the wall clock was set or daylight saving ended."""

import datetime
import os
import re
import struct
import time

import pytest

from lib import trace_processor
from lib.process import wait_for
from lib.stall_rows import starved
from lib.synthetic import MS

UTC = {"TZ": "UTC"}
MINUTE = 60_000 * MS
# The trace begins at 03:02:10. The clock is set at 03:02:15, between the two stalls.
STALLS = [(2000, 3500), (7000, 8000)]


class Stepped:
    def __init__(self, folder, minutes):
        machine = starved(["api"], STALLS, 10_000)
        machine.set_clock(5000 * MS, minutes * MINUTE)
        self.path = machine.save(folder / "stepped")
        self.new = {10: "03:12", -10: "02:52"}[minutes]
        self.by_ns = minutes * MINUTE
        self.said = (f"clock was set {'forward' if minutes > 0 else 'back'} by 10 min, "
                     f"from 03:02:14.999 to {self.new}:15.000")


@pytest.fixture(params=[10, -10], ids=["forward", "back"])
def stepped(request, tmp_path):
    return Stepped(tmp_path, request.param)


def test_every_command_says_that_the_clock_was_set(stepped, tracectl):
    trace = stepped.path
    for command in (["info", trace], ["print", trace], ["print", trace, "--json"],
                    ["report", trace], ["report", "sched", trace, "--json"], ["why", trace],
                    ["stalls", trace], ["diff", f"{trace}@..+5s", f"{trace}@+5s.."],
                    ["report", trace, "--html", "-"], ["cut", trace, "-o", "cut"],
                    ["merge", trace, "-o", "merged"],
                    ["export", trace, "--format", "ctf", "-o", "ctf"],
                    ["export", trace, "--format", "perfetto", "-o", "plain"]):
        result = tracectl(*command, env=UTC)
        assert (result.stdout + result.stderr).count(stepped.said) == 1, command
    for name in "cut", "merged", "plain":
        trace_processor.assert_clean(trace.parent / name)


def test_each_moment_is_shown_by_the_clock_as_it_then_was(stepped, tracectl):
    printed = tracectl("print", stepped.path, env=UTC).stdout
    before, after = re.split(r"(?m)^# the clock was set.*$", printed)
    assert set(re.findall(r" (\d\d:\d\d):\d\d\.", before)) == {"03:02"}
    assert set(re.findall(r" (\d\d:\d\d):\d\d\.", after)) == {stepped.new}

    info = tracectl.json("info", stepped.path, env=UTC)
    assert (info["start"][11:19], info["end"][11:19]) == ("03:02:10", f"{stepped.new}:19")
    assert [(step["ts"] - info["start_ns"], step["by_ns"]) for step in info["clock_steps"]] == \
        [(5000 * MS, stepped.by_ns)]
    for since, until, start in ("+0", "+5s", "03:02:12"), ("+5s", "+9s", f"{stepped.new}:17"):
        rows = tracectl("stalls", stepped.path, "--from", since, "--to", until, "--json")
        assert [row["start"][11:19] for row in rows.json_lines()] == [start]


def test_either_clock_names_a_moment(stepped, tracectl):
    for second, (from_ms, to_ms) in zip(("13", "17.5"), STALLS):
        for minute in "03:02", stepped.new:
            why = tracectl.json("why", stepped.path, "--at", f"{minute}:{second}", env=UTC)
            assert round((why["to_ns"] - why["from_ns"]) / MS) == to_ms - from_ms

    guessed = tracectl("why", stepped.path, "--at", f"{stepped.new}:13", env=UTC)
    assert "at that moment it showed 2026-01-02 03:02:13" in guessed.stderr
    report = tracectl.json("report", "sched", stepped.path, "--from", "03:02:14",
                           "--to", f"{stepped.new}:16", env=UTC)
    assert round((report["end_ns"] - report["start_ns"]) / MS) == 2000


def test_cuts_and_their_merge_keep_the_step(stepped, tracectl, tmp_path):
    tracectl("cut", stepped.path, "--to", "+4s", "-o", "early")
    tracectl("cut", stepped.path, "--from", "+6s", "-o", "late")
    assert tracectl.json("why", "early", "--at", f"{stepped.new}:13", env=UTC)["found"]
    late = tracectl.json("info", "late", env=UTC)
    assert (late["start"][11:19], late["clock_steps"]) == (f"{stepped.new}:16", [])

    tracectl("merge", "late", "early", "-o", "both")
    both = tracectl.json("info", "both", env=UTC)
    assert (both["start"][11:19], both["end"][11:19]) == ("03:02:10", f"{stepped.new}:19")
    assert [step["by_ns"] for step in both["clock_steps"]] == [stepped.by_ns]
    for name in "early", "late", "both":
        trace_processor.assert_clean(tmp_path / name)


def test_a_saved_trace_is_listed_and_found_by_both_clocks(stepped, tracectl, stopped_daemon):
    folder = stopped_daemon.state_dir / "flight"
    folder.mkdir()
    tracectl("cut", stepped.path, "-o", folder / "old.pftrace")
    asking = stopped_daemon.start().tracectl
    saved, = asking.json("list", env=UTC)["traces"]
    assert (saved["start"][11:19], saved["end"][11:19]) == ("03:02:10", f"{stepped.new}:19")
    assert re.search(r"03:02:10 +9\.90? s", asking("list", env=UTC).stdout)
    for minute in "03:02", stepped.new:
        assert asking.json("why", "--at", f"2026-01-02T{minute}:13Z")["found"]


def test_a_time_that_came_twice_names_the_cause_and_the_other(tmp_path, tracectl):
    machine = starved(["api"], STALLS, 10_000)
    machine.set_clock(5000 * MS, -5000 * MS)
    trace = machine.save(tmp_path / "t")
    second = tracectl("why", trace, "--at", "03:02:12.5", "--json", env=UTC)
    advice = re.search(r"because the clock was set back.* write (\S+)", second.stderr)[1]
    lengths = [why["to_ns"] - why["from_ns"]
               for why in (tracectl.json("why", trace, "--at", advice), second.json())]
    assert [round(ns / MS) for ns in lengths] == [1500, 1000]


def zone_whose_summer_ends(path, at):
    """A TZif file (RFC 8536) of a zone that goes from UTC+1 to UTC."""
    path.write_bytes(b"TZif" + bytes(16) + struct.pack(">6I", 0, 0, 0, 2, 2, 8) +
                     struct.pack(">2i2B", 0, at, 1, 0) +
                     struct.pack(">iBBiBB", 0, 0, 0, 3600, 1, 4) + b"WIN\0SUM\0")
    return {"TZ": f":{path}"}


def test_all_commands_read_a_time_from_just_before_daylight_saving_ended(daemon, tmp_path):
    tracectl = daemon.tracectl
    tracectl("start", "flight", "--pid", os.getpid())
    moment = int(time.time()) + 1
    env = zone_whose_summer_ends(tmp_path / "zone", moment + 1)
    wait_for(lambda: time.time() > moment + 1.1)

    local = datetime.datetime.fromtimestamp(moment + 3600, datetime.timezone.utc)
    tracectl("snapshot", "-o", "all")
    for text in f"{local:%T}", f"{local:%F %T}":
        tracectl("snapshot", "--from", text, "-o", "snapshot", env=env)
        tracectl("cut", "all", "--from", text, "-o", "cut", env=env)
        infos = [tracectl.json("info", name) for name in ("snapshot", "cut")]
        for info in infos:
            assert abs(datetime.datetime.fromisoformat(info["start"]).timestamp() - moment) < 0.1
        report = tracectl.json("report", "sched", "--from", text, env=env)
        assert abs(report["start_ns"] - infos[0]["start_ns"]) < 100 * MS
