"""`tracectl import`, judged by trace-cmd's own libraries and by Perfetto."""

import platform
import random
import re
import struct

import pytest

from lib import dat_writer, trace_processor
from lib.dat_writer import DatWriter
from lib.trace_cmd import Recording, shared_recording
from lib.tracks import assert_perfetto_draws_tracks

MS, SECOND = 10**6, 10**9
SERVERS = ["server-6.1", "server-6.12"]


def imported(tracectl, dat, *options):
    tracectl("import", dat, "-o", "out.pftrace", *options)
    return tracectl.cwd / "out.pftrace"


def sample(**layout):
    """Two instances, an idle CPU, and every kind of field that depends on the size of a long."""
    dat = DatWriter(**layout)
    dat.instances = {
        "": [[dat.page(SECOND, [dat.job(100, -1), dat.wakeup(100, 200, b"woken")]),
              dat.page(2 * SECOND, [dat.job(200, 7)])],
             [],
             [dat.page(SECOND + 1, [dat.job(300, 0)])]],
        "second": [[dat.page(SECOND + 5, [dat.job(100, 2), dat.job(100, 3)])], [], []],
    }
    return dat


@pytest.mark.parametrize("name", [*SERVERS, "lisa-arm64"])
def test_real_recordings_agree_with_trace_cmd(tracectl, tmp_path, name):
    dat = shared_recording(tmp_path, name)
    trace = imported(tracectl, dat)
    events = tracectl.events(trace)
    Recording(dat).assert_agrees(events)

    for event in events:
        if event["event"] == "sched/sched_switch" and event["tid"] != 0:
            assert event["comm"] == event["fields"]["prev_comm"], event

    if trace_processor.available(trace):
        assert trace_processor.problems(trace) == {}
        assert trace_processor.scalar(trace, "select count(*) from ftrace_event") == len(events)


@pytest.mark.parametrize("name", SERVERS)
def test_perfetto_draws_its_tracks(tracectl, tmp_path, name):
    trace = imported(tracectl, shared_recording(tmp_path, name))
    assert_perfetto_draws_tracks(trace)


@pytest.mark.parametrize("name", SERVERS)
def test_enums_and_flags_have_names(tracectl, tmp_path, name):
    events = tracectl.events(imported(tracectl, shared_recording(tmp_path, name)))
    names = {item for event in events for item in event["names"].items()}
    assert names >= {("member", "MM_ANONPAGES"), ("vec", "TIMER"), ("prev_state", "I"),
                     ("gfp_flags", "GFP_HIGHUSER_MOVABLE|__GFP_COMP")}


@pytest.mark.parametrize("long_bytes", [4, 8])
@pytest.mark.parametrize("version, compression",
                         [(6, "none"), (7, "none"), (7, "zlib"), (7, "zstd")])
def test_every_layout_is_read(tracectl, tmp_path, version, compression, long_bytes):
    dat = sample(version=version, compression=compression, long_bytes=long_bytes)
    events = tracectl.events(imported(tracectl, dat.save(tmp_path / "trace.dat")))

    assert len(events) == 6
    assert events[0]["fields"] == {"result": -1, "function": "do_more+0x4", "what": "a constant",
                                   "args": [1, 2**(8 * long_bytes) - 1]}
    assert events[0]["names"] == {"result": "FAILED"}
    assert (events[0]["comm"], events[-1]["comm"]) == ("listed", "woken")

    # Debian's trace-cmd is built without zlib.
    dat.compression = compression.replace("zlib", "none")
    Recording(dat.save(tmp_path / "trace.dat")).assert_agrees(events)


def test_an_instance_may_have_larger_pages(tracectl, tmp_path):
    dat = DatWriter(version=7, page_bytes=16384)
    dat.instances[""] = [[dat.page(SECOND, [dat.job(100, n) for n in range(300)])]]
    events = tracectl.events(imported(tracectl, dat.save(tmp_path / "trace.dat")))
    assert [event["fields"]["result"] for event in events] == list(range(300))


@pytest.mark.parametrize("long_bytes", [4, 8])
def test_trace_printk_is_rendered(tracectl, tmp_path, long_bytes):
    dat = DatWriter(long_bytes=long_bytes)
    dat.instances[""] = [[dat.page(SECOND, [dat.bprint(100)])]]
    path = dat.save(tmp_path / "trace.dat")
    assert "abc took -5 ms" in tracectl("print", imported(tracectl, path)).stdout


def starved(dat, ms, late_ns=0):
    """At that time, thread 200 is woken, waits for 2 ms behind 100, and then runs for 5 ms."""
    def at(offset_ms, record):
        return dat.page(SECOND + (ms + offset_ms) * MS + late_ns, [record])
    return ([at(0, dat.wakeup(100, 200, b"victim"))],
            [at(2, dat.switch(100, 200)), at(7, dat.switch(200, 100))])


@pytest.mark.parametrize("layout", ["split", "twice", "overlapping"])
def test_a_cpu_has_one_timeline_however_many_instances(tracectl, tmp_path, layout):
    dat = DatWriter()
    first, second = [dat.page(SECOND, [dat.switch(0, 100)])], []
    for ms in range(10, 110, 10):
        (wakeups, switches), copies = starved(dat, ms), starved(dat, ms, late_ns=300)
        first += switches if layout == "split" else wakeups + switches
        second += {"split": wakeups, "twice": copies[0] + copies[1],
                   "overlapping": copies[1] if ms > 50 else []}[layout]
    dat.instances = {"": [first], "second": [second]}
    trace = imported(tracectl, dat.save(tmp_path / "trace.dat"))

    victim, = [t for t in tracectl.json("report", "sched", trace)["threads"] if t["tid"] == 200]
    assert (victim["run_ns"], victim["wait_ns"], victim["switches"]) == (50 * MS, 20 * MS, 10)
    assert len(tracectl.events(trace)) == 31
    trace_processor.assert_clean(trace)


def test_merging_keeps_equal_events_of_one_instance_and_every_gap(tracectl, tmp_path):
    dat = DatWriter()
    job = dat.job(100, 1)
    dat.instances = {
        "": [[dat.page(SECOND, [job] * 3), dat.page(3 * SECOND, [job], missed=7)]],
        "second": [[dat.page(SECOND + 10, [job] * 3), dat.page(2 * SECOND, [job])]],
    }
    trace = imported(tracectl, dat.save(tmp_path / "trace.dat"))
    assert [event["ts"] // SECOND for event in tracectl.events(trace)] == [1, 1, 1, 2, 3]
    assert tracectl.json("info", trace)["lost"] == 7


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the names are those of the build")
def test_a_call_that_may_be_32_bit_gets_no_64_bit_name(tracectl, tmp_path):
    """A shell execs a 32-bit program, which moves to the other CPU and execs a 64-bit one."""
    dat = DatWriter(options=[(dat_writer.UNAME, b"Linux host 6.1.0 x86_64\0")])
    pointer, x32_getpid = 0x7ffc00000000, 2**30 + 39

    def call(number, argument=0, leaves_as=None):
        return [dat.enter(100, number, argument), dat.leave(100, leaves_as or number)]

    dat.instances[""] = [
        [dat.page(2 * SECOND, call(20) + call(11, leaves_as=59) + call(12) + call(3, pointer))],
        [dat.page(SECOND, call(39) + call(x32_getpid) + call(59, pointer, 11) + call(20))],
    ]
    trace = imported(tracectl, dat.save(tmp_path / "trace.dat"))
    names = ["getpid", "getpid", "execve", None, None, None, "brk", "close"]
    entries = tracectl.events(trace, "-e", "sys_enter")
    assert [event["names"].get("id") for event in entries] == names
    rows = tracectl.json("report", "syscalls", trace)["syscalls"]
    assert [(row["name"], row["abi"], row["count"]) for row in rows if row["number"] == 20] == [
        ("syscall 20", None, 2)]
    if trace_processor.available():
        assert trace_processor.scalar(
            trace, "select count(*) from slice where name in ('sys_writev', 'sys_munmap')") == 0


def test_one_instance_can_be_chosen(tracectl, tmp_path):
    dat = sample().save(tmp_path / "trace.dat")
    assert "are merged" in tracectl("import", dat, "-o", "all.pftrace").stderr
    assert len(tracectl.events(imported(tracectl, dat, "--instance", "second"))) == 2
    assert len(tracectl.events(imported(tracectl, dat, "--instance", ""))) == 4

    refusal = tracectl("import", dat, "--instance", "third", check=False)
    assert refusal.returncode == 1 and "'second'" in refusal.stderr


@pytest.mark.parametrize("option", [
    (dat_writer.OFFSET, b"-12345\0"),
    (dat_writer.TSC_TO_NS, struct.pack("<IIQ", 894784853, 31, 0)),
])
def test_times_are_converted_as_trace_cmd_does(tracectl, tmp_path, option):
    dat = DatWriter(options=[option])
    dat.instances[""] = [[dat.page(2**50, [dat.job(100, 1), dat.job(100, 2)])]]
    path = dat.save(tmp_path / "trace.dat")
    events = tracectl.events(imported(tracectl, path))
    assert events[0]["ts"] != 2**50 + 1000
    Recording(path).assert_agrees(events)


def test_an_offset_that_puts_events_before_zero_is_refused(tracectl, tmp_path):
    dat = sample(options=[(dat_writer.OFFSET, b"-5000000000\0")])
    result = tracectl("import", dat.save(tmp_path / "trace.dat"), "-o", "out.pftrace", check=False)
    assert result.returncode == 1 and "--ts-offset" in result.stderr
    assert not (tmp_path / "out.pftrace").exists()


def test_the_date_gives_the_wall_clock(tracectl, tmp_path):
    dat = sample(options=[(dat_writer.DATE, b"%#x\0" % (1_700_000_000 * 10**6))])
    trace = imported(tracectl, dat.save(tmp_path / "trace.dat"))
    assert tracectl.events(trace)[0]["ts"] == SECOND + 1000
    assert "22:13:21" in tracectl("print", trace, env={"TZ": "UTC"}).stdout


def test_merging_with_and_without_a_wall_clock_warns(tracectl, tmp_path):
    date = (dat_writer.DATE, b"%#x\0" % (1_700_000_000 * 10**6))
    for name, options in ("dated", [date]), ("undated", []):
        tracectl("import", sample(options=options).save(tmp_path / "trace.dat"), "-o", name)
    assert "no wall clock" in tracectl("merge", "dated", "undated", "-o", "m").stderr
    for name in "dated", "undated":
        assert "no wall clock" not in tracectl("merge", name, name, "-o", "m").stderr


@pytest.mark.parametrize("statistics, lost", [
    (b"", 40),
    (b"CPU: 0\noverrun: 100\ncommit overrun: 0\ndropped events: 3\n", 103),
    (b"\nBuffer: other\n\nCPU: 0\noverrun: 100\n", 40),
])
def test_losses_are_kept(tracectl, tmp_path, statistics, lost):
    dat = DatWriter(options=[(dat_writer.CPU_STATS, statistics + b"\0")])
    dat.instances[""] = [[dat.page(n * SECOND, [dat.job(100, n)], missed)
                          for n, missed in enumerate([None, 0, 40], 1)]]
    result = tracectl("import", "--json", dat.save(tmp_path / "trace.dat"), "-o", "out.pftrace")
    assert result.json()["lost"] == tracectl.json("info", "out.pftrace")["lost"] == lost
    assert f"lost while recording: {lost}" in result.stderr


def test_a_damaged_page_is_a_gap_with_its_offset(tracectl, tmp_path):
    dat = sample()
    bad = dat.instances[""][0][0] = struct.pack("<QQ", SECOND, 0xffff).ljust(4096, b"\xee")
    path = dat.save(tmp_path / "trace.dat")
    result = tracectl("import", "--json", path, "-o", "out.pftrace")
    assert f"at offset {path.read_bytes().index(bad)}" in result.stderr
    assert (result.json()["events"], result.json()["gaps"]) == (4, 1)


@pytest.mark.parametrize("version, compression", [(6, "none"), (7, "zlib")])
def test_a_damaged_file_is_refused_with_an_offset(tracectl, tmp_path, version, compression):
    dat = sample(version=version, compression=compression, page_bytes=256)
    whole = dat.save(tmp_path / "trace.dat").read_bytes()
    chance = random.Random(version)
    cut = [whole[:size] for size in [11, *chance.sample(range(11, len(whole)), 15)]]
    changed = [whole[:at] + b"\xff" + whole[at + 1:]
               for at in [*range(10, 34, 2), *chance.sample(range(len(whole)), 15)]]

    for content in cut + changed:
        (tmp_path / "trace.dat").write_bytes(content)
        (tmp_path / "out.pftrace").write_text("precious")
        result = tracectl("import", "trace.dat", "-o", "out.pftrace", check=False)
        if result.returncode != 0 or content in cut:
            assert result.returncode == 1, result
            assert re.search(r"trace.dat: .*offset \d+", result.stderr), result
            assert (tmp_path / "out.pftrace").read_text() == "precious"


@pytest.mark.parametrize("how", ["zstd", "deflate", "none"])
def test_a_trace_can_go_to_a_pipe(tracectl, tmp_path, how):
    result = tracectl("import", sample().save(tmp_path / "trace.dat"), "--compress", how, "-o", "-")
    (tmp_path / "out.pftrace").write_bytes(result.stdout_bytes)
    info = tracectl.json("info", "out.pftrace")
    assert (info["events"], info["truncated"]) == (6, False)
    trace_processor.assert_clean(tmp_path / "out.pftrace")


@pytest.mark.parametrize("arguments, status, words", [
    (["trace.dat", "-o", "trace.dat"], 2, "would replace"),
    (["trace.dat", "--compress", "lzma"], 2, "zstd"),
    (["missing.dat"], 1, "No such file"),
    (["-"], 1, "not a regular file"),
])
def test_mistakes_are_explained(tracectl, tmp_path, arguments, status, words):
    before = sample().save(tmp_path / "trace.dat").read_bytes()
    result = tracectl("import", *arguments, check=False)
    assert result.returncode == status and words in result.stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
