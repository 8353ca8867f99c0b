"""A stack that a limit has cut says so, in every output."""

import gzip

import pytest

from lib import trace_processor
from lib.stacks import folded

pytestmark = pytest.mark.usefixtures("root")

MARK = "[truncated]"
NO_TABLES = ("-fno-asynchronous-unwind-tables", "-g0")


def record(tracectl, program, depth, *options):
    tracectl("record", "--only", *options, "-o", "t.pftrace", "--", program, depth)
    return "t.pftrace"


def roots(stacks, function):
    return {stack.split(";")[0] for stack in stacks if f";{function}" in stack}


@pytest.mark.parametrize("how, depth, flags, is_cut", [
    ("fp", 100, (), False),
    ("fp", 1000, (), True),
    ("dwarf", 200, (), False),
    ("dwarf", 1000, (), True),
    ("dwarf", 20, ("-DFRAME_BYTES=4096",), True),
    ("dwarf", 20, ("-DFRAME_BYTES=4096", *NO_TABLES), True),
])
def test_only_a_cut_sample_has_the_mark(tracectl, workload, how, depth, flags, is_cut):
    trace = record(tracectl, workload("recursion", *flags), depth, "--preset", "none",
                   "--sample", 499, "--stacks", how)
    stacks = folded(tracectl, trace)
    leaves = [stack for stack in stacks if stack.endswith(";descend;compute_and_wait")]
    assert leaves and {stack.startswith(MARK) for stack in leaves} == {is_cut}
    assert all((";main;" in stack) != is_cut for stack in leaves)
    if is_cut:
        assert tracectl.json("report", "profile", trace)["partial_stacks"] >= stacks[leaves[0]]


def test_every_output_shows_the_mark(tracectl, workload, tmp_path):
    trace = record(tracectl, workload("recursion"), 1000, "--sample", 499, "--off-cpu", "100ms")
    assert MARK in tracectl("report", "profile", trace).stdout
    assert MARK in tracectl("report", "offcpu", trace).stdout
    [wait] = [row for row in tracectl.json("report", "offcpu", trace)["stacks"]
              if row["syscall"] == "flock"]
    assert wait["stack"][0] == wait["waker"]["stack"][0] == MARK
    assert roots(folded(tracectl, trace, "--off-cpu"), "descend") == {MARK}

    tracectl("export", trace, "--format", "pprof", "-o", "cpu.pb.gz")
    assert MARK.encode() in gzip.decompress((tmp_path / "cpu.pb.gz").read_bytes())
    tracectl("report", trace, "--html", "page.html")
    assert MARK in (tmp_path / "page.html").read_text()
    tracectl("symbolize", trace, "-o", "named.pftrace")
    assert roots(folded(tracectl, "named.pftrace"), "compute_and_wait") == {MARK}

    trace_processor.assert_clean(tmp_path / trace)
    if trace_processor.available(tmp_path / trace):
        assert trace_processor.scalar(tmp_path / trace, f"""
            select count(*) from stack_profile_callsite c join stack_profile_frame f
            on c.frame_id = f.id where f.name = '{MARK}' and c.depth = 0""") > 0


def test_the_stalls_preset_and_why_show_the_mark(tracectl, workload):
    trace = record(tracectl, workload("recursion"), 1000, "--preset", "sched", "--preset", "stalls")
    [wait] = [row for row in tracectl.json("report", "offcpu", trace)["stacks"]
              if row["syscall"] == "flock"]
    assert wait["stack"][0] == MARK
    assert f"... {MARK}" in tracectl("why", trace, "--min", "100ms").stdout


def test_inlined_functions_that_overflow_a_stack_leave_the_mark(tracectl, workload):
    trace = record(tracectl, workload("recursion", "-DINLINED"), 350, "--preset", "none",
                   "--sample", 499, "--stacks", "dwarf")
    tracectl("symbolize", trace, "-o", "named.pftrace")
    for name in trace, "named.pftrace":
        stack = folded(tracectl, name).most_common(1)[0][0]
        assert stack.startswith(MARK) and 2000 < stack.count(";") < 2048
