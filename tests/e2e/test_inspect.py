"""info and print, and what Perfetto makes of our task records."""

import os
import subprocess

import pytest

from lib import trace_processor
from lib.paths import SOURCE, TRACECTL
from lib.synthetic import CLONE_THREAD, COMPRESSIONS, MS, START_NS, Trace, busy

CONTAINERS = ["a" * 64, "b" * 64]


@pytest.fixture(autouse=True)
def utc(monkeypatch):
    monkeypatch.setenv("TZ", "UTC")


@pytest.fixture
def trace(tmp_path):
    return busy().save(tmp_path / "busy.pftrace")


def ticks(events):
    return [event["fields"]["n"] for event in events if event["event"] == "test/tick"]


@pytest.mark.parametrize("compress", COMPRESSIONS)
def test_every_compression_reads_here_and_in_perfetto(tracectl, tmp_path, compress):
    path = busy(compress=compress).save(tmp_path / "t.pftrace")
    info = tracectl.json("info", path)
    assert info["event_counts"] == {"sched/sched_switch": 800, "sched/sched_waking": 400,
                                    "test/tick": 400}
    assert (info["events"], info["lost"], info["start_ns"], info["kernel"], info["truncated"],
            info["compression"]) == (1600, 0, START_NS, "6.12.0", False, compress)
    assert ticks(tracectl.events(path)) == list(range(400))
    if trace_processor.available(path):
        trace_processor.assert_clean(path)
        assert trace_processor.scalar(path, "select count(*) from ftrace_event") == 1600


def test_print_shows_wall_clock_times_and_the_contracts_keys(tracectl, trace):
    line = tracectl("print", trace, "-e", "tick", env={"TZ": "UTC-2"}).stdout.splitlines()[0]
    assert line.split() == ["api-100", "[000]", "....", "05:02:10.000002:", "tick:", "n=0"]
    assert tracectl.events(trace, "-e", "tick")[0] == {
        "ts": START_NS + 2000, "cpu": 0, "tid": 100, "pid": 100, "comm": "api",
        "event": "test/tick", "fields": {"n": 0}, "names": {}}


@pytest.mark.parametrize("scope, wanted", [
    ("--from +10ms --to +12ms", range(40, 48)),
    ("--from 03:02:10.010 --to 2026-01-02T04:02:10.012+01:00", range(40, 48)),
    ("--from=-1ms", range(396, 400)),
    ("--tid 100", range(0, 400, 2)),
    ("--pid 200", range(1, 400, 2)),
    ("--comm d*", range(1, 400, 2)),
    ("--unit api.service", range(0, 400, 2)),
    ("--unit db --cpus 0", []),
    ("-e test:tick,nothing --cpus 1-3", range(1, 400, 2)),
    ("-e sched", []),
])
def test_scope(tracectl, trace, scope, wanted):
    assert ticks(tracectl.events(trace, *scope.split())) == list(wanted)


@pytest.mark.parametrize("scope, status, words", [
    ("--from +2ms --to +1ms", 2, "not before"),
    ("--from 04:00:00", 1, "covers 03:02:10"),
    ("--from yesterday", 2, "--from"),
    ("--tid x", 2, "number"),
    ("-e sched_swich", 0, "sched/sched_switch?"),
])
def test_mistakes_in_scope_are_explained(tracectl, trace, scope, status, words):
    result = tracectl("print", trace, *scope.split(), check=False)
    assert (result.returncode, result.stdout) == (status, "") and words in result.stderr


def test_a_gap_is_shown_with_its_count(tracectl, tmp_path):
    trace = Trace()
    trace.event(1 * MS, 2, 7, "test/tick", 1)
    trace.event(5 * MS, 2, 7, "test/tick", 2, lost=1234)
    path = trace.save(tmp_path / "t.pftrace")

    lines = tracectl("print", path).stdout.splitlines()
    assert "<...>-7" in lines[0] and "1,234 events lost on CPU 2" in lines[1]
    result = tracectl("print", "--json", path)
    assert [event["pid"] for event in result.json_lines()] == [None, None]
    assert "1,234 events lost" in result.stderr
    [gap] = tracectl.json("info", path)["gaps"]
    assert (gap["cpu"], gap["lost"], gap["reason"]) == (2, 1234, "overrun")


def test_a_span_is_a_comment_where_it_begins(tracectl, tmp_path):
    trace = Trace()
    trace.event(1 * MS, 0, 7, "test/tick", 1)
    trace.event(3 * MS, 0, 7, "test/tick", 2)
    trace.span(7, 2 * MS, 4 * MS, "GET /\x1b", "shop")
    lines = tracectl("print", trace.save(tmp_path / "t.pftrace")).stdout.splitlines()
    assert len(lines) == 3
    assert lines[1] == "# span: 03:02:10.002000 in thread 7: GET /\\x1b (2 ms)"


def test_a_file_cut_short_reads_up_to_its_last_whole_chunk(tracectl, trace):
    whole, data = tracectl.events(trace, "--cpus", "0"), trace.read_bytes()
    result = tracectl("print", "--json", "--cpus", "0", "-", input=data[:len(data) // 2])
    part = result.json_lines()
    assert 0 < len(part) < len(whole) and part == whole[:len(part)]
    assert "cut short" in result.stderr
    assert tracectl.json("info", "-", input=data[:-1])["truncated"]


def test_damage_is_reported_and_never_shown_as_data(tracectl, tmp_path):
    path = busy(compress="none").save(tmp_path / "t.pftrace")
    whole, data = tracectl.events(path), bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)

    result = tracectl("print", "--json", path, check=False)
    assert result.returncode == 1 and "damaged" in result.stderr and "at byte" in result.stderr
    rest = iter(whole)
    assert 1000 < len(result.json_lines()) < len(whole)
    assert all(event in rest for event in result.json_lines())
    assert tracectl.json("info", path, check=False)["damaged"]

    tracectl("cut", path, "-o", "mended.pftrace")
    info = tracectl.json("info", "mended.pftrace")
    assert info["events"] + info["lost"] == len(whole) and info["gaps"][0]["reason"] == "damaged"


def test_a_trace_in_the_form_of_perfettos_recorder(tracectl):
    """The seed has the same three events twice: plain, and deflated in its last packet."""
    data = (SOURCE / "tests/fuzz/corpus/trace_file/perfetto").read_bytes()
    info = tracectl.json("info", "-", input=data)
    assert (info["tracer"], info["kernel"], info["events"]) == ("perfetto", "6.1.0", 6)

    result = tracectl("print", "--json", "-", input=data[:-1])
    assert "cut short" in result.stderr
    assert [(e["ts"], e["pid"], e["comm"]) for e in result.json_lines()] == [
        (1000, 0, "swapper/0"), (1500, 7, "a"), (2000, 7, "a")]


def test_concatenated_files_are_refused(tracectl, trace):
    result = tracectl("info", "-", input=trace.read_bytes() * 2, check=False)
    assert result.returncode == 1 and "tracectl merge" in result.stderr


def lives():
    """Pid 100 is a wrapper that execs a program with a thread, exits, and is used again."""
    trace = Trace()
    trace.task(50, "sh", cgroup="/system.slice/job.service")
    trace.switch(1 * MS, 0, 50, "sh")
    trace.event(2 * MS, 0, 50, "task/task_newtask", 100, "sh", 0, 0)
    trace.switch(3 * MS, 0, 100, "sh")
    trace.event(4 * MS, 0, 100, "test/tick", 0)
    trace.rename(5 * MS, 0, "real one")
    trace.event(6 * MS, 0, 100, "sched/sched_process_exec", "/bin/real one", 100, 100)
    trace.event(7 * MS, 0, 100, "test/tick", 1)
    trace.event(8 * MS, 0, 100, "task/task_newtask", 101, "real one", CLONE_THREAD, 0)
    trace.switch(9 * MS, 0, 101, "real one")
    trace.rename(10 * MS, 0, "worker")
    trace.event(11 * MS, 0, 101, "test/tick", 2)
    trace.event(12 * MS, 0, 101, "sched/sched_process_exit", "worker", 101, 120)
    trace.switch(13 * MS, 0, 100, "real one", state=16)
    trace.event(14 * MS, 0, 100, "sched/sched_process_exit", "real one", 100, 120)
    trace.switch(15 * MS, 0, 50, "sh", state=32)
    trace.event(16 * MS, 0, 50, "sched/sched_process_free", "real one", 100, 120)
    trace.event(17 * MS, 0, 50, "task/task_newtask", 100, "sh", 0, 0)
    trace.switch(18 * MS, 0, 100, "sh")
    trace.rename(19 * MS, 0, "other")
    trace.event(20 * MS, 0, 100, "test/tick", 3)
    trace.idle(21 * MS, 0)
    return trace


def test_names_follow_renames_exec_and_pid_reuse(tracectl, tmp_path):
    path = lives().save(tmp_path / "t.pftrace")
    assert [(e["tid"], e["pid"], e["comm"])
            for e in tracectl.events(path, "-e", "tick", "--unit", "job")] == [
        (100, 100, "sh"), (100, 100, "real one"), (101, 100, "worker"), (100, 100, "other")]

    tracectl("cut", path, "--from", "+6500us", "-o", "late.pftrace")
    for file in path, tmp_path / "late.pftrace":
        trace_processor.assert_clean(file)
        rows = trace_processor.query(file, """
            select tid, thread.name as thread, process.name as process,
                   extract_arg(process.arg_set_id, 'chrome.process_label[0]') as unit
            from thread left join process using (upid) where tid >= 100 order by utid""")
        assert sorted(tuple(row.values()) for row in rows) == [
            (100, "other", "other", "job.service"), (100, "real one", "real one", "job.service"),
            (101, "worker", "real one", "job.service")]


def test_a_cut_does_not_show_names_from_its_future(tracectl, tmp_path):
    tracectl("cut", lives().save(tmp_path / "t.pftrace"), "--to", "+4500us", "-o", "early.pftrace")
    assert tracectl.json("info", "early.pftrace")["tasks"] == 2
    assert trace_processor.scalar(tmp_path / "early.pftrace",
                                  "select name from thread where tid = 100") == "sh"


def test_two_containers_each_have_a_pid_1(tmp_path):
    trace = Trace()
    for tid, container in zip((300, 400), CONTAINERS):
        trace.task(tid, "init", ns_pid=1, cgroup=f"/docker/{container}")
        trace.switch(tid, 0, tid, "init")
    path = trace.save(tmp_path / "t.pftrace")
    trace_processor.assert_clean(path)
    assert trace_processor.query(path, """
        select pid, extract_arg(arg_set_id, 'chrome.process_label[0]') as container
        from process where name = 'init' order by pid""") == [
        {"pid": 300, "container": CONTAINERS[0]}, {"pid": 400, "container": CONTAINERS[1]}]


@pytest.mark.parametrize("name, shown", [
    (b"abcdefghijklmn\xc3", "abcdefghijklmn\\xc3"),
    (b'\t\n"\x1b[2J\\', '\\t\\n"\\x1b[2J\\'),
    (b"a) R 1", "a) R 1"),
])
def test_any_name_stays_inert_text(tracectl, tmp_path, name, shown):
    trace = Trace(host="\x1b[2J")
    trace.task(7, name)
    trace.switch(1 * MS, 0, 7, name)
    trace.event(2 * MS, 0, 7, "test/tick", 0)
    path = trace.save(tmp_path / "t.pftrace")

    text = tracectl("print", path).stdout_bytes.decode()
    assert len(text.splitlines()) == 2 and text.count(shown) == 2 and "\x1b" not in text
    assert "\x1b" not in tracectl("info", path).stdout
    assert tracectl.events(path)[1]["comm"] == name.decode(errors="replace")
    trace_processor.assert_clean(path)


def peak_kib(*arguments):
    with subprocess.Popen([TRACECTL, *arguments], stdout=subprocess.DEVNULL, env=os.environ | {
            "ASAN_OPTIONS": "quarantine_size_mb=1:thread_local_quarantine_size_kb=64"}) as child:
        peak = 0
        while child.poll() is None:
            with open(f"/proc/{child.pid}/status") as status:
                peak = max([peak] + [int(line.split()[1]) for line in status if "VmHWM" in line])
            try:
                child.wait(0.005)
            except subprocess.TimeoutExpired:
                pass
    assert child.returncode == 0
    return peak


def test_memory_does_not_grow_with_the_trace(tmp_path):
    """The large trace holds over 30 MB of events, once decompressed."""
    wide = [(f"unsigned long field{i}", "Q") for i in range(12)]
    peaks = []
    for n_pages in 1000, 8000:
        trace = Trace(events={"test/wide": wide})
        for cpu in 0, 1:
            for i in range(30):
                trace.event(i, cpu, 7, "test/wide", *[2**63] * len(wide))
            trace.end_chunk(cpu, times=n_pages // 2, step_ns=1000)
        path = trace.save(tmp_path / f"{n_pages}.pftrace")
        peaks.append([peak_kib("print", path, "--tid", "8"), peak_kib("info", path),
                      peak_kib("export", path, "--format", "perfetto", "--compress", "none",
                               "-o", "/dev/null")])
    for small, large in zip(*peaks):
        assert large < small + 12 * 1024
