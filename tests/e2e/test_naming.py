"""The names of generated code, and traces that carry their names with them."""

import contextlib
import fcntl
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from lib.process import TIMEOUT_S, run, wait_for
from lib.stacks import folded, weight_with

pytestmark = pytest.mark.usefixtures("root")

SAMPLED = ("--only", "--preset", "none", "--sample", 999)
# Its own pids, and a /tmp that holds the program and that ends with it.
IN_CONTAINER = ("exec unshare --pid --mount --fork --kill-child sh -c "
                "'mount -t tmpfs none /tmp; cat <&3 >/tmp/app; chmod +x /tmp/app; cd /tmp; "
                "exec ./app {}' 3<{}")


def share(stacks, name):
    return weight_with(stacks, name) / sum(stacks.values())


def test_a_jitdump_names_an_address_by_its_time(tracectl, workload, tmp_path):
    tracectl("record", *SAMPLED, "-o", "t.pftrace", "--", workload("runtime"), "dump", 0.3)
    next(tmp_path.glob("jit-*.dump")).unlink()
    found = folded(tracectl, "t.pftrace")
    assert 0.35 < share(found, "first") < 0.65 and 0.35 < share(found, "second") < 0.65

    info = tracectl.json("info", "t.pftrace")
    early = f"+{(info['end_ns'] - info['start_ns']) // 8000}us"
    assert "second" not in tracectl("report", "profile", "t.pftrace", "--to", early).stdout


@pytest.fixture
def left_map(tracectl, workload, tmp_path):
    """The map of a process whose trace, having gone down a pipe, has no names in it."""
    recording = tracectl.spawn("record", *SAMPLED, "-o", "-", "--", workload("runtime"), "map", 0.2)
    trace, said = recording.communicate()
    (tmp_path / "t.pftrace").write_bytes(trace)
    path = Path(f"/tmp/perf-{int(re.search(rb'([0-9]+) 0x', said)[1])}.map")
    yield path
    path.unlink()


def move_behind_link(path, folder):
    path.symlink_to(shutil.move(path, folder))


@pytest.mark.parametrize("spoil, fault", [
    (lambda path, _: os.utime(path, (0, 0)), "is older than the process"),
    (lambda path, _: os.chown(path, 4321, 4321), "belongs to another user"),
    (move_behind_link, "is not a regular file")], ids=["stale", "foreign", "link"])
def test_a_map_that_may_be_another_s_is_not_used(tracectl, left_map, tmp_path, spoil, fault):
    assert share(folded(tracectl, "t.pftrace"), "first") > 0.7
    spoil(left_map, tmp_path)
    report = tracectl("report", "profile", "t.pftrace")
    assert "first" not in report.stdout and fault in report.stderr


@pytest.mark.parametrize("program, flag", [("node", "--perf-basic-prof"),
                                           ("java", "-XX:+DumpPerfMapAtExit")])
def test_a_runtime_without_names_is_told_its_flag(tracectl, workload, tmp_path, program, flag):
    path = shutil.copy(workload("runtime"), tmp_path / program)
    tracectl("record", *SAMPLED, "-o", "t.pftrace", "--", path, "none", 0.1)
    report = tracectl("report", "profile", "t.pftrace")
    assert "[jit]" in report.stdout and report.stderr.count(flag) == 1


def test_a_symbolized_trace_misses_no_binary(tracectl, workload, tmp_path):
    """Not even one that has no symbol for some of its frames."""
    folder = tmp_path / "deployed"
    folder.mkdir()
    run("strip", "-o", folder / "app", workload("call_tree"))
    for library in re.findall(r"=> (/\S+)", run("ldd", folder / "app").stdout):
        shutil.copy(library, folder)
    tracectl("record", *SAMPLED, "--stacks", "dwarf", "-o", "t.pftrace", "--",
             "env", f"LD_LIBRARY_PATH={folder}", folder / "app", 0.2)
    tracectl("symbolize", "t.pftrace", "-o", "named.pftrace")
    before = tracectl("report", "profile", "t.pftrace").stdout
    shutil.rmtree(folder)

    assert "cannot read" in tracectl("report", "profile", "t.pftrace").stderr
    after = tracectl("report", "profile", "named.pftrace")
    assert (after.stdout, after.stderr) == (before, "") and "app+0x" in before


@contextlib.contextmanager
def contained(daemon, workload, arguments, *options):
    """Runs the runtime under the session x, and gives its shell and its code's address."""
    command = IN_CONTAINER.format(arguments, workload("runtime"))
    with subprocess.Popen(["sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          start_new_session=True) as shell:
        try:
            daemon.tracectl("start", "x", "--pid", shell.pid, "--preset", "sched,stalls",
                            "--after", 0, "--compress", "none", *options)
            print(command, file=shell.stdin, flush=True)
            yield shell, int(shell.stdout.readline().split()[1], 16)
        finally:
            if shell.poll() is None:
                os.killpg(shell.pid, signal.SIGKILL)


def count_named(daemon):
    return int(re.search(r"^tracedd_traces_named_total (\d+)",
                         daemon.tracectl("metrics").stdout, re.M)[1])


def varint(number):
    low, rest = number & 0x7f, number >> 7
    return bytes([low | 0x80]) + varint(rest) if rest else bytes([low])


@pytest.mark.parametrize("kind", ["map", "dump"])
def test_a_saved_trace_outlives_its_container(daemon, tracectl, workload, kind):
    def snapshot_has_names():
        daemon.tracectl("snapshot", "x", "-o", "now.pftrace")
        text = daemon.tracectl("report", "profile", "now.pftrace", check=False).stdout
        return "first" in text and "main" in text

    with contained(daemon, workload, f"{kind} 600") as (_, address):
        wait_for(snapshot_has_names, "names from the daemon")
        daemon.tracectl("trigger", "x")
        wait_for(lambda: count_named(daemon), "the names in the saved trace")

    saved, = daemon.state_dir.glob("x/*.pftrace")
    report = tracectl("report", "profile", saved)
    assert "first" in report.stdout and "main" in report.stdout and report.stderr == ""
    content = saved.read_bytes()
    for form in varint(address >> 14), address.to_bytes(8, "little")[1:], b"%x" % (address >> 12):
        assert form not in content


def test_a_stalled_process_is_named_after_its_container_has_gone(stopped_daemon, workload):
    daemon = stopped_daemon
    daemon.configure("[Daemon]\nStallCpuPercent=100\n")
    daemon.start()

    def held_map():
        with contextlib.suppress(FileNotFoundError):
            return next((link for link in Path(f"/proc/{daemon.pid}/fd").iterdir()
                         if "perf-1.map" in os.readlink(link)), None)

    # The container has the program as its descriptor 3, wherever that lies.
    with open(workload("runtime")) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with contained(daemon, workload, "map 1 /proc/self/fd/3", "--trigger",
                       "stall:1s") as (shell, address):
            wait_for(lambda: "file-lock" in daemon.tracectl("stalls").stdout, "the stall's row")
            wait_for(held_map, "the hold on its map")
            fcntl.flock(lock, fcntl.LOCK_UN)
            assert shell.wait(TIMEOUT_S) == 0

    daemon.tracectl("snapshot", "x", "-o", "after.pftrace")
    assert share(folded(daemon.tracectl, "after.pftrace"), "first") > 0.5

    # As a container does that restarts in place.
    held_map().write_text(f"{address - 16:x} 1000 successor\n")
    daemon.tracectl("snapshot", "x", "-o", "rewritten.pftrace")
    assert share(folded(daemon.tracectl, "rewritten.pftrace"), "successor") == 0


def test_a_trace_that_was_saved_on_the_way_out_is_named_by_the_next_daemon(daemon, tracectl,
                                                                           workload, tmp_path):
    program = shutil.copy(workload("call_tree"), tmp_path / "app")
    with subprocess.Popen([program, "600"]) as process:
        try:
            daemon.tracectl("start", "x", "--pid", process.pid, "--sample", 999)
            wait_for(lambda: daemon.tracectl.json("snapshot", "x", "-o", "t.pftrace")["samples"])
            assert daemon.stop() == 0
        finally:
            process.kill()
    daemon.start()
    wait_for(lambda: count_named(daemon), "the names")
    os.unlink(program)
    saved, = daemon.state_dir.glob("x/*.pftrace")
    assert weight_with(folded(tracectl, saved), "spin") > 0
