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
