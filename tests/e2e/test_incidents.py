"""Replays small recordings of staged stalls. `./dev accuracy cut` makes them."""

import pytest

from incidents.fixtures import FIXTURES
from incidents.score import grade, recordings


@pytest.mark.parametrize("recording", recordings(FIXTURES), ids=lambda recording: recording.name)
def test_why_names_the_mechanism_the_culprit_and_the_length(recording):
    graded = grade(recording, "at-once")
    assert graded.perfect, graded.describe()
