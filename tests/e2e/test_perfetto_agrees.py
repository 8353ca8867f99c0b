"""Perfetto and tracectl read the same from the fixture of each format version. These tests never
skip: without Perfetto they need its stored answers."""

import collections

import pytest

from lib import trace_processor
from lib.paths import SOURCE


@pytest.fixture(params=sorted(SOURCE.glob("tests/fixtures/version-*.pftrace")),
                ids=lambda path: path.stem)
def trace(request):
    assert trace_processor.available(request.param), "renew the answers with `./dev answers`"
    return request.param


def test_nothing_is_wrong_or_missing(trace, tracectl):
    assert trace_processor.problems(trace) == {}
    ours = collections.Counter(event["event"].split("/")[1] for event in tracectl.events(trace))
    theirs = trace_processor.query(
        trace, "select name, count(*) as n from ftrace_event group by name order by name")
    assert ours == {row["name"]: row["n"] for row in theirs}


def test_each_cpu_has_the_same_switches(trace, tracectl):
    ours = collections.defaultdict(lambda: [0, 0, 0])
    for event in tracectl.events(trace, "-e", "sched/sched_switch"):
        sums = ours[event["cpu"]]
        sums[0] += 1
        sums[1] += event["ts"] % 10**9
        sums[2] += event["ts"] % 1000 * event["fields"]["next_pid"]
    theirs = trace_processor.query(trace, """
        select cpu, count(*), sum(ts % 1000000000), sum(ts % 1000 * tid)
        from sched join thread using (utid) group by cpu order by cpu""")
    assert ours and ours == {cpu: sums for cpu, *sums in map(dict.values, theirs)}


def test_each_thread_ran_as_long_and_in_the_same_process(trace, tracectl):
    threads = tracectl.json("report", "sched", trace, "--top", 1000)["threads"]
    ours = {(row["tid"], row["pid"]): row["run_ns"] for row in threads}
    theirs = trace_processor.query(trace, """
        select tid, pid, sum(max(dur, 0)) as ns, sum(dur < 0) as is_open
        from sched join thread using (utid) left join process using (upid)
        where tid != 0 group by utid order by tid""")
    closed = {(row["tid"], row["pid"]): row["ns"] for row in theirs if not row["is_open"]}
    assert len(closed) > 5 and {key: ours.get(key) for key in closed} == closed
