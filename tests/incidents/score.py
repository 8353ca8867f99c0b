"""Asks `why` about each recording, and compares its answer with the truth."""

import collections
import concurrent.futures
import dataclasses
import json
import os
import shlex
from pathlib import Path

from lib.paths import TRACECTL
from lib.process import run

from .catalog import matches

MOMENTS = {"at-once": "At once", "after-stop": "After the stop"}
COLUMNS = ("right", "unknown", "wrong", "sure", "length")
LEAST_RIGHT = 0.9


@dataclasses.dataclass
class Recording:
    """The folder KERNEL/STAGING, with truth.json and a trace for each moment."""

    folder: Path

    def __post_init__(self):
        self.truth = json.loads((self.folder / "truth.json").read_text())
        self.name = f"{self.folder.parent.name}/{self.folder.name}"
        self.staged = "not_staged" not in self.truth

    def trace(self, moment):
        return self.folder / f"{moment}.pftrace"


@dataclasses.dataclass
class Grade:
    recording: Recording
    moment: str
    command: list
    verdict: str  # right, unknown or wrong
    said: str
    sure: bool = False  # wrong, at `certain` or `likely`
    length: bool = False  # within a fifth of what the victim measured

    @property
    def is_control(self):
        return self.recording.truth["mechanism"] is None

    @property
    def perfect(self):
        return self.verdict == "right" and (self.length or self.is_control)

    def describe(self):
        truth = self.recording.truth
        wanted = "no stall" if self.is_control else wording(
            truth["mechanism"], truth["culprit"], truth["culprit_comm"], truth["stall_ns"])
        fault = ("length" if self.verdict == "right" and not self.perfect
                 else "WRONG AND SURE" if self.sure else self.verdict)
        return (f"{self.recording.name} {self.moment}: {fault}: said {self.said}; truth {wanted}\n"
                f"    {shlex.join(map(str, self.command))}")


def wording(mechanism, unit, comm, length_ns):
    culprit = " ".join(filter(None, [unit, comm and f"({comm})"]))
    return f"{mechanism}{culprit and ' by ' + culprit}, {length_ns / 1e9:.2f} s"


def recordings(root, kernels=(), patterns=()):
    return [Recording(path.parent) for path in sorted(root.glob("*/[!.]*/truth.json"))
            if matches(path.parts[-3], kernels) and matches(path.parts[-2], patterns)]


def culprit_verdict(truth, culprit):
    if not culprit:
        return "unknown" if truth["culprit"] else "right"
    unit = culprit["unit"] or ""
    if truth["culprit"]:
        named = unit == truth["culprit"] and truth["culprit_comm"] in (None, culprit["comm"])
    else:
        named = unit in (truth["victim"], *truth["tolerated"])
    return "right" if named else "wrong"


def grade(recording, moment):
    truth = recording.truth
    command = [TRACECTL, "why", recording.trace(moment), "--unit", truth["victim"],
               "--at", truth["at"]]
    result = run(*command, "--json", check=False)
    graded = Grade(recording, moment, command, "wrong", f"an error: {result.stderr.strip()}")
    if result.returncode:
        return graded
    answer = result.json()
    if not answer["found"]:
        return dataclasses.replace(graded, said="no stall",
                                   verdict="right" if graded.is_control else "wrong")

    mechanism, confidence = answer.get("mechanism", answer["cause"]), answer.get("confidence")
    culprit, length_ns = answer.get("culprit") or {}, answer["to_ns"] - answer["from_ns"]
    graded.said = wording(f"{mechanism} ({confidence})", culprit.get("unit"), culprit.get("comm"),
                          length_ns)
    if not graded.is_control:
        graded.length = abs(length_ns - truth["stall_ns"]) <= truth["stall_ns"] / 5
        if mechanism == truth["mechanism"]:
            graded.verdict = culprit_verdict(truth, culprit)
        elif mechanism == "unknown":
            graded.verdict = "unknown"
    graded.sure = graded.verdict == "wrong" and confidence in ("certain", "likely")
    return graded


def grade_all(chosen):
    questions = [(recording, moment) for recording in chosen if recording.staged
                 for moment in MOMENTS if recording.trace(moment).exists()]
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(lambda question: grade(*question), questions))


def counts(grades, moment):
    grades = [each for each in grades if each.moment == moment]
    total = collections.Counter(each.verdict for each in grades)
    total.update(all=len(grades), sure=sum(each.sure for each in grades),
                 length=sum(each.length for each in grades))
    return total


def print_table(stalls):
    def row(label, cells):
        print(f"{label:18}" + "  |".join("".join(f"{cell:>8}" for cell in part) for part in cells))

    print(" " * 26 + "  |".join(f"{title:>40}" for title in MOMENTS.values()))
    row("mechanism", [("staged", *COLUMNS), COLUMNS])
    groups = collections.defaultdict(list)
    for each in sorted(stalls, key=lambda each: each.recording.truth["mechanism"]):
        groups[each.recording.truth["mechanism"]].append(each)
    for each in stalls:
        groups[f"Linux {each.recording.folder.parent.name}"].append(each)
    for label, grades in (groups | {"all": stalls}).items():
        cells = [[counts(grades, moment)[column] for column in COLUMNS] for moment in MOMENTS]
        row(label, [[len({each.recording.name for each in grades}), *cells[0]], cells[1]])
    print("\nsure: wrong at certain or likely. length: within a fifth of what the victim measured.")


def score(chosen):
    """Prints the misses and the table. Returns whether the targets are met."""
    grades = grade_all(chosen)
    for each in grades:
        if not each.perfect:
            print(each.describe())
    for recording in chosen:
        if not recording.staged:
            print(f"{recording.name}: not staged, so not scored: {recording.truth['not_staged']}")
    print()
    stalls = [each for each in grades if not each.is_control]
    print_table(stalls)

    met = bool(grades)
    for moment, title in MOMENTS.items():
        total = counts(stalls, moment)
        controls = counts([each for each in grades if each.is_control], moment)
        print(f"{title}: {total['right']} of {total['all']} right "
              f"({total['right'] / max(total['all'], 1):.0%}), {total['sure']} wrong and sure, "
              f"{total['length']} of the right length; "
              f"{controls['wrong']} of {controls['all']} controls with a stall.")
        met &= (min(total["right"], total["length"]) >= LEAST_RIGHT * total["all"]
                and not total["sure"] and not controls["wrong"])
    print(f"{sum(not recording.staged for recording in chosen)} not staged.")
    return met
