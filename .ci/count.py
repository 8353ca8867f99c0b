"""Adds up the cmocka and pytest cases in a folder of results, and prints one line.

Usage: count.py FOLDER. It fails if a case did, if one skipped for a reason that is not in
known-skips.txt, or if none ran.
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

# A case's verdict follows its RUN line. cmocka repeats failures and skips in its summary.
CMOCKA_CASE = re.compile(r"\[ RUN +\] (\S+)(.*?)\[ +(OK|FAILED|SKIPPED) +\]", re.DOTALL)
KNOWN_SKIPS = Path(__file__).with_name("known-skips.txt")


def judge_skip(name: str, reason: str) -> str:
    text = f"{name}: {' '.join(reason.split())}"
    lines = KNOWN_SKIPS.read_text().splitlines()
    if any(re.search(line, text) for line in lines if line and not line.startswith("#")):
        return "skipped"
    print(f"This skip is not in {KNOWN_SKIPS.name}, so it fails: {text}")
    return "failed"


def judge(word: str, name: str, output: str) -> str:
    if word in ("SKIP", "SKIPPED"):
        return judge_skip(name, output)
    return "passed" if word == "OK" else "failed"


def meson_verdicts(log: Path) -> Iterator[str]:
    for line in log.read_text().splitlines():
        program = json.loads(line)
        cases = [judge(word, name, output)
                 for name, output, word in CMOCKA_CASE.findall(program["stdout"])]
        verdict = judge(program["result"], program["name"], program["stdout"])
        yield from cases
        # A program without cases is one. So is a crash or a leak that no case was blamed for.
        if not cases or (verdict == "failed" and "failed" not in cases):
            yield verdict


def pytest_verdicts(report: Path) -> Iterator[str]:
    for case in ElementTree.parse(report).iter("testcase"):
        skipped = case.find("skipped")
        if {child.tag for child in case} & {"failure", "error"}:
            yield "failed"
        elif skipped is not None:
            yield judge_skip(case.get("name", ""), skipped.get("message", ""))
        else:
            yield "passed"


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
