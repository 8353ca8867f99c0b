"""Every release reads the files of every earlier one. Never replace a fixture: add one.

version-1.pftrace was saved by a manual trigger in a guest with Linux 6.12, from a ring session
with scheduling, four further events, samples, waits, counters and one span.

release-0.1/ has a file of each kind that release 0.1.0 (commit 6ce3c2f) wrote in such a guest, and
what that release answered for them.
"""

import hashlib
import json
import re

import pytest

from lib import old_answers, trace_processor
from lib.paths import SOURCE

VERSION_1 = SOURCE / "tests/fixtures/version-1.pftrace"
RELEASE = SOURCE / "tests/fixtures/release-0.1"
ANSWERS = old_answers.load(RELEASE)
# That release gave 0 for these where they had not been recorded.
NOW_UNKNOWN = {"hz", "min_wait_ns", "total_ns", "peak_anon_bytes", "last_swap_bytes", "rss_bytes"}
# Its summary counted off-CPU stacks as samples, and had a wrong plural.
CORRECTED = {"49 samples.": "45 samples, 4 off-CPU stacks.", " 1 more times.": " 1 more time."}
KEYS = ["ts", "cpu", "tid", "pid", "comm", "event", "fields", "names"]


def digest(events):
    text = json.dumps([[event[key] for key in KEYS] for event in events], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def test_version_1_opens_whole(tracectl):
    info = tracectl.json("info", VERSION_1)
    assert (info["format_version"], info["truncated"], info["damaged"]) == (1, False, False)
    assert (info["events"], info["samples"], info["spans"], info["tasks"]) == (4115, 122, 1, 21)
    assert info["firings"][0]["detail"] == "example"

    events = tracectl.events(VERSION_1)
    assert digest(events) == "ca83425884eb4aa4"
    assert " deploy (" in tracectl("print", VERSION_1).stdout
    folded = tracectl("export", VERSION_1, "--format", "folded", "-o", "-").stdout
    assert sum(int(line.split()[-1]) for line in folded.splitlines()) == 97

    if trace_processor.available(VERSION_1):
        trace_processor.assert_clean(VERSION_1)
        assert trace_processor.query(VERSION_1, """
            select (select count(*) from ftrace_event) as events,
                   (select count(*) from perf_sample) as samples""") == [
            {"events": len(events), "samples": info["samples"]}]


def assert_kept(old, new, path):
    """An answer may have gained keys and notes, and changed nothing."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_kept(value, new[key], path + [key])
    elif path[-1] == "notes":
        assert set(old) <= set(new), path
    elif isinstance(old, list):
        assert len(old) == len(new), path
        for pair in zip(old, new):
            assert_kept(*pair, path)
    elif path == ["memory"]:
        assert old.replace(" 0 B", " -").split() == new.replace(" 0 B", " -").split()
    elif path[0].startswith("summary") and isinstance(old, str):
        assert new == re.sub("|".join(map(re.escape, CORRECTED)), lambda m: CORRECTED[m[0]], old)
    else:
        assert new == old or (old == 0 and new is None and path[-1] in NOW_UNKNOWN), path


@pytest.mark.parametrize("name", ANSWERS)
def test_print_and_the_reports_give_what_release_0_1_gave(tracectl, name):
    answers = old_answers.ask(tracectl, RELEASE / name)
    # That release showed only the first host, which is now the text's first section.
    for key, text in answers.items():
        if isinstance(text, str) and text.startswith("== "):
            answers[key] = re.split(r"\n?== .* ==\n\n", text)[1]
    assert_kept(ANSWERS[name], answers, [])
