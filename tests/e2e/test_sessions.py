"""Named sessions on this kernel, each narrowed to a process of the test's own."""

import contextlib
import errno
import os
import signal
import subprocess
import time

import pytest

from lib import trace_processor
from lib.markers import FOREVER, assert_unbroken, numbers_in, session
from lib.process import TIMEOUT_S, run, wait_for


@pytest.fixture
def sleeper():
    with subprocess.Popen(["sleep", "1000"]) as process:
        yield process
        process.kill()


@pytest.fixture
def start(daemon, sleeper):
    """Starts a session of markers, which no pid filter applies to, and returns its marker path."""
    def start_session(name, *options):
        daemon.tracectl("start", name, "--preset", "markers", "-p", sleeper.pid, *options)
        return session(daemon.tracectl, name)["marker_path"]
    return start_session


def saved(daemon, name):
    return sorted((daemon.state_dir / name).glob("*.pftrace"))


@pytest.mark.threaded
def test_one_event_on_a_quiet_cpu_is_seen_and_is_in_what_follows(daemon, start, workload):
    marker = start("quiet")
    run(workload("markers"), 0, 1, marker)
    wait_for(lambda: session(daemon.tracectl, "quiet")["events"] == 1, "the timer")

    run(workload("markers"), 0, 1, marker)
    daemon.tracectl("snapshot", "quiet", "-o", "snapshot.pftrace")
    run(workload("markers"), 0, 1, marker)
    daemon.tracectl("stop", "quiet", "-o", "stop.pftrace")
    assert numbers_in(daemon.tracectl, "snapshot.pftrace") == [0, 0]
    assert numbers_in(daemon.tracectl, "stop.pftrace") == [0, 0, 0]
    assert not os.path.exists(marker)


@pytest.mark.parametrize("refusal", [errno.EPERM, errno.ENOSYS], ids=errno.errorcode.get)
def test_without_io_uring_epoll_records_the_same(stopped_daemon, sleeper, workload, refusal):
    tracectl = stopped_daemon.start(wrapper=[workload("without_io_uring"), str(refusal)]).tracectl
    tracectl("start", "s", "--preset", "markers", "-p", sleeper.pid)
    assert tracectl.json("status")["drain"] == "epoll"
    # Enough to pass the watermark, too few to fill the buffer.
    run(workload("markers"), 0, 60000, session(tracectl, "s")["marker_path"])
    tracectl("stop", "s", "-o", "t.pftrace")
    assert_unbroken(numbers_in(tracectl, "t.pftrace"), 0, 60000)


def test_the_buffer_size_that_the_kernel_granted_is_reported(daemon, start):
    instance = os.path.dirname(start("sized", "--buffer-per-cpu", "8M"))
    with open(f"{instance}/buffer_size_kb") as file:
        granted = int(file.read()) * 1024
    assert session(daemon.tracectl, "sized")["buffer_per_cpu_bytes"] == granted >= 8 << 20


@pytest.mark.threaded
def test_a_snapshot_joins_the_spool_and_the_ring(daemon, start, workload, tmp_path):
    marker = start("long", "--ring", "128K", "--rotate-size", "128K", "--compress", "none")
    with subprocess.Popen([workload("markers"), "50", str(FOREVER), marker],
                          stdout=subprocess.PIPE) as writer:
        wait_for(lambda: len(saved(daemon, "long")) >= 3, "three files")
        writer.terminate()
        count = int(writer.stdout.read())

    daemon.tracectl("snapshot", "long", "-o", "ring.pftrace")
    assert numbers_in(daemon.tracectl, "ring.pftrace")[:1] != [0]
    result = daemon.tracectl("snapshot", "long", "--last", "1h", "-o", "all.pftrace")
    assert "shorter than what was asked" in result.stderr
    assert_unbroken(numbers_in(daemon.tracectl, "all.pftrace"), 0, count)
    trace_processor.assert_clean(tmp_path / "all.pftrace")

    middle = saved(daemon, "long")[1]
    missing = set(numbers_in(daemon.tracectl, middle))
    middle.unlink()
    result = daemon.tracectl("snapshot", "long", "--last", "1h", "-o", "holed.pftrace")
    assert "marked as gaps" in result.stderr
    assert set(range(count)) - set(numbers_in(daemon.tracectl, "holed.pftrace")) <= missing
    assert len(daemon.tracectl.json("info", "holed.pftrace")["gaps"]) == 1


def test_a_snapshot_holds_exactly_the_range_that_was_asked(daemon, start, workload):
    run(workload("markers"), 200, 2000, start("exact"))
    daemon.tracectl("snapshot", "exact", "-o", "all.pftrace")
    begin_ns = daemon.tracectl.json("info", "all.pftrace")["start_ns"]
    times = [event["ts"] - begin_ns for event in daemon.tracectl.events("all.pftrace")]

    daemon.tracectl("snapshot", "exact", "--from", f"+{times[500]}ns", "--to", f"+{times[1500]}ns",
                    "-o", "part.pftrace")
    assert_unbroken(numbers_in(daemon.tracectl, "part.pftrace"), 500, 1500)


def test_the_oldest_files_go_when_the_quota_is_reached(daemon, start, workload):
    marker = start("kept", "--rotate-size", "64K", "--keep-size", "400K", "--compress", "none")
    seen = set()
    while len(seen) < 4:
        run(workload("markers"), 0, 2000, marker)
        seen |= wait_for(lambda: set(saved(daemon, "kept")) - seen, "another file")
    daemon.tracectl("stop", "kept")

    kept = saved(daemon, "kept")
    assert min(seen) not in kept and max(seen) in kept
    assert sum(path.stat().st_size for path in kept) <= 400 * 1024
    listed = [entry["path"] for entry in daemon.tracectl.json("list")["traces"]]
    assert listed == list(map(str, kept))


def test_a_trace_from_before_the_clock_was_set_back_goes_first(daemon, start):
    postdated = daemon.state_dir / "s/20990101-000000.000Z-stop.pftrace"
    start("s")
    daemon.tracectl("stop", "s")
    [recent] = saved(daemon, "s")
    postdated.write_bytes(bytes(2**20 - recent.stat().st_size))
    os.utime(postdated, (2**32, 2**32))

    start("s", "--keep-size", "1M")
    daemon.tracectl("stop", "s")
    assert recent.exists() and not postdated.exists()


def test_a_stop_that_cannot_write_keeps_the_history(daemon, start, workload):
    run(workload("markers"), 0, 10, start("precious"))
    with open("/dev/full", "wb") as full:
        result = daemon.tracectl("stop", "precious", "-o", "-", stdout=full, check=False)
    assert result.returncode == 1
    assert "No space left" in result.stderr and "keeps its history" in result.stderr

    daemon.tracectl("stop", "precious")
    [entry] = daemon.tracectl.json("list", "precious")["traces"]
    daemon.tracectl("fetch", entry["id"], "-o", "t.pftrace")
    assert_unbroken(numbers_in(daemon.tracectl, "t.pftrace"), 0, 10)


@pytest.mark.threaded
def test_a_reader_that_crawls_ends_only_its_own_recording(daemon, start, sleeper, workload):
    client = daemon.tracectl.spawn("record", "--preset", "none", "-p", sleeper.pid, "--compress",
                                   "none", "-o", "-")
    [status] = wait_for(lambda: daemon.tracectl.json("status")["sessions"])
    start("other")
    with open(status["marker_path"], "wb", buffering=0) as marker, contextlib.suppress(OSError):
        deadline = time.monotonic() + TIMEOUT_S
        while client.poll() is None and time.monotonic() < deadline:
            for _ in range(500):
                marker.write(b"x" * 900)
            os.read(client.stdout.fileno(), 512)
    client.stdout.close()
    assert client.wait(60) == 1 and b"64 MiB behind" in client.stderr.read()
    assert [status["name"] for status in daemon.tracectl.json("status")["sessions"]] == ["other"]


def test_a_limit_on_file_size_is_a_failure_and_not_a_loss(root, tracectl):
    result = run("prlimit", "--fsize=20000", *tracectl.argv, "record", "--only", "--compress",
                 "none", "-o", "/dev/null", "--", "sh", "-c",
                 "for i in $(seq 200); do /bin/true; done", check=False)
    assert result.returncode == 125 and "File too large" in result.stderr


def test_a_session_with_a_duration_saves_itself(daemon, start):
    start("brief", "-d", "2s")
    [path] = wait_for(lambda: saved(daemon, "brief"), "the saved trace")
    info = daemon.tracectl.json("info", path)
    assert info["end_ns"] - info["start_ns"] >= 2e9
    assert daemon.tracectl.json("status")["sessions"] == []


def test_an_open_marker_delays_the_removal_of_the_instance(daemon, start):
    marker = start("held")
    with open(marker, "w"):
        daemon.tracectl("stop", "held", "--discard")
        wait_for(lambda: "will be removed later" in daemon.log(), "the warning")
    wait_for(lambda: not os.path.exists(marker), "the instance to go")


@pytest.mark.parametrize("options, words", [
    (["-e", "sched/sched_swich"], "did you mean sched/sched_switch"),
    (["-e", "sched_switch", "--filter", "nonesuch == 1"], "Field not found"),
    (["--cpus", "1000"], "there is no CPU 1000"),
    (["--ring", "2G"], "MemoryBudget="),
    (["-p", "4194303"], "there is no process 4194303"),
])
def test_a_refusal_names_the_cause(daemon, sleeper, options, words):
    result = daemon.tracectl("start", "refused", "-p", sleeper.pid, *options, check=False)
    assert result.returncode == 1 and words in result.stderr
    status = daemon.tracectl.json("status")
    assert status["sessions"] == [] and status["memory_used_bytes"] == 0


def test_cpus_and_filters_narrow_all_but_the_lifetime_events(daemon):
    first, last = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    if first == last:
        pytest.skip("needs two CPUs")
    daemon.tracectl("record", "--only", "--cpus", last, "-e", "sched_switch", "--filter",
                    'prev_comm == "sleep"', "-o", "t.pftrace", "--", "sh", "-c",
                    f"taskset -c {first} sleep 0.01; taskset -c {last} sleep 0.01")
    events = daemon.tracectl.events("t.pftrace")
    assert {(event["cpu"], event["fields"]["prev_comm"]) for event in events
            if event["event"] == "sched/sched_switch"} == {(last, "sleep")}
    assert {event["cpu"] for event in events if event["event"] == "task/task_rename" and
            event["fields"]["newcomm"] == "sleep"} == {first, last}


@pytest.mark.threaded
def test_a_stopping_daemon_finishes_its_files(daemon, start, sleeper, workload):
    run(workload("markers"), 0, 10, start("files", "--rotate-time", "1h"))
    client = daemon.tracectl.spawn("record", "-p", sleeper.pid, "-o", "t.pftrace")
    wait_for(lambda: len(daemon.tracectl.json("status")["sessions"]) == 2)
    assert daemon.stop(signal.SIGTERM) == 0

    assert b"ended early" in client.communicate()[1]
    assert not daemon.tracectl.json("info", "t.pftrace")["truncated"]
    [path] = saved(daemon, "files")
    assert_unbroken(numbers_in(daemon.tracectl, path), 0, 10)
