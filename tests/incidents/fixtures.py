"""Cuts recordings down to the small traces that tests/e2e/test_incidents.py replays."""

import datetime
import shutil
from pathlib import Path

from lib.paths import TRACECTL
from lib.process import run

from .score import Recording, grade

FIXTURES = Path(__file__).with_name("fixtures")
# The seconds kept before and after the stall. The first that keeps the answer right is taken.
MARGINS_S = ((1, 0.3), (2.5, 1))
MOST_BYTES = 100_000


def shifted(when, seconds):
    moment = datetime.datetime.fromisoformat(when) + datetime.timedelta(seconds=seconds)
    return moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def cut(recording, root):
    """Makes one fixture, unless it would fail the test or be large. Returns what happened."""
    truth, folder = recording.truth, root / recording.name
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(recording.folder / "truth.json", folder)
    fixture = Recording(folder)
    trace = fixture.trace("at-once")
    start = truth.get("from") or shifted(truth["at"], -1)
    end = truth.get("to") or shifted(truth["at"], 1)
    for before_s, after_s in MARGINS_S:
        run(TRACECTL, "cut", recording.trace("at-once"), "--from", shifted(start, -before_s),
            "--to", shifted(end, after_s), "-o", trace)
        size, graded = trace.stat().st_size, grade(fixture, "at-once")
        if size <= MOST_BYTES and graded.perfect:
            trace.chmod(0o644)
            return f"{size / 1000:.0f} kB"
    shutil.rmtree(folder)
    return f"left out: {size / 1000:.0f} kB, and `why` said {graded.said}"
