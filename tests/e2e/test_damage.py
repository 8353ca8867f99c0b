"""A damaged or missing stretch of a file is a gap: every command works on the rest, and says so."""

import collections
import shutil

import pytest

from lib import chunks, synthetic
from lib.paths import SOURCE
from lib.process import run
from lib.schedules import REPORTS, TOOLS, Machine, simulate
from lib.synthetic import MS, START_NS

ALL_KINDS = (SOURCE / "tests/fixtures/version-1.pftrace").read_bytes()
MERGED = SOURCE / "tests/fixtures/release-0.1/merged.pftrace"
READ_BY = {"meta": "sched", "ftrace": "sched", "samples": "profile", "off-cpu": "offcpu",
           "spans": "spans", "counters": "summary"}


def gaps(tracectl, path, *options):
    return {(gap["source"], gap["reason"])
            for gap in tracectl.json("info", path, *options, check=False)["gaps"]}


def assert_all_commands_work(tracectl, tmp_path, content, gap):
    (tmp_path / "t").write_bytes(content)
    (tmp_path / "whole").write_bytes(ALL_KINDS)
    assert gap in gaps(tracectl, "t")

    printed = tracectl("print", "--json", "t", check=False)
    assert printed.returncode == (gap[1] == "damaged" and "damaged" in printed.stderr)
    rest = iter((e["ts"], e["fields"]) for e in tracectl.events("whole"))
    assert all((e["ts"], e["fields"]) in rest for e in printed.json_lines())

    for report in REPORTS + ["profile", "offcpu"]:
        notes = " ".join(tracectl.json("report", report, "t")["notes"])
        assert f"({gap[1]})" in notes or report not in ("summary", READ_BY[gap[0]])
    assert "Nothing was lost" not in tracectl("report", "t").stdout
    assert f"({gap[1]})" in tracectl("report", "-", "--html", "-", input=content).stdout
    tracectl.json("why", "t")

    for command in ["cut"], ["symbolize"], ["export", "--format", "perfetto"], ["merge", MERGED]:
        tracectl(*command, "t", "-o", "copy")
        info = tracectl.json("info", "copy")
        assert not info["damaged"] and not info["truncated"]
        assert command[0] == "merge" or gap in gaps(tracectl, "copy")
    tracectl("export", "t", "--format", "ctf", "-o", "ctf")
    shutil.rmtree(tmp_path / "ctf")
    for form in "folded", "pprof":
        result = tracectl("export", "t", "--format", form, "-o", form, check=False)
        assert result.returncode == 0 or "no stack samples" in result.stderr


@pytest.mark.parametrize("kind, which", [(kind, -1) for kind in READ_BY] + [("meta", 0)])
def test_damage_in_each_kind_of_chunk(tracectl, tmp_path, kind, which):
    chunk = [c for c in chunks.find(ALL_KINDS) if c.kind == kind][which]
    content = chunks.flipped(ALL_KINDS, (chunk.body + chunk.end) // 2)
    assert_all_commands_work(tracectl, tmp_path, content, (kind, "damaged"))


def test_a_damaged_header_in_a_file_without_its_index(tracectl, tmp_path):
    chunk = [c for c in chunks.find(ALL_KINDS) if c.kind == "ftrace"][1]
    content = chunks.flipped(ALL_KINDS, chunk.start + 12)[:-1]
    assert_all_commands_work(tracectl, tmp_path, content, ("ftrace", "damaged"))


def test_a_file_cut_short(tracectl, tmp_path):
    chunk = [c for c in chunks.find(ALL_KINDS) if c.kind == "ftrace"][-1]
    assert_all_commands_work(tracectl, tmp_path, ALL_KINDS[:chunk.end - 1], ("ftrace", "truncated"))


def test_a_cut_within_the_trailer_loses_nothing(tracectl, tmp_path):
    (tmp_path / "t").write_bytes(ALL_KINDS[:-30])
    assert gaps(tracectl, "t") == set()


def intervals(path):
    found = collections.defaultdict(list)
    for line in run(TOOLS / "dump_model", path, 0, 2).stdout.splitlines():
        kind, tid, start, end = line.split()
        # A request whose queueing was lost counts from its issue, and for the issuer.
        key = kind if kind == "pair" else (kind.removesuffix("-open"), tid)
        found[key].append((int(start), int(end), "open" in kind or kind == "pair"))
    return found


def assert_nothing_is_invented(path, truth):
    """What is whole is true, and what is open lies within something true."""
    found = intervals(path)
    for key, items in found.items():
        for start, end, is_open in items:
            assert (start, end, False) in truth[key] or (is_open and (start == end or any(
                left <= start and end <= right for left, right, _ in truth[key]))), (key, start)
    return sum(map(len, found.values()))


def test_no_cut_and_no_damage_invents_a_run_or_a_wait(tracectl, tmp_path):
    """A cut anywhere in a chunk is the same as one at its start: test_trace_file.c tries all."""
    path = simulate(2, cut_chance=0.02, wakes_the_awake=False)[0].save(tmp_path / "t")
    data, truth = path.read_bytes(), intervals(path)
    events = [chunk for chunk in chunks.find(data) if chunk.kind == "ftrace"]
    assert len(events) > 20
    for n, chunk in enumerate(events):
        for content, least in ((data[:chunk.end - 1], 100 * (n > len(events) / 2)),
                               (chunks.flipped(data, chunk.start + 12)[:-1], 500)):
            path.write_bytes(content)
            assert assert_nothing_is_invented(path, truth) >= least
        path.write_bytes(chunks.flipped(data, chunk.end - 2))
        tracectl("cut", path, "-o", "mended")
        assert assert_nothing_is_invented(tmp_path / "mended", truth) >= 500


def test_a_wait_does_not_run_on_into_the_part_that_was_cut_off(tracectl, tmp_path):
    machine = Machine("api", "other")
    machine.run(0, 1, "other")
    machine.emit(1, 1, "test/tick", 0)
    machine.end_chunk(1)
    machine.wake(10, 0, "api", target=1)
    machine.emit(4790, 0, "test/tick", 0)
    machine.end_chunk(0)
    machine.run(11, 1, "api")
    data = machine.save(tmp_path / "t").read_bytes()
    (tmp_path / "t").write_bytes(data[:chunks.find(data)[-1].start])

    assert tracectl.json("report", "sched", "t")["worst_waits"] == []
    text = tracectl("report", "t", env={"TZ": "UTC"}).stdout
    assert "waiting for a CPU" not in text and "Nothing was lost" not in text
    assert {"source": "ftrace", "cpu": 1, "reason": "truncated", "from_ns": START_NS + MS,
            "to_ns": START_NS + 4790 * MS, "lost": 0} in tracectl.json("info", "t")["gaps"]
    assert not tracectl.json("why", "t")["found"]


def test_waits_are_unknown_if_a_whole_cpu_is_missing(tracectl, tmp_path):
    data = synthetic.busy(5).save(tmp_path / "t").read_bytes()
    (tmp_path / "t").write_bytes(data[:chunks.find(data)[-1].start])
    rows = tracectl.json("report", "sched", "t")["threads"]
    assert [(row["run_ns"] > 0, row["wait_ns"]) for row in rows if row["comm"] == "api"] == [
        (True, None)]
    assert "an unknown number lost" in tracectl("cut", "t", "-o", "copy").stdout


def test_a_lost_rename_leaves_no_wrong_name(tracectl, tmp_path):
    machine = Machine("before")
    machine.run(0, 0, "before")
    machine.end_chunk(0)
    machine.rename(10 * MS, 0, "after")
    machine.emit(20, 0, "test/tick", 0)
    machine.run(30, 0, None)
    data = machine.save(tmp_path / "t").read_bytes()
    renaming = [chunk for chunk in chunks.find(data) if chunk.kind == "meta"][-1]
    (tmp_path / "t").write_bytes(chunks.flipped(data, renaming.end - 2))

    [tick] = tracectl("print", "--json", "t", "-e", "tick", check=False).json_lines()
    assert tick["comm"] == "<...>"
    [row] = tracectl.json("report", "sched", "t")["threads"]
    assert (row["comm"], row["unit"], row["run_ns"]) == ("after", None, 30 * MS)


def test_events_whose_types_are_lost_never_take_another_files(tracectl, tmp_path):
    first = synthetic.busy(5).save(tmp_path / "first")
    synthetic.busy(5, session=2, start_ns=2 * START_NS).save(tmp_path / "second")
    data = first.read_bytes()
    first.write_bytes(chunks.flipped(data, chunks.find(data)[0].end - 2))
    tracectl("merge", "first", "second", "-o", "t")
    assert tracectl.events("t") == tracectl.events("second")


def test_a_machine_without_its_header_harms_no_other(tracectl, tmp_path):
    data = MERGED.read_bytes()
    header = next(chunk for chunk in chunks.find(data) if chunk.machine == 1)
    (tmp_path / "t").write_bytes(chunks.flipped(data, header.end - 2))
    assert tracectl.events("t") == tracectl.events(MERGED)
    assert ("meta", "damaged") in gaps(tracectl, "t", "--machine", "1")
    assert tracectl.json("report", "t", "--machine", "1")["events"] > 0
    tracectl("cut", "t", "-o", "copy")


def test_the_next_file_of_a_session_makes_up_for_a_cut(tracectl, tmp_path):
    data = synthetic.busy().save(tmp_path / "whole").read_bytes()
    (tmp_path / "short").write_bytes(data[:len(data) * 3 // 4])
    tracectl("cut", "whole", "--from", "+20ms", "-o", "rest")
    tracectl("merge", "short", "rest", "-o", "t")
    assert tracectl.events("t") == tracectl.events("whole")
    # Its header promises four CPUs, and nothing says that the two silent ones were idle.
    assert {gap["cpu"] for gap in tracectl.json("info", "t")["gaps"]} == {2, 3}
