"""Applications' spans, from the documented ways of sending to what Perfetto and we read back."""

import datetime
import os
import re
import shlex
import subprocess
import sys
import time

import pytest

from lib import trace_processor
from lib.markers import session
from lib.paths import SOURCE, TRACECTL
from lib.process import run, wait_for

SLICES = """
    select slice.name, category, dur, depth, thread.name as thread, thread.tid,
           extract_arg(slice.arg_set_id, 'debug.id') as id,
           extract_arg(slice.arg_set_id, 'debug.version') as version,
           extract_arg(slice.arg_set_id, 'debug.unfinished') as unfinished
    from slice left join thread_track on track_id = thread_track.id left join thread using (utid)
    order by ts"""


def example(language):
    page = (SOURCE / "docs/spans.md").read_text()
    return re.search(rf"```{language}\n(.*?)```", page, re.DOTALL)[1]


def providers(tracectl, trace):
    return {(row["name"], row["version"]): row["spans"]
            for row in tracectl.json("info", trace)["span_providers"]}


def slices(trace):
    trace_processor.assert_clean(trace)
    return trace_processor.query(trace, SLICES)


@pytest.fixture
def shell(daemon):
    """Runs a line in a shell of ours, and waits for it. `shell.pid` is for --pid."""
    def run_line(line):
        process.stdin.write(f"{line}\necho\n".encode())
        process.stdout.readline()

    environment = os.environ | {"TRACEDD_SOCKET": str(daemon.socket),
                                "PATH": f"{TRACECTL.parent}:{os.environ['PATH']}"}
    with subprocess.Popen(["sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
                          env=environment, cwd=daemon.tracectl.cwd) as process:
        run_line.pid = process.pid
        yield run_line


@pytest.mark.parametrize("compiler", ["cc -std=gnu99", "c++ -x c++", None])
def test_the_documented_programs_work_with_and_without_a_daemon(root, tracectl, tmp_path, compiler):
    program = [sys.executable, "-c", example("python")]
    if compiler:
        (tmp_path / "shop.c").write_text(example("c"))
        run(*compiler.split(), "-O2", "-Wall", "-Wextra", "-Wpedantic", "-Werror",
            "-I", SOURCE / "include", tmp_path / "shop.c", "-o", tmp_path / "shop")
        program = [tmp_path / "shop"]

    run(*program, env={"TRACEDD_SPANS_SOCKET": str(tmp_path / "nobody")})
    tracectl("record", "--only", "-o", "t", "--", *program)
    assert list(providers(tracectl, "t")) == [("shop", "3")]
    [span] = slices(tmp_path / "t")
    assert (span["name"], span["category"], span["id"], span["version"]) == \
        ("checkout", "shop", "order-17", "3")
    assert span["dur"] >= 20e6 and span["tid"]


def test_the_header_is_shared_by_files_and_survives_fork(daemon, tracectl, tmp_path):
    (tmp_path / "a.c").write_text("""
        #include <sys/wait.h>
        #include <tracedd.h>
        void inner(const struct tracedd_provider *provider);
        int main(void) {
            static const struct tracedd_provider parent = {"parent", "1"}, child = {"child", "2"};
            for (int i = 0; i < 100; i++) {
                tracedd_begin(&parent, "two\\nlines", "a b,c");
                inner(&parent);
                tracedd_end();
                if (i % 25 == 24)
                    while (tracedd_flush() == -EAGAIN)
                        usleep(1000);
            }
            tracedd_instant(&parent, "held back");
            const struct tracedd_provider *who = fork() ? &parent : &child;
            inner(who);
            while (tracedd_flush() == -EAGAIN)
                usleep(1000);
            wait(NULL);
        }""")
    (tmp_path / "b.c").write_text("""
        #include <tracedd.h>
        void inner(const struct tracedd_provider *provider) {
            tracedd_begin(provider, "inner", NULL);
            tracedd_end();
        }""")
    run("cc", "-O1", "-Wall", "-Werror", "-I", SOURCE / "include", "a.c", "b.c", cwd=tmp_path)
    daemon.tracectl("record", "--only", "-o", "t", "--", "./a.out")
    assert providers(tracectl, "t") == {("parent", "1"): 202, ("child", "2"): 1}
    assert {(row["name"], row["id"], row["depth"]) for row in slices(tmp_path / "t")[:200]} == \
        {("two_lines", "a_b_c", 0), ("inner", None, 1)}


def test_the_documented_marks_work(daemon, tmp_path):
    daemon.tracectl("record", "--only", "-o", "t", "--", "sh", "-ec", example("sh"),
                    env={"PATH": f"{TRACECTL.parent}:{os.environ['PATH']}"})
    deploy, backup = slices(tmp_path / "t")
    assert (deploy["name"], deploy["dur"], deploy["thread"]) == ("deploy v42", 0, "tracectl")
    assert (backup["name"], backup["id"]) == ("backup", "7") and backup["dur"] >= 100e6


def test_mark_runs_its_command_without_a_daemon(tracectl):
    nobody = ("--socket", "nobody.sock")
    result = tracectl(*nobody, "mark", "x", "--", "sh", "-c", "echo ran; exit 4", check=False)
    assert (result.returncode, result.stdout, result.stderr) == (4, "ran\n", "")
    assert tracectl.json("mark", "x", *nobody) == {"sent": False}


def test_spans_are_on_their_threads_beside_system_calls(daemon, tracectl, workload, tmp_path):
    daemon.tracectl("record", "--only", "--preset", "sched,spans,syscalls", "-o", "t", "--",
                    workload("span_server"), "steady", 10)
    trace = tmp_path / "t"
    assert providers(tracectl, trace) == {("shop", "3"): 1 + 3 * (1 + 10 * 4)}

    rows = [row for row in slices(trace) if row["category"] == "shop"]
    requests = [row for row in rows if row["name"] == "request"]
    assert len(requests) == 30
    assert all(row["id"].startswith(row["thread"]) and row["depth"] == 1 for row in requests)
    assert {row["depth"] for row in rows if row["name"] == "wait"} == {2}
    assert trace_processor.scalar(trace, """
        select count(*) from slice join process_track on track_id = process_track.id
        where slice.name = 'query' and dur >= 1e7""") == 30
    assert trace_processor.scalar(trace, """
        select sum(value) from counter join process_counter_track t on track_id = t.id
        where name = 'worker-b'""") == sum(range(10))
    assert trace_processor.scalar(
        trace, "select count(*) from thread where name like 'worker-%'") == 3


def test_a_narrowed_session_gets_no_other_process_spans(daemon, tracectl, shell):
    daemon.tracectl("start", "a", "--pid", shell.pid)
    daemon.tracectl("start", "b", "--pid", shell.pid, "--preset", "sched")
    shell("tracectl mark --provider inside x")
    daemon.tracectl("mark", "--provider", "outside", "x")
    for name in "ab":
        daemon.tracectl("stop", name, "-o", name)
    assert providers(tracectl, "a") == {("inside", ""): 1}
    assert providers(tracectl, "b") == {}


def test_an_open_span_fires_its_rule_and_is_in_each_file_once(daemon, tracectl, shell, tmp_path):
    daemon.tracectl("start", "a", "--pid", shell.pid, "--trigger", "span:stu*:300ms",
                    "--preset", "sched", "--after", "0", "--cooldown", "0")
    os.mkfifo(tmp_path / "gate")
    shell("tracectl mark stuck --id 9 -- cat gate &")
    try:
        [saved] = wait_for(lambda: daemon.tracectl.json("list")["traces"])
        daemon.tracectl("snapshot", "a", "-o", "open")
    finally:
        (tmp_path / "gate").write_text("")
    shell("wait")
    daemon.tracectl("stop", "a", "-o", "closed")

    assert [firing["span_id"] for firing in saved["firings"]] == ["9"]
    assert len(daemon.tracectl.json("list")["traces"]) == 1
    for trace, unfinished in (saved["path"], 1), ("open", 1), ("closed", None):
        [span] = [row for row in slices(tmp_path / trace) if row["name"] == "stuck"]
        assert span["unfinished"] == unfinished and span["dur"] >= 300e6


@pytest.mark.threaded
def test_no_cut_leaves_half_a_span(daemon, tracectl, workload, tmp_path):
    daemon.tracectl("record", "--only", "-o", "t", "--", workload("span_server"), "steady", 10)
    tracectl("cut", "t", "--to", "-55ms", "-o", "early")
    tracectl("cut", "t", "--from", "-55ms", "-o", "late")
    counts = [providers(tracectl, name)["shop", "3"] for name in ("t", "early", "late")]
    assert counts[0] == counts[1] + counts[2]
    for name in "early", "late":
        assert all(row["dur"] >= 0 for row in slices(tmp_path / name))


def test_a_snapshot_has_what_came_too_late_for_its_rotated_file(daemon, tracectl, shell, workload):
    daemon.tracectl("start", "a", "--pid", shell.pid, "--preset", "markers,spans", "--ring", "64K",
                    "--rotate-size", "128K", "--compress", "none")
    marker = session(daemon.tracectl, "a")["marker_path"]
    early_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    early = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(milliseconds=5)

    def rotate():
        n_files = len(daemon.tracectl.json("list")["traces"])
        run(workload("markers"), 0, 10_000, marker)
        wait_for(lambda: len(daemon.tracectl.json("list")["traces"]) > n_files, "a rotation")

    def report_afterwards(provider):
        text = f"provider {provider}\nstart,id=1,ts={early_ns} job\nfinish,id=1,ts=+1 job"
        shell(shlex.join([sys.executable, "-c", f"""if True:
            import socket
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(
                {text.encode()}, "{daemon.socket.parent}/spans.sock")"""]))

    rotate()
    report_afterwards("in a later file")
    rotate()
    rotate()
    report_afterwards("in no file")
    for range_ in ["--last", "1h"], ["--from", "-1h", "--to", early.isoformat()]:
        daemon.tracectl("snapshot", "a", *range_, "-o", "t")
        assert providers(tracectl, "t") == {("in a later file", ""): 1, ("in no file", ""): 1}


def test_drops_are_counted_and_are_not_lost_events(stopped_daemon, tracectl, tmp_path):
    stopped_daemon.configure("[Daemon]\nSpanRate=4\n")
    sender = """if True:
        import os, socket
        sender = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        for text in [b"\\xff\\0 nonsense\\ninstant good"] + [b"instant flood"] * 100:
            sender.sendto(text, os.environ["TRACEDD_SPANS_SOCKET"])"""
    result = stopped_daemon.start().tracectl("record", "--only", "--strict", "-o", "t", "--",
                                             sys.executable, "-c", sender)
    info = tracectl.json("info", "t")
    n_kept = sum(providers(tracectl, "t").values())
    assert "spans were dropped" in result.stderr
    assert (info["lost"], n_kept + info["spans_dropped"]) == (0, 102)
    assert 1 <= n_kept < 50
    assert {"good", "spans dropped"} <= {row["name"] for row in slices(tmp_path / "t")}


def test_a_span_that_is_dated_before_the_session_counts_as_dropped(daemon, tracectl):
    send = ("import socket, sys, time; ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME); "
            "socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto("
            "b'instant,ts=%d old\\ninstant new' % (ns - 20 * 10**9), sys.argv[1])")
    result = daemon.tracectl("record", "--only", "-o", "t", "--", sys.executable, "-c", send,
                             daemon.folder / "spans.sock")
    info = tracectl.json("info", "t")
    assert (info["span_providers"][0]["spans"], info["spans_dropped"]) == (1, 1)
    assert "dated before the session" in result.stderr
