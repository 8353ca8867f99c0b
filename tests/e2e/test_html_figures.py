"""What the page says, in a real browser, against what the command line says."""

import re

import pytest

from lib import synthetic
from lib.page import incident, one_line, text_table
from lib.paths import SOURCE
from lib.schedules import Machine
from lib.stall_rows import starved
from lib.synthetic import MS
from lib.trace_cmd import shared_recording

FIXTURES = SOURCE / "tests/fixtures"
FILE_LOCK, HOGS = incident("file-lock-script"), incident("cpu-both-taken")
MIXED = FIXTURES / "version-1.pftrace"
ZONE = {"env": {"TZ": "Asia/Kathmandu"}}
# The two have their own ways to show that a cell has nothing.
BLANKS = {"", "-", "0 ns", "unknown"}


def assert_same_rows(shown, printed, extra=0):
    """Each cell of the page is in the same row of the text, which may have a few more."""
    assert len(shown) == len(printed)
    for ours, theirs in zip(shown, printed):
        # A byte that is not UTF-8 is an escape in a terminal, and U+FFFD in JSON.
        left = [re.sub(r"\\x[89a-f].", "\ufffd", cell) for cell in theirs if cell not in BLANKS]
        for cell in ours:
            if cell not in BLANKS:
                left.remove(cell.removeprefix("at least "))
        assert len(left) <= extra, (ours, theirs)


def assert_same_answer(page, tracectl, *question):
    why = tracectl.json("why", *question, **ZONE)
    shown = one_line(page.text("main"))
    for sentence in " ".join(why["sentences"]).split(". "):
        assert sentence in shown
    if not why["found"]:
        return
    printed = re.findall(r"^ *(\d+%)  (\S+) +(\w+)", tracectl("why", *question).stdout, re.M)
    findings = page.all("#findings li > a", "[...e.children].map(part => part.textContent)")
    assert printed and set(printed) <= {(share, *rest) for share, _, *rest in findings}
    assert [cells[2] for cells in sorted(findings, key=lambda cells: cells[2])] == sorted(
        finding["mechanism"] for finding in why["findings"])
    assert {frame for link in why["chain"] for frame in link["stack"]} <= set(
        page.all("#chain .frames li"))


def assert_same_tables(page, tracectl, *question):
    def report(name):
        return tracectl("report", name, *question, "--top", "0", **ZONE).stdout

    sched = report("sched")
    assert_same_rows(page.rows("threads"), text_table(sched, "Time on a CPU, and waiting for one"))
    for name, title in (("waits", "Longest waits for a CPU"),
                        ("blocks", "Longest uninterruptible sleeps")):
        shown = page.all(f"#{name}-table tbody tr", "[...e.cells].map(cell => cell.textContent)")
        printed = text_table(sched, title) if title in sched else []
        assert_same_rows(shown, printed[:10], extra=3)
        assert not printed[10:] or f"of {len(printed):,} " in page.text(f"#{name}-table")
    n_waits = sum(row["waits"] for row in tracectl.json("report", "sched", *question)["threads"])
    assert page.all(f"#heat p ={n_waits:,} waits, by start")

    if "The slowest" in (spans := report("spans")):
        assert_same_rows(page.rows("slowest"), text_table(spans, "The slowest"), extra=2)
        assert_same_rows(page.rows("names"), text_table(spans, "Spans"), extra=2)

    summary = tracectl.json("report", "summary", *question, **ZONE)
    assert page.all("#summary li") == summary["findings"]
    assert set(summary["about"]) <= set(page.all("#about p"))


def assert_same_stalls(page, tracectl, *question):
    printed = text_table(tracectl("stalls", *question, **ZONE).stdout)
    assert sorted([start[:8], *rest] for start, *rest in page.rows("stalls")) == sorted(
        [start[-8:], *rest] for start, *rest in printed)


@pytest.mark.parametrize("question", [
    [FILE_LOCK], [HOGS], [HOGS, "--unit", "routes", "--from", "+500ms"], [HOGS, "--cpus", "1"],
    [incident("disk-postgres-commit")], [incident("throttled-behind-nginx")],
    [incident("healthy-busy-nginx")], [MIXED], [FIXTURES / "release-0.1/spans.pftrace"],
], ids=lambda question: " ".join([question[0].parent.name, question[0].stem, *question[1:]]))
def test_every_figure_equals_the_command_lines(page, tracectl, question):
    page.open("report", *question, **ZONE)
    assert_same_answer(page, tracectl, *question)
    assert_same_tables(page, tracectl, *question)
    assert_same_stalls(page, tracectl, *question)


def test_stalls_of_one_trace_has_its_whole_page(page, tracectl):
    page.open("stalls", HOGS, "--min", "2s", **ZONE)
    assert_same_answer(page, tracectl, HOGS, "--min", "2s")
    assert_same_stalls(page, tracectl, HOGS, "--min", "2s")


def test_the_stalls_of_several_traces_and_their_totals(page, tracectl):
    traces = [FILE_LOCK, HOGS, incident("throttled-slice")]
    printed = text_table(page.open("stalls", *traces, **ZONE))
    assert [[time, *rest] for time, _, *rest in page.rows("stalls")] == printed[::-1]
    for by in "mechanism", "unit", "culprit", "host":
        page.visit(f"#by={by}")
        totals = tracectl("stalls", *traces, "--by", by, **ZONE).stdout
        assert_same_rows(page.rows("totals"), text_table(totals), extra=1)


@pytest.mark.parametrize("by", ["unit", "thread"])
def test_the_changes_of_diff(page, by):
    output = page.open("diff", f"{HOGS}@..+900ms", f"{HOGS}@+1s..", "--by", by, "--top", "0")
    assert_same_rows(page.rows("changes"), text_table(output, "added up over threads"))


def test_the_samples_of_the_summary_are_those_of_the_flame_graphs(page, tracectl):
    page.open("report", MIXED)
    assert "97 samples, 25 off-CPU stacks, 1 span event." in page.text("#about")
    assert tracectl("report", "profile", MIXED).stdout.startswith("97 samples")
    assert page.text("#flame-label").startswith("all: 97 samples")
    page.visit("#graph=off-cpu")
    assert "25 waits of at least 100 ms, 21.9 s" in tracectl("report", "offcpu", MIXED).stdout
    assert page.text("#flame-label").startswith("all: 21.9 s")
    assert "all of the trace's 25 off-CPU stacks" in page.text("#flame")

    n_samples = tracectl.json("report", "profile", MIXED, "--to", "+2s")["samples"]
    page.open("report", MIXED, "--to", "+2s")
    assert page.text("#flame-label").startswith(f"all: {n_samples} samples")
    assert f"{n_samples} of the trace's 97 samples. The others lie outside" in page.text("#flame")


@pytest.mark.parametrize("trace, unit, headline", [
    (incident("healthy-idle-redis"), "standby", "No stall of 250 ms or more was found."),
    (incident("running-redis-script"), "scores", "scores.service stalled for 2.23 s"),
    (MIXED, "init.scope", "No clear stall was found."),
    (FILE_LOCK, "redis-server", "No thread in the trace is in the unit 'redis-server'."),
])
def test_the_scope_is_shown_and_the_headline_is_a_real_stall_or_none(page, trace, unit, headline):
    page.open("report", trace, "--unit", unit)
    assert f"--unit {unit}" in page.text("#scope") and page.is_in_sight("#scope")
    assert page.text("#headline").startswith(headline)


def imported(tracectl, tmp_path, name):
    tracectl("import", shared_recording(tmp_path, name), "-o", "imported")
    return tmp_path / "imported"


def assert_no_all_clear(page, trace):
    page.open("report", trace)
    assert page.text("#headline") == "This trace cannot show whether anything stalled."
    assert "Waits for a CPU are unknown" in page.text("#heat")
    assert all(cells[-5:] == ["unknown"] * 5 for cells in page.rows("threads"))
    page.open("stalls", trace, "--by", "unit")
    assert page.text("h1") != "No stall was found"
    assert "cannot show stalls" in page.text(".caution")


def test_without_wake_ups_waits_are_unknown(page, tmp_path, monkeypatch):
    monkeypatch.delitem(synthetic.EVENTS, "sched/sched_waking")
    machine = Machine("api")
    for ms in 0, 2000:
        machine.run(ms, 0, "api")
        machine.run(ms + 5, 0, None)
    assert_no_all_clear(page, machine.save(tmp_path / "t"))


def test_a_real_trace_without_wake_ups(page, tracectl, tmp_path):
    assert_no_all_clear(page, imported(tracectl, tmp_path, "lisa-arm64"))


def test_without_a_wall_clock_times_count_from_boot(page, tracectl, tmp_path):
    trace = imported(tracectl, tmp_path, "server-6.1")
    page.open("stalls", trace, "--min", "10ms", **ZONE)
    assert "no wall clock" in page.text(".caution")
    assert not re.search(r"1970|\d\d:\d\d:\d\d", page.text("main") + page.text("title"))
    assert "Recorded 1.61 s from 22.848290" in page.text("#about")
    assert_same_tables(page, tracectl, trace)
    page.open("stalls", trace, "--min", "10ms", "--by", "unit", **ZONE)
    assert "boot + 23.237 s" in [cells[0] for cells in page.rows("stalls")]
    assert "1970" not in page.text("main")


def test_times_are_exact_after_a_year_of_uptime(page, tracectl, tmp_path):
    machine = starved(["api"], [(500, 1500)], 2000, start_ns=400 * 86400 * 1000 * MS + 999)
    trace = machine.save(tmp_path / "t")
    page.open("report", trace, **ZONE)
    assert_same_answer(page, tracectl, trace)
    assert_same_tables(page, tracectl, trace)


@pytest.mark.parametrize("minutes", [10, -10])
def test_times_follow_a_clock_that_was_set(page, tracectl, tmp_path, minutes):
    machine = starved(["api"], [(2000, 3500), (7000, 8000)], 10_000)
    machine.set_clock(5000 * MS, minutes * 60_000 * MS)
    trace = machine.save(tmp_path / "t")
    page.open("report", trace, **ZONE)
    assert "clock was set" in page.text("main")
    assert_same_tables(page, tracectl, trace)
    assert_same_stalls(page, tracectl, trace)


def test_every_one_of_many_threads_can_be_reached(page, tmp_path):
    names = [f"pool-{n}" for n in range(450)]
    machine = Machine(*names)
    for ms, name in enumerate(names):
        machine.wake(ms, 0, name)
        machine.run(ms + 0.1, 0, name)
    machine.run(450, 0, None)
    page.open("report", machine.save(tmp_path / "t"))
    assert "Showing 10 of 450 threads" in page.text("#threads")
    assert sorted(cells[0] for cells in page.rows("threads")) == sorted(names)
    last = page.text("#threads-table tbody tr:last-child a")
    page.click("#threads-table tbody tr:last-child a")
    assert f"{last} (tid" in page.text("#selected")


def test_a_trace_too_long_to_hold_is_added_up_but_keeps_its_stall(page, tracectl, tmp_path):
    """Two threads switch 200,000 times on CPU 1, while the victim starves on CPU 0."""
    machine = starved(["api"], [(500, 1500)], 2000)
    for tid, name in (200, "a"), (201, "b"):
        machine.task(tid, name)
    for n in range(-1, 40):
        if n == 0:
            machine.end_chunk(1)
        machine.switch((n + 1) * 10_000, 1, 200 + n % 2, "ab"[n % 2], state=0)
    machine.end_chunk(1, times=5000, step_ns=400_000)
    trace = machine.save(tmp_path / "t")
    page.open("why", trace, "--comm", "api", **ZONE)
    assert_same_answer(page, tracectl, trace, "--comm", "api")
    assert "The rest are added up" in page.text("#timeline")
    page.click("#findings a")
    assert "api (tid 100, api.service) was waiting for a CPU for 1.00 s" in page.text("#selected")
    page.visit("#threads=200&at=200_1400000000_1400100000")
    assert "50% running, 50% waiting for a CPU" in page.text("#selected")


def test_lost_events_are_told_before_the_answer(page):
    page.open("report", FIXTURES / "release-0.1/merged.pftrace")
    assert page.is_in_sight(".caution =Events are missing in 1 gap")


def test_an_empty_trace_gives_a_working_page(page, tmp_path):
    page.open("report", synthetic.Trace().save(tmp_path / "t"))
    assert "0 events" in page.text("#about")
    page.click("#timeline button =+")
    page.one("#timeline canvas", "e.focus()")
    page.press("ArrowDown", "n", "Enter", "ArrowLeft")
