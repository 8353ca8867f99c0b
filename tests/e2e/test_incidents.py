"""Replays small recordings of staged stalls. `./dev accuracy cut` makes them."""

import pytest

from incidents.fixtures import FIXTURES
from incidents.score import grade, recordings
from lib import trace_processor


@pytest.mark.parametrize("recording", recordings(FIXTURES), ids=lambda recording: recording.name)
def test_why_names_the_mechanism_the_culprit_and_the_length(recording):
    graded = grade(recording, "at-once")
    assert graded.perfect, graded.describe()


@pytest.mark.parametrize("name", ["file-lock-script", "throttled-slice", "disk-many-reads"])
def test_perfetto_imports_what_the_shipped_session_records(name):
    trace = FIXTURES / "6.12" / name / "at-once.pftrace"
    assert trace_processor.problems(trace) == {}
    assert trace_processor.scalar(trace, "select count(*) from sched") > 100
    assert trace_processor.scalar(trace, "select count(*) from perf_sample") > 10


@pytest.mark.parametrize("name", ["child-computing", "child-asleep", "lock-java-monitor"])
def test_a_young_server_is_not_taken_for_batch_work(name, tracectl):
    [recording] = [each for each in recordings(FIXTURES) if each.folder.name == name]
    rows = tracectl("stalls", "--json", recording.folder / "at-once.pftrace").json_lines()
    assert (recording.truth["victim"], recording.truth["mechanism"]) in [
        (row["unit"], row["mechanism"]) for row in rows]
