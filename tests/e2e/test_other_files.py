"""Files that tracedd did not write: traces of Perfetto's recorder, and those given by mistake."""

import pytest

from lib.synthetic import MS, START_NS, Trace, message

KERNEL_LINE = b"  bash-1977  [000] d..2. 17284.993652: sched_waking: comm=a pid=7 prio=120\n"


@pytest.mark.parametrize("command", ["info", "import"])
@pytest.mark.parametrize("content, words", [
    (b"", "empty"),
    (b"\x1f\x8b\x08", "gunzip"),
    (b"BZh91AY&SY\xff", "bunzip2"),
    (b"trace.dat".ljust(257, b"\0") + b"ustar\0", "tar -xf"),
    (b"PERFILE2\x68\0", "perf report"),
    (b"\x7fELF\x02\x01", "tracectl record --only"),
    (b"# tracer: nop\n#\n" + KERNEL_LINE, "trace-cmd extract"),
    (b"TRACE:\n# tracer: nop\n", "kernel's text trace"),
    (KERNEL_LINE * 100, "kernel's text trace"),
    (b"cpus=2\n" + KERNEL_LINE, "trace.dat itself"),
    (b'{"traceEvents": []}', "JSON"),
    (b"<!DOCTYPE html>", "browser"),
    (b"\nhello\n" * 100, "it is text"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_mistaken_file_gets_its_cause_and_cure(tracectl, tmp_path, command, content, words):
    (tmp_path / "given").write_bytes(content)
    result = tracectl(command, "given", check=False)
    assert result.returncode == 1 and words in result.stderr


@pytest.mark.parametrize("command, content, words", [
    ("info", b"\x17\x08\x44tracing6\0", "tracectl import"),
    ("info", b"\n\xff\xff\xff\xff\xff\xff\x7f", "not a trace"),
    ("info", message((1, message((11, b"")))), "linux.ftrace"),
    ("import", b"\x01\x02", "trace-cmd record"),
])
def test_each_command_says_what_it_takes(tracectl, tmp_path, command, content, words):
    (tmp_path / "given").write_bytes(content)
    result = tracectl(command, "given", check=False)
    assert result.returncode == 1 and words in result.stderr


def test_a_trace_needs_no_import(tracectl, tmp_path):
    result = tracectl("import", Trace().save(tmp_path / "t.pftrace"), check=False)
    assert result.returncode == 1 and "needs no import" in result.stderr


def packet(sequence, *fields):
    return message((1, message((10, sequence), *fields)))


def bundle(sequence, switches=(), wakings=(), cpu=0, dropped=0):
    """Compact events, each (ms, tid) of the thread that runs next or is woken."""
    def columns(events, time_tag, constants):
        times = [0] + [START_NS + ms * MS for ms, _ in events]
        values = {time_tag: [b - a for a, b in zip(times, times[1:])],
                  3 if time_tag == 1 else 8: [tid for _, tid in events]}
        values |= {tag: [value] * len(events) for tag, value in constants.items()}
        return [(tag, b"".join(message((1, n))[1:] for n in ns)) for tag, ns in values.items()]

    compact = message((5, "worker"), *columns(switches, 1, {2: 1, 4: 120, 6: 0}),
                      *columns(wakings, 7, {9: cpu, 10: 120, 11: 0, 12: 0}))
    return packet(sequence, (42, dropped), (1, message((1, cpu), (4, compact))))


# Five times, 102 wakes 101, which waits for 2 ms and runs for 5 ms.
ROUNDS = range(10, 60, 10)
WAKINGS = [(ms, 101) for ms in ROUNDS]
SWITCHES = [(1, 0), (2, 102)] + [s for ms in ROUNDS for s in ((ms + 2, 101), (ms + 7, 102))]
OPENING = packet(1, (45, message((1, message((1, "Linux"), (3, "6.1.0"))))))


@pytest.mark.parametrize("sources", [
    bundle(2, SWITCHES, WAKINGS),
    bundle(2, SWITCHES) + bundle(3, wakings=WAKINGS),
    bundle(3, wakings=WAKINGS) + bundle(2, SWITCHES),
    bundle(2, SWITCHES[:5], WAKINGS[:2]) + bundle(3, SWITCHES, WAKINGS) +
    bundle(2, SWITCHES[5:], WAKINGS[2:]),
], ids=["one", "split", "wakings-first", "twice"])
def test_perfettos_data_sources_make_one_timeline(tracectl, sources):
    threads = tracectl.json("report", "sched", "-", input=OPENING + sources)["threads"]
    woken, = [thread for thread in threads if thread["tid"] == 101]
    assert (woken["wait_ns"], woken["run_ns"], woken["switches"]) == (10 * MS, 25 * MS, 5)
    wakings = tracectl("print", "--json", "-e", "sched/sched_waking", "-", input=OPENING + sources)
    assert [event["tid"] for event in wakings.json_lines()] == [102] * 5


def test_packets_that_perfettos_buffer_dropped_are_a_gap(tracectl):
    data = bundle(2, SWITCHES[:4], dropped=1) + bundle(2, SWITCHES[8:], dropped=1)
    gap, = tracectl.json("info", "-", input=data)["gaps"]
    assert (gap["from_ns"], gap["to_ns"]) == (START_NS + 17 * MS, START_NS + 42 * MS)


def test_what_is_left_out_of_perfettos_trace_is_said(tracectl):
    data = (bundle(2, SWITCHES, cpu=3) + packet(5, (11, b"")) * 3 + packet(6, (7, b"")) +
            packet(7, (39, b"")) * 2 + packet(8, (98, 1), (1, b"")) + packet(1, (35, b"")))
    result = tracectl("info", "--json", "-", input=data)
    said = ("3 of track events, 1 of system and process counters, 1 of further machines, "
            "2 of other data")
    assert said in result.stderr and said in result.json()["notes"][0]
    assert "first switch" in result.json()["notes"][1]
    assert result.json()["cpus"] == 4


def test_the_recorders_own_book_keeping_is_no_cause_for_a_warning(tracectl):
    """These are the packets that v58 writes into every trace."""
    data = b"".join(packet(1, (3, 0), (58, 6), (tag, b"")) for tag in (33, 35, 36, 69, 89, 124))
    assert tracectl("info", "-", input=data + bundle(2, SWITCHES)).stderr == ""


def test_a_process_is_named_after_its_program_unless_events_name_it(tracectl):
    tree = message((1, message((1, 100), (3, "/usr/bin/server"), (3, "-v"))),
                   (2, message((1, 101), (3, 100))), (1, message((1, 102), (3, "python3"))))
    data = OPENING + packet(4, (8, START_NS), (2, tree)) + bundle(2, SWITCHES, WAKINGS)
    rows = tracectl.json("report", "sched", "--by", "process", "-", input=data)["processes"]
    assert {row["pid"]: row["comm"] for row in rows} == {100: "server", 102: "worker"}
