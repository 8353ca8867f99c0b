"""What Perfetto's trace processor said about traces whose bytes never vary, kept so that it judges
where it is not installed. `./dev answers` renews the file.

Usage: python3 -m lib.perfetto_answers LOG LOG, with the logs of two runs of the tests.
"""

import functools
import hashlib
import json
import os
import sys
from pathlib import Path

from .paths import SOURCE

FILE = SOURCE / "tests/fixtures/perfetto-answers.jsonl"
LOG = os.environ.get("TRACEDD_ANSWERS_LOG")
ANSWER_MAX_BYTES = 32 * 1024


def digest(trace):
    with open(trace, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def squeeze(sql):
    return " ".join(sql.split())


@functools.cache
def stored():
    answers = {}
    for line in FILE.read_text().splitlines():
        answer = json.loads(line)
        answers.setdefault(answer["trace"], {})[answer["sql"]] = answer["output"]
    return answers


def cover(trace):
    return digest(trace) in stored()


def find(trace, sql):
    """The trace processor's output, or None."""
    return stored().get(digest(trace), {}).get(squeeze(sql))


def log(trace, sql, output):
    if LOG and len(output) <= ANSWER_MAX_BYTES:
        answer = {"test": os.environ["PYTEST_CURRENT_TEST"].split()[0].removeprefix("tests/"),
                  "trace": digest(trace), "sql": squeeze(sql), "output": output}
        with open(LOG, "a") as file:
            print(json.dumps(answer), file=file)


def renew(*logs):
    """Keeps what every run asked and was told alike."""
    lines = set.intersection(*(set(Path(log).read_text().splitlines(True)) for log in logs))
    FILE.write_text("".join(sorted(lines)))
    print(f"{len(lines)} answers are in {FILE}")


if __name__ == "__main__":
    renew(*sys.argv[1:])
