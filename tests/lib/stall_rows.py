"""Made-up stall logs, and schedules with stalls in them."""

import datetime
import json

from .schedules import Machine

EPOCH = datetime.datetime(2026, 3, 1, 3, 0, tzinfo=datetime.timezone.utc)


def row(number, start=None, **changes):
    """By default, row N begins N seconds after EPOCH."""
    start = start or EPOCH + datetime.timedelta(seconds=number)
    return {"version": 1, "id": f"row-{number}", "host": "alpha", "boot_id": "b", "kernel": "6.12",
            "start": start.strftime("%Y-%m-%dT%H:%M:%S.%fZ"), "duration_ns": 500_000_000,
            "count": 1, "tid": 7, "pid": 7, "comm": "mail", "unit": "mailer.service",
            "container": None, "pod": None, "namespace": None, "mechanism": "file-lock",
            "confidence": "certain", "object": "/state", "culprit_comm": "job",
            "culprit_unit": "nightly.service", "summary": "nightly.service held /state",
            "trace": None} | changes


def lines(*rows):
    return "".join(json.dumps(one, separators=(",", ":")) + "\n" for one in rows).encode()


def starved(victims, stalls, end_ms, **options):
    """They serve on CPU 0 every 100 ms, but hog holds it during each (from_ms, to_ms)."""
    machine = Machine(*victims, "hog", **options)
    ms = 0
    while ms < end_ms:
        for name in victims:
            machine.wake(ms, 0, name)
        if ms in dict(stalls):
            machine.run(ms + 0.01, 0, "hog")
            ms = dict(stalls)[ms]
            machine.run(ms, 0, None)
        for n, name in enumerate([*victims, None], 1):
            machine.run(ms + n / 10, 0, name)
        ms += 100
    return machine
