"""Reading back what tests/workloads/markers.c wrote."""

import re

MARKER = re.compile(r"n=(\d+) at=(\d+)")
FOREVER = 10**12


def markers_in(tracectl, trace):
    """The marker events of a file, in time order, each with its number as "n"."""
    events = tracectl.events(trace, "-e", "ftrace/print")
    found = [(event, MARKER.match(event["fields"]["buf"])) for event in events]
    return [event | {"n": int(match[1])} for event, match in found if match]


def numbers_in(tracectl, trace):
    return [marker["n"] for marker in markers_in(tracectl, trace)]


def assert_unbroken(numbers, first=None, count=None):
    """None is missing, doubled or out of order."""
    assert numbers, "there are no markers"
    first = numbers[0] if first is None else first
    count = first + len(numbers) if count is None else count
    expected = list(range(first, count))
    if numbers != expected:
        missing = sorted(set(expected) - set(numbers))
        raise AssertionError(f"{len(numbers)} markers for {len(expected)}; missing {missing[:20]}")


def session(client, name):
    """One session's status; `client` is a guest's or this machine's tracectl."""
    [status] = client("status", name, "--json").json()["sessions"]
    return status
