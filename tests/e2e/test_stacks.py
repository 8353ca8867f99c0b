"""Sampling and unwinding, of processes that the test starts."""

import contextlib
import math
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from lib import trace_processor
from lib.process import run, wait_for
from lib.stacks import CALL_TREE, counters, folded, share_in_call_tree, weight_with

pytestmark = pytest.mark.usefixtures("root")

FRAMES = {"fp": ("-O2",), "dwarf": ("-O2", "-fomit-frame-pointer")}
LAYOUTS = {
    "pie-ld": ("-fPIE", "-pie", "-fuse-ld=bfd"),
    "fixed-ld": ("-fno-PIE", "-no-pie", "-fuse-ld=bfd"),
    "pie-lld": ("-fPIE", "-pie", "-fuse-ld=lld"),
    "fixed-lld": ("-fno-PIE", "-no-pie", "-fuse-ld=lld"),
}


def record(tracectl, *arguments, hz=1999):
    options, command = arguments[:arguments.index("--")], arguments[arguments.index("--"):]
    result = tracectl("record", "--only", "--preset", "none", "--sample", hz, *options,
                      "-o", "t.pftrace", *command)
    return tracectl.cwd / "t.pftrace", result.stdout


@contextlib.contextmanager
def running(*argv):
    with subprocess.Popen(argv) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("stacks", FRAMES)
def test_stacks_are_whole_and_right(tracectl, workload, tmp_path, stacks):
    if not shutil.which("ld.lld"):
        pytest.skip("lld is not installed")
    for name, flags in LAYOUTS.items():
        shutil.copy(workload("call_tree", *FRAMES[stacks], *flags), tmp_path / name)
    trace, _ = record(tracectl, "--stacks", stacks, "--", "sh", "-c",
                      "; ".join(f"./{name} 0.2" for name in LAYOUTS))

    for name in LAYOUTS:
        found = folded(tracectl, trace, "--comm", name)
        assert sum(found.values()) > 100
        # The C library has no frame pointers, so those stacks are whole from main on.
        share = share_in_call_tree(found, "_start;" if stacks == "dwarf" else "")
        print(f"{stacks} {name}: {share:.1%} of {sum(found.values())} whole and right")
        assert share >= 0.95, found

    trace_processor.assert_clean(trace)
    if trace_processor.available():
        assert trace_processor.scalar(
            trace, "select count(*) from perf_sample where callsite_id is not null"
        ) == tracectl.json("info", trace)["samples"]


@pytest.mark.parametrize("stacks", FRAMES)
def test_shares_agree_with_perf(tracectl, workload, tmp_path, stacks):
    if not shutil.which("perf"):
        pytest.skip("perf is not installed")
    program = workload("call_tree", *FRAMES[stacks])
    trace, _ = record(tracectl, "--stacks", stacks, "--", program, "0.4")
    ours = tracectl.json("report", "profile", trace)
    run("perf", "record", "-N", "-B", "-e", "cpu-clock", "-F", 1999, "--call-graph", stacks,
        "-o", tmp_path / "perf.data", program, "0.4")
    theirs = run("perf", "report", "-i", tmp_path / "perf.data", "--stdio", "--children",
                 "--no-inline", "-g", "none", "--sort", "symbol").stdout

    n_theirs = int(re.search(r"# Samples: (\d+) ", theirs)[1])
    children = {row["function"]: row["children_percent"] / 100 for row in ours["functions"]}
    for function in "left", "right", "deep":
        share = float(re.search(rf"([\d.]+)% .*\[\.\] {function}\b", theirs)[1]) / 100
        error = math.sqrt(share * (1 - share) * (1 / ours["samples"] + 1 / n_theirs))
        print(f"{stacks} {function}: {children[function]:.1%}, perf {share:.1%} +- {error:.1%}")
        assert abs(children[function] - share) < 4 * error


def test_a_library_that_takes_the_place_of_another_has_its_own_names(tracectl, workload):
    plugins = [workload("call_tree", "-shared", "-fPIC", f"-DSPIN=spin_{x}") for x in "ab"]
    trace, output = record(tracectl, "--stacks", "dwarf", "--", workload("changing_code"),
                           "plugins", *plugins)
    assert len(set(output.split())) == 1, "the test needs both at one address"
    found = folded(tracectl, trace)
    for name in "spin_a", "spin_b":
        assert 0.3 < weight_with(found, name) / sum(found.values()) < 0.7


@pytest.mark.threaded
def test_exec_replaces_the_mappings_and_fork_inherits_them(tracectl, workload):
    first, second = (workload("call_tree", "-no-pie", f"-DSPIN=spin_{x}") for x in "ab")
    loop = "i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done"
    trace, _ = record(tracectl, "--", "sh", "-c", f"{first} 0.1; ({loop}); exec {second} 0.1")
    report = tracectl.json("report", "profile", trace, "--by", "thread")
    pids = {row["function"]: row["pid"] for row in report["functions"]}
    assert pids["spin_a"] != pids["spin_b"]
    unknown = sum(row["self"] for row in report["functions"] if row["module"] == "[unknown]")
    assert unknown < 0.03 * report["samples"]


def test_the_vdso_has_names_and_is_unwound(tracectl, workload):
    trace, _ = record(tracectl, "--stacks", "dwarf", "--", workload("changing_code"), "vdso")
    found = folded(tracectl, trace)
    in_vdso = {stack: n for stack, n in found.items() if re.search(r";__\w+_clock_gettime$", stack)}
    assert weight_with(in_vdso, "main") > 0.2 * sum(found.values()), found


def test_another_event_is_sampled_and_an_unknown_one_refused(tracectl):
    trace, _ = record(tracectl, "--sample-event", "page-faults", "--",
                      "dd", "if=/dev/zero", "of=/dev/null", "bs=32M", "count=1")
    report = tracectl.json("report", "profile", trace)
    assert report["event"] == "page-faults" and report["samples"] > 0
    refused = tracectl("record", "--only", "--sample", 99, "--sample-event", "cylces", "--",
                       "true", check=False)
    assert refused.returncode != 0 and "'cylces' is not one of cycles" in refused.stderr


def helper_of(daemon):
    for children in Path(f"/proc/{daemon.pid}/task").glob("*/children"):
        for pid in children.read_text().split():
            with contextlib.suppress(FileNotFoundError):
                if "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text():
                    return int(pid)
    return None


def test_the_unwinder_has_no_privileges_and_may_stall_or_die(daemon, workload):
    tracectl = daemon.tracectl

    def figure(name):
        return counters(tracectl.json("status"))[name]

    def recent_stacks():
        tracectl("snapshot", "s", "--last", "200ms", "-o", "s.pftrace")
        return folded(tracectl, "s.pftrace")

    with running(workload("call_tree", *FRAMES["dwarf"]), "60") as program:
        tracectl("start", "s", "--pid", program.pid, "--preset", "none", "--sample", 1999,
                 "--stacks", "dwarf")
        helper = wait_for(lambda: helper_of(daemon), "the helper")
        status = Path(f"/proc/{helper}/status").read_text()
        assert "NoNewPrivs:\t1" in status and "CapPrm:\t0000000000000000" in status
        assert not re.search(r"^(Uid|Gid|Groups):.*\b0\b", status, re.M)

        os.kill(helper, signal.SIGSTOP)
        wait_for(lambda: recent_stacks()["[truncated];spin"] > 0, "samples with only their leaf")
        assert figure("samples_not_unwound") > 0
        assert "only a kernel stack and leaf" in tracectl("report", "profile",
                                                          "s.pftrace").stdout

        os.kill(helper, signal.SIGKILL)
        wait_for(lambda: figure("unwinder_crashes") == 1, "the crash to be counted")
        wait_for(lambda: weight_with(recent_stacks(), next(iter(CALL_TREE))), "whole stacks again")


def test_lost_samples_are_counted(daemon, workload):
    tracectl = daemon.tracectl
    with running(workload("call_tree"), "60") as program:
        def cpu_ticks():
            return int(Path(f"/proc/{program.pid}/stat").read_text().split()[13])

        tracectl("start", "s", "--pid", program.pid, "--preset", "none", "--sample", 1999,
                 "--stacks", "dwarf")
        os.sched_setaffinity(program.pid, [min(os.sched_getaffinity(0))])
        os.kill(daemon.pid, signal.SIGSTOP)
        try:
            until = cpu_ticks() + 50
            wait_for(lambda: cpu_ticks() >= until, "more samples than the ring holds")
        finally:
            os.kill(daemon.pid, signal.SIGCONT)
        wait_for(lambda: counters(tracectl.json("status"))["stacks_lost"], "the loss")
        tracectl("stop", "s", "-o", "s.pftrace")

    report = tracectl.json("report", "profile", "s.pftrace")
    assert report["lost"] > 100 and any("gap" in note for note in report["notes"])
    assert tracectl.json("info", "s.pftrace")["lost"] >= report["lost"]
    assert share_in_call_tree(folded(tracectl, "s.pftrace")) > 0.5


def test_a_flood_of_tracepoints_does_not_crowd_samples_out(tracectl):
    tracectl("record", "--only", "--preset", "syscalls", "--buffer-per-cpu", "16K", "--sample", 999,
             "-o", "t.pftrace", "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=200000")
    report = tracectl.json("report", "profile", "t.pftrace")
    assert report["samples"] > 20 and report["lost"] == 0
