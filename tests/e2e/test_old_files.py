"""Every release reads the files of every earlier one. Never replace a fixture: add one.

version-1.pftrace was saved by a manual trigger in a guest with Linux 6.12, from a ring session
with scheduling, four further events, samples, waits, counters and one span.
"""

import hashlib
import json

from lib import trace_processor
from lib.paths import SOURCE

VERSION_1 = SOURCE / "tests/fixtures/version-1.pftrace"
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

    if trace_processor.available():
        trace_processor.assert_clean(VERSION_1)
        assert trace_processor.query(VERSION_1, """
            select (select count(*) from ftrace_event) as events,
                   (select count(*) from perf_sample) as samples""") == [
            {"events": len(events), "samples": info["samples"]}]
