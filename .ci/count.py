"""Adds up the cmocka and pytest cases in a folder of results, and prints one line.

Usage: count.py FOLDER. It fails if a case did, or if none ran.
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

# A case's verdict follows its RUN line. cmocka repeats failures and skips in its summary.
CMOCKA_CASE = re.compile(r"\[ RUN +\].*?\[ +(OK|FAILED|SKIPPED) +\]", re.DOTALL)
CMOCKA_VERDICTS = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
MESON_VERDICTS = {"OK": "passed", "SKIP": "skipped"}


def meson_verdicts(log: Path) -> Iterator[str]:
    for line in log.read_text().splitlines():
        program = json.loads(line)
        cases = [CMOCKA_VERDICTS[word] for word in CMOCKA_CASE.findall(program["stdout"])]
        verdict = MESON_VERDICTS.get(program["result"], "failed")
        yield from cases
        # A program without cases is one. So is a crash or a leak that no case was blamed for.
        if not cases or (verdict == "failed" and "failed" not in cases):
            yield verdict


def pytest_verdicts(report: Path) -> Iterator[str]:
    for case in ElementTree.parse(report).iter("testcase"):
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            yield "failed"
        else:
            yield "skipped" if "skipped" in tags else "passed"


def main(folder: Path) -> int:
    total: Counter[str] = Counter()
    for log in folder.glob("*.json"):
        total.update(meson_verdicts(log))
    for report in folder.glob("*.xml"):
        total.update(pytest_verdicts(report))
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return 1 if total["failed"] or not total else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
