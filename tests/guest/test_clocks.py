"""The wall clock is set, or a time namespace moves a process's clocks away from the kernel's."""

import datetime
import json
import re

import pytest

from lib import trace_processor

JOB = "for i in 1 2 3 4 5; do sleep 0.05; done; timeout 0.5 sh -c 'while :; do :; done'; true"
SECOND = 10**9


def shifted(seconds):
    return f"unshare -fT --boottime {seconds} --monotonic {seconds // 2}"


def uptime_ns(guest):
    return float(guest.read("/proc/uptime").split()[0]) * SECOND


@pytest.mark.parametrize("seconds", [100000, -8])
def test_a_daemon_in_a_time_namespace_records_on_the_kernels_clock(guest, tracectl, seconds):
    began_ns = uptime_ns(guest)
    guest.run(f'{shifted(seconds)} tracectl record --only --sample 99 -o t -- sh -c "{JOB}"')
    info = tracectl.json("info", guest.fetch("t"))
    assert began_ns <= info["start_ns"] < info["end_ns"] <= uptime_ns(guest) + SECOND / 100
    assert (info["event_counts"]["sched/sched_process_exec"], info["lost"]) == (8, 0)
    assert info["samples"] > 10

    # Its timer, and what /proc tells it of tasks that are older than the session.
    guest.run(f"{shifted(seconds)} tracectl record -d 2s -o t", timeout=30)
    trace = guest.fetch("t")
    info = tracectl.json("info", trace)
    assert 2 * SECOND <= info["end_ns"] - info["start_ns"] < 8 * SECOND
    threads = tracectl.json("report", "sched", trace)["threads"]
    assert threads and all(thread["pid"] for thread in threads)


def test_a_daemon_that_cannot_learn_its_offset_refuses_to_record(guest):
    result = guest.run(f"{shifted(1000)} unshare -m sh -c '"
                       "mount --bind /dev/null /proc/$$/timens_offsets && "
                       "exec tracedd --socket s --state-dir . --config /dev/null' & "
                       "until [ -S s ]; do sleep 0.1; done; "
                       "tracectl --socket s record -d 1s -o t", check=False)
    assert result.returncode == 1 and "time namespace" in result.stderr


@pytest.mark.parametrize("seconds", [100000, -8])
def test_spans_of_a_sender_in_a_time_namespace_keep_their_times(guest, tracectl, seconds):
    """The daemon is stopped for the second mark, whose sender has gone when it is read."""
    guest.start_daemon(sessions={})
    pid = guest.daemon_pid()
    guest.run(f"tracectl record -o t -- sh -c '"
              f"{shifted(seconds)} tracectl mark live -- sleep 1; kill -STOP {pid}; "
              f"{shifted(seconds)} tracectl mark gone -- sleep 1; kill -CONT {pid}'")
    trace = guest.fetch("t")
    info = tracectl.json("info", trace)
    assert (info["spans"], info["spans_dropped"]) == (2, 0)
    spans = tracectl.json("report", "spans", trace)["spans"]
    assert len(spans) == 2 and all(SECOND <= span["total_ns"] < 8 * SECOND for span in spans)


@pytest.fixture
def set_clock(guest):
    """Steps the guest's wall clock by so many seconds, and sets it right after the test."""
    steps = []

    def step(seconds):
        guest.run(["date", "-s", f"{seconds:+} seconds"])
        steps.append(seconds)
    yield step
    step(-sum(steps))


def mark(guest, name):
    """Gives what the clock showed just before and just after."""
    said = guest.run(f"date -Ins; tracectl mark {name}; date -Ins").stdout.replace(",", ".")
    return [datetime.datetime.fromisoformat(line) for line in said.split()]


def assert_marks(tracectl, trace, marks):
    """They are all that it has, and each is shown at the time that `date` gave."""
    printed = tracectl("print", trace, "--comm", "tracectl", env={"TZ": "UTC"}).stdout
    shown = {name: time for time, name in re.findall(r"(?m)^# \w+: (\S+) in .*: (\w+)", printed)}
    assert list(shown) == list(marks)
    for name, (first, last) in marks.items():
        time = datetime.time.fromisoformat(shown[name])
        days = {first.date(), last.date()}
        assert any(first <= datetime.datetime.combine(day, time, first.tzinfo) <= last
                   for day in days), name
    trace_processor.assert_clean(trace)


def steps_of(tracectl, trace):
    """In whole minutes."""
    return [round(step["by_ns"] / SECOND / 60)
            for step in tracectl.json("info", trace)["clock_steps"]]


def test_each_moment_keeps_its_time_through_steps_and_restarts(guest, tracectl, set_clock):
    guest.start_daemon(sessions={"flight": "[Session]\nPreset=sched,spans\nSchedSource=ftrace\n"})
    marks = {"first": mark(guest, "first")}
    set_clock(600)
    guest.tracectl("status")
    marks["ahead"] = mark(guest, "ahead")
    guest.systemctl("restart", "tracedd")
    set_clock(-7200)
    guest.tracectl("status")
    marks["behind"] = mark(guest, "behind")

    said = guest.tracectl("snapshot", "-o", "all").stderr
    assert "the clock was set forward" in said and "the clock was set forward" in guest.journal()
    trace = guest.fetch("all")
    assert_marks(tracectl, trace, marks)
    assert steps_of(tracectl, trace) == [10, -120]

    since, until = marks["first"][1], marks["behind"][0]
    guest.tracectl("snapshot", "--from", since.time(), "--to", until.time(), "-o", "part")
    assert_marks(tracectl, guest.fetch("part"), {"ahead": marks["ahead"]})
    by_new_clock = since + datetime.timedelta(seconds=600 - 7200)
    guest.tracectl("snapshot", "--from", by_new_clock.time(), "-o", "part")
    assert_marks(tracectl, guest.fetch("part"), {name: marks[name] for name in ("ahead", "behind")})
    notes = guest.tracectl("why", "--at", since.time(), "--json").json()["notes"]
    assert any("The clock was set back" in note for note in notes)

    # No daemon sees this one, since the next is not started until it is done.
    guest.run("mkdir /run/systemd/system/tracedd.service.d && "
              "printf '[Service]\\nExecStartPre=+date -s \"+3600 seconds\"\\n' "
              ">/run/systemd/system/tracedd.service.d/step.conf && "
              "systemctl daemon-reload && systemctl restart tracedd")
    marks["unseen"] = mark(guest, "unseen")
    guest.tracectl("snapshot", "-o", "all")
    guest.run(["date", "-s", "-3600 seconds"])
    trace = guest.fetch("all")
    assert_marks(tracectl, trace, marks)
    assert steps_of(tracectl, trace) == [10, -120, 60]
    assert "at some moment after it showed" in tracectl("info", trace).stdout


def test_streams_and_rotated_files_follow_the_clock(guest, tracectl, set_clock):
    guest.start_daemon(sessions={})
    guest.tracectl("start", "turning", "--preset", "spans", "--rotate-time", "2s")
    guest.run("systemd-run -q --unit stream tracectl record --preset spans -o /scratch/stream")
    guest.wait_for(lambda: guest.glob("/scratch/stream"), "the recording")
    marks = {"first": mark(guest, "first")}
    for name, seconds in ("behind", -600), ("ahead", 1800):
        set_clock(seconds)
        marks[name] = mark(guest, name)
    guest.systemctl("stop", "stream")
    guest.tracectl("snapshot", "turning", "--last", "1h", "-o", "joined")
    guest.tracectl("stop", "turning")
    saved = guest.tracectl("list", "--json").json()["traces"]
    assert sum(round((one["end_realtime_ns"] - one["start_realtime_ns"]) / SECOND / 600)
               for one in saved) == 2
    guest.tracectl("merge", *(one["path"] for one in saved), "-o", "merged")

    for name in "stream", "joined", "merged":
        trace = guest.fetch(name)
        assert_marks(tracectl, trace, marks)
        assert steps_of(tracectl, trace) == [-10, 30]


def test_a_logged_stall_has_the_time_at_which_it_began(guest, set_clock):
    log = "/var/lib/tracedd/stalls.d/stalls.jsonl"
    guest.start_daemon()
    guest.run("systemd-run -q --unit job flock /run/lock/f sh -c 'touch /scratch/held; sleep 1d'")
    guest.wait_for(lambda: guest.glob("/scratch/held"), "the lock")
    before = float(guest.run("date +%s.%N; systemd-run -q --unit mailer flock /run/lock/f true; "
                             "until grep -q -e '->' /proc/locks; do sleep 0.1; done").stdout)
    set_clock(-7200)

    def find():
        rows = map(json.loads, guest.read(log).splitlines() if guest.glob(log) else [])
        return next((row for row in rows if (row["unit"], row["mechanism"]) ==
                     ("mailer.service", "file-lock")), None)
    row = guest.wait_for(find, "the row", timeout=120)
    began = datetime.datetime.fromisoformat(row["start"])
    assert 0 <= began.timestamp() - before < 600

    listed = guest.tracectl("stalls", "--from", "-20min", "--unit", "mailer")
    assert f"{began:%T}" in listed.stdout and "the clock was set back" in listed.stderr
    for at in began, began - datetime.timedelta(hours=2):
        why = guest.tracectl("why", "--unit", "mailer", "--at", f"{at:%T}", "--json").json()
        assert why["mechanism"] == "file-lock"
