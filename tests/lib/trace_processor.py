"""Perfetto's trace processor as the judge of our files. PERFETTO_BIN names its folder.

Without it, its stored answers stand in for it, for the traces that they cover.
"""

import os
import re
import warnings
from pathlib import Path

import pytest

from . import perfetto_answers
from .process import run

MISSING = "PERFETTO_BIN does not name a folder with trace_processor_shell"
# The output is not quite CSV: quotes inside text are not escaped. For text that may hold a quote
# before a comma or a newline, select its hex().
CELL = re.compile(r'(?:"(?P<text>.*?)"|(?P<number>[^",\n]+))(?P<end>[,\n])', re.DOTALL)


def program():
    folder = os.environ.get("PERFETTO_BIN")
    path = Path(folder or "") / "trace_processor_shell"
    return path if folder and path.exists() else None


def available(*traces):
    """Whether Perfetto can judge these traces. For a test with other checks to make: it warns,
    where the others skip, if not."""
    if program() or (traces and all(map(perfetto_answers.cover, traces))):
        return True
    warnings.warn(f"Perfetto did not judge this trace: {MISSING}")
    return False


def parse_rows(output):
    row = []
    for cell in CELL.finditer(output):
        if cell["number"] is None:
            row.append(None if cell["text"] == "[NULL]" else cell["text"])
        else:
            row.append((int if cell["number"].lstrip("-").isdigit() else float)(cell["number"]))
        if cell["end"] == "\n":
            yield row
            row = []


def query(trace, sql):
    """The rows of the last statement as dicts. Skips the test if there is no answer to be had."""
    if program():
        output = run(program(), "-q", "/dev/stdin", trace, input=sql, timeout=300).stdout
        perfetto_answers.log(trace, sql, output)
    elif (output := perfetto_answers.find(trace, sql)) is None:
        is_fixture = Path(trace).is_relative_to(perfetto_answers.FILE.parent)
        assert not is_fixture, "Perfetto's answer is not stored: renew with `./dev answers`"
        pytest.skip(MISSING)
    rows = list(parse_rows(output))
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def scalar(trace, sql):
    """The one value that a query gives."""
    [row] = query(trace, sql)
    [value] = row.values()
    return value


def problems(trace):
    """The error and data-loss rows of the `stats` table, as {name: count}."""
    rows = query(trace, "select name, sum(value) as total from stats where value > 0 "
                        "and severity in ('error', 'data_loss') group by name")
    return {row["name"]: row["total"] for row in rows}


def assert_clean(trace, allow=()):
    """The trace imports with no problems but those in `allow`. Only warns without Perfetto."""
    if available(trace):
        found = {name: count for name, count in problems(trace).items() if name not in allow}
        assert not found, f"Perfetto reports {found} for {trace}"
