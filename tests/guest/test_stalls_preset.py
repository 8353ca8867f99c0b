"""The evidence that the shipped session keeps, of the whole machine."""

import json

import pytest

from lib import sleeps, trace_processor
from lib.sleeps import MS


def snapshot(guest, **options):
    guest.tracectl("snapshot", "-o", "s.pftrace", **options)
    return guest.fetch("s.pftrace")


def unit(guest, name, *arguments):
    guest.run(["systemd-run", "-q", "--collect", "--unit", name, *arguments])


def only(rows, **wanted):
    [row] = [row for row in rows if wanted.items() <= row.items()]
    return row


@pytest.mark.smoke
@pytest.mark.sanitized
def test_sleeps_have_their_objects_and_wakers(guest, tracectl):
    guest.start_daemon()
    guest.put("sleeps.py", sleeps.PROGRAM.read_text())
    ids = json.loads(guest.run("python3 -S sleeps.py").stdout)
    trace = snapshot(guest, user="member")
    sleeps.check(tracectl.json("report", "offcpu", trace), ids, "/scratch")
    assert tracectl.json("report", "profile", trace)["hz"] == 19
    trace_processor.assert_clean(trace)
