"""cut, merge and the export for older Perfetto."""

import pytest

from lib import trace_processor
from lib.paths import SOURCE
from lib.synthetic import MS, REALTIME_NS, START_NS, Trace, busy


@pytest.fixture
def trace(tmp_path):
    return busy(firings=[(70 * MS, "runq:50ms")]).save(tmp_path / "busy.pftrace")


def cut(tracectl, trace, name, *range_):
    tracectl("cut", trace, *range_, "-o", name)
    return trace.parent / name


def test_each_half_of_a_cut_stands_alone(tracectl, trace):
    halves = [cut(tracectl, trace, "a.pftrace", "--to", "+50002us"),
              cut(tracectl, trace, "b.pftrace", "--from", "+50002us")]
    assert tracectl.events(halves[0]) + tracectl.events(halves[1]) == tracectl.events(trace)
    assert (tracectl("print", halves[0]).stdout + tracectl("print", halves[1]).stdout
            == tracectl("print", trace).stdout)

    for half, n_firings in zip(halves, (0, 1)):
        info = tracectl.json("info", half)
        assert (info["kernel"], info["reason"]) == ("6.12.0", "cut")
        assert len(info["firings"]) == n_firings
        assert tracectl.events(half, "--unit", "db")
        if trace_processor.available(half):
            trace_processor.assert_clean(half)
            assert trace_processor.query(half, """
                select (select count(*) from ftrace_event where name = 'tick') as ticks,
                       (select count(*) from slice where name = 'runq:50ms') as firings,
                       (select name from process where pid = 200) as name,
                       to_realtime(trace_start()) - trace_start() as offset""") == [
                {"ticks": 200, "firings": n_firings, "name": "db",
                 "offset": REALTIME_NS - START_NS}]


def test_cut_reads_only_the_chunks_that_it_needs(tracectl, tmp_path):
    path = busy(compress="none").save(tmp_path / "t.pftrace")
    wanted = tracectl.events(path, "--from", "+95ms")
    data = bytearray(path.read_bytes())
    data[len(data) * 2 // 3] ^= 1
    path.write_bytes(data)
    assert tracectl.json("info", path, check=False)["damaged"]
    assert "damaged" not in tracectl("cut", path, "--from", "+95ms", "-o", "end.pftrace").stderr
    assert tracectl.events("end.pftrace") == wanted


def test_a_span_goes_whole_to_the_half_that_holds_its_end(tracectl, tmp_path):
    trace = busy()
    for start, end in (10, 20), (40, 60), (70, 80):
        trace.span(100, start * MS, end * MS, f"request {start}", "shop")
    path = trace.save(tmp_path / "t.pftrace")
    assert tracectl.json("info", path)["span_providers"] == [
        {"name": "shop", "version": "1.2", "spans": 3}]

    for option, durations in ("--to", [10]), ("--from", [20, 10]):
        half = cut(tracectl, path, "half.pftrace", option, "+50ms")
        assert tracectl.json("info", half)["spans"] == len(durations)
        trace_processor.assert_clean(half)
        assert [row["dur"] // MS for row in trace_processor.query(
            half, "select dur from slice order by ts")] == durations


@pytest.mark.parametrize("ranges", [
    [("--from", "+60ms"), ("--to", "+30ms"), ("--from", "+30ms", "--to", "+60ms")],
    [("--to", "+70002us"), ("--from", "+20ms"), ("--from", "+30ms", "--to", "+40ms"), ()],
    [("--to", "+70002us"), ("--from", "+20ms")],
], ids=["adjacent", "contained", "overlapping"])
def test_merging_the_parts_gives_the_whole_once(tracectl, trace, ranges):
    parts = [cut(tracectl, trace, f"{i}.pftrace", *range_) for i, range_ in enumerate(ranges)]
    tracectl("merge", *parts, "-o", "whole.pftrace")
    merged = trace.parent / "whole.pftrace"
    assert tracectl.events(merged) == tracectl.events(trace)
    info = tracectl.json("info", merged)
    assert (info["gaps"], len(info["firings"]), info["machines"]) == ([], 1, ["alpha"])
    if trace_processor.available(merged):
        trace_processor.assert_clean(merged)
        slices = "select ts, dur, cpu, tid from sched join thread using (utid) order by ts"
        assert trace_processor.query(merged, slices) == trace_processor.query(trace, slices)


def test_a_missing_file_is_a_gap(tracectl, trace):
    parts = [cut(tracectl, trace, "a.pftrace", "--to", "+30100us"),
             cut(tracectl, trace, "b.pftrace", "--from", "+60ms")]
    tracectl("merge", *parts, "-o", "m.pftrace")
    [gap] = tracectl.json("info", "m.pftrace")["gaps"]
    assert (gap["reason"], gap["to_ns"] + 1) == ("unrecorded", START_NS + 60 * MS)
    assert tracectl.events("m.pftrace") == tracectl.events(parts[0]) + tracectl.events(parts[1])
    trace_processor.assert_clean(trace.parent / "m.pftrace")


def test_sessions_that_gave_one_tag_to_different_events(tracectl, tmp_path):
    paths = []
    for session, name in enumerate(["apples", "pears"], 1):
        trace = Trace(session=session, start_ns=session * START_NS,
                      compress=["zstd", "deflate"][session - 1],
                      events={f"test/{name}": [(f"int {name}", "i")]})
        trace.task(7, "shop", cgroup="/shop.service")
        trace.switch(1 * MS, 0, 7, "shop")
        trace.event(2 * MS, 0, 7, f"test/{name}", session)
        paths.append(trace.save(tmp_path / f"{name}.pftrace"))
    tracectl("merge", *paths, "-o", "m.pftrace")

    assert tracectl.events("m.pftrace") == tracectl.events(paths[0]) + tracectl.events(paths[1])
    trace_processor.assert_clean(tmp_path / "m.pftrace")
    assert trace_processor.query(tmp_path / "m.pftrace", """
        select name, extract_arg(arg_set_id, name) as n from ftrace_event
        where name != 'sched_switch' order by ts""") == [
        {"name": "apples", "n": 1}, {"name": "pears", "n": 2}]


def test_sessions_that_ran_at_once_are_not_mixed(tracectl, trace):
    other = busy(session=2).save(trace.parent / "other.pftrace")
    assert "overlap" in tracectl("merge", trace, other, "-o", "m.pftrace").stderr
    assert tracectl.events("m.pftrace") == tracectl.events(trace)
    trace_processor.assert_clean(trace.parent / "m.pftrace")


@pytest.mark.parametrize("boot_ns", [5 * MS, 5000 * MS])
def test_two_hosts_share_one_timeline(tracectl, trace, boot_ns):
    beta = Trace(host="beta", start_ns=boot_ns, realtime_ns=REALTIME_NS + 50 * MS,
                 events={"test/other": [("int n", "i")]}, firings=[(3 * MS, "manual")])
    beta.task(100, "cache", cgroup="/cache.service")
    beta.switch(1 * MS, 0, 100, "cache")
    beta.event(2 * MS, 0, 100, "test/other", 5)
    beta.span(100, 2 * MS, 4 * MS, "lookup", "cache")
    beta.idle(90 * MS, 0)
    beta = beta.save(trace.parent / "beta.pftrace")
    tracectl("merge", beta, trace, "-o", "both.pftrace")
    both = trace.parent / "both.pftrace"

    assert tracectl.json("info", both)["machines"] == ["alpha", "beta"]
    assert "2 machines" in tracectl("print", both).stderr
    assert tracectl.events(both) == tracectl.events(trace)
    assert tracectl("print", both, "--machine", "1").stdout == tracectl("print", beta).stdout
    alone = cut(tracectl, both, "alone.pftrace", "--machine", "beta")
    assert tracectl.events(alone) == tracectl.events(beta)
    late = cut(tracectl, both, "late.pftrace", "--from", "+52ms")
    assert tracectl.events(late, "--machine", "beta") == tracectl.events(beta)[1:]

    for file in both, alone, late:
        trace_processor.assert_clean(file)
    assert trace_processor.query(both, """
        select machine.name as host, thread.name as comm, min(ts) as ts from sched
        join thread using (utid) join machine on machine.id = thread.machine_id
        where tid = 100 group by utid order by ts""") == [
        {"host": "alpha", "comm": "api", "ts": START_NS + 1000},
        {"host": "beta", "comm": "cache", "ts": START_NS + 51 * MS}]
    assert [tuple(row.values()) for row in trace_processor.query(both, """
        select name, ts from slice union select name, ts from ftrace_event where name = 'other'
        order by 2, 1""")] == [
        ("lookup", START_NS + 52 * MS), ("other", START_NS + 52 * MS),
        ("manual", START_NS + 53 * MS), ("runq:50ms", START_NS + 70 * MS)]


def test_samples_waits_spans_and_counters_survive_it_all(tracectl, trace):
    real = SOURCE / "tests/fixtures/version-1.pftrace"
    tracectl("cut", real, "--to", "+2300ms", "-o", "a.pftrace")
    tracectl("cut", real, "--from", "+2300ms", "-o", "b.pftrace")
    tracectl("cut", real, "--from", "+1s", "--to", "+3s", "-o", "c.pftrace")
    tracectl("export", real, "--format", "perfetto", "--comm", "tracectl", "-o", "d.pftrace")
    tracectl("merge", "a.pftrace", "b.pftrace", "c.pftrace", trace, "-o", "m.pftrace")
    merged = ["m.pftrace", "--machine", "guest"]
    for command in (["print"], ["export", "--format=folded", "-o-"],
                    ["export", "--format=folded", "--off-cpu", "-o-"]):
        assert tracectl(*command, *merged).stdout == tracectl(*command, real).stdout

    for name in "abcdm":
        trace_processor.assert_clean(trace.parent / f"{name}.pftrace")
    counts = """select (select count(*) from perf_sample) as samples,
                       (select count(*) from counter) as counters"""
    assert (trace_processor.query(trace.parent / "m.pftrace", counts)
            == trace_processor.query(real, counts))


@pytest.mark.parametrize("options, compression", [([], "deflate"), (["--compress=none"], "none")])
def test_export_recompresses_for_older_perfetto(tracectl, trace, options, compression):
    data = tracectl("export", trace, "--format", "perfetto", *options, "-o", "-").stdout_bytes
    old = trace.parent / "old.pftrace"
    old.write_bytes(data)
    zstd_frame = b"\x28\xb5\x2f\xfd"
    assert zstd_frame in trace.read_bytes() and zstd_frame not in data
    assert tracectl.json("info", old)["compression"] == compression
    assert tracectl.events(old) == tracectl.events(trace)
    trace_processor.assert_clean(old)


def test_export_keeps_only_the_chosen_threads(tracectl, trace):
    tracectl("export", trace, "--format", "perfetto", "--unit", "db", "-o", "db.pftrace")
    assert tracectl.events("db.pftrace") == [
        event for event in tracectl.events(trace)
        if 200 in (event["tid"], event["fields"].get("next_pid"), event["fields"].get("pid"))]
    trace_processor.assert_clean(trace.parent / "db.pftrace")


def test_a_failure_leaves_an_existing_file_alone(tracectl, trace):
    before = trace.read_bytes()
    for command in (["cut", trace, "--from", "+1h"], ["cut", trace, "--compress", "lz4"],
                    ["merge", trace, "missing.pftrace"]):
        assert tracectl(*command, "-o", trace, check=False).returncode in (1, 2)
    assert trace.read_bytes() == before
