"""What a release answered for its files. To keep the answers of another, with its build:

    PYTHONPATH=tests TRACEDD_BUILD=BUILD python3 -m lib.old_answers tests/fixtures/release-N
"""

import hashlib
import json
import lzma
import sys
from pathlib import Path

from .native import Tracectl

REPORTS = ["summary", "sched", "profile", "offcpu", "irq", "io", "syscalls", "memory", "spans"]
FILE_NAME = "answers.json.xz"


def without_user_frames(report):
    """Their names, and the warnings, depend on the binaries that this machine has."""
    report["functions"] = [row for row in report["functions"] if row["module"] == "kernel"]
    for wait in report.get("stacks", []):
        for holder in filter(None, (wait, wait["waker"])):
            holder["stack"] = holder["stack"][-1:]
    del report["warnings"]


def ask(tracectl, path):
    def output(*arguments):
        return tracectl(*arguments, path, env={"TZ": "UTC"})

    answers = {"info": output("info", "--json").json()}
    for command in ["print"], ["print", "--json"]:
        answers[" ".join(command)] = hashlib.sha256(output(*command).stdout_bytes).hexdigest()[:16]
    for name in REPORTS:
        has_stacks = name in ("profile", "offcpu")
        if not has_stacks or not answers["info"]["samples"]:
            answers[name] = output("report", name).stdout
        for by in [], ["--by", "unit"]:
            report = answers[" ".join([name, "--json", *by])] = output(
                "report", name, "--json", *by).json()
            if has_stacks:
                without_user_frames(report)
    return answers


def load(folder):
    return json.loads(lzma.decompress((folder / FILE_NAME).read_bytes()))


def save(folder):
    answers = {path.name: ask(Tracectl(None), path) for path in sorted(folder.glob("*.pftrace"))}
    (folder / FILE_NAME).write_bytes(lzma.compress(json.dumps(answers).encode()))


if __name__ == "__main__":
    save(Path(sys.argv[1]))
