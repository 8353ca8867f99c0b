#!/usr/bin/env python3
"""Checks every #include in daemon/, client/ and common/ against the layers of docs/architecture.md.

That page's tables are the only list of the layers, so the page cannot fall behind the code.

Usage: layers.py [TOP_OF_THE_TREE]
"""

import graphlib
import posixpath
import re
import sys
from dataclasses import dataclass
from pathlib import Path

PAGE = "docs/architecture.md"
CHECKED = ("daemon", "client", "common")
# The schemas and the public header include nothing of ours, so anything may use them.
BELOW_ALL = ("protos", "include")
TOP_FOLDERS = (*CHECKED, *BELOW_ALL, "tests")

ROW = re.compile(r"^\| *(\d+) *\| *`([\w/]+)/` *\|", re.MULTILINE)
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')


@dataclass(frozen=True)
class Include:
    source: str
    line: int
    target: str

    def __str__(self) -> str:
        return f"{self.source}:{self.line}: includes {self.target}"


def top_of(path: str) -> str:
    return path.split("/")[0]


def read_includes(top: Path, source: str) -> list[Include]:
    """Those of the project's own files, with paths from the top of the tree."""
    includes = []
    for number, line in enumerate((top / source).read_text().splitlines(), start=1):
        match = INCLUDE.match(line)
        if not match:
            continue
        quote, target = match.groups()
        if top_of(posixpath.normpath(target)) in TOP_FOLDERS:
            includes.append(Include(source, number, posixpath.normpath(target)))
        elif quote == '"':
            beside = posixpath.join(posixpath.dirname(source), target)
            includes.append(Include(source, number, posixpath.normpath(beside)))
    return includes


def objection(include: Include, layers: dict[str, int]) -> str | None:
    """Why the layers forbid this include, if they do."""
    user, used = posixpath.dirname(include.source), posixpath.dirname(include.target)
    if top_of(used) in BELOW_ALL or (top_of(used) == "common" and top_of(user) != "common"):
        return None
    if top_of(used) != top_of(user):
        return f"{top_of(user)}/ may not use {top_of(used)}/"
    if user in layers and used in layers and layers[used] > layers[user]:
        return f"that points up, from layer {layers[user]} to layer {layers[used]}"
    return None


def describe_cycle(edges: dict[tuple[str, str], Include]) -> list[str]:
    """A line for each include of one cycle. An edge is a user and what it uses."""
    graph: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for user, used in edges:
        graph.add(user, used)
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        cycle: list[str] = error.args[1][::-1]
        return [f"{edges[edge]}: that is part of the cycle {' > '.join(cycle)}"
                for edge in zip(cycle, cycle[1:])]
    return []


def check(top: Path) -> list[str]:
    """A sentence for each thing that is wrong."""
    rows = ROW.findall((top / PAGE).read_text())
    layers = {folder: int(layer) for layer, folder in rows}
    sources = sorted(path.relative_to(top).as_posix()
                     for name in CHECKED for path in (top / name).rglob("*.[ch]"))
    folders = {posixpath.dirname(source) for source in sources}

    problems = [f"{folder}/ has no layer: give it a row in {PAGE}"
                for folder in sorted(folders - layers.keys())]
    problems += [f"{PAGE} has a row for {folder}/, which holds no C"
                 for folder in sorted(layers.keys() - folders)]
    if len(rows) > len(layers):
        problems.append(f"{PAGE} has two rows for one folder")

    between_folders: dict[tuple[str, str], Include] = {}
    within_folders: dict[tuple[str, str], Include] = {}
    for include in (each for source in sources for each in read_includes(top, source)):
        user, used = posixpath.dirname(include.source), posixpath.dirname(include.target)
        if why := objection(include, layers):
            problems.append(f"{include}: {why}")
        elif user == used:
            within_folders[include.source, include.target] = include
        else:
            between_folders.setdefault((user, used), include)
    return problems + describe_cycle(between_folders) + describe_cycle(within_folders)


def main() -> int:
    problems = check(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent)
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
