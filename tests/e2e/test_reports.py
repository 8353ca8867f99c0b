"""`report` and `why` on made-up traces, whose right answers are known to the nanosecond."""

import collections
import re

import pytest

from lib import synthetic, trace_processor
from lib.paths import SHARED
from lib.process import run
from lib.schedules import (DISK, PREEMPTED, REPORTS, RUNNABLE, TOOLS, UNINTERRUPTIBLE, Machine,
                           simulate)
from lib.synthetic import MS, START_NS


def by_name(tracectl, trace, *options):
    report = tracectl.json("report", "sched", trace, *options)
    return {row["comm"]: row for row in report["threads"]}


@pytest.mark.parametrize("seed", range(4))
def test_intervals_and_pairs_are_exact_wherever_time_is_cut(tmp_path, seed):
    machine, truth = simulate(seed)
    trace = machine.save(tmp_path / "t")
    for slice_events, threads in (10**9, 1), (0, 1), (0, 4), (50, 3):
        found = collections.Counter()
        for line in run(TOOLS / "dump_model", trace, slice_events, threads).stdout.splitlines():
            kind, tid, *times = line.split()
            if not kind.endswith("open") and (kind, tid) != ("run", "0"):
                found[kind, int(tid), *((int(ns) - START_NS) / MS for ns in times)] += 1
        assert found == truth


@pytest.mark.threaded
def test_output_is_the_same_for_any_number_of_threads(tmp_path, tracectl):
    short, long = simulate(9, 0)[0].save(tmp_path / "short"), tmp_path / "long"
    long.write_bytes(run(TOOLS / "repeat_trace", short, 450_000).stdout_bytes)
    for command in (["report", "sched", "--by", "unit"], ["report", "io"], ["report", "syscalls"],
                    ["why", "--html", "-"]):
        one, three = (tracectl(*command, long, "--json", "-j", n).stdout for n in (1, 3))
        assert one == three and len(one) > 1000


def hogged(**options):
    """api is woken at 10 ms, and waits until 110 ms behind two threads of one unit."""
    machine = Machine("api", "batch-a", "batch-b", **options)
    machine.run(0, 0, "api")
    machine.run(2, 0, "batch-a")
    machine.wake(10, 1, "api", target=0)
    machine.run(80, 0, "batch-b", PREEMPTED)
    machine.run(110, 0, "api")
    machine.run(115, 0, "batch-a")
    machine.wake(120, 0, "batch-b")
    machine.emit(125, 1, "test/tick", 0)
    return machine


def test_sched_by_thread_unit_and_range(tmp_path, tracectl):
    trace = hogged().save(tmp_path / "t")
    assert {name: (row["run_ns"] / MS, row["cut_run_ns"] / MS, row["wait_ns"] / MS, row["switches"])
            for name, row in by_name(tracectl, trace).items()} == {
        "api": (7, 0, 100, 2), "batch-a": (78, 10, 35, 2), "batch-b": (30, 0, 0, 1)}

    report = tracectl.json("report", "sched", trace, "--by", "unit")
    assert {row["unit"]: row["run_ns"] / MS for row in report["units"]} == {
        "api.service": 7, "batch.service": 108}
    worst = report["worst_waits"]
    assert [(row["comm"], row["duration_ns"] / MS, row["end"]) for row in worst] == [
        ("api", 100, "finished"), ("batch-a", 35, "finished"), ("batch-b", 5, "unfinished")]

    part = by_name(tracectl, trace, "--from", "+50ms", "--to", "+112ms", "--unit", "api")
    assert [(row["run_ns"], row["wait_ns"]) for row in part.values()] == [(2 * MS, 60 * MS)]
    text = tracectl("report", "sched", trace, env={"TZ": "UTC"}).stdout
    assert re.search(r"api +100 +100 +api.service +03:02:10.010000 +100 ms", text)


def test_time_in_a_gap_is_credited_to_nobody(tmp_path, tracectl):
    machine = Machine("a", "b")
    machine.run(0, 0, "a")
    machine.wake(10, 0, "b")
    machine.emit(90, 0, "test/tick", 0, lost=5)
    machine.run(100, 0, "b")
    machine.run(101, 0, None)
    trace = machine.save(tmp_path / "t")

    report = tracectl.json("report", "sched", trace)
    a, b = sorted(report["threads"], key=lambda row: row["comm"])
    assert report["gap_ns"] == pytest.approx(80 * MS, abs=2)
    assert (a["run_ns"], b["run_ns"], b["wait_ns"]) == (0, MS, 0)
    assert a["cut_run_ns"] == pytest.approx(20 * MS, abs=2)
    assert "credited to nobody" in report["notes"][0]
    assert "Lost 5 events" in tracectl("report", trace).stdout


@pytest.mark.parametrize("release, state, meaning", [
    ("6.12.0", 0x100, "wait"), ("6.12.0", 0x80, "sleep"), ("6.12.0", 2, "uninterruptible"),
    ("4.9.10", 0x1000, "wait"), ("4.9.10", 0x402, "sleep"), ("4.9.10", 0x82, "uninterruptible"),
    ("3.4.10", 0x200, "wait"), ("4.4.10", 0x200, "sleep")])
def test_task_states_are_read_by_the_kernels_version(tmp_path, tracectl, release, state, meaning):
    machine = Machine("a")
    machine.lines[0] = machine.lines[0].replace(b"6.12.0".hex(), release.encode().hex())
    machine.run(0, 0, "a")
    machine.run(1, 0, None, state)
    machine.wake(8, 0, "a")
    machine.run(9, 0, "a")
    row = by_name(tracectl, machine.save(tmp_path / "t"))["a"]
    assert (row["wait_ns"] / MS, row["uninterruptible_ns"] / MS) == {
        "wait": (8, 0), "sleep": (1, 0), "uninterruptible": (1, 7)}[meaning]


def test_why_names_who_held_the_cpu(tmp_path, tracectl):
    trace = hogged().save(tmp_path / "t")
    why = tracectl.json("why", trace)
    assert (why["comm"], why["cause"], why["runnable_ns"]) == ("api", "cpu", 100 * MS)
    assert [(row["comm"], row["unit"], row["held_ns"] / MS) for row in why["chain"][0]["holders"]] \
        == [("batch-a", "batch.service", 70), ("batch-b", "batch.service", 30)]
    assert "|" + "#" * 42 + "-" * 18 + "|" in tracectl("why", trace).stdout

    assert tracectl.json("why", trace, "--at", "+112ms")["comm"] == "batch-a"
    assert tracectl.json("why", trace, "--at", "03:02:10", "--unit", "batch",
                         env={"TZ": "UTC"})["runnable_ns"] == 35 * MS
    assert not tracectl.json("why", trace, "--comm", "nobody")["found"]


def test_why_follows_wakers_to_a_disk(tmp_path, tracectl):
    machine = Machine("front", "middle", "back")
    machine.run(0, 0, "back")
    machine.emit(1, 0, "block/block_rq_issue", DISK, 64, 8, "WS")
    machine.run(2, 0, "middle", UNINTERRUPTIBLE)
    machine.run(3, 0, "front")
    machine.run(4, 0, None)
    machine.emit(200, 0, "test/tick", 0)
    trace = machine.save(tmp_path / "stuck")
    assert "before anything wakes it" in tracectl("why", trace).stdout

    machine.lines.pop()
    machine.emit(301, 0, "block/block_rq_complete", DISK, 64, 8, "WS", -5)
    for ms, name in (302, "back"), (304, "middle"), (306, "front"):
        machine.wake(ms, 0, name)
        machine.run(ms + 1, 0, name)
    trace = machine.save(tmp_path / "t")
    why = tracectl.json("why", trace, "--comm", "front")
    assert [link["comm"] for link in why["chain"]] == ["front", "middle", "back"]
    assert (why["blocked_ns"], why["runnable_ns"]) == (302 * MS, MS)
    assert (why["cause"], why["device"]) == ("disk", "8:16")
    assert "The device took 300 ms over that request." in why["sentences"]
    assert "Disk 8:16 failed 1 of 1 write requests." in tracectl.json("report", trace)["findings"]


def test_why_tells_throttling_from_a_move_to_a_busy_cpu(tmp_path, tracectl):
    for cpu, cause in (0, "throttled"), (1, "cpu"):
        machine = Machine("api", "hog")
        machine.run(0, 1, "hog")
        machine.run(1, 0, "api")
        machine.run(20, 0, None, RUNNABLE)
        machine.run(100, cpu, "api")
        assert tracectl.json("why", machine.save(tmp_path / "t"))["cause"] == cause


def test_why_sees_throttling_that_other_work_hides(tmp_path, tracectl):
    machine = Machine("api", "bystander")
    for ms, filler in (0, None), (100, "bystander"):
        machine.run(ms, 0, "api")
        machine.run(ms + 20, 0, filler, PREEMPTED)
    machine.run(300, 0, "api")
    why = tracectl.json("why", machine.save(tmp_path / "t"))
    assert (why["runnable_ns"], why["cause"]) == (260 * MS, "throttled")
    assert (why["confidence"], why["needs"]) == ("possible", ["--preset stalls"])


@pytest.mark.parametrize("kernel, cause", [("6.12.0", "throttled"), ("7.2.0", "cpu")])
def test_a_probe_shows_throttling_only_before_linux_7_2(tmp_path, tracectl, kernel, cause):
    machine = Machine("api", "hog", kernel=kernel, events={"kprobes/throttle_cfs_rq": []})
    machine.run(0, 0, "api")
    machine.event(19 * MS, 0, 100, "kprobes/throttle_cfs_rq")
    machine.run(20, 0, "hog", PREEMPTED)
    machine.run(300, 0, "api")
    assert tracectl.json("why", machine.save(tmp_path / "t"), "--comm", "api")["cause"] == cause


def test_a_wake_up_just_before_the_switch_out_is_a_wait(tmp_path, tracectl):
    machine = Machine("api", "hog")
    machine.run(0, 0, "api")
    machine.wake(1, 1, "api", target=0)
    machine.run(1.001, 0, "hog")
    machine.run(50, 0, "api")
    why = tracectl.json("why", machine.save(tmp_path / "t"))
    assert (why["blocked_ns"], why["culprit"]["comm"]) == (0, "hog")


def test_spans_are_split_and_explained(tmp_path, tracectl):
    machine = hogged()
    machine.span(100, 1 * MS, 114 * MS, "request", "shop")
    machine.span(100, 114 * MS, 115 * MS, "request", "shop")
    trace = machine.save(tmp_path / "t")

    report = tracectl.json("report", "spans", trace)
    assert [(row["name"], row["count"], row["max_ns"]) for row in report["spans"]] == [
        ("request", 2, 113 * MS)]
    slowest = report["slowest"][0]
    parts = "running_ns", "runnable_ns", "blocked_ns"
    assert [slowest[part] / MS for part in parts] == [5, 100, 8]
    for label in slowest["id"], "request":
        why = tracectl.json("why", trace, "--span", label)
        assert (why["running_ns"], why["culprit"]["comm"]) == (5 * MS, "batch-a")


def test_resident_memory_follows_an_exec_and_adds_up_by_unit(tmp_path, tracectl):
    machine = Machine("db-a", "db-b")
    machine.run(0, 0, "db-a")
    machine.run(0, 1, "db-b")
    for ms, cpu, space, own, member, size in [
            (1, 0, 7, 1, 1, 500), (2, 0, 7, 1, 0, 100), (3, 1, 8, 1, 1, 300), (4, 1, 7, 0, 1, 450),
            (5, 0, 9, 1, 1, 50), (6, 1, 7, 0, 1, 9999), (7, 1, 8, 1, 1, 700)]:
        machine.emit(ms, cpu, "kmem/rss_stat", space, own, member, size)
    trace = machine.save(tmp_path / "t")

    assert {row["comm"]: (row["peak_rss_bytes"], row["last_rss_bytes"])
            for row in tracectl.json("report", "memory", trace)["processes"]} == {
        "db-a": (600, 50), "db-b": (700, 700)}
    [unit] = tracectl.json("report", "memory", trace, "--by", "unit")["units"]
    assert (unit["peak_rss_bytes"], unit["rss_bytes"][-1]) == (900, 750)


def test_names_cannot_reach_the_terminal(tmp_path, tracectl):
    machine = Machine("\033[2J\n\a", "b\033]0;x")
    first, second = machine.tids
    machine.run(0, 0, first)
    machine.run(1, 0, second, PREEMPTED)
    machine.run(50, 0, first)
    trace = machine.save(tmp_path / "t")
    for command in ["report"], ["report", "sched"], ["why"]:
        text = tracectl(*command, trace).stdout
        assert "\\x1b[2J\\n" in text and not re.search("[\033\a]", text)


@pytest.mark.parametrize("name", REPORTS[1:])
def test_a_report_without_its_events_names_the_preset(tmp_path, tracectl, name):
    trace = synthetic.Trace().save(tmp_path / "t")
    assert f"--preset {name}" in tracectl("report", name, trace).stdout
    assert f"--preset {name}" in tracectl.json("report", name, trace, "--html", "page")["notes"][0]


@pytest.mark.parametrize("arguments, status, words", [
    (["report", "shed", "t"], 2, "not a report"),
    (["report", "sched", "--socket", "nobody.sock"], 1, "name a trace file"),
    (["report", "t", "--by", "cpu"], 2, "thread, process or unit"),
    (["report", "t", "-j", "0"], 2, "from 1 to"), (["report", "absent"], 1, "No such file"),
    (["report", "t", "--html", "no/such"], 1, "no/such"),
    (["why", "t", "--at", "+1h"], 1, "outside the trace"),
    (["why", "t", "--span", "x"], 1, "report spans")])
def test_mistakes_are_named(tmp_path, tracectl, arguments, status, words):
    hogged().save(tmp_path / "t")
    result = tracectl(*arguments, check=False)
    assert (result.returncode, result.stdout) == (status, "") and words in result.stderr


def damaged(trace):
    content = bytearray(trace.read_bytes())
    for at in range(len(content) // 2, len(content) // 2 + 600, 50):
        content[at] ^= 0xff
    return content


@pytest.mark.threaded
def test_a_damaged_chunk_is_a_gap(tmp_path, tracectl):
    trace = simulate(1)[0].save(tmp_path / "t")
    whole = by_name(tracectl, trace)
    trace.write_bytes(damaged(trace))

    report = tracectl.json("report", "sched", trace)
    assert "damaged" in " ".join(report["notes"])
    for row in report["threads"]:
        assert 0.8 * whole[row["comm"]]["run_ns"] < row["run_ns"] <= whole[row["comm"]]["run_ns"]


def test_a_report_that_starts_again_warns_once(tmp_path, tracectl):
    trace = simulate(1)[0].save(tmp_path / "t")
    trace.write_bytes(damaged(trace)[:-8])

    result = tracectl("report", "sched", trace)
    assert "chunks" in result.stdout and result.stderr.count("was cut short") == 1


@pytest.mark.parametrize("name", ["server-6.1", "server-6.12", "lisa-arm64"])
def test_imported_recordings_agree_with_perfetto(tmp_path, tracectl, name):
    packed = SHARED / "traces" / f"{name}.dat.zst"
    if not packed.exists():
        pytest.skip(f"TRACEDD_SHARED has no traces/{packed.name}")
    run("zstd", "-dq", packed, "-o", tmp_path / "dat")
    tracectl("import", "dat", "-o", "t")
    for report in REPORTS:
        assert tracectl("report", report, "t", "--by", "process").stdout

    ours = collections.Counter()
    for row in tracectl.json("report", "sched", "t")["threads"]:
        ours[row["tid"]] += row["run_ns"]
    assert +ours == {row["tid"]: row["ns"] for row in trace_processor.query(tmp_path / "t", """
        select tid, sum(dur) as ns from sched join thread using (utid)
        where tid != 0 and dur > 0 group by tid""")}


def test_a_narrowed_trace_shows_only_its_own_threads(root, tracectl, workload):
    tracectl("record", "--only", "-o", "t", "--", workload("stalls"), "chain", "300")
    report = tracectl.json("report", "sched", "t")
    # The command has tracectl's name until its exec.
    names = {row["comm"] for row in report["threads"]} - {"tracectl"}
    assert names == {"stalls", "front", "middle", "back"}
    assert report["cpus"] == [] and "Only some tasks" in report["notes"][0]
    chain = tracectl.json("why", "t", "--comm", "front")["chain"]
    assert all(holder["comm"] for link in chain for holder in link["holders"])
