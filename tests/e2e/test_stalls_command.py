"""`tracectl stalls`, on made-up traces and logs."""

import datetime
import json
import random
import select

import pytest

from lib.process import TIMEOUT_S, run
from lib.stall_rows import lines, row, starved
from lib.synthetic import MS

UTC = {"TZ": "UTC"}


def stalls(tracectl, *arguments, **options):
    return tracectl("stalls", "--json", *arguments, **options).json_lines()


def numbers(rows):
    return [int(one["id"].removeprefix("row-")) for one in rows]


def test_a_stall_in_a_trace_becomes_a_row(tmp_path, tracectl):
    trace = starved(["api"], [(2000, 3500)], 6000).save(tmp_path / "t")
    [found] = stalls(tracectl, trace)
    assert found.keys() == row(0).keys() | {"cgroup"}
    assert found["duration_ns"] == pytest.approx(1500 * MS, abs=MS)
    assert found["start"] == "2026-01-02T03:02:12.000000Z"
    assert [found[key] for key in ("host", "unit", "mechanism", "culprit_unit", "count")] == \
        ["alpha", "api.service", "cpu", "hog.service", 1]
    assert "hog.service held" in tracectl("stalls", trace).stdout
    assert stalls(tracectl, trace, "--min", "2s") == stalls(tracectl, trace, "--from", "+4s") == []
    assert stalls(tracectl, "-", input=trace.read_bytes()) == [found]


def test_one_stall_has_one_id_wherever_it_is_found(tmp_path, tracectl):
    alpha, beta = (starved(["api"], [(2000, 3500)], 6000, host=host).save(tmp_path / host)
                   for host in ("alpha", "beta"))
    tracectl("cut", alpha, "--from", "+1s", "-o", "part")
    tracectl("merge", alpha, beta, "-o", "both")
    (tmp_path / "log").write_text(tracectl("stalls", "--json", alpha).stdout)
    rows = stalls(tracectl, alpha, "part", "log", "both", beta)
    assert sorted(one["host"] for one in rows) == ["alpha", "beta"]
    assert stalls(tracectl, "both") == rows


@pytest.mark.parametrize("n_stalls, counts", [(3, [1, 1, 1]), (14, [14])])
def test_a_storm_is_folded(tmp_path, tracectl, n_stalls, counts):
    storm = [(ms, ms + 500) for ms in range(2000, 2000 + n_stalls * 2000, 2000)]
    storm[2] = (6000, 6900)
    rows = stalls(tracectl, starved(["api"], storm, 32000).save(tmp_path / "t"))
    assert [one["count"] for one in rows] == counts
    assert rows[-1]["duration_ns"] == pytest.approx(900 * MS, abs=MS)
    assert sum(one.get("total_ns", one["duration_ns"]) for one in rows) == \
        pytest.approx((n_stalls * 500 + 400) * MS, rel=0.01)


def test_one_cause_with_fifty_victims_is_one_incident(tmp_path, tracectl):
    trace = starved([f"v{n}" for n in range(50)], [(2000, 4000)], 6000).save(tmp_path / "t")
    [found] = stalls(tracectl, trace)
    assert (found["count"], found["culprit_unit"]) == (50, "hog.service")
    assert len({found["unit"], *found["other_units"].split()}) == 50
    (tmp_path / "log").write_bytes(lines(found))
    assert stalls(tracectl, "log", "--unit", "v17") == [found]

    [told] = stalls(tracectl, "--for-daemon", trace)
    assert sorted(tid for tid, _, _ in told["stalls"]) == list(range(100, 150))
    assert told["stalls"][0][:2] == [found["tid"], told["start_ns"]]


def test_logs_of_many_hosts_give_each_id_once_in_time_order(tmp_path, tracectl):
    for host in "ab":
        (tmp_path / "logs" / host).mkdir(parents=True)
    (tmp_path / "logs/README").write_text("Collected on Monday.\n")
    (tmp_path / "logs/a/stalls.jsonl").write_bytes(lines(row(5), row(1), row(3, duration_ns=9**10)))
    (tmp_path / "logs/b/old.jsonl").write_bytes(lines(row(3), row(2, host="beta"), row(1)))
    run("zstd", "-q", "--rm", tmp_path / "logs/b/old.jsonl")
    assert stalls(tracectl, "logs", "logs/a/stalls.jsonl") == \
        [row(1), row(2, host="beta"), row(3, duration_ns=9**10), row(5)]
    text = tracectl("stalls", "logs", env=UTC).stdout.splitlines()
    assert text[0].split() == ["TIME", "LENGTH", "HOST", "UNIT", "MECHANISM", "WHAT"]
    assert text[2].split()[:7] == \
        ["2026-03-01", "03:00:02", "500", "ms", "beta", "mailer.service", "file-lock"]


def test_more_rows_than_memory_holds_are_still_sorted(tmp_path, tracectl):
    order = [*range(35_000), *range(0, 35_000, 50)]
    order[9000:] = random.Random(1).sample(order[9000:], len(order) - 9000)
    (tmp_path / "log").write_text("".join(
        f'{{"id":"row-{n}","start":"2026-03-01T03:00:00.{n:06}Z","mechanism":"cpu"}}\n'
        for n in order))
    assert numbers(stalls(tracectl, "log")) == list(range(35_000))


@pytest.mark.parametrize("content, warning", [
    (lines(row(1), row(2)) + lines(row(3))[:90], ""),
    (lines(row(1), row(2))[:-1], ""),
    (b"\xef\xbb\xbf" + lines(row(1), row(2, new={"a": [1]})).replace(b"\n", b"\r\n\r\n"), ""),
    (lines(row(1)) + bytes(5000) + lines(row(3))[:90] + lines(row(2)), ""),
    (lines(row(1)) + b"[]\n{}\nnonsense\n" + lines(row(2)), "skipped 3 lines"),
    (lines(row(1), row(3, summary="x" * 3_000_000), row(2)), "skipped 1 line"),
    (lines(row(1), row(3, version=2), row(2)), "newer tracectl"),
], ids="torn unended windows power-cut nonsense long later".split())
def test_a_rough_log_gives_its_whole_rows(tmp_path, tracectl, content, warning):
    (tmp_path / "log").write_bytes(content)
    result = tracectl("stalls", "--json", "log")
    assert result.json_lines() == [row(1), row(2)]
    assert warning in result.stderr and bool(result.stderr) == bool(warning)


def test_a_compressed_log_that_is_cut_short_gives_its_first_rows(tmp_path, tracectl):
    (tmp_path / "log").write_bytes(lines(*map(row, range(2000))))
    run("zstd", "-q", tmp_path / "log")
    (tmp_path / "cut").write_bytes((tmp_path / "log.zst").read_bytes()[:-20])
    result = tracectl("stalls", "--json", "cut")
    found = numbers(result.json_lines())
    assert "cut short" in result.stderr and found == list(range(max(len(found), 1500)))


def test_traced_text_stays_text(tmp_path, tracectl):
    evil = "\x1b[2J%s\n03:00:00 forged"
    (tmp_path / "log").write_bytes(lines(row(1, unit=evil, summary=evil, mechanism=evil)))
    for options in [], ["--by", "unit"]:
        text = tracectl("stalls", "log", *options).stdout
        assert "\x1b" not in text and len(text.splitlines()) == 2
    assert stalls(tracectl, "log")[0]["unit"] == evil


def test_scope_and_totals(tmp_path, tracectl):
    recent = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(hours=2)
    (tmp_path / "log").write_bytes(lines(
        row(1, duration_ns=3000 * MS), row(10, unit="api.service", pid=9, comm="worker"),
        row(20, mechanism="cpu", count=14, total_ns=5000 * MS), row(30, start=recent)))
    for options, expected in [
            ("--unit api", [10]), ("--pid 9", [10]), ("--comm work*", [10]), ("--min 1s", [1]),
            ("--from -12h", [30]), ("--from -1h", []), (f"--from {recent:%H:%M}", [30]),
            ("--from 2026-03-01T03:00:03Z --to 03:00:20", [1, 10])]:
        assert numbers(stalls(tracectl, "log", *options.split(), env=UTC)) == expected, options
    groups = tracectl.json("stalls", "log", "log", "--by", "mechanism")["groups"]
    assert [(one["mechanism"], one["count"], one["total_ns"], one["max_ns"]) for one in groups] == \
        [("cpu", 14, 5000 * MS, 500 * MS), ("file-lock", 3, 4000 * MS, 3000 * MS)]


@pytest.mark.parametrize("arguments, status, words", [
    ("log --by thread", 2, "mechanism, unit, culprit or host"), ("log --from +1s", 2, "-10min"),
    ("log --cpus 0", 2, "only on traces"), ("log --by unit --follow", 2, "not both"),
    ("missing", 1, "No such file"), ("text", 1, "not a trace")])
def test_refusals(tmp_path, tracectl, arguments, status, words):
    (tmp_path / "log").write_bytes(lines(row(1)))
    (tmp_path / "text").write_text("Dear diary\n")
    result = tracectl("stalls", *arguments.split(), check=False)
    assert result.returncode == status and words in result.stderr


def next_number(child):
    assert select.select([child.stdout], [], [], TIMEOUT_S)[0]
    return numbers([json.loads(child.stdout.readline())])[0]


def test_follow_goes_on_across_a_rotation_and_ends_with_its_reader(tmp_path, tracectl):
    log = tmp_path / "log"
    log.write_bytes(lines(row(1)) + lines(row(2))[:90])
    child = tracectl.spawn("stalls", "--json", "--follow", log, bufsize=0)
    assert next_number(child) == 1
    with log.open("ab") as file:
        file.write(lines(row(2))[90:] + lines(row(1)))
    log.rename(tmp_path / "old")
    log.write_bytes(lines(row(3)))
    assert [next_number(child), next_number(child)] == [2, 3]
    child.stdout.close()
    assert child.wait(TIMEOUT_S) == 0
