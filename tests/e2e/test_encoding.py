"""Perfetto's reading of awkward event streams, made up by tests/unit/ftrace/write_sample.c."""

import pytest

from lib import trace_processor
from lib.paths import BUILD
from lib.process import run

FILTERED, CHANGING, LOSSY, COARSE, OLD = 1, 2, 4, 8, 16
PROGRAM = BUILD / "tests/unit/ftrace/write_sample"


def write_sample(tmp_path, *arguments):
    """The path of the trace, and how many events it has."""
    path = tmp_path / "sample.pftrace"
    with path.open("wb") as file:
        result = run(PROGRAM, *arguments, stdout=file)
    return path, int(result.stderr)


@pytest.mark.parametrize("variant, first_chunk", [
    (0, 0),
    (0, 2),
    (FILTERED | CHANGING, 0),
    (FILTERED | COARSE, 1),
    (CHANGING | LOSSY | COARSE, 0),
    (FILTERED | CHANGING | LOSSY | COARSE | OLD, 3),
])
def test_scheduling_imports_cleanly_from_any_chunk(tmp_path, variant, first_chunk):
    trace, n_events = write_sample(tmp_path, "sched", variant, first_chunk)
    expected = {"ftrace_cpu_has_data_loss": 1} if variant & LOSSY else {}
    assert trace_processor.problems(trace) == expected

    [seen] = trace_processor.query(trace, """
        select (select count(*) from ftrace_event) as events,
               (select value from stats where name = 'compact_sched_switch_skipped') as skipped""")
    assert seen["events"] + seen["skipped"] == n_events
    assert seen["skipped"] <= (1 if first_chunk and variant else 0)


def test_markers_symbols_and_generic_events_import_cleanly(tmp_path):
    trace, n_events = write_sample(tmp_path, "kinds")
    assert trace_processor.problems(trace) == {}
    assert trace_processor.scalar(trace, "select count(*) from ftrace_event") == n_events
    assert trace_processor.scalar(trace, "select value from counter") == 3
    assert trace_processor.query(trace, "select name, dur from slice order by ts") == [
        {"name": "work", "dur": 4}, {"name": "alpha", "dur": 1}, {"name": "beta", "dur": 1}]

    assert trace_processor.query(trace, """
        select key, display_value as value from ftrace_event join args using (arg_set_id)
        where name = 'arrays' or key in ('f30', 'f31') order by key""") == [
        {"key": "f30", "value": "0"},
        {"key": "name", "value": "a\ufffd"},
        {"key": "numbers", "value": "-1,2"}]
